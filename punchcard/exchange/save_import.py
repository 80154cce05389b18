"""Makes a story from a save, in one transaction.

Each turn gets the effects that the file records, and no reply is parsed again: the story stays
the same under a later release or other limits.
"""

import logging
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from ..access import to_access
from ..errors import StoreError
from ..memory.lifecycle.outline import PROGRESS
from ..replies import check_text, check_time
from ..services import Services
from ..state import StoryData, entity_node, lore_patches, patched_note, replay, state_node
from ..store import sessions
from ..store.codec import encode
from ..store.items import ItemRow
from ..timeline import Message, Record, Setup, Step, Timeline, Writer, writing
from .files import FileSource, Progress, locate, reporting
from .save_format import Config, assets_in
from .save_reader import SaveFile, damage_at, read_save

_log = logging.getLogger("punchcard")
_NOT_OF_THE_STEP = ("id", "parent", "origin", "result")


def import_save(
    services: Services, tenant: str, file: FileSource, *, id: str | None, progress: Progress | None
) -> Timeline:
    found = read_save(locate(file, "a save"), services.limits)
    save = found.save
    with services.db.write():
        row = sessions.create(services.db, tenant, id or save["id"], save["seed"])
        with writing(Timeline(services.backend, row)) as writer:
            restorer = _Restorer(writer, found)
            for index, turn in enumerate(reporting(save["turns"], progress)):
                with damage_at(found.file, f"turns.{index}"):
                    restorer.add_turn(turn)
            for index, item in enumerate(save["items"]):
                with damage_at(found.file, f"items.{index}"):
                    restorer.add_item(item)
            with damage_at(found.file, "head"):
                restorer.finish(save["head"])
    for warning in found.warnings:
        _log.warning("%s: %s", found.file, warning)
    return writer.timeline


class _Restorer:
    def __init__(self, writer: Writer, found: SaveFile) -> None:
        self._writer, self._timeline, self._backend = writer, writer.timeline, writer.timeline.backend
        shelf = self._backend.shelf
        # A later release may store the same asset under another hash.
        self._digests = {key: shelf.put(self._timeline.row, asset) for key, asset in found.assets.items()}
        self._depths: list[int] = []

    def add_turn(self, turn: Mapping[str, Any]) -> None:
        if turn["id"] != len(self._depths):
            raise ValueError(f"its id is {turn['id']}, so a turn is missing or out of order")
        step, result = self._step(turn), turn.get("result", {})
        if not self._depths:
            record = self._add_root(turn, step, result)
        else:
            parent = self._timeline.record(self._earlier(turn["parent"], "parent"))
            origin = self._earlier(turn["origin"], "origin") if "origin" in turn else None
            done = (_replayed(self._timeline.snapshot(parent).data, result), result)
            record = self._writer.add(parent, step, origin=origin, copy=True, done=done)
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

    def finish(self, head: int) -> None:
        """Reading the whole state at the head shows that the story can be played on."""
        record = self._writer.move(self._timeline.record(self._earlier(head, "turn")))
        snapshot = self._timeline.snapshot(record)
        setup = self._timeline.setup(snapshot)
        state_node(snapshot.data, None).to_prompt()
        patched_note(snapshot.data, setup.note)
        patches = lore_patches(snapshot.data)
        for name in patches.names():
            patches.apply(name, setup.scope(setup.first).lore_entry(name))
        for name in setup.cards:
            entity_node(snapshot.data, setup.scope(name), name).to_prompt()

    def _add_root(self, turn: Mapping[str, Any], step: Step, result: Mapping[str, Any]) -> Record:
        config = step.config or {}
        if missing := (Config.__optional_keys__ - set(config)) | ({"tree", "patches"} - set(result)):
            raise ValueError(f"the root lacks {', '.join(sorted(missing))}")
        if turn["parent"] is not None or step.message is not None:
            raise ValueError("the root can have no parent and no message")
        setup = Setup(config, self._backend.shelf, self._timeline.row.tenant, self._backend.limits)
        return self._writer.begin(step, StoryData(result["tree"], result["patches"]), setup)

    def _earlier(self, id: int | None, what: str) -> int:
        if id is None or id >= len(self._depths):
            raise ValueError(f"its {what}, {id}, is not among the turns before it")
        return id

    def _step(self, turn: Mapping[str, Any]) -> Step:
        fields = {name: value for name, value in turn.items() if name not in _NOT_OF_THE_STEP}
        fields["at"] = check_time(datetime.fromisoformat(turn["at"]))
        if said := turn.get("message"):
            text, access = check_text(said["text"], self._backend.limits), to_access(said.get("access"))
            fields["message"] = Message(
                said["role"], text, said["speaker"], said.get("hidden", False), access
            )
        elif "route" in turn and not {"speaker", "text"} <= turn["route"].keys():
            raise ValueError("it has a route, but neither a message nor an action")
        if config := turn.get("config"):
            fields["config"] = self._shelved(config)
        return Step(**fields)

    def _shelved(self, config: Mapping[str, Any]) -> dict[str, Any]:
        for kind, digest in assets_in(config):
            if (kind, digest) not in self._digests:
                raise ValueError(f"its {kind} {digest[:12]} is not among the file's assets")
        shelved = dict(config)
        for key, kind in (("cards", "card"), ("books", "lorebook")):
            if key in config:
                shelved[key] = [self._digests[kind, digest] for digest in config[key]]
        if "preset" in config:
            shelved["preset"] = self._digests["preset", config["preset"]]
        return shelved


def _replayed(data: StoryData, result: Mapping[str, Any]) -> StoryData:
    try:
        return replay(data, result.get("oplog", []), result.get("patchlog", []))
    except StoreError:
        raise ValueError("its updates do not fit the state before it") from None
