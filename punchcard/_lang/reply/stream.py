"""Hides a reply's reasoning and updates while it streams."""

import re

from ..._base.cache import PATTERNS, memoised
from .display import Display
from .marks import Marks, Pair, marks_with
from .reader import CALL, TAG, TAGS, ParsedReply

# With these after it, a part that is still open reaches past the text that has come.
_CLOSERS = "\n</analysis></initvar></event></remember></jsonpatch></updatevariable>"
_RESCANS = 64


@memoised(PATTERNS, 8192, 32)
def _opening(marks: Marks) -> re.Pattern[str]:
    """What opens a hidden part; and in ``begun``, an ending that more text could turn into that."""
    whole = [*marks.every, *(f"<{name}>" for name in (*TAGS, "event", "remember"))]
    starts = "|".join(sorted({re.escape(each[:end]) for each in whole for end in range(1, len(each))}))
    begun = (
        rf"(?i:(?:{starts})|</?[\w:]{{1,20}}\s+|<(?:event|remember)\s[^<>]*)\Z"
        r"|(?<![A-Za-z0-9_])_(?:\.[A-Za-z]*[ \t]*)?\Z"
    )
    firsts = re.escape("".join({"_", *(case(each[0]) for each in whole for case in (str.lower, str.upper))}))
    return re.compile(rf"(?=[{firsts}])(?:(?P<begun>{begun})|{marks.any.pattern}|{TAG}|{CALL})", re.ASCII)


class StreamFilter:
    """Gives, piece by piece, the ``display_text`` that ``ParsedReply`` gives of the whole.

    From an opening on, text is held until the reader says where the hidden part ends. One that turns
    out to hide nothing is held to the end of the reply, which is late but never wrong.

    The exception is a closing mark that nothing opened, after text has been given out. That text was
    reasoning, and cannot be taken back. The mark is given out too, so that the output still reads right.
    """

    def __init__(self, speaker: str = "", marks: tuple[Pair, ...] = ()) -> None:
        self.showed_reasoning = False
        self._speaker, self._pairs, self._marks = speaker, marks, marks_with(marks)
        self._display = Display(speaker)
        # The last character that was dealt with, which decides whether a command can begin; then the rest.
        self._before, self._held = " ", ""
        # The held text starts a hidden part, which cannot end before this is found.
        self._awaited: re.Pattern[str] | None = None
        self._allowance = 100_000
        self._has_shown = False
        self._correction = ""

    def feed(self, piece: str) -> str:
        recent = max(len(self._held) - self._marks.longest, 0)
        self._held += piece
        self._allowance += _RESCANS * len(piece)
        if self._allowance < 0 or (self._awaited and not self._awaited.search(self._held, recent)):
            return ""
        while self._held and self._allowance >= 0:
            self._allowance -= len(self._held) + self._display.held
            self._awaited = None
            found = _opening(self._marks).search(self._before + self._held, 1)
            self._display.text(self._take(found.start() - 1 if found else len(self._held)))
            if not found or found["begun"] or not self._cut_if_settled():
                break
        return self._give(self._display.take())

    def finish(self) -> str:
        # A command cannot begin right after a letter, and the reader must know of one.
        lead = "x" if self._before.isascii() and (self._before.isalnum() or self._before == "_") else " "
        parsed, reached = ParsedReply(lead + self._held, marks=self._pairs), 1
        if parsed.unopened:
            self._start_again((lead + self._held)[slice(*parsed.unopened[-1])])
        for start, end in parsed.hidden:
            self._display.text(self._take(max(start - reached, 0)))
            self._take(end - max(start, reached))
            self._display.cut()
            reached = end
        self._display.text(self._take(len(self._held)))
        return self._give(self._display.finish())

    def _cut_if_settled(self) -> bool:
        """Drop the part that is held first, if no later text could move its end."""
        held, end = self._held, 0
        parsed = ParsedReply(held + _CLOSERS, marks=self._pairs)
        for start, stop in sorted(parsed.spans):
            if start == 0 or start < end:
                end = max(end, stop)
        # A comment may follow a command on its line.
        is_open = held[0] == "_" and "\n" not in held[end:] and not self._marks.closing.match(held, end)
        # What ends the part may yet turn out to be inside a command's argument, also after half an escape.
        is_open = is_open or any(start <= end and stop >= len(held) - 1 for start, stop in parsed.unclosed)
        if not 0 < end <= len(held) or is_open:
            opener = self._marks.any.match(held)
            is_waiting = opener and parsed.left_open and len(parsed.spans) == 1
            self._awaited = self._marks.closer_of(opener[0]) if opener and is_waiting else None
            return False
        if closers := [span for span in parsed.unopened if span[1] <= end]:
            self._start_again(held[slice(*closers[-1])])
        self._take(end)
        self._display.cut()
        return True

    def _start_again(self, closer: str) -> None:
        self._display = Display(self._speaker)
        if self._has_shown:
            self.showed_reasoning, self._correction = True, closer

    def _take(self, length: int) -> str:
        taken, self._held = self._held[:length], self._held[length:]
        self._before = taken[-1:] or self._before
        return taken

    def _give(self, shown: str) -> str:
        shown, self._correction = self._correction + shown, ""
        self._has_shown = self._has_shown or bool(shown)
        return shown
