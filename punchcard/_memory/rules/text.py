"""Sentences and words, in spaced scripts and in Chinese and Japanese."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
CJK = re.compile(f"[{UNSPACED}\uac00-\ud7af]")

_SENTENCE_CHARS = 320
MESSAGE_CHARS = 12_000
_ASIDE = re.compile(r"```[^`]*```|\[[^\[\]\n]{0,300}\]|</?[A-Za-z][^<>\n]{0,100}>")
_PIECE = re.compile(
    r'(?P<mark>[\n"“”「」『』（）]|\*+)|(?:[^.!?。！？\n*"“”「」『』（）]+|\.(?=\w)|\.{2,3}(?= ?[a-z])|'
    r"\.(?<=\b(?:Mr|Dr|Ms|St)\.)|\.(?<=\bMrs\.))++[.!?。！？]*"
)
# Marks inside a sentence, which would cut "I am *not* your sister" into pieces that say the opposite.
_EMPHASIS = re.compile(r"(?<=\w )\*{1,2}(\w[\w' -]{0,24})\*{1,2}(?=[,.!?]| [a-z])")
_TITLE_QUOTES = re.compile(
    rf'(?<=\w )["“]([^"“”\n.!?,]{{1,60}}|[a-z][^"“”\n]{{1,120}})["”]'
    rf'|(?<=[{UNSPACED}])["“「]([{UNSPACED}]{{1,10}})["”」]'
)
# Three ways to the same words: a word must not change with the text around it, or an erasure misses it.
_TO_WORDS = {code: " " for code in range(128) if not chr(code).isalnum()}
_WORD = re.compile(r"[^\W_]+(?:'[^\W_]+)*")
_RUN = re.compile(f"([{UNSPACED}]+)|[^\\W_{UNSPACED}]+(?:'[^\\W_{UNSPACED}]+)*")
_FUNCTION_CHARACTERS = frozenset(
    "的了是我你他她它们这那吗呢吧啊呀也都就很在和不有のはがをにでともかねよだすまた"
)


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


FUNCTION_WORDS = word_set(
    """a about above after again all almost also always am an and another any anyone anything are aren't as
    at back be because been before being below both but by can can't could couldn't did didn't do does
    doesn't doing don't down each even ever every everyone everything few for from had has have haven't
    having he he's her here here's hers herself him himself his how how's i i'd i'll i'm i've if in into is
    isn't it it'll it's its itself just last later let let's many maybe me might more most much must my myself
    never next no nobody nor not nothing now of off on once one only or other our ours out over own perhaps
    same she she's should since so some someone something sometimes soon still such than that that's the
    their them then there there's these they they're this those though through to today tomorrow tonight too
    under until up us very was wasn't we we'll we're we've were what what's when where which while who why
    will with won't would yesterday yet you you'd you'll you're you've your yours yourself"""
)
SMALL_TALK = word_set(
    """absolutely actually ah alright amazing anyway awesome beautiful bye congrats cool dear definitely eyes
    feel feels fine get glad going gonna good got great haha happy hear hello hey hi hmm honestly hope keep
    kind know like look looks lot lovely make makes morning nice nods oh ok okay please pretty really right
    said says see smile smiles softly sorry sounds super sure take tell thank thanks thing things think time
    totally voice wait want way well whoa woah wonderful wow yay yeah yep yes"""
)
STOP_WORDS = FUNCTION_WORDS | SMALL_TALK


class Sentence(NamedTuple):
    line: int  # the index of its message, among those read together
    speaker: str  # empty for narration
    text: str
    words: frozenset[str]
    is_narration: bool = False
    is_quoted: bool = False
    paragraph: int = 0
    # The narration before and after it, where that suggests that someone else says it.
    frame: tuple[str, str] | None = None

    @property
    def asks(self) -> bool:
        return self.text[-1] in "?？"

    def attributed(self) -> str:
        return attribute([self])


