"""JavaScript regular expressions, as lore keys and regex scripts write them, run under a deadline."""

from .pattern import MAX_LENGTH, JsRegex, Match, compile, parse

__all__ = ["MAX_LENGTH", "JsRegex", "Match", "compile", "parse"]
