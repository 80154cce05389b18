"""Reads files as text, JSON or YAML, within the limits, and writes them atomically."""

import codecs
import json
import math
import os
import pickle
import re
import secrets
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from .._base.cache import ASSETS, Cache
from .._base.json import is_too_long
from .._base.yaml import YamlError, load_yaml
from ..errors import AssetError, LimitError, StoreError
from ..limits import Limits

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_LEGACY_ENCODINGS = ["gb18030", "cp949", "cp932", "cp950", "cp1252", "cp1251"]
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")
_SAMPLE_BYTES = 1 << 16
# YAML is slow to parse, and an editor reads the same files at every key. Pickled, so each reader gets a copy.
_parsed_yaml: Cache[tuple[str, int, int], bytes] = Cache(ASSETS, most=1 << 22)
_LONGEST_KEPT_YAML = 1 << 19

_JSON_START = re.compile(r"""\s*(?://|/\*|\{\s*["'/]|\[\s*[\[{"'/])""")
_BRACKET_START = re.compile(r"\s*[\[{]")
_FENCE = re.compile(r"\s*```[\w]*[ \t]*\r?\n")
_UP_TO_A_BRACKET = re.compile(
    r"""(?:[^"'/\[{]++|"(?:[^"\\]++|\\.)*+"?|'(?:[^'\\]++|\\.)*+'?"""
    r"|//[^\n\r\u2028\u2029]*+|/\*.*?(?:\*/|\Z)|/)*+(?:[\[{]|\Z)",
    re.DOTALL,
)
# An empty object is 3 bytes of text and 70 of memory, and YAML is slow to read, so values are limited too.
_BYTES_PER_JSON_CONTAINER = 32
_BYTES_PER_YAML_NODE = 64
_VALUES_ALWAYS_ALLOWED = 100_000


def decode_text(raw: bytes, file: str) -> tuple[str, list[str]]:
    """The text without its byte order mark, and a warning if the encoding had to be guessed."""
    if encoding := _wide_encoding(raw):
        return _decode(raw, encoding, "replace"), []
    try:
        return _decode(raw, "utf-8", "surrogatepass"), []
    except UnicodeDecodeError:
        pass
    head = raw[:_SAMPLE_BYTES]
    if len(_CONTROL.findall(head)) * 50 > len(head):
        raise AssetError("is not a text file", file=file)
    if raw.startswith(codecs.BOM_UTF8) or _is_mostly_utf8(raw):
        return _decode(raw, "utf-8", "replace"), [
            "some bytes are not valid UTF-8, and were replaced by U+FFFD"
        ]
    from charset_normalizer import from_bytes

    # The library breaks a tie by the alphabet, which reads short Chinese as Korean.
    guesses = sorted(from_bytes(raw, cp_isolation=_LEGACY_ENCODINGS), key=lambda x: x.encoding != "gb18030")
    guess = min(guesses, default=None)
    if guess is None:
        raise AssetError("is in an encoding that cannot be recognised: save it as UTF-8", file=file)
    encoding = guess.encoding
    warning = f"the file is not UTF-8, and was read as {encoding}: save it as UTF-8 if its text looks wrong"
    return _decode(raw, encoding, "replace"), [warning]


def _decode(raw: bytes, encoding: str, errors: str) -> str:
    # Half a character at the very end is left out, so that a cut-off file is reported as cut off.
    decoder = codecs.getincrementaldecoder(encoding)(errors)
    return decoder.decode(raw, final=_ends_in_lone_letter(raw, encoding)).lstrip("\ufeff")


def _ends_in_lone_letter(raw: bytes, encoding: str) -> bool:
    """A final ``é`` in Windows-1252 looks just like the first byte of a UTF-8 character."""
    return encoding == "utf-8" and raw[-2:-1].isalpha() and raw[:-1].isascii()


