"""Writes the template for a Chat Completion preset. Its texts stay in ``options``, so none can run."""

import json
from collections.abc import Iterator

from .chat_completion_order import MARKERS, MODES, Prompt

_OVERRIDES = {"main": "system_prompt", "jailbreak": "post_history_instructions"}
_FORMATTED = {"scenario": "scenario", "charPersonality": "personality"}
_MARKER_TEXTS = {
    "worldInfoBefore": 'scene.lore("before", options.lore_format)',
    "worldInfoAfter": 'scene.lore("after", options.lore_format)',
    "charDescription": 'scene.field("description")',
    "personaDescription": "scene.persona",
}

_OPENING = """\
{# SillyTavern's Chat Completion layout. The texts are in the preset's options. #}
{% set scene = tavern(options.regex_scripts, card_scripts=options.card_scripts) %}

{# Macros run in this order, so a text sees the variables that those above it set. #}"""
_INCLUDED = {"dialogueExamples": "examples", "chatHistory": "history"}


def write_template(prompts: list[Prompt]) -> str:
    used = [prompt for prompt in prompts if _is_used(prompt)]
    history = [prompt for prompt in used if prompt.identifier == "chatHistory"]
    lines = [_OPENING, *_expansions(used), ""]
    if history:
        lines += ["{% set in_chat = [", *(_injection(each) for each in used if _is_in_chat(each)), "] %}", ""]
    for prompt in used:
        if prompt.identifier in _INCLUDED:
            lines.append(_include(_INCLUDED[prompt.identifier], prompt.modes))
        elif prompt.printed and prompt.depth is None:
            lines.append(_message(prompt))
    lines += [_include("continue", prompt.modes) for prompt in history]
    return "\n".join([*lines, _include("impersonate", MODES), ""])


def _is_used(prompt: Prompt) -> bool:
    can_print = prompt.text or prompt.identifier in MARKERS or prompt.identifier in _OVERRIDES
    return bool(prompt.enabled and can_print)


def _is_in_chat(prompt: Prompt) -> bool:
    return prompt.identifier not in _INCLUDED and prompt.printed and prompt.depth is not None


def _expansions(prompts: list[Prompt]) -> Iterator[str]:
    identifiers = {prompt.identifier for prompt in prompts}
    for identifier, field in _FORMATTED.items():
        if identifier in identifiers:
            text = f'options.{field}_format | macros if scene.field("{field}") else ""'
            yield f"{{% set {field}_text = {text} %}}"
    for prompt in prompts:
        if prompt.identifier not in MARKERS:
            yield f"{{% set {prompt.key}_text = {_when(prompt, f'options.prompts.{prompt.key} | macros')} %}}"


def _text(prompt: Prompt) -> str:
    text = _MARKER_TEXTS.get(prompt.identifier, f"{prompt.key}_text")
    if prompt.identifier in MARKERS:
        return _when(prompt, text)
    if prompt.identifier not in _OVERRIDES or not prompt.overridable:
        return text
    text = f'scene.override("{_OVERRIDES[prompt.identifier]}", {text})'
    # In SillyTavern a card's system prompt ignores the triggers of the prompt that it replaces.
    return text if prompt.identifier == "main" else _when(prompt, text)


def _message(prompt: Prompt) -> str:
    tag = f'{{% message "{prompt.role}", label="{prompt.label}", strip=false, squash=options.squash %}}'
    return f"{tag}\n  {{{{- {_text(prompt)} -}}}}\n{{% endmessage %}}"


def _injection(prompt: Prompt) -> str:
    place = f'role="{prompt.role}", depth={prompt.depth}, order={prompt.order}'
    return f'  dict(label="{prompt.label}", {place}, text={_text(prompt)}),'


def _when(prompt: Prompt, text: str) -> str:
    return text if prompt.modes == MODES else f'{text} if mode in {json.dumps(prompt.modes)} else ""'


def _include(name: str, modes: tuple[str, ...]) -> str:
    tag = f'{{% include "tavern/{name}.j2" %}}'
    return tag if modes == MODES else f"{{% if mode in {json.dumps(modes)} %}}{tag}{{% endif %}}"
