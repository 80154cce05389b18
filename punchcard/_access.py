"""Who may know what."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Final

from ._base.meter import Meter
from ._lang.jinja import check_expression, evaluate
from .errors import PunchcardError, UsageError

# A NUL keeps these apart from the name of any card or user.
NARRATOR: Final = "\0narrator"
HOST: Final = "\0host"

_SCOPES = ("global", "shared", "private", "conditional")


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


def to_access(value: object) -> Access:
    if value is None:
        return GLOBAL
    if isinstance(value, Access):
        return value
    if not isinstance(value, Mapping):
        raise UsageError('access: give an Access, or a mapping such as {"scope": "private", "owner": "Ann"}')
    if unknown := set(value) - {"scope", "participants", "owner", "condition"}:
        raise UsageError(f"access: unknown field {min(map(str, unknown))!r}")
    if value.get("scope") == "shared" and "participants" not in value:
        raise UsageError("access: the scope 'shared' needs participants")
    access = Access(**value)
    return GLOBAL if access == GLOBAL else access


class Conditions:
    """The unfiltered state of one turn, as conditions see it. Each is evaluated once."""

    def __init__(self, names: Callable[[str], Mapping[str, object]], meter: Callable[[], Meter]) -> None:
        self._names = names
        self._meter = meter
        self._verdicts: dict[tuple[str, str], bool] = {}

    def holds(self, condition: str, actor: str) -> bool:
        key = (condition, actor)
        if key not in self._verdicts:
            try:
                self._verdicts[key] = evaluate(condition, self._names(actor), self._meter())
            except PunchcardError:
                self._verdicts[key] = False
        return self._verdicts[key]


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


def narrowest(accesses: Iterable[Access]) -> Access:
    """The access of something derived: only those who may know every source may know it."""
    distinct = [access for access in dict.fromkeys(accesses) if access != GLOBAL]
    if len(distinct) < 2:
        return distinct[0] if distinct else GLOBAL
    conditions = list(dict.fromkeys(access.condition for access in distinct if access.condition))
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


def _compiles(condition: str) -> bool:
    try:
        check_expression(condition)
    except PunchcardError:
        return False
    return True
