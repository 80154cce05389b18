import pytest

import punchcard
from punchcard.errors import AssetError, StateError
from tests.secrets.stories import ANN, CAST, book, private, state, story

BOTH = {"scope": "shared", "participants": ["Ann", "Bo"]}
PLOT = {"comment": "plot", "constant": True, "content": "Code 4417."}


def who_knows(session):
    return [actor for actor in ("Ann", "Bo") if "4417" in session.render(actor=actor).text]


def add(path, value):
    return {"op": "add", "path": path, "value": value}


@pytest.mark.parametrize(
    ("hiding", "later"),
    [
        (add("/vault/$meta/access", ANN), add("/vault/code", 4417)),
        (add("/vault/$meta/template", {"$meta": {"access": ANN}}), add("/vault/a", {"code": 4417})),
        (add("/vault/code", private(0)), add("/vault/code", 4417)),
        (add("/new", {"deep": {"$meta": {"access": ANN}}}), add("/new", {"deep": {"code": 4417}})),
        (add("/key/$meta/access", ANN), add("/key", 4417)),
        (add("/key/$meta/acess", ANN), add("/key", 4417)),
        ({"op": "copy", "from": "/diary/page", "path": "/vault/code"}, add("/vault/code", 4417)),
    ],
)
def test_a_batch_that_an_edit_rejects_still_hides_what_it_hid(runtime, caplog, hiding, later):
    session = story(runtime, state={"vault": {}, "diary": {"$meta": {"access": ANN}, "page": 1}})
    turn = session.append("assistant", "A key. _.insert('', 'key', 1);")
    session.apply([hiding, {"op": "test", "path": "/key", "value": 1}, add("/other", 1)], force=True)
    session.apply([later])
    session.edit(turn.id, "No key.")
    assert who_knows(session) == ["Ann"] and "other" not in state(session, "Ann")
    assert session.turn(session.head.parent).rejected
    assert "the access that it gave still holds" in caplog.text


def test_a_patch_that_an_edit_rejects_still_hides_what_it_hid(runtime):
    session = story(runtime, {**PLOT, "content": "Nothing."})
    turn = session.patch({"character.mood": "calm"})
    session.patch({"lore.plot.access": ANN, "character.mood": {"$delete": True}})
    session.patch({"lore.plot.content": "Code 4417."})
    session.delete(turn.id)
    assert who_knows(session) == ["Ann"]


@pytest.mark.parametrize("home", ["attached", "card", "patch", "removed"])
@pytest.mark.parametrize(
    "patches",
    [
        [{"lore.plot": PLOT}],
        [{"lore.plot": PLOT}, {"lore.plot": {**PLOT, "extensions": {"colour": "red"}}}],
        [{"lore.plot.extensions": {}, "lore.plot.constant": True, "lore.plot.content": "4417"}],
        [
            {
                "lore.plot.extensions": {"$delete": True},
                "lore.plot.constant": True,
                "lore.plot.content": "4417",
            }
        ],
        [{"lore.plot.constant": True, "lore.plot.content": "4417"}],
    ],
)
def test_a_patch_that_does_not_name_the_access_keeps_it(runtime, home, patches):
    entry = {**PLOT, "content": "Old.", "extensions": {"access": ANN}}
    cards = [{"name": "Ann", "character_book": {"entries": [entry] * (home == "card")}}, CAST[1]]
    session = story(runtime, *[entry] * (home in ("attached", "removed")), cards=cards)
    if home == "patch":
        session.patch({"lore.plot": entry})
    turns = list(map(session.patch, patches))
    if home == "removed":
        session.configure(lorebooks=[])
    assert who_knows(session) == ["Ann"]
    assert session.changes(turns[-1].id, actor="Bo") == []


@pytest.mark.parametrize(
    "patch",
    [
        {"lore.plot.extensions.access": {"$delete": True}},
        {"lore.plot.extensions.access": BOTH},
        {"lore.plot.access": {"scope": "global"}},
        {"lore.plot": {**PLOT, "extensions": {"access": BOTH}}},
    ],
)
def test_a_patch_that_names_the_access_changes_it(runtime, patch):
    session = story(runtime, {**PLOT, "extensions": {"access": ANN}})
    session.patch(patch)
    session.patch({"lore.plot.order": 5})
    assert who_knows(session) == ["Ann", "Bo"]


