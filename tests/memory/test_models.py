"""Search by meaning without torch."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import punchcard
from punchcard import UsageError
from punchcard._memory import models
from tests.memory.stories import found, need, new_story

SMALL = "Xenova/all-MiniLM-L6-v2"
TEXTS = ("Her puppy is ill", "The tax is due", "It snowed all week")


@pytest.fixture(autouse=True)
def onnxruntime():
    need("onnxruntime")


def filled(runtime):
    story = new_story(runtime, id="tale")
    for text in TEXTS:
        story.memory.add(text)
    return story


def test_the_default_model_finds_across_languages_without_torch():
    script = f"""
import sys
sys.modules["torch"] = sys.modules["sentence_transformers"] = None
import punchcard
with punchcard.open() as runtime:
    for text in {TEXTS}:
        runtime.memory.add(text)
    for query in ("生病的小狗", "Steuern zahlen", "снегопад"):
        print(runtime.memory.search(query)[0].content)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True, text=True)
    assert tuple(run.stdout.splitlines()) == TEXTS


def test_the_default_model_loads_in_a_process_that_has_built_a_graph_of_vectors():
    need("usearch")
    script = """
import sys, punchcard
from punchcard._memory.search import vectors
vectors.SCAN_ROWS = 1
with punchcard.open(embedder=lambda texts: [[1, len(text)] for text in texts]) as runtime:
    for number in range(20):
        runtime.memory.add("a" * number + " fact")
    runtime.memory.reindex()
assert "usearch" in sys.modules
with punchcard.open() as runtime:
    runtime.memory.add("Her puppy is ill")
    assert runtime.memory.search("sick dog")
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_onnx_model_comes_from_the_hub_or_from_a_folder(tmp_path):
    from huggingface_hub import hf_hub_download

    for file in ("onnx/model_quantized.onnx", "tokenizer.json"):
        shutil.copy(hf_hub_download(SMALL, file), tmp_path)
    for name in (f"{SMALL}/onnx/model_quantized.onnx", tmp_path / "model_quantized.onnx"):
        with punchcard.open(embedder=name) as runtime:
            assert found(filled(runtime), "sick dog")[0] == TEXTS[0]
    with (
        punchcard.open(embedder=tmp_path / "no.onnx") as runtime,
        pytest.raises(UsageError, match="no such file"),
    ):
        found(filled(runtime), "sick dog")


def test_the_int8_default_agrees_with_torch_and_replaces_its_vectors(tmp_path, monkeypatch):
    need("sentence_transformers")
    from numpy import frombuffer, int8
    from numpy.linalg import norm

    def stored():
        with closing(sqlite3.connect(tmp_path / "story.db")) as db:
            rows = db.execute("select model, vector from vectors order by digest").fetchall()
        vectors = [frombuffer(vector, int8).astype(float) for _, vector in rows]
        return {model for model, _ in rows}, [vector / norm(vector) for vector in vectors]

    with monkeypatch.context() as patch, punchcard.open(tmp_path / "story.db") as runtime:
        patch.setattr(models, "find_spec", lambda name: None if name == "onnxruntime" else name)
        assert found(filled(runtime), "sick dog")[0] == TEXTS[0]
    old_names, old = stored()
    with punchcard.open(tmp_path / "story.db") as runtime:
        assert found(runtime.session("tale"), "sick dog")[0] == TEXTS[0]
    names, new = stored()
    assert len(names) == len(old_names) == 1 and names != old_names
    assert min(ours @ theirs for ours, theirs in zip(new, old, strict=True)) > 0.98


def test_the_default_model_is_given_the_tokens_of_its_own_tokenizer():
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    theirs = Tokenizer.from_file(hf_hub_download(models.DEFAULT_EMBEDDER, "tokenizer.json"))
    theirs.no_padding()
    theirs.enable_truncation(128)
    texts = ["", " Her  puppy\nis ill. ", "渡船黎明出发。", "снегопад 🫠 ﬁ①", "ferry " * 300]

    assert list(map(models._default_tokenizer(), texts)) == [theirs.encode(text).ids for text in texts]
