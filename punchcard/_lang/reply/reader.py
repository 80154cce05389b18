"""The one reader of replies. It finds their updates, and the parts that a player should not see."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from ..._base.cache import PATTERNS, memoised
from ...errors import StateError
from .display import Display
from .literals import (
    MAX_NESTING,
    QUOTED,
    read_argument,
    unreadable,
    without_fence,
)
from .marks import Marks, Pair, marks_with
from .patch_block import Unreadable, read_ops, repair_ops

CALL = r"_(?<![A-Za-z0-9_]_)\.(?P<call>[A-Za-z]+)[ \t]*\("
# Where an MVU card's display script draws its status bar.
PLACEHOLDER = "<StatusPlaceHolderImpl/>"
_BLOCKS = ("updatevariable", "variableupdate", "update")
TAGS = (
    *("analysis", "initvar", "jsonpatch", "json_patch", "statusplaceholderimpl/", "statusplaceholderimpl /"),
    *(slash + name for name in _BLOCKS for slash in ("", "/")),
)
TAG = rf"<(?i:(?P<tag>{'|'.join(TAGS)})\s*|(?P<event>event|remember)(?:\s[^<>]*)?(?<!/))>"
_BLOCK_END = rf"</(?i:{'|'.join(_BLOCKS)})\s*>"
_REST_OF_LINE = rf"(?:[^\n<]+|(?!{_BLOCK_END})<)*"
_BEGUN = "|".join(name[:end] for name in ("event", "remember", *TAGS[2:]) for end in range(4, len(name) + 1))
# A tag that the token limit cut off.
_CUT_ATTRIBUTES = r"""(?: +[\w-]+=(?:"[^"<>\n]*"|[^\s"<>]+))*+ *[\w-]*(?:=(?:"[^"<>\n]*)?)?"""
_CUT_TAG = rf"(?P<cut><(?i:{_BEGUN}|(?:event|remember)(?= ){_CUT_ATTRIBUTES})\Z)"

_NEXT_CALL = re.compile(CALL)
_IN_CALL = re.compile(
    rf"[()\[\]{{}},]|{QUOTED}|(?<!:)//{_REST_OF_LINE}|/\*[\s\S]*?(?:\*/|\Z)|{_BLOCK_END}", re.ASCII
)
_AFTER_CALL = re.compile(rf"[ \t]*(;)?(?:[ \t]*//({_REST_OF_LINE}))?", re.ASCII)
_PATCH_TAG = re.compile(r"<(/?)json_?patch\s*>", re.IGNORECASE | re.ASCII)
_OPEN_ARRAY = re.compile(r"\s*(?:```\w*\s*)?\[")
_PARAGRAPH_END = re.compile(r"\n[ \t\r]*\n")
_ATTRIBUTE = re.compile(r"""(?<![\w-])([\w-]+)\s*=\s*(?:"([^"]*)"|'([^']*)'|[“”]([^“”]*)[“”]|([^\s"']+))""")
_QUOTING_TAG = re.compile(r"""(?:\s++[\w-]++="[^"<\n]*+")++\s*+>""")
_CLOSERS = {
    name: re.compile(rf"</{name}\s*>", re.IGNORECASE | re.ASCII)
    for name in ("analysis", "initvar", "event", "remember")
}
_PLACEHOLDER = re.compile(r"(\A)?\n{0,2}<StatusPlaceHolderImpl ?/>(?(1)\n*)", re.IGNORECASE | re.ASCII)
# What shows that an <update> is MVU's and no word of the story, unless its end comes first.
_UPDATE_OR_END = re.compile(
    rf"{CALL}|(?i:</?(?:analysis|json_?patch|initvar|updatevariable|variableupdate)\s*>|(?P<end></update\s*>))",
    re.ASCII,
)
_WORD = re.compile(r"\S")
_BARE_OP = re.compile(r"""\{\s*["']op["']\s*:""")

_VERBS = {"assign": "insert", "delete": "remove", "unset": "remove"}
_ARGUMENT_COUNTS = {"set": (2, 3), "add": (2,), "insert": (2, 3), "remove": (1, 2)}
_QUOTED_LENGTH = 500


@dataclass(slots=True)
class Call:
    """``_.verb(path, …)``, with an alias resolved and the old value of a ``set`` left out."""

    verb: str
    arguments: list[Any]
    text: str
    reason: str


@dataclass(slots=True)
class PatchBlock:
    body: str
    text: str


class Reading(NamedTuple):
    """A message as others read it, as its speaker is sent it again, and what its speaker thought."""

    display_text: str = ""
    own_text: str = ""
    reasoning: str = ""


