"""The few things that the benchmarks need and the public API does not offer."""

from punchcard.memory.lifecycle import Report
from punchcard.memory.lifecycle.story import Story


def settle(runtime):
    """Wait until no background thread has work."""
    services = runtime._services
    for worker in (services.lifecycle._worker, services.search._worker, services.backend.keyframes):
        worker.wait()


def transaction(runtime):
    return runtime._services.db.write()


def summarise(session):
    """Do the scenes that the background would, without its pauses."""
    timeline, lifecycle = session._timeline, session._services.lifecycle
    story = Story(timeline, timeline.head(), lifecycle._adviser(Report()), lambda: None)
    while story.is_ready(flush=False):
        story.next_scene()


def count_tokens(runtime):
    """The runtime's tokenizer, without its cache."""
    return runtime._services.renderer.counter.tokenizer


def message_vectors(session):
    """The vectors of the session's messages, and how many rows they have. Search first."""
    corpus, _ = session._services.search._index(session._timeline)._corpora
    return corpus.vectors, len(corpus.table)
