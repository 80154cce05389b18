"""JavaScript regular expressions, as lore keys and regex scripts write them, run under a deadline."""

from .pattern import JsRegex, Match, compile, parse

__all__ = ["JsRegex", "Match", "compile", "parse"]
