"""Finds mistakes in templates, presets, cards and books, with no model. Files are checked together."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ..._api.assets import load_card, load_lorebook, load_preset
from ..._assets.card.helper_scripts import initvar_of
from ..._assets.card.model import Card
from ..._assets.chat import read_chat
from ..._assets.files import decode_text, parse_document, read_bytes
from ..._assets.library import Library
from ..._assets.lorebook.model import Lorebook
from ..._assets.preset.model import Preset
from ..._assets.preset.reader import read_preset
from ..._base.json import check_type
from ..._lang.jinja import Source, referenced_templates
from ..._state.nodes import Merged
from ..._turn.files import to_path
from ...errors import (
    AssetError,
    LimitError,
    NotFoundError,
    PunchcardError,
    StateError,
    UsageError,
    did_you_mean,
)
from ...limits import DEFAULT_LIMITS
from ..files import TEMPLATES, Places, files_in, kind_of, template_root
from ..scenarios import ScenarioCase, cases_in, files_beside
from .assets import Book, check_book, check_card, check_features, texts_of
from .findings import RULES, Finding, Spot, finding
from .presets import Subject
from .templates import bound_names, parse, reads
from .texts import lists_read_as_pairs, merge_foreign_macros, outlets_in, read_state

__all__ = ["RULES", "Finding", "lint_files"]


class Project:
    """``findings`` holds what went wrong in reading. A preset's scenarios bring it states and books."""

    def __init__(self, paths: list[Path]) -> None:
        self.findings: list[Finding] = []
        self.cards: list[tuple[Card, Spot]] = []
        self.books: list[Book] = []
        self.subjects: list[Subject] = []
        self.states: dict[Path, list[Merged]] = {}
        self.books_of: dict[Path, list[Book]] = {}
        self._templates: list[Path] = []
        self._seen: set[Path] = set()
        for path in paths:
            for file in files_in(path) if path.is_dir() else [path]:
                self._add(file, is_named=file is path)
        self._add_lone_templates()

    def _add(self, file: Path, *, is_named: bool) -> None:
        if file.resolve() in self._seen:
            return
        self._seen.add(file.resolve())
        spot = Spot(file, Places(file))
        try:
            self._read(spot, is_named)
        except PunchcardError as error:
            # A folder may hold pictures that were never cards.
            if is_named or file.suffix.lower() != ".png":
                self.findings.append(spot.unreadable(error))

    def _read(self, spot: Spot, is_named: bool) -> None:
        file = spot.file
        match kind_of(file):
            case "template":
                self._templates.append(file)
            case "chat":
                self.findings += spot.repairs(read_chat(file, DEFAULT_LIMITS).warnings)
            case "scenarios":
                self._add_cases(file)
            case "preset":
                preset = load_preset(file)
                self.findings += spot.repairs(preset.warnings)
                self.subjects.append(Subject(preset, spot))
                self._add_cases(file)
                for beside in files_beside(file):
                    self._add(beside, is_named=True)
            case "lorebook":
                book = load_lorebook(file)
                self.findings += spot.repairs(book.warnings)
                self.books.append(Book(book, spot))
            case kind if kind == "card" or is_named:
                card = load_card(file)
                self.findings += check_features(card, spot)
                self.cards.append((card, spot))
                self.books += [Book(card.lorebook, spot, in_card=True)] if card.lorebook else []

    def _add_cases(self, file: Path) -> None:
        for case in cases_in(file):
            spot = Spot(file, case.places, case.keys, f"the scenario {case.name!r}")
            try:
                self._add_case(case, spot)
            except PunchcardError as error:
                self.findings.append(spot.found("syntax", str(error), "Correct it: it cannot run as it is."))

    def _add_case(self, case: ScenarioCase, spot: Spot) -> None:
        if case.scenario is None:
            raise AssetError(case.error.removeprefix(f"{case.file}: "))
        cards = [load_card(case.asset("card", each)) for each in case.scenario.card]
        books = [case.asset("lorebook", each) for each in case.scenario.lorebooks]
        state, warnings = read_state(cards, case.scenario.state, list(map(load_lorebook, books)))
        if case.scenario.state:
            self.findings += lists_read_as_pairs(
                read_state([], case.scenario.state)[0], warnings, spot.at("state")
            )
        self.states.setdefault(case.preset.resolve(), []).append(state)
        for number, source in enumerate(books):
            place = (
                Spot(source, Places(source))
                if isinstance(source, Path)
                else spot.at("lorebooks", str(number))
            )
            self.books_of.setdefault(case.preset.resolve(), []).append(Book(load_lorebook(source), place))

    def _add_lone_templates(self) -> None:
        """Those that no preset uses. One that another includes or extends is checked as part of that."""
        used = {each.file.resolve() for subject in self.subjects for each in subject.templates}
        lone = []
        for file in self._templates:
            if file.resolve() in used:
                continue
            try:
                lone.append(Subject(_preset_for(file), Spot(file, Places(file)), _given_names(file)))
            except PunchcardError as error:
                self.findings.append(
                    finding(file, None, "syntax", str(error), "Correct it, or leave it out.")
                )
        for subject in sorted(lone, key=lambda each: -len(each.templates.named)):
            if subject.spot.file.resolve() not in used:
                self.subjects.append(subject)
                used |= {each.file.resolve() for each in subject.templates}


