"""Checks a save's shape, then makes a story from it: all of it, or nothing.

Each turn gets the effects that the file records, and no reply is parsed again: the story stays
the same under a later release or other limits.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from .._access import to_access
from .._assets.card.model import Card
from .._assets.files import decode_text, encode_json, parse_json, read_bytes, unwrap_text
from .._assets.lorebook.model import DEFAULTS, LOGICS, POSITIONS, Entry, Lorebook
from .._assets.preset.model import Preset
from .._base.json import encode
from .._base.message import ROLES, Image
from .._memory.consolidate.summaries import PROGRESS
from .._state import StoryData, display, entity_node, lore_patches, patched_note, replay, state_node
from .._state.builder import LEVELS_PER_LEVEL
from .._story import Record, Step, Timeline, Writer
from .._story.everywhere import Everywhere
from .._story.images import STORED, put_image
from .._story.record import read, restore_message
from .._story.snapshot import RESTORE
from .._story.sql.items import ItemRow
from ..errors import AssetError, ConflictError, LimitError, PunchcardError, StoreError
from ..limits import Limits
from .commit import check_meta, check_text
from .content import read_image
from .engine import Engine
from .files import FileSource, Progress, locate, reporting
from .importing import Import, importing
from .save_format import BODIES, MARK, VERSION, Config, Save, assets_in, checksum

_OWN_LEVELS = 16


@dataclass(frozen=True)
class SaveFile:
    file: str
    save: Mapping[str, Any]
    assets: dict[tuple[str, str], Card | Lorebook | Preset]
    warnings: list[str]


def read_save(source: Path | bytes, limits: Limits) -> SaveFile:
    file = str(source) if isinstance(source, Path) else "<bytes>"
    raw = read_bytes(source, limits, limit="save_bytes") if isinstance(source, Path) else source
    limits.check("save_bytes", len(raw), f"{file}: its size in bytes")
    text, warnings = decode_text(raw, file)
    if MARK not in text:
        raise AssetError("is not a saved story: 'punchcard export' writes one", file=file)
    depth = max(limits.asset_depth, limits.state_depth * LEVELS_PER_LEVEL) + _OWN_LEVELS
    save = parse_json(unwrap_text(text, warnings), file, replace(limits, asset_depth=depth), warnings)
    _check_header(save, file)
    with damage_at(file, ""):
        _adapter(Save).validate_python(save)
    for index, item in enumerate(save["items"]):
        with damage_at(file, f"items.{index}.body"):
            _adapter(BODIES.get(item["kind"], Any)).validate_python(item["body"])
    assets = {}
    for digest, asset in save["assets"].items():
        if asset["kind"] not in RESTORE:
            continue  # A picture, which is checked with its message.
        with damage_at(file, f"assets.{digest[:12]}"):
            limits.check("asset_bytes", len(encode_json(asset["body"])), f"{file}: an asset's size in bytes")
            assets[asset["kind"], digest] = _checked(RESTORE[asset["kind"]](asset["body"]), file, limits)
    return SaveFile(file, save, assets, warnings)


@contextmanager
def damage_at(file: str, place: str) -> Iterator[None]:
    """The code inside trusts stored values, so whatever it raises is the file's fault."""
    try:
        yield
    except (ConflictError, LimitError, StoreError):
        raise
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        field = ".".join(str(part)[:40] for part in (place, *first["loc"]) if part != "")
        raise AssetError(f"is damaged: {first['msg'].lower()}", file=file, field=field) from None
    except Exception as error:
        explained = isinstance(error, PunchcardError) or type(error) is ValueError
        cause = (
            str(error) if explained else f"it cannot be restored ({type(error).__name__}: {str(error)[:80]})"
        )
        raise AssetError(f"is damaged: {cause}", file=file, field=place) from error


