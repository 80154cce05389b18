"""``punchcard render``."""

import json
import logging
import sys

from . import story

_log = logging.getLogger("punchcard")


def render(
    card: story.CardArgument,
    lorebooks: story.Lorebooks = None,
    preset: story.PresetOption = None,
    chat: story.Chat = None,
    say: story.Say = None,
    budget: story.Budget = None,
    user: story.UserName = None,
    state: story.State = None,
    embedder: story.Embedder = "none",
    as_json: story.AsJson = False,
) -> None:
    """Print the prompt for a card's next message. Needs no store."""
    with story.open_story(
        card,
        lorebooks=lorebooks,
        preset=preset,
        chat=chat,
        say=say,
        user=user,
        state=state,
        embedder=embedder,
    ) as session:
        prompt = session.render(budget=budget)
        trace = prompt.trace
    for warning in trace.warnings:
        _log.warning("%s", warning)
    if as_json:
        print(
            json.dumps({"messages": prompt.messages, "tokens": prompt.tokens}, ensure_ascii=False, indent=2)
        )
        return
    for message in prompt.messages:
        heading = " ".join(filter(None, (message["role"], message.get("name"))))
        print(f"── {heading} ──\n{message['content']}\n")
    print(f"{prompt.tokens:,} of {trace.budget:,} tokens", file=sys.stderr)