def _preset_for(template: Path) -> Preset:
    read_bytes(template, DEFAULT_LIMITS)
    root = template_root(template)
    name = template.absolute().relative_to(root).as_posix()
    return read_preset({"template": name}, Library([root], DEFAULT_LIMITS))


def _given_names(template: Path) -> set[str]:
    """What is set by the templates nearby that use it, and what the shipped one that it replaces reads."""
    name = f"{template.absolute().parent.name}/{template.name}"
    names: set[str] = set()
    if shipped := Library((), DEFAULT_LIMITS).template(name):
        names |= {read.keys[0] for read in reads(parse(shipped.text))}
    folder = template.absolute().parent
    for suffix in TEMPLATES:
        for file in (*folder.glob(f"*{suffix}"), *folder.parent.glob(f"*{suffix}")):
            with suppress(PunchcardError):
                text = decode_text(read_bytes(file, DEFAULT_LIMITS), "")[0]
                if {name, template.name} & set(referenced_templates(Source(text, ""))):
                    names |= bound_names(parse(text))
    return names


def lint_files(
    paths: Sequence[Path], *, state: Path | None = None, ignore: Collection[str] = ()
) -> list[Finding]:
    """By file and line. A folder stands for the files in it, and ``state`` is a file of initial state."""
    check_type(paths, Iterable, "paths", "a list of paths")
    check_type(ignore, Iterable, "ignore", "a list of rules")
    paths, state = (
        [to_path(each, "paths") for each in paths],
        None if state is None else to_path(state, "state"),
    )
    for rule in ignore:
        if rule not in RULES:
            raise UsageError(f"no rule is named {rule!r}. {did_you_mean(rule, RULES) or ', '.join(RULES)}")
    for path in paths:
        if path.is_dir() and not any(files_in(path)):
            raise NotFoundError(f"{path}: there is nothing to lint in this folder")
    findings = dict.fromkeys(_check(Project(list(paths)), state))
    kept = [each for each in merge_foreign_macros(findings) if each.rule not in ignore]
    return sorted(kept, key=lambda each: (each.file, each.line or 0))


def _check(project: Project, state_file: Path | None) -> Iterator[Finding]:
    yield from project.findings
    given = None
    if state_file is not None:
        given = parse_document(state_file, DEFAULT_LIMITS).data
        yield from lists_read_as_pairs(*read_state([], given), Spot(state_file, Places(state_file)))
    own = {spot.file: _states([card], given) for card, spot in project.cards}
    loose = [each.book for each in project.books if not each.in_card]
    common = [each for states in own.values() for each in states]
    common += _states([], given, loose) if any(map(initvar_of, loose)) or not common else []
    tested = {file: [each for each in states if each.keys()] for file, states in project.states.items()}
    every = [*common, *(each for states in tested.values() for each in states)]
    for card, spot in project.cards:
        yield from check_card(card, spot, own[spot.file])
    asked = {name for subject in project.subjects for name in subject.flow.entries}
    for book in project.books:
        yield from check_book(book, own.get(book.spot.file, every), None if "" in asked else asked)
    for subject in project.subjects:
        file = subject.spot.file.resolve()
        yield from subject.check([*common, *tested.get(file, ())])
        books = {(each.spot.file.resolve(), each.spot.keys): each for each in project.books_of.get(file, ())}
        books |= {(each.spot.file.resolve(), each.spot.keys): each for each in project.books}
        texts = [text for card, spot in project.cards for text, _ in texts_of(card, spot)]
        texts += [entry.content for book in books.values() for entry in book.book.entries]
        for book in books.values():
            yield from subject.check_places(book, set().union(*map(outlets_in, texts)))


def _states(cards: list[Card], given: object, books: Sequence[Lorebook] = ()) -> list[Merged]:
    """None if it is empty: the host may still pass one. A broken one is reported with its card."""
    with suppress(StateError, LimitError):
        state, _ = read_state(cards, given, books)
        return [state] if state.keys() else []
    return []
