"""The few things that the benchmarks need and the public API does not offer."""

import shutil

from sqlalchemy import insert, literal, select

from punchcard._base.json import decode, encode
from punchcard._memory.consolidate import Report
from punchcard._memory.consolidate.story import StoryConsolidation
from punchcard._memory.models import DEFAULT_EMBEDDER
from punchcard._story.sql import sessions, turns
from punchcard._story.sql.schema import metadata
from punchcard._story.sql.schema import turns as turns_table


def default_embedder():
    return DEFAULT_EMBEDDER


def settle(runtime):
    """Wait until no background thread has work."""
    engine = runtime._engine
    for worker in (engine.consolidator._worker, engine.search._worker, engine.store.keyframes):
        worker.wait()


def transaction(runtime):
    return runtime._engine.db.write()


def summarise(session):
    """Do the scenes that the background would, without its pauses."""
    timeline, consolidator = session._timeline, session._engine.consolidator
    story = StoryConsolidation(timeline, timeline.head(), consolidator._tasks(Report()), lambda: None)
    while story.is_ready(flush=False):
        story.next_scene()


def count_tokens(runtime):
    """The runtime's tokenizer, without its cache."""
    return runtime._engine.renderer.counter.tokenizer


def message_vectors(session):
    """The vectors of the session's messages, and how many rows they have. Search first."""
    corpus, _ = session._engine.search._index(session._timeline)._corpora
    return corpus.vectors, len(corpus.table)


def copy_story(session, id, reworded):
    """Row by row and file by file, which is far quicker than to play it again. Only on SQLite.

    Each message but the last is ``reworded``, to the same length. The index and the vectors stay those of
    the old words, and cost what the new ones' would.
    """
    engine, old = session._engine, session._timeline.row
    db, position = engine.db, session._timeline.position()
    with db.write():
        new = sessions.create(db, old.tenant, id, old.seed, old.remember)
        sessions.move(db, new.number, position)
        for table in metadata.tables.values():
            if "session" in table.c and table is not turns_table:
                columns = [literal(new.number) if each.name == "session" else each for each in table.c]
                db.run(
                    insert(table).from_select(table.c, select(*columns).where(table.c.session == old.number))
                )
        rows = turns.after(db, old.number, -1, position.last_turn + 1)
        for place, row in enumerate(rows[1:-1], 1):
            if "text" in (body := decode(row.body)):
                rows[place] = row._replace(body=encode(body | {"text": reworded(body["text"])}))
        turns.add_many(db, new.number, rows)
    if (index := engine.search._folder / old.uid).exists():
        shutil.copytree(index, index.with_name(new.uid))
