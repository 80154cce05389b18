"""A preset, whole: what it extends is merged in, and its templates travel with it."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from ..sandbox import Source
from .frozen import FrozenDict, FrozenList, freeze
from .lore_settings import LoreSettings
from .memory_settings import MemorySettings
from .triage_rule import TriageRule

DEFAULT_BUDGET = 8192

_Object = Annotated[Mapping[str, Any], AfterValidator(freeze)]
_Objects = Annotated[Sequence[Mapping[str, Any]], AfterValidator(freeze)]


class Preset(BaseModel):
    """How a prompt is built: a template, its options and the settings of lore and memory.

    One of ``template`` (a name) and ``source`` (inline) is set. ``templates`` holds the text of every
    template that it extends, includes or imports, so it needs no file once loaded.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    name: str = ""
    description: str = ""
    template: str | None = None
    source: str | None = None
    budget: int = Field(default=DEFAULT_BUDGET, gt=0)
    options: _Object = FrozenDict()
    lore: LoreSettings = LoreSettings()
    memory: MemorySettings = MemorySettings()
    triage: tuple[TriageRule, ...] = ()
    tests: _Objects = FrozenList()
    templates: Annotated[Mapping[str, str], AfterValidator(freeze)] = FrozenDict()
    # Where ``source`` was written: errors name this file, and count lines from this one.
    source_file: str = "<source>"
    source_line: int = 1
    warnings: tuple[str, ...] = ()


def main_template(preset: Preset) -> Source:
    if preset.template is None:
        # A comment that spans the lines above makes the template's line numbers those of its file.
        above = "{#" + "\n" * (preset.source_line - 1) + "#}" if preset.source_line > 1 else ""
        return Source(above + (preset.source or ""), preset.source_file)
    return Source(preset.templates[preset.template], preset.template)


def dump_preset(preset: Preset) -> dict[str, Any]:
    return preset.model_dump(warnings=False)


def restore_preset(stored: Mapping[str, Any]) -> Preset:
    return Preset(**stored)
