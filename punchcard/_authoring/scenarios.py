"""A preset's tests: each a short story and what its prompt must be like, and the files that hold them."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    StrictBool,
    Tag,
    ValidationError,
)

from .._api.session import Session
from .._assets.files import parse_document, read_bytes
from .._assets.library import Library
from .._base.json import check_type, thaw
from .._base.yaml import dump_yaml
from .._state.tree import parse_path, parse_pointer
from ..errors import AssetError, PunchcardError, StateError, did_you_mean
from ..limits import DEFAULT_LIMITS
from .files import DOCUMENTS, Keys, Places, files_in, is_scenario_file, kind_of, library_near
from .recording import story_up_to


def _listed(value: object) -> Iterable[object]:
    return value if isinstance(value, list | tuple) else [value]


def _wanted_entries(value: object) -> object:
    if isinstance(value, Mapping) or value is None:
        return value
    return {str(name): True for name in _listed(value)}


def _asset(value: object) -> object:
    if not isinstance(value, str | Mapping):
        raise ValueError("should be a file, a name, or the thing itself as a mapping")
    return value


def _snapshot(value: object) -> object:
    if not isinstance(value, bool) and not (isinstance(value, str) and value.endswith((".txt", ".snap"))):
        raise ValueError("should be true, or the name of a .txt or .snap file")
    return value


_Asset = Annotated[Any, BeforeValidator(_asset)]
_Assets = Annotated[list[_Asset], BeforeValidator(_listed)]
_Texts = Annotated[list[Annotated[str, Field(min_length=1)]], BeforeValidator(_listed)]


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True)


class ScenarioMessage(_Model):
    """One message of a scenario's chat, with the arguments of ``Session.append``.

    With ``triage`` false, a user's line is added as it is.
    """

    role: Literal["user", "assistant", "system"]
    text: str
    speaker: str | None = None
    hidden: bool = False
    access: dict[str, Any] | None = None
    triage: bool = True


class _Remembered(_Model):
    content: str
    pinned: bool = False
    importance: float = 0.5
    access: dict[str, Any] | None = None


class _Action(_Model):
    """What a host does between messages. ``force`` goes with ``apply``, and ``actor`` with ``patch``."""

    apply: list[dict[str, Any]] | None = None
    force: bool = False
    patch: dict[str, Any] | None = None
    actor: str | None = None
    enter: str | None = None
    leave: str | None = None
    remember: _Remembered | None = None
    user: Any = None


def _kind_of_line(line: Any) -> str:
    is_mapping = isinstance(line, Mapping) and not line.keys() & {"role", "text"}
    is_action = bool(line.keys() & _Action.model_fields) if is_mapping else isinstance(line, _Action)
    return "action" if is_action else "message"


_Line = Annotated[
    Annotated[ScenarioMessage, Tag("message")] | Annotated[_Action, Tag("action")],
    Discriminator(_kind_of_line),
]


class Expect(_Model):
    """``lore`` says of each entry whether it is in the prompt; an empty one means that none is.

    ``sections`` has every label of the prompt, each with about how many tokens it takes.
    """

    contains: _Texts = []
    not_contains: _Texts = []
    max_tokens: int | None = Field(default=None, ge=0)
    lore: Annotated[dict[str, StrictBool] | None, BeforeValidator(_wanted_entries)] = None
    other_lore: StrictBool = True
    sections: dict[str, int] | None = None
    state: dict[str, Any] = {}
    not_resolved: _Texts = []
    snapshot: Annotated[bool | str, BeforeValidator(_snapshot)] = False


class Scenario(_Model):
    """Files are named relative to the file that holds the scenario. Several cards make a group."""

    name: str = Field(min_length=1)
    card: _Assets = Field(min_length=1)
    lorebooks: _Assets = []
    user: Any = "User"
    state: dict[str, Any] | None = None
    patches: dict[str, Any] | None = None
    variables: dict[str, Any] | None = None
    note: Any = None
    greeting: int | None = 0
    chat: list[_Line] = []
    actor: str | None = None
    mode: Literal["normal", "continue", "impersonate"] = "normal"
    budget: int | None = Field(default=None, gt=0)
    options: dict[str, Any] | None = None
    seed: int = 0
    expect: Expect = Field(default_factory=Expect)

    @staticmethod
    def read(data: object) -> "Scenario":
        try:
            return Scenario.model_validate(thaw(data))
        except ValidationError as error:
            # A misspelt key also leaves the right one missing, and the misspelling says more.
            first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        place = first["loc"]
        model: type[_Model] = Expect if place[1:] else Scenario
        if place[:1] == ("chat",) and place[2:]:
            model = ScenarioMessage if place[2] == "message" else _Remembered if place[4:] else _Action
            place = (*place[:2], *place[3:])
        cause = first["msg"].removeprefix("Value error, ").replace("Input should", "should", 1)
        if first["type"] == "extra_forbidden":
            keys = model.model_fields
            if not place[1:] and place[0] in Expect.model_fields:
                cause = "belongs under expect"
            else:
                cause = (
                    f"is not a known key. {did_you_mean(str(place[-1]), keys) or 'Use ' + ', '.join(keys)}"
                )
        elif first["type"] == "missing":
            cause = "is missing"
        elif first["type"] == "model_type":
            cause = "should be a mapping" + (", as in {role: user, text: Hello.}" if "chat" in place else "")
        raise AssetError(cause, field=".".join(map(str, place)))

    @staticmethod
    def value_at(node: Any, path: str) -> Any:
        """What a key of ``expect.state`` names: a dotted path or a JSON Pointer into a displayed state."""
        if isinstance(node, Mapping) and path in node:
            return node[path]
        keys = parse_pointer(path) if path.startswith("/") else parse_path(path)
        if keys[:1] == ["state"] and "state" not in node:
            del keys[0]
        for key in keys:
            members = (
                {str(index): item for index, item in enumerate(node)} if isinstance(node, list) else node
            )
            if not isinstance(members, Mapping) or key not in members:
                hint = did_you_mean(key, members) if isinstance(members, Mapping) else ""
                raise StateError(f"the state that the actor sees has no {key!r} there. {hint}".rstrip(". "))
            node = members[key]
        return node

    @staticmethod
    def of(session: Session, *, at: int | None = None, **fields: Any) -> "Scenario":
        """One that plays a story up to the head or ``at``. ``fields`` gives its ``name`` and the rest."""
        return Scenario.read(story_up_to(session._timeline, session._timeline.at(at)) | fields)

    def to_yaml(self) -> str:
        """A list of one, which can stand under ``tests:`` or be appended to a ``NAME.tests.yaml``."""
        fields = self.model_dump(exclude_defaults=True)
        if len(self.card) == 1:
            fields["card"] = self.card[0]
        if self.expect.lore is not None and all(self.expect.lore.values()):
            fields["expect"]["lore"] = list(self.expect.lore)
        return dump_yaml([fields])


_SNAPSHOT_NAME_LENGTH = 60
_TESTS_KEY = re.compile(rb'^(?:\xef\xbb\xbf)?tests *:|"tests" *:', re.MULTILINE)


@dataclass(frozen=True, slots=True, kw_only=True)
class ScenarioCase:
    """A scenario and where it was written. One that cannot be read has an ``error`` instead."""

    preset: Path
    file: Path
    name: str
    places: Places
    keys: Keys = ()
    scenario: Scenario | None = None
    error: str = ""

    @staticmethod
    def in_file(file: Path) -> "list[ScenarioCase]":
        """Those written in this one file, which may be of any kind."""
        return (
            without_clashes(cases_in(file)) if file.suffix in DOCUMENTS and may_hold_scenarios(file) else []
        )

    def line(self, *keys: str, snippet: str = "") -> int | None:
        return self.places.line((*self.keys, *keys), snippet)

    def asset(self, kind: str, source: str | Mapping[str, Any]) -> Path | Mapping[str, Any]:
        """A file beside the scenario's, or else a name. The current folder plays no part."""
        return _near(self.file, kind, source) if isinstance(source, str) else source

    @property
    def snapshot(self) -> Path | None:
        wanted = self.scenario.expect.snapshot if self.scenario else False
        if isinstance(wanted, str):
            return self.file.parent / wanted
        words = re.sub(r"\W+", "-", self.name.casefold())[:_SNAPSHOT_NAME_LENGTH].strip("-") or "prompt"
        return self.file.parent / "snapshots" / self.preset.stem / f"{words}.txt" if wanted else None


