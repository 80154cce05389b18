"""Fills long stories once, and hands out copies to play on."""

import shutil
from contextlib import ExitStack
from functools import partial
from itertools import count

import punchcard

from . import internals
from .timing import timed
from .workloads import play

SESSION = "story"
STORE = "story.db"
_TURNS_PER_COMMIT = 500


class Stores:
    def __init__(self, filled, scratch):
        self._filled = filled
        self._scratch = scratch
        self._numbers = count()
        self._open = ExitStack()

    def filled(self, story, turns, embedder=None):
        """The store that holds this many turns of the story. Do not change it."""
        return self.kept(f"{story.name}-{turns}", partial(_fill, story=story, turns=turns, embedder=embedder))

    def kept(self, name, make):
        folder = self._filled / name
        if not folder.exists():
            draft = folder.with_suffix(".part")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            make(draft / STORE)
            draft.rename(folder)
        return folder / STORE

    def copy(self, story, turns, embedder=None):
        source = self.filled(story, turns, embedder).parent
        story.skip_to(turns)
        return shutil.copytree(source, self._scratch / str(next(self._numbers))) / STORE

    def player(self, story, turns, *, embedder=None, **options):
        runtime = punchcard.open(self.copy(story, turns, embedder), embedder=embedder, **options)
        return Player(story, self._open.enter_context(runtime))

    def close(self):
        self._open.close()
        shutil.rmtree(self._scratch)


class Player:
    """Plays on in an open store. ``scripts`` and ``prompts`` are those of the last round."""

    def __init__(self, story, runtime):
        self.story = story
        self.runtime = runtime
        self.session = runtime.session(SESSION)
        self.settle = partial(internals.settle, runtime)
        self.scripts, self.prompts = [], []

    def round(self, turns, **options):
        self.scripts, self.prompts = self.story.scripts(turns), []
        step = partial(play, self.session, **options)
        return partial(timed, step, self.scripts, settle=self.settle, results=self.prompts)

    def side(self, turns, **options):
        return partial(self.round, turns, **options)


def fill(runtime, story, session, turns):
    """Leaves what playing would, but renders nothing and commits seldom."""
    for done in range(0, turns, _TURNS_PER_COMMIT):
        with internals.transaction(runtime):
            for script in story.scripts(min(_TURNS_PER_COMMIT, turns - done)):
                play(session, script, render=False)
            internals.summarise(session)
        internals.settle(runtime)
    return session


def _fill(path, story, turns, embedder):
    story.skip_to(0)
    with punchcard.open(path, embedder=embedder) as runtime:
        session = fill(runtime, story, story.create(runtime, id=SESSION), turns)
        if embedder is not None:
            session.memory.reindex()
