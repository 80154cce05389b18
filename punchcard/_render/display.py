"""A message as the player reads it."""

from dataclasses import replace

from .._lang.reply import ParsedReply, without_placeholder
from .._story import Record
from .inputs import Inputs
from .names import Pass


def display_message(inputs: Inputs, record: Record, depth: int) -> str:
    """``inputs`` are the user's at that turn, so a status bar shows the state of then, without secrets."""
    message, setup = record.message, inputs.view.setup
    assert message is not None
    card = setup.card_of(message.speaker)
    run = Pass(replace(inputs, card=card), purpose="display")
    run.texts.char = setup.char(card)
    place = "user" if message.role == "user" else "assistant"
    with inputs.allowance.metered():
        if message.role == "tool" or not run.scripts.touch(place):
            return record.display_text
        text = record.display_text
        if message.role == "assistant" and run.scripts.draw_status_bar:
            speaker = message.speaker if record.step.greeting is None else ""
            text = ParsedReply(message.text, marks=record.step.pairs).with_placeholder(speaker)
        text, _ = run.scripts.chain(place, depth).run(text)
    return without_placeholder(text) if message.role == "assistant" else text
