"""How likely a few sentences are to matter later, by a weight for each word and pair of words.

``python -m benchmarks.salience`` fits the weights, and writes salience.json.
"""

import json
from collections.abc import Iterable, Sequence
from functools import cache
from math import fsum, log
from pathlib import Path

from .text import CJK, Sentence, words

WEIGHTS_FILE = Path(__file__).with_name("salience.json")
_LONG = 24


def salience(sentences: Sequence[Sentence], kinds: Iterable[str]) -> float:
    """Log odds. ``kinds`` are the cues that they hold."""
    weights, (wording, scale, others) = _weights(), features(sentences, kinds)
    # Exact sums, as the order of a set differs from one process to the next.
    worded = fsum(filter(None, map(weights.get, wording)))
    return scale * worded + fsum([weights.get(name, 0) * value for name, value in others.items()])


def features(sentences: Sequence[Sentence], kinds: Iterable[str]) -> tuple[set[str], float, dict[str, float]]:
    """The wording, what each piece of it counts for, and the other signs."""
    wording: set[str] = set()
    length = 0.0
    for sentence in sentences:
        said = words(sentence.text)
        wording.update(said)
        if not sentence.text.isascii() and (characters := CJK.findall(sentence.text)):
            wording.update(characters)
            length += len(characters) * 0.6
        else:
            wording.update(map(" ".join, zip(("^", *said), said, strict=False)))
            length += len(said)
    others = {
        "#always": 1.0,
        "#length": log(1 + min(length, _LONG)) - 2,
        "#narration": float(all(each.is_narration for each in sentences)),
        "#question": float(sentences[-1].asks),
    }
    for kind in sorted(kinds):
        others[f"#{kind}"] = 0.15
    return wording, (length + 4) ** -0.5, others


@cache
def _weights() -> dict[str, float]:
    weights: dict[str, float] = json.loads(WEIGHTS_FILE.read_bytes())
    return weights
