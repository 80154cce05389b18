"""Every limit: at it, just over it and far over it, in a process with a cap on its memory and CPU time.

Under the same caps, and with the default limits, ten times the usual input must work.

The limits on size are lowered to keep this quick. With ``DEFAULT_LIMITS=1`` they are the defaults.
"""

import base64
import json
import os
import re
import resource
import time
import zipfile
import zlib
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import partial
from pathlib import Path

import pytest

import punchcard
from punchcard import AssetError, LimitError, Limits, StateError
from punchcard._assets import png
from punchcard._lang import regex as jsregex
from tests.cards.containers import charx
from tests.exchange import chats
from tests.reliability.children import in_child
from tests.scripts import cards

CARD = {"name": "Mara"}
LIMITS = Limits()
if "DEFAULT_LIMITS" not in os.environ:
    lowered = ("asset_bytes", "lore_entries", "state_nodes", "state_bytes", "render_bytes", "template_bytes")
    LIMITS = replace(LIMITS, **{name: getattr(LIMITS, name) // 32 for name in lowered}, save_bytes=1 << 22)
    LIMITS = replace(LIMITS, request_bytes=1 << 21)
    LIMITS = replace(LIMITS, render_seconds=0.5)
# What refusing may cost, beyond the input itself.
MOST_MEGABYTES, MOST_SECONDS = 512, 5

CASES = {}


def case(limit, *, far=100, error=LimitError, saying=None):
    """The function makes input of the given amount, and returns the call that takes it.

    ``limit`` is a field of ``Limits``, or the number of a fixed limit.
    """

    def register(function):
        CASES[function.__name__] = (function, limit, far, error, saying or limit)
        return function

    return register


def padded_card(size):
    return b'{"name":"Mara"}'.ljust(size)


def deflated_card(size):
    """``padded_card``, compressed without ever being made."""
    packer, block = zlib.compressobj(wbits=-15), 1 << 20
    head = packer.compress(padded_card(block + size % block)) + packer.flush(zlib.Z_FULL_FLUSH)
    more = packer.compress(b" " * block) + packer.flush(zlib.Z_FULL_FLUSH)
    return head + more * (size // block - 1) + packer.flush()


def sparse(size, start=b""):
    with open("input", "wb") as file:
        file.write(start)
        file.truncate(size)
    return Path("input")


def nested(depth):
    value = 1
    for _ in range(depth):
        value = {"a": value}
    return value


def expanding(runtime, text):
    return lambda: runtime.create_session({**CARD, "first_mes": text})


@case("asset_bytes")
def card_file(runtime, size):
    file = sparse(size, padded_card(0))
    return lambda: runtime.create_session(file)


@case("asset_bytes", far=4)
def card_mapping(runtime, size):
    card = {"name": "Mara", "creator_notes": "a" * (size - 31)}
    return lambda: punchcard.load_card(card, limits=LIMITS)


@case("asset_bytes")
def card_in_a_png(runtime, size):
    body = b"chara\0\0\x78\x9c" + deflated_card(size)
    picture = png.SIGNATURE + png._pack(b"zTXt", body) + png._pack(b"IEND", b"")
    return lambda: runtime.create_session(picture)


@case("asset_bytes", far=50)
def card_in_a_charx(runtime, size):
    with zipfile.ZipFile("input", "w") as archive:
        archive.writestr("card.json", deflated_card(size))
        member = archive.getinfo("card.json")
        member.compress_type, member.file_size = zipfile.ZIP_DEFLATED, size
        member.CRC = zlib.crc32(padded_card(min(size, LIMITS.asset_bytes)))
    return lambda: runtime.create_session(Path("input"))


@case("asset_depth", far=100_000)
def json_nesting(runtime, depth):
    card = b'{"name":"Mara","x":%b%b}' % (b"[" * (depth - 1), b"]" * (depth - 1))
    return lambda: runtime.create_session(card[: LIMITS.asset_bytes])


@case("asset_depth", far=1_000)
def json5_nesting(runtime, depth):
    card = b"{'name':'Mara',x:%b%b}" % (b"[" * (depth - 1), b"]" * (depth - 1))
    return lambda: runtime.create_session(card)


@case("asset_depth", far=1_000)
def yaml_nesting(runtime, depth):
    card = b"name: Mara\nx: %b%b" % (b"[" * (depth - 1), b"]" * (depth - 1))
    return lambda: runtime.create_session(card)


@case("asset_depth", far=1_000)
def mapping_nesting(runtime, depth):
    card = {**CARD, "x": nested(depth - 1)}
    return lambda: runtime.create_session(card)


@case("lore_entries", far=15)
def lore_entries(runtime, count):
    book = b'{"entries":[%b{"content":"a"}]}' % (b"{}," * (count - 1))
    return lambda: runtime.create_session(CARD, lorebooks=[book])


@case("save_bytes")
def chat_file(runtime, size):
    file = sparse(size, chats.chat(chats.user("Hello.")))
    return lambda: runtime.import_chat(file, CARD)


@case("save_bytes")
def save_file(runtime, size):
    file = sparse(size, runtime.create_session(CARD).export_save())
    return lambda: runtime.import_save(file, id="copy")


@case("message_bytes")
def message(runtime, size):
    session, text = runtime.create_session(CARD), "é" * (size // 2) + "a" * (size % 2)
    return lambda: session.append("user", text)


@case("image_bytes", far=3)
def image(runtime, size):
    session, url = (
        runtime.create_session(CARD),
        f"data:image/png;base64,{base64.b64encode(bytes(size)).decode()}",
    )
    return lambda: session.append("user", [{"type": "image_url", "image_url": {"url": url}}])


@case("message_bytes", far=3)
def imported_message(runtime, size):
    chat = chats.chat(chats.user("a" * size))
    return lambda: runtime.import_chat(chat, CARD)


@case("reply_commands", far=60)
def commands(runtime, count):
    session = runtime.create_session(CARD, state={"n": 0})
    return lambda: session.append("assistant", "_.add('n', 1);\n" * count)


@case("reply_commands", far=20)
def ops_in_a_patch_block(runtime, count):
    session = runtime.create_session(CARD, state={"n": 0})
    patch = json.dumps([{"op": "replace", "path": "/n", "value": 1}] * count)
    return lambda: session.append("assistant", f"<JSONPatch>{patch}</JSONPatch>")


@case("state_nodes", error=StateError)
def initial_state(runtime, count):
    state = {"list": [0] * (count - 2)}
    return lambda: runtime.create_session(CARD, state=state)


@case("state_nodes", error=StateError)
def state_added_by_an_op(runtime, count):
    session, value = runtime.create_session(CARD), [0] * (count - 2)
    return lambda: session.apply([{"op": "add", "path": "/list", "value": value}])


@case("state_depth", far=1_000, error=StateError)
def state_nesting(runtime, depth):
    session, value = runtime.create_session(CARD), nested(depth - 1)
    return lambda: session.apply([{"op": "add", "path": "/a", "value": value}])


def add(path, value):
    return {"op": "add", "path": path, "value": value}


@case("state_bytes")
def initial_state_bytes(runtime, size):
    state = {"a": "é" * (size // 2 - 1) + "a" * (1 + size % 2)}
    return lambda: runtime.create_session(CARD, state=state)


@case("state_bytes")
def state_bytes_over_two_writes(runtime, size):
    session = runtime.create_session(CARD, state={"a": "a" * 999})
    return partial(session.apply, [add("/b", "b" * (size - 1001))])


@case("state_bytes", far=3)
def state_key(runtime, size):
    session = runtime.create_session(CARD)
    return lambda: session.apply([add("/" + "k" * size, "")])


@case("state_bytes")
def state_description(runtime, size):
    session = runtime.create_session(CARD, state={"a": ""})
    return partial(session.apply, [add("/a/$meta/description", "d" * (size - 12))], force=True)


@case("state_bytes")
def patch_bytes(runtime, size):
    session = runtime.create_session(CARD)
    return partial(session.patch, {"character.a": "a" * (size - 10)})


@case("state_bytes", far=3)
def variables(runtime, size):
    return lambda: runtime.create_session(CARD, variables={"a": "a" * (size - 1)})


@case("message_bytes")
def note(runtime, size):
    return lambda: runtime.create_session(CARD, note="a" * size)


@case("message_bytes")
def persona(runtime, size):
    return lambda: runtime.create_session(CARD, user={"description": "a" * (size - 11)})


@case("message_bytes", far=10)
def participants(runtime, size):
    session, access = runtime.create_session(CARD), {"scope": "shared", "participants": ["a" * (size - 23)]}
    return lambda: session.append("user", "Hello.", access=access)


@case("message_bytes", far=10)
def meta(runtime, size):
    session = runtime.create_session(CARD)
    return lambda: session.append("user", "Hello.", meta="a" * (size - 2))


@case("message_bytes", far=10)
def tools(runtime, size):
    session = runtime.create_session(CARD)
    return lambda: session.render(budget=10**9, tools=[{"type": "a" * (size - 4)}])


@case("reply_commands")
def message_parts(runtime, count):
    session = runtime.create_session(CARD)
    return lambda: session.append("user", [{"type": "text", "text": "a"}] * count)


def posting(runtime, body, path="/v1/sessions"):
    from tests.server.serving import serving  # Slow to import, and each case has its own process.

    def post():
        with serving(runtime) as client:
            answer = client.post(path, content=body, headers={"Content-Type": "application/json"})
        if answer.status_code != 201:
            raise LimitError(answer.json()["detail"], limit=answer.json().get("limit", ""))

    return post


@case("request_bytes", far=3)
def request(runtime, size):
    return posting(runtime, b'{"card":{"name":"Mara"}}'.ljust(size))


@case(200_000, far=20, saying="200,000 chunks")
def png_chunks(runtime, count):
    chunks = [png._pack(b"tEXt", b"chara\0" + padded_card(0)), png._pack(b"IDAT", b"") * (count - 2)]
    return lambda: runtime.create_session(png.SIGNATURE + b"".join(chunks) + png._pack(b"IEND", b""))


@case(128, far=3, saying="list of files")
def zip_directory(runtime, names):
    archive = charx({"card.json": CARD, **{str(n).ljust(65_400, "a"): "" for n in range(names)}})
    return lambda: runtime.create_session(archive)


@case("template_bytes")
def template(runtime, size):
    session, source = runtime.create_session(CARD), "a" * size
    return lambda: session.render_string(source)


@case("render_bytes", far=1_000_000)
def template_output(runtime, size):
    session = runtime.create_session(CARD)
    return lambda: session.render_string("{% set text = 'a' * size %}", size=size)


@case(100, far=10_000, saying="100 deep")
def template_calls(runtime, depth):
    session = runtime.create_session(CARD)
    source = "{% macro down(n) %}{{ down(n - 1) if n }}{% endmacro %}{{ down(depth - 1) }}"
    return lambda: session.render_string(source, depth=depth)


@case(4096, far=10**9, saying="4,096 bits")
def template_integer(runtime, bits):
    session = runtime.create_session(CARD)
    return lambda: session.render_string("{{ 2 ** (bits - 1) }}", bits=bits)


@case(4096, far=10_000, error=StateError, saying="invalid_value")
def state_integer(runtime, bits):
    session = runtime.create_session(CARD)
    return lambda: session.apply([{"op": "add", "path": "/n", "value": 1 << (bits - 1)}])


@case(64, far=1_000, saying="64 levels")
def macro_nesting(runtime, depth):
    return expanding(runtime, "{{reverse::" * depth + "a" + "}}" * depth)


@case(10_000, far=10**4, saying="10,000 dice")
def dice(runtime, count):
    return expanding(runtime, f"{{{{roll::{count}d6}}}}")


@case(20_000, far=1_000, error=AssetError, saying="20,000 characters")
def regex_length(runtime, length):
    return lambda: jsregex.compile("a" * length)


@case(40, error=AssetError, saying="40 levels")
def regex_nesting(runtime, depth):
    return lambda: jsregex.compile("(" * depth + ")" * depth)


@case(50_000, far=10_000, error=AssetError, saying="50,000 parts")
def regex_repeats(runtime, parts):
    return lambda: jsregex.compile(f"a{{{parts - 2}}}")


def megabytes_in_use():
    return int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() >> 20


@contextmanager
def capped():
    """Past the caps the block fails with a MemoryError, or the process is killed."""
    if Path("/proc/self/statm").exists():
        resource.setrlimit(resource.RLIMIT_AS, ((megabytes_in_use() + MOST_MEGABYTES) << 20, -1))
    resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 1 + MOST_SECONDS, -1))
    try:
        yield
    finally:
        for cap in (resource.RLIMIT_AS, resource.RLIMIT_CPU):
            resource.setrlimit(cap, (-1, -1))


def refusal(call):
    start = time.process_time()
    with capped(), pytest.raises(punchcard.PunchcardError) as caught:
        call()
    return caught.value, time.process_time() - start


def open_runtime(limits=LIMITS):
    return punchcard.open(embedder=None, tokenizer=len, limits=limits)


def try_amounts(folder, name):
    os.chdir(folder)
    function, limit, far, error, saying = CASES[name]
    allowed = getattr(LIMITS, limit) if isinstance(limit, str) else limit
    # On a slow machine the clock would refuse first, and hide the limit that is being tried.
    with open_runtime(replace(LIMITS, render_seconds=MOST_SECONDS)) as runtime:
        function(runtime, allowed)()
        seconds = []
        for amount in (allowed + 1, allowed * far):
            refused, spent = refusal(function(runtime, amount))
            assert isinstance(refused, error) and saying in str(refused) and len(str(refused)) < 500, refused
            if isinstance(limit, str):
                assert isinstance(refused, LimitError) and refused.limit == limit
            seconds.append(spent)
        runtime.create_session(CARD).render()
    return seconds


@pytest.mark.parametrize("name", CASES)
def test_input_at_a_limit_is_taken_and_input_past_it_is_refused_cheaply(name, tmp_path):
    print("{}: just over {:.2f} s, far over {:.2f} s".format(name, *in_child(try_amounts, tmp_path, name)))


def aliases(levels):
    lines = [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]" for n in range(levels)]
    return "\n".join(["name: Mara", "a0: &a0 x", *lines]).encode()


def empty_objects(runtime):
    book = b"{'a': '\"', /* ' */ entries: [%b]}" % (b"{}," * (LIMITS.asset_bytes // 3 - 20))
    return lambda: runtime.create_session(CARD, lorebooks=[book])


def backtracking(runtime):
    book = {"entries": [{"keys": [r"/(a|aa)+\1$/"], "content": "Never."}]}
    session = runtime.create_session(CARD, lorebooks=[book])
    session.append("user", "a" * 200 + "!")
    return session.render


def doubling_state(runtime):
    session = runtime.create_session(CARD, state={"a": {"n": 1}})
    return lambda: session.apply([{"op": "copy", "from": "/a", "path": f"/a/{n}"} for n in range(60)])


def doubling_text(runtime):
    session = runtime.create_session(CARD, state={"a": {"n": "a" * 100_000}})
    return lambda: session.apply([{"op": "copy", "from": "/a", "path": f"/a/{n}"} for n in range(60)])


def copying_and_removing(runtime):
    session = runtime.create_session(CARD, state={"a": "a" * (LIMITS.state_bytes // 4)})
    ops = [{"op": "copy", "from": "/a", "path": "/b"}, {"op": "remove", "path": "/b"}]
    return lambda: session.apply(ops * 1000)


def inherited_text(runtime):
    group = {
        "$meta": {"template": {"a": "é" * (LIMITS.state_bytes // 8)}},
        **{str(n): {} for n in range(999)},
    }
    return lambda: runtime.create_session(CARD, state={"group": group})


def many_ops(runtime):
    session = runtime.create_session(CARD, state={"a": [0] * 3000})
    return lambda: session.apply([{"op": "test", "path": "/a", "value": [0] * 3000}] * 100_000)


def rejections(session, text):
    """The reply must be kept, and change nothing. Raises the cause of its rejections."""

    def append():
        turn = session.append("assistant", text)
        assert session.head.text == text and not turn.changes and len(turn.rejected) == text.count(";")
        raise StateError(turn.rejected[-1].message)

    return append


def slow_commands(runtime):
    session = runtime.create_session(CARD, state={"n": 0, "a": [[[n]] for n in range(1000)]})
    return rejections(session, "_.add('n', 1);" + "_.remove('a', [[-1]]);" * 999)


SLOW = "(range(9999) | map('string') | map('upper') | map('int') | map('abs') | sum) > %d"
GUARDED = {f"n{n}": {"$value": 1, "$meta": {"access": {"condition": SLOW % n}}} for n in range(500)}


def slow_conditions_in_a_write(runtime):
    runtime = open_runtime(replace(LIMITS, render_bytes=1 << 40))
    session = runtime.create_session(CARD, state=GUARDED)
    return rejections(session, "".join(f"_.set('{name}', 2);" for name in GUARDED))


def slow_conditions_in_a_render(runtime):
    runtime = open_runtime(replace(LIMITS, render_bytes=1 << 40))
    preset = {"source": "{% message 'system' %}{{ state }}{% endmessage %}"}
    session = runtime.create_session(CARD, state={**GUARDED, "open": 1}, preset=preset)

    def render():
        prompt = session.render()
        assert '"open"' in prompt.messages[0]["content"] and "n499" not in prompt.messages[0]["content"]
        raise LimitError(*prompt.trace.warnings)

    return render


def a_long_reason(runtime):
    members = json.dumps({str(n): 0 for n in range(3000)})
    return rejections(runtime.create_session(CARD), f"_.insert('', {members}); // {'a' * 900_000}")


def growing_variables(runtime):
    card = {**CARD, "description": "{{setvar::b::{{getvar::a}}}}"}
    preset = {"source": "{% message 'system' %}{{ character.description | length }}{% endmessage %}"}
    session = open_runtime(replace(LIMITS, state_bytes=1000)).create_session(
        card, preset=preset, variables={"a": "a" * 600}
    )

    def append():
        turn = session.append("assistant", "Yes.", prompt=session.render())
        assert session.head.text == "Yes." and session.render_string("{{ 'b' in vars }}") == "False"
        raise StateError(turn.rejected[0].message)

    return append


def script_heap(runtime):
    runtime = open_runtime(replace(LIMITS, render_seconds=30))
    session = runtime.create_session(cards.card(holding(LIMITS.script_bytes + 1)))

    def render():
        raise LimitError(*session.render().trace.warnings)

    return render


def holding(size):
    return f"<%= new Uint8Array({size}).length %>"


def invalid_items(path, field, item, brackets=b"[]"):
    items = b",".join(item.replace(b"N", b"%d" % n) for n in range(150_000))
    body = b'{"%b":%c%b%c}' % (field, brackets[0], items, brackets[1])
    return lambda runtime: posting(runtime, body, path)


def many_values(runtime):
    return posting(open_runtime(Limits()), b'{"state":{"a":[%b{}]}}' % (b"{}," * 1_100_000))


LOOPS = "{% for a in range(9999) %}{% for b in range(9999) %}{% for c in range(9999) %}"
RUNAWAYS = {
    "loops": (
        lambda runtime: lambda: runtime.create_session(CARD).render_string(LOOPS + "{% endfor %}" * 3),
        "render_(seconds|bytes)",
    ),
    "backtracking": (backtracking, "render_seconds"),
    "many dice": (lambda runtime: expanding(runtime, "{{roll::10000d6}}" * 20_000), "render_seconds"),
    "doubling macros": (
        lambda runtime: expanding(runtime, "{{setvar::a::x}}" + "{{setvar::a::{{.a}}{{.a}}}}" * 60),
        "render_bytes",
    ),
    "doubling state": (doubling_state, "state_nodes"),
    "doubling text": (doubling_text, "state_bytes"),
    "copying and removing": (copying_and_removing, "state_bytes"),
    "inherited text": (inherited_text, "state_bytes"),
    "a long reason": (a_long_reason, "state_bytes"),
    "growing variables": (growing_variables, "state_bytes"),
    "many ops": (many_ops, "write took.*render_seconds"),
    "slow commands": (slow_commands, "write took.*render_seconds"),
    "slow conditions in a write": (slow_conditions_in_a_write, "write took.*render_seconds"),
    "slow conditions in a render": (slow_conditions_in_a_render, "conditions.*render_seconds"),
    "a script's heap": (script_heap, "script_bytes"),
    "invalid ops": (invalid_items("/v1/sessions/s/ops", b"ops", b"1"), "ops.0"),
    "invalid relations": (invalid_items("/v1/memories", b"relations", b"{}"), "relations.0"),
    "invalid messages": (invalid_items("/v1/chat/completions", b"messages", b"1"), "messages.0"),
    "invalid keys": (invalid_items("/v1/sessions/s/turns", b"access", b'"N":1', b"{}"), "1,000 keys"),
    "many values": (many_values, "commas.*request_bytes"),
    "empty objects": (empty_objects, "objects and lists"),
    "yaml aliases": (lambda runtime: lambda: runtime.create_session(aliases(12)), "asset_bytes"),
    "an endless file": (lambda runtime: lambda: runtime.create_session(Path("/dev/zero")), "asset_bytes"),
}


def run_away(name):
    prepare, saying = RUNAWAYS[name]
    with open_runtime() as runtime:
        refused, seconds = refusal(prepare(runtime))
    assert re.search(saying, str(refused)), refused
    return seconds


@pytest.mark.parametrize("name", RUNAWAYS)
def test_input_that_would_cost_far_more_than_its_size_is_stopped(name):
    print(f"{name}: {in_child(run_away, name):.2f} s")


def test_brackets_inside_text_do_not_count_as_objects():
    text = '\\"{[' * 100_000
    card = json.dumps({**CARD, "description": text}).encode()
    assert punchcard.load_card(card, limits=Limits(asset_bytes=len(card))).description == text


def play(session, reply="Yes.", **options):
    session.append("user", "The otter is by the mill.")
    prompt = session.render(budget=10**7, **options)
    turn = session.append("assistant", reply, prompt=prompt)
    assert not turn.rejected and not prompt.trace.warnings


def large_book(runtime):
    entries = [{"keys": [f"key{n}"], "content": "The mill is old. " * 30} for n in range(5000)]
    book = json.dumps({"entries": entries, "extensions": nested(40)}).encode()
    play(runtime.create_session(CARD, lorebooks=[book]))


def large_state(runtime):
    state = {f"n{n}": dict.fromkeys("abcdefghi", "The mill is old. " * 5) for n in range(2000)}
    reply = "".join(f"_.set('n{n}.a', 'The mill is new.');" for n in range(100))
    play(runtime.create_session(CARD, state={**state, "deep": nested(40)}), reply)


def many_conditions(runtime):
    state = {
        f"n{n}": {"$value": 1, "$meta": {"access": {"condition": f"state.n0 < {n + 2}"}}} for n in range(200)
    }
    preset = {"source": "{% message 'system' %}{{ state }}{% endmessage %}"}
    play(
        runtime.create_session(CARD, state=state, preset=preset),
        "".join(f"_.add('n{n}', 0);" for n in range(200)),
    )


def long_chat(runtime):
    session = runtime.import_chat(chats.chat(*[chats.user("The mill is old. " * 100)] * 1000), CARD)
    runtime.import_save(session.export_save(), id="copy")


def large_message(runtime):
    url = f"data:image/png;base64,{base64.b64encode(bytes(10 << 20)).decode()}"
    parts = [
        {"type": "text", "text": "The mill is old. " * 2000},
        {"type": "image_url", "image_url": {"url": url}},
    ]
    runtime.create_session(CARD, id="s")
    posting(runtime, json.dumps({"role": "user", "text": parts}).encode(), "/v1/sessions/s/turns")()


def large_template(runtime):
    text = "The mill is old. " * 15 + "{{ character.name }}"
    source = f"{{% message 'system' %}}{{% for _ in range(3) %}}{text * 400}{{% endfor %}}{{% endmessage %}}"
    play(runtime.create_session(CARD, preset={"source": source}))


def large_script(runtime):
    assert cards.printed(runtime.create_session(cards.card(holding(10 << 20)))) == [str(10 << 20)]


TEN_TIMES = {
    large_book: ("asset_bytes", "asset_depth", "lore_entries"),
    large_state: ("state_nodes", "state_depth", "state_bytes", "reply_commands", "render_seconds"),
    many_conditions: ("render_seconds",),
    long_chat: ("save_bytes",),
    large_message: ("message_bytes", "image_bytes", "request_bytes"),
    large_template: ("template_bytes", "render_bytes", "render_seconds"),
    large_script: ("script_bytes",),
}


def within_caps(function):
    with open_runtime(Limits()) as runtime, capped():
        function(runtime)


@pytest.mark.parametrize("function", TEN_TIMES)
def test_ten_times_the_usual_input_works(function):
    in_child(within_caps, function)


def test_a_story_that_is_past_a_new_limit_opens_plays_and_can_shrink(tmp_path):
    with punchcard.open(tmp_path / "s.db", embedder=None, tokenizer=len) as runtime:
        session = runtime.create_session(CARD, id="s", state={"n": 0}, variables={"v": "v" * 9000})
        session.apply([add("/a", "a" * 9000), add("/b", "b" * 9000)])
        save = session.export_save()
    with punchcard.open(
        tmp_path / "s.db", embedder=None, tokenizer=len, limits={"state_bytes": 1000}
    ) as runtime:
        for session in (runtime.session("s"), runtime.import_save(save, id="copy")):
            play(session, "_.add('n', 1);")
            with pytest.raises(StateError, match="state_bytes"):
                session.apply([add("/c", 1)])
            session.apply([{"op": "remove", "path": "/a"}])
            assert cards.state(session) == {"n": 1, "b": "b" * 9000}


def test_what_was_stored_replays_the_same_with_no_time_at_all(tmp_path):
    with punchcard.open(tmp_path / "s.db", embedder=None) as runtime:
        session = runtime.create_session(CARD, id="s", state={"n": 0})
        session.append("assistant", "_.add('n', 1);" * 5)
        save = session.export_save()
    with punchcard.open(tmp_path / "s.db", embedder=None, limits={"render_seconds": 0}) as runtime:
        for session in (runtime.session("s"), runtime.import_save(save, id="copy")):
            assert len(session.append("assistant", "_.add('n', 1);").rejected) == 1
    with punchcard.open(tmp_path / "s.db", embedder=None) as runtime:
        assert [cards.state(runtime.session(id)) for id in ("s", "copy")] == [{"n": 5}] * 2


def test_each_turn_of_an_edit_or_an_import_has_its_own_time(monkeypatch):
    readings = iter(range(10**9))
    monkeypatch.setattr("punchcard._base.meter.thread_time", lambda: next(readings) / 10)
    with open_runtime(Limits()) as runtime:
        session = runtime.create_session(CARD, state={"n": 0})
        first = session.append("user", "Go.")
        turns = [session.append("assistant", "_.add('n', 1);" * count) for count in (30, *[1] * 30)]
        assert [len(turn.rejected) for turn in turns] == [30] + [0] * 30
        session.edit(first.id, "Go on.")
        chat = chats.chat(*[chats.reply("_.add('n', 1);")] * 30)
        stories = session, runtime.import_chat(chat, CARD, state={"n": 0})
        assert [cards.state(each) for each in stories] == [{"n": 30}] * 2


def test_every_limit_is_tried_and_documented():
    names = {field.name for field in fields(Limits)}
    past = {limit for _, limit, *_ in CASES.values()}
    # Time and a heap have no last amount that fits, so a runaway tries them.
    past |= {
        name for name in ("render_seconds", "script_bytes") for _, said in RUNAWAYS.values() if name in said
    }
    assert names <= past
    assert names == {name for each in TEN_TIMES.values() for name in each}
    page = (Path(__file__).parents[2] / "docs" / "limits.md").read_text("utf-8")
    assert set(re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE)) == names
