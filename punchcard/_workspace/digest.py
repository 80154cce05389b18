"""The generated block of MEMORY.md, and what a person has done to it.

The block ends in a receipt, with a checksum of each line and of the note behind it. So the file alone
tells which lines are a person's, and which notes they struck out, whatever became of the store.
Without the receipt or a marker, every line is the person's. Deleting the whole block strikes nothing.
"""

import re
from base64 import b64encode
from collections.abc import Iterator, Mapping
from hashlib import blake2b

from .._memory import Memory
from .._memory.consolidate.report import BEGIN, END, render_digest
from .files import File, plain, split_lines

_WIDTH = 5
_RECEIPT = re.compile(r"<!-- punchcard: receipt ([A-Za-z0-9+/ ]*)-->")


def mark(memory: Memory) -> str:
    """What stands for a note in a receipt."""
    return _checksum(f"{memory.meta['file']}\n{memory.meta['note']}")


class Digest:
    def __init__(self, file: File) -> None:
        self._file = file
        self._lines = split_lines(file.text)
        self._block = _find_block(self._lines)
        receipts = {n: found for n in self._block if (found := _RECEIPT.fullmatch(self._lines[n].strip()))}
        self._stubs = [stub for found in receipts.values() for stub in found[1].split()]
        written = {stub[:_WIDTH] for stub in self._stubs}
        kept = {n for n in self._block if _of_line(self._lines[n]) in written and not self._is_continued(n)}
        self._present = {_of_line(self._lines[n]) for n in kept}
        self._generated = {*kept, *receipts, *self._block[:1], *self._block[-1:]}

    @property
    def struck(self) -> set[str]:
        """The marks of the notes whose lines were deleted, rewritten or moved out."""
        return {stub[_WIDTH:] for stub in self._stubs if stub[_WIDTH:] and stub[:_WIDTH] not in self._present}

    def without_generated(self) -> str:
        """The person's text, each line where it was."""
        lines = enumerate(map(plain, self._lines))
        return "".join("\n" if number in self._generated else line for number, line in lines)

    def listing(self, ranked: Mapping[str, Memory], standing: set[str]) -> File:
        """The file with a new block. ``ranked`` is by mark; ``standing`` has the marks of all notes."""
        file, newline = self._file, self._file.newline
        marks: dict[str, list[str]] = {}
        for mark, memory in reversed(list(ranked.items())):
            marks.setdefault(render_digest([memory]).split("\n")[-2], []).append(mark)
        lines, stubs = [BEGIN], []
        for line in render_digest(ranked.values()).split("\n")[:-1]:
            lines.append(file.spellable(line))
            if line:
                stubs.append(_of_line(lines[-1]) + (marks[line].pop() if line in marks else ""))
        # With no line to match, a struck note stays struck even when another comes to say the same.
        stubs += ["0" * _WIDTH + mark for mark in sorted(self.struck & standing)]
        lines += ["", f"<!-- punchcard: receipt {' '.join(stubs)} -->", END]
        return file.holding(self._around(newline.join(lines)))

    def _around(self, block: str) -> str:
        """What a person wrote inside the old block moves to just above the new one."""
        lines, newline = self._lines, self._file.newline
        if not self._block:
            before = self._file.text or f"# Memory{newline}"
            return before + newline * (1 if before.endswith(("\r", "\n")) else 2) + block + newline
        theirs = "".join(self._written_inside()).strip("\r\n")
        last = lines[self._block[-1]]
        return "".join(
            [
                *lines[: self._block[0]],
                theirs + newline * 2 if theirs.strip() else "",
                block + last[len(last.rstrip("\r\n")) :],
                *lines[self._block.stop :],
            ]
        )

    def _written_inside(self) -> Iterator[str]:
        after_generated = False
        for number in self._block:
            line = self._lines[number]
            if number in self._generated:
                after_generated = True
            elif line.strip() or not after_generated:
                # Two paragraphs that a generated line parted stay two.
                yield self._file.newline + line if after_generated and line[0] not in "-*" else line
                after_generated = False

    def _is_continued(self, number: int) -> bool:
        """A line with something indented under it has become the person's, along with that."""
        following = self._lines[number + 1] if number + 1 < self._block[-1] else ""
        is_indented = following[:1] in (" ", "\t") and bool(following.strip())
        return is_indented and self._lines[number][0] in "-+*"


def _find_block(lines: list[str]) -> range:
    """From the last opening marker to the closing one after it, so a stray marker takes in no text."""
    start = None
    for number, line in enumerate(lines):
        if line.strip() == BEGIN:
            start = number
        elif line.strip() == END and start is not None:
            return range(start, number + 1)
    return range(0)


def _of_line(line: str) -> str:
    """A formatter may change the bullet and the spaces."""
    return _checksum(" ".join(re.sub(r"^[+*] ", "- ", line).split()))


def _checksum(text: str) -> str:
    return b64encode(blake2b(ascii(text).encode(), digest_size=6).digest()).decode()[:_WIDTH]
