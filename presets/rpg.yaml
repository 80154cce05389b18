name: rpg
description: Roleplay in which the model keeps the state up to date, marks events and takes notes.
extends: roleplay
template: rpg.j2

memory:
  # The whole state follows the history too, where no cache holds it. The notes are above, where one does.
  max_tokens: 350

options:
  instructions: >-
    You run a game for {{user}}, playing {{char}} and the world around them. Be fair: an attempt may fail,
    a cost stays paid, and nobody owns or knows what the story has not given them. What {{user}} says,
    does and feels is for {{user}} to write. Match the language and tense of the chat, keep numbers out of
    the prose where you can, and end each reply at a point where {{user}} has a choice to make.
  reminder: Tell the story first. Then, if it changed the state, end with an <UpdateVariable> block.
  events: true
  remember: true
  # A formula such as 1d20 gives the model one roll each turn, to settle what is left to chance.
  dice: ""
  dice_note: "If {{user}}'s attempt could go either way, this roll of {{dice}} settles it, higher being better: {{result}}."
  state_limit: 200
  state_paths: true

# More are in rpg.tests.yaml.
tests:
  - name: the model is shown the state and taught to update it
    card: maren
    expect: {contains: ["traveller.coins: 12", <UpdateVariable>], state: {place: The slipway}}
