"""An embedder that leaves the model's time out, and can fill a long store."""

import random
import zlib

import numpy as np

from .workloads import Book, prose

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_SAMPLE = 384


class Rehearsed:
    """Gives the model's vector for a text that was rehearsed, and a synthetic one for any other.

    Synthetic vectors are random, with the mean and covariance of the model's vectors for such messages.
    """

    def __init__(self):
        from sentence_transformers import SentenceTransformer

        self._model = SentenceTransformer(MODEL, device="cpu")
        rng, book = random.Random(1), Book(5000)
        sample = self.real([prose(rng, 60, book.mentions(number)) for number in range(_SAMPLE)])
        self._mean = sample.mean(axis=0)
        self._spread = (sample - self._mean) / _SAMPLE**0.5
        self.unasked = {}

    def real(self, texts):
        return self._model.encode(texts, show_progress_bar=False)

    def rehearse(self, texts):
        """Each stays in ``unasked`` until its vector is taken."""
        self.unasked.update(zip(texts, self.real(texts), strict=True))

    def __call__(self, texts):
        return [self.unasked.pop(text) if text in self.unasked else self._synthetic(text) for text in texts]

    def _synthetic(self, text):
        weights = np.random.default_rng(zlib.crc32(text.encode())).standard_normal(_SAMPLE, dtype=np.float32)
        return self._mean + weights @ self._spread
