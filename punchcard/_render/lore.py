"""The template's ``lore``: the scan for one pass, what goes inside the chat, and what reached the prompt."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any, ClassVar, NamedTuple, TypeVar

from .._access import NO_SECRETS, Access, Secrets, Viewer, secrets_in
from .._assets.lorebook.model import POSITIONS
from .._base.cache import cached_property
from .._base.json import whole_number
from .._base.message import ROLES, Message
from .._base.meter import Meter
from .._lang.jinja import Exposed, HistoryPart, MessagePart
from .._lang.macros import has_macros
from .._lore import (
    ActiveEntry,
    BookSet,
    CompiledBook,
    Decisions,
    DepthText,
    LoreDecision,
    Scan,
    ScanEntry,
    find_entry,
    scan,
)
from .._lore.books import LabelledBook
from .._state import lore_patches
from .._state.patches import as_own
from .budget import Slot
from .inputs import Inputs, Log
from .scripts import Scripts
from .texts import Texts

_USUAL_DEPTH = 4
_WORD = re.compile(r"\w+")
_WHOLE_STATE = re.compile(r"\{\{(?:format|get)_message_variable::stat_data\}\}", re.IGNORECASE)
# A template or a regex script may reword an entry. A message with this share of its words holds it.
_LIKENESS = 0.7

Position = tuple[str, ...]

T = TypeVar("T")


class _Host:
    """What the scan may ask of a render."""

    def __init__(self, inputs: Inputs, texts: Texts, scripts: Scripts) -> None:
        self._inputs, self._texts, self._view = inputs, texts, inputs.view
        self._scripts = scripts
        self.scans_updates = inputs.view.setup.dialect != "plain"
        # A story of the first release keeps the budget that its card's book set.
        self.card_budgets = "dialect" not in inputs.view.setup.config
        self.char = texts.char
        self.actor = inputs.view.actor
        self.expansions: dict[tuple[int, int], tuple[str, Secrets]] = {}
        self.mode = inputs.mode
        self.budget = inputs.budget
        self.length = inputs.view.record.totals.shown
        self.count = inputs.counter.count

    @property
    def meter(self) -> Meter:
        return self._texts.meter

    @cached_property
    def rng(self) -> Random:
        return self._inputs.random("lore")

    @cached_property
    def greeting(self) -> int | None:
        record = self._view.path.record_at(min(self._view.record.depth, 1))
        # An edited greeting is a copy, and only the original has the number.
        while record.step.greeting_number is None and record.origin is not None:
            record = self._view.timeline.record(record.origin)
        return record.step.greeting_number

    def scan_messages(self) -> Iterator[tuple[str, str, Secrets]]:
        view, scripts = self._view, self._scripts
        has_scripts = scripts.touch("user", "assistant")
        for depth, (record, message) in enumerate(view.shown(), scripts.first_depth):
            if (message.tool_call_id or message.tool_calls) and not record.display_text:
                continue
            text = view.text_of(record) if self.scans_updates else record.display_text
            secrets = secrets_in(record.access)
            if has_scripts:
                chain = scripts.chain_for(message, depth)
                scripts.write_variables()
                text, secrets = chain.run(view.named(text, message.speaker), secrets)
            yield message.speaker, text, secrets

    def rewrite(
        self, admitted: Mapping[ScanEntry, tuple[str, Secrets]]
    ) -> Mapping[ScanEntry, tuple[str, Secrets]]:
        if not (admitted and self._scripts.touch("lore")):
            return admitted
        printed = {}
        for item, text in admitted.items():
            depth = item.entry.depth if item.entry.position == "at_depth" else None
            printed[item] = self._scripts.chain("lore", depth).run(*text)
        return printed

    def field(self, name: str) -> tuple[str, Secrets]:
        return self._texts.taint.trace(partial(self._texts.field, name))

    def expand(self, text: str, item: ScanEntry) -> tuple[str, Secrets]:
        if not has_macros(text):
            return text, item.secrets
        return self._within(item, partial(self._texts.cards.expand, text))

    def prepare_script(self, item: ScanEntry) -> Callable[[], tuple[str, Secrets]]:
        run, _ = self._within(item, partial(self._texts.javascript.prepare_entry, item))
        return partial(self._within, item, run)

    def _within(self, item: ScanEntry, run: Callable[[], T]) -> tuple[T, Secrets]:
        with self._texts.written_by(self._inputs.card if item.owner.is_cards else None):
            return self._texts.taint.trace(run, item.secrets)

    def activated(self) -> list[tuple[ScanEntry, bool, Secrets]]:
        asked, self._texts.javascript.activated = self._texts.javascript.activated, []
        return asked

    def injected(self) -> tuple[str, Secrets]:
        if not self._view.setup.helper_scripts:
            return "", NO_SECRETS
        javascript = self._texts.javascript
        return "\n".join(each.text for each in javascript.injected if each.scanned), javascript.secrets

    def may_see(self, access: Access, book: LabelledBook) -> bool:
        return (self._own_viewer if book.is_cards else self._view.viewer).sees(access)

    def holds(self, condition: str, book: LabelledBook) -> bool:
        return (self._own_viewer if book.is_cards else self._view.viewer).state.holds(condition, self.actor)

    @cached_property
    def _own_viewer(self) -> Viewer:
        """For the conditions in a card's own book, where ``state.character`` is that card's node."""
        view = self._view
        if self._inputs.card == view.setup.first:
            return view.viewer
        data = as_own(view.snapshot.data, self._inputs.card, view.setup.scope(view.setup.first))
        snapshot = replace(view.snapshot, data=data)
        return view.timeline.store.viewer(snapshot, view.setup, self.actor, self._inputs.allowance.meter)

    def secrets_read(self, condition: str) -> Secrets:
        """Whichever book it is from."""
        story, own = (each.state for each in (self._view.viewer, self._own_viewer))
        return story.secrets_read(condition, self.actor) | own.secrets_read(condition, self.actor)

    def tags(self) -> Sequence[str]:
        return self._view.setup.cards[self._inputs.card].tags

    def similar(self, query: str, texts: Sequence[str]) -> Sequence[float] | None:
        return self._inputs.sources.search.similar(self._view.timeline, query, texts)


class LoreView(Exposed):
    """Runs the scan when a position is first read, and notes which positions were."""

    template_names: ClassVar[frozenset[str]] = frozenset(
        {*POSITIONS, "active", "entry", "shows_state"} - {"nowhere"}
    )

    def __init__(self, inputs: Inputs, log: Log, texts: Texts, scripts: Scripts) -> None:
        self._inputs, self._log, self._host = inputs, log, _Host(inputs, texts, scripts)
        self._texts = texts
        self._read: set[Position] = set()
        self._scanning = False
        self.scan: Scan | None = None

    @property
    def active(self) -> tuple[ActiveEntry, ...]:
        return self._at("active").active

    @property
    def before(self) -> str:
        return self._at("before").before

    @property
    def after(self) -> str:
        return self._at("after").after

    @property
    def note_top(self) -> tuple[str, ...]:
        return self._at("note_top").note_top

    @property
    def note_bottom(self) -> tuple[str, ...]:
        return self._at("note_bottom").note_bottom

    @property
    def examples_top(self) -> tuple[str, ...]:
        return self._at("examples_top").examples_top

    @property
    def examples_bottom(self) -> tuple[str, ...]:
        return self._at("examples_bottom").examples_bottom

    @property
    def at_depth(self) -> tuple[DepthText, ...]:
        return self._at("at_depth").at_depth

    @property
    def shows_state(self) -> bool:
        """Whether an MVU card's own lore prints the whole state, so that a preset need not."""
        if self._inputs.view.setup.dialect == "plain":
            return False
        return any(entry.content and _WHOLE_STATE.search(entry.source) for entry in self.run_scan().active)

    def scan_updates_too(self) -> None:
        """As SillyTavern does, which scans the messages as it sends them."""
        self._host.scans_updates = True

    def lost_to_budget(self, slots: list[Slot]) -> bool:
        texts = [slot.line.message.text for slot in slots if not slot.kept]
        active = self.scan.active if self.scan and texts else ()
        main = (each.content.strip() for each in active if not each.position.startswith("examples"))
        return any(content and content in text for content in main for text in texts)

    def outlet(self, name: str) -> str:
        """Empty inside the scan itself, where an entry's ``{{outlet}}`` macro would ask for it."""
        if self._scanning:
            return ""
        found = self._at("outlet", str(name))
        self._texts.taint.add(found.outlet_secrets.get(str(name), NO_SECRETS))
        return found.outlets.get(str(name), "")

    def entry(self, name: str) -> ActiveEntry | None:
        with self._inputs.allowance.metered() as meter:
            patches = lore_patches(self._inputs.view.snapshot.data)
            entry = find_entry(self._books(meter), patches, str(name), self._host)
        if entry is not None:
            self._log.resolve(f"lore.{name}")
            self._read.add(("entry", entry.book, str(entry.uid)))
        return entry

    @cached_property
    def book_set(self) -> BookSet:
        """The entries that the actor may see."""
        patches = lore_patches(self._inputs.view.snapshot.data)
        return BookSet(self._books(self._inputs.allowance.meter()), patches, self._host)

    def run_scan(self) -> Scan:
        """Once for a pass. This alone counts no position as printed."""
        if self.scan is None:
            snapshot, self._scanning = self._inputs.view.snapshot, True
            self._log.resolve("lore")
            try:
                with self._inputs.allowance.metered() as meter:
                    settings, patches = self._inputs.lore, lore_patches(snapshot.data)
                    self.scan = scan(self._books(meter), settings, patches, snapshot.timers, self._host)
            finally:
                self._scanning = False
        return self.scan

    def warnings(self) -> list[str]:
        """One for each active entry whose position the template never read, then the scan's own."""
        if self.scan is None:
            return []
        is_all_read = all((position,) in self._read for position in self.scan.positions)
        active = () if is_all_read else self.scan.active
        causes = ((entry, _missing_place(entry, self._read)) for entry in active)
        unplaced = [
            f"the lore entry {entry.name!r} in {entry.book} is active, but {cause}"
            for entry, cause in causes
            if cause
        ]
        return [*unplaced, *self.scan.warnings]

    def decisions(self, slots: list[Slot]) -> Sequence[LoreDecision]:
        """As things stand now: reading the Punchcards later changes nothing."""
        if self.scan is None:
            return ()
        return Decisions(partial(_outcomes, self.scan, slots, set(self._read), set(self._log.resolved)))

    def _at(self, *position: str) -> Scan:
        self._read.add(position)
        return self.run_scan()

    def _books(self, meter: Meter) -> list[tuple[CompiledBook, bool]]:
        with meter.paused():
            return self._inputs.view.setup.books(self._inputs.view.actor)