def _check_header(save: Any, file: str) -> None:
    if not isinstance(save, dict) or type(save.get(MARK)) is not int or save[MARK] < 1:
        raise AssetError(f"is not a saved story: it has no format number in {MARK!r}", file=file)
    if save[MARK] > VERSION:
        cause = f"is in format {save[MARK]}, and this release reads up to {VERSION}: upgrade Punchcard"
        raise AssetError(cause, file=file)
    if "checksum" in save and save["checksum"] != checksum(save):
        cause = "the file has changed since it was exported; if you edited it, remove this field"
        raise AssetError(cause, file=file, field="checksum")


def _checked(asset: Card | Lorebook | Preset, file: str, limits: Limits) -> Card | Lorebook | Preset:
    """Cards and presets are validated as they are restored, but books are not."""
    if isinstance(asset, Preset):
        if asset.source is None and asset.template not in asset.templates:
            raise ValueError("the preset's template is missing")
    elif book := asset.lorebook if isinstance(asset, Card) else asset:
        limits.check("lore_entries", len(book.entries), f"{file}: the number of a book's entries")
        Lorebook.model_validate({**dict(book), "entries": ()}, strict=True)
        for entry in book.entries:
            is_known = entry.position in POSITIONS and entry.role in ROLES and entry.selective_logic in LOGICS
            is_known = is_known and vars(entry).keys() <= DEFAULTS.keys()
            if not is_known or _adapter(Entry).validate_python(vars(entry)) != entry:
                raise ValueError(f"the lore entry {entry.title!r} has an unknown field or a wrong value")
    return asset


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


_NOT_OF_THE_STEP = ("id", "parent", "origin", "result")


def import_save(
    engine: Engine, tenant: str, file: FileSource, *, id: str | None, progress: Progress | None
) -> Timeline:
    source = locate(file, "a save")

    def work(made: Import) -> None:
        found = read_save(source, engine.limits)
        save = found.save
        made.id = id or save["id"]
        restorer = _Restorer(made.start(save["seed"], save.get("remember")), found)
        for index, turn in enumerate(reporting(save["turns"], progress)):
            with damage_at(found.file, f"turns.{index}"):
                restorer.add_turn(turn)
        for index, item in enumerate(save["items"]):
            with damage_at(found.file, f"items.{index}"):
                restorer.add_item(item)
        with damage_at(found.file, "meta"):
            made.meta = check_meta(save.get("meta"), engine.limits)
        if "everywhere" in save:
            with damage_at(found.file, "everywhere"):
                restorer.set_everywhere(**save["everywhere"])
        with damage_at(found.file, "head"):
            restorer.finish(save["head"])
        made.warnings = [f"{found.file}: {warning}" for warning in found.warnings]

    return importing(engine, tenant, id, source, work)


