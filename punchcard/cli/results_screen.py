"""Shows lint's findings, and the results of scenarios."""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ..authoring.spelling import counted
from .screen import Screen, plain

if TYPE_CHECKING:
    from ..authoring.lint import Finding
    from ..authoring.runner import Result

_STYLES = {"error": "red", "warning": "yellow", "note": "cyan"}


def show_findings(findings: "list[Finding]") -> None:
    screen = Screen()
    for each in findings:
        place = plain(f"{each.file}:{each.line}: " if each.line else f"{each.file}: ", "bold")
        severity, rule = plain(each.severity, _STYLES[each.severity]), plain(f" [{each.rule}]", "dim")
        screen.line(place, severity, f": {each.message}", rule)
        screen.line("  ", each.remedy)
    counts = Counter[str](each.severity for each in findings)
    totals = ", ".join(counted(counts[severity], severity) for severity in _STYLES if counts[severity])
    screen.line(plain(totals, "bold") if findings else plain("No problems found.", "green"))


def show_results(running: "Iterable[Result]") -> "list[Result]":
    """Each as soon as it is known."""
    screen, results = Screen(), []
    for result in running:
        results.append(result)
        mark = plain("FAIL", "bold red") if result.failures else plain("ok  ", "green")
        screen.line(mark, plain(f"  {result.case.preset.stem}: ", "dim"), result.case.name)
        screen.diff(result.report(), " " * 6)
        if result.written is not None:
            screen.line(" " * 6, plain(f"wrote {result.written}", "yellow"))
    failed = sum(bool(result.failures) for result in results)
    summary = f"{len(results) - failed:,} passed" + (f", {failed:,} failed" if failed else "")
    screen.line(plain(summary, "bold red" if failed else "bold green"))
    return results
