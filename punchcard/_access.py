"""Who may know what."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Final

from ._base.cache import SMALL, memoised
from ._base.json import check_type
from ._base.meter import ConditionAllowance
from ._lang.jinja import check_expression, evaluate
from .errors import LimitError, PunchcardError, UsageError

# A NUL keeps these apart from the name of any card or user.
NARRATOR: Final = "\0narrator"
HOST: Final = "\0host"

_SCOPES = ("global", "shared", "private", "conditional")
_PAST_A_LIMIT = "access conditions ran past the limit {}, so what they guard stays hidden"


@dataclass(frozen=True, slots=True)
class Access:
    """Who may know a message, event, memory, lore entry or state node.

    ``Access("shared", participants=["Ann", "Bo"])``, ``Access("private", owner="Ann")`` or
    ``Access("conditional", condition="state.affinity > 90")``. A condition narrows any scope.
    """

    scope: str = "global"
    participants: tuple[str, ...] = ()
    owner: str | None = None
    condition: str | None = None

    def __post_init__(self) -> None:
        check_type(self.scope, str, "access: its scope", "a str")
        if self.scope not in _SCOPES:
            raise UsageError(f"access: unknown scope {self.scope!r}; use one of {', '.join(_SCOPES)}")
        names: object = self.participants
        if not isinstance(names, list | tuple | set | frozenset) or not all(
            isinstance(n, str) for n in names
        ):
            raise UsageError("access: participants must be a list of names")
        ordered = sorted(names) if isinstance(names, set | frozenset) else names
        object.__setattr__(self, "participants", tuple(dict.fromkeys(ordered)))
        if self.participants and self.scope != "shared":
            raise UsageError("access: participants belong to the scope 'shared'")
        if self.scope == "private" and not (isinstance(self.owner, str) and self.owner):
            raise UsageError("access: the scope 'private' needs an owner")
        if self.owner is not None and self.scope != "private":
            raise UsageError("access: an owner belongs to the scope 'private'")
        if (self.scope == "conditional" or self.condition is not None) and not (
            isinstance(self.condition, str) and self.condition.strip()
        ):
            raise UsageError("access: a condition must be given, as text such as 'state.affinity > 90'")

    def to_json(self) -> dict[str, Any]:
        fields = {
            "scope": self.scope,
            "participants": list(self.participants) if self.scope == "shared" else None,
            "owner": self.owner,
            "condition": self.condition,
        }
        return {key: value for key, value in fields.items() if value is not None}


GLOBAL: Final = Access()

# The accesses, other than the global one, of all that something was made from.
Secrets = frozenset[Access]
NO_SECRETS: Final[Secrets] = frozenset()


def to_access(value: object) -> Access:
    if value is None:
        return GLOBAL
    if isinstance(value, Access):
        return value
    if not isinstance(value, Mapping):
        raise UsageError('access: give an Access, or a mapping such as {"scope": "private", "owner": "Ann"}')
    for field in value:
        check_type(field, str, "access: the name of a field", "a str")
    if unknown := set(value) - {"scope", "participants", "owner", "condition"}:
        raise UsageError(f"access: unknown field {min(map(str, unknown))!r}")
    if value.get("scope") == "shared" and "participants" not in value:
        raise UsageError("access: the scope 'shared' needs participants")
    access = Access(**value)
    return GLOBAL if access == GLOBAL else access


# Takes the actor, the condition, and a function to call with the access of each node that is reached.
ConditionNames = Callable[[str, str, Callable[[Mapping[str, Any]], bool]], Mapping[str, object]]


class Conditions:
    """The unfiltered state of one turn, as conditions see it. Each is evaluated once."""

    def __init__(self, names: ConditionNames, allowance: ConditionAllowance) -> None:
        self._names = names
        self._allowance = allowance
        self.warnings: list[str] = []
        self._verdicts: dict[tuple[str, str], bool] = {}
        self._read: dict[tuple[str, str], Secrets] = {}

    def holds(self, condition: str, actor: str) -> bool:
        key = (condition, actor)
        if key not in self._verdicts:

            def passes(access: Mapping[str, Any]) -> bool:
                self._read[key] = self._read.get(key, NO_SECRETS) | secrets_in(access)
                return True

            try:
                names = self._names(actor, condition, passes)
                with self._allowance.running() as meter:
                    self._verdicts[key] = evaluate(condition, names, meter)
            except PunchcardError as error:
                self._verdicts[key] = False
                if isinstance(error, LimitError) and not self.warnings:
                    self.warnings.append(_PAST_A_LIMIT.format(error.limit or "of a template"))
                    logging.getLogger("punchcard").warning("%s", *self.warnings)
        return self._verdicts[key]

    def secrets_read(self, condition: str, actor: str) -> Secrets:
        self.holds(condition, actor)
        return self._read.get((condition, actor), NO_SECRETS)


def can_access(actor: str, access: Access, state: Conditions) -> bool:
    if access is GLOBAL or actor == HOST:
        return True
    if access.scope == "shared" and actor not in access.participants:
        return False
    if access.scope == "private" and actor != access.owner:
        return False
    if actor == NARRATOR and access.scope != "global":
        return False
    return access.condition is None or state.holds(access.condition, actor)


@dataclass(frozen=True, slots=True)
class Viewer:
    """An actor at a turn: what every reader filters by."""

    actor: str
    state: Conditions
    # A renamed player's. What was shared with one of these is shared with the actor.
    former_names: tuple[str, ...] = ()

    def sees(self, access: Access) -> bool:
        if self.former_names and not {access.owner, *access.participants}.isdisjoint(self.former_names):
            access = Access("private", owner=self.actor, condition=access.condition)
        return can_access(self.actor, access, self.state)

    def sees_json(self, access: Mapping[str, Any]) -> bool:
        return self.sees(to_access(access))


def renamed(access: Access, old: str, new: str) -> Access:
    names = tuple(new if name == old else name for name in access.participants)
    return to_access(
        Access(access.scope, names, new if access.owner == old else access.owner, access.condition).to_json()
    )


def secrets_in(access: Access | Mapping[str, Any] | None) -> Secrets:
    if access is None or access is GLOBAL:
        return NO_SECRETS
    return frozenset({to_access(access)} - {GLOBAL})


def access_of(secrets: Secrets) -> Access:
    """The same in every process, though a set's order is not."""
    return narrowest(sorted(secrets, key=repr))


