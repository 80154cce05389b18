"""A character card: read from any format, stored, and written as other programs open it."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict

from ..._base.json import FrozenDict, FrozenList, check_type, freeze, thaw
from ..._base.misspelling import misspelt_access
from ..._state import Dialect
from ...errors import AssetError
from ...limits import Limits
from .. import png
from ..containers import card_document
from ..files import encode_json
from ..lorebook.export import to_card_book
from ..lorebook.model import Lorebook, dump_lorebook, restore_lorebook
from ..lorebook.reader import read_embedded_book
from .features import Feature, asks_for_extra, features_of
from .fields import Repairer, is_surely_card, sort_fields
from .helper_scripts import dialect_of

_Texts = Annotated[Sequence[str], AfterValidator(freeze)]
_Object = Annotated[Mapping[str, Any], AfterValidator(freeze)]
_NOT_FIELDS = ("lorebook", "unknown", "envelope", "warnings")

_V1_FIELDS = ("name", "description", "personality", "scenario", "first_mes", "mes_example")
# An empty one of these does not mean what an absent one means.
_OPTIONAL = ("nickname", "assets", "source", "creator_notes_multilingual")
_BLANK_SIZE, _BLANK_COLOUR = (400, 600), (226, 214, 184)


class Card(BaseModel):
    """A character, with the fields of the V3 specification. Nothing in it can be changed.

    ``unknown`` holds the fields that no specification names, which also read as attributes, and
    ``envelope`` those that stood beside ``data``. Dates are seconds since 1970. ``warnings`` lists
    every repair, the embedded book's too, and what the card uses that may not run.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    name: str
    nickname: str = ""
    description: str = ""
    personality: str = ""
    scenario: str = ""
    first_mes: str = ""
    mes_example: str = ""
    system_prompt: str = ""
    post_history_instructions: str = ""
    alternate_greetings: _Texts = FrozenList()
    group_only_greetings: _Texts = FrozenList()
    creator_notes: str = ""
    creator_notes_multilingual: _Object = FrozenDict()
    creator: str = ""
    character_version: str = ""
    tags: _Texts = FrozenList()
    source: _Texts = FrozenList()
    assets: Annotated[Sequence[Mapping[str, Any]], AfterValidator(freeze)] = FrozenList()
    creation_date: int | None = None
    modification_date: int | None = None
    extensions: _Object = FrozenDict()
    lorebook: Lorebook | None = None
    unknown: _Object = FrozenDict()
    envelope: _Object = FrozenDict()
    warnings: tuple[str, ...] = ()

    def fields(self) -> dict[str, Any]:
        """A plain copy of what templates see as ``character``: every field but the book."""
        known = {name: value for name, value in self if name not in _NOT_FIELDS and value is not None}
        fields: dict[str, Any] = thaw({**known, **self.unknown})
        return fields

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            unknown = self.__dict__.get("unknown", ())
            return unknown[name] if name in unknown and name[:1] != "_" else super().__getattr__(name)


def prompt_texts(card: Card) -> list[str]:
    """The fields that can reach a prompt."""
    depth_prompt = card.extensions.get("depth_prompt")
    return [
        *(getattr(card, name) for name in (*_V1_FIELDS[1:], "system_prompt", "post_history_instructions")),
        *card.alternate_greetings,
        *card.group_only_greetings,
        str(depth_prompt.get("prompt", "")) if isinstance(depth_prompt, Mapping) else "",
    ]


def card_dialect(card: Card) -> Dialect:
    return dialect_of(card.extensions, card.lorebook, prompt_texts(card))


def card_features(card: Card, *, scripts: bool = False) -> list[Feature]:
    """What it uses beyond text and macros, and which of that runs: always, or where ``scripts`` do."""
    check_type(card, Card, "card", "a Card, as load_card gives")
    return features_of(card.extensions, card.lorebook, prompt_texts(card), scripts)


def card_warnings(card: Card, *, scripts: bool = False) -> list[str]:
    """``card.warnings``, without those that do not apply where ``scripts`` run."""
    check_type(card, Card, "card", "a Card, as load_card gives")
    return [each for each in card.warnings if not (scripts and asks_for_extra(each))]


def read_card(source: Path | bytes | Mapping[str, Any], limits: Limits) -> Card:
    document = card_document(source, limits)
    warnings = list(document.warnings)
    layout = sort_fields(document.data, document.file, warnings)
    is_card = is_surely_card(document.data) or {"name", "description"} <= set(layout.known)
    spare_name = source.stem.strip() if is_card and isinstance(source, Path) else ""
    fields = Repairer(document.file, limits, warnings).repair(layout, spare_name)
    if layout.unknown and set(layout.known) == {"name"} and isinstance(source, Path) and not is_card:
        warnings.append("the file has a name but no other field of a card, so it may be something else")
    book = None
    if embedded := fields.pop("character_book", None):
        book = read_embedded_book(embedded, file=document.file, limits=limits)
        warnings += book.warnings
        if book.token_budget:
            warnings.append("character_book.token_budget: is ignored, as it is in SillyTavern")
    elif (world := fields.get("extensions", {}).get("world")) and isinstance(world, str):
        warnings.append(
            f"extensions.world: the lorebook {world!r} is not in the card; pass its file as a lorebook"
        )
    for place, given in (("", layout.unknown), ("extensions.", fields.get("extensions", {}))):
        if key := misspelt_access(given, given):
            warnings.append(
                f"{place}{key}: a card cannot be secret; put its secrets in lore entries with an access"
            )
    card = Card(**fields, lorebook=book, unknown=layout.unknown, envelope=layout.envelope)
    warnings += [feature.text for feature in card_features(card) if not feature.runs]
    return card.model_copy(update={"warnings": tuple(warnings)})


def default_variables(card: Card) -> dict[str, str]:
    """RisuAI's ``name=value`` lines: what a variable holds until the story sets it."""
    risu = card.extensions.get("risuai")
    text = risu.get("defaultVariables") if isinstance(risu, Mapping) else None
    lines = (line.partition("=") for line in reversed(text.splitlines() if isinstance(text, str) else ()))
    return {name.strip(): value.strip() for name, _, value in lines if name.strip() and value.strip()}


def dump_card(card: Card) -> dict[str, Any]:
    """The stored form: plain JSON from which ``restore_card`` makes an equal card."""
    stored = {name: thaw(value) for name, value in card if name != "lorebook"}
    return {**stored, "lorebook": None if card.lorebook is None else dump_lorebook(card.lorebook)}


def restore_card(stored: Mapping[str, Any]) -> Card:
    book = stored["lorebook"]
    return Card(**{**stored, "lorebook": None if book is None else restore_lorebook(book)})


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