Span = tuple[int, int]


@memoised(PATTERNS, 8192, 32)
def _tokens(marks: Marks) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """What the reader stops at in prose, and inside an update block."""
    starts = re.escape(
        "".join({"<", "_", "/", *(case(mark[0]) for mark in marks.every for case in (str.lower, str.upper))})
    )
    prose = rf"(?=[{starts}])(?:(?P<mark>{marks.any.pattern})|{TAG}|{CALL}|{_CUT_TAG})"
    return re.compile(prose, re.ASCII), re.compile(rf"{prose}|//{_REST_OF_LINE}", re.ASCII)


class ParsedReply:
    """Takes time linear in the text, whatever the text is.

    With ``keep``, collects the updates and stops at that many. Without, only finds what is hidden.
    ``marks`` are a preset's own pairs around reasoning.
    """

    def __init__(self, text: str, keep: int = 0, marks: tuple[Pair, ...] = ()) -> None:
        self.updates: list[Call | PatchBlock | Unreadable] = []
        self.initvars: list[str] = []
        # Each part that is markup in itself.
        self.spans: list[Span] = []
        # The closing marks that nothing opened. All that comes before the last is reasoning.
        self.unopened: list[Span] = []
        # Each call that does not close, up to where that became clear.
        self.unclosed: list[Span] = []
        # The mark that opened reasoning which is still going on at the end.
        self.left_open = ""
        self._text, self._keep, self._marks = text, keep, marks_with(marks)
        self._reasoning: list[Span] = []
        self._thoughts: list[Span] = []
        self._events: list[tuple[re.Match[str], re.Match[str]]] = []
        self._placeholders: list[Span] = []
        # Where the open block starts, by which tag, and how many updates came before it.
        self._block: int | None = None
        self._block_name, self._updates_before = "", 0
        self._found_ahead: dict[re.Pattern[str], re.Match[str] | None] = {}
        # A call that does not close is read again from its "(". Once that has cost this many
        # characters, a call may no longer reach past the start of the next one.
        self._allowance = len(text) + 50_000
        position, (in_prose, in_block) = 0, _tokens(self._marks)
        while found := (in_prose if self._block is None else in_block).search(text, position):
            position = (
                self._call(found)
                if found["call"]
                else self._mark(found)
                if found["mark"]
                else self._tag(found)
            )
            if keep and len(self.updates) == keep and not self._next(self._marks.closing, position):
                break
        if self._block is not None:
            self.spans.append((self._block, len(text)))

    @property
    def hidden(self) -> list[Span]:
        """All that a player does not see, in order, with no two parts overlapping."""
        return _merged([*self.spans, *[(0, end) for _, end in self.unopened[-1:]]])

    def reading(self, speaker: str = "") -> Reading:
        """A reply that starts with the name of its ``speaker`` is read without it."""
        text = self._text
        may_be_named = speaker and speaker in text[: len(speaker) + 32]
        if not (self.spans or may_be_named):
            return Reading(text, text)
        thoughts = (text[start:end].strip() for start, end in self._thoughts)
        unsent = _merged([*self._reasoning, *self._placeholders])
        own = _without(text, unsent, speaker) if unsent or may_be_named else text
        return Reading(_without(text, self.hidden, speaker), own, "\n\n".join(filter(None, thoughts)))

    def with_placeholder(self, speaker: str = "") -> str:
        """The display text, with the placeholder where it was written, or else at the end."""
        kept = set(self._placeholders)
        hidden = [span for span in self.hidden if span not in kept]
        text = _without(self._text, hidden, speaker)
        return text if _PLACEHOLDER.search(text) else f"{text}\n\n{PLACEHOLDER}"

    def elements(self, tag: str) -> Iterator[dict[str, str]]:
        """The attributes and the ``summary`` of each ``event`` or ``remember`` that is inside no other."""
        reached = 0
        found = [pair for pair in self._events if pair[0]["event"].lower() == tag]
        for (opening, closing), (following, _) in pairwise([*found, (None, None)]):
            if opening and closing and opening.start() >= reached:
                reached = closing.end()
                if tag == "remember" and following and following.start() < closing.start():
                    # A note that was not closed ends where the next begins.
                    closing, reached = following, following.start()
                # A ">" inside quotes, as in an arrow, ends no tag.
                start = _QUOTING_TAG.match(self._text, opening.end("event"), closing.start()) or opening
                pairs = _ATTRIBUTE.findall(self._text[opening.end("event") : start.end() - 1])
                summary = ParsedReply(self._text[start.end() : closing.start()]).reading().display_text
                yield {**{name.lower(): "".join(values) for name, *values in pairs}, "summary": summary}

    def showing(self, display_text: str) -> str:
        """The reply with other words for the player, and all its hidden parts kept."""
        text, hidden = self._text, self.hidden
        lead = self.unopened[-1][1] if self.unopened else 0
        for start, end in hidden:
            if not text[lead:start].strip() and text[end:].strip():
                lead = max(lead, end)
        parts = [text[:lead].strip(), display_text, *(text[max(start, lead) : end] for start, end in hidden)]
        return "\n".join(filter(None, parts))

    def _found(self, update: Call | PatchBlock | Unreadable) -> None:
        if len(self.updates) < self._keep:
            self.updates.append(update)

    def _next(self, pattern: re.Pattern[str], position: int) -> re.Match[str] | None:
        known = self._found_ahead.get(pattern)
        if pattern not in self._found_ahead or (known and known.start() < position):
            known = self._found_ahead[pattern] = pattern.search(self._text, position)
        return known

    def _mark(self, found: re.Match[str]) -> int:
        start, end = found.span()
        # An element is read through, and the end of its closing tag is no start of a mark such as ">>".
        for name in ("event", "remember"):
            if (tag := self._found_ahead.get(_CLOSERS[name])) and tag.start() < start < tag.end():
                return tag.end()
        closer = self._marks.closer_of(found[0])
        if closer is None:
            # It was all thought, and so were the updates in it.
            self.unopened.append((start, end))
            self.spans.append((start if self._block is None else self._block, end))
            is_first = not self._thoughts or self._text[self._reasoning[-1][1] : start].strip()
            self._thoughts = [(0, start)] if is_first else self._thoughts
            self._reasoning, self._block = [(0, end)], None
            self.updates, self.initvars, self._events = [], [], []
            return end
        closing = self._next(closer, end)
        stop, after = closing.span() if closing else (len(self._text), len(self._text))
        self.left_open = "" if closing else found[0]
        self._thought(start, end, stop, after)
        return after

    def _thought(self, start: int, inside: int, stop: int, end: int) -> None:
        self.spans.append((start, end))
        self._reasoning.append((start, end))
        self._thoughts.append((inside, stop))

    def _tag(self, found: re.Match[str]) -> int:
        name, (start, end) = (found["tag"] or found["event"] or "").lower(), found.span()
        if found["cut"]:
            self.spans.append((start, end))
        elif not name:
            return self._before_reasoning_ends(start, end)
        elif name in _BLOCKS:
            if self._block is None and (name != "update" or self._holds_updates(end)):
                self._block, self._block_name, self._updates_before = start, name, len(self.updates)
        elif name[1:] in _BLOCKS:
            if name != "/update" or (self._block is not None and self._block_name == "update"):
                self._close_block(start, end)
        elif name.startswith("status"):
            self.spans.append((start, end))
            self._placeholders.append((start, end))
        elif name.startswith("json"):
            return self._patch_block(found)
        elif found["event"]:
            self._event(found)
        elif closing := self._next(_CLOSERS[name], end):
            if name == "initvar":
                self.spans.append((start, closing.end()))
                self.initvars.append(self._text[end : closing.start()])
            else:
                self._thought(start, end, *closing.span())
            return closing.end()
        return end

    def _holds_updates(self, inside: int) -> bool:
        found, word = self._next(_UPDATE_OR_END, inside), self._next(_WORD, inside)
        return bool(found and word and (not found["end"] or found.start() == word.start()))

    def _close_block(self, start: int, end: int) -> None:
        if self._block is not None:
            start, is_idle = self._block, len(self.updates) == self._updates_before
            if self._keep and is_idle and (op := _BARE_OP.search(self._text, start, end)):
                text = self._text[op.start() : min(end, op.start() + _QUOTED_LENGTH)]
                self._found(Unreadable("ops must stand inside <JSONPatch>", text))
        self.spans.append((start, end))
        self._block = None

    def _event(self, found: re.Match[str]) -> None:
        name = found["event"].lower()
        if closing := self._next(_CLOSERS[name], found.end()):
            self.spans.append((found.start(), closing.end()))
            self._events.append((found, closing))
        elif not self._next(_PARAGRAPH_END, found.end()):
            self.spans.append((found.start(), len(self._text)))
            self._found(
                Unreadable(
                    f"the <{name.title()}> is not closed",
                    self._text[found.start() : found.start() + _QUOTED_LENGTH],
                )
            )

    def _before_reasoning_ends(self, start: int, end: int) -> int:
        """Where a comment stops. One in reasoning does not swallow the mark that closes it."""
        closing = self._next(self._marks.closing, start)
        return min(end, closing.start()) if closing else end

    def _patch_block(self, found: re.Match[str]) -> int:
        text, start = self._text, found.start()
        following = _PATCH_TAG.search(text, found.end())
        if following and following[1]:
            self._found(PatchBlock(text[found.end() : following.start()], text[start : following.end()]))
            self.spans.append((start, following.end()))
            return following.end()
        if array := _OPEN_ARRAY.match(text, found.end()):
            end = following.start() if following else len(text)
            if paragraph := _PARAGRAPH_END.search(text, array.end(), end):
                end = paragraph.start()
            self._found(Unreadable("the <JSONPatch> block is not closed", text[start:end]))
            self.spans.append((start, end))
        return found.end()

    def _call(self, found: re.Match[str]) -> int:
        text, start, inside = self._text, found.start(), self._block is not None
        split = self._split(found.end())
        if split is None:
            if inside:
                line = text[start : start + _QUOTED_LENGTH].partition("\n")[0].rstrip()
                self._found(Unreadable("a ')' is missing, or a quote is left open", line))
            return found.end()
        pieces, end = split
        after = _AFTER_CALL.match(text, end)
        assert after is not None
        stop = self._before_reasoning_ends(end, after.end())
        if inside and not self._keep:
            self.spans.append((start, stop))
            return stop
        source = text[start : after.end(1) if after[1] else end]
        try:
            verb, arguments = _read_call(found["call"], pieces)
        except StateError as error:
            if not inside:
                return found.end()
            self._found(Unreadable(error.cause, source))
            return stop
        if not inside and not after[1]:
            return end
        self._found(Call(verb, arguments, source, (after[2] or "").strip()))
        self.spans.append((start, stop))
        return stop

    def _split(self, start: int) -> tuple[list[str], int] | None:
        """The text of each argument and the end of the call, or ``None`` if it does not close."""
        text, stop = self._text, len(self._text)
        if self._allowance < 0 and (following := _NEXT_CALL.search(text, start)):
            stop = following.start()
        pieces: list[str] = []
        piece_start, parentheses, brackets = start, 0, 0
        for token in _IN_CALL.finditer(text, start, stop):
            mark = text[token.start()]
            if mark == ")" and not parentheses:
                self._allowance -= token.end() - start
                return [*pieces, text[piece_start : token.start()].strip()], token.end()
            if mark == "," and not parentheses and brackets <= 0:
                pieces.append(text[piece_start : token.start()].strip())
                piece_start = token.end()
            elif mark in "()":
                parentheses += 1 if mark == "(" else -1
            elif mark in "[]{}":
                brackets += 1 if mark in "[{" else -1
            if mark == "<" or parentheses > MAX_NESTING or (mark in "'\"`" and not _is_closed(token[0])):
                stop = token.end()
                break
        self._allowance -= stop - start
        self.unclosed.append((start, stop))
        return None


