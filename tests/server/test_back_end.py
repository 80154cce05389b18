"""The routes that let an app keep no database of its own."""

from tests.server.serving import CARD, serving, spend
from tests.server.test_rest import ok, problem, say


def test_stories_are_listed_last_played_first_with_their_meta(runtime):
    with serving(runtime) as client:
        for id in "abc":
            ok(client.post("/v1/sessions", json={"card": CARD, "id": id, "meta": {"title": id}}))
        say(client, "/v1/sessions/a", "Hello.")
        assert ok(client.patch("/v1/sessions/b", json={"meta": "new"}))["meta"] == "new"
        first = ok(client.get("/v1/recent-sessions?limit=2"))
        rest = ok(client.get("/v1/recent-sessions", params={"cursor": first["next"]}))
        problem(client.get("/v1/recent-sessions?cursor=x"), 422)
    assert [(each["id"], each["meta"]) for each in first["items"] + rest["items"]] == [
        ("a", {"title": "a"}),
        ("c", {"title": "c"}),
        ("b", "new"),
    ]


def test_messages_are_the_players_and_lead_to_their_swipes(client, story):
    first = say(client, story, f"<think>Hm.</think>One.{spend(2)}", "assistant")
    last = say(client, story, "Psst.", "assistant", access={"scope": "private", "owner": "Ann"})
    ok(client.post(f"{story}/checkout", json={"turn": first["parent"]}))
    say(client, story, "Two.", "assistant")
    other, _ = ok(client.get(f"{story}/messages"))["items"][0]["swipe_ids"]
    assert ok(client.post(f"{story}/checkout", json={"turn": other, "leaf": True})) == last
    shown = ok(client.get(f"{story}/messages?limit=1"))["items"][0]
    assert (shown["text"], shown["swipe"], shown["swipes"], shown["changes"][0]["new"]) == ("One.", 0, 2, 8)
    assert ok(client.get(f"{story}/messages?actor=Ann"))["items"][0]["text"] == "Psst."


def test_a_swipe_does_not_undo_a_card_update_for_everywhere(client, story):
    say(client, story, "Hello.", "assistant")
    update = {"cards": [{**CARD, "description": "A sailor."}], "everywhere": True}
    ok(client.post(f"{story}/configure", json=update))
    ok(client.post(f"{story}/swipe"))
    assert "A sailor." in client.post(f"{story}/render").text
    assert ok(client.get(f"{story}/configuration"))["cards"][0]["description"] == "A sailor."


def test_a_global_variable_reaches_a_story(client, story):
    ok(client.put("/v1/variables/a%2Fb", json={"value": [1]}))
    assert {"name": "a/b", "value": [1]} in ok(client.get("/v1/variables"))["items"]
    ok(client.put("/v1/variables/tide", json={"value": "low"}))
    card = {**CARD, "scenario": "It is {{getglobalvar::tide}} tide."}
    ok(client.post(f"{story}/configure", json={"cards": [card]}))
    assert "It is low tide." in client.post(f"{story}/render").text
    ok(client.delete("/v1/variables/a%2Fb"))
    for method in ("GET", "DELETE"):
        problem(client.request(method, "/v1/variables/a%2Fb"), 404)


def test_entities_are_described_and_only_shown_to_who_may_know(client, story):
    secret = {"name": "Old/Mill", "aliases": ["Loft"], "access": {"scope": "private", "owner": "Ann"}}
    ok(client.post(f"{story}/entities", json=secret))
    assert ok(client.get(f"{story}/entities/old%2Fmill"))["aliases"] == ["Loft"]
    assert ok(client.get(f"{story}/entities?actor=Kai"))["items"] == []
    question = {"access": secret["access"], "actor": "Kai"}
    assert ok(client.post(f"{story}/can-access", json=question)) == {"allowed": False}


def test_memories_are_consolidated_on_demand(client, story):
    for _ in range(2):
        ok(client.post(f"{story}/memories", json={"content": "The mill burned down."}))
    report = ok(client.post(f"{story}/consolidate"))
    assert report["counts"]["merged"] == 1 and "The mill burned down." in report["digest"]


def test_a_story_is_retold_with_another_user(client, story):
    say(client, story, "Hello.")
    retold = ok(client.post(f"{story}/retell", json={"card": CARD, "user": "Mo"}))
    assert (retold["head"]["speaker"], retold["head"]["text"]) == ("Mo", "Hello.")
    template = {"source": "{{ user.name }} has {{ n }}", "names": {"n": 3}}
    assert ok(client.post(f"/v1/sessions/{retold['id']}/render-string", json=template))["text"] == "Mo has 3"
