"""Activation by meaning, for entries marked ``vectorized``."""

from collections.abc import Sequence
from heapq import nlargest
from itertools import islice

from ..assets.lore_settings import LoreSettings
from .host import LoreHost
from .shelves import Item


def closest(items: Sequence[Item], settings: LoreSettings, host: LoreHost) -> list[tuple[Item, float]] | None:
    """The entries nearest to the last messages, with their cosines; ``None`` without a model."""
    # Newest first, as a model cuts a long query at its end.
    query = "\n".join(text for _, text in islice(host.scan_messages(), settings.vector_depth)).strip()
    if not items or not query:
        return []
    with host.meter.paused():
        scores = host.similar(query, [item.body for item in items])
    if scores is None:
        return None
    near = [
        (item, float(score))
        for item, score in zip(items, scores, strict=True)
        if score >= settings.vector_threshold
    ]
    return nlargest(settings.vector_limit, near, key=lambda pair: pair[1])
