"""The scan: passes over the candidates, until none has a reason to follow."""

from collections.abc import Iterator, Sequence
from heapq import nlargest
from itertools import islice

from .._access import NO_SECRETS, Secrets
from .._assets.lorebook.decorators import EVERY, GREETING
from .._assets.preset.model import MAX_SCAN_DEPTH, LoreSettings
from .._lang.jinja import check_expression
from .._lang.js import has_ejs
from .._lang.macros import hidden_keys
from ..errors import TemplateError
from .books import BookSet, CompiledBook, LabelledBook, LoreHost, Patches, ScanEntry
from .groups import Groups
from .index import ACTIVATE, DONT_ACTIVATE
from .result import ActiveEntry, Decisions, LoreDecision, RawDecision, Scan, Stored, Timers, decide
from .text import ScanText

_NO_MATCH = RawDecision("no_match")
_CONSTANT = RawDecision("constant")

_FIRST, _RECURSION, _DEEPER = "first", "recursion", "deeper"
_CANDIDATE_CODES = frozenset({"key", "constant", "decorator", "sticky", "meaning"})
_NOT_REACHED = frozenset({"no_match", "awaits_recursion", "excludes_recursion"})


def _standing_bar(item: ScanEntry, timers: Timers, host: LoreHost) -> RawDecision | None:
    """What keeps the entry out of the whole scan, its condition apart."""
    entry = item.entry
    if not entry.enabled:
        return RawDecision("disabled")
    if entry.triggers and host.mode not in entry.triggers:
        return RawDecision("trigger", host.mode)
    if entry.filter_names and (host.char in entry.filter_names) == entry.filter_excludes:
        return RawDecision("filter", host.char)
    if entry.filter_tags and set(entry.filter_tags).isdisjoint(host.tags()) != entry.filter_excludes:
        return RawDecision("filter", host.char)
    if host.length < entry.delay:
        return RawDecision("delay", entry.delay)
    if type(every := entry.extensions.get(EVERY)) is int and every > 0 and host.length % every:
        return RawDecision("decorator", f"@@{EVERY} {every}")
    if type(number := entry.extensions.get(GREETING)) is int and host.greeting not in (None, number):
        return RawDecision("decorator", f"@@{GREETING} {number}")
    if item in timers.cooling and item not in timers.sticky:
        return RawDecision("cooldown", timers.cooling[item])
    if item.decorator == DONT_ACTIVATE:
        return RawDecision("decorator", DONT_ACTIVATE)
    return None


def _recursion_bar(item: ScanEntry, level: int | None, settings: LoreSettings) -> RawDecision | None:
    """``level`` is the highest that is open, or ``None`` in a pass that is not a recursion."""
    entry = item.entry
    if entry.delay_until_recursion > (level or 0):
        return RawDecision("awaits_recursion", entry.delay_until_recursion)
    if level is not None and entry.exclude_recursion and (settings.recursive or _recurses(item, settings)):
        return RawDecision("excludes_recursion")
    return None


def _recurses(item: ScanEntry, settings: LoreSettings) -> bool:
    own = item.owner.book.recursive_scanning
    return settings.recursive if own is None else own


def _without_keys(item: ScanEntry, timers: Timers) -> RawDecision | None:
    if item.decorator == ACTIVATE:
        return RawDecision("decorator", ACTIVATE)
    if item.entry.constant:
        return _CONSTANT
    return RawDecision("sticky", timers.sticky[item]) if item in timers.sticky else None


def _by_keys(item: ScanEntry, text: ScanText) -> RawDecision:
    """The code ``key`` means that the entry is a candidate."""
    entry = item.entry
    for key in entry.keys:
        if found := text.find(key, item):
            break
    else:
        return _NO_MATCH
    if entry.selective and entry.secondary_keys:
        logic = entry.selective_logic
        matches = (text.find(key, item) is not None for key in entry.secondary_keys)
        met = all(matches) if logic.endswith("all") else any(matches)
        if met == logic.startswith("not"):
            return RawDecision("secondary", logic, found)
    return RawDecision("key", None, found)


def _place_in_prompt(item: ScanEntry) -> tuple[int, int, float]:
    entry = item.entry
    if entry.position == "at_depth":
        return 3, -entry.depth, entry.order
    return {"before": 0, "after": 1}.get(entry.position, 2), 0, entry.order


