"""The arguments of a command: JSON5, arithmetic or bare text. Nothing is run as code."""

import json
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import pyjson5

from ...errors import StateError
from ...limits import MAX_INTEGER_BITS

Number = int | float

MAX_NESTING = 200

# In 'Maren's hut' and 'the boys' room' the quote cannot be the closing one, as a word follows it.
_APOSTROPHE = r"(?<=\w)'(?=[^\W\d])|(?<=s)'(?= [^\W\d])"
# The closing quote is optional, so that a quote left open is found without backtracking.
QUOTED = (
    rf"""'(?:[^'\\\n]+|\\[^\n]|(?u:{_APOSTROPHE}))*'?"""
    r"""|"(?:[^"\\\n]+|\\[^\n])*"?|`(?:[^`\\]+|\\[\s\S])*`?"""
)
COMMENT = r"(?<!:)//[^\n]*|/\*[\s\S]*?(?:\*/|\Z)"

_QUOTED_OR_COMMENT = re.compile(f"{QUOTED}|{COMMENT}")
_APOSTROPHES = re.compile(_APOSTROPHE)
_NAME = r"\{\{\s*(?i:char|user)\s*\}\}"
_NAME_MACRO = re.compile(_NAME)
_NOT_JSON5 = re.compile(rf"{QUOTED}|{COMMENT}|{_NAME}|<(?i:char|user)>")
_IN_BACKTICKS = re.compile(r'\\[\s\S]|["\n\r\u2028\u2029]')
_SIMPLE_STRING = re.compile(r"""'[^'\\]*'|"[^"\\]*\"""")
_COMMENT = re.compile(COMMENT)
_QUOTE_OR_BRACKET = re.compile(r"""['"`()\[\]{}]""")
_NOT_A_VALUE = re.compile(r"undefined|[+-]?(?:NaN|Infinity)")
_NUMBER = r"0[xX][0-9a-fA-F]+|(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_SIGNED_NUMBER = re.compile(rf"[+-]?(?:{_NUMBER})")
_TERM = re.compile(rf"({_NUMBER}|[Mm]ath\.(?:PI|E|pi|e)\b)|(?:[Mm]ath\.)?([a-z][a-z0-9]{{1,5}})\s*\(|\S")
_FENCE = re.compile(r"(```+|~~~+)[\w+-]*")
_WORDS = {"true": True, "false": False, "null": None}


def unreadable(cause: str) -> StateError:
    return StateError(cause, code="parse_error")


def without_fence(text: str) -> str:
    """The text inside a code fence, with the indentation of its first line."""
    stripped = text.strip()
    fence = _FENCE.match(stripped)
    return stripped[fence.end() :].removesuffix(fence[1]) if fence else text


def read_json5(text: str) -> Any:
    try:
        return pyjson5.decode(text, maxdepth=MAX_NESTING)
    except (pyjson5.Json5Exception, ValueError, RecursionError) as error:
        raise unreadable(f"this is not JSON5: {getattr(error, 'message', error)!s:.100}") from None


def with_apostrophes_escaped(text: str) -> str:
    return _QUOTED_OR_COMMENT.sub(lambda token: _escaped(token[0]), text) if "'" in text else text


def _escaped(token: str) -> str:
    return _APOSTROPHES.sub(r"\\'", token) if token[0] == "'" else token


def read_argument(text: str) -> Any:
    if _SIMPLE_STRING.fullmatch(text):
        return text[1:-1]
    try:
        if _SIGNED_NUMBER.fullmatch(text):
            return _number(text)
        if _QUOTE_OR_BRACKET.search(_NAME_MACRO.sub("", text).replace("(", "").replace(")", "")):
            return _all_finite(read_json5(_NOT_JSON5.sub(_as_json5, text)))
        return _read_bare(_COMMENT.sub(" ", text).strip())
    except (ArithmeticError, ValueError) as error:
        raise unreadable(
            "division by zero" if isinstance(error, ZeroDivisionError) else "too large, or not a number"
        ) from None
    except StateError as error:
        raise unreadable(error.cause) from None


def _as_json5(match: re.Match[str]) -> str:
    token = match[0]
    if token[0] == "`":
        escaped = _IN_BACKTICKS.sub(
            lambda m: m[0] if m[0][0] == "\\" else json.dumps(m[0])[1:-1], token[1:-1]
        )
        return f'"{escaped}"'
    return json.dumps(token) if token[0] in "{<" else _escaped(token)


