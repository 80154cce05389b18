"""What a consolidation did and why, and the MEMORY.md that it leaves."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from ..._access import GLOBAL
from ..entry import Memory
from ..rules.text import clip

BEGIN = "<!-- punchcard: consolidation rewrites from here -->"
END = "<!-- punchcard: to here -->"

_SECTIONS = {
    "fact": ("Facts", 60),
    "belief": ("Beliefs", 20),
    "event": ("Events", 20),
    "summary": ("Summaries", 10),
}
_ENTRY_CHARS = 700

_KEPT_OF_A_KIND = 500
_SHOWN_OF_A_KIND = 10
_TITLES = {
    "merged": "Merged",
    "conflict": "In conflict",
    "doubted": "Doubted",
    "confirmed": "Confirmed",
    "faded": "Fading",
    "expired": "Expired",
    "model_failure": "The model was of no help",
}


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


@dataclass(frozen=True, slots=True)
class ReportEntry:
    """One decision. ``ids`` are the memories concerned, the one that ``text`` quotes first."""

    kind: str
    text: str
    reason: str
    ids: tuple[str, ...] = ()


class Report:
    """The host's view, so it may quote private memories. ``str(report)`` is for a person to read.

    ``counts`` is empty, and the report is false, when there was nothing to do. Its keys are ``messages``,
    ``summaries``, ``reflections``, ``facts``, ``beliefs``, ``events``, ``archived``, ``annotated``,
    ``reclassified``, ``decayed``, ``model_calls`` and each kind of finding.
    """

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.findings: list[ReportEntry] = []
        self.digest = ""
        """The text of MEMORY.md."""

    def count(self, what: str, amount: int = 1) -> None:
        if amount:
            self.counts[what] += amount

    def note(self, kind: str, text: str, reason: str, *ids: str) -> None:
        self.count(kind)
        if self.counts[kind] <= _KEPT_OF_A_KIND:
            self.findings.append(ReportEntry(kind, text, reason, ids))

    def absorb(self, other: "Report") -> None:
        room = Counter({kind: _KEPT_OF_A_KIND - self.counts[kind] for kind in _TITLES})
        for finding in other.findings:
            room[finding.kind] -= 1
            if room[finding.kind] >= 0:
                self.findings.append(finding)
        self.counts.update(other.counts)

    def of(self, kind: str) -> list[ReportEntry]:
        """The kinds are merged, conflict, doubted, confirmed, faded, expired and model_failure."""
        return [finding for finding in self.findings if finding.kind == kind]

    def to_json(self) -> dict[str, Any]:
        findings = [{**asdict(finding), "ids": list(finding.ids)} for finding in self.findings]
        return {"counts": dict(self.counts), "findings": findings}

    def __bool__(self) -> bool:
        return bool(self.counts)

    def __repr__(self) -> str:
        return f"Report({dict(self.counts)})"

    def __str__(self) -> str:
        totals = [
            f"{what.replace('_', ' ')}: {n:,}" for what, n in self.counts.items() if what not in _TITLES
        ]
        lines = [", ".join(totals).capitalize() + "."] if totals else []
        for kind, title in _TITLES.items():
            if total := self.counts[kind]:
                lines.append(f"{title} ({total:,}):")
                shown = self.of(kind)[:_SHOWN_OF_A_KIND]
                lines += [f"- {' '.join(finding.text.split())} ({finding.reason})" for finding in shown]
                if total > len(shown):
                    lines.append(f"- and {total - len(shown):,} more")
        return "\n".join(lines) or "Nothing to consolidate."
