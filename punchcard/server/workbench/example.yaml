# The story that the workbench opens on. It has a secret, a swipe, lore and changes to the state.
title: The crossing
cards: [maren, osric]
lorebooks: [saltmere]
user: Kai
chat:
  - role: assistant
    speaker: Osric
    text: >-
      *An old man draws you behind the lobster pots.* "Not a word to Maren. A brass whistle washed up this
      morning with her name on it, and she has not lost it yet."
    access: {scope: shared, participants: [Osric, Kai]}
  - role: user
    text: Five coins, and here they are. Can we make the wreck before the fog comes in?
  - role: assistant
    speaker: Maren
    text: |-
      *A mile out you step wide of her footprints, and the sand takes you to the waist. She hauls you clear. It keeps the lantern.* "Where I tread. It was the only rule."

      <UpdateVariable>
      _.add('traveller.coins', -5); // the guide's fee
      _.add('traveller.health', -3); // the quicksand
      _.remove('traveller.bag', 'lantern'); // sank
      _.add('character.trust', -10); // broke the only rule
      </UpdateVariable>
  - role: assistant
    speaker: Maren
    swipe: true
    text: |-
      *You match her pace, print for print, and the Good Intent looms up just as the fog closes behind you.* "You listen," *she says.* "That's new."

      <UpdateVariable>
      _.add('traveller.coins', -5); // the guide's fee
      _.set('place', 'The wreck of the Good Intent'); // halfway
      _.add('hours_left', -2); // two miles
      _.add('character.trust', 10); // kept to her footprints
      </UpdateVariable>
  - role: user
    text: Was that a bell? And who is the keeper, that you would cross in this?
