"""What became of each lore entry. An active one can still miss the prompt."""

import re
from dataclasses import dataclass

from ..lore import ActiveEntry, LoreDecision
from ..prompt.budget import Slot
from ..prompt.lore_view import LoreView
from ..prompt.result import Prompt, workings

_WORD = re.compile(r"\w+")
# A template or a regex script may reword an entry. A message with this share of its words holds it.
_LIKENESS = 0.7


@dataclass(frozen=True, slots=True, kw_only=True)
class Fate:
    """``code`` is the scan's, or else ``empty``, ``no_place``, ``dropped``, ``hidden`` or ``not_scanned``."""

    book: str
    uid: int | str
    name: str
    in_prompt: bool
    code: str
    reason: str
    tokens: int = 0
    section: str = ""


def fates(prompt: Prompt) -> list[Fate]:
    """One for each entry that the actor may see; none if the template never ran the scan."""
    context, fit = workings(prompt)
    scan = context.lore.scan
    active = {(entry.book, entry.uid): entry for entry in scan.active} if scan else {}
    slots = [item for item in fit.layout if isinstance(item, Slot)]
    return [
        _fate(decision, active.get((decision.book, decision.uid)), context.lore, slots, prompt)
        for decision in prompt.trace.lore
    ]


def _fate(
    decision: LoreDecision, entry: ActiveEntry | None, lore: LoreView, slots: list[Slot], prompt: Prompt
) -> Fate:
    code, reason, section = decision.code, decision.reason, ""
    if entry is not None:
        problem, cause, section = _placement(entry, lore, slots)
        if problem:
            code, reason = problem, f"{reason}, but {cause}"
    elif f"lore.{decision.name}" in prompt.trace.resolved:
        code, reason = "asked", "the template asked for it by name"
    return Fate(
        book=decision.book,
        uid=decision.uid,
        name=decision.name,
        in_prompt=code == "asked" or (entry is not None and code == decision.code),
        code=code,
        reason=reason,
        tokens=decision.tokens,
        section=section,
    )


def _placement(entry: ActiveEntry, lore: LoreView, slots: list[Slot]) -> tuple[str, str, str]:
    """A code and a cause if the entry missed the prompt, and the label of the message that held it."""
    if not entry.content.strip():
        return "empty", "its text is empty", ""
    if missing := lore.missing_place(entry):
        return "no_place", missing, ""
    holders = _holders(entry.content.strip(), slots)
    if not holders:
        return "no_place", "the template does not print it", ""
    # A short entry may also occur by chance in a longer message, such as the card.
    holder = min(holders, key=lambda slot: len(slot.part.text))
    if holder.kept:
        return "", "", holder.line.label
    cause = f"the message {holder.line.label!r} that holds it did not fit the budget"
    return "dropped", cause, holder.line.label


def _holders(text: str, slots: list[Slot]) -> list[Slot]:
    if exact := [slot for slot in slots if text in slot.part.text]:
        return exact
    words = _words(text)
    return [slot for slot in slots if words and len(words & _words(slot.part.text)) >= _LIKENESS * len(words)]


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))
