"""A tenant's global variables."""

from collections.abc import Collection, Iterator, Mapping, MutableMapping
from typing import Any

from sqlalchemy import delete, func, select

from ..._base.json import decode, encode, plain_json
from ...limits import Limits
from .database import Database, Statement, matching, upsert
from .schema import variables

_c = variables.c
_ONE = matching(_c.tenant, _c.name)
_GET = Statement(select(_c.body).where(_ONE))
_NAMES = Statement(select(_c.name).where(matching(_c.tenant)).order_by(_c.name))
_BYTES = select(func.coalesce(func.sum(func.length(_c.name) + func.length(_c.body)), 0))
_BYTES_OF_ONE, _BYTES_OF_ALL = Statement(_BYTES.where(_ONE)), Statement(_BYTES.where(matching(_c.tenant)))
_DELETE = Statement(delete(variables).where(_ONE))
_SET = upsert(variables)


class GlobalVariables(MutableMapping[str, Any]):
    """JSON values that belong to no session. Each write is stored at once, and never rolls back."""

    def __init__(self, db: Database, tenant: str, limits: Limits | None = None) -> None:
        self._db = db
        self._tenant = tenant
        self._limits = limits

    def write(self, values: Mapping[str, Any], unset: Collection[str] = ()) -> None:
        """All or none. Variables that are past their limit may still change, if they do not grow."""
        rows: dict[bytes, bytes | None] = {_key(name): None for name in unset}
        for name, value in values.items():
            key = _key(name)
            rows[key] = encode(plain_json(value, f"the variable {name!r}"))
        if not rows:
            return
        with self._db.write():
            self._check_room(rows)
            # In one order for every writer, or two could each hold a row that the other waits for.
            for key in sorted(rows):
                if rows[key] is None:
                    self._db.run(_DELETE, tenant=self._tenant, name=key)
                else:
                    self._db.run(_SET, tenant=self._tenant, name=key, body=rows[key])

    def _check_room(self, rows: Mapping[bytes, bytes | None]) -> None:
        if self._limits is None:
            return
        growth = sum(len(name) + len(body) for name, body in rows.items() if body is not None)
        growth -= sum(self._db.read(_BYTES_OF_ONE, tenant=self._tenant, name=name)[0][0] for name in rows)
        if growth > 0:
            total = self._db.read(_BYTES_OF_ALL, tenant=self._tenant)[0][0] + growth
            self._limits.check("state_bytes", total, "the size of the global variables in bytes")

    def __getitem__(self, name: str) -> Any:
        rows = self._db.read(_GET, tenant=self._tenant, name=_key(name))
        if not rows:
            raise KeyError(name)
        return decode(rows[0][0])

    def __setitem__(self, name: str, value: Any) -> None:
        self.write({name: value})

    def __delitem__(self, name: str) -> None:
        if not self._db.run(_DELETE, tenant=self._tenant, name=_key(name)):
            raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return (decode(name) for (name,) in self._db.read(_NAMES, tenant=self._tenant))

    def __len__(self) -> int:
        return len(self._db.read(_NAMES, tenant=self._tenant))

    def __repr__(self) -> str:
        return repr(dict(self))


def _key(name: object) -> bytes:
    return encode(str(plain_json(name, "the name") if isinstance(name, int) else name))