def attribute(sentences: Sequence[Sentence]) -> str:
    """Sentences of one message, led by its speaker. Another's words keep the narration that says whose."""
    speaker, is_mixed = sentences[0].speaker, len({each.is_narration for each in sentences}) > 1
    parts: list[str] = []
    for (is_narration, frame), run in groupby(sentences, lambda each: (each.is_narration, each.frame)):
        text = join(close(each.text) for each in run)
        if frame:
            before = "" if parts and frame[0] in parts[-1] else frame[0]
            text = join(filter(None, (before, f"“{text}”", frame[1])))
        parts.append(f"*{text}*" if is_narration and is_mixed else text)
    text = " ".join(parts)
    if speaker and any(each.frame for each in sentences):
        return f"({speaker}) {text}"
    return text if text.startswith(speaker) else f"{speaker}: {text}"


def join(texts: Iterable[str]) -> str:
    text = " ".join(texts)
    return text if text.isascii() else re.sub("(?<=[。！？：]) ", "", text)


def split_sentences(text: str, speaker: str = "", line: int = 0) -> list[Sentence]:
    """Speech and narration come apart. Of a very long message, only the start is read.

    Narration is what stands in *asterisks* or （brackets）, and outside quotation marks if there are any.
    """
    text = text[:MESSAGE_CHARS].replace("’", "'")
    if "[" in text or "<" in text or "`" in text:
        text = _ASIDE.sub("\n", text)
    if "*" in text:
        text = _EMPHASIS.sub(r"\1", text)
    if has_quotes := any(mark in text for mark in '"“「『'):
        text = _TITLE_QUOTES.sub(r"‘\1\2’", text)
        has_quotes = any(mark in text for mark in '"“「『')
    sentences: list[Sentence] = []
    is_quoted, is_action, paragraph = False, False, 0
    for found in _PIECE.finditer(text):
        mark = found["mark"]
        if mark == "\n":
            is_quoted, is_action, paragraph = False, False, paragraph + 1
        elif mark and mark[0] in "*（）":
            is_action = mark == "（" or (mark[0] == "*" and not is_action)
        elif mark:
            is_quoted = mark in "“「『" or (mark == '"' and not is_quoted)
        elif len(piece := clip(found[0].strip(" \t\r,，_~#>-—"), _SENTENCE_CHARS)) > 2:
            is_narration = not is_quoted and (is_action or has_quotes)
            said = frozenset(words(piece))
            sentences.append(Sentence(line, speaker, piece, said, is_narration, is_quoted, paragraph))
    return sentences


def words(text: str) -> list[str]:
    """In lower case and in order. A run without spaces gives its overlapping pairs of characters."""
    text = text.lower()
    if text.isascii() and "'" not in text:
        return text.translate(_TO_WORDS).split()
    if not CJK.search(text):
        return _WORD.findall(text)
    found: list[str] = []
    for match in _RUN.finditer(text):
        if run := match[1]:
            found += [run[start : start + 2] for start in range(max(1, len(run) - 1))]
        else:
            found.append(match[0])
    return found


def topic_words(sentence: Sentence) -> frozenset[str]:
    topics = sentence.words - STOP_WORDS
    if sentence.text.isascii():
        return topics
    return frozenset(word for word in topics if _FUNCTION_CHARACTERS.isdisjoint(word))


def size(text: str) -> int:
    """UTF-8 bytes, which follow tokens across scripts far better than characters do."""
    return len(text) if text.isascii() else len(text.encode("utf-8", "replace"))


def clip(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    cut = text.rfind(" ", length // 2, length)
    return text[: cut if cut > 0 else length].rstrip(",;: ") + "…"


def close(text: str) -> str:
    """With a full stop of its own script, unless it has one."""
    if text[-1] in ".!?。！？…:：":
        return text
    return text + ("。" if re.match(f"[{UNSPACED}]", text[-1]) else ".")


def fold(name: str) -> str:
    """The form in which names are compared."""
    return " ".join(name.casefold().split())
