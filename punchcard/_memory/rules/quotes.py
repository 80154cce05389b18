"""The sentences of a message that will matter later, word for word, with as much as they need around them."""

import re
from collections.abc import Sequence
from math import exp, log1p
from typing import NamedTuple

from .claim import Claim
from .cues import CHANGE, CONFESSION, FIGURE, WEIGHTS, cues_in, figures, subjects
from .facts import find_claims
from .names import Cast
from .salience import salience
from .text import CJK, Sentence, attribute, size, word_set

# A passage that scores less is not kept.
WORTH_KEEPING = 2.6
# What is added for a name that is new to the story; to rank it, also for the player's own words, for a
# listener who takes it to heart, and for correcting an earlier quote.
NEW_NAME, BY_THE_PLAYER, TAKEN_TO_HEART, CORRECTING = 0.6, 0.7, 0.6, 1.0

_PER_MESSAGE = 2
_SECOND = 0.8
_MOST_SENTENCES = 3
_MOST_BYTES, _CONFESSION_BYTES = 190, 280
_SHORT_BYTES = 110
_LEAST_SAVING = 20
_LEAST_SEED = 1.1
# The salience from which a sentence is looked at, and from which it joins the one beside it.
_SALIENT, _JOINS = -2.5, 0.0
# A passage's score is this much of its cues' and of its salience, and so much more.
_BY_CUES, _BY_WORDING, _OFFSET = 0.45, 0.8, 2.3
_FIRST_PERSON = word_set("i i'm i've i'll i'd me my mine we we'll our")
# These lean on the sentence before.
_POINTS_BACK = re.compile(
    r"(?i:(?:(?:and|but|so|well|now),? )?(?:it|they|s?he|that|this|these|those|his|her|"
    r"their|not|never|because)\b)"
    r"|(?:\S+ ){0,5}(?:it|them|him|one|that|those)\b(?! \w{4})|.{0,4}[它他她这那]"
)
_DENIAL = re.compile(r"n't\b|\b(?:not|never|no)\b|[不没]")
_CLAUSE_END = re.compile("(?<=, )|(?<=，)")
_TURN = re.compile(r"\b(?:but|unless|except|if|until|though|or)\b|不过|但|可是|除非|要是|如果|否则")
_JOKE = re.compile(r"(?i:\b(?:just|only|i'm) (?:kidding|joking|teasing)\b)|开玩笑|逗你")
_JOKE_WORDS = re.compile("kidding|joking|teasing|开玩笑|逗你")
_UNSURE = re.compile(
    r"(?i:\b(?:as if|as though|like an?|maybe|probably|might|would|if i were|apparently|i expect|i suppose|"
    r"(?:s?he|they)(?:'ll)? (?:says?|tells?|told|thinks?|claims?|reckons?))\b)"
    r"|好像|仿佛|要是我|八成|似的|像是|也许|听说|据说|[他她]说"
)
_THIRD_PERSON = re.compile(r"(?i:\b(?:s?he|they|his|her|their|who|that's|that was)\b)|^(?:[他她]|那是)")
_TWO_OF_US = re.compile(r"(?i:\b(?:i|me|my|mine|we|our|yours)\b)|我(?!们)|咱")
# How a listener takes news that matters.
_REACTION = re.compile(
    r"(?i:\b(?:sorry|thank you|deal|noted|i didn't know|no idea|i won't (?:tell|say|forget)|i'll remember|"
    r"good to know|why didn't you|you never (?:said|told)|i promise|understood)\b)"
    r"|对不起|抱歉|谢谢|记住了|记下|记着|早说|一言为定|说定了|成交|不会说|不告诉"
)


class Quote(NamedTuple):
    """``question`` is from the message before, if the sentences only answer it."""

    text: str
    sentences: tuple[Sentence, ...]
    question: Sentence | None
    score: float
    kinds: frozenset[str]
    subjects: frozenset[str]
    claims: tuple[Claim, ...]
    names: tuple[str, ...]
    # The subjects of all that its message says, by which a correction is matched to what it corrects.
    context: frozenset[str] = frozenset()

    @property
    def line(self) -> int:
        return self.sentences[0].line

    def at(self, line: int, line_before: int) -> "Quote":
        """Where its message and the one before it stand among other messages."""
        return self._replace(
            sentences=tuple([each._replace(line=line) for each in self.sentences]),
            question=self.question and self.question._replace(line=line_before),
        )

    @property
    def corrects(self) -> bool:
        return CONFESSION in self.kinds or CHANGE in self.kinds


