"""The REST API and the OpenAI-compatible proxy. Needs the ``server`` extra."""

from .app import create_app, open_app
from .settings import Settings, Upstream

__all__ = ["Settings", "Upstream", "create_app", "open_app"]
