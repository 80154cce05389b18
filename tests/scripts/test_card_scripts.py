import pytest

import punchcard
from tests.scripts.cards import IMPORT, MVU, card, patch, play, schema, state

SHAPE = """{
  hp: z.coerce.number().transform(v => _.clamp(v, 0, 100)).prefault(10),
  mood: z.enum(['calm', 'angry']).prefault('calm'),
  bag: z.record(z.string(), z.object({count: z.coerce.number(), note: z.string().prefault('')}))
    .transform(all => _.pickBy(all, item => item.count > 0)).prefault({}),
}"""
DEFAULTS = {"hp": 10, "mood": "calm", "bag": {}}


def changes(turn):
    return [(each.op, each.path, each.old, each.new) for each in turn.changes]


def test_a_schema_gives_the_initial_state_its_defaults(runtime):
    ann = card(initvar="hp: '500'\nother: 1", scripts=[schema(SHAPE)])
    assert state(runtime.create_session(ann)) == {**DEFAULTS, "hp": 100, "other": 1}
    greeted = runtime.create_session({**ann, "first_mes": "Hi.<initvar>\nmood: angry\n</initvar>"})
    assert state(greeted) == {**DEFAULTS, "mood": "angry"} and greeted.head.changes == []


def test_a_schema_runs_after_each_command_and_the_log_has_its_values(runtime):
    session = runtime.create_session(card(scripts=[schema(SHAPE)]))
    turn = play(
        session, patch(("delta", "/hp", 500), ("delta", "/hp", -5), ("insert", "/bag/rope", {"count": "1"}))
    )
    assert changes(turn) == [
        ("replace", "/hp", 10, 100),
        ("replace", "/hp", 100, 95),
        ("add", "/bag/rope", None, {"count": 1, "note": ""}),
    ]
    turn = play(session, patch(("delta", "/bag/rope/count", -1)))
    assert state(session) == {**DEFAULTS, "hp": 95} and not turn.rejected


def test_what_a_schema_refuses_or_strips_is_rejected(runtime):
    session = runtime.create_session(card(initvar="bag: {map: {count: 1}}", scripts=[schema(SHAPE)]))
    turn = play(
        session, patch(("replace", "/mood", "banana"), ("insert", "/bag/map/age", 1), ("delta", "/hp", 1))
    )
    assert [(each.code, each.path) for each in turn.rejected] == [
        ("invalid_value", "/mood"),
        ("not_extensible", "/bag/map/age"),
    ]
    assert "angry" in turn.rejected[0].message and changes(turn) == [("replace", "/hp", 10, 11)]


def test_a_schema_may_derive_a_key_that_a_reply_cannot_write(runtime):
    shape = "{me: z.object({xp: z.number()}).transform(me => ({...me, _level: Math.floor(me.xp / 10)}))}"
    session = runtime.create_session(card(initvar="me: {xp: 5}", scripts=[schema(shape)]))
    turn = play(session, patch(("delta", "/me/xp", 20), ("replace", "/me/_level", 9)))
    assert state(session) == {"me": {"xp": 25, "_level": 2}} and len(turn.rejected) == 1


def test_a_runaway_schema_is_left_out_but_a_reply_cannot_escape_one_that_works(caplog):
    stuck = schema("{hp: z.number().transform(v => { while (v === 13); return Math.min(v, 20) })}")
    with punchcard.open(embedder=None, limits={"render_seconds": 1}) as runtime:
        session = runtime.create_session(card(initvar="hp: 1", scripts=[stuck]))
        turn = play(session, patch(*[("replace", "/hp", hp) for hp in (2, 13, 99)]))
        assert state(session) == {"hp": 2} and len(turn.rejected) == 2
        assert not play(session, patch(("replace", "/hp", 13))).rejected
    assert "'schema' was left out: it ran out of time" in caplog.text


def test_a_long_integer_passes_through_a_schema_unchanged(runtime):
    session = runtime.create_session(card(scripts=[schema(SHAPE)]), state={"id": 2**70 + 1})
    play(session, patch(("delta", "/hp", 1)))
    assert state(session)["id"] == 2**70 + 1


def test_the_host_supplies_a_file_that_a_card_imports(runtime, tmp_path, caplog):
    url = "https://example.invalid/dist/%E5%8F%98%E9%87%8F/schema.js"
    file = tmp_path / "schema.js"
    file.write_text(
        "import{registerMvuSchema as r}from'https://example.invalid/mvu_zod.js';import*as t from\"zod\";"
        "const s=/['\"]import/,e=t.z.object({hp:t.z.number().prefault(7)});$(()=>{r(e)});export{e as Schema};"
    )
    cards = [
        card(scripts=[each]) for each in (f"import '{url}';", f"await import(`{url}?t=${{Date.now()}}`)")
    ]
    with punchcard.open(embedder=None, script_imports={url: file}) as supplied:
        assert [state(supplied.create_session(each)) for each in cards] == [{"hp": 7}] * 2
    caplog.clear()
    assert state(runtime.create_session(cards[0])) == {}
    assert "never fetched" in caplog.text
    with pytest.raises(punchcard.UsageError, match="cannot be read"):
        punchcard.open(script_imports={url: tmp_path / "absent.js"})


