"""Converts a SillyTavern Chat Completion preset into a native one."""

from collections.abc import Iterator, Mapping
from typing import Any

from .chat_completion_order import MARKERS, OrderReader, Prompt, is_on, whole_number
from .chat_completion_scripts import read_scripts
from .chat_completion_template import write_template

_SIGNS = ("prompts", "prompt_order", "chat_completion_source", "openai_max_context", "main_prompt")
_NATIVE_KEYS = ("extends", "template", "source")
_NAMES = {-1: "none", 0: "group", 1: "field", 2: "prefix"}
# Each option, the key that it comes from, and the text for a preset without that key.
_TEXTS = (
    ("lore_format", "wi_format", "{0}"),
    ("scenario_format", "scenario_format", "{{scenario}}"),
    ("personality_format", "personality_format", "{{personality}}"),
    ("example_opening", "new_example_chat_prompt", "(An example of the voice, not part of the story.)"),
    ("chat_opening", "new_chat_prompt", "(The story starts here.)"),
    ("group_opening", "new_group_chat_prompt", "(The story starts here, with {{group}}.)"),
    ("group_nudge", "group_nudge_prompt", "(It is {{char}}'s turn. Speak for nobody else.)"),
    ("continue_nudge", "continue_nudge_prompt", "(Pick up exactly where that message stops.)"),
    ("impersonate", "impersonation_prompt", "(This once, write {{user}}'s turn, in {{user}}'s voice.)"),
    ("stand_in", "send_if_empty", ""),
)
_CONNECTION_KEYS = ("reverse_proxy", "proxy_password", "custom_url", "custom_include_headers")
_JAVASCRIPT_KEYS = ("tavern_helper", "TavernHelper_scripts")


def is_chat_completion(data: Mapping[str, Any]) -> bool:
    return not any(key in data for key in _NATIVE_KEYS) and any(key in _body(data) for key in _SIGNS)


def convert_preset(data: Mapping[str, Any], *, file: str = "") -> tuple[dict[str, Any], list[str]]:
    """The native preset and the warnings. Only what shapes the prompt is copied, so no password is."""
    data = _body(data)
    warnings: list[str] = []
    prompts = OrderReader(data, file, warnings).read()
    extensions = found if isinstance(found := data.get("extensions"), Mapping) else {}
    names = whole_number(data.get("names_behavior"), int(is_on(data.get("names_in_completion"))))
    options = {
        "prompts": _texts(prompts, enabled=True),
        **{option: _setting(data.get(key), option, default) for option, key, default in _TEXTS},
        "names": _NAMES.get(names, "group"),
        "squash": is_on(data.get("squash_system_messages")),
        "continue_prefill": is_on(data.get("continue_prefill")),
        "regex_scripts": read_scripts(extensions.get("regex_scripts"), warnings),
        "card_scripts": True,
        "switched_off": _texts(prompts, enabled=False),
    }
    warnings += _not_carried_over(data, extensions, prompts)
    return {"source": write_template(prompts), **_budget(data, warnings), "options": options}, warnings


def _body(data: Mapping[str, Any]) -> Mapping[str, Any]:
    """The prompt editor's own export wraps the two lists in ``data``."""
    inner = data.get("data")
    return inner if isinstance(inner, Mapping) and "prompts" in inner else data


def _texts(prompts: list[Prompt], *, enabled: bool) -> dict[str, str]:
    return {
        each.key: each.text for each in prompts if each.enabled == enabled and each.identifier not in MARKERS
    }


def _setting(value: object, option: str, default: str) -> str:
    is_blank_format = option.endswith("_format") and value == ""
    return value if isinstance(value, str) and not is_blank_format else default


def _budget(data: Mapping[str, Any], warnings: list[str]) -> dict[str, int]:
    context = whole_number(data.get("openai_max_context"), 0)
    budget = context - max(whole_number(data.get("openai_max_tokens"), 0), 0)
    if budget <= 0 and data.get("openai_max_context") is not None:
        cause = "leaves no room beside the reply" if context else "is not a number of tokens"
        warnings.append(f"openai_max_context: {cause}, so the default budget is used")
    return {"budget": budget} if budget > 0 else {}


def _not_carried_over(
    data: Mapping[str, Any], extensions: Mapping[str, Any], prompts: list[Prompt]
) -> Iterator[str]:
    if connection := [key for key in _CONNECTION_KEYS if data.get(key)]:
        yield f"{', '.join(connection)}: connection settings and passwords were dropped"
    for key, value in extensions.items():
        if value and key in _JAVASCRIPT_KEYS:
            yield f"extensions.{key}: JavaScript is never run, so these scripts were dropped"
        elif value and key != "regex_scripts":
            yield f"extensions.{key[:60]}: belongs to an add-on, and was ignored"
    for prompt in prompts:
        if prompt.enabled and "%>" in prompt.text.partition("<%")[2]:
            yield f"prompts: {prompt.label!r} holds EJS (<% … %>), which is never run and is sent as text"
