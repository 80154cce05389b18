"""Importing this does once what each forked child would otherwise do on its first calls."""

import sqlalchemy.dialects.postgresql.psycopg  # noqa: F401

from tests.reliability import story

with story.open_store(None) as runtime:
    session = story.begin(runtime)
    turn, _ = story.reply(session, "lamp")
    story.reply(session, "wick")
    session.consolidate()
    session.erase(turn)