def test_what_a_secret_initvar_declares_has_its_access(runtime, caplog):
    def initvar(content, access=None):
        return {"comment": "[InitVar]", "disable": True, "content": content, "extensions": {"access": access}}

    bo = {"scope": "private", "owner": "Bo"}
    session = story(
        runtime,
        initvar("party: {hp: 1}"),
        initvar("party: {plan: ivy}\nvault: {code: 1}\nword: [moss, A password]", ANN),
        initvar("party: {debt: 3}", bo),
        state={"word": "fern"},
    )
    assert state(session, "Ann") == {"party": {"hp": 1, "plan": "ivy"}, "vault": {"code": 1}, "word": "fern"}
    assert state(session, "Bo") == {"party": {"hp": 1, "debt": 3}}
    assert "have its access" in caplog.text


@pytest.mark.parametrize("key", ["acess", "acces", "Accesss", "acsess", "access_", "visibility"])
def test_a_misspelt_access_still_guards_and_is_named(runtime, caplog, key):
    places = [{key: ANN}, {"extensions": {key: ANN}}, {"extension": {key: ANN}}]
    books = [*(book(PLOT | place) for place in places), book(PLOT) | {key: ANN}]
    for each in books:
        assert who_knows(runtime.create_session(CAST, lorebooks=[each])) == ["Ann"]
        if key != "access_":
            assert key in str(punchcard.load_lorebook(each).warnings)
    caplog.clear()
    assert who_knows(story(runtime, state={"code": {"$value": 4417, "$meta": {key: ANN}}})) == ["Ann"]
    assert f"$meta.{key}" in caplog.text
    assert "a card cannot be secret" in str(punchcard.load_card({"name": "Ann", key: ANN}).warnings)


@pytest.mark.parametrize("stray", [{"access": ANN}, {"meta": {"access": ANN}}, {"$Meta": {"access": ANN}}])
def test_an_access_outside_its_meta_still_guards_and_is_named(runtime, caplog, stray):
    session = story(runtime, state={"vault": {"code": 4417, **stray}, "door": {"access": "private"}})
    assert who_knows(session) == ["Ann"] and state(session, "Bo") == {"door": {"access": "private"}}
    assert "read as its parent's $meta.access" in caplog.text


def test_a_misspelt_access_that_cannot_be_read_is_refused(runtime):
    with pytest.raises(AssetError, match="access"):
        punchcard.load_lorebook(book(PLOT | {"acess": "private"}))
    with pytest.raises(StateError, match="acess"):
        story(runtime, PLOT).patch({"lore.plot.acess": ANN})


def test_another_programs_field_is_not_taken_for_an_access():
    fields = {"success": True, "accessory": "hat", "scope": "private", "vectors": {"scope": "global"}}
    loaded = punchcard.load_lorebook(book(PLOT | {"extensions": fields}))
    assert (dict(loaded.entries[0].extensions), loaded.warnings) == (fields, ())


@pytest.mark.parametrize("op", ["copy", "move"])
@pytest.mark.parametrize("source", ["/diary/page", "/diary/page/code"])
def test_a_node_that_leaves_its_ancestors_keeps_every_access(runtime, op, source):
    page = {"$meta": {"access": BOTH}, "code": 4417}
    session = story(runtime, state={"diary": {"$meta": {"access": ANN}, "page": page}})
    session.apply([{"op": op, "from": source, "path": "/out"}])
    assert who_knows(session) == ["Ann"]


def test_a_card_that_comes_first_keeps_the_access_of_the_cast(runtime):
    session = story(runtime, state={"cast": {"$meta": {"access": ANN}, "Bo": private({"code": 4417}, BOTH)}})
    session.configure(cards=CAST[::-1])
    assert "4417" in str(state(session, "Ann")) and state(session, "Bo") == {}


