"""Fills a prompt's room for recall: each thing once, with what belongs beside it, and dated."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from itertools import groupby, pairwise
from typing import NamedTuple

from .._memory import Hit, repository
from .._memory.consolidate import only_quotes
from .._memory.request import Recalled
from .._memory.rules.text import size
from .inputs import Inputs

LONG_PAUSE = timedelta(hours=6)
# What a template puts around each hit, such as a dash and a line break; each age; and the whole block.
FRAME_TOKENS, _AGE_TOKENS, _HEADING_TOKENS = 2, 6, 14
# A shorter sentence may stand twice by chance.
_SHORTEST_REPEAT = 24
_MOST_MISSES = 8
# What is left of a passage once its quotes are out is worth its room only in one of the best hits.
_MOST_REMNANTS = 4
_GAP = " … "
# As fine as quotes are cut: also before a small letter, and beside an action.
_SENTENCE_GAP = re.compile(r'(?<=[.!?*]) |(?<=[.!?,]["”]) |(?<=[。！？])(?![”」』。！？]) ?| (?=\*\w)')
_UNITS = (("year", 365 * 24, 2), ("month", 730, 2), ("week", 7 * 24, 2), ("day", 24, 1), ("hour", 1, 0))


class SoFar(NamedTuple):
    """What a template has emitted beside the history, and the tokens that the two leave unused."""

    text: str
    unused: int


class Verdict(NamedTuple):
    hit: Hit
    tokens: int
    kept: bool
    reason: str


def duration(time: timedelta) -> str:
    """In the largest unit that it has enough of."""
    hours = time.total_seconds() / 3600
    unit, count = next(
        (name, round(hours / length)) for name, length, least in _UNITS if hours >= length * least
    )
    return f"{count} {unit}{'s' * (count != 1)}"


class Block:
    """``shown`` is the prompt's text so far; ``settled``, the entries that the sheet shows or overrules."""

    def __init__(self, inputs: Inputs, room: int, shown: str, settled: frozenset[str]) -> None:
        self.kept: list[Recalled] = []
        self._inputs, self._view = inputs, inputs.view
        self._room = room - _HEADING_TOKENS
        self._shown = _flat(shown).replace("’", "'")
        self._settled = settled
        self._texts: set[str] = set()
        self._turns: set[int | None] = set()
        self._ages: set[str] = set()
        self._newest = next((record for record, _ in self._view.shown()), self._view.record)

    def fill(self, found: Iterable[Recalled]) -> list[Verdict]:
        """Go down the ranking, and skip what does not fit."""
        settings, verdicts, misses = self._inputs.preset.memory, [], 0
        taken: set[object] = set()
        for recalled in found:
            if (
                len(self.kept) >= settings.k
                or misses >= _MOST_MISSES
                or recalled.hit.score < settings.min_score
            ):
                break
            self._inputs.allowance.meter().tick()
            if self._only_quotes(recalled.hit):
                continue
            group = {(each.hit.id, each.span): each for each in (recalled, *recalled.beside)}
            fresh = {
                key: news for key, each in group.items() if key not in taken and (news := self._news(each))
            }
            if (key := (recalled.hit.id, recalled.span)) not in fresh and key not in taken:
                hit = self._named(recalled.hit)
                verdicts.append(Verdict(hit, self._tokens(hit), False, "the prompt says it already"))
            ages = {self._age(each, True) for each in fresh.values()} - self._ages
            costs = [self._tokens(each.hit) for each in fresh.values()]
            cost = sum(costs) + _AGE_TOKENS * len(ages)
            if cost > self._room or len(self.kept) + len(fresh) > settings.k:
                misses += 1
                if key in fresh:
                    reason = "it does not fit in what is left of recall's share of the budget"
                    verdicts.append(Verdict(fresh[key].hit, costs[0], False, reason))
                continue
            self._room -= cost
            self._ages |= ages
            taken.update(fresh)
            for each, tokens in zip(fresh.values(), costs, strict=True):
                self._keep(each)
                verdicts.append(Verdict(each.hit, tokens, True, each.why))
        return verdicts

    def by_age(self, clock: bool) -> Iterator[tuple[str, list[Hit]]]:
        def place(each: Recalled) -> tuple[int, bool, tuple[int, int], object]:
            return each.hit.turn_id or -1, each.span is None, each.span or (0, 0), each.hit.at

        ordered = groupby(sorted(self.kept, key=place), lambda each: each.hit.id)
        hits = [self._joined(list(passages)) for _, passages in ordered]
        for age, same in groupby(hits, lambda each: self._age(each, clock)):
            yield age, [each.hit for each in same]

    def _keep(self, recalled: Recalled) -> None:
        self.kept.append(recalled)
        text = _flat(recalled.hit.content)
        self._texts.add(text)
        self._shown += "\n" + text.replace("’", "'")
        if recalled.span:
            self._turns.add(recalled.hit.turn_id)

    def _news(self, recalled: Recalled) -> Recalled | None:
        """Less the sentences that the prompt has already; None if that leaves nothing worth saying."""
        hit = self._named(recalled.hit)
        text = _flat(hit.content)
        is_retold = recalled.retells is not None and recalled.retells in self._turns
        if is_retold or hit.id in self._settled or text in self._texts or self._is_shown(text):
            return None
        if recalled.span is None:
            return recalled._replace(hit=hit)
        sentences = [each for each in _SENTENCE_GAP.split(text) if each]
        runs = [(is_shown, list(run)) for is_shown, run in groupby(sentences, self._is_shown)]
        if any(is_shown for is_shown, _ in runs):
            text = _GAP.join(" ".join(run) for is_shown, run in runs if not is_shown)
            if size(text) < _SHORTEST_REPEAT or len(self.kept) >= _MOST_REMNANTS:
                return None
        return recalled._replace(hit=replace(hit, content=text))

    def _only_quotes(self, hit: Hit) -> bool:
        """Each of a summary's quotes is recalled by itself, where it is dated and meets its correction."""
        summary = repository.entry(self._view.path, hit.id) if hit.type == "summary" else None
        return summary is not None and only_quotes(summary)

    def _is_shown(self, text: str) -> bool:
        bare = text.strip('*"“”「」.!。！ ')
        return size(bare) >= _SHORTEST_REPEAT and bare.replace("’", "'") in self._shown

    def _named(self, hit: Hit) -> Hit:
        text = self._view.named(hit.content, hit.speaker or "")
        return hit if text is hit.content else replace(hit, content=text)

    def _tokens(self, hit: Hit) -> int:
        text = f"{hit.speaker}: {hit.content}" if hit.speaker else hit.content
        return self._inputs.counter.count(text) + FRAME_TOKENS + text.count("\n")

    def _joined(self, passages: list[Recalled]) -> Recalled:
        text = passages[0].hit.content
        for before, after in pairwise(passages):
            assert before.span and after.span and after.hit.turn_id
            between = self._view.timeline.record(after.hit.turn_id).display_text[
                before.span[1] : after.span[0]
            ]
            text += (_GAP if between.strip() else " ") + after.hit.content
        return (
            passages[0]._replace(hit=replace(passages[0].hit, content=text)) if passages[1:] else passages[0]
        )

    def _age(self, recalled: Recalled, clock: bool) -> str:
        """Rough, so that many hits share one. It is counted from the newest message, and not from now."""
        hit, count = recalled.hit, recalled.since
        if hit.turn_id is None:
            return ""
        if clock and (time := self._newest.at - self._view.timeline.record(hit.turn_id).at) >= LONG_PAUSE:
            return f"{duration(time)} ago"
        return f"About {int(float(f'{count:.1g}'))} messages ago" if count >= 10 else "Lately"


def _flat(text: str) -> str:
    return " ".join(text.split())
