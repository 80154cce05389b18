"""What one character takes away from a scene."""

import re
from collections.abc import Sequence

from .claim import Claim
from .text import UNSPACED, Sentence, clip, close, topic_words, word_set

_FEELINGS = word_set(
    """afraid angry anxious ashamed excited grateful guilty hopeful hurt jealous lonely nervous proud relieved
    sad scared thankful worried 害怕 担心 高兴 开心 难过 生气 感激 紧张 嬉し 悲し 心配"""
)
_OWN = word_set("i i'm i've me")
_LABELS = {
    "en": ("{name}'s private thoughts.", "I learned: ", "I felt: ", "It stays with me: ", "I still wonder: "),
    "zh": ("{name}的内心想法。", "我得知：", "我的感受：", "我记得：", "我还想知道："),
    "ja": ("{name}の胸の内。", "知ったこと：", "感じたこと：", "心に残ること：", "気になること："),
    "ko": ("{name}의 속마음.", "알게 된 것: ", "느낀 것: ", "기억에 남는 것: ", "궁금한 것: "),
}
_SCRIPTS = (("ja", "[\u3040-\u30ff]"), ("ko", "[\uac00-\ud7af]"), ("zh", f"[{UNSPACED}]"))
_LINE_CHARS = 140


def reflect(
    name: str, heard: Sequence[Sentence], claims: Sequence[tuple[Sentence, Claim]], gist: Sequence[Sentence]
) -> str:
    """From what ``name`` heard, the claims in it and its summary. Empty if nothing stuck."""
    own = [sentence for sentence in heard if sentence.speaker == name]
    learned = [claim.text for said, claim in claims if name not in (said.speaker, claim.subject)]
    felt = [sentence.text for sentence in own if _tells_feeling(sentence, name)]
    others = [sentence for sentence in gist if sentence.speaker != name]
    struck = [max(others, key=lambda sentence: len(topic_words(sentence))).attributed()] if others else []
    unanswered = [sentence.text for sentence in own if sentence.asks and sentence.line == heard[-1].line]
    parts = (
        " ".join(dict.fromkeys(learned[-2:])),
        *("".join(part[-1:]) for part in (felt, struck, unanswered)),
    )
    if not any(parts):
        return ""
    language = next((code for code, script in _SCRIPTS if re.search(script, "".join(parts))), "en")
    title, *labels = _LABELS[language]
    lines = [
        label + close(clip(part, _LINE_CHARS)) for label, part in zip(labels, parts, strict=True) if part
    ]
    return "\n".join([title.format(name=name), *lines])


def _tells_feeling(sentence: Sentence, name: str) -> bool:
    if sentence.asks or _FEELINGS.isdisjoint(sentence.words):
        return False
    return not _OWN.isdisjoint(sentence.words) or name in sentence.text or not sentence.text.isascii()