class Budget:
    def __init__(self, settings: LoreSettings, prompt_tokens: int, *, card_budgets: bool) -> None:
        self._card_budgets = card_budgets
        share = int(settings.budget * prompt_tokens / 100 + 0.5) or 1
        self.limit = min(share, settings.budget_cap or share)
        self.overflowed = False
        self._used = 0
        self._this_pass_only = 0
        self._used_by: dict[LabelledBook, int] = {}

    def closed_to(self, item: ScanEntry) -> RawDecision | None:
        """After one entry did not fit, no later one is tried."""
        if item.entry.ignore_budget:
            return None
        own = item.owner.book.token_budget if self._card_budgets or not item.owner.is_cards else None
        if own and self._used_by.get(item.owner, 0) > own:
            return RawDecision("book_budget", own)
        return RawDecision("budget", self.limit) if self.overflowed else None

    def charge(self, item: ScanEntry, tokens: int) -> RawDecision | None:
        """Take the tokens, or say why the entry does not fit."""
        if item.owner.book.token_budget:
            self._used_by[item.owner] = self._used_by.get(item.owner, 0) + tokens
            if refusal := self.closed_to(item):
                return refusal
        self._used += tokens
        if item.entry.prevent_recursion:
            self._this_pass_only += tokens
        self.overflowed |= self._used >= self.limit and not item.entry.ignore_budget
        return self.closed_to(item)

    def end_pass(self) -> None:
        """SillyTavern carries over only the text that later passes scan."""
        self._used -= self._this_pass_only
        self._this_pass_only = 0


def scan(
    books: Sequence[tuple[CompiledBook, bool]],
    settings: LoreSettings,
    patches: Patches,
    timers: Stored | None,
    host: LoreHost,
) -> Scan:
    """Each book comes with whether it is a card's own. ``timers`` is the last stored ``Scan.timers``."""
    timers = {} if timers is None else timers
    if not patches and not any(compiled.book.entries for compiled, _ in books):
        return Scan({}, timers, (), ())
    return _Scanner(BookSet(books, patches, host), settings, timers, host).run()


