"""The harnesses of ``python -m fuzz``, on seeded inputs and on those that once found a fault."""

import json
from random import Random

import pytest

from fuzz.harnesses import HARNESSES, feed, open_runtime
from fuzz.mutation import mutate
from fuzz.seeds import seeds, words
from fuzz.stretch import stretched
from punchcard import AssetError
from punchcard._turn.save_format import BODIES

HUGE = {"budgetPriority": 10**400}
FOUND = [
    ("lorebook", json.dumps({"entries": [{"content": "A.", "order": 2**53 + 1, "groupWeight": 10**30}]})),
    ("book_file", json.dumps({"lorebookVersion": 5, "entries": [{"text": "A.", "contextConfig": HUGE}]})),
]


@pytest.fixture(scope="module")
def runtime():
    with open_runtime() as runtime:
        yield runtime


@pytest.mark.parametrize("name", HARNESSES)
def test_changed_input_is_taken_or_refused_with_an_error_of_ours(runtime, name):
    rng = Random(name)
    inputs = [mutate(rng.choice(seeds(name)), words(name), rng) for _ in range(30)]
    inputs += [stretched(name, number, 2_000) for number in range(3)]
    taken = [feed(name, runtime, data) for data in inputs]
    assert any(taken), "the harness no longer reaches past its parser"


@pytest.mark.parametrize(("name", "text"), FOUND)
def test_input_that_once_found_a_fault_no_longer_does(runtime, name, text):
    feed(name, runtime, text.encode())


@pytest.mark.parametrize("wrong", [None, {"a": {}}, [{}], -1, "text"])
def test_a_save_whose_items_or_routes_have_the_wrong_shape_is_refused_at_once(runtime, wrong):
    save = json.loads(seeds("save")[0])
    items = {item["kind"]: item for item in save["items"]}
    assert items.keys() <= BODIES.keys(), "a new kind of item needs its shape"
    routed = next(turn for turn in save["turns"] if "route" in turn)
    bodies = [(item, "body") for kind, item in items.items() if kind not in ("memory", "event", "alias")]
    fields = [(items["memory"]["body"], "created_at"), (items["event"]["body"], "at"), (routed, "route")]
    fields += [
        (item["body"], "type")
        for item in save["items"]
        if item["kind"] == "memory" and "type" in item["body"]
    ]
    for parent, key in bodies + fields:
        right, parent[key] = parent[key], wrong
        with pytest.raises(AssetError, match=r"(items|turns)\.\d+.*is damaged"):
            runtime.import_save(json.dumps(save).encode())
        parent[key] = right
