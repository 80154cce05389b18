"""The entities and relations of a memory, from the claims in its text."""

from collections.abc import Sequence
from typing import Any

from ..entry import Relation
from ..graph_aliases import ALIAS
from .rules.claim import MENTIONS, Claim
from .rules.names import Cast
from .rules.text import fold

_DESCRIPTIONS = ("is_a", "wants")
_LONGEST_NAME = 5


def annotate(
    text: str, claims: Sequence[Claim], cast: Cast
) -> tuple[list[str], list[Relation], dict[str, Any]]:
    """The names in it, its relations, and what it says of each entity, in the form of ``meta["about"]``."""
    names = cast.entities(text)
    relations: list[Relation] = []
    about: dict[str, Any] = {}
    for claim in (claim for claim in claims if claim.relation != MENTIONS):
        subject, target = _name(claim.subject), _name(claim.object)
        names.append(subject)
        if claim.attribute or claim.relation in _DESCRIPTIONS or len(target.split()) > _LONGEST_NAME:
            if claim.holds:
                about.setdefault(subject, {})[claim.relation] = claim.object
        elif claim.holds or claim.relation != ALIAS:
            kind = claim.relation if claim.holds else _denial(claim.relation)
            relations.append(Relation(subject, kind, target, 0.5 if claim.hedged else 1.0))
    return list({fold(name): name for name in reversed(names)}.values())[::-1], relations, about


def _name(phrase: str) -> str:
    """``under the old mill`` names ``old mill``."""
    parts = phrase.split(" ")
    while len(parts) > 1 and parts[0] in (
        "a",
        "an",
        "the",
        "in",
        "at",
        "to",
        "under",
        "behind",
        "near",
        "inside",
    ):
        del parts[0]
    return " ".join(parts)


def _denial(relation: str) -> str:
    return {"likes": "dislikes", "trusts": "distrusts"}.get(relation) or f"not_{relation}"