class _Scanner:
    """Looks only at entries that something woke: a key in the text, a timer, or being constant."""

    def __init__(self, book_set: BookSet, settings: LoreSettings, timers: Stored, host: LoreHost) -> None:
        self._book_set, self._settings, self._host = book_set, settings, host
        self._timers = Timers(timers, host.actor, host.length, book_set)
        self._budget = Budget(settings, host.budget, card_budgets=host.card_budgets)
        self._warnings = list(book_set.warnings)
        self._waiting: dict[ScanEntry, tuple[object, ...]] = {}
        self._verdicts: dict[ScanEntry, RawDecision] = {}
        self._admitted: dict[ScanEntry, tuple[str, Secrets]] = {}
        self._query_secrets = NO_SECRETS
        self._tokens: dict[ScanEntry, int] = {}
        self._filled_groups: set[str] = set()
        self._has_scripts = True in [index.has_scripts for index in book_set.indexes]
        self._rolled: dict[ScanEntry, bool] = {}
        # A disabled entry's level counts, as it does in SillyTavern.
        self._levels = sorted(book_set.asked_for(lambda index: index.levels), reverse=True)
        self._level = self._levels.pop() if self._levels else 0
        self._text = ScanText(book_set, settings, host, self._wake_slot)
        for book_number, index in enumerate(book_set.indexes):
            for slot in index.always:
                self._wake_slot(book_number, slot)
        self._close = self._by_meaning() if settings.vectors else {}
        for item in (*self._timers.sticky, *self._close):
            self._wake(item)

    def run(self) -> Scan:
        kind: str | None = _FIRST
        passes = 0
        while kind and not 0 < self._settings.max_recursion_steps <= passes:
            passes += 1
            self._rolled.clear()
            self._text.with_lore = kind != _DEEPER
            candidates = self._candidates(self._level if kind == _RECURSION else None)
            passed = self._admit(self._run_scripts(candidates) if self._has_scripts else candidates)
            if kind := self._next_pass(kind, passed):
                self._text.add_lore(passed)
                self._budget.end_pass()
        self._warn_of_drops()
        printed = self._host.rewrite(self._admitted)
        return Scan(printed, self._timers.after(self._admitted), Decisions(self._explain), self._warnings)

    def _wake_slot(self, book_number: int, slot: int) -> None:
        if item := self._book_set.item(book_number, slot):
            self._wake(item)

    def _wake(self, item: ScanEntry) -> None:
        if item in self._waiting or item in self._verdicts:
            return
        if bar := self._bar(item):
            self._verdicts[item] = bar
        else:
            self._waiting[item] = self._rank(item)

    def _bar(self, item: ScanEntry) -> RawDecision | None:
        bar, condition = _standing_bar(item, self._timers, self._host), item.entry.condition
        if not bar and condition and not self._host.holds(condition, item.owner):
            try:
                check_expression(condition)
            except TemplateError as error:
                self._warnings.append(
                    f"the condition of the lore entry {item.entry.title!r} is malformed: {error.cause}"
                )
            return RawDecision("condition", condition)
        return bar

    def _rank(self, item: ScanEntry) -> tuple[object, ...]:
        """Sticky entries first, then by the strategy, by order, by book and by id."""
        strategy, is_cards, uid = self._settings.character_strategy, item.owner.is_cards, item.entry.uid
        tier = bool(strategy) and is_cards == (strategy == 2)
        by_id = (False, uid) if isinstance(uid, int) else (True, item.place[1])
        return (item not in self._timers.sticky, tier, -item.entry.order, is_cards, item.place[0], *by_id)

    def _by_meaning(self) -> dict[ScanEntry, RawDecision]:
        items = [
            item
            for book_number, index in enumerate(self._book_set.indexes)
            for slot in index.vectorized
            if (item := self._book_set.item(book_number, slot)) and item.body and not self._bar(item)
        ]
        settings, host = self._settings, self._host
        # Newest first, as a model cuts a long query at its end.
        messages = list(islice(host.scan_messages(), settings.vector_depth))
        query = "\n".join(text for _, text, _ in messages).strip()
        self._query_secrets = NO_SECRETS.union(*(secrets for _, _, secrets in messages))
        if not items or not query:
            return {}
        with host.meter.paused():
            scores = host.similar(query, [item.body for item in items])
        if scores is None:
            self._warnings.append(
                "lore.vectors is on, but there is no embedder, so only keys activate entries"
            )
            return {}
        near = [pair for pair in zip(items, scores, strict=True) if pair[1] >= settings.vector_threshold]
        closest = nlargest(settings.vector_limit, near, key=lambda pair: pair[1])
        return {item: RawDecision("meaning", float(score)) for item, score in closest}

    def _candidates(self, level: int | None) -> list[ScanEntry]:
        candidates, meter = [], self._host.meter
        for item in sorted(self._waiting, key=self._waiting.__getitem__):
            meter.tick()
            bar = None if item in self._timers.sticky else _recursion_bar(item, level, self._settings)
            verdict = (
                bar
                or _without_keys(item, self._timers)
                or self._close.get(item)
                or _by_keys(item, self._text)
            )
            if verdict.code in _CANDIDATE_CODES:
                candidates.append(item)
                item.secrets |= self._cause(item, verdict.code)
            # An entry that got further in an earlier pass keeps that reason.
            earlier = self._verdicts.get(item)
            if verdict.code not in _NOT_REACHED or earlier is None or earlier.code in _NOT_REACHED:
                self._verdicts[item] = verdict
        if any(item.entry.group for item in candidates):
            groups = Groups(self._text, self._timers, self._settings, self._host.rng)
            losers = groups.losers(candidates, self._filled_groups)
            for item, verdict in losers.items():
                self._refuse(item, verdict)
            return [item for item in candidates if item not in losers]
        return candidates

    def _cause(self, item: ScanEntry, code: str) -> Secrets:
        """The secrets without which the entry would not be a candidate, or might lose in its group."""
        entry = item.entry
        secrets = self._host.secrets_read(entry.condition) if entry.condition else NO_SECRETS
        if entry.group and (entry.use_group_scoring or self._settings.use_group_scoring):
            secrets |= self._text.secrets_in_view(item)
        if code == "key":
            return secrets | self._text.secrets_behind(item)
        if code == "sticky":
            return secrets | self._timers.secrets_of(item)
        return secrets | self._query_secrets if code == "meaning" else secrets

    def _run_scripts(self, candidates: list[ScanEntry]) -> list[ScanEntry]:
        """As in SillyTavern, all macros run first, and then the EJS in the prompt's order.

        Gives the candidates, with those that the scripts activated.
        """
        host, fresh = self._host, candidates
        while fresh:
            scripts = {}
            for item in fresh:
                if item.place in host.expansions or self._budget.closed_to(item) or not self._rolls(item):
                    continue
                if has_ejs(item.body):
                    scripts[item] = host.prepare_script(item)
                else:
                    item.expanded(host)
            for item in reversed(sorted(scripts, key=_place_in_prompt, reverse=True)):  # noqa: C413  Ties too.
                host.expansions[item.place] = scripts[item]()
            fresh = [new for asked in host.activated() if (new := self._activate(*asked, candidates))]
            candidates = [*dict.fromkeys([*candidates, *fresh])]
        return candidates

    def _activate(
        self, asked: ScanEntry, force: bool, secrets: Secrets, candidates: list[ScanEntry]
    ) -> ScanEntry | None:
        """Without force, ``activewi`` only enables an entry, which still needs its keys."""
        item = self._book_set.same_as(asked)
        if item is None or item in self._admitted or item in candidates:
            return None
        is_keyed = any(self._text.has_as_written(key, item) for key in item.entry.keys if key)
        if not (force or item.entry.constant or is_keyed):
            return None
        item.secrets |= (
            secrets if force or item.entry.constant else secrets | self._text.secrets_in_view(item)
        )
        self._waiting[item], self._verdicts[item] = self._rank(item), RawDecision("script")
        return item

    def _admit(self, candidates: list[ScanEntry]) -> list[tuple[ScanEntry, str, Secrets]]:
        """Returns the texts for later passes, which as in SillyTavern include those that overflowed."""
        passed = []
        for item in candidates:
            entry, content, secrets = item.entry, item.body, item.secrets
            refusal = self._budget.closed_to(item)
            if not refusal and not self._rolls(item):
                refusal = RawDecision("probability", entry.probability)
            if not refusal:
                content, secrets = item.expanded(self._host)
                self._tokens[item] = self._count(content)
                refusal = self._budget.charge(item, self._tokens[item])
            if refusal:
                self._refuse(item, refusal)
            else:
                self._admitted[item] = content, secrets
                self._filled_groups.add(entry.group)
            overflowed = refusal is not None and refusal.code == "budget"
            if not overflowed:
                del self._waiting[item]
            feeds = not entry.prevent_recursion and item.owner.book.recursive_scanning is not False
            if feeds and (overflowed or not refusal):
                passed.append((item, "\n".join([content, *hidden_keys(item.body)]), secrets))
        return passed

    def _rolls(self, item: ScanEntry) -> bool:
        entry = item.entry
        if entry.probability >= 100 or not entry.use_probability or item in self._timers.sticky:
            return True
        if item not in self._rolled:
            self._rolled[item] = self._host.rng.random() * 100 < entry.probability
        return self._rolled[item]

    def _count(self, content: str) -> int:
        return self._host.count(content + "\n") if content else 0

    def _refuse(self, item: ScanEntry, refusal: RawDecision) -> None:
        self._verdicts[item] = RawDecision(refusal.code, refusal.detail, self._verdicts[item].found)

    def _next_pass(self, last: str, passed: list[tuple[ScanEntry, str, Secrets]]) -> str | None:
        settings = self._settings
        if not self._budget.overflowed:
            if any(_recurses(item, settings) for item, _, _ in passed):
                return _RECURSION
            if settings.recursive and last == _DEEPER and self._text.has_lore:
                return _RECURSION
            deepest = min(
                self._host.length, settings.min_activations_depth_max or MAX_SCAN_DEPTH, MAX_SCAN_DEPTH
            )
            if len(self._admitted) < settings.min_activations and self._text.depth <= deepest:
                self._text.deepen()
                return _DEEPER
        if self._levels:
            self._level = self._levels.pop()
            return _RECURSION
        return None

    def _warn_of_drops(self) -> None:
        dropped = [
            item for item, verdict in self._verdicts.items() if verdict.code in ("budget", "book_budget")
        ]
        named = [item for item in dropped if item.entry.constant or self._settings.overflow_alert]
        if named:
            titles = ", ".join(repr(item.entry.title) for item in named[:10])
            more = f" and {len(named) - 10:,} more" if len(named) > 10 else ""
            self._warnings.append(
                f"lore that did not fit its budget was dropped: {titles}{more}; "
                "raise the budget, or set must_keep on the entry"
            )

    def _explain(self) -> Iterator[LoreDecision]:
        for item in self._book_set:
            verdict = (
                self._verdicts.get(item)
                or _standing_bar(item, self._timers, self._host)
                or RawDecision("no_match" if item.entry.keys else "no_keys")
            )
            tokens = self._tokens.get(item)
            if tokens is None:
                tokens = self._count(item.body) if verdict.code.endswith("budget") else 0
            yield decide(item, verdict, active=item in self._admitted, tokens=tokens)


def find_entry(
    books: Sequence[tuple[CompiledBook, bool]], patches: Patches, name: str, host: LoreHost
) -> ActiveEntry | None:
    """The first entry of that name that the actor may see, active or not."""
    item = next(BookSet(books, patches, host).named(name), None)
    return ActiveEntry(item, item.expanded(host)[0]) if item else None
