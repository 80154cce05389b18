"""The OpenAI-compatible proxy: a client changes its base URL, and Punchcard builds the prompt."""

from .routes import router
from .upstream import Connection

__all__ = ["Connection", "router"]
