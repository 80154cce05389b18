"""Writes the template for a Chat Completion preset. Its texts stay in ``options``, so none can run."""

import json
from collections.abc import Iterator

from .chat_completion_order import MARKERS, MODES, Prompt

_OVERRIDES = {"main": "system_prompt", "jailbreak": "post_history_instructions"}
_FORMATTED = {"scenario": "scenario", "charPersonality": "personality"}
_MARKER_TEXTS = {
    "worldInfoBefore": "scene.framed(lore.before, options.lore_format)",
    "worldInfoAfter": "scene.framed(lore.after, options.lore_format)",
    "charDescription": 'scene.field("description")',
    "personaDescription": "scene.persona",
}

_OPENING = """\
{# SillyTavern's Chat Completion layout. The texts are in the preset's options. #}
{% set scene = tavern(options.regex_scripts, card_scripts=options.card_scripts) %}

{# Macros run in this order, so a text sees the variables that those above it set. #}"""
_EXAMPLES = """\
{% set example_opening = options.example_opening | macros %}
{% for example in scene.examples %}
  {% set number = loop.index %}
  {% message "system", label="examples", priority=-1, group=number, strip=false %}
    {{- example_opening -}}
  {% endmessage %}
  {% for line in example %}
    {% message "system", name=line.name, label="examples", priority=-1, group=number %}
      {{ line.text }}
    {% endmessage %}
  {% endfor %}
{% endfor %}"""
_HISTORY = """\
{% set continuing = mode == "continue" and scene.has_messages %}
{% message "system", label="chat opening", strip=false %}
  {{- (options.group_opening if scene.is_group else options.chat_opening) | macros -}}
{% endmessage %}
{% history step=1, inject=false, names=options.names, scripts=scene.scripts,
           skip_last=continuing, squash=options.squash %}
{% for each in scene.injections(in_chat, prefill=options.continue_prefill, stand_in=options.stand_in) %}
  {% message each.role, label=each.label, depth=each.depth, order=loop.index, strip=false,
             squash=options.squash %}{{ each.text }}{% endmessage %}
{% endfor %}
{% if scene.is_group and mode != "impersonate" %}
  {% message "system", label="group nudge", strip=false %}{{ options.group_nudge | macros }}{% endmessage %}
{% endif %}"""
_CONTINUE = """\
{% if continuing %}
  {% set last = scene.last_message(options.names) %}
  {% message last.role, name=last.name if options.continue_prefill else none, label="continued", strip=false,
             squash=options.squash %}{{ last.text }}{% endmessage %}
  {% if not options.continue_prefill %}
    {% message "system", label="continue", strip=false, squash=options.squash %}
      {{- scene.nudge(options.continue_nudge) -}}
    {% endmessage %}
  {% endif %}
{% endif %}"""
_IMPERSONATE = """\
{% if mode == "impersonate" %}
  {% message "system", label="impersonate", strip=false, squash=options.squash %}
    {{- options.impersonate | macros -}}
  {% endmessage %}
{% endif %}"""


def write_template(prompts: list[Prompt]) -> str:
    used = [prompt for prompt in prompts if _is_used(prompt)]
    has_history = any(prompt.identifier == "chatHistory" for prompt in used)
    lines = [_OPENING, *_expansions(used), ""]
    if has_history:
        lines += ["{% set in_chat = [", *(_injection(each) for each in used if _is_in_chat(each)), "] %}", ""]
    for prompt in used:
        if prompt.identifier in ("dialogueExamples", "chatHistory"):
            lines += ["", _only_in(prompt, _HISTORY if prompt.identifier == "chatHistory" else _EXAMPLES), ""]
        elif prompt.printed and prompt.depth is None:
            lines.append(_message(prompt))
    lines += ["", *[_CONTINUE] * has_history, _IMPERSONATE, ""]
    return "\n".join(lines).replace("\n\n\n", "\n\n")


def _is_used(prompt: Prompt) -> bool:
    can_print = prompt.text or prompt.identifier in MARKERS or prompt.identifier in _OVERRIDES
    return bool(prompt.enabled and can_print)


def _is_in_chat(prompt: Prompt) -> bool:
    is_text = prompt.identifier not in ("dialogueExamples", "chatHistory")
    return is_text and prompt.printed and prompt.depth is not None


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


def _only_in(prompt: Prompt, block: str) -> str:
    if prompt.modes == MODES:
        return block
    return f"{{% if mode in {json.dumps(prompt.modes)} %}}\n{block}\n{{% endif %}}"
