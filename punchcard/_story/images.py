"""The pictures of messages. Each is stored once, beside the turns, so that reading a turn stays cheap."""

import hashlib
from dataclasses import replace

from .._base.json import decode, encode
from .._base.message import Message
from ..errors import NotFoundError
from .sql import assets
from .timeline import Timeline

KIND = "image"
STORED = "sha256:"


def store_images(timeline: Timeline, message: Message) -> Message:
    """With a reference in the place of each ``data:`` URL."""
    images = (replace(each, url=put_image(timeline, each.url)) for each in message.images)
    return replace(message, images=tuple(images))


def share_images(timeline: Timeline, message: Message) -> None:
    """Keep the pictures that another story stored for as long as this one exists, too."""
    for each in message.images:
        if each.url.startswith(STORED):
            assets.use_asset(timeline.db, timeline.row.tenant, timeline.number, each.url.removeprefix(STORED))


def load_images(timeline: Timeline, message: Message) -> Message:
    images = (replace(each, url=get_image(timeline, each.url)) for each in message.images)
    return replace(message, images=tuple(images))


def put_image(timeline: Timeline, url: str) -> str:
    if not url.startswith("data:"):
        return url
    body = encode({"url": url})
    digest = hashlib.sha256(KIND.encode() + body).hexdigest()
    assets.put_asset(timeline.db, timeline.row.tenant, timeline.number, KIND, digest, body)
    return STORED + digest


def get_image(timeline: Timeline, reference: str) -> str:
    if not reference.startswith(STORED):
        return reference
    digest = reference.removeprefix(STORED)
    body = assets.get_asset(timeline.db, timeline.row.tenant, digest) if digest.isalnum() else None
    url = None if body is None else decode(body).get("url")
    if not isinstance(url, str):
        raise NotFoundError(f"there is no picture {reference!r:.90}")
    return url
