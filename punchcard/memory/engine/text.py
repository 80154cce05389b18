"""Turns any text into search terms. No character has a special meaning, so any text is a valid query."""

import unicodedata
from functools import lru_cache

import regex
from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

from ...names import replace_names
from .english import BASE_FORMS, STOP_WORDS

# Marks a term that is only part of a word. Such terms count for less in a query.
PARTIAL = "~"
_PREFIX_LENGTH = 5
_LONGEST_WORD = 64

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_PIECE = regex.compile(
    rf"([{_UNSPACED}]+)|([[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}\p{{Variation_Selector}}]]+"
    r"|\p{Extended_Pictographic})",
    regex.VERSION1,
)
_ASCII_WORD = regex.compile(r"[a-z0-9]+")


def terms(text: str) -> list[str]:
    """The terms of a document or a query, with repeats. Stop words count only when there is nothing else."""
    words, runs = _split(replace_names(text, " ", " "))
    found = [term for word in words if word not in STOP_WORDS for term in _word_terms(word)]
    for run in runs:
        found += _run_terms(run)
    return found or words


def _split(text: str) -> tuple[list[str], list[str]]:
    """Words, and runs of the scripts that put no spaces between words."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower().replace("won't", "will")), []
    folded = unicodedata.normalize("NFKC", text).casefold().replace("’", "'").replace("won't", "will")
    # Turkish İ folds to an i with a second dot.
    pieces = _PIECE.findall(folded.replace("i\u0307", "i"))
    return [word for _, word in pieces if word], [run for run, _ in pieces if run]


def _run_terms(run: str) -> list[str]:
    """Pairs stand in for words; single characters let a query of one character match."""
    return [PARTIAL + character for character in run] + [run[at : at + 2] for at in range(len(run) - 1)]


@lru_cache(maxsize=50_000)
def _stem(word: str) -> tuple[str, ...]:
    stem = "".join("".join(_stemmer().analyze(BASE_FORMS.get(word, word))).split()) or word
    # A shared beginning catches the inflections of languages that have no stemmer here, and some typos.
    if len(stem) >= _PREFIX_LENGTH and stem.isalpha():
        return stem, PARTIAL + stem[:_PREFIX_LENGTH]
    return (stem,)


def _word_terms(word: str) -> tuple[str, ...]:
    return _stem(word[:_LONGEST_WORD])


@lru_cache(maxsize=1)
def _stemmer() -> TextAnalyzer:
    builder = TextAnalyzerBuilder(Tokenizer.raw()).filter(Filter.ascii_fold())
    # Each of these touches only its own script, so the language need not be known.
    for language in ("english", "russian", "greek", "arabic"):
        builder = builder.filter(Filter.stemmer(language))
    return builder.build()