def narrowest(accesses: Iterable[Access]) -> Access:
    """The access of something derived: only those who may know every source may know it."""
    distinct = [access for access in dict.fromkeys(accesses) if access != GLOBAL]
    if len(distinct) < 2:
        return distinct[0] if distinct else GLOBAL
    conditions = sorted(
        {term for access in distinct if access.condition for term in _terms(access.condition)}
    )
    condition = " and ".join(f"({each})" for each in conditions) or None
    audiences = [
        access.participants if access.owner is None else (access.owner,)
        for access in distinct
        if access.scope in ("shared", "private")
    ]
    # Joined as text, a malformed condition could read as a sound one.
    if not all(map(_compiles, conditions)):
        return Access("shared")
    if not audiences:
        return Access("conditional", condition=condition)
    common = tuple(name for name in audiences[0] if all(name in audience for audience in audiences))
    return Access("shared", common, condition=condition)


def narrowest_json(accesses: Iterable[object]) -> dict[str, Any]:
    return narrowest(map(to_access, accesses)).to_json()


def _terms(condition: str) -> list[str]:
    """What ``narrowest`` joined, or else the whole. A value derived again on each turn must not grow it."""
    terms: list[str] = []
    pending = ""
    if condition.startswith("(") and condition.endswith(")") and _compiles(condition):
        for piece in condition[1:-1].split(") and ("):
            pending = f"{pending}) and ({piece}" if pending else piece
            if _compiles(pending):
                terms.append(pending)
                pending = ""
    return terms if terms and not pending else [condition]


@memoised(SMALL, 256, 2)
def _compiles(condition: str) -> bool:
    try:
        check_expression(condition)
    except PunchcardError:
        return False
    return True
