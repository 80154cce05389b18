"""One setting bounds every cache."""

import ast
import gc
import json
import random
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from threading import Event, get_ident

import pytest

import punchcard
from punchcard._base.cache import SHARES
from punchcard._memory.search import index
from punchcard._memory.search.table import Table
from punchcard._story.sql import embeddings
from punchcard.errors import UsageError
from tests.memory.stories import WordCounts

MB = 2**20
PRESET = {"extends": "roleplay", "memory": {"consolidate": False}}
OTHER_CACHES = {"cache", "lru_cache", "cachebox"}
# Where another kind of cache is allowed, and why it cannot grow with what is played.
APART = {
    "_base/cache.py": {"cachebox": "the cache itself"},
    "_lang/jinja/compiler.py": {"environment_for": "one for each syntax"},
    "_memory/entry.py": {"_stored": "one for each class"},
    "_memory/models.py": {"_model": "models", "_onnx_encoder": "models"},
    "_memory/rules/cues.py": dict.fromkeys(("_is_figure", "_subject"), "8,192 words, each cut short"),
    "_memory/search/corpus.py": {"of_rows": "lasts for one call"},
    "_memory/search/terms.py": {"_stem": "50,000 words, each cut short"},
    "_turn/save_import.py": {"_adapter": "one for each class"},
    "server/workbench/tree.py": {"list_rows": "lasts for one call"},
    "server/keys.py": {"cachebox": "a fixed number of hashes"},
}


def other_caches(tree):
    """By the name of the function. One that takes no argument holds a single value."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom) and "cachebox" in ast.unparse(node):
            yield "cachebox"
        elif isinstance(node, ast.FunctionDef) and ast.unparse(node.args):
            calls = [each.func for each in ast.walk(node) if isinstance(each, ast.Call)]
            names = {ast.unparse(each).partition("(")[0] for each in (*node.decorator_list, *calls)}
            if OTHER_CACHES & {name.removeprefix("functools.") for name in names}:
                yield node.name


def test_no_cache_stands_outside_the_budget():
    root = Path(punchcard.__file__).parent
    found = {
        file.relative_to(root).as_posix(): names
        for file in root.rglob("*.py")
        if (names := set(other_caches(ast.parse(file.read_text(encoding="utf-8")))))
    }
    assert found == {file: set(names) for file, names in APART.items()}


def chat(length, seed=0, first="Hello."):
    dice = random.Random(seed)
    texts = [first, *(" ".join(f"w{dice.randrange(10**4)}" for _ in range(30)) for _ in range(length - 1))]
    return "\n".join(json.dumps({"name": "Ann", "mes": text}) for text in texts).encode()


def settle(runtime):
    runtime._engine.search._worker.wait()
    runtime._engine.store.keyframes.wait()


def bytes_held(file):
    """After enough stories to fill every share, and after 24 more. Each has a heavy last turn."""
    with punchcard.open(file, embedder=None, cache_bytes=MB) as runtime:
        assert sum(share.capacity for share in SHARES) == MB
        cards = ({"name": "Ann", "description": f"Number {n}."} for n in range(62))
        stories = [runtime.import_chat(chat(20), card, preset=PRESET) for card in cards]

        def held_after(some):
            for story in some:
                story.append("user", f"What of w17, {story.id}?", meta=story.id * 2000)
                assert story.id in story.render(budget=1500).text
            settle(runtime)
            gc.collect()
            return tracemalloc.get_traced_memory()[0]

        held_after(stories[:2])
        tracemalloc.start()
        return held_after(stories[2:38]), held_after(stories[38:])


def test_memory_stops_growing_with_the_number_of_stories(tmp_path):
    # The budget and the interpreter's own tables belong to the process, and other tests have used this one.
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        few, many = process.submit(bytes_held, tmp_path / "story.db").result()
    assert many < MB and many - few < MB / 8


@pytest.mark.parametrize("wrong", [0, 512, 1e9, "1 GB", None, True])
def test_a_wrong_setting_is_refused(wrong):
    with pytest.raises(UsageError, match="cache_bytes"):
        punchcard.open(cache_bytes=wrong)


@pytest.fixture
def indexed(monkeypatch):
    """The texts that were analysed for an index."""
    add, texts = Table.add, []
    monkeypatch.setattr(Table, "add", lambda table, passages: (texts.extend(passages), add(table, passages)))
    return texts


def test_a_story_that_left_memory_is_not_indexed_again(tmp_path, indexed):
    with punchcard.open(tmp_path / "story.db", embedder=None) as runtime:
        story = runtime.import_chat(chat(100, first="The zanzibar lantern."), {"name": "Ann"}, preset=PRESET)
        for number in range(24):
            indexed.clear()
            story.append("user", f"Where is the zanzibar lamp, number {number}?")
            assert "zanzibar lantern" in story.render(budget=1500).text
            assert len(indexed) <= 8 or not number
            settle(runtime)
            story.close()


def test_a_prompt_leaves_a_long_backlog_to_the_background_and_recalls_nothing_undone(
    runtime, indexed, monkeypatch
):
    monkeypatch.setattr(index, "_LONGEST_BACKLOG", 20)
    story = runtime.import_chat(
        chat(40) + b"\n" + chat(60, first="The zanzibar lantern."), {"name": "Ann"}, preset=PRESET
    )
    undone = story.memory.add("The zanzibar quokka.", importance=0.1)
    for number in range(30):
        story.memory.add(f"Note {number}.")
    story.memory.forget(undone.id)
    story.append("user", "What of zanzibar?")
    go_on = Event()
    runtime._engine.search._worker.submit("hold", go_on.wait)
    try:
        assert "quokka" not in story.render(budget=1500).text
        assert len(indexed) <= 16
    finally:
        go_on.set()
    settle(runtime)
    text = story.render(budget=1500).text
    assert "zanzibar lantern" in text and "quokka" not in text


def test_a_prompt_leaves_a_long_storys_vectors_to_the_background(tmp_path, monkeypatch):
    embedder = WordCounts()
    with punchcard.open(tmp_path / "story.db", embedder=embedder) as runtime:
        runtime.memory.add("Zanzibar is far.")
        story = runtime.import_chat(chat(100, first="The zanzibar lantern."), {"name": "Ann"}, preset=PRESET)
        story.append("user", "What of zanzibar?")
        story.memory.reindex()
        whole = story.render(budget=1500).text
        settle(runtime)
        runtime._engine.search.release(story._timeline.row)
        gc.collect()
        monkeypatch.setattr(index, "_MOST_RESTORED_FOR_A_PROMPT", 20)
        pages, readers = embeddings.pages, []
        monkeypatch.setattr(embeddings, "pages", lambda *given: readers.append(get_ident()) or pages(*given))
        embedder.texts.clear()
        assert "zanzibar lantern" in story.render(budget=1500).text and not embedder.texts
        settle(runtime)
        assert story.render(budget=1500).text == whole and embedder.texts
        assert len(readers) == 1 and get_ident() not in readers
