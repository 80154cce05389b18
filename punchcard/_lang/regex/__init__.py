"""JavaScript regular expressions, as lore keys and regex scripts write them, run under a deadline."""

from .pattern import MAX_LENGTH, JsRegex, Match, compile, parse
from .translate import fold, split_pairs

__all__ = ["MAX_LENGTH", "JsRegex", "Match", "compile", "fold", "parse", "split_pairs"]