class _Restorer:
    def __init__(self, writer: Writer, found: SaveFile) -> None:
        self._writer, self._timeline, self._store = writer, writer.timeline, writer.timeline.store
        # A later release may store the same asset under another hash.
        with writer.storing():
            self._digests = {
                key: self._store.assets.put(self._timeline.row, asset) for key, asset in found.assets.items()
            }
        self._depths: list[int] = []
        self._files: Mapping[str, Any] = found.save["assets"]

    def add_turn(self, turn: Mapping[str, Any]) -> None:
        if turn["id"] != len(self._depths):
            raise ValueError(f"its id is {turn['id']}, so a turn is missing or out of order")
        step, result = self._step(turn), turn.get("result", {})
        if not self._depths:
            record = self._add_root(turn, step, result)
        else:
            parent = self._timeline.record(self._earlier(turn["parent"], "parent"))
            origin = self._earlier(turn["origin"], "origin") if "origin" in turn else None
            data = _replayed(self._timeline.snapshot(parent).data, result)
            record = self._writer.add(parent, step, data, result, read(step), origin)
        self._depths.append(record.depth)

    def add_item(self, item: Mapping[str, Any]) -> None:
        depth = self._depths[self._earlier(item["turn"], "turn")]
        if (item["since"] or 0) > depth:
            raise ValueError("its first source comes after its last")
        value = item["body"]
        if item["kind"] == PROGRESS:
            # These two follow from the turns, which may have been edited.
            value = [depth, self._timeline.record(item["turn"]).totals.shown, *value[2:]]
        body = None if value is None else encode(value)
        self._writer.add_item(ItemRow(0, item["kind"], item["key"], item["turn"], depth, item["since"], body))

    def set_everywhere(self, config: Mapping[str, Any], counts: Mapping[str, int]) -> None:
        if config.keys() != counts.keys():
            raise ValueError("its config and its counts must have the same keys")
        self._writer.set_everywhere(Everywhere(self._with_new_hashes(config), counts))

    def finish(self, head: int) -> None:
        """Reading the whole state at the head shows that the story can be played on."""
        record = self._writer.move(self._timeline.record(self._earlier(head, "turn")))
        snapshot = self._timeline.snapshot(record)
        setup = self._timeline.setup_of(snapshot)
        _check_metas(snapshot.data.tree)
        display(state_node(snapshot.data, None), pairs=True)
        patched_note(snapshot.data, setup.note)
        patches = lore_patches(snapshot.data)
        for name in patches.names():
            patches.apply(name, setup.scope(setup.first).lore_entry(name))
        for name in setup.cards:
            display(entity_node(snapshot.data, setup.scope(name), name), pairs=True)

    def _add_root(self, turn: Mapping[str, Any], step: Step, result: Mapping[str, Any]) -> Record:
        config = step.config or {}
        if missing := (Config.__optional_keys__ - {"dialect", *config}) | ({"tree", "patches"} - set(result)):
            raise ValueError(f"the root lacks {', '.join(sorted(missing))}")
        if turn["parent"] is not None or step.message is not None:
            raise ValueError("the root can have no parent and no message")
        return self._writer.begin(step, StoryData(result["tree"], result["patches"]))

    def _earlier(self, id: int | None, what: str) -> int:
        if id is None or id >= len(self._depths):
            raise ValueError(f"its {what}, {id}, is not among the turns before it")
        return id

    def _step(self, turn: Mapping[str, Any]) -> Step:
        fields = {name: value for name, value in turn.items() if name not in _NOT_OF_THE_STEP}
        fields["at"] = datetime.fromisoformat(turn["at"])
        if said := turn.get("message"):
            check_text(said["text"], self._store.limits)
            message = restore_message(said)
            if (message.role == "tool") != bool(message.tool_call_id):
                raise ValueError("only a tool's result has a tool_call_id, and it must have one")
            fields["message"] = replace(message, images=tuple(map(self._image, message.images)))
            fields |= {"hidden": said.get("hidden", False), "access": to_access(said.get("access"))}
        elif "route" in turn and not {"speaker", "text"} <= turn["route"].keys():
            raise ValueError("it has a route, but neither a message nor an action")
        if config := turn.get("config"):
            fields["config"] = self._with_new_hashes(config)
        return Step(**fields)

    def _image(self, image: Image) -> Image:
        url = image.url
        if url.startswith(STORED):
            url = self._files.get(url.removeprefix(STORED), {}).get("body", {}).get("url")
        read_image(url, self._store.limits, "its picture")
        with self._writer.storing():
            return replace(image, url=put_image(self._timeline, url))

    def _with_new_hashes(self, config: Mapping[str, Any]) -> dict[str, Any]:
        for kind, digest in assets_in(config):
            if (kind, digest) not in self._digests:
                raise ValueError(f"its {kind} {digest[:12]} is not among the file's assets")
        stored = dict(config)
        for key, kind in (("cards", "card"), ("books", "lorebook")):
            if key in config:
                stored[key] = [self._digests[kind, digest] for digest in config[key]]
        if "preset" in config:
            stored["preset"] = self._digests["preset", config["preset"]]
        return stored


def _check_metas(node: object) -> None:
    if isinstance(node, dict) and not isinstance(node.get("$meta", {}), dict):
        raise ValueError("a $meta in its state is not an object")
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        _check_metas(child)


def _replayed(data: StoryData, result: Mapping[str, Any]) -> StoryData:
    try:
        return replay(data, result.get("oplog", []), result.get("patchlog", []))
    except StoreError:
        raise ValueError("its updates do not fit the state before it") from None
