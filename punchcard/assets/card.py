"""Character cards."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict

from ..limits import Limits
from .card_file import card_document
from .card_layout import sort_fields
from .card_values import Repairer
from .frozen import FrozenDict, FrozenList, freeze, thaw
from .lorebook import Lorebook, dump_lorebook, read_embedded_book, restore_lorebook

_Texts = Annotated[Sequence[str], AfterValidator(freeze)]
_Object = Annotated[Mapping[str, Any], AfterValidator(freeze)]
_NOT_FIELDS = ("lorebook", "unknown", "envelope", "warnings")


class Card(BaseModel):
    """A character, with the fields of the V3 specification. Nothing in it can be changed.

    ``unknown`` holds the fields that no specification names, which also read as attributes, and
    ``envelope`` those that stood beside ``data``. Dates are seconds since 1970. ``warnings`` lists
    every repair, the embedded book's too.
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


def read_card(source: Path | bytes | Mapping[str, Any], limits: Limits) -> Card:
    document = card_document(source, limits)
    warnings = list(document.warnings)
    layout = sort_fields(document.data, document.file, warnings)
    fields = Repairer(document.file, limits, warnings).repair(layout)
    book = None
    if embedded := fields.pop("character_book", None):
        book = read_embedded_book(embedded, file=document.file, limits=limits)
        warnings += book.warnings
    elif (world := fields.get("extensions", {}).get("world")) and isinstance(world, str):
        warnings.append(
            f"extensions.world: the lorebook {world!r} is not in the card; pass its file as a lorebook"
        )
    return Card(
        **fields, lorebook=book, unknown=layout.unknown, envelope=layout.envelope, warnings=tuple(warnings)
    )


def dump_card(card: Card) -> dict[str, Any]:
    """The stored form: plain JSON from which ``restore_card`` makes an equal card."""
    stored = {name: thaw(value) for name, value in card if name != "lorebook"}
    return {**stored, "lorebook": None if card.lorebook is None else dump_lorebook(card.lorebook)}


def restore_card(stored: Mapping[str, Any]) -> Card:
    book = stored["lorebook"]
    return Card(**{**stored, "lorebook": None if book is None else restore_lorebook(book)})
