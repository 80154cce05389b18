"""The floor: Saga's prompt from plain Jinja2, with a dict index of the keys and remembered token counts.

It does less than Punchcard. It stores nothing, has no sandbox, access rules, macros or trace, and is
handed the facts and summaries that Punchcard has to write.
"""

import re
from collections import defaultdict
from functools import cache

from jinja2 import Environment

_FRAME_TOKENS = 4
_FRAME_BYTES = 16
_SCAN_DEPTH = 4
# The history leaves these free: for the summaries, and for a sheet that is full of quotes.
_RESERVED_SHARES = (0.08, 0.1)
_WORD = re.compile(r"\w+")
_LINE_START = re.compile(r"(?<=\n)(?=[^\s/])")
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


class Floor:
    def __init__(self, *, instructions, char, user, description, entries, state, shown, budget, count):
        self._instructions = _environment.from_string(instructions)
        self._names = {"char": char, "user": user, "description": description}
        self._entries = {entry["uid"]: entry for entry in entries}
        self._index = defaultdict(list)
        for entry in entries:
            for key in entry["key"]:
                self._index[key.lower()].append(entry["uid"])
        self._state, self._shown, self._budget, self._count = state, shown, budget, cache(count)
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

    def play(self, script, remembered):
        self.append("user", script.said)
        messages = self.render(remembered)
        for index, reply in enumerate(script.replies):
            if index:
                self.swipe()
            self.append("assistant", reply)
        return messages

    def render(self, remembered):
        town, defaults = self._node(self._shown.split("."))
        members = {name: {**defaults, **member} for name, member in town.items() if name != "$meta"}
        opening = [self._instructions.render(self._names), _CARD.render(self._names)]
        closing = [_LORE.render(entries=self._scan()), _STATE.render(members=members, path=self._shown)]
        opening, closing = ([_system(text) for text in texts] for texts in (opening, closing))
        room = self._budget - sum(int(self._budget * share) for share in _RESERVED_SHARES)
        for message in opening + closing:
            room -= sum(map(self._count, _LINE_START.split(message["content"]))) + _FRAME_TOKENS
        return opening + remembered + self._history[self._window(room) :] + closing

    def _node(self, keys):
        """With the templates of the groups down to it."""
        node, defaults = self._state, {}
        for key in keys:
            node = node[key]
            defaults.update(node.get("$meta", {}).get("template", {}))
        return node, defaults

    def _update(self, text, sign):
        for path, amount in _ADD.findall(text):
            *parents, key = path.split(".")
            node, defaults = self._node(parents)
            old, change = node.get(key, defaults.get(key)), sign * int(amount)
            node[key] = [old[0] + change, old[1]] if isinstance(old, list) else old + change

    def _scan(self):
        """Each pass after the first reads only the entries that the last one found."""
        text = "\n".join(_UPDATES.sub("", message["content"]) for message in self._history[-_SCAN_DEPTH:])
        active = {}
        while text:
            keys = self._index.keys() & set(_WORD.findall(text.lower()))
            found = sorted({uid for key in keys for uid in self._index[key]} - active.keys())
            active.update((uid, self._entries[uid]) for uid in found)
            text = "\n".join(active[uid]["content"] for uid in found)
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
