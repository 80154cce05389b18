"""The REST API: each route is a call or two of the library."""

from . import assets, consolidation, events, health, memories, prompts, replies, sessions, turns, variables

ROUTERS = (
    health.router,
    assets.router,
    sessions.router,
    sessions.recent,
    turns.router,
    prompts.router,
    replies.router,
    events.router,
    consolidation.router,
    variables.router,
    memories.of_session,
    memories.of_tenant,
)
