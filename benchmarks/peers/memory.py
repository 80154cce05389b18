"""mem0 with a local store and no language model. Runs in its own environment."""

import os
import sys
from contextlib import redirect_stdout

from ..timing import timed
from .process import serve

_USER = "reader"


class Mem0:
    def start(self, folder, model, turns):
        os.environ["MEM0_TELEMETRY"] = "False"  # mem0 reads this as it is imported.
        self._memory = _open(folder, model)
        for turn in turns:
            text = f"{turn['speaker']}: {turn['text']}"
            self._memory.add(text, user_id=_USER, metadata={"turn": turn["id"]}, infer=False)

    def search(self, questions):
        def step(question):
            return self._memory.search(question, filters={"user_id": _USER}, top_k=10, threshold=0.0)

        found = []
        times = timed(step, questions, results=found)
        return times, [[hit["metadata"]["turn"] for hit in each["results"]] for each in found]

    def stop(self):
        self._memory.vector_store.client.close()


def _open(folder, model):
    from fastembed.sparse.bm25 import Bm25
    from mem0 import Memory
    from mem0.utils.spacy_models import get_nlp_lemma
    from spacy.lang.en.stop_words import STOP_WORDS

    # Without lemmas mem0 would carry on, and score lower.
    assert get_nlp_lemma() is not None, "the spaCy model en_core_web_sm is needed"
    vectors = {"path": f"{folder}/vectors", "embedding_model_dims": 384}
    memory = Memory.from_config(
        {
            "embedder": {
                "provider": "huggingface",
                "config": {"model": model, "model_kwargs": {"device": "cpu"}},
            },
            "vector_store": {"provider": "qdrant", "config": vectors},
            "llm": {"provider": "openai", "config": {"api_key": "unused"}},
            "history_db_path": f"{folder}/history.db",
        }
    )
    memory.llm = None
    # mem0's own encoder, given spaCy's stop words so that it needs no download.
    memory.vector_store._bm25_encoder = Bm25(
        "Qdrant/bm25", cache_dir=folder, specific_model_path=folder, stopwords=set(STOP_WORDS)
    )
    return memory


if __name__ == "__main__":
    answers = sys.stdout
    with redirect_stdout(sys.stderr):
        serve(Mem0(), sys.stdin, answers)