def test_hooks_run_on_mvus_events(runtime):
    hooks = """$(async () => {
      await waitGlobalInitialized('Mvu');
      eventOn(Mvu.events.VARIABLE_INITIALIZED, v => { v.stat_data.turns = 0 });
      eventOn(Mvu.events.VARIABLE_UPDATE_STARTED, v => { v.stat_data.turns++ });
      eventOn(Mvu.events.COMMAND_PARSED, (v, commands) => {
        _.remove(commands, each => each.args[0] === 'gold');
        commands.forEach(each => { each.args[0] = each.args[0].replace('-', '') });
      });
      eventOn('mag_variable_updated', (stat, path, old, now) => { stat.last = `${path} ${old} ${now}` });
      eventOn(Mvu.events.VARIABLE_UPDATE_ENDED, (v, old) => {
        v.stat_data.hp = Math.min(v.stat_data.hp, old.stat_data.hp + 3);
        v.stat_data.at = getLastMessageId();
      });
      $('#bar').find('b').text('no page');
    });"""
    session = runtime.create_session(card(initvar="hp: 5\ngold: 1", scripts=[MVU, hooks]))
    turn = play(session, "<UpdateVariable>_.add('h-p', 50);\n_.set('gold', 1, 99);</UpdateVariable>")
    assert (
        state(session) == {"hp": 8, "gold": 1, "turns": 1, "last": "hp 5 55", "at": 1} and not turn.rejected
    )
    play(session)
    assert state(session)["turns"] == 2


def test_a_hook_that_throws_leaves_nothing_and_stops_nothing(runtime, caplog):
    bad = "eventOn(Mvu.events.VARIABLE_UPDATE_ENDED, v => { v.stat_data.hp = 0; document.title })"
    session = runtime.create_session(card(scripts=[bad, f"{IMPORT}Mvu.events; (", schema(SHAPE)]))
    play(session, patch(("delta", "/hp", 500)))
    assert state(session)["hp"] == 100
    assert (
        "'s0' was left out: ReferenceError" in caplog.text and "'s1' was left out: SyntaxError" in caplog.text
    )


def test_a_hook_that_throws_loses_no_command_and_no_later_hooks_write(runtime):
    scripts = [
        "eventOn(Mvu.events.COMMAND_PARSED, (all, commands) => { commands.length = 0; document.title })",
        "eventOn(Mvu.events.SINGLE_VARIABLE_UPDATED, state => { state.junk = 1; document.title })",
        "eventOn(Mvu.events.SINGLE_VARIABLE_UPDATED, state => { state.hits++ })",
    ]
    session = runtime.create_session(card(initvar="{hp: 5, hits: 0}", scripts=scripts))
    play(session, patch(("replace", "/hp", 4)))
    assert state(session) == {"hp": 4, "hits": 1}


@pytest.mark.parametrize("preset", ["roleplay", "classic"])
def test_injected_prompts_are_filtered_then_scanned_or_placed(runtime, preset):
    script = """$(() => injectPrompts([
      {id: 'a', position: 'none', content: '[[storm]]', filter: () => getAllVariables().stat_data.hp === 0},
      {id: 'b', position: 'in_chat', depth: 0, content: '{{char}} [[storm]]', should_scan: false},
    ]))"""
    ann = card({"keys": ["[[storm]]"], "content": "Thunder."}, initvar="hp: 1", scripts=[script])
    session = runtime.create_session(ann, preset=preset)
    session.append("user", "Hello.")
    text = session.render().text
    assert "Thunder." not in text and text.index("Hello.") < text.index("Ann [[storm]]")
    play(session, patch(("replace", "/hp", 0)))
    text = session.render().text
    assert "Thunder." in text and text.count("[[storm]]") == 1


def test_a_value_that_the_schema_refuses_turns_off_no_clamp_on_another(runtime, caplog):
    session = runtime.create_session(card(scripts=[schema(SHAPE)]))
    faults = {"/mood": "sleepy", "/bag/oar": {"count": "many"}}
    session.apply([{"op": "add", "path": path, "value": value} for path, value in faults.items()])
    for _ in range(2):
        turn = play(session, patch(("replace", "/hp", 500), ("add", "/bag/rope", {"count": "2"})))
    assert not turn.rejected
    bag = {"oar": {"count": "many", "note": ""}, "rope": {"count": 2, "note": ""}}
    assert state(session) == {"hp": 100, "mood": "sleepy", "bag": bag}
    assert caplog.text.count("does not suit its schema") == 1 and "/mood" in caplog.text
