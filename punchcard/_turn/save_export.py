"""Writes a whole story as one JSON file."""

from collections.abc import Iterator
from dataclasses import fields
from itertools import takewhile
from typing import Any

from .._access import GLOBAL
from .._assets.files import encode_json
from .._base.json import decode
from .._base.message import Message
from .._story import Record, Step, Timeline, images, items
from .._story.everywhere import Everywhere
from .._story.record import dump_message
from .._story.sql import assets, sessions
from ..errors import StoreError
from .save_format import MARK, VERSION, assets_in, checksum

_PAGE = 1000
_PLAIN_FIELDS = [
    field.name for field in fields(Step) if field.name not in ("at", "message", "hidden", "access")
]


def export_save(timeline: Timeline) -> bytes:
    # Rows never change, so all up to one position is a consistent story, whoever writes meanwhile.
    position = timeline.position()
    turns = [_turn(record) for record in every_turn(timeline, position.last_turn)]
    everywhere = Everywhere.of(position.everywhere)
    configs = [*(turn.get("config", {}) for turn in turns), everywhere.config]
    used = dict.fromkeys(asset for config in configs for asset in assets_in(config))
    urls = (image["url"] for turn in turns for image in turn.get("message", {}).get("images", ()))
    used |= dict.fromkeys(
        (images.KIND, url.removeprefix(images.STORED)) for url in urls if url.startswith(images.STORED)
    )
    save: dict[str, Any] = {
        MARK: VERSION,
        "checksum": "",
        "id": timeline.row.id,
        "seed": timeline.row.seed,
        "head": position.head,
        **({"remember": timeline.row.remember} if timeline.row.remember else {}),
        **({} if (meta := sessions.meta(timeline.db, timeline.number)) is None else {"meta": meta}),
        **({"everywhere": everywhere._asdict()} if everywhere.config else {}),
        "assets": {digest: _asset(timeline, kind, digest) for kind, digest in used},
        "turns": turns,
        "items": list(_items(timeline, position.last_item)),
    }
    if (len(turns), len(save["items"])) != (position.last_turn + 1, position.last_item):
        raise _incomplete(timeline)
    save["checksum"] = checksum(save)
    return b"{\n%s\n}\n" % b",\n".join(b'"%s": %s' % (key.encode(), _lines(save[key])) for key in save)


def every_turn(timeline: Timeline, last: int) -> Iterator[Record]:
    """Of every branch, parents first."""
    reached = -1
    while reached < last and (page := timeline.written_after(reached, _PAGE)):
        yield from takewhile(lambda record: record.id <= last, page)
        reached = page[-1].id


def _lines(value: object) -> bytes:
    """A turn or an item a line, so that the file can be read, compared and searched."""
    if isinstance(value, list) and value:
        return b"[\n%s\n]" % b",\n".join(map(encode_json, value))
    return encode_json(value)


def _turn(record: Record) -> dict[str, Any]:
    optional = {
        "origin": record.origin,
        "message": record.message and _message(record.message, record.step),
        **{name: getattr(record.step, name) for name in _PLAIN_FIELDS},
        "result": {name: value for name, value in record.result.items() if name != "size"} or None,
    }
    given = {
        name: value
        for name, value in optional.items()
        if value is not None and (name, value) != ("force", False)
    }
    return {"id": record.id, "parent": record.parent, "at": record.at.isoformat(), **given}


def _message(message: Message, step: Step) -> dict[str, Any]:
    saved = dump_message(message)
    if step.hidden:
        saved["hidden"] = True
    if step.access != GLOBAL:
        saved["access"] = step.access.to_json()
    return saved


def _items(timeline: Timeline, last: int) -> Iterator[dict[str, Any]]:
    reached = 0
    while reached < last and (page := items.written_after(timeline, reached, _PAGE)):
        for item in takewhile(lambda item: item.seq <= last, page):
            yield {
                "kind": item.kind,
                "key": item.key,
                "turn": item.turn,
                "since": item.since,
                "body": item.body,
            }
        reached = page[-1].seq


def _asset(timeline: Timeline, kind: str, digest: str) -> dict[str, Any]:
    body = assets.get_asset(timeline.db, timeline.row.tenant, digest)
    if body is None:
        raise _incomplete(timeline)
    return {"kind": kind, "body": decode(body)}


def _incomplete(timeline: Timeline) -> StoreError:
    timeline.position()  # says so if the session has just been deleted
    return StoreError(f"{timeline.db.name}: rows of {timeline.row.id!r} are missing; run 'punchcard check'")
