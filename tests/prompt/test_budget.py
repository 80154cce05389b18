import random
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

import punchcard


@pytest.fixture
def runtime():
    """A word is a token, so a message of six words takes ten."""
    with punchcard.open(embedder=None, tokenizer=lambda text: len(text.split())) as runtime:
        yield runtime


def story(runtime, source, messages=10, **options):
    session = runtime.create_session({"name": "Mara"}, preset={"source": source}, **options)
    for number in range(messages):
        session.append(("user", "assistant")[number % 2], f"m{number} a b c d e")
    return session


def heads(prompt):
    return [message["content"].split()[0] for message in prompt.messages]


def message(word, arguments=""):
    return f'{{% message "system"{arguments} %}}{word} a b c d e{{% endmessage %}}'


def test_priorities_are_fitted_around_the_history(runtime):
    source = message("rule") + message("low", ", priority=-1") + "{% history step=1 %}"
    session = story(runtime, source + message("high", ", priority=5"), messages=3)
    assert heads(session.render(budget=20)) == ["rule", "m2"]
    assert heads(session.render(budget=39)) == ["rule", "m2", "high"]
    assert heads(session.render(budget=50)) == ["rule", "m0", "m1", "m2", "high"]
    assert heads(session.render(budget=60)) == ["rule", "low", "m0", "m1", "m2", "high"]


def test_the_trace_has_each_sections_tokens_and_drops(runtime):
    session = story(runtime, message("low", ', priority=-1, label="aside"') + "{% history step=1 %}")
    aside, history = session.render(budget=35).trace.sections
    assert (aside.label, aside.tokens, aside.kept) == ("aside", 10, False)
    assert (history.tokens, history.messages, history.dropped) == (30, 3, 7)


def test_a_budget_error_says_what_did_not_fit(runtime):
    session = story(runtime, message("rule", ', label="rules"') + "{% history %}")
    with pytest.raises(punchcard.BudgetError, match=r"20 tokens.* 19 .*rules 10, the newest message 10"):
        session.render(budget=19)


def test_depth_places_a_message_inside_the_history(runtime):
    placed = (
        message("zero", ", depth=0") + message("late", ", depth=1, order=200") + message("one", ", depth=1")
    )
    session = story(runtime, placed + message("top", ', depth="top"') + "{% history %}", messages=2)
    assert heads(session.render()) == ["top", "m0", "one", "late", "m1", "zero"]


def test_the_note_is_injected_and_can_be_patched(runtime):
    session = story(runtime, "{% history %}", messages=2, note={"text": "{{char}} lies.", "depth": 1})
    assert heads(session.render()) == ["m0", "Mara", "m1"]
    session.patch({"note.text": "Rain.", "note.depth": 0})
    assert heads(session.render()) == ["m0", "m1", "Rain."]
    assert heads(session.render(preset={"source": "{% history inject=false %}"})) == ["m0", "m1"]


def test_a_full_window_moves_in_large_steps(runtime):
    session, prompts = story(runtime, "{% history %}", messages=20), []
    for number in range(20, 40):
        session.append("user", f"m{number} a b c d e")
        prompts.append(session.render(budget=200).messages)
    cuts = sum(after[: len(before)] != before for before, after in pairwise(prompts))
    assert 1 <= cuts <= 3
    assert min(map(len, prompts)) >= 9


def test_the_cut_depends_on_the_path_alone(runtime):
    rendered, unrendered = story(runtime, "{% history %}", 0), story(runtime, "{% history %}", 0)
    for number in range(60):
        for session in (rendered, unrendered):
            session.append("user", f"m{number} " + "word " * (number % 7))
        rendered.append("assistant", "A swipe " * 20, prompt=rendered.render(budget=150))
        rendered.swipe()
    assert rendered.render(budget=150).messages == unrendered.render(budget=150).messages


