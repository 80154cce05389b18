"""A preset, whole: what it extends is merged in, and its templates travel with it."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    model_validator,
)

from ..._base.json import FrozenDict, FrozenList, freeze
from ..._lang import regex
from ..._lang.jinja import Source
from ..._state import parse_path
from ...errors import AssetError, StateError
from .text_completion import InstructTemplate

MAX_SCAN_DEPTH = 1_000

# The layers seldom hold more, so keeping more room free would only shorten the history.
_MOST_SUMMARY_TOKENS = 1500

ROUTES = ("routine", "event", "chat")

DEFAULT_BUDGET = 8192

_Object = Annotated[Mapping[str, Any], AfterValidator(freeze)]
_Objects = Annotated[Sequence[Mapping[str, Any]], AfterValidator(freeze)]


class LoreSettings(BaseModel):
    """SillyTavern's scan settings without their ``world_info_`` prefix, then Punchcard's own."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    depth: int = Field(default=2, ge=0, le=MAX_SCAN_DEPTH)
    include_names: bool = True
    recursive: bool = True
    match_whole_words: bool = True
    case_sensitive: bool = False
    use_group_scoring: bool = False
    budget: float = Field(default=25.0, ge=0, le=100)
    budget_cap: int = Field(default=0, ge=0)
    overflow_alert: bool = False
    min_activations: int = Field(default=0, ge=0)
    min_activations_depth_max: int = Field(default=0, ge=0)
    max_recursion_steps: int = Field(default=0, ge=0)
    character_strategy: int = Field(default=1, ge=0, le=2)

    word_edges: Literal["ascii", "unicode"] = "ascii"
    vectors: bool = False
    vector_depth: int = Field(default=2, ge=1, le=MAX_SCAN_DEPTH)
    vector_threshold: float = Field(default=0.25, ge=-1, le=1)
    vector_limit: int = Field(default=5, ge=1)


class ConsolidationSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    # Whether the story is consolidated in the background.
    consolidate: bool = True
    # Messages to a scene.
    buffer: int = Field(default=32, ge=2, le=500)
    # Archive summarised messages beyond this many, even if the budget has room for them.
    keep: int | None = Field(default=None, ge=1)
    # The share of the budget that ``summaries`` may take.
    summary_share: float = Field(default=0.08, ge=0, le=1)

    def summary_tokens(self, budget: int) -> int:
        return min(int(budget * self.summary_share), _MOST_SUMMARY_TOKENS)


class MemorySettings(ConsolidationSettings):
    # Whether looping over ``memories`` recalls anything.
    recall: bool = True
    # Whether hidden messages may be recalled, and their notes kept. Some players hide only to save room.
    recall_hidden: bool = False
    # At most this many hits, in at most this share of the budget and this many tokens.
    k: int = Field(default=80, ge=0, le=200)
    share: float = Field(default=0.2, ge=0, le=1)
    max_tokens: int = Field(default=1000, ge=0)
    # If set, the history makes room for only this share, and the rest comes from what its cut leaves unused.
    reserved_share: float | None = Field(default=None, ge=0, le=1)
    # A hit with a lower score is left out, even if there is room.
    min_score: float = Field(default=0.0, ge=0, le=1)
    # How far back the messages that say what to recall may lie.
    query_messages: int = Field(default=6, ge=1, le=20)
    mode: Literal["hybrid", "bm25", "vector"] = "hybrid"
    rerank: bool = False
    # The share of the budget that ``facts`` may take, and whether each prints with its date.
    facts_share: float = Field(default=0.1, ge=0, le=1)
    facts_dated: bool = False

    def facts_tokens(self, budget: int) -> int:
        return int(budget * self.facts_share)

    def recall_tokens(self, budget: int) -> int:
        return min(int(budget * self.share), self.max_tokens) if self.recall and self.k else 0

    def reserved_recall_tokens(self, budget: int) -> int:
        return min(
            self.recall_tokens(budget),
            int(budget * (1 if self.reserved_share is None else self.reserved_share)),
        )

    def reserve(self, budget: int) -> int:
        """The tokens that the history leaves free for what is said about the rest of the story."""
        return self.reserved_recall_tokens(budget) + self.summary_tokens(budget)


class TriageRule(BaseModel):
    """The first rule whose ``match`` is found in the input decides its route."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    match: str = Field(min_length=1)
    route: Literal["routine", "event", "chat"] = "routine"
    ops: list[dict[str, Any]] = []
    # What a template sees as ``route.rule``, the type of the event, and a choice that a model may make.
    name: str | None = Field(default=None, min_length=1, max_length=60)
    description: str | None = None
    # Dotted paths of the state that the next prompt shows.
    show: list[str] = []

    @property
    def pattern(self) -> regex.JsRegex:
        """``/pattern/flags`` as in lore keys; a bare pattern ignores case."""
        bare = self.match.removeprefix("(?i)").replace("(?P<", "(?<")
        return regex.parse(self.match) or regex.compile(bare, "i")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.name in ROUTES:
            raise ValueError(f"name: {self.name!r} is the name of a route; give it as 'route'")
        try:
            self.pattern  # noqa: B018
        except AssetError as error:
            raise ValueError(f"match: {error.cause}") from None
        try:
            for path in self.show:
                parse_path(path)
        except StateError as error:
            raise ValueError(f"show: {error}") from None
        return self


def _as_pair(given: object) -> object:
    """SillyTavern's reasoning templates have a prefix and a suffix."""
    return (given.get("prefix"), given.get("suffix")) if isinstance(given, Mapping) else given


_Mark = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
_Marks = Annotated[tuple[_Mark, _Mark], BeforeValidator(_as_pair)]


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
    # Pairs of marks around reasoning, beyond the known ones.
    reasoning: Annotated[tuple[_Marks, ...], Field(max_length=20)] = ()
    # What ``to_text`` uses when it is given no other.
    layout: InstructTemplate | None = None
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
    return preset.model_dump(warnings=False, exclude=None if preset.layout else {"layout"})


def restore_preset(stored: Mapping[str, Any]) -> Preset:
    return Preset(**stored)