def importance(score: float) -> float:
    """Always below that of an entry which a person or a model wrote, by default."""
    return round(0.5 * score / (score + 2), 4)


class _Read(NamedTuple):
    sentence: Sentence
    kinds: frozenset[str]
    subjects: frozenset[str]
    claims: tuple[Claim, ...]
    names: tuple[str, ...]
    salience: float
    # How much it says.
    substance: float

    def weight(self, kind: str) -> float:
        sentence = self.sentence
        weight = WEIGHTS[kind]
        if sentence.asks:
            weight *= 0.4
        elif sentence.is_narration:
            weight *= 0.85 if kind in ("gift", "secret") else 0.5
        return weight * self.standing(kind)

    def standing(self, kind: str) -> float:
        """Less for what is only supposed or passed on, and for gossip about people who are not there."""
        text = self.sentence.text
        factor = 0.7 if _UNSURE.search(text) else 1.0
        is_gossip = _THIRD_PERSON.search(text) and not _TWO_OF_US.search(text) and not self.claims
        return factor * (0.65 if is_gossip and kind not in (CHANGE, "name", "gift", "promise") else 1)

    @property
    def pull(self) -> float:
        """Its claim to be quoted, before anything is added around it."""
        if self.sentence.asks:
            return 0
        is_notable = bool(self.names) or self.salience > _SALIENT
        return max(0, *map(self.weight, self.kinds), 1.8 * bool(self.claims), _LEAST_SEED * is_notable)


def find_quotes(message: Sequence[Sentence], previous: Sequence[Sentence], cast: Cast) -> list[Quote]:
    """In order. One that brings in a name is given even if it is worth keeping only when the name is new."""
    read = [_read(sentence, cast) for sentence in message]
    read = [
        each for each in read if each.kinds or each.subjects or each.names or not each.sentence.is_narration
    ]
    asked = next((each for each in reversed(previous) if not each.is_narration), None)
    question = _read(asked, cast) if asked and asked.asks and size(asked.text) <= _SHORT_BYTES else None
    first_said = next((index for index, each in enumerate(read) if not each.sentence.is_narration), None)
    context = frozenset().union(*(each.subjects for each in read if not each.sentence.is_narration))
    has_joke = _JOKE_WORDS.search(" ".join([each.text for each in message]).lower())
    found: list[tuple[list[int], Quote]] = []
    for index, seed in enumerate(read):
        answers = question if index == first_said and not seed.sentence.asks else None
        is_seed = seed.pull >= _LEAST_SEED
        if is_seed or (answers and answers.kinds - {FIGURE} and seed.subjects):
            if has_joke and any(_JOKE.search(each.sentence.text) for each in read[index : index + 3]):
                continue
            # What is said as a thing is done tells it in fewer words.
            if seed.sentence.is_narration and any(_tells(each, seed) for each in read[index + 1 : index + 2]):
                continue
            places = _passage(read, index)
            needs = (
                answers
                and answers.subjects
                and places[0] == index
                and (not is_seed or (_leans_back(seed) and sum(read[at].substance for at in places) < 3))
            )
            quote = _quote([read[place] for place in places], answers if needs else None)
            is_alone = len(places) == 1 and quote.kinds == seed.kinds
            wording = seed.salience if is_alone else salience(quote.sentences, quote.kinds)
            score = _with_wording(quote.score + _support(read, places, quote), wording, quote)
            # One that is not kept takes no sentence from the others.
            if quote.names or score >= WORTH_KEEPING:
                found.append((places, quote._replace(score=score, context=context)))
    taken: set[int] = set()
    chosen: list[tuple[list[int], Quote]] = []
    for places, quote in sorted(found, key=lambda each: -each[1].score):
        if taken.isdisjoint(places):
            taken.update(places)
            # A message seldom holds two things that matter.
            score = max(quote.score - _SECOND, WORTH_KEEPING) if chosen else quote.score
            chosen.append((places, quote._replace(score=min(score, quote.score))))
    # A claim is kept beyond the limit, or the fact that it ends would stand.
    kept = chosen[:_PER_MESSAGE] + [each for each in chosen[_PER_MESSAGE:] if each[1].claims][:4]
    return [quote for _, quote in sorted(kept, key=lambda each: each[0])]