def _all_finite(value: Any) -> Any:
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            _all_finite(child)
    elif isinstance(value, int | float):
        finite(value)
    return value


def _read_bare(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if not text or _NOT_A_VALUE.fullmatch(text):
        raise unreadable(f"{text or 'an empty argument'} is not a value")
    if _SIGNED_NUMBER.fullmatch(text):
        return _number(text)
    steps = _postfix(text)
    if steps is not None:
        return rounded(_calculate(steps))
    if "(" in text or ")" in text:
        raise unreadable("only Math's functions are run, and not random; quote text that holds brackets")
    return text


def _number(text: str) -> Number:
    if "x" in text or "X" in text:
        return finite(int(text, 16))
    return finite(int(text) if text.lstrip("+-").isdigit() else float(text))


_BINDING = {"+": 1, "-": 1, "*": 2, "/": 2, "negate": 3}
_FUNCTIONS: Mapping[str, Callable[..., Number]] = {
    **{
        name: getattr(math, name)
        for name in ("floor", "ceil", "trunc", "sqrt", "cbrt", "pow", "exp", "log", "log2", "log10", "hypot")
    },
    **{name: getattr(math, name) for name in ("sin", "cos", "tan", "asin", "acos", "atan", "atan2")},
    "abs": abs,
    "min": lambda *numbers: min(numbers),
    "max": lambda *numbers: max(numbers),
    # JavaScript rounds a half up, and Python to the even number.
    "round": lambda number: math.floor(number + 0.5),
    "sign": lambda number: (number > 0) - (number < 0),
}


def _postfix(text: str) -> list[str] | None:
    """The numbers and operators in the order of calculation, or ``None`` if the text is not arithmetic.

    A call is written ``max(,``: its name, a bracket, and a comma for each argument after the first.
    """
    steps: list[str] = []
    waiting: list[str] = []
    wants_number = True
    for term in _TERM.finditer(text):
        token = term[0]
        if wants_number:
            if term[1]:
                steps.append(token)
                wants_number = False
            elif term[2] in _FUNCTIONS:
                waiting.append(f"{term[2]}(")
            elif token in ("(", "-"):
                waiting.append("negate" if token == "-" else token)
            elif token != "+":
                return None
            continue
        if token not in ("+", "-", "*", "/", ")", ","):
            return None
        while waiting and _BINDING.get(waiting[-1], 0) >= _BINDING.get(token, 1):
            steps.append(waiting.pop())
        wants_number = token != ")"
        if token in _BINDING:
            waiting.append(token)
        elif not waiting or (token == "," and (waiting[-1] == "(" or len(waiting[-1]) > MAX_NESTING)):
            return None
        elif token == ",":
            waiting[-1] += ","
        elif (opened := waiting.pop()) != "(":
            steps.append(opened)
    return None if wants_number or any("(" in each for each in waiting) else steps + waiting[::-1]


def _calculate(steps: list[str]) -> Number:
    stack: list[Number] = []
    for step in steps:
        if "(" in step:
            name, count = step.partition("(")[0], step.count(",") + 1
            try:
                stack[-count:] = [finite(_FUNCTIONS[name](*stack[-count:]))]
            except TypeError:
                raise unreadable(f"Math.{name} does not take {count} arguments") from None
        elif step[0] in "Mm":
            stack.append(getattr(math, step[len("math.") :].lower()))
        elif step not in _BINDING:
            stack.append(_number(step))
        elif step == "negate":
            stack.append(-stack.pop())
        else:
            right, left = stack.pop(), stack.pop()
            stack.append(finite(_operate(step, left, right)))
    return stack[0]


def _operate(operator: str, left: Number, right: Number) -> Number:
    if operator == "+":
        return left + right
    if operator == "-":
        return left - right
    if operator == "*":
        return left * right
    return left // right if left % right == 0 and isinstance(left + right, int) else left / right


def finite(number: Number) -> Number:
    if number.bit_length() > MAX_INTEGER_BITS if isinstance(number, int) else not math.isfinite(number):
        raise StateError("the number is too large, or is NaN", code="invalid_value")
    return number


def rounded(number: Number) -> Number:
    """Integers stay exact. Anything else keeps 12 significant digits, and becomes an integer if whole."""
    if isinstance(finite(number), int):
        return number
    short = float(f"{number:.12g}")
    return int(short) if short.is_integer() else short
