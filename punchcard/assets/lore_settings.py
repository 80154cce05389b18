"""A preset's ``lore:`` mapping."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

MAX_SCAN_DEPTH = 1_000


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
