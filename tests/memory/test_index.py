import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Lock
from types import SimpleNamespace

import numpy as np
import pytest

import punchcard
from punchcard._memory import models
from punchcard._memory.models import Embedder
from punchcard._memory.search import corpus, vectors
from punchcard._memory.search import service as search
from tests.memory.stories import ONLY_ANN, WordCounts, chatter, found, need, new_story

NEEDLE = "The zanzibar lantern is green."


def index_files(folder):
    return sorted(file for file in folder.glob("*.index/**/*") if file.is_file() and file.stat().st_size)


@pytest.fixture(scope="module")
def indexed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("indexed")
    with punchcard.open(folder / "story.db", embedder=WordCounts()) as runtime:
        story = new_story(runtime, id="tale")
        story.append("user", NEEDLE)
        chatter(story, 600)
        story.memory.reindex()
    return folder


@pytest.fixture
def saved(indexed, tmp_path):
    shutil.copytree(indexed, tmp_path, dirs_exist_ok=True)
    return tmp_path / "story.db"


def test_an_append_embeds_and_commits_nothing_yet_the_next_search_sees_it(saved):
    embedder = WordCounts()
    with punchcard.open(saved, embedder=embedder) as runtime:
        story = runtime.session("tale")
        assert found(story, "zanzibar")[0] == NEEDLE
        before = len(embedder.texts), [(file, file.read_bytes()) for file in index_files(saved.parent)]
        story.append("user", "A quokka!")
        assert before == (
            len(embedder.texts),
            [(file, file.read_bytes()) for file in index_files(saved.parent)],
        )
        for mode in ("bm25", "vector", "hybrid"):
            assert found(story, "quokka", mode=mode)[0] == "A quokka!"


def test_vectors_are_kept_by_content_and_model(saved, caplog):
    caplog.set_level("INFO", "punchcard")
    same, other = WordCounts(), WordCounts(size=128)
    with punchcard.open(saved, embedder=same) as runtime:
        story = runtime.session("tale")
        story.edit(next(story.history()).id, "The zanzibar lantern is red.")
        assert found(story, "zanzibar")[0] == "The zanzibar lantern is red."
    assert len(same.texts) < 5
    assert "Embedding" not in caplog.text
    with punchcard.open(saved, embedder=other) as runtime:
        assert "zanzibar" in found(runtime.session("tale"), "zanzibar lantern", mode="vector")[0]
    assert len(other.texts) > 600
    assert "Embedding messages" in caplog.text


