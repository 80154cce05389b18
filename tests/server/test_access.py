import json

import pytest

import punchcard
from punchcard.server import Upstream
from tests.server.serving import CARD, STATE, MockModel, add_key, serving
from tests.turn.pictures import picture

SECRET = "zanzibar"
MESSAGES = [{"role": "user", "content": "Hello."}]
# A sound body for each route that needs one, so that no refusal is due to its form.
BODIES = {
    "create_session": {"card": "hers"},
    "configure": {"user": "Eve"},
    "append_message": {"role": "user", "text": "Hello."},
    "edit_message": {"text": "Hello."},
    "ingest_message": {"text": "Hello."},
    "apply_ops": {"ops": [{"op": "replace", "path": "/gold", "value": 0}]},
    "apply_patches": {"patches": {"character.description": ""}},
    "enter_scene": {"name": "Ann"},
    "leave_scene": {"name": "Ann"},
    "checkout_turn": {"turn": 0},
    "add_event": {"summary": "Rain."},
    "add_memory": {"content": "Rain."},
    "update_memory": {"content": "Rain."},
    "search": {"query": SECRET},
    "create_completion": {"model": "story", "messages": MESSAGES},
    "upload_asset": {"name": "Eve"},
    "set_meta": {"meta": {"title": "Mine"}},
    "retell_session": {"card": "tally"},
    "render_string": {"source": "{{ character.description }}"},
    "count_tokens": {"text": "Hello."},
    "can_access": {"access": {"scope": "global"}},
    "archive_messages": {"through": 1},
    "set_variable": {"value": 1},
    "add_entity": {"name": "Mill"},
}


def furnish(runtime, client, key, tenant):
    """Gives a request for each route, aimed at what this tenant has."""
    card = {**CARD, "description": SECRET}
    client.put("/v1/assets/card/hers", json=card, headers=key).raise_for_status()
    session = runtime.create_session(card, id="story", state=STATE)
    session.apply([{"op": "add", "path": "/logged", "value": 1}])
    turn = session.append("assistant", SECRET)
    names = {"session": "story", "turn": turn.id, "kind": "card", "name": "hers"}
    names |= {"event": session.events.add(SECRET).id, "memory": session.memory.add(SECRET).id}
    names["reference"] = session.append("user", [picture()]).images[0]
    names |= {"variable": "mine", "entity": "Loft"}
    runtime.variables["mine"] = session.meta = SECRET
    for owner in (session, runtime):
        owner.memory.add_entity("Loft", type=SECRET)
    shared = runtime.memory.add(SECRET).id
    for path, methods in client.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            name = operation["operationId"]
            url = path.format(**names | ({"memory": shared} if name.endswith("_of_tenant") else {}))
            url += "?actor=@narrator" * (name == "list_changes")
            if name == "erase_tenant":
                url = path.format(name=tenant)
            yield name, method, url, BODIES.get(name.removesuffix("_of_tenant"))


def test_no_route_serves_another_tenant_or_a_caller_with_no_key(store):
    with (
        punchcard.open(store, embedder=None) as runtime,
        MockModel() as model,
        serving(runtime, upstream=Upstream(model.url, "real")) as client,
    ):
        hers, his, revoked = (add_key(runtime, tenant) for tenant in ("ann", "eve", "ann"))
        assert runtime.admin.revoke_key(revoked["Authorization"].removeprefix("Bearer "))
        forged = {"Authorization": hers["Authorization"][:-64] + "0" * 64}
        ann = runtime.tenant("ann")
        routes = list(furnish(ann, client, hers, "ann"))
        before = (ann.session("story").export_save(), ann.memory.all())
        # His own upload comes last, so that "hers" is never a name of his.
        routes.sort(key=lambda route: route[0] in ("upload_asset", "set_variable"))
        served = set()
        for name, method, url, body in routes:
            for key in ({}, revoked, forged):
                status = client.request(method, url, json=body, headers=key).status_code
                assert status == (200 if name == "get_health" else 401), name
            response = client.request(method, url, json=body, headers=his)
            assert SECRET not in response.text, name
            if response.is_success:
                served.add(name)
                assert name == "upload_asset" or not {"story", "hers"} & set(response.text.split('"')), name
            else:
                assert response.status_code == 404 or name.startswith("import_"), name
        assert len(routes) > 45
        assert served == {
            *("get_health", "get_metrics", "list_assets", "upload_asset", "list_sessions", "list_models"),
            *("list_memories_of_tenant", "add_memory_of_tenant", "search_of_tenant"),
            *("list_accesses_of_tenant", "list_recent_sessions", "list_variables", "set_variable"),
            *("list_entities_of_tenant", "add_entity_of_tenant", "consolidate_memories_of_tenant"),
            "reindex_of_tenant",
        }
        assert (ann.session("story").export_save(), ann.memory.all()) == before
        assert ann.variables["mine"] == SECRET
        assert not model.requests
        for name, method, url, body in routes:
            if method == "get" or name in ("search", "create_completion", "create_session"):
                assert client.request(method, url, json=body, headers=hers).is_success, name
        assert SECRET in client.get("/v1/assets/card/hers", headers=hers).text


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "/v1/sessions/story/turns", {"role": "user", "text": "Hello."}),
        ("POST", "/v1/sessions/story/turns", {"role": "nobody"}),
        ("POST", "/v1/sessions/story/reply", {"text": "Hello."}),
        ("POST", "/v1/chat/completions", {"model": "story", "messages": MESSAGES}),
        ("GET", "/metrics", None),
        ("GET", "/nowhere", None),
    ],
)
def test_a_key_that_was_in_use_is_refused_from_the_next_request_on(runtime, method, path, body):
    key = add_key(runtime, "ann")
    session = runtime.tenant("ann").create_session(CARD, id="story", greeting=None)
    with MockModel() as model, serving(runtime, upstream=Upstream(model.url, "real")) as client:
        assert client.get("/v1/sessions", headers=key).is_success
        runtime.admin.revoke_key(runtime.admin.list_keys()[0].id)
        assert client.request(method, path, json=body, headers=key).status_code == 401
    assert len(session.tree.page().items) == 1 and not model.requests


