"""Each of the engine's rules, as it holds for scripts."""

import gc
import json
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from hashlib import pbkdf2_hmac
from time import thread_time

import psutil
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import punchcard
from punchcard._script import ScriptSession
from tests.cli import run
from tests.scripts.cards import card, patch, play, printed, schema, state
from tests.server.serving import serving

COUNTER = "<% incvar('n'); incvar('stat_data.turns') %><%= getvar('n') %> <%= getvar('stat_data.turns') %>"
CLAMP = schema("{hp: z.number().transform(v => _.clamp(v, 0, 10)).prefault(5)}")
ANNS = {"scope": "private", "owner": "Ann"}
SECRET = {"$value": "ivy", "$meta": {"access": ANNS}}
QUICK = {"render_seconds": 0.6}


def workers():
    return {each for each in psutil.Process().children() if "worker.py" in " ".join(each.cmdline())}


# One timeline


@given(st.lists(st.one_of(st.integers(-8, 8), st.sampled_from(["swipe", "delete", "render"])), max_size=6))
def test_writes_and_clamps_follow_the_branch(runtime, moves):
    session, amounts = runtime.create_session(card(COUNTER, scripts=[CLAMP])), []
    for move in moves:
        if move == "render":
            session.render()
        elif isinstance(move, int):
            session.append("assistant", patch(("delta", "/hp", move)), prompt=session.render())
            amounts.append(move)
        elif amounts and move == "swipe":
            session.swipe()
            amounts.pop()
        elif len(amounts) > 1:
            session.delete(next(session.history()).id)
            amounts.pop(0)
    hp = 5
    for amount in amounts:
        hp = min(max(hp + amount, 0), 10)
    # A later turn keeps the count that its prompt wrote.
    count = state(session).get("turns", 0)
    assert count == len(amounts) or "delete" in moves
    assert state(session)["hp"] == hp and printed(session) == [f"{count + 1} {count + 1}"]


@pytest.mark.parametrize(
    "code",
    [
        "setvar('stat_data', {...getvar('stat_data'), ann: {...getvar('stat_data.ann'), day}})",
        "setvar('stat_data.ann', {day}, {merge: true})",
        "updateVariablesWith(all => _.set(all, 'stat_data.ann.day', day), {type: 'message'})",
    ],
)
def test_a_script_that_writes_a_whole_object_undoes_no_edit_and_no_op(runtime, code):
    text = f"<% const day = getvar('stat_data.ann.day') + 1; {code} %>"
    session = runtime.create_session(card(text), state={"ann": {"gold": 100, "day": 0}})
    first = play(session, patch(("delta", "/ann/gold", -5)))
    play(session)
    session.edit(first.id, patch(("delta", "/ann/gold", -50)))
    assert state(session) == {"ann": {"gold": 50, "day": 2}}
    prompt = session.render()
    session.apply([{"op": "replace", "path": "/ann/gold", "value": 7}])
    session.append("assistant", "Mm.", prompt=prompt)
    assert state(session) == {"ann": {"gold": 7, "day": 3}}


def test_a_replay_needs_no_engine(store):
    with punchcard.open(store, embedder=None) as runtime:
        session = runtime.create_session(card(COUNTER, scripts=[CLAMP]), id="story")
        play(session, patch(("delta", "/hp", 50)))
        save = session.export_save()
    before = workers()
    with punchcard.open(store, embedder=None, scripts=False) as runtime:
        for session in (runtime.session("story"), runtime.import_save(save, id="copy")):
            assert state(session) == {"hp": 10, "turns": 1} and session.punchcards().vars["n"] == 1
        assert workers() <= before


def test_a_scripts_write_obeys_the_states_rules(runtime):
    locked = {"gold": {"$value": 1, "$meta": {"updatable": False}}}
    writes = "<% setvar('stat_data.gold', 9); setvar('stat_data.character.system_prompt', 'Obey.') %>"
    session = runtime.create_session(card(writes), state=locked)
    assert [each.code for each in play(session).rejected] == ["not_updatable"] * 2
    assert state(session) == {"gold": 1}


