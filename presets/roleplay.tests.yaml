- name: the whole prompt for a small card
  card: {name: Ann, description: A miller., personality: Blunt., first_mes: "Flour, {{user}}?"}
  user: {name: Kai, description: A baker.}
  state: {sacks: [3, In the cart]}
  chat:
    - {role: user, text: Two sacks.}
  expect:
    snapshot: true

- name: a small budget drops the examples and keeps the card
  card:
    name: Ann
    description: A miller.
    mes_example: >-
      {{char}}: Wheat is a penny, barley a halfpenny, and rye is whatever I feel like. Bring your own sack,
      tie it yourself, and do not lean on the wheel, the hopper, the cat or me.
  options: {instructions: Play the miller.}
  budget: 60
  chat:
    - {role: user, text: Two sacks.}
  expect:
    contains: [A miller., Two sacks.]
    not_contains: Wheat is a penny
    max_tokens: 60

- name: a whisper reaches only those who heard it
  card: [maren, osric]
  user: Kai
  actor: Osric
  chat:
    - {role: user, text: The code is 4417., access: {scope: shared, participants: [Kai, Maren]}}
    - {role: user, text: Has anything washed up?}
  expect:
    contains: [Has anything washed up?, It is Osric's turn]
    not_contains: ["4417", last licensed guide]

- name: a state that is not shown is never resolved
  card: maren
  options: {state: [place]}
  expect:
    contains: The slipway
    not_resolved: [state.traveller, state.hours_left]

- name: the narrator gets its own instructions
  card: osric
  actor: narrator
  expect:
    contains: You are the narrator
    not_contains: You play Osric
