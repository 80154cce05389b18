- name: the whole prompt is in SillyTavern's order
  card:
    name: Ann
    description: A miller.
    personality: Blunt.
    scenario: Market day.
    first_mes: Flour?
    mes_example: "<START>\n{{user}}: How much?\n{{char}}: Too much."
    post_history_instructions: Be brief.
  user: {name: Kai, description: A baker.}
  lorebooks:
    - entries:
        - {name: Mill, keys: [mill], content: The mill leans., position: before}
        - {name: River, keys: [mill], content: The river is low., position: after}
        - {name: Rats, keys: [mill], content: There are rats., position: at_depth, depth: 1}
  chat:
    - {role: user, text: How is the mill?}
  expect:
    lore: [Mill, River, Rats]
    snapshot: true

- name: a card's system prompt wraps the preset's
  card: {name: Ann, system_prompt: "Speak in rhyme. {{original}}"}
  expect:
    contains: Speak in rhyme. You are Ann

- name: a group names whose turn it is
  card: [maren, osric]
  actor: Osric
  chat:
    - {role: user, text: Good evening.}
  expect:
    contains: ["Maren: ", It is Osric's turn.]

- name: continuing asks for the rest of the last message
  card: osric
  mode: continue
  expect:
    contains: Pick up exactly where that message stops.
    not_resolved: [state]
