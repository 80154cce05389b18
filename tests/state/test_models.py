"""The lazy, path-copying state against eager models that copy everything."""

import json
from contextlib import suppress
from copy import deepcopy

import jsonpatch
from hypothesis import given
from hypothesis import strategies as st

import punchcard
from punchcard import _state as layer
from punchcard._access import narrowest_json
from punchcard._lang.reply import ParsedReply
from punchcard.limits import Limits
from tests.state.playing import ANN, canonical, op, printed, private, shown

KEYS = st.sampled_from(["a", "b", "0", "-", "x/~y"])
SCALARS = st.sampled_from([0, 1, 2.5, True, None, "s", "t"])
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=6
)
OBJECTS = st.dictionaries(KEYS, VALUES)


def pointer(keys):
    return "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in keys)


def paths(value, keys=()):
    yield keys
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from paths(value[key], (*keys, str(key)))


def draw_path(data, value):
    keys = data.draw(st.sampled_from(list(paths(value))))
    return (*keys, data.draw(KEYS)) if data.draw(st.integers(0, 2)) == 0 else keys


def draw_op(data, value, values=VALUES):
    name = data.draw(st.sampled_from(["add", "remove", "replace", "move", "copy", "test", "increment"]))
    return (
        name,
        draw_path(data, value),
        draw_path(data, value),
        data.draw(SCALARS if name == "increment" else values),
    )


def key_in(container, key):
    if isinstance(container, dict):
        return key
    if isinstance(container, list):
        return int(key)
    raise TypeError


def get(value, keys):
    for key in keys:
        value = value[key_in(value, key)]
    return value


def naive(tree, name, keys, source, value):
    """Raises where the op must be refused."""
    tree = deepcopy(tree)
    if name in ("move", "copy"):
        value = get(tree, source)
        if name == "move" and keys == source:
            return tree
        if name == "move" and keys[: len(source)] == source:
            raise ValueError
        return naive(
            naive(tree, "remove", source, (), None) if name == "move" else tree, "add", keys, (), value
        )
    old = None if name == "add" else get(tree, keys)
    if name == "test":
        return {True: tree}[canonical(old) == canonical(value)]
    if name == "increment":
        value = {True: old + value}[{type(old), type(value)} <= {int, float}]
    if not keys:
        return {True: value}[name != "remove" and isinstance(value, dict)]
    parent = get(tree, keys[:-1])
    if name == "remove":
        del parent[key_in(parent, keys[-1])]
    elif name == "add" and isinstance(parent, list):
        parent.insert(len(parent) if keys[-1] == "-" else range(len(parent) + 1)[int(keys[-1])], value)
    else:
        parent[key_in(parent, keys[-1])] = value
    return tree


def step(session, model, drawn, prefix=""):
    name, keys, source, value = drawn
    try:
        expected = naive(model, *drawn)
    except (LookupError, TypeError, ValueError):
        expected = None
    try:
        turn = session.apply([op(name, prefix + pointer(keys), value, source=prefix + pointer(source))])
    except punchcard.StateError:
        assert expected is None
        return model
    assert expected is not None
    logged = [
        {"op": change.op, "path": change.path.removeprefix(prefix), "value": change.new}
        for change in turn.changes
    ]
    logged = [
        each | {"op": "add"} if each["path"].endswith("/-") and each["op"] == "replace" else each
        for each in logged
    ]
    assert canonical(jsonpatch.apply_patch(model, deepcopy(logged))) == canonical(expected)
    return expected


@given(OBJECTS, st.data())
def test_ops_match_a_naive_model(runtime, model, data):
    session = runtime.create_session(ANN, state={"$meta": {"pairs": False}, **model})
    for _ in range(8):
        model = step(session, model, draw_op(data, model))
        assert canonical(shown(session)) == canonical(model)


def patch_naively(model, keys, value):
    model = parent = deepcopy(model)
    for key in keys[:-1]:
        parent = parent.setdefault(key, {}) if isinstance(parent, dict) else get(parent, [key])
    if value == {"$delete": True}:
        del parent[key_in(parent, keys[-1])]
    else:
        parent[key_in(parent, keys[-1])] = value
    return model