DAMAGE = {
    "lost": lambda file: file.unlink(),
    "cut": lambda file: file.write_bytes(file.read_bytes()[: file.stat().st_size // 2]),
    "scrambled": lambda file: file.write_bytes(random.Random(0).randbytes(file.stat().st_size)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_to_any_file_of_the_index_is_repaired(saved, damage):
    for number in range(len(index_files(saved.parent))):
        files = index_files(saved.parent)
        DAMAGE[damage](files[number % len(files)])
        with punchcard.open(saved, embedder=None) as runtime:
            assert found(runtime.session("tale"), "zanzibar")[0] == NEEDLE
            runtime.session("tale").memory.reindex()


def test_a_saved_index_is_used_and_a_rebuild_is_logged(saved, monkeypatch, capsys, caplog):
    caplog.set_level("INFO", "punchcard")
    monkeypatch.setattr(corpus, "_LOG_FROM", 500)
    with punchcard.open(saved, embedder=None) as runtime:
        memory = runtime.session("tale").memory
        before = memory.search("zanzibar goat")
        assert "Indexing" not in caplog.text
        memory.reindex(rebuild=True)
        assert "Indexing messages" in caplog.text and "Embedding" not in caplog.text
        assert memory.search("zanzibar goat") == before


def test_an_index_from_after_a_restored_backup_is_not_believed(saved):
    backup = saved.read_bytes()
    for word, seed in (("walrus", 1), ("narwhal", 2)):
        saved.write_bytes(backup)
        with punchcard.open(saved, embedder=None) as runtime:
            story = runtime.session("tale")
            story.append("user", word)
            chatter(story, 520, seed=seed)
            story.memory.reindex()
            assert found(story, word)[0] == word
            assert (found(story, "walrus") == []) == (word == "narwhal")


def test_an_index_that_cannot_be_written_stays_in_memory(saved, caplog):
    shutil.rmtree(f"{saved}.index")
    saved.with_name("story.db.index").write_text("in the way")
    with punchcard.open(saved, embedder=None) as runtime:
        runtime.session("tale").memory.reindex()
        assert found(runtime.session("tale"), "zanzibar")[0] == NEEDLE
    assert "stays in memory" in caplog.text


OTHER_PROCESS = """
import sys, punchcard
with punchcard.open(sys.argv[1], embedder=None) as runtime:
    story = runtime.session("tale")
    for number in range(530):
        story.append("user", f"theirs{number}")
    story.memory.reindex()
    assert story.memory.search("theirs7")[0].content == "theirs7"
"""


def test_two_processes_write_and_search_one_store(saved):
    with punchcard.open(saved, embedder=None) as runtime:
        story = runtime.session("tale")
        with subprocess.Popen([sys.executable, "-c", OTHER_PROCESS, saved]) as other:
            for number in range(530):
                story.append("user", f"ours{number}")
                if number % 50 == 0:
                    assert found(story, f"ours{number}")[0] == f"ours{number}"
        assert other.returncode == 0
        story.memory.reindex()
        words = ["theirs0", "theirs529", "ours0", "ours529"]
        assert [found(story, word)[0] for word in words] == words
    with punchcard.open(saved, embedder=None) as runtime:
        assert [found(runtime.session("tale"), word)[0] for word in words] == words


def test_threads_each_find_their_own_write(store):
    with punchcard.open(store, embedder=WordCounts()) as runtime:
        story = new_story(runtime)

        def write_and_find(number):
            story.append("user", f"word{number}")
            story.memory.add(f"note{number}")
            return {f"word{number}", f"note{number}"} <= set(found(story, f"word{number} note{number}", k=30))

        with ThreadPoolExecutor(4) as threads:
            assert all(threads.map(write_and_find, range(40)))


def test_a_deleted_session_leaves_no_word_and_no_vector(saved):
    with punchcard.open(saved, embedder=WordCounts()) as runtime:
        assert any(b"zanzibar" in file.read_bytes() for file in index_files(saved.parent))
        found(runtime.session("tale"), "zanzibar")
        runtime.delete_session("tale")
        assert index_files(saved.parent) == []
    assert b"zanzibar" not in saved.read_bytes()
    assert b"function:" not in saved.read_bytes()


def test_the_index_of_a_session_that_was_deleted_elsewhere_is_swept_away(indexed, saved, monkeypatch):
    monkeypatch.setattr(search, "_SWEEP_SECONDS", 0)
    with punchcard.open(saved, embedder=None) as runtime:
        found(runtime.session("tale"), "zanzibar")
        runtime._engine.search._worker.wait()
        runtime.delete_session("tale")
        shutil.copytree(indexed / "story.db.index", f"{saved}.index", dirs_exist_ok=True)
        found(new_story(runtime), "anything")
    assert index_files(saved.parent) == []


@pytest.mark.parametrize(
    ("name", "own", "sent"),
    [
        ("intfloat/e5-small-v2", {}, {"query: oak", "passage: An oak."}),
        ("some/e5-tuned", {"query": "Q: "}, {"Q: oak", "An oak."}),
        ("some/base5", {}, {"oak", "An oak."}),
    ],
)
def test_a_model_is_given_the_prefixes_that_it_was_trained_with(monkeypatch, name, own, sent):
    embedder = WordCounts()

    def encode(texts, prompt, **options):
        return embedder([prompt + text for text in texts])

    model = SimpleNamespace(training=True, prompts=own, encode=encode)
    monkeypatch.setattr(models, "_model", lambda kind, name: (model, Lock()))
    with punchcard.open(embedder=name) as runtime:
        runtime.memory.add("An oak.")
        runtime.memory.search("oak")
    assert set(embedder.texts) == sent


def test_a_crowd_of_hidden_matches_takes_no_place(saved):
    with punchcard.open(saved, embedder=None) as runtime:
        story = runtime.session("tale")
        for _ in range(520):
            story.append("user", "zanzibar zanzibar", access=ONLY_ANN)
        story.memory.reindex()
        assert found(story, "zanzibar", actor="Bo")[0] == NEEDLE


def test_the_graph_finds_what_a_scan_finds_for_each_reader_and_after_reopening(tmp_path, monkeypatch):
    need("usearch")
    rng = np.random.default_rng(0)
    points = rng.normal(size=(1_250, 12)) @ rng.normal(size=(12, 64))

    def embed(texts):
        return [points[int(text) if text.isdigit() else 0] for text in texts]

    def nearest(runtime):
        memory = runtime.session("tale").memory
        asks = [(str(query), actor) for query in range(1_200, 1_225) for actor in ("Ann", "Bo")]
        return [{hit.id for hit in memory.search(query, actor=actor, mode="vector")} for query, actor in asks]

    with punchcard.open(tmp_path / "story.db", embedder=embed) as runtime:
        story = new_story(runtime, id="tale")
        for number in range(1_200):
            story.memory.add(str(number), decay_rate=1, access=ONLY_ANN if number % 2 else None)
        exact = nearest(runtime)
        monkeypatch.setattr(vectors, "SCAN_ROWS", 400)
        story.memory.reindex()
        runs = [nearest(runtime)]
    (graph,) = tmp_path.glob("*.index/*/*.usearch")
    for _ in ("whole", "cut"):
        with punchcard.open(tmp_path / "story.db", embedder=embed) as runtime:
            runs.append(nearest(runtime))
        DAMAGE["cut"](graph)
    for run in runs:
        assert np.mean([len(ours & theirs) / 10 for ours, theirs in zip(run, exact, strict=True)]) >= 0.95


def test_only_so_many_indexes_stay_in_memory(runtime, monkeypatch):
    monkeypatch.setattr(search.INDEXES, "capacity", 2**20)
    for _ in range(200):
        story = new_story(runtime)
        story.append("user", "The mill stands.")
        assert found(story, "mill")
    indexes = list(runtime._engine.search._open.values())
    assert 2**19 < sum(index.weight for index in indexes) <= 2**20


def test_a_text_embedded_alone_or_in_a_batch_has_one_vector():
    embedder = Embedder("sentence-transformers/all-MiniLM-L6-v2")
    embedder.load()
    in_a_batch = embedder.embed(["The ferry leaves at dawn.", "No."], "query")[0]
    assert abs(embedder.embed(["The ferry leaves at dawn."], "query")[0] - in_a_batch).max() < 1e-5