def _is_closed(quoted: str) -> bool:
    body = quoted[1:-1]
    return len(quoted) > 1 and quoted[-1] == quoted[0] and (len(body) - len(body.rstrip("\\"))) % 2 == 0


def _read_call(name: str, pieces: list[str]) -> tuple[str, list[Any]]:
    verb = _VERBS.get(name, name)
    if verb not in _ARGUMENT_COUNTS:
        raise unreadable(f"_.{name:.40} is not a command: use set, add, insert or remove")
    if not pieces[-1]:
        pieces.pop()
    counts = _ARGUMENT_COUNTS[verb]
    if len(pieces) not in counts:
        raise unreadable(f"_.{name} takes {' or '.join(map(str, counts))} arguments, not {len(pieces)}")
    return verb, [read_argument(piece) for piece in ((pieces[0], pieces[-1]) if verb == "set" else pieces)]


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            start, end = merged[-1][0], max(end, merged.pop()[1])
        merged.append((start, end))
    return merged


def _without(text: str, hidden: list[Span], speaker: str = "") -> str:
    display, position = Display(speaker), 0
    for start, end in hidden:
        display.text(text[position:start])
        display.cut()
        position = end
    display.text(text[position:])
    return display.finish()


def read_block(body: str, *, repair: bool) -> list[Any]:
    """The ops of a ``<JSONPatch>`` block, and an ``Unreadable`` for each part that cannot be repaired."""
    try:
        return read_ops(without_fence(body))
    except StateError:
        body = ParsedReply(body).reading().own_text if "<" in body else body
    return (repair_ops if repair else read_ops)(without_fence(body))


def without_placeholder(text: str) -> str:
    return _PLACEHOLDER.sub("", text) if "<" in text else text