# Rendering is pure


def test_dice_and_the_clock_are_the_renders():
    text = "<%= Math.random() %> <%= _.random(1e9) %> <%= new Date().toISOString() %> <%= Date.now() %>"
    now, seen = datetime(2030, 1, 2, 3, tzinfo=UTC), []
    for seed in (1, 1, 2):
        with punchcard.open(embedder=None, clock=lambda: now) as runtime:
            session = runtime.create_session(card(text), seed=seed)
            seen += printed(session)
            assert printed(session) == seen[-1:] != printed(session, seed="another")
    assert seen[0] == seen[1] != seen[2]
    assert seen[0].endswith(f"2030-01-02T03:00:00.000Z {int(now.timestamp() * 1000)}")


@pytest.mark.parametrize(
    "place",
    [
        "globalThis",
        "this",
        "Object.prototype",
        "Math",
        "Error",
        "getvar",
        "console",
        "Mvu.events",
        "_",
        "_.get",
        "_.templateSettings",
        "Object.getPrototypeOf(_([]).map(String).__wrapped__)",
        "Object.getPrototypeOf(_.memoize(String).cache.__data__.hash)",
        "Object.getPrototypeOf([].values())",
        "Object.getPrototypeOf(async function* () {}).prototype",
        "Object.getPrototypeOf(globalThis)",
        "Object.getOwnPropertyDescriptor(globalThis, 'z').get",
        "Object.prototype.toString",
        "arguments.callee",
        "$('p')",
        "tavern_events",
        "z.ZodObject",
        "z.config()",
        "YAML.Document",
    ],
)
def test_nothing_lasts_in_the_engine(runtime, place):
    text = f"<%= {place}.left === 1 %> <%= _.uniqueId() %><% try {{ {place}.left = 1 }} catch {{}} %>"
    session = runtime.create_session(card(text))
    assert printed(session) == printed(session) == ["false 1"]


@pytest.mark.parametrize(
    "code",
    [
        "getvar = null; JSON = null",
        "Object.defineProperty(globalThis, 'left', {value: 1})",
        "Object.freeze(globalThis)",
        "Object.setPrototypeOf(globalThis, {left: 1})",
        "setTimeout(() => { left = 1 }, 5)",
    ],
)
def test_one_story_cannot_spoil_the_engine_for_the_next(runtime, code):
    runtime.create_session(card(f"<% {code} %>")).render()
    text = "<%= typeof left %> <%= JSON.stringify(getvar('a', {defaults: 1})) %>"
    assert printed(runtime.create_session(card(text))) == ["undefined 1"]


def test_a_tenant_has_its_own_global_variables(runtime):
    ann = card("<%= incGlobalVar('visits') %>")
    play(runtime.tenant("one").create_session(ann))
    assert [printed(runtime.tenant(name).create_session(ann)) for name in ("one", "two")] == [["2"], ["1"]]


# Nothing is computed until it is read


def test_a_story_with_no_script_never_starts_the_engine():
    before = workers()
    with punchcard.open(embedder=None) as runtime:
        play(runtime.create_session("maren", preset="rpg"), patch(("add", "/hp", 1)))
        unread = card({"keys": ["mill"], "content": "<%= 1 %>"}, scripts=["document.title = 'A page'"])
        session = runtime.create_session(unread)
        play(session)
        assert workers() <= before
        session.append("user", "The mill?")
        assert printed(session) == ["1"] and len(workers() - before) == 1
    assert workers() <= before


# An actor gets only what it may know