def is_taken_to_heart(reply: Sequence[Sentence]) -> bool:
    said = [each.text for each in reply if not each.is_narration]
    return any(map(_REACTION.search, said[:2]))


def _with_wording(score: float, wording: float, quote: Quote) -> float:
    """Either its cues or its wording can make it worth keeping. Its rank is by both."""
    both = _BY_CUES * score + _BY_WORDING * wording + _OFFSET
    if max(score, both) < WORTH_KEEPING and not quote.claims:
        return score
    return WORTH_KEEPING + log1p(exp(min(both - WORTH_KEEPING, 20)))


def _support(read: list[_Read], places: list[int], quote: Quote) -> float:
    """What matters is said early in a message, and the rest of the message dwells on it."""
    others = (each for place, each in enumerate(read) if place not in places)
    dwelling = max((each.weight(kind) for each in others for kind in each.kinds - quote.kinds), default=0)
    said_before = sum(not each.sentence.is_narration for each in read[: places[0]])
    return 0.25 * dwelling - 0.12 * min(max(said_before - 1, 0), 5)


def _read(sentence: Sentence, cast: Cast) -> _Read:
    kinds = cues_in(sentence)
    if "name" in kinds and sentence.speaker and sentence.speaker in sentence.text:
        kinds -= {"name"}
    # Where someone stands is over by the next message.
    claims = tuple(claim for claim in find_claims(sentence, cast) if claim.relation != "located" or kinds)
    names = () if sentence.asks else tuple(cast.strangers(sentence))
    about, text = subjects(sentence) - cast.words, sentence.text
    # Pairs of characters overlap, so it takes more of them to say as much as a word.
    count = len(about) if text.isascii() or not CJK.search(text) else (len(about) + len(text) / 3) / 4
    # "I swear" and "I lied" say nothing by themselves.
    substance = max(count - (CONFESSION in kinds or "promise" in kinds), 0)
    return _Read(sentence, kinds, about, claims, names, salience([sentence], kinds), substance)


def _tells(said: _Read, done: _Read) -> bool:
    return not said.sentence.is_narration and said.substance >= 2 and bool(said.kinds & done.kinds - {FIGURE})


def _leans_back(read: _Read) -> bool:
    enough = (2.5 if "gift" in read.kinds else 3.5) if _POINTS_BACK.match(read.sentence.text) else 1.5
    return not read.claims and read.substance < enough


def _passage(read: list[_Read], index: int) -> list[int]:
    """The seed, what it points back to, and what goes on from it."""
    seed, places = read[index], [index]
    room = (_CONFESSION_BYTES if CONFESSION in seed.kinds else _MOST_BYTES) - size(seed.sentence.text)

    def take(place: int) -> bool:
        nonlocal room
        cost = size(read[place].sentence.text)
        if cost > room or len(places) == _MOST_SENTENCES:
            return False
        room -= cost
        places.append(place)
        return True

    if index and read[index - 1].salience > _JOINS and not (seed.claims and read[index - 1].claims):
        take(index - 1)
    elif _leans_back(seed) and (before := _antecedent(read, index)) is not None:
        is_last = all(each.sentence.is_narration for each in read[index + 1 :])
        # A confession that closes a message refers to all that it says.
        if take(before) and CONFESSION in seed.kinds and is_last and before:
            take(before - 1)
    for place in range(index + 1, min(index + 5, len(read))):
        following = read[place]
        if following.sentence.is_narration and not following.kinds - {FIGURE}:
            continue
        substance = sum(read[each].substance for each in places)
        # A claim stands alone, so that a later one can replace it and nothing else.
        is_apart = following.claims and seed.claims and substance >= 1
        if is_apart or following.sentence.asks or not _goes_on(seed, following, substance) or not take(place):
            break
    return sorted(places)


def _antecedent(read: list[_Read], index: int) -> int | None:
    """The last thing said, unless a thing was just shown or handed over."""
    near = [place for place in range(index - 1, max(index - 4, -1), -1) if read[place].subjects]
    said = (place for place in near if not read[place].sentence.is_narration or "gift" in read[place].kinds)
    is_shown = not read[index].kinds.isdisjoint(("gift", "name"))
    return next(iter(near) if is_shown else said, None)