@given(OBJECTS, st.data())
def test_patches_and_captured_ops_read_like_edits_to_a_copy_of_the_card(runtime, fields, data):
    session = runtime.create_session({"name": "Ann", "extensions": {"x": fields}})
    model = printed(session, "character.extensions.x")
    for _ in range(8):
        drawn = _, keys, _, value = draw_op(data, model)
        if keys and data.draw(st.booleans()):
            model = step(session, model, drawn, "/character/extensions/x")
        elif keys:
            value = data.draw(st.sampled_from([value, {"$delete": True}]))
            before, refused = model, True
            with suppress(LookupError, TypeError, ValueError):
                model = patch_naively(model, keys, value)
            with suppress(punchcard.StateError):
                session.patch({"character.extensions.x" + "".join(f'["{key}"]' for key in keys): value})
                refused = False
            assert refused == (model is before)
        assert canonical(printed(session, "character.extensions.x")) == canonical(model)
    assert shown(session) == {}


def merged(lower, upper):
    if not (isinstance(lower, dict) and isinstance(upper, dict)):
        return upper
    return {**lower, **{key: merged(lower.get(key), child) for key, child in upper.items()}}


def resolved(node, chain=None):
    if isinstance(node, list):
        return [resolved(item) for item in node]
    if not isinstance(node, dict):
        return node
    if "template" not in node.get("$meta", {}) and chain is not None:
        node, chain = merged(chain, node), None
    template = node.get("$meta", {}).get("template")
    chain = None if template is None else merged(chain, template)
    return {key: resolved(child, chain) for key, child in node.items() if key != "$meta"}


def groups(inner):
    members = st.dictionaries(KEYS, inner, max_size=3)
    return members | st.builds(
        lambda own, template: {"$meta": {"template": template}, **own}, members, members
    )


@given(groups(st.recursive(VALUES, groups, max_leaves=6)))
def test_inheritance_matches_an_eager_merge(runtime, tree):
    session = runtime.create_session(ANN, state={"$meta": {"pairs": False}, "top": tree})
    assert json.dumps(shown(session)["top"]) == json.dumps(resolved(tree))


RULED = {
    "character": {"a": [1, "One"], "tags": ["x", "y", "z"], "extensions": {"b": private("Bo", 1)}},
    "a": {
        "$meta": {"template": {"a": [1, "One"], "b": [[{"a": 1}], "Bag"], "0": {"a": 1}}},
        "a": {},
        "b": {"$meta": {"template": {"-": 2}}, "a": {"a": 5}},
    },
    "b": {"$value": [{}, private("Bo", 2)], "$meta": {"template": {"a": 1}, "extensible": False}},
    "law": {"tax": {"$value": 7, "$meta": {"updatable": False, "necessary": "self"}}},
}


@given(st.data())
def test_stock_jsonpatch_replays_the_oplog_to_the_same_bytes(data):
    scope = layer.Scope(
        {"Ann": ANN},
        "Ann",
        "Kai",
        {},
        {}.get,
        lambda access: False,
        lambda access: None,
        narrowest_json,
        Limits(),
    )
    story = layer.StoryData(layer.initial_state([], RULED, scope)[0], layer.NO_PATCHES)
    for _ in range(6):
        before, state = json.dumps([story.tree, story.patches]), layer.display(layer.state_node(story, None))
        state["character"] = layer.display(layer.entity_node(story, scope, "Ann"))
        drawn = [draw_op(data, state) for _ in range(data.draw(st.integers(1, 3)))]
        ops = [op(name, pointer(keys), value, source=pointer(source)) for name, keys, source, value in drawn]
        try:
            if data.draw(st.booleans()):
                outcome = layer.apply_reply(
                    story, ParsedReply(f"<JSONPatch>{json.dumps(ops)}</JSONPatch>", 1), scope
                )
            else:
                outcome = layer.apply_ops(story, ops, scope)
        except punchcard.StateError:
            outcome = layer.Outcome(story, [], [], [], [])
        assert json.dumps([story.tree, story.patches]) == before
        logs = json.loads(json.dumps([outcome.oplog, outcome.patch_oplog]))
        replayed = layer.replay(story, *logs)
        stock = [
            jsonpatch.apply_patch(start, log)
            for start, log in zip(json.loads(before), deepcopy(logs), strict=True)
        ]
        story = outcome.data
        assert (
            json.dumps(stock)
            == json.dumps([story.tree, story.patches])
            == json.dumps([replayed.tree, replayed.patches])
        )
        assert {entry["op"] for log in logs for entry in log} <= {"add", "remove", "replace"}
        assert layer.display(layer.state_node(story, None))["law"]["tax"] == 7
        if story.size is not None and not story.patches:
            assert story.size == len(list(paths(layer.display(layer.state_node(story, None)))))
