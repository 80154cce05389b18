"""What the operator decides. No request can change any of it."""

import os
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from ..errors import UsageError

DEFAULT_RATE = 200
# The variable that names the folder in which a server's workers add up their metrics and rates.
SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"


@dataclass(frozen=True, slots=True)
class Upstream:
    """The one OpenAI-compatible API that the proxy calls. ``timeout`` is its longest silence in seconds.

    ``reasoning="open"`` says that its chat template opens the reasoning, and that it sends that as text.
    """

    url: str
    model: str
    key: str | None = field(default=None, repr=False)
    timeout: float = 300
    reasoning: str | None = None

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_sound = False
        if not is_sound:
            raise UsageError("upstream: give a base URL, such as http://127.0.0.1:8080/v1")
        if self.reasoning not in (None, "open"):
            raise UsageError('upstream: reasoning may only be "open"')
        if not self.model:
            raise UsageError("upstream: name its model too, with --upstream-model")
        if self.key and not (self.key.isascii() and self.key.isprintable()):
            raise UsageError("upstream: its key holds a line break or another character that no key has")


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """``rate`` is requests a second for each tenant: 0 is no limit, and the default limits only keys.

    Without ``require_keys``, keys are asked for once the store has had one. ``origins`` are the other
    sites whose pages may call the server.
    """

    require_keys: bool = False
    rate: float | None = None
    origins: tuple[str, ...] = ()
    upstream: Upstream | None = None
    workbench: bool = False


def shared_folder() -> Path | None:
    return Path(os.environ[SHARED_FOLDER]) if SHARED_FOLDER in os.environ else None


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False
