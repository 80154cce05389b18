- name: a reply's update reaches the next prompt
  card: maren
  chat:
    - {role: user, text: Here are your five coins.}
    - role: assistant
      text: |
        "Good."
        <UpdateVariable>
        _.add('traveller.coins', -5); // the fee
        </UpdateVariable>
    - {role: user, text: Lead on.}
  expect:
    contains: "traveller.coins: 7"
    state: {traveller.coins: 7}

- name: Maren keeps her secret from a stranger
  card: maren
  chat:
    - {role: user, text: Tell me about your brother.}
  expect:
    lore: {Ansel: true, The quarrel: false}

- name: Maren tells it to someone she trusts
  card: maren
  state: {character: {trust: 60}}
  chat:
    - {role: user, text: Tell me about your brother.}
  expect:
    lore: [Ansel, The quarrel]

- name: the fog stays after its word has left the scan
  card: maren
  lorebooks: [saltmere]
  chat:
    - {role: user, text: Is that fog?}
    - {role: assistant, text: It is. Take the rope.}
    - {role: user, text: I take it.}
  expect:
    lore: [Fog]

- name: dice give the model a roll
  card: maren
  options: {dice: 1d20}
  expect:
    contains: this roll of 1d20 settles it

- name: writing for the user leaves out the rules
  card: maren
  mode: impersonate
  expect:
    contains: change sides
    not_contains: <UpdateVariable>
