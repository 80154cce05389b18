"""The macros that read and write variables, and their shorthands."""

import math
import operator

from .host import MISSING, Variables
from .parser import BadArgument, Definition, Expansion, Macro
from .values import SPACE, from_json, is_true, number_text, storable, to_number, to_text

_ORDERS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


def _state_value(run: Expansion, path: str) -> object:
    """MVU's paths start with ``stat_data``, and end in ``[0]`` to reach a described node's value."""
    root, _, rest = path.partition(".")
    path = rest if root in ("stat_data", "display_data") else path
    value = run.host.state(path)
    if value is MISSING and path.endswith(("[0]", ".0")):
        return run.host.state(path[: -3 if path.endswith("]") else -2])
    return value


def _shown(value: object) -> str:
    """What looks like a number prints as that number: ``007`` as ``7``."""
    text = to_text(int(value) if isinstance(value, bool) else value)
    number = to_number(text)
    return text if math.isnan(number) or not text.strip(SPACE) else number_text(number)


def _position(key: str) -> int | None:
    number = to_number(key)
    return int(number) if number >= 0 and number.is_integer() else None


class VariableScope:
    """The operations on the story's variables, or on the global ones."""

    def __init__(self, *, is_global: bool) -> None:
        self._is_global = is_global

    def _of(self, run: Expansion) -> Variables:
        return run.globals if self._is_global else run.variables

    def _find(self, run: Expansion, name: str) -> str | None:
        value = self._of(run).get(name, MISSING)
        if value is not MISSING:
            return _shown(value)
        value = MISSING if self._is_global or not name else _state_value(run, name)
        return None if value is MISSING else to_text(value)

    def get(self, run: Expansion, name: str) -> str:
        return self._find(run, name) or ""

    def has(self, run: Expansion, name: str) -> str:
        return to_text(name in self._of(run))

    def set(self, run: Expansion, name: str, value: object) -> str:
        if not name:
            raise BadArgument
        self._of(run)[name] = value
        return ""

    def set_default(self, run: Expansion, name: str, value: str) -> str:
        return "" if self.get(run, name) else self.set(run, name, value)

    def delete(self, run: Expansion, name: str) -> str:
        self._of(run).discard(name)
        return ""

    def add(self, run: Expansion, name: str, amount: str) -> str:
        return self.set(run, name, self._sum(run, name, amount))

    def step(self, run: Expansion, name: str, amount: int) -> str:
        value = self._sum(run, name, amount)
        self.set(run, name, value)
        return to_text(value)

    def _sum(self, run: Expansion, name: str, amount: object) -> object:
        """Append to a JSON list, add two numbers, or else join two texts."""
        current = _shown(self._of(run).get(name))
        items = from_json(current) if current.lstrip(SPACE).startswith("[") else None
        if isinstance(items, list):
            return to_text([*items, amount])
        total = to_number(current) + to_number(to_text(amount))
        if math.isnan(total):
            return ("" if current == "0" else current) + to_text(amount)
        return storable(total)

    def get_key(self, run: Expansion, name: str, key: str) -> str:
        whole = self.get(run, name)
        container, position = from_json(whole), _position(key)
        if isinstance(container, dict):
            item = container.get(key if position is None else str(position))
        elif isinstance(container, list | str):
            inside = position is not None and position < len(container)
            item = container[position or 0] if inside else len(container) if key == "length" else None
        else:
            return whole if container is None else ""
        return _shown(item)

    def set_key(self, run: Expansion, name: str, key: str, value: str) -> str:
        stored, position = self._of(run).get(name), _position(key)
        container = from_json(to_text(stored)) if stored is not None else {} if position is None else []
        if isinstance(container, dict):
            container[key if position is None else str(position)] = value
        elif isinstance(container, list) and position is not None:
            gap = max(0, position + 1 - len(container))
            run.host.meter.charge(gap * len("null,"))
            container += [None] * gap
            container[position] = value
        else:
            return ""
        return self.set(run, name, to_text(container))

    def shorthand(self, run: Expansion, macro: Macro) -> str:
        sign, name = macro.name[1:], run.text(macro.arguments[0].nodes)
        if sign in ("++", "--"):
            return self.step(run, name, 1 if sign == "++" else -1)
        if sign in ("=", "+=", "-="):
            return self._assign(run, name, sign, _operand(run, macro))
        current = self._find(run, name)
        if sign in ("??", "??=", "||", "||="):
            if current is not None and (sign[0] == "?" or is_true(current)):
                return current
            fallback = _operand(run, macro)
            return self.set(run, name, fallback) + fallback if sign.endswith("=") else fallback
        if sign in _ORDERS:
            return to_text(_ORDERS[sign](to_number(current or ""), to_number(_operand(run, macro))))
        return to_text(((current or "") == _operand(run, macro)) == (sign == "==")) if sign else current or ""

    def _assign(self, run: Expansion, name: str, sign: str, value: str) -> str:
        if sign != "-=":
            return (self.set if sign == "=" else self.add)(run, name, value)
        amount = to_number(value)
        return "" if math.isnan(amount) else self.set(run, name, self._sum(run, name, storable(-amount)))


def _operand(run: Expansion, macro: Macro) -> str:
    return run.text(macro.arguments[1].nodes).strip(SPACE)


def _definitions(scope: VariableScope, word: str, sign: str) -> dict[str, Definition]:
    operators = ["", "++", "--", "=", "+=", "-=", "??", "??=", "||", "||=", "==", "!=", *_ORDERS]
    return {
        f"get{word}": Definition(scope.get, 1, 1),
        f"set{word}": Definition(scope.set, 2, 2),
        f"add{word}": Definition(scope.add, 2, 2),
        f"inc{word}": Definition(lambda run, name: scope.step(run, name, 1), 1, 1),
        f"dec{word}": Definition(lambda run, name: scope.step(run, name, -1), 1, 1),
        f"has{word} {word}exists": Definition(scope.has, 1, 1),
        f"delete{word} flush{word}": Definition(scope.delete, 1, 1),
        f"get{word}key get{word}index": Definition(scope.get_key, 2, 2),
        f"set{word}key set{word}index": Definition(scope.set_key, 3, 3),
        **{sign + each: Definition(scope.shorthand, 2, 2, lazy=True) for each in operators},
    }


SCOPES = {".": VariableScope(is_global=False), "$": VariableScope(is_global=True)}
DEFINITIONS = {
    **_definitions(SCOPES["."], "var", "."),
    **_definitions(SCOPES["$"], "globalvar", "$"),
    "setdefaultvar": Definition(SCOPES["."].set_default, 2, 2),
}