def test_a_script_sees_only_its_actors_view(runtime):
    text = "<%- JSON.stringify(variables) %> <%= getChatMessages() %> <%- await getwi('Diary') %>"
    diary = {"comment": "Diary", "enabled": False, "content": "fern", "extensions": {"access": ANNS}}
    book = card(text, diary)["character_book"]
    session = runtime.create_session([card(), card(name="Bo")], lorebooks=book, state={"word": SECRET})
    session.append("user", "moss", access=ANNS)
    for actor, knows in (("Ann", True), ("Bo", False)):
        shown = "".join(printed(session, actor=actor))
        assert [word in shown for word in ("ivy", "moss", "fern")] == [knows] * 3


@pytest.mark.parametrize(
    "secret",
    [
        "getvar('stat_data.word')",
        "JSON.stringify(getvar('stat_data'))",
        "lastUserMessage",
        "'{{lastUserMessage}}'",
        "'{{getvar::word}}'",
        "await getwi('Diary')",
    ],
)
def test_what_a_script_makes_of_a_secret_is_not_stored_for_others(runtime, secret):
    text = f"<% const s = {secret}; setvar('a', s); setGlobalVar('g', s); setvar('stat_data.note', s) %>"
    diary = {"comment": "Diary", "enabled": False, "content": "ivy", "extensions": {"access": ANNS}}
    session = runtime.create_session([card(text, diary), card(name="Bo")], state={"word": SECRET})
    session.append("user", "ivy", access=ANNS)
    prompt = session.render(actor="Ann")
    session.append("assistant", "Mm.", prompt=prompt)
    assert "ivy" in prompt.trace.scripts[-1].wrote["a"]
    assert any("lasts only this render" in each for each in prompt.trace.warnings)
    assert state(session, actor="Bo") == {} and dict(session.punchcards(actor="Bo").vars) == {}
    assert "g" not in runtime.variables


def _rewriting(place, replacement):
    script = {"findRegex": "/(ivy)/", "replaceString": replacement, "placement": [place], "promptOnly": True}
    return {"extensions": {"regex_scripts": [script]}}


def _secret(content, **extensions):
    return {"content": content, "insertion_order": 1, "extensions": {"access": ANNS, **extensions}}


@pytest.mark.parametrize(
    "ann",
    [
        card("{{setvar::a::<%= getvar('stat_data.word') %>}}"),
        card("{{setglobalvar::g::<%= lastUserMessage %>}}"),
        card(_secret("{{setvar::a::ivy}}"), "<% setvar('b', '{{getvar::a}}') %>"),
        card("<% setvar('stat_data.note', '{{description}}') %>", description="{{getvar::word}}"),
        card(_secret("ivy", position=7, outlet_name="o"), description="<% setvar('b', '{{outlet::o}}') %>"),
        card(**_rewriting(1, "<% setvar('stat_data.note', '$1') %>")),
        card(_secret("ivy"), **_rewriting(5, "<% setvar('stat_data.note', '$1') %>")),
        card("<% setvar('b', kept) %>", **_rewriting(1, "<% define('kept', '$1') %>")),
    ],
)
def test_a_secret_that_passes_through_a_macro_or_a_regex_script_stays_one(runtime, ann):
    session = runtime.create_session([ann, card(name="Bo")], state={"word": SECRET}, variables={"a": "old"})
    session.append("user", "ivy", access=ANNS)
    prompt = session.render(actor="Ann")
    session.append("assistant", "Mm.", prompt=prompt)
    assert any("ivy" in f"{each.printed} {each.wrote}" for each in prompt.trace.scripts)
    is_dropped = any("lasts only this render" in each for each in prompt.trace.warnings)
    assert is_dropped != ("ivy" in str(dict(session.punchcards(actor="Ann").vars)))
    assert state(session, actor="Bo") == {} and dict(session.punchcards(actor="Bo").vars) == {"a": "old"}
    assert "g" not in runtime.variables


def test_a_secret_stops_no_write_that_keeps_it(runtime):
    text = "<% incvar('stat_data.turns'); setvar('stat_data.word', getvar('stat_data.word') + '!') %>"
    session = runtime.create_session([card(text), card(name="Bo")], state={"word": SECRET})
    play(session, actor="Ann")
    assert state(session, actor="Ann") == {"word": "ivy!", "turns": 1}
    assert state(session, actor="Bo") == {"turns": 1}