class Injection(NamedTuple):
    """A text that goes ``depth`` messages before the end of the chat."""

    label: str
    text: str
    depth: int
    role: str


def story_injections(texts: Texts, note: str, lore: Iterable[DepthText]) -> Iterator[Injection]:
    """The author's note, the card's depth prompt, lore, then what the card's scripts inject."""
    yield Injection("note", note, *place_of(texts.note))
    if (fields := texts.depth_prompt()) is not None:
        yield Injection("depth prompt", texts.field("depth_prompt"), *place_of(fields))
    for each in lore:
        yield Injection("lore", each.text, *place_of({"depth": each.depth, "role": each.role}))
    for prompt in texts.injected_prompts():
        yield Injection("script", prompt.text, *place_of(prompt._asdict()))


def injected_parts(texts: Texts, lore: LoreView, history: HistoryPart) -> list[MessagePart]:
    """What ``{% history %}`` places by itself. Those of one depth and role share a message."""
    note = "\n".join(text for text in (*lore.note_top, texts.field("note"), *lore.note_bottom) if text)
    merged: dict[tuple[int, str], MessagePart] = {}
    for label, text, depth, role in story_injections(texts, note, lore.at_depth):
        if text := text.strip():
            if earlier := merged.get((depth, role)):
                text, label = f"{earlier.message.text}\n{text}", f"{earlier.label} + {label}"
            merged[depth, role] = MessagePart(
                Message(role, text), label, depth=depth, file=history.file, line=history.line
            )
    return list(merged.values())


