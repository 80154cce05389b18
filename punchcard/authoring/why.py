"""Why one lore entry is in a prompt, or is not, and what would change that."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from ..access import GLOBAL, to_access
from ..assets.lorebook import Entry, Lorebook
from ..errors import NotFoundError
from ..lore.shelves import volumes_of
from ..prompt.context import Context
from ..prompt.result import Prompt, workings
from .fates import Fate, fates
from .spelling import counted, did_you_mean

_MESSAGES_SEARCHED = 500
_REMEDIES = {
    "disabled": "Enable it.",
    "no_keys": "Give it keys, or make it constant.",
    "budget": "Raise lore.budget in the preset, raise the entry's order, or set must_keep on it.",
    "book_budget": "Raise the book's token_budget, or the entry's order.",
    "dropped": "Raise the budget, or that message's priority.",
    "no_place": "Print that position in the template, or move the entry.",
    "not_scanned": "Print lore.before and lore.after in a message.",
}


@dataclass(frozen=True, slots=True)
class Answer:
    fate: Fate
    keys: tuple[str, ...] = ()
    hint: str = ""


def why(prompt: Prompt, wanted: str) -> list[Answer]:
    """For each entry with this name; failing that, this id, this key, or these words in its name."""
    context, _ = workings(prompt)
    known = list(every_answer(prompt))
    folded = wanted.strip().casefold()
    for matches in (
        lambda answer: answer.fate.name.casefold() == folded,
        lambda answer: str(answer.fate.uid) == wanted,
        lambda answer: folded in (key.strip().casefold() for key in answer.keys),
        lambda answer: folded in answer.fate.name.casefold(),
    ):
        if found := [(answer, source) for answer, source in known if folded and matches(answer)]:
            return [replace(answer, hint=_hint(answer.fate, source, context)) for answer, source in found]
    if not known:
        raise NotFoundError(f"no lore entry is named {wanted!r}: this story has no lorebook")
    hint = did_you_mean(wanted, (answer.fate.name for answer, _ in known))
    raise NotFoundError(f"no lore entry is named {wanted!r}. {hint}".rstrip(". "))


def every_answer(prompt: Prompt) -> Iterator[tuple[Answer, tuple[Lorebook, Entry] | None]]:
    """The trace leaves out what the actor may not know. An author may know it."""
    context, _ = workings(prompt)
    setup = context.view.setup
    decided = {(fate.book, fate.uid): fate for fate in fates(prompt)}
    read = [(compiled.book, is_own) for compiled, is_own in setup.books(context.view.actor)]
    others = [(book, True) for book in setup.lorebooks if all(book is not each for each, _ in read)]
    for number, volume in enumerate(volumes_of([*read, *others])):
        for entry in volume.book.entries:
            fate = decided.pop((volume.label, entry.uid), None)
            if fate is None:
                code, reason = _undecided(entry, prompt, is_read=number < len(read))
                fate = Fate(
                    book=volume.label,
                    uid=entry.uid,
                    name=entry.title,
                    in_prompt=code == "asked",
                    code=code,
                    reason=reason,
                )
            yield Answer(fate, entry.keys), (volume.book, entry)
    for fate in decided.values():
        yield Answer(fate), None


def _undecided(entry: Entry, prompt: Prompt, *, is_read: bool) -> tuple[str, str]:
    context, _ = workings(prompt)
    actor = context.actor_name or "the narrator"
    access = to_access(entry.extensions.get("access"))
    if not is_read:
        return "hidden", f"it is in another character's book, which {actor} never reads"
    if access is not GLOBAL and not context.view.viewer.sees(access):
        if access.condition and not context.view.viewer.state.holds(access.condition, context.view.actor):
            return "hidden", f"its access condition does not hold: {access.condition}"
        audience = access.owner or ", ".join(access.participants) or "the characters"
        return "hidden", f"it is hidden from {actor}: only {audience} may know it"
    if f"lore.{entry.title}" in prompt.trace.resolved:
        return "asked", "the template asked for it by name"
    if context.lore.scan is None:
        return "not_scanned", "the template never reads any lore"
    return "hidden", "a patch removed it, or hid it"


def _hint(fate: Fate, source: tuple[Lorebook, Entry] | None, context: Context) -> str:
    if fate.code != "no_match" or source is None:
        return _REMEDIES.get(fate.code, "")
    book, entry = source
    depth = (book.scan_depth or context.preset.lore.depth) if entry.scan_depth is None else entry.scan_depth
    reach = f"The scan reads the last {counted(depth, 'message')}"
    keys = [key for key in map(str.strip, entry.keys) if key]
    for back, (_, message) in enumerate(islice(context.view.shown(), _MESSAGES_SEARCHED)):
        text = message.display_text
        key = next((key for key in keys if key.lower() in text.lower()), None)
        if key is None:
            continue
        if back >= depth:
            return f"{reach}, and {key!r} is {back + 1} back. Raise lore.depth, or make the entry sticky."
        is_exact = (
            context.preset.lore.case_sensitive if entry.case_sensitive is None else entry.case_sensitive
        )
        if is_exact and key not in text:
            return f"{key!r} is there in another case, and the entry is case-sensitive."
        return (
            f"{key!r} is there only inside a longer word. Add that word as a key, or set whole_words: false."
        )
    return f"{reach}."
