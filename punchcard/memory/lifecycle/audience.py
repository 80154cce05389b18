"""Compares who may know two things, whatever the state becomes."""

from ...access import GLOBAL, Access


def covers(wide: Access, narrow: Access) -> bool:
    """Whether all who may know ``narrow`` may also know ``wide``."""
    if wide in (GLOBAL, narrow):
        return True
    if wide.condition not in (None, narrow.condition):
        return False
    members, others = _members(wide), _members(narrow)
    return others is not None and (members is None or others <= members)


def _members(access: Access) -> set[str] | None:
    if access.owner is not None:
        return {access.owner}
    return set(access.participants) if access.scope == "shared" else None
