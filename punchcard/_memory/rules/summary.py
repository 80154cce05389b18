"""What stands for a scene that has nothing to quote, and what each character takes away from a scene."""

import re
from collections import Counter
from collections.abc import Sequence
from math import sqrt

from .cues import subjects
from .text import CJK, UNSPACED, Sentence, clip, close, word_set

_FEELINGS = word_set(
    """afraid angry anxious ashamed excited grateful guilty hopeful hurt jealous lonely nervous proud relieved
    sad scared thankful worried 害怕 担心 高兴 开心 难过 生气 感激 紧张 嬉し 悲し 心配"""
)
_OWN = word_set("i i'm i've")
_LABELS = {
    "en": ("{name}'s private thoughts.", "I heard: ", "I said: "),
    "zh": ("{name}的内心想法。", "我听到：", "我说过："),
    "ja": ("{name}の胸の内。", "聞いたこと：", "言ったこと："),
    "ko": ("{name}의 속마음.", "들은 것: ", "말한 것: "),
}
_SCRIPTS = (("ja", "[\u3040-\u30ff]"), ("ko", "[\uac00-\ud7af]"), ("zh", f"[{UNSPACED}]"))
_LINE_CHARS = 140
_ENGLISH = word_set("the and you of it that with this my your she he")


def reflect(name: str, heard: Sequence[Sentence], learned: Sequence[str]) -> list[str]:
    """Lines from what ``name`` heard, and the others' quotes in it. Empty if nothing stuck."""
    felt = [close(clip(each.text, _LINE_CHARS)) for each in heard if _tells_feeling(each, name)][-1:]
    if not (learned or felt):
        return []
    text = "".join((*learned, *felt))
    title, told, said = _LABELS[next((code for code, script in _SCRIPTS if re.search(script, text)), "en")]
    return [title.format(name=name), *(told + each for each in learned), *(said + each for each in felt)]


def _tells_feeling(sentence: Sentence, name: str) -> bool:
    if sentence.speaker != name or sentence.frame or sentence.asks or _FEELINGS.isdisjoint(sentence.words):
        return False
    return not _OWN.isdisjoint(sentence.words) or "我" in sentence.text or "私" in sentence.text


def has_cues(sentences: Sequence[Sentence]) -> bool:
    """Whether they are in a language whose cues are known."""
    known = sum(bool(not _ENGLISH.isdisjoint(each.words) or CJK.search(each.text)) for each in sentences)
    return known * 8 >= len(sentences)


def most_central(sentences: Sequence[Sentence], count: int) -> list[Sentence]:
    """In any language: those that hold most of the words which recur, each about something else."""
    topics = [subjects(sentence) for sentence in sentences]
    weights = {
        word: 3 + min(times, 4).bit_length() for word, times in Counter(w for t in topics for w in t).items()
    }

    def appeal(index: int) -> float:
        sentence = sentences[index]
        score = sum(weights[word] for word in topics[index]) / sqrt(len(sentence.words) + 6)
        return score * (0.3 if sentence.asks or sentence.is_narration else 1)

    chosen: set[int] = set()
    while len(chosen) < count and sentences:
        best = max(range(len(sentences)), key=appeal)
        if chosen and not appeal(best):
            break
        chosen.add(best)
        weights.update(dict.fromkeys(topics[best], 0))
        if not topics[best]:
            break
    return [sentences[index] for index in sorted(chosen)]