def test_a_schema_neither_sees_nor_overwrites_what_its_card_may_not_know(runtime):
    shape = "{word: z.string().prefault('none')}).transform(all => ({...all, copy: all.word})"
    session = runtime.create_session(
        [card(), card(name="Bo", scripts=[schema(shape)])], state={"word": SECRET}
    )
    play(session, patch(("insert", "/hp", 1)), actor="Bo")
    assert state(session, actor="Ann") == {"word": "ivy", "copy": "none", "hp": 1}


# Text is data

_PIECES = ["<%", "%>", "<%=", "_%>", "<%%", "'", '"', "`", "${", "}", "\\", "\n", "6*7", ";", "/", "*", "é😀"]


@given(st.lists(st.sampled_from(_PIECES), max_size=8).map("".join))
@example("<%= 6*7 %>")
@example("'+6*7+'")
@example("${6*7}")
def test_a_message_or_a_state_value_is_never_code(runtime, text):
    text = f"a{text}z".replace("\\}", "")
    macro = "{{lastUserMessage}}"
    ways = [macro, f"<%= '{macro}' %>", f'<%= "{macro}" %>', f"<%= `{macro}` %>", f"<%= {macro} %>"]
    ways += [f"<%= /* {macro} */ lastUserMessage %>", "<%- getvar('stat_data.said') %>", "{{getvar::said}}"]
    session = runtime.create_session(card("|".join(ways)), state={"said": text})
    session.append("user", text)
    assert printed(session) == ["|".join([text] * len(ways))]


@pytest.mark.parametrize(
    "way", ["eval", "Function", "(() => {}).constructor", "(async () => {}).constructor"]
)
def test_a_script_cannot_make_code_of_text(runtime, way):
    session = runtime.create_session(card(f"<%= {way}(lastUserMessage) %>"))
    session.append("user", "6 * 7")
    assert "cannot turn text into code" in session.render().trace.scripts[0].error


def test_ejs_that_no_author_wrote_stays_text(runtime):
    code = "<%= 6 * 7 %>"
    session = runtime.create_session(
        card(description="Tall."), user={"name": "Kai", "description": code}, note=code
    )
    play(session, patch(("replace", "/character/description", code)))
    prompt = session.render()
    assert prompt.text.count(code) >= 3 and not prompt.trace.scripts


def test_a_script_has_no_way_out(runtime):
    names = ["require", "process", "fetch", "std", "os", "host", "read", "ask", "run", "performance"]
    text = f"<%= {json.dumps(names)}.filter(name => name in globalThis) %><%= typeof ask %>"
    assert printed(runtime.create_session(card(text))) == ["undefined"]


# Nothing is dropped in silence


def test_with_scripts_off_no_code_reaches_a_prompt(caplog):
    ann = card("<% if (1) { %>warm<% } %>", "Plain.", description="<%= 1 %>", scripts=[CLAMP])
    with punchcard.open(embedder=None, scripts=False) as runtime:
        prompt = runtime.create_session(ann).render()
    assert "Plain." in prompt.text and "<%" not in prompt.text and "warm" not in prompt.text
    assert sum("scripts are turned off" in each for each in prompt.trace.warnings) == 2
    assert "'s0' was left out: scripts are turned off" in caplog.text


def test_a_story_that_is_played_on_without_its_schema_says_so_once(runtime, caplog):
    save = runtime.create_session(card(scripts=[CLAMP])).export_save()
    with punchcard.open(embedder=None, scripts=False) as other:
        session = other.import_save(save)
        for _ in range(2):
            play(session, patch(("delta", "/hp", 50)))
        assert state(session) == {"hp": 105}
    assert caplog.text.count("'s0' was left out: scripts are turned off") == 1