def find_scenarios(sources: Iterable[str | os.PathLike[str]]) -> list[ScenarioCase]:
    """Each source is a preset's file or name, a file of scenarios, or a folder."""
    check_type(sources, Iterable, "sources", "a list of files or names")
    files = {file.resolve(): file for source in sources for file in _files(source)}
    return without_clashes(case for file in files.values() for case in cases_in(file))


def cases_in(file: Path) -> list[ScenarioCase]:
    """Those of this one file: a preset, or a ``NAME.tests.yaml``."""
    whole = ScenarioCase(preset=file, file=file, name=file.name, places=Places(file))
    try:
        data = parse_document(file, DEFAULT_LIMITS).data
        if is_scenario_file(file):
            given = data.get("preset") if isinstance(data, dict) else None
            whole = replace(whole, preset=_preset_of(file, given))
        rows = _rows(data, file)
    except PunchcardError as error:
        return [replace(whole, error=str(error))]
    return [_case(whole, keys, row) for keys, row in rows]


def without_clashes(cases: Iterable[ScenarioCase]) -> list[ScenarioCase]:
    """Two scenarios with one snapshot would overwrite each other's."""
    owners: dict[Path, ScenarioCase] = {}
    checked = []
    for case in cases:
        owner = owners.setdefault(case.snapshot.resolve(), case) if case.snapshot else case
        if owner is not case:
            error = f"its snapshot's file is also that of {owner.name!r}; rename one of them"
            case = replace(case, scenario=None, error=error)
        checked.append(case)
    return checked


