name: Saltmere
description: The tidal town in which Maren and Osric live.
entries:
  - name: Saltmere
    constant: true
    keys: []
    position: before_char
    insertion_order: 10
    extensions: {prevent_recursion: true}
    content: >-
      Saltmere is a herring town with no herring left, in an age of oil lamps and slow post. Twice a day the
      sea goes out four miles. Odd things happen on the flats, and the townspeople treat them as weather.

  - name: The flats
    keys: [flats, sand, quicksand, crossing]
    content: >-
      The flats are four miles of ribbed sand, cut by channels that move with every tide. Willow rods mark
      the safe way for the first mile only. Quicksand shines a little more than firm sand, and holds a
      walker by the legs until the sea comes. The only refuge is the wreck of the Good Intent.

  - name: The Good Intent
    keys: [Good Intent, wreck]
    content: >-
      The Good Intent is a coal barge that has lain halfway to Gannet Rock for thirty years. Her wheelhouse
      stays dry on all but spring tides. The guides keep blankets and biscuit there, and whoever takes any
      must write one true thing in the log.

  - name: Gannet Rock
    keys: [Gannet Rock, lighthouse, the Rock]
    content: >-
      The lighthouse on Gannet Rock was built on the stump of an older tower. It has 112 steps going up.
      Behind the oil store is a door, painted shut, with more steps going down.

  - name: Old Saltmere
    keys: [Old Saltmere, drowned town, bell, bells]
    content: >-
      The first Saltmere lies under the sand, drowned in one night three centuries ago. Its church bell is
      still heard at low water. People who follow the sound come back, but not always in the right year.

  - name: The Drowned Bell
    keys: [Drowned Bell, inn, tavern, Hob]
    # The inn's name should not bring in the legend, nor the legend the inn.
    extensions: {prevent_recursion: true, exclude_recursion: true}
    content: >-
      The town's one inn has a ladder to the roof in every room. Hob Tanner keeps it. A bed costs two coins
      and eel soup one, and gossip is free to anyone who finishes the soup.

  - name: The harbour office
    keys: [harbour, harbor, harbourmaster, licence, Quill]
    content: >-
      Harbourmaster Edith Quill licenses the guides, and has closed the flats to anyone without business
      there. She is strict and honest. She has sent no boat to the dark lighthouse, and will not say why.

  - name: Fog
    keys: [fog, mist]
    # Once it has come down, it stays for a few messages, close to the end of the chat.
    extensions: {position: 4, depth: 1, sticky: 4}
    content: The fog hides everything past ten paces, and sounds seem to come from the wrong side.

  - name: Customs
    keys: [custom, customs, luck, whistle, goodbye]
    content: >-
      In Saltmere nobody whistles below the tide line or says goodbye on the slipway. They say "Dry feet",
      and the answer is "Both of them".
