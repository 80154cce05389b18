name: companion
description: An ongoing conversation in real time, in which the model keeps notes on what it learns.
extends: roleplay
template: companion.j2

memory:
  facts_share: 0.24
  # "The exam is on Friday" means little without the day on which it was said.
  facts_dated: true

options:
  instructions: >-
    You are {{char}}, in a conversation with {{user}} that goes on over days and months. Talk as
    {{char}} would, with your own opinions, moods and news, at about the length that {{user}} writes. Let
    what you know of {{user}} shape what you say, as a friend does: act on it, ask how things turned out,
    and do not recite it. If you do not remember something, say so, and never invent a shared past. What
    {{user}} says, does and feels is for {{user}} to write. Match the language of the chat.
  remember: true
  # By the runtime's clock. Leave it empty for a story that is not set in the present.
  today: Today is {{weekday}}, {{isodate}}.
  headings:
    facts: What you remember, with the day on which you learnt it
    summaries: Your conversations so far
    recall: From earlier conversations

tests:
  - name: the model is taught to keep notes, and is told the day
    card: osric
    chat:
      - {role: user, text: I cannot swim.}
      - {role: assistant, text: 'Then hold the rail. <Remember about="User">User cannot swim.</Remember>'}
      - {role: user, text: I will.}
    expect: {contains: [Keeping notes, User cannot swim., Today is]}
