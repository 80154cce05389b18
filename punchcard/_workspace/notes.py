"""Reads a file's notes, each with the settings in its closing comment, and writes new ones."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from itertools import pairwise
from pathlib import Path, PurePosixPath
from textwrap import dedent, indent
from typing import Any, NamedTuple

from markdown_it import MarkdownIt

from .._memory.entry import checked, fingerprint
from ..errors import PunchcardError, StoreError, UsageError
from ..limits import DEFAULT_LIMITS
from .digest import Digest
from .files import DIGEST, FOLDER, File, plain, read_file, replace_file, split_lines

OPENING = "<!-- punchcard"
COMMENT = re.compile(rf"{OPENING}: *(\{{[^<>]*\}}) *-->")

_NAMES = ("type", "tags", "entities", "importance", "confidence", "decay_rate", "expires_at")


def to_fields(settings: Mapping[str, Any], now: datetime) -> dict[str, Any]:
    """As fields of a ``Memory``. An expiry with no time zone is in that of ``now``."""
    if unknown := settings.keys() - set(_NAMES):
        raise UsageError(f"there is no setting {min(unknown)!r:.40}; there are {', '.join(_NAMES)}")
    if settings.get("expires_at") is None:
        return checked(settings)
    try:
        end = datetime.fromisoformat(settings["expires_at"])
    except (TypeError, ValueError):
        raise UsageError("expires_at: give a date or time such as 2031-05-17 or 2031-05-17T09:30") from None
    return checked({**settings, "expires_at": end if end.tzinfo else end.replace(tzinfo=now.tzinfo)})


def read_settings(written: str, now: datetime) -> dict[str, Any]:
    try:
        return to_fields(json.loads(written or "{}"), now)
    except (json.JSONDecodeError, RecursionError):
        raise UsageError("the punchcard comment is not valid JSON") from None


def to_comment(settings: Mapping[str, Any]) -> str:
    written = json.dumps(settings, ensure_ascii=False).replace("<", "\\u003c").replace(">", "\\u003e")
    return f" {OPENING}: {written} -->" if settings else ""


# The length of OpenClaw's snippets. A longer block is several notes, so a snippet always holds the match.
NOTE_CHARACTERS = 700

_HEADING_CHARACTERS = 80
_BULLET = re.compile(r"\s*(?:[-+*]|\d{1,9}[.)])(?:\s+|$)")
_DATE = r"(\d{4})-(\d\d)-(\d\d)"
_NO_SUBJECT = re.compile(rf"(?:{_DATE}|\d\d?:\d\d(?::\d\d)?|[ap]m|utc|\W)*", re.IGNORECASE)
_ONLY_COMMENT = re.compile(r"<!--(?:(?!-->).)*-->", re.DOTALL)
_BREAKS = (re.compile(r"[.!?]\s|[。！？]"), re.compile(r"\s"))


@dataclass(frozen=True, slots=True)
class Note:
    """Lines count from 1. ``key`` finds it again in its file, wherever it moves to there."""

    path: str
    start: int
    end: int
    text: str
    headings: tuple[str, ...]
    settings: str
    key: str

    @property
    def place(self) -> str:
        return f"{self.path}:{self.start}" + (f"-{self.end}" if self.end > self.start else "")


class _Block(NamedTuple):
    start: int
    lines: list[str]
    level: int = 0  # of a heading


def day_of(path: str) -> date | None:
    found = re.match(_DATE, PurePosixPath(path).name)
    try:
        return date(*map(int, found.groups())) if found else None
    except ValueError:
        return None


def read_notes(file: File) -> list[Note]:
    lines = plain(Digest(file).without_generated() if file.path == DIGEST else file.text).split("\n")
    notes: list[Note] = []
    seen: Counter[str] = Counter()
    has_title = file.path == DIGEST or day_of(file.path) is not None
    for block, headings in _under_headings(list(_blocks(lines)), has_title=has_title):
        written = [found[1] for line in block.lines for found in COMMENT.finditer(line)]
        settings = written[-1] if written else ""
        for start, end, text in _pieces(block):
            name = fingerprint(text, headings, settings)
            seen[name] += 1
            notes.append(
                Note(file.path, start + 1, end + 1, text, headings, settings, f"{name}-{seen[name]}")
            )
    return notes


def _blocks(lines: list[str]) -> Iterator[_Block]:
    # Without the rule for HTML, a tag or comment that is never closed swallows nothing.
    parser = MarkdownIt("commonmark").disable(["inline", "reference", "html_block"])
    lines = _without_furniture(lines)
    # Text pasted from a web page may have a no-break space after its bullets.
    tokens = parser.parse("\n".join(lines).replace("\xa0", " "))
    for place, token in enumerate(tokens):
        if token.map is None:
            continue
        start, end = token.map
        if token.type == "list_item_open" and token.level == 1:
            yield from _item(start, lines[start:end])
        elif token.level or token.type in ("hr", "bullet_list_open", "ordered_list_open"):
            continue
        elif token.type == "heading_open" and _is_title(tokens[place + 1].content):
            yield _Block(start, [tokens[place + 1].content], int(token.tag[1]))
        else:
            yield _Block(start, lines[start:end])


def _is_title(text: str) -> bool:
    """A rule under a paragraph makes it a heading, which is seldom meant."""
    return len(text) <= _HEADING_CHARACTERS and "\n" not in text


def _without_furniture(lines: list[str]) -> list[str]:
    """Blanks the comments that fill a line, and the rules around front matter."""
    lines = ["" if _ONLY_COMMENT.fullmatch(line.rstrip()) else line for line in lines]
    rules = [number for number, line in enumerate(lines) if line.rstrip() == "---"]
    if len(rules) > 1 and rules[0] == 0:
        lines[0] = lines[rules[1]] = ""
    return lines


def _item(start: int, lines: list[str]) -> Iterator[_Block]:
    """A line typed under an item without an indent is a note of its own, whatever CommonMark says."""
    own = next((number for number, line in enumerate(lines) if number and line[:1].strip()), len(lines))
    first, *others = lines[:own]
    yield _Block(start, [_BULLET.sub("", first, count=1), *dedent("\n".join(others)).split("\n")][:own])
    if own < len(lines):
        yield _Block(start + own, lines[own:])


def _under_headings(blocks: Sequence[_Block], *, has_title: bool) -> Iterator[tuple[_Block, tuple[str, ...]]]:
    """A heading with nothing under it is a note itself."""
    above: dict[int, str] = {}
    for number, (block, following) in enumerate(pairwise([*blocks, _Block(0, [], 1)])):
        if not block.level:
            yield block, tuple(above.values())
            continue
        above = {level: text for level, text in above.items() if level < block.level}
        text = block.lines[0]
        if not (_NO_SUBJECT.fullmatch(text) or (has_title and number == 0 and block.level == 1)):
            if 0 < following.level <= block.level:
                yield block, tuple(above.values())
            above[block.level] = text


def _pieces(block: _Block) -> Iterator[tuple[int, int, str]]:
    """The first line, last line and text of each."""
    text = "\n".join(COMMENT.sub("", line).rstrip() for line in block.lines)
    at, line = 0, block.start
    while at < len(text) and not _ONLY_COMMENT.fullmatch(text, at):
        piece = _first_piece(text[at : at + NOTE_CHARACTERS + 1])
        if kept := piece.strip():
            first = line + piece.count("\n", 0, piece.index(kept))
            yield first, first + kept.count("\n"), kept
        at, line = at + len(piece), line + piece.count("\n")


def _first_piece(text: str) -> str:
    if len(text) <= NOTE_CHARACTERS:
        return text
    if (cut := text.rfind("\n", NOTE_CHARACTERS // 2)) > 0:
        return text[:cut]
    for pattern in _BREAKS:
        if ends := [found.end() for found in pattern.finditer(text, NOTE_CHARACTERS // 2, NOTE_CHARACTERS)]:
            return text[: ends[-1]]
    return text[:NOTE_CHARACTERS]


_FILES_A_DAY = 9
_TRIES = 5


def to_item(text: str, settings: Mapping[str, Any], now: datetime) -> str:
    """The list item that reads back as this note."""
    fields = to_fields(settings, now)
    if end := fields.get("expires_at"):
        if end <= now:
            raise UsageError(f"expires_at: {end:%Y-%m-%d %H:%M} is not in the future")
        settings = {**settings, "expires_at": end.isoformat()}
    text = plain(text).strip().replace(OPENING, "&lt;" + OPENING[1:])
    item = plain(f"- {indent(text, '  ').lstrip()}{to_comment(settings)}\n")
    DEFAULT_LIMITS.check("message_bytes", len(item.encode()), "the note's size in bytes")
    if not read_notes(File("", item.encode())):
        raise UsageError("give some text to remember")
    return item


def append(root: Path, item: str, now: datetime) -> list[Note]:
    """Goes on to ``<day>-2.md`` if the day's file cannot take it: its encoding is too narrow, say."""
    failures = []
    for number in range(1, _FILES_A_DAY + 1):
        path = f"{FOLDER}/{now:%Y-%m-%d}{f'-{number}' if number > 1 else ''}.md"
        try:
            return _append_to(root, path, item, now)
        except PunchcardError as error:
            failures.append(error)
    raise failures[0]


def _append_to(root: Path, path: str, item: str, now: datetime) -> list[Note]:
    for _ in range(_TRIES):
        before = read_file(root, path)
        after, notes = _with_item(before, item, now)
        if replace_file(root, before, after):
            return notes
    raise StoreError(f"{path}: another program keeps changing it")


def _with_item(file: File, item: str, now: datetime) -> tuple[File, list[Note]]:
    newline = file.newline
    text = file.text or f"# {now:%Y-%m-%d}{newline * 2}"
    text += "" if text.endswith(("\r", "\n")) else newline
    last = split_lines(text)[-1]
    text += newline if last.strip() and not last.startswith(("- ", "  ")) else ""
    known, expected = len(split_lines(text)), [note.text for note in read_notes(File("", item.encode()))]
    # Under a person's heading the note would seem to be about that, so it may need one of its own.
    for heading in ("", f"\n## {now:%H:%M}\n\n", f"\n# {now:%H:%M}\n\n"):
        after = file.holding(text + (heading + item).replace("\n", newline))
        added = [note for note in read_notes(after) if note.start > known]
        if [note.text for note in added] == expected and not added[0].headings:
            return after, added
    raise StoreError(f"{file.path}: it ends in a piece of code that is never closed")
