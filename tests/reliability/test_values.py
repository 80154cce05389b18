"""Every public call and every route is given each awkward value, in each place, one at a time.

It must work or raise a ``PunchcardError``, and the story must then still render, export and save.
"""

import inspect
import json
import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from datetime import UTC, datetime, timedelta, timezone
from itertools import count
from urllib.parse import quote

import pytest

import punchcard
from punchcard import PunchcardError, Session, StoreError, UsageError
from tests.server.serving import serving

EAST, WEST = timezone(timedelta(hours=5)), timezone(timedelta(hours=-5))
BEFORE_UTC, AFTER_UTC = datetime.min.replace(tzinfo=EAST), datetime.max.replace(tzinfo=WEST)
AWKWARD = {
    "year 1 with an offset": BEFORE_UTC,
    "year 9999 with an offset": AFTER_UTC,
    "year 1": datetime.min,
    "year 9999": datetime.max,
    "10**5000": 10**5000,
    "-10**400": -(10**400),
    "2**63": 2**63,
    "nan": float("nan"),
    "inf": float("inf"),
    "-inf": float("-inf"),
    "True": True,
    "a surrogate": "a\ud800",
}
CARD = {"name": "Ann", "first_mes": "Hello.", "description": "{{idle_duration}} {{time::UTC+2}}"}
SOURCE = (
    "{% message 'system' %}{{ character.description }} {{ state }} {{ facts }}{% endmessage %}{% history %}"
)
PRESET = {"source": SOURCE, "memory": {"consolidate": False}}
# A text there, or True, names a model to download.
MODELS = {"tokenizer", "embedder", "rerank", "llm"}
# Where a value may lie inside an argument.
INSIDE = {
    "access": lambda v: [{"scope": v}, {"scope": "private", "owner": v}, {"condition": v}, {v: 1}],
    "card": lambda v: [{**CARD, "name": v}, {**CARD, "creation_date": v}, {**CARD, "extensions": {"a": v}}],
    "limits": lambda v: [{"state_nodes": v}, {"render_seconds": v}],
    "lorebooks": lambda v: [{"entries": [{"keys": [v], "content": "A.", "insertion_order": v}]}],
    "mapping": lambda v: [{"character.scenario": v}, {"note.depth": v}, {v: 1}],
    "note": lambda v: [{"text": "A.", "depth": v}, {"text": v, "role": v}],
    "ops": lambda v: [[{"op": "add", "path": "/a", "value": v, "reason": v}], [{"op": v, "path": v}]],
    "patches": lambda v: [{"character.scenario": v}],
    "preset": lambda v: [{**PRESET, "budget": v}, {**PRESET, "options": {"a": v}}],
    "relations": lambda v: [[("a", "knows", "b", v)], [("a", v, "b")]],
    "tool_calls": lambda v: [[{"id": v, "name": "f"}], [{"name": "f", "arguments": {"a": v}}]],
    "tools": lambda v: [[{"type": "function", "function": {"name": "f", "parameters": {"a": v}}}]],
    "user": lambda v: [{"name": "Kai", "description": v}],
    **dict.fromkeys(("meta", "options", "state", "variables", "attributes"), lambda v: [{"a": v}, {v: 1}]),
    **dict.fromkeys(("tags", "entities", "participants", "aliases", "paths"), lambda v: [[v]]),
}
# What the calls that take ``**keywords`` pass on.
KEYWORDS = {
    "memory.update": ("importance", "expires_at", "superseded_by", "meta"),
    "events.where": ("type", "since", "until", "limit", "tags"),
    "events.page": ("since", "text"),
    "session.reply": ("budget", "seed"),
    "session.render_string": ("a",),
}


class Story:
    def __init__(self, runtime):
        self.runtime = runtime
        self.session = session = runtime.create_session(CARD, preset=PRESET, state={"hp": 1})
        self.turn = session.append("user", "The mill.").id
        session.append("assistant", "Yes.")
        self.memory = session.memory.add("Ann keeps the mill.", entities=["Ann"]).id
        self.event = session.events.add("The mill burned.").id

    def sound(self, call):
        """A sound value for each argument that some call needs."""
        owner = call.partition(".")[0]
        ids = {"memory": self.memory, "events": self.event, "runtime": self.session.id}
        texts = ("text", "content", "summary", "query", "tag", "entity", "reference", "tenant", "id_or_key")
        return {
            **dict.fromkeys((*texts, "name", "actor", "key"), "Ann"),
            "id": ids.get(owner, self.turn),
            "through": self.turn,
            "role": "assistant" if call == "session.append" else "user",
            "card": CARD,
            "book": {"entries": []},
            "access": None,
            "every": None,
            "meta": None,
            "kind": "card",
            "sources": [] if owner == "punchcard" else [CARD],
            "asset": punchcard.load_card(CARD),
            "layout": "chatml",
            "answer": {"choices": []},
            "target": "copy.db",
            "session": self.session.id,
            "request": b"",
            "write": lambda: (b"", None),
            "ops": [],
            "paths": [],
            "mapping": {},
            "source": {"assets": CARD, "punchcard": CARD}.get(owner, "{{ a }}"),
            "file": self.session.export_save() if "save" in call else self.session.export_chat(),
        }


