"""Whose words a message's speech is. A reply also voices the people whom its speaker meets."""

import re

from .names import NAME, is_name
from .text import CJK, Sentence, clip, close, split_sentences

_SAYS = (
    r"(?:(?:add|answer|ask|bark|call|croak|growl|grunt|mutter|murmur|shout|whisper|explain|admit|warn|insist)"
    r"(?:s|t?ed)|says|said|repl(?:ies|ied)|tells|told|snap(?:s|ped))"
)
_GESTURES = (
    r"(?:(?:shrug|nod|grin|laugh|sigh|frown|lean|look|squint|cough|wink|spit|bow|scowl)\w{0,3}|smile[sd])"
)
_PEOPLE = (
    r"(?:\w*(?<!hu)(?:m[ae]n|keeper|smith|master|maid|wife)|boy|girl|child|lady|stranger|guard|captain|doctor|"
    r"nurse|clerk|waiter|waitress|merchant|vendor|driver|officer|priest|soldier|sailor|owner|neighbou?r)"
)
_SOMEONE_ELSE = re.compile(
    rf"(?i:(?:^|, )(?:the|an?|one) (?:[\w-]+ ){{0,2}}?(?:{_PEOPLE}|[\w-]+ {_GESTURES})\b"
    rf"|\b(?:the|an?|my|his|her|your) (?:[\w-]+ ){{1,3}}?{_SAYS}\b|^{_SAYS} (?:the|an?|my|his|her|your) )"
    rf"|(?:^|, )(?P<name>{NAME})(?:'s voice| (?:\w+ly )?(?:{_SAYS}|{_GESTURES})\b)|^{_SAYS} (?P<after>{NAME})"
    r"|^(?![我你他她])[^，我你他她]{0,8}?(?:[船车渔农大]夫|老板|掌柜|店主|小二|老人|老头|婆婆|大[叔爷妈婶娘]|师傅|"
    r"医生|护士|司机|[男女客路商主]人|[男女小]孩|少[年女]|伙计|守卫|士兵|摊主|陌生人|[邮信官]差|[店船职学]员|服务[员生]|"
    r"快递员|警察|老师|先生|太太|阿姨|姑娘|邻居|房东|[铁木石]匠|[村镇队船站]长|和尚|道士)"
    r"|^[老小阿][^心声时]|^(?![我你他她又才便再])[^，我你他她]{2,8}[说道问喊][:：]$"
)
# The speaker lends a voice to words that another wrote or said.
_RECITES = re.compile(
    r"(?i:\bread(?:s|ing)? (?:\w+ ){0,3}?(?:aloud|out)\b|\b(?:recit|quot|mimick?|imitat)(?:es?|s|ed|ing)?\b"
    r"|\b(?:reads?|it says):?$)|[念读][道出]|[念读]了起来|写[着道]|模仿"
)
_PRONOUN = re.compile(r"(?i:s?he|they)\b|[他她]")
_SELF = re.compile(r"I\b|我")
_TAG = re.compile(rf"[a-z]|(?:\S+ ){{0,3}}{_SAYS}\b|[^，]{{1,8}}[说道问喊答][。]?$")
_SCRIPT_LINE = re.compile(rf"({NAME}): ")
_FRAME_CHARS = 70


def read_message(text: str, speaker: str, line: int) -> list[Sentence]:
    """Its sentences. Speech that may be someone else's has a ``frame``."""
    sentences = _rejoined(split_sentences(text, speaker, line))
    other = before = ""
    for index, sentence in enumerate(sentences):
        if (
            index
            and sentence.paragraph != sentences[index - 1].paragraph
            and not before.endswith((":", "："))
        ):
            # A pronoun may still mean the same person, but bare speech starts afresh.
            other = other if sentence.is_narration and _PRONOUN.match(sentence.text) else ""
            before = ""
        if sentence.is_narration:
            other, before = _subject(sentence, other), sentence.text
        elif sentence.is_quoted:
            after = _narration_after(sentences, index, is_tag_only=bool(before))
            if voice := _subject(after, other) if after else other:
                closing = after.text if after else ""
                leads = (each for each in dict.fromkeys((voice, before)) if each and each != closing)
                frame = " ".join(map(_short, leads)), closing and _short(closing)
                sentences[index] = sentence._replace(frame=frame)
        elif (label := _SCRIPT_LINE.match(sentence.text)) and label[1] not in speaker:
            other = label[0].strip()
        elif other.endswith(":"):
            sentences[index] = sentence._replace(frame=(other, ""))
    return sentences


def _subject(narration: Sentence, so_far: str) -> str:
    """The narration that brought in whoever now acts; empty for the speaker."""
    text, speaker = narration.text, narration.speaker
    names = (*speaker.split(), speaker[1:]) if CJK.match(speaker) and speaker[2:] else tuple(speaker.split())
    if _RECITES.search(text):
        return text
    if text.startswith(names) or _SELF.match(text):
        return ""
    found = None if _PRONOUN.match(text) else _SOMEONE_ELSE.search(text)
    name = found and (found["name"] or found["after"])
    if not found or (name and not is_name(name)):
        return so_far
    return "" if name and name in speaker else text


def _narration_after(sentences: list[Sentence], index: int, *, is_tag_only: bool) -> Sentence | None:
    """Such as "he says". Speech that opens a paragraph belongs to whoever acts next in it."""
    following = sentences[index + 1 : index + 8]
    after = next((each for each in following if each.is_narration), None)
    if after is None or after.paragraph != sentences[index].paragraph or after.text[-1] in ":：":
        return None
    return after if not is_tag_only or _TAG.match(after.text) else None


def _rejoined(sentences: list[Sentence]) -> list[Sentence]:
    """``"My sister," she says, "is dead."`` is one sentence, and then its tag."""
    joined: list[Sentence] = []
    for sentence in sentences:
        start = joined[-2] if len(joined) > 1 and joined[-1].is_narration else None
        is_open = start and start.is_quoted and start.text[-1] not in ".!?。！？…"
        if start and is_open and sentence.is_quoted and joined[-1].text[-1] not in ".!?。！？":
            comma = "，" if CJK.match(sentence.text) else ", "
            text = clip(f"{start.text}{comma}{sentence.text}", 6 * _FRAME_CHARS)
            joined[-2] = start._replace(text=text, words=start.words | sentence.words)
        else:
            joined.append(sentence)
    return joined


def _short(narration: str) -> str:
    return close(clip(narration, _FRAME_CHARS // 2 if CJK.search(narration) else _FRAME_CHARS))