@pytest.mark.parametrize("undo", ["delete", "erase"])
@pytest.mark.parametrize(
    ("hiding", "later"),
    [
        (add("/vault/$meta/access", ANN), add("/vault/code", 4417)),
        (add("/vault/$meta/template", {"$meta": {"access": ANN}}), add("/vault/a", {"code": 4417})),
        (add("/vault/code", private(0)), add("/vault/code", 4417)),
        (add("/vault/code", private(0)), add("/vault", {"code": 4417})),
        (add("/list/0/$meta/access", ANN), {"op": "replace", "path": "/list/0", "value": 4417}),
        ({"op": "move", "from": "/diary/page", "path": "/out"}, add("/out", 4417)),
        ({"lore.plot.access": ANN}, {"lore.plot.content": "Code 4417."}),
        ({"lore.new": {"content": "?", "access": ANN}}, {"lore.new": {"constant": True, "content": "4417"}}),
    ],
)
def test_an_access_outlives_its_turn_where_a_later_turn_wrote_under_it(runtime, caplog, undo, hiding, later):
    initial = {"vault": {}, "list": [0], "diary": {"$meta": {"access": ANN}, "page": 1}}
    session = story(runtime, {**PLOT, "content": "Nothing."}, state=initial)
    first = session.append("user", "Hello.")
    turn = session.apply([hiding], force=True) if "op" in hiding else session.patch(hiding)
    session.apply([later]) if "op" in later else session.patch(later)
    assert who_knows(session) == ["Ann"]
    getattr(session, undo)(turn.id)
    assert who_knows(session) == ["Ann"] and "still holds" in caplog.text
    session.edit(first.id, "Good day.")
    assert who_knows(session) == ["Ann"]


@pytest.mark.parametrize("undo", ["delete", "erase"])
def test_an_access_that_no_later_turn_relied_on_goes_with_its_turn(runtime, undo):
    session = story(runtime, state={"code": 4417, "hp": 1})
    turn = session.apply([add("/code/$meta/access", ANN)], force=True)
    session.apply([add("/hp", 2)])
    getattr(session, undo)(turn.id)
    assert who_knows(session) == ["Ann", "Bo"]


def test_an_edit_that_removes_a_secret_node_does_not_publish_its_later_value(runtime):
    session = story(runtime, state={"code": private(0)})
    turn = session.append("assistant", "Hm.")
    session.apply([add("/code", 4417)])
    session.edit(turn.id, "Gone. _.remove('code');")
    assert who_knows(session) == ["Ann"]


@pytest.mark.parametrize(
    "op", [add("/code/$meta/acess", ANN), add("/code", {"$value": 4417, "$meta": {"acess": ANN}})]
)
def test_a_misspelt_access_in_a_forced_op_is_named(runtime, caplog, op):
    session = story(runtime, state={"code": 4417})
    session.apply([op, add("/code/$meta/updateable", False)], force=True)
    assert who_knows(session) == ["Ann"]
    assert "$meta.acess is not a field" in caplog.text and "did you mean 'updatable'" in caplog.text


def test_a_secret_entry_that_is_patched_whole_says_that_it_stays_secret(runtime, caplog):
    session = story(runtime, {**PLOT, "extensions": {"access": ANN}}, {"comment": "open"})
    session.patch({"lore.plot.order": 5, "lore.open": {"content": "Hm."}})
    assert not caplog.text
    session.patch({"lore.plot": PLOT})
    assert "lore.plot is replaced whole and names no access" in caplog.text


@pytest.mark.parametrize("path", ["lore.plot.acess", "lore.plot.extensions.acess"])
def test_a_patch_that_misspells_a_narrower_access_is_refused(runtime, path):
    with pytest.raises(StateError, match="acess"):
        story(runtime, {**PLOT, "extensions": {"access": BOTH}}).patch({path: ANN})


@pytest.mark.parametrize("op", [add("/vault/access", ANN), add("/vault", {"meta": {"access": ANN}})])
def test_an_access_that_a_forced_op_puts_outside_its_meta_is_named(runtime, caplog, op):
    session = story(runtime, state={"vault": {}})
    session.apply([add("/key", private(1)), add("/key/$meta/access", BOTH)], force=True)
    assert not caplog.text
    session.apply([op], force=True)
    assert "is data and hides nothing" in caplog.text


@pytest.mark.parametrize("undo", ["delete", "erase"])
def test_an_entry_stays_secret_when_the_turn_that_brought_its_book_goes(runtime, undo):
    session = story(runtime)
    turn = session.configure(lorebooks=[book({**PLOT, "content": "Old.", "extensions": {"access": ANN}})])
    session.patch({"lore.plot": PLOT})
    getattr(session, undo)(turn.id)
    assert who_knows(session) == ["Ann"]