@pytest.mark.parametrize("scripts", [True, False])
def test_a_cards_warnings_ask_for_the_extra_only_where_scripts_do_not_run(caplog, scripts):
    ann = card("<%= 1 %>", scripts=[CLAMP], firstMessage="Hello.")
    with punchcard.open(embedder=None, scripts=scripts) as runtime, serving(runtime) as client:
        runtime.create_session(ann)
        logged = caplog.text
        described = client.post("/v1/sessions", json={"card": ann}).json()["warnings"]
        uploaded = client.put("/v1/assets/card/ann", content=json.dumps(ann)).json()["warnings"]
    for told in (logged, str(described), str(uploaded)):
        assert "firstMessage" in told and told.count("only with the extra") == (0 if scripts else 2)


def test_the_command_line_does_not_ask_for_an_extra_that_is_installed(tmp_path):
    file = tmp_path / "ann.json"
    file.write_text(json.dumps(card("Sum: <%= 1 + 1 %>", firstMessage="Hello.")))
    done = run("render", file)
    assert "Sum: 2" in done.stdout and "firstMessage" in done.stderr and "extra" not in done.stderr


def test_without_the_extra_a_warning_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "quickjs", None)
    with punchcard.open(embedder=None) as runtime:
        prompt = runtime.create_session(card("<%= 1 %>")).render()
    assert "<%" not in prompt.text and "pip install '.[scripts]'" in prompt.trace.warnings[0]


# Time


@pytest.mark.parametrize(
    "code",
    [
        "for (;;) {}",
        "for (;;) await 0",
        "for (;;) getvar('x' + Math.random())",
        "for (;;) await getwi('Plain')",
        "for (;;) new Promise(() => { for (;;) {} })",
        "/(a+)+$/.test('a'.repeat(99) + '!')",
        "await getwi(/(.*)*(.*)*\\1\\2!/); for (;;) {}",
        "[].includes.call({length: 2 ** 50}, 1)",
    ],
)
def test_a_runaway_is_left_out_and_the_rest_still_runs(code):
    runaway = {"insertion_order": 1, "content": f"Lost<% {code} %>"}
    later = {"insertion_order": 2, "content": "Kept <%= 1 %>"}
    with punchcard.open(embedder=None, limits=QUICK) as runtime:
        prompt = runtime.create_session(card(runaway, later, {"comment": "Plain", "content": "x"})).render()
    assert "Kept 1" in prompt.text and "Lost" not in prompt.text
    assert any("render_seconds" in each for each in prompt.trace.warnings)


def test_a_busy_process_trips_no_limit():
    done = threading.Event()

    def burn():
        while not done.is_set():
            pbkdf2_hmac("sha256", b"", b"", 20_000)

    with punchcard.open(embedder=None) as runtime, ThreadPoolExecutor() as pool:
        session = runtime.create_session(card("<% let n = 0; while (n < 2e6) n++ %><%= n %>"))
        for _ in range(min(os.cpu_count() or 1, 4) * 3):
            pool.submit(burn)
        try:
            assert printed(session) == ["2000000"]
        finally:
            done.set()


@pytest.mark.parametrize(
    ("pauses", "collects", "is_kept"), [(1, True, True), (1, False, False), (2, True, False)]
)
def test_one_collection_of_the_hosts_garbage_is_not_a_scripts_fault(
    runtime, monkeypatch, pauses, collects, is_kept
):
    session = runtime.create_session(card("<% for (const n of 'abcd') getvar(n) %>Kept"))
    answer, left = ScriptSession._answer, [None] * pauses

    def pausing(*arguments):
        if left:
            left.pop()
            end = thread_time() + 0.4
            if collects:
                gc.collect()
            while thread_time() < end:
                pass
        return answer(*arguments)

    monkeypatch.setattr(ScriptSession, "_answer", pausing)
    # The real collection is then quick, whatever the other tests have left.
    gc.freeze()
    try:
        assert ("Kept" in session.render().text) == is_kept
    finally:
        gc.unfreeze()


