"""The marks around a model's reasoning."""

import re
from collections.abc import Iterable

from ..._base.cache import PATTERNS, memoised

Pair = tuple[str, str]

_MOST_BLANKS = 8
_HARMONY = "<|start|>assistant"
_ANALYSIS, _FINAL = "<|channel|>analysis<|message|>", "<|channel|>final<|message|>"
_KNOWN: tuple[Pair, ...] = (
    *(
        (f"<{tag}>", f"</{tag}>")
        for tag in ("think", "thinking", "thought", "seed:think", "mm:think", "longcat_think")
    ),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|channel>thought", "<channel|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|inner_prefix|>", "<|inner_suffix|>"),
    *(
        (start + _ANALYSIS, end + _FINAL)
        for start in ("", _HARMONY)
        for end in ("", _HARMONY, "<|end|>" + _HARMONY)
    ),
    ("<|content_thinking|>", "<|end_message|><|message_model|><|content_text|>"),
)


class Marks:
    """Letter case does not count, nor does a blank before the ``>`` of a tag."""

    def __init__(self, pairs: Iterable[Pair]) -> None:
        self.pairs = tuple(pairs)
        self.every = tuple(dict.fromkeys(mark for pair in self.pairs for mark in pair))
        self.any = _either(self.every)
        self.closing = _either(closer for _, closer in self.pairs)
        self._closers = {
            _key(opener): _either(closer for each, closer in self.pairs if _key(each) == _key(opener))
            for opener, _ in self.pairs
        }
        self.longest = max(map(len, self.every)) + _MOST_BLANKS

    def closer_of(self, mark: str) -> re.Pattern[str] | None:
        """What ends the block that ``mark`` opens; ``None`` if it opens none."""
        return self._closers.get(_key(mark))

    def closing_mark(self, opener: str) -> str:
        return next(closer for each, closer in self.pairs if _key(each) == _key(opener))

    def opener_of(self, closer: str) -> str:
        return next(opener for opener, each in self.pairs if _key(each) == _key(closer))


@memoised(PATTERNS, 8192, 32)
def marks_with(extra: tuple[Pair, ...] = ()) -> Marks:
    """The known marks, and a preset's own."""
    return Marks((*_KNOWN, *extra))


def _key(mark: str) -> str:
    return "".join(mark.lower().split())


def _either(marks: Iterable[str]) -> re.Pattern[str]:
    longest_first = sorted(set(marks), key=lambda mark: (-len(mark), mark))
    return re.compile(f"(?ai:{'|'.join(map(_pattern, longest_first))})")


def _pattern(mark: str) -> str:
    is_tag = re.fullmatch(r"</?[\w:]+>", mark)
    return rf"{re.escape(mark[:-1])}\s{{0,{_MOST_BLANKS}}}>" if is_tag else re.escape(mark)
