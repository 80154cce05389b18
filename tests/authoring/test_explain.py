import json

import pytest

import punchcard
from punchcard.authoring.explain import cached_prefix, explain
from punchcard.authoring.lore import why

CARD = '{% message "system", label="card" %}You are {{ char }}.{% endmessage %}'
STATE = '{% message "system", label="state" %}Health: {{ state.hp }}{% endmessage %}'
HURT = '{% if state.hp < 9 %}{% message "system", label="hurt" %}Ow.{% endmessage %}{% endif %}'
HISTORY = "{% history %}"
ENTRIES = [
    {"name": "Mill", "keys": ["mill"], "content": "It leans."},
    {"name": "River", "keys": ["river"], "content": "It is low."},
    {"name": "Cat", "keys": ["cat"], "content": "It sleeps."},
    {"name": "Tom", "keys": ["Tom"], "case_sensitive": True, "content": "He sweeps."},
    {"name": "Off", "keys": ["mill"], "enabled": False, "content": "Never."},
    {"name": "Aside", "keys": ["mill"], "outlet": "aside", "content": "Psst."},
    {
        "name": "Diary",
        "keys": ["mill"],
        "content": "Dear diary.",
        "access": {"scope": "private", "owner": "Bo"},
    },
]


def two_turns(runtime, source, **options):
    session = runtime.create_session({"name": "Ann"}, state={"hp": 9}, preset={"source": source})
    session.append("user", "Is the mill still standing? " * 5)
    earlier = session.render(**options)
    session.append("assistant", "It is. <UpdateVariable>_.add('hp', -1);</UpdateVariable>")
    session.append("user", "Then let us go in. " * 5)
    return session, earlier, session.render(**options)


def cached(runtime, source):
    session, earlier, later = two_turns(runtime, source)
    return cached_prefix(earlier, later, session.count_tokens)


@pytest.mark.parametrize(
    ("source", "culprit", "reason", "is_early"),
    [
        (CARD + HISTORY, None, "", False),
        (CARD + STATE + HISTORY, "state", "its text changed", True),
        (CARD + HURT + HISTORY, "hurt", "it is new", True),
        (CARD + HURT.replace("<", ">=") + HISTORY, "hurt", "it is gone", True),
        (CARD + HISTORY + STATE, "state", "it moves down as the chat grows", False),
    ],
)
def test_the_part_that_broke_the_prefix_is_named(runtime, source, culprit, reason, is_early):
    cache = cached(runtime, source)
    assert (cache.broken_by, cache.reason, cache.before_history) == (culprit, reason, is_early)


def test_the_cached_share_is_what_the_two_prompts_start_with():
    with punchcard.open(tokenizer=len, embedder=None) as runtime:
        _, earlier, later = two_turns(runtime, CARD + HISTORY)
        assert cached_prefix(earlier, later, len).share == earlier.tokens / later.tokens
        assert cached(runtime, CARD + STATE + HISTORY).tokens == len("You are Ann.Health: ") + 4


def test_a_cut_history_is_told_from_a_changed_one(runtime):
    session, earlier, later = two_turns(runtime, CARD + HISTORY, budget=70)
    explanation = explain(session, later, earlier)
    assert explanation.cache.reason == "its oldest messages were cut" and explanation.sections[1].dropped


@pytest.mark.parametrize(
    ("wanted", "is_in", "words"),
    [
        ("mill", True, "matched in the last message"),
        ("River", False, "'river' is 3 back"),
        ("Cat", False, "inside a longer word"),
        ("Tom", False, "another case"),
        ("4", False, "disabled"),
        ("Asid", False, "never reads lore.outlet('aside')"),
        ("Diary", False, "only Bo may know it"),
    ],
)
def test_why_says_what_became_of_an_entry(runtime, wanted, is_in, words):
    session = runtime.create_session({"name": "Ann"}, lorebooks=[{"entries": ENTRIES}])
    for text in ("The river!", "A catalogue, for tom.", "The mill."):
        session.append("user", text)
    [answer] = why(session, session.render(), wanted)
    assert answer.fate.in_prompt == is_in and words in f"{answer.fate.reason} {answer.hint}"


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("Hello.", "not_scanned"),
        ("{{ lore.entry('Mill') }}", "asked"),
        ("{% if lore.before %}Some lore.{% endif %}", "no_place"),
        ("{{ lore.before | upper }}", "key"),
    ],
)
def test_why_follows_an_entry_through_the_template(runtime, source, code):
    session = runtime.create_session(
        {"name": "Ann"}, lorebooks=[{"entries": ENTRIES}], preset={"source": source}
    )
    session.append("user", "The mill.")
    prompt = session.render()
    [answer] = why(session, prompt, "Mill")
    assert (answer.fate.code, answer.fate.in_prompt) == (code, "leans" in prompt.text.lower())


def test_explain_accounts_for_every_token_that_render_gives(cli, write):
    write("p.yaml", "{extends: rpg, memory: {mode: bm25}}")
    story = [
        "maren",
        "--preset",
        "p.yaml",
        "--lorebook",
        "saltmere",
        "--say",
        "Is that fog?",
        "--budget",
        1100,
    ]
    explanation = json.loads(cli("explain", *story, "--json").out)
    kept = sum(section["tokens"] for section in explanation["sections"] if section["kept"])
    assert kept == json.loads(cli("render", *story, "--json").out)["tokens"]
    out = cli("explain", *story).out
    assert all(
        words in out for words in ("dropped", "no room was left", "the key 'fog' matched", "stays cached")
    )
    assert "Did you mean 'Fog'?" in cli("explain", *story, "--why", "Fogg").err
    assert "state.character.trust >= 50" in cli("explain", *story, "--why", "quarrel").out