def test_a_long_chat_shares_most_of_each_prompt_with_the_last():
    rng, words = (
        random.Random(1),
        ["the", "old", "road", "turned", "past", "a", "quiet", "mill", "by", "night"],
    )
    with punchcard.open(embedder=None) as runtime:
        source = '{% message "system" %}' + "Be brief. " * 130 + "{% endmessage %}{% history %}"
        session, prompts = runtime.create_session({"name": "Mara"}, preset={"source": source}), []
        for _ in range(300):
            session.append("user", " ".join(rng.choices(words, k=60)))
            prompts.append(session.render(budget=8192))
            session.append("assistant", " ".join(rng.choices(words, k=60)))
    full = prompts[70:]
    kept = sum(old.tokens for old, new in pairwise(full) if new.text.startswith(old.text))
    assert kept / sum(prompt.tokens for prompt in full[1:]) > 0.9
    assert sum(prompt.tokens for prompt in full) / len(full) > 0.8 * 8192


def test_only_new_text_is_counted():
    counted = []
    with punchcard.open(embedder=None, tokenizer=lambda text: counted.append(text) or 1) as runtime:
        session = story(runtime, message("rule") + "{% history %}", messages=1000)
        session.render()
        counted.clear()
        session.append("user", "One more.")
        session.render()
    assert counted == ["One more."]


@given(st.text(st.sampled_from("ab /\n\r\t.'灯1S\x1c\x85\u2028\u0301"), min_size=1).filter(str.strip))
def test_counting_line_by_line_gives_the_count_of_the_whole(text):
    whole = pytest.importorskip("rs_bpe.bpe").openai.o200k_base().count
    with punchcard.open(embedder=None) as runtime:
        session = runtime.create_session({"name": "Mara"}, preset={"source": "{{ options.text }}"})
        prompt = session.render(options={"text": text})
    assert prompt.tokens == whole(prompt.text) + 4


def test_a_named_tokenizer_counts_the_prompt():
    from tokenizers import Tokenizer

    name, text = "openai-community/gpt2", "我去灯塔了, said Mara."
    with punchcard.open(embedder=None, tokenizer=name) as runtime:
        prompt = runtime.create_session({"name": "Mara"}, preset={"source": text}).render()
    assert prompt.tokens == len(Tokenizer.from_pretrained(name).encode(text)) + 4


ACCESSES = [
    None,
    {"scope": "private", "owner": "Bo"},
    {"scope": "conditional", "condition": "state.lit"},
    {"scope": "conditional", "condition": "not state.lit"},
]
EVENTS = st.one_of(
    st.tuples(st.just("say"), st.integers(0, 3), st.integers(1, 4)),
    st.tuples(st.sampled_from(["toggle", "back", "hide"]), st.integers(1, 6), st.just(0)),
)


@given(st.lists(st.tuples(EVENTS, st.sampled_from(["Ann", "Bo"]), st.integers(1, 12)), max_size=40))
def test_the_window_kept_between_renders_equals_one_worked_out_afresh(steps):
    with punchcard.open(embedder=None, tokenizer=lambda text: 1) as runtime:
        preset = {"source": "{% history step=1 %}"}
        session = runtime.create_session(
            [{"name": "Ann"}, {"name": "Bo"}], preset=preset, state={"lit": True}
        )
        for number, ((event, which, count), actor, room) in enumerate(steps):
            for index in range(count):
                session.append("user", f"{number}.{index}", access=ACCESSES[which])
            if event == "hide":
                session.append("user", "Hidden.", hidden=True)
            if event == "toggle":
                session.apply(
                    [{"op": "replace", "path": "/lit", "value": not session.punchcards().state.lit}]
                )
            if event == "back":
                session.checkout(max(session.head.id - which, 0))
            lit = session.punchcards().state.lit
            barred = {"state.lit": not lit, "not state.lit": lit, None: False}
            heard = [
                turn.text
                for turn in session.history()
                if not (turn.hidden or barred[turn.access.condition]) and turn.access.owner in (None, actor)
            ]
            prompt = session.render(actor=actor, budget=5 * room)
            assert [each["content"] for each in prompt.messages] == heard[-room:]
