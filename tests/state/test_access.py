import pytest

from tests.state.playing import ANN, BO, codes, op, private, refusal, reply, shown


@pytest.fixture
def session(runtime):
    room = {"lamp": 1, "code": private("Ann", 4417), "shelf": ["cup", private("Ann", "locket"), "jar"]}
    return runtime.create_session([ANN, BO], state={"room": room})


def test_a_hidden_node_does_not_exist(session):
    room = session.punchcards(actor="Bo").state.room
    assert room.to_prompt() == {"lamp": 1, "shelf": ["cup", "jar"]}
    assert (len(room), len(room.shelf), room.shelf[1]) == (2, 2, "jar")
    assert shown(session, "Ann")["room"]["code"] == 4417


@pytest.mark.parametrize(
    "command",
    [
        "_.set('room.@', 1)",
        "_.add('room.@', 1)",
        "_.remove('room.@')",
        "_.set('room.@.x', 1)",
        "_.set('room.@[1]', 1)",
    ],
)
def test_a_hidden_node_is_refused_like_a_missing_one(session, command):
    [hidden], [missing] = (
        reply(session, command.replace("@", key), "Bo").rejected for key in ("code", "nope")
    )
    assert hidden.code == "path_not_found"
    assert hidden.message.replace("code", "nope") == missing.message


def test_a_hidden_node_cannot_be_overwritten(session):
    commands = "_.insert('room', 'code', 1); _.assign('room', {code: 1}); _.set('room', {code: 1});"
    assert (
        codes(reply(session, commands + "_.remove('room.shelf', 'locket');", "Bo")) == ["path_not_found"] * 4
    )


def test_indexes_count_what_the_speaker_sees(session):
    turn = reply(session, "_.set('room.shelf[1]', 'jug'); _.set('room.shelf[2]', 'x');", "Bo")
    assert shown(session)["room"]["shelf"] == ["cup", "locket", "jug"]
    assert "2 items" in turn.rejected[0].message


def test_writing_an_ancestor_neither_drops_nor_tells_a_secret(session):
    turn = reply(session, "_.set('room', {shelf: ['pot']});", "Bo")
    assert shown(session) == {"room": {"shelf": ["pot", "locket"], "code": 4417}}
    assert "4417" not in repr(turn.changes) and "locket" not in repr(turn.changes)


def test_repeating_ones_own_secret_keeps_it_secret(session):
    reply(session, "_.set('room', {code: 1, shelf: ['locket', 'pot']});", "Ann")
    assert shown(session, "Bo") == {"room": {"shelf": ["pot"]}}


def test_a_broken_rule_does_not_name_a_hidden_node(runtime):
    secret = private("Ann", 1)
    secret["$meta"]["necessary"] = "self"
    session = runtime.create_session([ANN, BO], state={"room": {"locket": secret}})
    [rejection] = reply(session, "_.remove('room');", "Bo").rejected
    assert rejection.code == "necessary" and "locket" not in rejection.message


def test_access_travels_with_move_and_copy(runtime):
    session = runtime.create_session([ANN, BO], state={"safe": private("Ann", {"code": 4417}), "note": ""})
    session.apply([op("copy", "/note", source="/safe/code"), op("move", "/box", source="/safe")])
    assert shown(session, "Bo") == {}
    assert shown(session, "Ann") == {"note": 4417, "box": {"code": 4417}}


def test_access_holds_in_the_patches(runtime):
    session = runtime.create_session([ANN, BO], state={"code": private("Ann", 4417)})
    session.apply(
        [op("copy", f"/character/{path}", source="/code") for path in ("extensions/code", "tags/-")]
    )
    session.apply([op("increment", "/character/extensions/code", 1), op("add", "/character/tags/0", "old")])
    session.patch({"character.extensions": {"code": 4419}})
    ann, bo = (str(session.punchcards(actor=actor).characters["Ann"].to_display()) for actor in ("Ann", "Bo"))
    assert "4417" in ann and "4419" in ann and "441" not in bo


def test_a_hidden_card_node_leaves_the_card(runtime):
    session = runtime.create_session([ANN, BO], state={"character": private("Ann", {"plan": "Leave."})})
    session.patch({"character.plan": "Stay.", "character.scenario": "Dawn."})
    seen = session.punchcards(actor="Bo").characters["Ann"].to_display()
    assert (seen["name"], seen["scenario"], "plan" in seen) == ("Ann", "Dawn.", False)


def test_a_bad_access_is_refused(runtime):
    state = {"$meta": {"access": {"scope": "secret"}}}
    assert refusal(runtime.create_session, ANN, state={"a": state}).code == "invalid_state"
    assert (
        refusal(runtime.create_session(ANN).apply, [op("add", "/a", state)], force=True).code
        == "invalid_value"
    )