def test_explain_lists_recalled_memories(cli, write):
    texts = [
        "The brass key is under the anvil.",
        *(f"We walk on for mile {n}." for n in range(150)),
        "The anvil?",
    ]
    lines = [{"name": "Kai", "is_user": True, "mes": text} for text in texts]
    write("chat.jsonl", "\n".join(map(json.dumps, lines)))
    write("p.yaml", "{budget: 1200, memory: {mode: bm25, consolidate: false}}")
    out = cli("explain", "osric", "--chat", "chat.jsonl", "--preset", "p.yaml").out
    assert "The brass key is under the anvil." in out and "left out" in out


def test_a_files_text_is_shown_as_text(cli, write):
    name = "[bold]x[/oops] :smile: \x1b[2J\x9b"
    write("b.json", json.dumps({"entries": [{"name": name, "constant": True, "content": name}]}))
    for command in (
        ["explain"],
        ["explain", "--why", "0"],
        ["diff", "--preset", "rpg", "--preset", "classic"],
    ):
        out = cli(*command, "osric", "--lorebook", "b.json").out
        assert "[bold]x[/oops] :smile: \\x1b[2J\\x9b" in out
    out = cli("explain", "osric", "--lorebook", "b.json", "--json").out
    assert "\x9b" not in out and json.loads(out)["lore"][0]["name"] == name


def test_diff_compares_two_presets(cli, write):
    write("p.yaml", "options: {post_history: Be brief.}")
    out = cli("diff", write("ann.yaml", "name: Ann"), "--preset", "roleplay", "--preset", "p.yaml").out
    assert [line for line in out.splitlines() if line[:1] in ("+", "-") and line[1:]] == [
        "--- roleplay",
        "+++ p.yaml",
        "+── system ──",
        "+Be brief.",
    ]
    assert cli("diff", "osric", "--preset", "rpg", "--preset", "rpg").out == "The two prompts are the same.\n"


def test_diff_compares_two_turns(cli):
    story = ["osric", "--lorebook", "saltmere", "--say", "Fog?", "--say", "Yes.", "--say", "A wreck!"]
    assert "Fog" in json.loads(cli("diff", *story, "--json").out)["lore_removed"]
    difference = json.loads(cli("diff", *story, "--at", 1, "--at", -2, "--json").out)
    assert difference["lore_added"] == ["Fog"] and "+Fog?" in difference["lines"]
    assert "the chat has 4 messages" in cli("diff", *story, "--at", 9).err
    assert "nothing to compare" in cli("diff", "osric").err


def test_what_is_said_goes_through_the_presets_triage(cli, write):
    write(
        "p.yaml", "{extends: roleplay, triage: [{match: hug, ops: [{op: increment, path: /hugs, value: 1}]}]}"
    )
    write("s.yaml", "hugs: 0")
    write("c.yaml", "{name: Ann, first_mes: Hello.}")
    story = ("c.yaml", "--preset", "p.yaml", "--state", "s.yaml", "--say", "hug")
    assert "── user ──" not in cli("render", *story).out
    assert "+hugs: 1" in cli("diff", *story).out


@pytest.fixture
def long_story(write):
    lines = [
        {"name": "Kai", "is_user": True, "mes": f"We row past islet {n} and count gulls."} for n in range(80)
    ]
    write("chat.jsonl", "\n".join(map(json.dumps, [{"user_name": "Kai", "chat_metadata": {}}, *lines])))
    write("c.yaml", "{name: Ann, first_mes: Hello.}")
    return "c.yaml", "--chat", "chat.jsonl", "--budget", 900


def test_a_long_chat_is_summarised_before_its_prompt_is_built(cli, long_story):
    first, second = (cli("render", *long_story).out for _ in "ab")
    assert "The story so far" in first
    assert first == second


@pytest.mark.parametrize("command", ["render", "explain", "diff", "test"])
def test_no_model_is_used_unless_it_is_named(cli, long_story, monkeypatch, command):
    named = []

    def opened(embedder="auto", **options):
        named.append(embedder)
        return punchcard.open(embedder=None, **options)

    for module in ("cli.story", "authoring.runner"):
        monkeypatch.setattr(f"punchcard.{module}.open_runtime", opened)
    arguments = ("rpg", "-k", "dice") if command == "test" else long_story
    assert cli(command, *arguments).status == cli(command, *arguments, "--embedder", "mine").status == 0
    assert named == [None, "mine"]


def test_render_prints_the_shape_asked_for(cli):
    def system_places(*shape):
        messages = json.loads(
            cli("render", "maren", "--preset", "rpg", "--say", "Hi.", "--json", *shape).out
        )["messages"]
        return [place for place, message in enumerate(messages) if message["role"] == "system"]

    assert len(system_places()) > 1
    assert system_places("--shape", "portable") == [0]
    assert system_places("--shape", "no_system") == []


def test_lore_that_its_budget_cut_has_a_row_among_the_sections(runtime):
    book = {
        "entries": [{"name": name, "constant": True, "content": "word " * 90} for name in ("Fog", "Tide")]
    }
    session = runtime.create_session({"name": "Ann"}, lorebooks=[book])
    row = explain(session, session.render(budget=300)).sections[-1]
    assert (row.label, row.kept) == ("lore", False)
    assert row.reason == "2 entries did not fit the lore budget of 75 tokens: Fog, Tide"
    assert all(each.kept for each in explain(session, session.render()).sections)