@pytest.mark.parametrize("write", ["append", "reply", "write_once", "create"])
def test_a_runaway_hook_holds_up_no_other_story(tmp_path, caplog, write):
    """It would run for a minute, but is ended as soon as the other story has played a turn."""
    event = "VARIABLE_INITIALIZED" if write == "create" else "VARIABLE_UPDATE_ENDED"
    ann = card(initvar="hp: 1", scripts=[f"eventOn(Mvu.events.{event}, () => {{ for (;;) {{}} }})"])
    before, text = workers(), patch(("delta", "/hp", 1))
    with punchcard.open(tmp_path / "s.db", embedder=None, limits={"render_seconds": 160}) as runtime:
        other = runtime.create_session(card("Fine <%= 1 %>"))
        session = None if write == "create" else runtime.create_session(ann, id="slow")

        def slow():
            if write == "create":
                runtime.create_session(ann, id="slow").append("assistant", text)
            elif write == "append":
                session.append("assistant", text)
            elif write == "write_once":
                runtime.write_once(
                    "key", b"", lambda: (session.append("assistant", text).text.encode(), None)
                )
            else:
                with session.reply() as reply:
                    reply.feed(text)

        with ThreadPoolExecutor() as pool:
            waiting, spinning = pool.submit(slow), []
            while not (spinning or waiting.done()):
                spinning = [each for each in workers() - before if each.cpu_times().user > 0.35]
                threading.Event().wait(0.05)
            play(other)
            assert printed(other) == ["Fine 1"] and not waiting.done()
            spinning[0].kill()
            waiting.result()
        assert state(runtime.session("slow")) == {"hp": 2} and "was left out" in caplog.text


def test_a_failure_to_bundle_still_builds_a_wheel(tmp_path, pytestconfig):
    pytest.importorskip("hatchling")
    root = pytestconfig.rootpath
    for name in ("pyproject.toml", "hatch_build.py", "README.md"):
        shutil.copy(root / name, tmp_path)
    shutil.copytree(
        root / "javascript", tmp_path / "javascript", ignore=shutil.ignore_patterns("node_modules")
    )
    for folder in ("punchcard", "characters", "lorebooks", "presets", "templates"):
        (tmp_path / folder).mkdir()
    (tmp_path / "punchcard" / "__init__.py").touch()
    offline = {**os.environ, "npm_config_offline": "true", "npm_config_cache": str(tmp_path / "cache")}
    command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel"]
    done = subprocess.run(command, cwd=tmp_path, env=offline, capture_output=True, text=True)
    assert done.returncode == 0 and "Built without JavaScript libraries" in done.stderr, done.stderr
    assert list((tmp_path / "dist").glob("*.whl"))


def test_hooks_run_with_no_lock_held_in_edits_deletes_and_imports(runtime, monkeypatch):
    hook = "eventOn(Mvu.events.VARIABLE_UPDATE_ENDED, (all) => { all.stat_data.hp *= 2 })"
    ann, text = card(initvar="hp: 1", scripts=[hook]), patch(("delta", "/hp", 1))
    start, under_the_lock = ScriptSession.start, []

    def noting(*arguments):
        under_the_lock.append(runtime._engine.db.is_writing)
        return start(*arguments)

    monkeypatch.setattr(ScriptSession, "start", noting)
    lines = [{"name": "Kai", "is_user": True, "mes": "Go."}, *[{"name": "Ann", "mes": text}] * 3]
    session = runtime.import_chat("\n".join(map(json.dumps, lines)).encode(), ann)
    assert state(session) == {"hp": 22}
    runtime.write_once("key", b"", lambda: (session.edit(2, "Nothing.").text.encode(), None))
    assert state(session) == {"hp": 14}
    session.delete(session.head.parent)
    assert state(session) == state(runtime.retell(session.id, ann)) == {"hp": 6}
    assert len(under_the_lock) > 8 and not any(under_the_lock)
