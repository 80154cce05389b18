name: classic
description: SillyTavern's usual order, for cards and lorebooks that were tuned there.
template: classic.j2
options:
  # A card's system prompt replaces `main`, and its post-history text replaces `post_history`.
  prompts:
    main: You are {{char}} in a story told in turns with {{user}}. Write only {{char}}'s next turn.
    auxiliary: ""
    post_history: ""
  lore_format: "{0}"
  scenario_format: "{{scenario}}"
  personality_format: "{{personality}}"
  example_opening: (An example of the voice, not part of the story.)
  chat_opening: (The story starts here.)
  group_opening: (The story starts here, with {{group}}.)
  group_nudge: (It is {{char}}'s turn. Speak for nobody else.)
  continue_nudge: (Pick up exactly where that message stops.)
  impersonate: (This once, write {{user}}'s turn, in {{user}}'s voice.)
  # Sent as the user's turn when the user has said nothing since the last reply.
  stand_in: ""
  # none, group (a prefix when there are several cards), prefix or field.
  names: group
  squash: false
  continue_prefill: false
  regex_scripts: []
  card_scripts: true
