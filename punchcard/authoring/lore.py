"""What became of each lore entry, why, and what would change that."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from itertools import islice

from .. import HOST, NARRATOR, Access, Entry, Lorebook, LoreDecision, NotFoundError, Prompt, Session, Trace
from ..errors import counted, did_you_mean

ASKED = ("asked", "the template asked for it by name")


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
    return list(map(_fate, prompt.trace.lore))


def _fate(decision: LoreDecision) -> Fate:
    code, reason = decision.code, decision.reason
    if decision.missed:
        code, reason = decision.missed, f"{reason}, but {decision.missed_reason}"
    elif decision.in_prompt and not decision.active:
        code, reason = ASKED
    shared = {each.name: getattr(decision, each.name) for each in fields(Fate)}
    return replace(Fate(**shared), code=code, reason=reason)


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
class LoreAnswer:
    fate: Fate
    keys: tuple[str, ...] = ()
    hint: str = ""


def why(session: Session, prompt: Prompt, wanted: str) -> list[LoreAnswer]:
    """For each entry with this name; failing that, this id, this key, or these words in its name."""
    known = list(every_answer(session, prompt))
    folded = wanted.strip().casefold()
    for matches in (
        lambda answer: answer.fate.name.casefold() == folded,
        lambda answer: str(answer.fate.uid) == wanted,
        lambda answer: folded in (key.strip().casefold() for key in answer.keys),
        lambda answer: folded in answer.fate.name.casefold(),
    ):
        if found := [(answer, source) for answer, source in known if folded and matches(answer)]:
            return [
                replace(answer, hint=_hint(answer.fate, source, session, prompt)) for answer, source in found
            ]
    if not known:
        raise NotFoundError(f"no lore entry is named {wanted!r}: this story has no lorebook")
    hint = did_you_mean(wanted, (answer.fate.name for answer, _ in known))
    raise NotFoundError(f"no lore entry is named {wanted!r}. {hint}".rstrip(". "))


def every_answer(
    session: Session, prompt: Prompt
) -> Iterator[tuple[LoreAnswer, tuple[Lorebook, Entry] | None]]:
    """The trace leaves out what the actor may not know. An author may know it."""
    configuration = session.configuration(at=prompt.trace.turn)
    decided = {(fate.book, fate.uid): fate for fate in fates(prompt)}
    read = [(label, book, True) for label, book in configuration.books(prompt.trace.actor).items()]
    others = [
        (label, book, False)
        for label, book in configuration.books(HOST).items()
        if all(book is not each for _, each, _ in read)
    ]
    for label, book, is_read in [*read, *others]:
        for entry in book.entries:
            fate = decided.pop((label, entry.uid), None) if is_read else None
            if fate is None:
                code, reason = _undecided(entry, session, prompt.trace, is_read=is_read)
                fate = Fate(
                    book=label,
                    uid=entry.uid,
                    name=entry.title,
                    in_prompt=code == "asked",
                    code=code,
                    reason=reason,
                )
            yield LoreAnswer(fate, entry.keys), (book, entry)
    for fate in decided.values():
        yield LoreAnswer(fate), None


def _undecided(entry: Entry, session: Session, trace: Trace, *, is_read: bool) -> tuple[str, str]:
    actor = "the narrator" if trace.actor == NARRATOR else trace.actor
    given = entry.extensions.get("access")
    if not is_read:
        return "hidden", f"it is in another character's book, which {actor} never reads"
    access = Access(**(given or {}))
    if not session.can_access(trace.actor, replace(access, condition="true"), at=trace.turn):
        audience = access.owner or ", ".join(access.participants) or "the characters"
        return "hidden", f"it is hidden from {actor}: only {audience} may know it"
    if f"lore.{entry.title}" in trace.resolved:
        return ASKED
    if "lore" not in trace.resolved:
        return "not_scanned", "the template never reads any lore"
    if access.condition:
        return "hidden", f"its access condition does not hold: {access.condition}"
    return "hidden", "a patch removed it, or hid it"


def _hint(fate: Fate, source: tuple[Lorebook, Entry] | None, session: Session, prompt: Prompt) -> str:
    if fate.code != "no_match" or source is None:
        return _REMEDIES.get(fate.code, "")
    (book, entry), settings = source, session.configuration(at=prompt.trace.turn).preset.lore
    depth = (book.scan_depth or settings.depth) if entry.scan_depth is None else entry.scan_depth
    reach = f"The scan reads the last {counted(depth, 'message')}"
    keys = [key for key in map(str.strip, entry.keys) if key]
    for back, message in enumerate(islice(reversed(prompt.punchcards.history), _MESSAGES_SEARCHED)):
        text = message.display_text
        key = next((key for key in keys if key.lower() in text.lower()), None)
        if key is None:
            continue
        if back >= depth:
            return f"{reach}, and {key!r} is {back + 1} back. Raise lore.depth, or make the entry sticky."
        is_exact = settings.case_sensitive if entry.case_sensitive is None else entry.case_sensitive
        if is_exact and key not in text:
            return f"{key!r} is there in another case, and the entry is case-sensitive."
        return (
            f"{key!r} is there only inside a longer word. Add that word as a key, or set whole_words: false."
        )
    return f"{reach}."
