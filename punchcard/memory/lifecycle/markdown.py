"""MEMORY.md: what matters most, for a person or an agent to read at a glance."""

import os
import re
import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path

from ...access import GLOBAL
from ...errors import StoreError
from ..entry import Memory
from .rules.text import clip

BEGIN = "<!-- punchcard: consolidation rewrites from here -->"
END = "<!-- punchcard: to here -->"

_SECTIONS = {
    "fact": ("Facts", 60),
    "belief": ("Beliefs", 20),
    "event": ("Events", 20),
    "summary": ("Summaries", 10),
}
_ENTRY_CHARS = 700
# The last opening marker before the first closing one, so a stray marker never swallows a person's text.
_BLOCK = re.compile(f"{BEGIN}(?:(?!{BEGIN}).)*?{END}".encode(), re.DOTALL)


def render_digest(ranked: Iterable[Memory]) -> str:
    """The best of each type, one to a line. Anyone may open the file, so only global memories go in."""
    lines: dict[str, list[str]] = {kind: [] for kind in _SECTIONS}
    for memory in ranked:
        if memory.access == GLOBAL:
            text = clip(" ".join(memory.content.split()), _ENTRY_CHARS).replace("<!--", "&lt;!--")
            doubt = f" (confidence {memory.confidence:.1f})" if memory.confidence < 0.5 else ""
            lines[memory.type].append(f"- {text}{doubt}\n")
    return "\n".join(
        f"## {title}\n\n{''.join(lines[kind][:most])}"
        for kind, (title, most) in _SECTIONS.items()
        if lines[kind]
    )


def write_digest(path: Path, digest: str) -> None:
    """Atomically replace the marked block of the file, or add one. Every other byte stays as it is."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        before = path.read_bytes() if path.exists() else b"# Memory\n"
        if before.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise StoreError(f"{path}: it is UTF-16, and was left as it is; save it as UTF-8")
        newline = "\r\n" if b"\r\n" in before else "\n"
        block = f"{BEGIN}\n{digest}{END}".replace("\n", newline).encode("utf-8", "replace")
        after, found = _BLOCK.subn(lambda _: block, before, count=1)
        if not found:
            after = (
                before + newline.encode() * (1 if before.endswith(b"\n") else 2) + block + newline.encode()
            )
        if after != before:
            with draft.open("xb") as file:
                file.write(after)
                file.flush()
                os.fsync(file.fileno())
            if path.exists():
                shutil.copymode(path, draft)
            draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise StoreError(f"{path}: cannot be written: {error.strerror}") from error
