"""Saga's prompt from stock Jinja2, built the direct way: copy and merge the state, test every key, count
every token.

It does less than Punchcard. It stores nothing, has no sandbox, access rules or macros, and is handed the
summaries that Punchcard has to write.
"""

import re
from copy import deepcopy
from functools import reduce
from operator import getitem

from jinja2 import Environment

_FRAME_TOKENS = 4
_FRAME_BYTES = 16
_SCAN_DEPTH = 4
_SUMMARY_SHARE = 0.08
_UPDATES = re.compile(r"<UpdateVariable>.*?</UpdateVariable>", re.DOTALL)
_ADD = re.compile(r"_\.add\('([^']+)', (-?\d+)\)")

_environment = Environment(trim_blocks=True, lstrip_blocks=True)
_CARD = _environment.from_string("## {{ char }}\n{{ description }}")
_LORE = _environment.from_string('## About the world\n{{ entries | join("\\n", "content") }}')
_STATE = _environment.from_string("""\
## Current state
{{ path }}:
{% for name, member in members.items() %}
  {{ name }}:
  {% for key, value in member.items() %}
    {% if value is sequence and value is not string %}
    {{ key }}: {{ value[0] | tojson }}  // {{ value[1] }}
    {% else %}
    {{ key }}: {{ value | tojson }}
    {% endif %}
  {% endfor %}
{% endfor %}""")


class Eager:
    def __init__(self, *, instructions, char, user, description, entries, state, shown, budget, count):
        self._instructions = _environment.from_string(instructions)
        self._names = {"char": char, "user": user, "description": description}
        self._entries = [{**entry, "key": [key.lower() for key in entry["key"]]} for entry in entries]
        self._state, self._shown, self._budget, self._count = state, shown, budget, count
        self._history = []
        # The size of the story up to and with each message.
        self._sizes = []

    def append(self, role, text):
        self._history.append({"role": role, "content": text})
        self._sizes.append((self._sizes[-1] if self._sizes else 0) + len(text.encode()) + _FRAME_BYTES)
        self._update(text, 1)

    def swipe(self):
        self._sizes.pop()
        self._update(self._history.pop()["content"], -1)

    def play(self, script, summaries):
        self.append("user", script.said)
        messages = self.render(summaries)
        for index, reply in enumerate(script.replies):
            if index:
                self.swipe()
            self.append("assistant", reply)
        return messages

    def render(self, summaries):
        members = reduce(getitem, self._shown.split("."), _merged(deepcopy(self._state), {}))
        opening = [self._instructions.render(self._names), _CARD.render(self._names)]
        closing = [_LORE.render(entries=self._scan()), _STATE.render(members=members, path=self._shown)]
        opening, closing = ([_system(text) for text in texts] for texts in (opening, closing))
        room = self._budget - int(self._budget * _SUMMARY_SHARE) - sum(map(self._tokens, opening + closing))
        return opening + summaries + self._history[self._window(room) :] + closing

    def _update(self, text, sign):
        for path, amount in _ADD.findall(text):
            *parents, key = path.split(".")
            node, defaults = self._state, {}
            for parent in parents:
                node = node[parent]
                defaults.update(node.get("$meta", {}).get("template", {}))
            old, change = node.get(key, defaults.get(key)), sign * int(amount)
            node[key] = [old[0] + change, old[1]] if isinstance(old, list) else old + change

    def _scan(self):
        """Each pass after the first reads only the entries that the last one found."""
        text = "\n".join(_UPDATES.sub("", message["content"]) for message in self._history[-_SCAN_DEPTH:])
        active = {}
        while text:
            text = text.lower()
            found = [entry for entry in self._entries if entry["uid"] not in active and _matches(entry, text)]
            active.update((entry["uid"], entry) for entry in found)
            text = "\n".join(entry["content"] for entry in found)
        return sorted(active.values(), key=lambda entry: -entry["order"])[::-1]

    def _window(self, room):
        """Where the history starts: cut in large steps, so that the provider's cache hits."""
        fitting = len(self._history)
        while fitting and (room := room - self._tokens(self._history[fitting - 1])) >= 0:
            fitting -= 1
        if not fitting:
            return 0
        stride, latest = int(self._budget * 1.5), len(self._history) - (len(self._history) - fitting) * 0.45
        while True:
            start, edge = fitting, -(-self._sizes[fitting - 1] // stride) * stride
            while start < len(self._sizes) and self._sizes[start] <= edge:
                start += 1
            if start <= latest:
                return start
            stride //= 2

    def _tokens(self, message):
        return self._count(message["content"]) + _FRAME_TOKENS


def _system(text):
    return {"role": "system", "content": text.strip()}


def _matches(entry, text):
    for key in entry["key"]:  # noqa: SIM110  A generator would slow the peer's hottest loop.
        if key in text and re.search(rf"\b{re.escape(key)}\b", text):
            return True
    return False


def _merged(node, defaults):
    """Give each member the templates of the groups above it."""
    meta = node.pop("$meta", None)
    if meta is None and defaults:
        return {**defaults, **node}
    defaults = {**defaults, **(meta or {}).get("template", {})}
    return {key: _merged(child, defaults) for key, child in node.items()}
