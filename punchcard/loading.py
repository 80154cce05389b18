"""Reads assets with no store."""

from typing import Any

from .assets.card import Card
from .assets.library import AssetSource, Library
from .assets.lorebook import Lorebook
from .assets.preset import Preset
from .assets.preset_reader import read_preset
from .limits import DEFAULT_LIMITS, Limits


def load_card(source: AssetSource | Card, /, *, limits: Limits = DEFAULT_LIMITS) -> Card:
    """Read a V1, V2 or V3 card (JSON, YAML, PNG or CHARX) from a path, a name, bytes or a mapping."""
    return Library((), limits).card(source)


def load_lorebook(
    source: AssetSource | Lorebook | list[Any], /, *, limits: Limits = DEFAULT_LIMITS
) -> Lorebook:
    """Read a SillyTavern, V2, V3, NovelAI, Agnai, RisuAI or YAML lorebook."""
    return Library((), limits).lorebook(source)


def load_preset(source: AssetSource | Preset, /, *, limits: Limits = DEFAULT_LIMITS) -> Preset:
    """Read a preset of Punchcard's, or a Chat Completion preset of SillyTavern's, with its templates."""
    return read_preset(source, Library((), limits))
