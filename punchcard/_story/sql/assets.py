"""Cards, books and presets: a session's by the hash of their content, and a tenant's uploads by name."""

from sqlalchemy import delete, select

from ..._base.json import compress, expand
from .database import Database, Statement, insert_if_new, matching, upsert
from .schema import asset_uses, assets, uploads

_ONE = matching(assets.c.tenant, assets.c.digest)
_GET = Statement(select(assets.c.body).where(_ONE))
_KIND = Statement(select(assets.c.kind).where(_ONE))
_PUT, _USE = insert_if_new(assets), insert_if_new(asset_uses)

_c = uploads.c
_NAMED = matching(_c.tenant, _c.kind, _c.name)
_GET_UPLOAD = Statement(select(_c.body).where(_NAMED))
_NAMES = Statement(select(_c.name).where(matching(_c.tenant, _c.kind)))
_DROP_UPLOAD = Statement(delete(uploads).where(_NAMED))
_PUT_UPLOAD = upsert(uploads)


def put_asset(db: Database, tenant: str, session: int, kind: str, digest: str, body: bytes) -> None:
    """The asset stays for as long as a session that put it exists."""
    with db.write():
        db.lock(f"assets of {tenant}")
        if not db.read(_KIND, tenant=tenant, digest=digest):
            db.run(_PUT, tenant=tenant, digest=digest, kind=kind, body=compress(body))
        db.run(_USE, session=session, digest=digest)


def use_asset(db: Database, tenant: str, session: int, digest: str) -> None:
    """As ``put_asset``, for one that is stored already."""
    with db.write():
        db.lock(f"assets of {tenant}")
        db.run(_USE, session=session, digest=digest)


def get_asset(db: Database, tenant: str, digest: str) -> bytes | None:
    rows = db.read(_GET, tenant=tenant, digest=digest)
    return expand(rows[0][0]) if rows else None


def put_upload(db: Database, tenant: str, kind: str, name: str, body: bytes) -> None:
    db.run(_PUT_UPLOAD, tenant=tenant, kind=kind, name=name, body=compress(body))


def get_upload(db: Database, tenant: str, kind: str, name: str) -> bytes | None:
    rows = db.read(_GET_UPLOAD, tenant=tenant, kind=kind, name=name)
    return expand(rows[0][0]) if rows else None


def upload_names(db: Database, tenant: str, kind: str) -> list[str]:
    return [name for (name,) in db.read(_NAMES, tenant=tenant, kind=kind)]


def drop_upload(db: Database, tenant: str, kind: str, name: str) -> bool:
    return bool(db.run(_DROP_UPLOAD, tenant=tenant, kind=kind, name=name))