def _wide_encoding(raw: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if raw.startswith(mark):
            return encoding
    # With no mark, the zero halves of the ASCII punctuation give it away.
    head = raw[:_SAMPLE_BYTES].rstrip(b"\0") + b"\0"
    if re.match(rb"(?:[\t-~]\0\0\0){2}", head):
        return "utf-32-le"
    if re.match(rb"(?:\0\0\0[\t-~]){2}", head):
        return "utf-32-be"
    little, big = (len(re.findall(rb"[:\n\"]\0", head)), len(re.findall(rb"\0[:\n\"]", head)))
    even, odd = head[:-1:2].count(0), head[1:-1:2].count(0)
    if little and odd > 4 * even and odd * 50 > len(head):
        return "utf-16-le"
    if big and even > 4 * odd and even * 50 > len(head):
        return "utf-16-be"
    return None


def _is_mostly_utf8(raw: bytes) -> bool:
    text = raw.decode("utf-8", "surrogateescape")
    damaged = _ESCAPED_BYTE.subn("", text)[1]
    intact = len(text) - len(text.encode("ascii", "ignore")) - damaged
    return intact >= 4 * damaged


@dataclass(frozen=True)
class Document:
    data: object
    file: str
    warnings: tuple[str, ...]


@contextmanager
def open_file(path: Path) -> Iterator[BinaryIO]:
    """Open for reading. A failure, then or later, is an ``AssetError`` that names the file."""
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        raise AssetError("no such file", file=str(path)) from None
    except (OSError, ValueError) as error:
        raise _unreadable(path, error) from None
    if stat.S_ISDIR(mode):
        raise AssetError("is a folder, not a file", file=str(path))
    try:
        with path.open("rb") as stream:
            yield stream
    except OSError as error:
        raise _unreadable(path, error) from None


def _unreadable(path: Path, error: Exception) -> AssetError:
    return AssetError(f"cannot be read: {getattr(error, 'strerror', None) or error}", file=str(path))


def read_bytes(path: Path, limits: Limits, *, limit: str = "asset_bytes") -> bytes:
    with open_file(path) as stream:
        size = path.stat().st_size
        limits.check(limit, size, f"{path}: its size in bytes")
        raw = stream.read(size + 1)
        if len(raw) > size:  # a pipe has no size
            raw += stream.read(getattr(limits, limit) - size)
    limits.check(limit, len(raw), f"{path}: its size in bytes")
    return raw


def encode_json(value: object, *, indent: int | None = None) -> bytes:
    """UTF-8, in which a lone surrogate becomes its JSON escape."""
    text = json.dumps(value, ensure_ascii=False, indent=indent, separators=None if indent else (",", ":"))
    return text.encode("utf-8", "backslashreplace")


def describe(value: object) -> str:
    """A wrong value in a few words, for an error or a warning."""
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 40 else f"{text[:40]}…"


def parse_document(
    source: Path | bytes | Mapping[str, Any] | list[Any], limits: Limits, *, file: str = ""
) -> Document:
    """Read JSON, JSON5 or YAML 1.2, told apart by content. The result shares no container with ``source``.

    YAML has no closing bracket, so a file that is cut off between two values reads as a shorter one.
    """
    warnings: list[str] = []
    if isinstance(source, Path):
        file, source = file or str(source), read_bytes(source, limits)
    if isinstance(source, bytes | bytearray | memoryview):
        file = file or "<bytes>"
        limits.check("asset_bytes", len(source), f"{file}: its size in bytes")
        text, warnings = decode_text(bytes(source), file)
        data = _parse_text(text, file, limits, warnings)
    else:
        file = file or "<mapping>"
        data = _Copier(file, limits, warnings).copy(source, ())
    return Document(data, file, tuple(dict.fromkeys(warnings)))


def unwrap_text(text: str, warnings: list[str]) -> str:
    """Without end-of-file padding, and without the fence that comes with text copied from a model."""
    text = text.rstrip("\0\x1a")
    if (fence := _FENCE.match(text)) and text.rstrip().endswith("\n```"):
        text = "\n" * fence[0].count("\n") + text.rstrip()[fence.end() : -3]
        warnings.append("the Markdown code fence around the file was ignored")
    return text


def _parse_text(text: str, file: str, limits: Limits, warnings: list[str]) -> Any:
    text = unwrap_text(text, warnings)
    if not text.strip():
        raise AssetError("is empty", file=file)
    if _JSON_START.match(text):
        _check_containers(text, file, limits)
        return parse_json(text, file, limits, warnings)
    if _BRACKET_START.match(text):
        _check_containers(text, file, limits)
        try:
            return parse_json(text, file, limits, warnings)
        except AssetError as not_json:
            try:
                return _parse_yaml(text, file, limits)
            except AssetError:
                raise not_json from None
    return _parse_yaml(text, file, limits)


def _check_containers(text: str, file: str, limits: Limits) -> None:
    most = max(limits.asset_bytes // _BYTES_PER_JSON_CONTAINER, _VALUES_ALWAYS_ALLOWED)
    if text.count("{") + text.count("[") > most:
        one_too_many = next(islice(_UP_TO_A_BRACKET.finditer(text), most, None), None)
        if one_too_many and one_too_many.end() < len(text):
            if most - sum(text.count(closer, 0, one_too_many.end()) for closer in "]}") > limits.asset_depth:
                raise _too_deep(file, limits)
            raise LimitError(f"{file}: holds more than {most:,} objects and lists", limit="asset_bytes")


def _parse_yaml(text: str, file: str, limits: Limits) -> Any:
    max_nodes = max(limits.asset_bytes // _BYTES_PER_YAML_NODE, min(len(text), _VALUES_ALWAYS_ALLOWED))
    key = (text, max_nodes, limits.asset_depth)
    if (known := _parsed_yaml.get(key)) is not None:
        return pickle.loads(known)
    try:
        data = load_yaml(text, max_nodes=max_nodes, max_depth=limits.asset_depth)
    except YamlError as error:
        if error.limit:
            limit = "asset_depth" if error.limit == "depth" else "asset_bytes"
            raise LimitError(f"{file}: {error}", limit=limit) from None
        place = f"line {error.line}" if error.line else ""
        raise AssetError(f"is not valid YAML: {error.cause}", file=file, field=place) from None
    if len(text) <= _LONGEST_KEPT_YAML:
        with suppress(RecursionError):
            _parsed_yaml.put(key, pickled := pickle.dumps(data), 4 * len(text) + len(pickled))
    return data


def parse_json(text: str, file: str, limits: Limits, warnings: list[str], *, first_line: int = 1) -> Any:
    """Strict JSON, or else JSON5 with a warning."""

    def finite(literal: str) -> float | None:
        if math.isfinite(number := float(literal)):
            return number
        warnings.append(f"{literal[:20]} is not a JSON number, and was read as null")
        return None

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(mapping := dict(pairs)) < len(pairs):
            seen: set[str] = set()
            key = next(key for key, _ in pairs if key in seen or seen.add(key))  # type: ignore[func-returns-value]
            warnings.append(f"the key {key[:60]!r} appears twice in one object; the last value was kept")
        return mapping

    try:
        data = json.loads(
            text, strict=False, parse_float=finite, parse_constant=finite, object_pairs_hook=unique
        )
    except RecursionError:
        raise _too_deep(file, limits) from None
    except json.JSONDecodeError as error:
        data = _Copier(file, limits, warnings).copy(_parse_json5(text, error, file, limits, first_line), ())
        warnings.append(f"line {error.lineno + first_line - 1}: is not strict JSON, and was read as JSON5")
        return data
    except ValueError:
        raise AssetError("holds a number with thousands of digits", file=file) from None
    _check_depth(data, file, limits)
    return data


def _parse_json5(text: str, strict: json.JSONDecodeError, file: str, limits: Limits, first_line: int) -> Any:
    import pyjson5

    try:
        return pyjson5.decode(text.rstrip(), maxdepth=limits.asset_depth + 1)
    except (pyjson5.Json5NestingTooDeep, RecursionError):
        raise _too_deep(file, limits) from None
    except (pyjson5.Json5Exception, ValueError) as error:
        end = len(text.rstrip())
        if isinstance(error, pyjson5.Json5EOF) or strict.pos >= end or strict.msg.startswith("Unterminated"):
            position, cause = end, "the JSON is cut off: the file ends before its last bracket"
        else:
            position, cause = _syntax_fault(text, strict, getattr(error, "message", "") or "")
    raise AssetError(cause, file=file, field=f"line {text.count(chr(10), 0, position) + first_line}")


def _syntax_fault(text: str, strict: json.JSONDecodeError, lenient: str) -> tuple[int, str]:
    """The parser that got further has found the real fault."""
    near = re.search(r"near (\d+)", lenient)
    position = max(strict.pos, int(near[1]) - 1 if near else 0)
    cause = f"is not valid JSON near {text[max(position - 15, 0) : position + 15]!r}"
    if position <= strict.pos + 1:
        cause += f" ({strict.msg[0].lower()}{strict.msg[1:]})"
    return position, cause


def _check_depth(data: Any, file: str, limits: Limits) -> None:
    level = [data] if type(data) in (dict, list) else []
    for _ in range(limits.asset_depth):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return
    raise _too_deep(file, limits)


def _too_deep(file: str, limits: Limits) -> LimitError:
    return LimitError(f"{file}: is nested more than {limits.asset_depth} levels deep", limit="asset_depth")


class _Copier:
    """Holds Python values to the rules and limits of a file."""

    def __init__(self, file: str, limits: Limits, warnings: list[str]) -> None:
        self._file, self._limits, self._warnings = file, limits, warnings
        self._size = 0

    def copy(self, value: Any, path: tuple[object, ...]) -> Any:
        self._size += len(value) + 2 if isinstance(value, str) else 2
        if self._size > self._limits.asset_bytes:
            self._limits.check("asset_bytes", self._size, f"{self._file}: its size in bytes")
        if is_too_long(value):
            raise AssetError("is too large a number", file=self._file, field=_dotted(path))
        if value is None or isinstance(value, str | int):
            return value
        if isinstance(value, float):
            if math.isfinite(value):
                return value
            self._warnings.append(f"{_dotted(path)}: {value} is not a JSON number, and was read as null")
            return None
        if isinstance(value, date):
            return value.isoformat()
        if not isinstance(value, Mapping | list | tuple):
            cause = f"is a Python {type(value).__name__}, which JSON cannot hold"
            raise AssetError(cause, file=self._file, field=_dotted(path))
        if len(path) >= self._limits.asset_depth:
            raise _too_deep(self._file, self._limits)
        if isinstance(value, Mapping):
            return {self._key(key, path): self.copy(item, (*path, key)) for key, item in value.items()}
        return [self.copy(item, (*path, index)) for index, item in enumerate(value)]

    def _key(self, key: object, path: tuple[object, ...]) -> Any:
        return self.copy(key if is_too_long(key) else str(key), path)


def _dotted(path: tuple[object, ...]) -> str:
    return ".".join(map(str, path))


def write_atomically(place: Path, content: bytes, *, expected: bytes | None = None) -> bool:
    """False, with nothing written, if ``expected`` is given and the file no longer holds it."""
    draft = place.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if place.exists():
                shutil.copymode(place, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        # An editor takes no lock, so look again at the last moment.
        if expected is not None and expected != (place.read_bytes() if place.exists() else b""):
            return False
        draft.replace(place)
        _flush_folder(place.parent)
        return True
    except OSError as error:
        raise StoreError(f"{place}: cannot be written: {error.strerror}") from error
    finally:
        draft.unlink(missing_ok=True)


def _flush_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
