"""Cards and books as files that SillyTavern opens."""

from pathlib import Path
from typing import Literal

from ..assets.card import Card
from ..assets.card_writer import to_card_json, to_card_png
from ..assets.files import encode_json, read_bytes
from ..assets.library import AssetSource
from ..assets.lorebook import Lorebook, to_world_info
from ..errors import UsageError
from ..limits import DEFAULT_LIMITS
from ..loading import load_card, load_lorebook
from .files import FileSource, locate


def export_card(
    card: AssetSource | Card, /, *, format: Literal["json", "png"] = "json", picture: FileSource | None = None
) -> bytes:
    """A V3 card with its book, which readers of V1 and V2 open too. A PNG shows ``picture``, or is plain."""
    if format not in ("json", "png") or (picture is not None and format != "png"):
        raise UsageError("format: give 'json', or 'png' with or without a picture")
    loaded = load_card(card)
    if format == "json":
        return encode_json(to_card_json(loaded), indent=2)
    image = None if picture is None else locate(picture, "picture")
    if isinstance(image, Path):
        return to_card_png(loaded, read_bytes(image, DEFAULT_LIMITS), file=str(image))
    return to_card_png(loaded, image)


def export_lorebook(book: AssetSource | Lorebook, /) -> bytes:
    """A SillyTavern World Info file. A card gives its book."""
    return encode_json(to_world_info(load_lorebook(book)), indent=2)
