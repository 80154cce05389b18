"""Cards as files that other programs open."""

import io
from typing import Any

from ..errors import AssetError
from . import png
from .card import Card
from .files import encode_json
from .frozen import thaw
from .lorebook import to_card_book

_V1_FIELDS = ("name", "description", "personality", "scenario", "first_mes", "mes_example")
# An empty one of these does not mean what an absent one means.
_OPTIONAL = ("nickname", "assets", "source", "creator_notes_multilingual")
_BLANK_SIZE, _BLANK_COLOUR = (400, 600), (226, 214, 184)


def to_card_json(card: Card, *, version: int = 3) -> dict[str, Any]:
    """V3 or V2, with the V1 fields repeated at the top. Both hold every field."""
    data = {name: value for name, value in card.fields().items() if value or name not in _OPTIONAL}
    if card.lorebook is not None:
        data["character_book"] = to_card_book(card.lorebook)
    return {
        **{name: data[name] for name in _V1_FIELDS},
        **thaw(card.envelope),
        "spec": f"chara_card_v{version}",
        "spec_version": f"{version}.0",
        "data": data,
    }


def to_card_png(card: Card, picture: bytes | None = None, *, file: str = "<picture>") -> bytes:
    """``picture``, or a plain one, with the card as V2 in ``chara`` and as V3 in ``ccv3``."""
    if picture is None or not picture.startswith(png.SIGNATURE):
        picture = _as_png(picture, file)
    texts = {"chara": encode_json(to_card_json(card, version=2)), "ccv3": encode_json(to_card_json(card))}
    return png.with_texts(picture, texts, file)


def _as_png(picture: bytes | None, file: str) -> bytes:
    from PIL import Image

    stream = io.BytesIO()
    try:
        image = (
            Image.new("RGB", _BLANK_SIZE, _BLANK_COLOUR)
            if picture is None
            else Image.open(io.BytesIO(picture))
        )
        image.convert("RGBA").save(stream, "PNG")
    except (OSError, ValueError, Image.DecompressionBombError):
        raise AssetError("is not a picture that can be read", file=file) from None
    return stream.getvalue()
