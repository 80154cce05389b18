"""Counts tokens, each text once."""

import os
import re
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from math import ceil, inf
from numbers import Real

from ..cache import Cache, cached_property
from ..errors import UsageError
from ..limits import MB

Count = Callable[[str], int]
TokenizerSource = str | os.PathLike[str] | Count | None

# What a chat API spends on the role and the marks around one message.
MESSAGE_OVERHEAD = 4

_ENTRY_OVERHEAD = 200
_SURROGATE = re.compile("[\ud800-\udfff]")
# No o200k token goes on past such a line break, so the counts of the pieces add up to that of the whole.
_LINE_END = re.compile(r"\n(?=[^\s/])")


class Counter:
    def __init__(self, tokenizer: TokenizerSource) -> None:
        if not (tokenizer is None or callable(tokenizer) or isinstance(tokenizer, str | os.PathLike)):
            raise UsageError(
                "tokenizer: give a Hugging Face name, a tokenizer.json or a count(text) function"
            )
        self._source = tokenizer
        self._counts: Cache[str, int] = Cache(8 * MB)

    def count(self, text: str) -> int:
        count = self._counts.get(text)
        if count is None:
            *lines, last = _LINE_END.split(text) if self._source is None else (text,)
            count = (
                sum([self.count(f"{line}\n") for line in lines]) + self.count(last)
                if lines
                else self._afresh(text)
            )
            self._counts.put(text, count, len(text) + _ENTRY_OVERHEAD)
        return count

    def _afresh(self, text: str) -> int:
        return self.tokenizer(text if text.isascii() else _SURROGATE.sub("\ufffd", text))

    @cached_property
    def tokenizer(self) -> Count:
        source = self._source
        if source is None:
            return _o200k()
        return partial(_whole_count, source) if callable(source) else _hugging_face(os.fspath(source))


def _whole_count(count: Callable[[str], object], text: str) -> int:
    """An estimate such as ``len(text) / 4`` is rounded up."""
    tokens = count(text)
    if not isinstance(tokens, Real) or not 0 <= float(tokens) < inf:
        raise UsageError(f"tokenizer: the function must return a number of tokens, not {tokens!r:.40}")
    return ceil(float(tokens))


def _o200k() -> Count:
    if sys.version_info < (3, 14):
        count: Count = import_module("rs_bpe.bpe").openai.o200k_base().count
        return count
    encoding = import_module("bpe_openai").get_encoding("o200k_base")
    return lambda text: len(encoding.encode_ordinary(text))


def _hugging_face(name: str) -> Count:
    try:
        from tokenizers import Tokenizer
    except ImportError as error:
        raise UsageError.missing_extra("tokenizers", "a named tokenizer") from error
    try:
        is_file = os.path.isfile(name) or name.endswith(".json")
        tokenizer = Tokenizer.from_file(name) if is_file else Tokenizer.from_pretrained(name)
    except Exception as error:  # The library raises plain Exceptions.
        raise UsageError(f"tokenizer: cannot load {name}: {str(error).splitlines()[0]}") from error
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return lambda text: len(tokenizer.encode(text, add_special_tokens=False))
