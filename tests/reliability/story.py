"""A story in which a lost turn or half a turn shows."""

import contextlib
import io

import punchcard
from punchcard._memory.search import corpus, index
from punchcard.cli.upkeep import check

CARD = {"name": "Mara", "description": "A lamplighter."}
PRESET = {"extends": "roleplay", "memory": {"buffer": 8}, "options": {"state": ["spent", "earned"]}}


def open_store(store):
    return punchcard.open(store, embedder=None, tokenizer=len)


def begin(runtime, id="story"):
    state = {"spent": 0, "earned": 0, "lamps": {f"lamp {number}": number for number in range(300)}}
    return runtime.create_session(CARD, id=id, preset=PRESET, state=state)


def reply(session, word, **options):
    """One transaction of four parts: a turn, its two updates and its event, and the move of the head."""
    text = f"Mara likes the {word}. <event>Lit {word}.</event>\n_.add('spent', 1);\n_.add('earned', 1);"
    turn = session.append("assistant", text, **options)
    return turn.id, turn.text


def index_early():
    """Makes this process write its index files after a few messages instead of several hundred."""
    corpus.SCAN_ROWS = index.SCAN_ROWS = 4


def assert_whole(session, acknowledged, render=True):
    history = [(turn.id, turn.text) for turn in session.history()]
    assert set(acknowledged) <= set(history), "an acknowledged turn was lost"
    assert [id for id, _ in history] == list(range(1, len(history) + 1))
    state = session.punchcards().state
    events = [event for event in session.events.where() if event.summary.startswith("Lit ")]
    assert state.spent == state.earned == len(events) == len(history), "half a turn appeared"
    for id, text in history[:1] + history[-1:]:
        assert id in [hit.turn_id for hit in session.memory.search(text.split()[3])]
    if render:
        session.render(budget=20_000)


def assert_check_passes(store):
    """A keyframe may be missing, as it is written after its turn. Nothing else may be wrong."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        check(str(store))
    *findings, _ = printed.getvalue().splitlines()
    assert all("was missing" in finding for finding in findings), findings


def assert_sound(store, acknowledged):
    with open_store(store) as runtime:
        session = runtime.session("story")
        assert_whole(session, acknowledged)
        session.consolidate()
    assert_check_passes(store)
