"""The REST API: each route is a call or two of the library."""

from . import (
    assets,
    consolidation,
    erasure,
    events,
    health,
    memories,
    prompts,
    replies,
    sessions,
    turns,
    variables,
)

# Each request tries them in turn, so those of every turn come first.
ROUTERS = (
    prompts.router,
    turns.router,
    health.router,
    assets.router,
    sessions.router,
    sessions.recent,
    replies.router,
    events.router,
    consolidation.router,
    variables.router,
    erasure.router,
    memories.of_session,
    memories.of_tenant,
)