OWNERS = {
    "punchcard": lambda story: punchcard,
    "runtime": lambda story: story.runtime,
    "admin": lambda story: story.runtime.admin,
    "assets": lambda story: story.runtime.assets,
    "session": lambda story: story.session,
    "tree": lambda story: story.session.tree,
    "memory": lambda story: story.session.memory,
    "events": lambda story: story.session.events,
    "configuration": lambda story: story.session.configuration(),
    "prompt": lambda story: story.session.render(),
    "reply": lambda story: story.session.reply(),
}


def open_runtime():
    return punchcard.open(embedder=None, tokenizer=len)


def calls_of(owner):
    """Whatever is public, so a new call is tried with no change here."""
    names = punchcard.__all__ if owner is punchcard else dir(type(owner))
    for name in names:
        function = inspect.getattr_static(owner, name, None) or getattr(owner, name)
        if inspect.isfunction(function) and not (
            name.startswith("_") or inspect.isasyncgenfunction(function)
        ):
            yield name


def placings(name):
    for label, value in AWKWARD.items():
        if not (name in MODELS and isinstance(value, str | bool)):
            yield label, value
        for number, inside in enumerate(INSIDE.get(name, lambda value: ())(value)):
            yield f"{label}, inside ({number})", inside


def use(result):
    if isinstance(result, Iterator):
        list(result)
    elif isinstance(result, Session):
        check_whole(result)
    elif isinstance(result, punchcard.Runtime):
        with result, suppress(UsageError, punchcard.LimitError):
            result.create_session(CARD, preset=PRESET)
    elif isinstance(result, AbstractContextManager):
        with result:
            pass


_copies = count()


def check_whole(session):
    try:
        session.render(budget=10**6, preset=PRESET)
        session.export_chat()
        save = session.export_save()
        punchcard.Runtime(session._engine, "copies").import_save(save, id=str(next(_copies)))
    except PunchcardError as error:
        raise AssertionError(f"the story is broken: {error}") from error


def position(session):
    """Through a new handle, as an erasure gives the story another timeline."""
    return (
        punchcard.Runtime(session._engine, punchcard.DEFAULT_TENANT).session(session.id)._timeline.position()
    )


def fault_of(story, function, arguments):
    positional = [each.name for each in inspect.signature(function).parameters.values() if not each.kind]
    is_there = story.session.id in [each.id for each in story.runtime.sessions()]
    before = position(story.session) if is_there else None
    try:
        try:
            use(function(*[arguments.pop(name) for name in positional], **arguments))
        except StoreError:
            raise
        except PunchcardError as error:
            str(error)
        is_kept = story.session.id in [each.id for each in story.runtime.sessions()]
        if is_kept and position(story.session) != before:
            check_whole(story.session)
            story.session.checkout(before.head)
    except Exception as error:
        return f"{type(error).__name__}: {error!s:.100}"
    return None


@pytest.mark.parametrize("owner", OWNERS)
def test_a_call_takes_an_awkward_value_or_refuses_it_and_the_story_stays_whole(
    owner, tmp_path, monkeypatch, caplog
):
    # A warning may quote a surrogate, which pytest-xdist cannot send with its report.
    caplog.set_level(logging.ERROR)
    monkeypatch.chdir(tmp_path)
    faults, tried = [], 0
    with open_runtime() as runtime:
        names = list(calls_of(OWNERS[owner](Story(runtime))))
    for name in names:
        with open_runtime() as runtime:
            story, call = Story(runtime), f"{owner}.{name}"
            function, sound = getattr(OWNERS[owner](story), name), story.sound(call)
            named = [x for x in inspect.signature(function).parameters.values() if x.kind != x.VAR_KEYWORD]
            needed = {each.name: sound[each.name] for each in named if each.default is each.empty}
            needed |= {"embedder": None} if call == "punchcard.open" else {}
            needed |= {"preset": PRESET} if "card" in needed and "preset" in [x.name for x in named] else {}
            for place in (*(each.name for each in named), *KEYWORDS.get(call, ())):
                for label, value in placings(place):
                    tried += 1
                    function = getattr(OWNERS[owner](story), name) if owner == "reply" else function
                    if fault := fault_of(story, function, {**needed, place: value}):
                        faults.append(f"{call}({place}={label}): {fault}")
                        story = Story(runtime) if "broken" in fault else story
                        function = getattr(OWNERS[owner](story), name)
    assert tried and not faults, "\n".join(faults).encode("ascii", "replace").decode()