def place_of(fields: Mapping[str, Any]) -> tuple[int, str]:
    """A patch can put anything here, so what makes no sense takes the default."""
    depth, role = fields.get("depth"), fields.get("role")
    depth = whole_number(depth, _USUAL_DEPTH)
    return depth if depth >= 0 else _USUAL_DEPTH, role if role in ROLES else "system"


def _outcomes(
    scan: Scan, slots: list[Slot], read: set[Position], resolved: set[str]
) -> Iterator[LoreDecision]:
    active = {(entry.book, entry.uid): entry for entry in scan.active}
    for decision in scan.decisions:
        entry = active.get((decision.book, decision.uid))
        if entry is not None:
            missed, cause, section = _placement(entry, slots, read)
            yield replace(decision, in_prompt=not missed, section=section, missed=missed, missed_reason=cause)
        else:
            yield replace(decision, in_prompt=True) if f"lore.{decision.name}" in resolved else decision


def _placement(entry: ActiveEntry, slots: list[Slot], read: set[Position]) -> tuple[str, str, str]:
    """A code and a cause if the entry missed the prompt, and the label of the message that held it."""
    text = entry.content.strip()
    if not text:
        return "empty", "its text is empty", ""
    if missing := _missing_place(entry, read):
        return "no_place", missing, ""
    holders = [slot for slot in slots if text in slot.line.message.text]
    if not holders and (words := _words(text)):
        least = _LIKENESS * len(words)
        holders = [slot for slot in slots if len(words & _words(slot.line.message.text)) >= least]
    if not holders:
        return "no_place", "the template does not print it", ""
    # A short entry may also occur by chance in a longer message, such as the card.
    holder = min(holders, key=lambda slot: len(slot.line.message.text))
    if holder.kept:
        return "", "", holder.line.label
    return (
        "dropped",
        f"the message {holder.line.label!r} that holds it did not fit the budget",
        holder.line.label,
    )


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))


def _missing_place(entry: ActiveEntry, read: set[Position]) -> str:
    """Why the template cannot have printed an active entry; empty if it may have."""
    position, outlet = entry.position, entry.outlet_name
    places = [("active",), ("entry", entry.book, str(entry.uid))]
    if position != "outlet" or outlet:
        places.append((position, outlet) if position == "outlet" else (position,))
    if not entry.content or not read.isdisjoint(places):
        return ""
    if position == "nowhere":
        return "it has no position that a template can read"
    if position != "outlet":
        return f"the template has no place for it: it never reads lore.{position}"
    if outlet:
        return f"the template has no place for it: it never reads lore.outlet({outlet!r})"
    return "its outlet has no name"
