"""The keys of a preset's ``memory`` mapping that steer consolidation."""

from pydantic import BaseModel, ConfigDict, Field

# The layers seldom hold more, so keeping more room free would only shorten the history.
_MOST_SUMMARY_TOKENS = 1500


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
