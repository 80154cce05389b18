import pytest

from punchcard import HOST, Change
from tests.secrets.stories import ANN, private, story
from tests.server.serving import serving

STATE = {
    "hp": 1,
    "vault": {"door": "oak", "code": private(4417)},
    "diary": {"$meta": {"access": ANN}, "page": 4417},
    "bag": {"$value": [private(4417), "rope", "lamp"]},
    "notes": {"$meta": {"template": {"$meta": {"access": ANN}}}},
}


def op(name, path, **members):
    return {"op": name, "path": path, **{key.rstrip("_"): value for key, value in members.items()}}


@pytest.mark.parametrize(
    ("ops", "known"),
    [
        ([op("replace", "/vault/code", value=44170)], []),
        ([op("replace", "/diary/page", value=44170), op("remove", "/diary")], []),
        ([op("remove", "/vault")], [Change("remove", "/vault", {"door": "oak"}, None)]),
        ([op("copy", "/a", from_="/vault")], [Change("add", "/a", None, {"door": "oak"})]),
        ([op("copy", "/a", from_="/diary/page"), op("remove", "/a")], []),
        ([op("add", "/notes/a", value={"n": 4417}), op("remove", "/notes/a")], []),
        ([op("add", "/a", value=4417), op("add", "/a/$meta/access", value=ANN)], []),
        ([op("remove", "/bag/0")], []),
        ([op("remove", "/bag/1")], [Change("replace", "/bag", ["rope", "lamp"], ["lamp"])]),
        (
            [op("increment", "/hp", value=1), op("remove", "/diary"), op("increment", "/hp", value=1)],
            [Change("replace", "/hp", 1, 2), Change("replace", "/hp", 2, 3)],
        ),
    ],
)
def test_an_actor_is_told_only_the_changes_that_it_can_see(runtime, ops, known):
    session = story(runtime, state=STATE)
    turn = session.apply(ops, force=True)
    session.apply([op("replace", "", value={})], force=True)
    assert session.changes(turn.id, actor="Bo") == known
    assert session.changes(turn.id, actor="Ann") == session.changes(turn.id, actor=HOST) == turn.changes


def test_the_reason_of_a_private_reply_is_as_private(runtime):
    session = story(runtime, state=STATE)
    turn = session.append("assistant", "Hm. _.add('hp', 1);//the poison", access=ANN)
    assert session.changes(turn.id, actor="Bo") == [Change("replace", "/hp", 1, 2)]
    assert session.changes(turn.id, actor="Ann") == [Change("replace", "/hp", 1, 2, "the poison")]


def test_a_patch_is_as_secret_as_what_it_patches(runtime):
    entries = [{"comment": "plot", "extensions": {"access": ANN}}, {"comment": "inn"}]
    session = story(runtime, *entries, state={"character": {"plan": private("")}})
    patches = {"lore.plot.content": "4417", "character.plan": "4417", "lore.inn.content": "Warm."}
    turn = session.patch(patches | {"cast.Bo.scenario": "Dawn."})
    assert [each.new for each in session.changes(turn.id, actor="Bo")] == ["Warm.", "Dawn."]
    assert session.changes(turn.id, actor="Ann") == turn.changes


def test_the_route_gives_an_actor_nothing_else_of_a_turn_that_it_may_not_know(runtime):
    session = story(runtime, id="s", state={"hp": 1, "code": private(0)})
    session.append("assistant", "Ivy. _.set('hp', 2);//ivy\n_.set('ivy', 1);", access=ANN, meta="ivy")
    session.append("assistant", "<think>Ivy.</think>Hm. _.set('code', 4417); _.set('code.ivy', 1);")
    session.append("assistant", "Ivy. _.set('hp', 3);", hidden=True)
    session.apply([op("add", "/code", value="ivy")])
    with serving(runtime) as client:
        bo, ann, host = (client.get(f"/v1/sessions/s/changes?actor={who}") for who in ("Bo", "Ann", "@host"))
        assert host.json() == client.get("/v1/sessions/s/changes").json()
    assert "ivy" not in bo.text.lower() and "4417" not in bo.text
    assert [(each["text"], len(each["changes"])) for each in bo.json()["items"]] == [
        (None, 0),
        (None, 1),
        ("Hm.", 0),
        (None, 1),
    ]
    assert [len(each["rejected"]) for each in ann.json()["items"]] == [0, 0, 1, 1]
