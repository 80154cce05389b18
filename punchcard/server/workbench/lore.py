"""The Lore panel: every entry with its keys, its text and its fate, a page at a time."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from ... import Entry, Prompt, Session
from ...authoring.lore import Fate, every_answer
from ..calls import Body

_PAGE = 50


class LoreQuery(Body):
    text: str = ""
    show: Literal["all", "in", "out"] = "all"
    page: int = Field(default=0, ge=0)


@dataclass
class LoreRow:
    """An entry that a patch added has no text here."""

    fate: Fate
    keys: tuple[str, ...]
    secondary_keys: tuple[str, ...]
    text: str


@dataclass
class LorePanel:
    entries: list[LoreRow]
    page: int
    size: int
    matching: int
    total: int
    in_prompt: int


def lore_panel(session: Session, prompt: Prompt, query: LoreQuery) -> LorePanel:
    every = [
        (answer.fate, source[1] if source else Entry()) for answer, source in every_answer(session, prompt)
    ]
    words = query.text.casefold().split()

    def matches(fate: Fate, entry: Entry) -> bool:
        if query.show not in ("all", "in" if fate.in_prompt else "out"):
            return False
        text = " ".join((fate.name, fate.book, fate.reason, *entry.keys, entry.content)) if words else ""
        return all(word in text.casefold() for word in words)

    # Those that came nearest to the prompt come first.
    found = [(fate, entry) for fate, entry in every if matches(fate, entry)]
    found.sort(key=lambda each: (not each[0].in_prompt, each[0].code == "no_match"))
    page = min(query.page, max(len(found) - 1, 0) // _PAGE)
    rows = [
        LoreRow(fate, entry.keys, entry.secondary_keys, entry.content)
        for fate, entry in found[page * _PAGE : (page + 1) * _PAGE]
    ]
    return LorePanel(rows, page, _PAGE, len(found), len(every), sum(fate.in_prompt for fate, _ in every))
