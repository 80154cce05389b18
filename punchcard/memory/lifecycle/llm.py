"""Where a language model is, and how long to wait for it."""

import os
import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, fields
from importlib.util import find_spec
from urllib.parse import urlsplit

from ...errors import UsageError


@dataclass(frozen=True, slots=True)
class LLM:
    """An OpenAI-compatible endpoint, asked when the rules of triage or consolidation are unsure.

    ``LLM("http://127.0.0.1:8080/v1", "qwen3", key_env="MY_KEY")``. ``key_env`` names the environment
    variable that holds the key; without it no key is sent. ``timeout`` is in seconds for each try, and
    ``retries`` counts the tries after the first.
    """

    url: str
    model: str
    _: KW_ONLY
    key_env: str | None = None
    timeout: float = 60.0
    retries: int = 2

    def __post_init__(self) -> None:
        if not _is_http(self.url):
            raise UsageError("llm: url must be an http or https address, such as http://127.0.0.1:8080/v1")
        if not (isinstance(self.model, str) and self.model):
            raise UsageError("llm: model must be the name of a model")
        if self.key_env is not None and not re.fullmatch(r"[A-Za-z_]\w*", str(self.key_env)):
            raise UsageError("llm: key_env must be the name of an environment variable, not the key itself")
        if not (isinstance(self.timeout, int | float) and 0 < self.timeout <= 3600):
            raise UsageError("llm: timeout must be above 0 and at most 3,600 seconds")
        if not (isinstance(self.retries, int) and 0 <= self.retries <= 10):
            raise UsageError("llm: retries must be a whole number from 0 to 10")


def _is_http(url: object) -> bool:
    try:
        parts = urlsplit(url) if isinstance(url, str) and url.isprintable() else None
        return bool(parts and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0)
    except ValueError:
        return False


def to_llm(value: object) -> LLM:
    if isinstance(value, Mapping) and {"url", "model"} <= set(value):
        if unknown := set(value) - {field.name for field in fields(LLM)}:
            raise UsageError(f"llm: unknown field {min(map(str, unknown))!r}; a key is named by key_env")
        value = LLM(**value)
    if not isinstance(value, LLM):
        raise UsageError('llm: give an LLM, or a mapping such as {"url": "http://…/v1", "model": "…"}')
    if find_spec("openai") is None:
        raise UsageError.missing_extra("llm", "A language model")
    if value.key_env and not os.environ.get(value.key_env):
        raise UsageError("llm: the environment variable that key_env names is not set")
    return value