def as_json(value):
    """Python refuses to print the longest integer."""
    if isinstance(value, dict):
        return (
            "{" + ",".join(f"{json.dumps(as_text(key))}:{as_json(each)}" for key, each in value.items()) + "}"
        )
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(as_json, value)) + "]"
    return as_text(value) if type(value) is int else json.dumps(value, default=datetime.isoformat)


def as_text(value):
    return (
        "1" + "0" * 5000
        if value == 10**5000
        else value.isoformat()
        if type(value) is datetime
        else str(value)
    )


def fields_of(api, operation):
    schema = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
    reference = schema.get("anyOf", [schema])[0].get("$ref", "")
    body = api["components"]["schemas"].get(reference.rpartition("/")[2], {})
    return body.get("properties", {}), body.get("required", ())


def requests_to(api, path, operation, story):
    sound = story.sound("session.append") | {"turn": story.turn, "memory": story.memory, "event": story.event}
    sound |= {"patches": {}, "card": "maren", "model": story.session.id, "messages": [], "file": None}
    sound |= {"variable": "a", "value": 1}
    sound["id"] = story.event if "events" in path else story.memory
    parameters = [each for each in operation.get("parameters", ()) if each["in"] != "header"]
    given = {each["name"]: sound[each["name"]] for each in parameters if each.get("required")}
    fields, required = fields_of(api, operation)
    body = {name: sound[name] for name in required} | ({"card": CARD} if "card" in required else {})
    body |= {"preset": PRESET} if "card" in required else {}

    def url(values):
        quoted = {name: quote(as_text(each), errors="surrogatepass") for name, each in values.items()}
        query = "&".join(f"{name}={each}" for name, each in quoted.items() if f"{{{name}}}" not in path)
        return f"{path.format(**quoted)}?{query}"

    for name in (each["name"] for each in parameters):
        for label, value in AWKWARD.items() if name not in MODELS and name != "session" else ():
            yield f"{name}={label}", url({**given, name: value}), as_json(body) if fields else None
    for name in fields:
        for label, value in placings(name):
            if not (name in MODELS and isinstance(value, datetime)):
                yield f"body.{name}={label}", url(given), as_json({**body, name: value})


def test_a_route_takes_an_awkward_value_or_refuses_it_and_the_story_stays_whole(caplog):
    caplog.set_level(logging.ERROR)
    faults, statuses, headers = [], set(), {"Content-Type": "application/json"}
    with open_runtime() as runtime, serving(runtime) as client:
        api = client.get("/openapi.json").json()
        for path, method, operation in (
            (p, m, o) for p, each in api["paths"].items() for m, o in each.items()
        ):
            story = Story(runtime)
            for label, url, body in requests_to(api, path, operation, story):
                answer = client.request(method, url, content=body, headers=headers)
                statuses.add(answer.status_code)
                # With no upstream, the routes that would call a model say so.
                if answer.status_code >= 500 and "upstream" not in answer.text:
                    faults.append(f"{method} {path} {label}: {answer.status_code}")
            for session in runtime.sessions():
                check_whole(session)
                runtime.delete_session(session.id)
    assert {200, 201, 422} <= statuses and not faults, "\n".join(faults)


@pytest.mark.parametrize("time", [BEFORE_UTC, AFTER_UTC])
def test_a_time_that_utc_lacks_is_refused_but_a_story_that_holds_one_still_exports(time):
    with open_runtime() as runtime:
        session = runtime.create_session(CARD, preset=PRESET)
        for call in (
            lambda: session.append("user", "A.", at=time),
            lambda: session.memory.add("A.", expires_at=time),
        ):
            with pytest.raises(UsageError, match="years 1 to 9999"):
                call()
        session.append("user", "A.", at=datetime(2024, 5, 1, tzinfo=UTC))
        save = json.loads(session.export_save())
        del save["checksum"]
        save["turns"][-1]["at"] = time.isoformat()
        old = runtime.import_save(json.dumps(save).encode(), id="old")
        assert old.head.at == time
        assert json.loads(old.export_chat().splitlines()[-1])["send_date"].startswith(f"{time.year:04}")
        check_whole(old)


def test_a_variable_cannot_be_named_by_a_huge_integer():
    with punchcard.open(embedder=None) as runtime, pytest.raises(punchcard.PunchcardError):
        runtime.variables[10**5000] = 1
