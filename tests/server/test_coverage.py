"""Every route is sent a sound request, and is watched: for the library's calls, and for thread hops."""

import sys
from pathlib import Path

import anyio.to_thread
import pytest

import punchcard
import punchcard.server
from punchcard import Admin, Catalogue, Events, Memories, Runtime, Session, Tree
from punchcard.server import Upstream
from tests.server.serving import MockModel, add_key, serving
from tests.server.test_access import furnish

SERVER = Path(punchcard.server.__file__).parent
CALLS = {
    f"{owner.__name__}.{name}": (owner, name, member)
    for owner in (Runtime, Session, Memories, Events, Tree, Catalogue, Admin)
    for name, member in vars(owner).items()
    if not name.startswith("_")
}
# Why no route makes the call.
REASONS = {
    "GET sessions, memories and events give the same, in pages": [
        *("Runtime.sessions", "Memories.all", "Memories.by_tag", "Memories.by_entity", "Events.where"),
    ],
    "POST ingest makes it in two steps, by prepare_ingest": ["Session.ingest"],
    "its timer would live in one worker: call POST memories/consolidate on your own": ["Memories.schedule"],
    "the key chooses the tenant": ["Runtime.tenant"],
    "the operator opens, sets up and closes the runtime": ["Runtime.close", "Runtime.limits"],
    "it reaches every tenant, so no tenant's key may: the operator has the command line": [
        *("Runtime.admin", "Admin.add_key", "Admin.list_keys", "Admin.revoke_key", "Admin.back_up"),
        *("Admin.check", "Admin.store_name", "Admin.has_keys"),
    ],
}
# The server makes this one by itself, at a time of its own.
UNWATCHED = {"Admin.expire_idempotency_keys"}


def watched(member, note):
    def watch(function):
        def call(*arguments, **options):
            if Path(sys._getframe(1).f_code.co_filename).is_relative_to(SERVER):
                note()
            return function(*arguments, **options)

        return call

    if isinstance(member, property):
        return member.getter(watch(member.fget))
    return staticmethod(watch(member.__func__)) if isinstance(member, staticmethod) else watch(member)


@pytest.fixture(scope="module")
def sweep():
    """The calls that some route made, and each route's hops. Each route has a story of its own."""
    made, hops, counts, run_sync = set(), [], {}, anyio.to_thread.run_sync

    def counted(function, *arguments, **options):
        if "expire_idempotency_keys" not in repr(function):
            hops.append(function)
        return run_sync(function, *arguments, **options)

    with (
        pytest.MonkeyPatch.context() as patch,
        punchcard.open(embedder=None) as runtime,
        MockModel() as model,
        serving(runtime, upstream=Upstream(model.url, "real")) as client,
    ):
        patch.setattr(anyio.to_thread, "run_sync", counted)
        for call in CALLS.keys() - UNWATCHED:
            owner, name, member = CALLS[call]
            patch.setattr(owner, name, watched(member, lambda call=call: made.add(call)))
        for place in range(len(list(furnish(runtime, client, add_key(runtime, "default"), "default")))):
            tenant, key = runtime.tenant(str(place)), add_key(runtime, str(place))
            name, method, url, body = list(furnish(tenant, client, key, str(place)))[place]
            request = {"json": body}
            if name in ("import_chat", "import_save"):
                file = getattr(tenant.session("story"), name.replace("import", "export"))()
                url = url.replace("story", "copy") + "?card=hers" * (name == "import_chat")
                request = {"content": file}
            hops.clear()
            response = client.request(method, url, headers=key, **request)
            assert response.is_success, (name, response.text)
            counts[name] = len(hops)
    return made, counts


def test_every_public_call_has_a_route_or_a_reason(sweep):
    excused = {call for calls in REASONS.values() for call in calls}
    assert CALLS.keys() - sweep[0] - UNWATCHED == excused


def test_a_request_takes_one_thread_hop_or_one_on_each_side_of_the_model(sweep):
    assert {name: hops for name, hops in sweep[1].items() if hops != 1} == {
        "play_reply": 2,
        "create_completion": 2,
    }
