"""MEMORY.md: what matters most, for a person or an agent to read at a glance."""

from collections.abc import Iterable

from ...access import GLOBAL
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
