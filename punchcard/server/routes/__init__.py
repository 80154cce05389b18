"""The REST API: each route is a call or two of the library."""

from . import assets, erasure, events, health, memories, prompts, replies, sessions, turns

ROUTERS = (
    health.router,
    assets.router,
    sessions.router,
    turns.router,
    prompts.router,
    replies.router,
    events.router,
    erasure.router,
    memories.of_session,
    memories.of_tenant,
)