def files_beside(preset: Path) -> list[Path]:
    """``rpg.tests.yaml`` and ``rpg.combat.tests.yaml`` belong to ``rpg.yaml``."""
    near = sorted(filter(is_scenario_file, preset.parent.iterdir())) if preset.parent.is_dir() else []
    return [file for file in near if (owner := _preset_beside(file)) and owner.stem == preset.stem]


def locate(source: str | os.PathLike[str]) -> Path:
    """A file or folder, or else the preset of this name."""
    return (
        Path(source) if os.path.exists(source) else Library((), DEFAULT_LIMITS).named("preset", str(source))
    )


def _files(source: str | os.PathLike[str]) -> Iterator[Path]:
    path = locate(source)
    if path.is_dir():
        yield from filter(may_hold_scenarios, files_in(path, DOCUMENTS))
    else:
        yield from [path] if is_scenario_file(path) else [path, *files_beside(path)]


def may_hold_scenarios(file: Path) -> bool:
    """A broken file counts if it has the key, or a slip of the pen would make its tests vanish."""
    if is_scenario_file(file):
        return True
    has_key = False
    with suppress(PunchcardError):
        has_key = _TESTS_KEY.search(read_bytes(file, DEFAULT_LIMITS)) is not None
        return has_key and kind_of(file) == "preset"
    return has_key


def _preset_beside(file: Path) -> Path | None:
    parts = file.stem.split(".")
    stems = (".".join(parts[:count]) for count in range(len(parts) - 1, 0, -1))
    paths = (file.with_name(stem + suffix) for stem in stems for suffix in DOCUMENTS)
    return next((path for path in paths if path.is_file()), None)


def _preset_of(file: Path, given: object) -> Path:
    if given is None:
        return _preset_beside(file) or library_near(file).named("preset", file.name.partition(".")[0])
    if not isinstance(given, str):
        raise AssetError("should be a preset's file or name", file=str(file), field="preset")
    return _near(file, "preset", given)


def _near(file: Path, kind: str, name: str) -> Path:
    beside = file.parent / name
    return beside if os.path.isfile(beside) else library_near(file).named(kind, name)


def _rows(data: object, file: Path) -> list[tuple[Keys, object]]:
    if is_scenario_file(file) and isinstance(data, dict) and "tests" not in data:
        return [((), {key: value for key, value in data.items() if key != "preset"})]
    keys: Keys = ("tests",) if isinstance(data, dict) else ()
    rows = data.get("tests") or [] if isinstance(data, dict) else data
    if not isinstance(rows, list):
        raise AssetError("should be a list of scenarios", file=str(file), field=".".join(keys))
    return [((*keys, str(index)), row) for index, row in enumerate(rows)]


def _case(whole: ScenarioCase, keys: Keys, row: object) -> ScenarioCase:
    try:
        scenario = Scenario.read(row)
    except AssetError as error:
        name = row.get("name") if isinstance(row, dict) else None
        name = str(name or f"scenario {int(keys[-1]) + 1 if keys else 1}")
        keys = (*keys, *filter(None, error.field.split(".")))
        return replace(whole, name=name, keys=keys, error=str(error))
    return replace(whole, name=scenario.name, keys=keys, scenario=scenario)
