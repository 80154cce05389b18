import re
from random import Random

from hypothesis import given
from hypothesis import strategies as st

from tests.lore.mixes import WORDS, mix
from tests.lore.naive import NaiveScan
from tests.lore.stories import active, play, recorded, story

CASES = st.integers(0, 2**32).map(lambda seed: mix(Random(seed)))
AWKWARD = st.text("abAB_ -.éÉİΣς灯\n\x01\0\ud800😀", max_size=4)
LETTERS = "abisSſkKİıΣσςßẞǅ灯 "
PATTERNS = st.recursive(
    st.text(LETTERS, min_size=1, max_size=3)
    | st.sampled_from([".", r"\n", r"\x01", r"\x61", "[ab]", r"\b", "😀"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            ["{}{}", "{}|{}", "({}|){}", "(?:{})?{}", "({})+{}", "{}({}){{0,2}}", "(?!{}){}", "(?<={}){}"]
        ),
        inner,
        inner,
    ),
    max_leaves=4,
)


def uids(prompt):
    return sorted(entry.uid for entry in prompt.punchcards.lore.active)


def test_the_naive_scan_agrees_with_sillytavern():
    for case in recorded("random"):
        assert NaiveScan(case).all_scans() == [scan["active"] for scan in case["scans"]], case["id"]


@given(CASES)
def test_the_indexed_scan_equals_the_naive_one(runtime, case):
    assert [uids(prompt) for _, prompt in play(runtime, case)] == NaiveScan(case).all_scans()


@given(
    keys=st.lists(AWKWARD, min_size=1, max_size=12),
    pieces=st.lists(AWKWARD, max_size=8),
    padding=st.sampled_from([0, 2_040, 2_046]),
    whole=st.booleans(),
    exact=st.booleans(),
)
def test_a_key_is_found_exactly_where_a_plain_search_finds_it(runtime, keys, pieces, padding, whole, exact):
    said = "x" * padding + " ".join(pieces) + "".join(keys[::2]) + "!"

    def occurs(key):
        key, text = key.strip(), "\x01" + said.strip()
        if not exact:
            key, text = key.lower(), text.lower()
        edged = whole and not re.search(r"\s", key)
        return bool(
            key and re.search(rf"(?<!\w){re.escape(key)}(?!\w)" if edged else re.escape(key), text, re.A)
        )

    settings = {
        "match_whole_words": whole,
        "case_sensitive": exact,
        "include_names": False,
        "recursive": False,
    }
    session = story(runtime, [{"keys": [key]} for key in keys], said, lore=settings)
    assert uids(session.render()) == [uid for uid, key in enumerate(keys) if occurs(key)]


@given(
    keys=st.lists(st.tuples(PATTERNS, st.sampled_from(["", "i", "iu"])), min_size=10, max_size=30),
    said=st.lists(st.text(LETTERS + "AI😀\ud800", min_size=6, max_size=16), min_size=2, max_size=2),
    padding=st.sampled_from([0, 2_040]),
)
def test_a_regex_key_is_found_exactly_where_running_it_finds_it(runtime, keys, said, padding):
    said = ["x" + "\u2028" * padding + f"{text}!" for text in said]
    settings = {"include_names": False, "recursive": False}

    def found(form):
        entries = [{"keys": [form.format(*key)]} for key in keys]
        return uids(story(runtime, entries, *said, lore=settings).render())

    # The second form has a branch with no literal, which never matches, so it is run in every scan.
    assert found("/{}/{}") == found("/{}|[]/{}")


@given(CASES, st.lists(st.sampled_from(WORDS), min_size=1, max_size=3))
def test_a_swipe_restores_timers_and_variables(runtime, case, detour):
    for entry in case["book"]["entries"].values():
        entry["content"] += "{{incvar::fired}}"

    def outcome(swiping):
        seen = []
        for session, prompt in play(runtime, case):
            head = session.head.id
            if swiping:
                session.append("assistant", " ".join(detour), prompt=prompt)
                session.append("assistant", "And again.", prompt=session.render())
                session.swipe()
                session.swipe()
            assert session.head.id == head
            seen.append((uids(session.render()), session.render_string("{{ vars | tojson }}")))
        return seen

    assert outcome(swiping=True) == outcome(swiping=False)


@given(CASES, st.sets(st.integers(0, 11)))
def test_entries_hidden_from_an_actor_might_as_well_not_exist(runtime, case, secret):
    entries = case["book"]["entries"]
    access = {"extensions": {"access": {"scope": "private", "owner": "Tobin"}}}
    hidden = {key: entry | access if entry["uid"] in secret else entry for key, entry in entries.items()}
    absent = {key: entry for key, entry in entries.items() if entry["uid"] not in secret}

    def outcome(book):
        prompts = (prompt for _, prompt in play(runtime, case | {"book": {"entries": book}}))
        return [(prompt.text, list(prompt.trace.lore), prompt.trace.warnings) for prompt in prompts]

    assert outcome(hidden) == outcome(absent)


@given(CASES, st.dictionaries(st.integers(0, 3), st.sampled_from(WORDS), min_size=1))
def test_a_patched_book_acts_like_one_that_was_written_so(runtime, case, changes):
    entries = case["book"]["entries"]
    rewritten = {key: dict(entry) for key, entry in entries.items()}
    patch = {}
    for uid, word in changes.items():
        entries[str(uid)]["comment"] = rewritten[str(uid)]["comment"] = f"e{uid}"
        rewritten[str(uid)] |= {"key": [word], "content": f"Now {word}.", "disable": False}
        patch |= {
            f"lore.e{uid}.keys": [word],
            f"lore.e{uid}.content": f"Now {word}.",
            f"lore.e{uid}.enabled": True,
        }
    said = [message["text"] for message in case["chat"]]
    patched, written = story(runtime, entries, patches=patch), story(runtime, rewritten)
    for text in said:
        prompts = [session.render() for session in (patched, written)]
        assert prompts[0].text == prompts[1].text
        for session, prompt in zip((patched, written), prompts, strict=True):
            session.append("assistant", text, prompt=prompt)
    assert active(patched) == active(written)
