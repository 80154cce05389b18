import random
import re
import zlib
from importlib.util import find_spec

import numpy as np

from tests.postgres import missing

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
PRESET = {"extends": "roleplay", "memory": {"consolidate": False}}
ONLY_ANN = {"scope": "private", "owner": "Ann"}

_WORDS = "rain road hill barn cart goat loaf cloak field crow hedge gate lamp well boot stone".split()  # noqa: SIM905


def need(package):
    if find_spec(package) is None:
        missing(f"{package} is not installed")


def new_story(runtime, **options):
    options = {"user": "Kai", "greeting": None, "preset": PRESET, **options}
    return runtime.create_session([{"name": "Ann"}, {"name": "Bo"}], **options)


def chatter(session, count, *, seed=0, **options):
    """Messages about nothing."""
    rng = random.Random(seed)
    for number in range(count):
        session.append(("user", "assistant")[number % 2], " ".join(rng.choices(_WORDS, k=12)), **options)


def found(session, query, **options):
    return [hit.content for hit in session.memory.search(query, **options)]


class WordCounts:
    """An embedder that needs no model, and notes what it was given."""

    def __init__(self, size=64):
        self.size = size
        self.texts = []

    def __call__(self, texts):
        self.texts += texts
        vectors = np.zeros((len(texts), self.size))
        for vector, text in zip(vectors, texts, strict=True):
            for word in re.findall(r"\w+", text.lower()):
                vector[zlib.crc32(word.encode()) % self.size] += 1
        return vectors