def _goes_on(seed: _Read, following: _Read, substance: float) -> bool:
    if (
        substance < (2.5 if seed.kinds & {"kin", "health"} else 2)
        or CONFESSION in seed.kinds
        or seed.sentence.is_narration
    ):
        return bool(following.subjects or following.kinds)
    if following.salience > _JOINS:
        return True
    is_linked = _POINTS_BACK.match(following.sentence.text) or following.subjects & seed.subjects
    if (following.kinds & seed.kinds) - {FIGURE, "rule", "trait"}:
        return True
    return bool(following.kinds - {FIGURE, "rule"} or following.names) and bool(
        is_linked or following.substance < 3
    )


def _quote(passage: list[_Read], question: _Read | None) -> Quote:
    weights = {kind: WEIGHTS[kind] for kind in question.kinds - {CONFESSION}} if question else {}
    for each in passage:
        weights |= {kind: max(each.weight(kind), weights.get(kind, 0)) for kind in each.kinds}
    whole = [*passage, question] if question else passage
    names = tuple(dict.fromkeys(name for each in passage for name in each.names))
    claims = tuple(claim for each in passage for claim in each.claims)
    substance = sum(each.substance for each in whole)
    score = sum(weight * 0.5**place for place, weight in enumerate(sorted(weights.values(), reverse=True)))
    # "I promise" alone promises nothing.
    score = score * min(1, 0.4 + 0.3 * substance) + 0.2 * min(substance, 5) + 0.3 * bool(names)
    score += 0.5 * (bool(question) or any(_is_personal(each.sentence) for each in passage))
    text = attribute([*(each.sentence for each in passage[:-1]), _shortened(passage[-1])])
    score -= max(0, size(text) - (_CONFESSION_BYTES if CONFESSION in weights else _SHORT_BYTES)) / 150
    return Quote(
        f"{question.sentence.attributed()} {text}" if question else text,
        tuple(each.sentence for each in passage),
        question.sentence if question else None,
        score,
        frozenset(kind for each in passage if not each.sentence.asks for kind in each.kinds),
        frozenset().union(*(each.subjects for each in whole)),
        claims,
        names,
    )


def _shortened(read: _Read) -> Sentence:
    """It ends one clause after the last that has a cue or a name, unless the rest takes that back."""
    sentence = read.sentence
    clauses = _CLAUSE_END.split(sentence.text)
    if len(clauses) < 3 or not read.kinds - {FIGURE} or read.kinds & {CONFESSION, "promise"}:
        return sentence
    telling = (
        place
        for place, clause in enumerate(clauses)
        if cues_in(sentence._replace(text=clause)) - {"rule"} or any(name in clause for name in read.names)
    )
    end = max(telling, default=len(clauses)) + 2
    rest = "".join(clauses[end:])
    if size(rest) < _LEAST_SAVING or _TURN.search(rest):
        return sentence
    return sentence._replace(text="".join(clauses[:end]).rstrip(",， ") + "…")


def _is_personal(sentence: Sentence) -> bool:
    return not sentence.is_narration and (
        not _FIRST_PERSON.isdisjoint(sentence.words) or "我" in sentence.text
    )


def bearing(quote: Quote, earlier: str, about: frozenset[str]) -> str | None:
    """Whether it may ``"correct"`` an earlier text, whose subjects are ``about``, or only ``"repeat"`` it."""
    if quote.context.isdisjoint(about) and quote.subjects.isdisjoint(about):
        return None
    shared, enough = len(quote.subjects & about), 3 if CJK.search(earlier) else 2
    if quote.corrects and (near := quote.context & about):
        is_named = any(f" {word.title()}" in earlier for word in near)
        if (
            is_named
            or len(near) >= enough
            or shared * 4 >= len(about)
            or (shared and CONFESSION in quote.kinds)
        ):
            return "correct"
    if shared < enough:
        return None
    if figures(earlier) and figures(quote.text) - figures(earlier):
        return "correct"
    denies = bool(_DENIAL.search(quote.text)) != bool(_DENIAL.search(earlier))
    return "repeat" if shared * 2 >= len(quote.subjects) and not denies else None