def test_a_store_that_has_had_a_key_stays_closed(runtime):
    with serving(runtime) as client:
        assert client.get("/v1/sessions", headers={"Authorization": "Bearer any"}).is_success
        add_key(runtime, "ann")
        runtime.admin.revoke_key(runtime.admin.list_keys()[0].id)
        assert client.get("/v1/sessions").status_code == 401


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": "other.example"},
        {"Host": "127.0.0.1.other.example", "Origin": "http://127.0.0.1.other.example"},
        {"Host": "["},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_without_keys_another_site_cannot_call(client, session, story, headers):
    head = session.head
    for response in (client.get(story, headers=headers), client.post(f"{story}/swipe", headers=headers)):
        assert response.status_code == 403
        assert "access-control-allow-origin" not in response.headers
    assert session.head == head


def test_a_form_cannot_post(client, story):
    body = json.dumps({"role": "user", "text": "Hello."})
    for headers in ({"Content-Type": "text/plain"}, {}):
        assert client.post(f"{story}/turns", content=body, headers=headers).status_code == 415


def test_the_servers_own_page_and_an_allowed_site_can_call(runtime):
    site = {"Origin": "https://app.example"}
    with serving(runtime, origins=(site["Origin"],)) as client:
        assert client.get("/v1/sessions", headers={"Origin": str(client.base_url)}).is_success
        assert client.get("/v1/sessions", headers={"Host": "[::1]:80"}).is_success
        assert (
            client.get("/v1/sessions", headers=site).headers["access-control-allow-origin"] == site["Origin"]
        )
        assert client.options(
            "/v1/sessions", headers=site | {"Access-Control-Request-Method": "PUT"}
        ).is_success


def test_a_request_cannot_name_a_file_or_a_model(client, story, tmp_path, monkeypatch):
    (tmp_path / "mine.json").write_text(json.dumps({**CARD, "source": SECRET, "entries": []}))
    (tmp_path / "mine.j2").write_text(SECRET)
    monkeypatch.chdir(tmp_path)
    for name in (str(tmp_path / "mine.json"), "mine.json", "mine", "../presets/rpg.yaml", "x" * 5000):
        responses = [
            client.post("/v1/sessions", json={"card": name}),
            client.post("/v1/sessions", json={"card": CARD, "lorebooks": [name]}),
            client.post("/v1/sessions", json={"card": CARD, "preset": name}),
            client.post(f"{story}/configure", json={"cards": [name]}),
            client.post(f"{story}/render", json={"preset": name}),
            client.post(f"{story}/render", json={"preset": {"extends": name}}),
            client.post(f"{story}/render", json={"preset": {"template": name.replace(".json", ".j2")}}),
            client.put(f"{story}-2/chat", params={"card": name}, content=b"{}"),
            client.post("/v1/chat/completions", json={"model": name, "messages": MESSAGES}),
        ]
        assert [each.status_code for each in responses] == [404] * len(responses)
        assert client.post(f"{story}/render", json={"layout": name}).status_code == 422
        assert client.post(f"{story}/search", json={"query": "a", "rerank": name}).status_code == 422


def test_a_large_body_is_refused_however_it_is_sent():
    with punchcard.open(embedder=None, limits={"request_bytes": 1000}) as runtime, serving(runtime) as client:
        json_type = {"Content-Type": "application/json"}
        for method, path in (("PUT", "/v1/assets/card/big"), ("POST", "/v1/sessions")):
            for content in (b" " * 1001, iter([b" " * 600] * 2)):
                response = client.request(method, path, content=content, headers=json_type)
                assert (response.status_code, response.json()["limit"]) == (413, "request_bytes")


def test_each_tenant_has_its_own_rate(runtime):
    hers, his = add_key(runtime, "ann"), add_key(runtime, "eve")
    with serving(runtime, rate=0.001) as client:
        responses = [client.get("/v1/sessions", headers=key) for key in (hers, hers, his)]
    assert [each.status_code for each in responses] == [200, 429, 200]
    assert int(responses[1].headers["retry-after"]) > 1
