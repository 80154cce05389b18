"""Changes an input by its structure. Flipping bytes alone seldom gets past a JSON parser."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from random import Random
from typing import Any

_NUMBERS = [0, 1, -1, 2, 0.5, -0.0, 1e308, 1e-320, 2**31, 2**53 + 1, 2**63, -(2**63) - 1, 10**30, 10**400]
TEXTS = [
    *("", " ", "\0", "\n", "\r", "\ud800", "\udc00", "\u2028", "🦦", "²", "٣", "İ", "ß", "-", "/", ".", "\\"),
    *(
        "{{",
        "}}",
        "::",
        "{%",
        "{0}",
        "%s",
        "(",
        ")",
        "[",
        "]",
        "'",
        '"',
        "<",
        ">",
        "$",
        "*",
        "&a ",
        "!!",
        ": ",
    ),
    *("NaN", "Infinity", "1e999", "-1", "0", "9" * 20, "9" * 400, "9" * 5000, "a" * 300, "true", "null"),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "2024-05-01T10:00:00", "{{description}}"),
]
_OTHERS = [None, True, False, [], {}, [[]], [None], [{}], {"": None}, [1, "a"], float("nan"), float("inf")]
_LONGEST = 1 << 16


def mutate(data: bytes, words: Sequence[str], rng: Random) -> bytes:
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        data = _once(data, words, rng)[:_LONGEST]
    return data


def _once(data: bytes, words: Sequence[str], rng: Random) -> bytes:
    if rng.random() < 0.9:
        for parts in ([data], data.split(b"\n")):
            with suppress(ValueError, RecursionError):
                values = [json.loads(part) for part in parts]
                _change_value(values, words, rng)
                return "\n".join(map(json.dumps, values)).encode()
    with suppress(UnicodeError):
        return _change_text(data.decode("utf-8", "surrogatepass"), words, rng).encode(
            "utf-8", "surrogatepass"
        )
    at = rng.randrange(len(data))
    filler = rng.choice([b"\0" * 4, b"\xff" * 4, b"\xff\xff\xff\x7f", rng.randbytes(1), rng.randbytes(1)])
    return data[:at] if rng.random() < 0.1 else data[:at] + filler + data[at + len(filler) :]


def _change_value(values: list[Any], words: Sequence[str], rng: Random) -> None:
    every = list(places(values))
    parent, key = rng.choice(every)
    other, other_key = rng.choice(every)
    old, draw = parent[key], rng.random()
    new = rng.choice(rng.choice([_NUMBERS, TEXTS, _OTHERS, words, [other[other_key]], [[old], {"a": old}]]))
    new = json.loads(json.dumps(new))
    if draw < 0.1:
        del parent[key]
    elif draw < 0.35 and isinstance(parent, dict):
        parent[rng.choice(rng.choice([words, words, TEXTS]))] = new
    elif draw < 0.2:
        parent.insert(key, new)
    elif draw < 0.7 and isinstance(old, str):
        parent[key] = _change_text(old, words, rng)
    elif draw < 0.7 and isinstance(old, int | float):
        parent[key] = rng.choice(_NUMBERS)
    else:
        parent[key] = new


def places(value: Any) -> Iterator[tuple[Any, Any]]:
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def _change_text(text: str, words: Sequence[str], rng: Random) -> str:
    start = rng.randint(0, len(text))
    end = start + rng.choice([0, 0, 1, 2, 5, 20])
    elsewhere = rng.randint(0, len(text))
    choices = [
        "",
        rng.choice(words),
        rng.choice(TEXTS),
        rng.choice(TEXTS),
        text[elsewhere : elsewhere + rng.randint(1, 30)],
        text[start:end] * rng.choice([2, 100, 3000]),
    ]
    return text[:start] + rng.choice(choices) + text[end:]
