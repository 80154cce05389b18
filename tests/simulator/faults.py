"""Faults that Punchcard once had, each put back by replacing one function. The simulator must find them."""

import json
from contextlib import contextmanager
from dataclasses import replace
from pkgutil import resolve_name
from typing import NamedTuple
from unittest.mock import patch

from punchcard import HOST, Access
from punchcard._story import Viewpoint
from punchcard._story.items import to_copy

from .assets import load
from .program import generate
from .run import play

SEEDS = range(3000)


class Fault(NamedTuple):
    target: str
    # From the real function to the faulty one.
    spoil: object
    # Only the programs that hold these words are played, to save time.
    needs: tuple


def _always(value):
    return lambda real: lambda *given, **named: value


def _with_every_timer(real):
    def effects(self, *given):
        made = real(self, *given)
        return replace(made, timers=self.lore.scan.timers) if made.timers else made

    return effects


def _unfiltered(real):
    return lambda view, record: real(Viewpoint(view.timeline, view.record, HOST), record)


def _without_provenance(real):
    return lambda path, changed, replacement: [
        row for row in to_copy(path, changed) if replacement or row.turn != changed.id
    ]


FAULTS = {
    "a secret entry's variable is public": Fault(
        "punchcard._lore.books.secrets_in", _always(frozenset()), ("conditional",)
    ),
    "a variable set by what a whisper fired is public": Fault(
        "punchcard._lore.text.ScanText.secrets_behind", _always(frozenset()), ("fired",)
    ),
    "a card's copy of a whisper is public": Fault(
        "punchcard._render.texts.secrets_in", _always(frozenset()), ("ann_listens",)
    ),
    "recall prints hidden messages": Fault(
        "punchcard._memory.request.skips_hidden", _always(False), ("hidden", "narrow")
    ),
    "an imported chat loses access": Fault("punchcard._turn.chats._ours", _always({}), ("chat",)),
    "a patch makes a private entry public": Fault(
        "punchcard._state.projection.LorePatches.names_access", _always(True), ("plain", "whole")
    ),
    "a private [InitVar] is public": Fault("punchcard._turn.creation._secret", _always(None), ("initvar",)),
    "a misspelt access is none": Fault(
        "punchcard._assets.lorebook.entry.misspelt_access", _always(None), ("misspelt",)
    ),
    "a batch that a replay rejects loses its access": Fault(
        "punchcard._state.guards._guards_of", _always(()), ("lock_and_take", "delete")
    ),
    "the access log keeps a secret query": Fault(
        "punchcard._memory.access_log.to_access", _always(Access()), ("narrow", "trust", "answer")
    ),
    "a receipt has other actors' timers": Fault(
        "punchcard._render.names.Pass.effects", _with_every_timer, ("sticky", "timed")
    ),
    "the Change Log is not filtered": Fault("punchcard._api.session.changes_for", _unfiltered, ("apply",)),
    "a changed entry is cut loose from its source": Fault(
        "punchcard._turn.rewrite.carried", _without_provenance, ("correct", "importance", "delete")
    ),
    "an edit brings back a forgotten summary": Fault(
        "punchcard._memory.consolidate.batch.Batch.skipped", _always(None), ("correct", "scene", "typo")
    ),
    "the state has no limit in bytes": Fault(
        "punchcard._state.changes.check_size", _always(None), ("doubling",)
    ),
    "a time in the year 1 is stored": Fault(
        "punchcard._turn.commit.checked_time", lambda real: lambda at, what: at, ("year_one",)
    ),
    "a corrected entry keeps the names of its old text": Fault(
        "punchcard._memory.versions.reworded",
        lambda real: lambda memory, content: memory,
        ("remember", "update", "consolidate"),
    ),
    "a change at an earlier turn undoes a later turn's": Fault(
        "punchcard._memory.memories.updated",
        lambda real: lambda *given: real(*given)[:1],
        ("remember", "update", "checkout"),
    ),
    "a shorter scene's summary stands beside the corrected one": Fault(
        "punchcard._memory.consolidate.story.removals_around",
        _always(()),
        ("correct", "consolidate", "checkout"),
    ),
}


@contextmanager
def put_back(stage, fault):
    """No asset, cache or background job crosses from the sound code to the faulty, or back."""
    stage.renew()
    load.cache_clear()
    try:
        with patch(fault.target, fault.spoil(resolve_name(fault.target))):
            try:
                yield
            finally:
                stage.renew()
    finally:
        load.cache_clear()


def hunt(stage, fault):
    """The first seed whose program fails with the fault, and its failure."""
    with put_back(stage, fault):
        for seed in SEEDS:
            program = generate(seed)
            text = json.dumps(program)
            if all(f'"{word}"' in text for word in fault.needs) and (failure := play(stage, program)):
                return seed, failure
    return None, None
