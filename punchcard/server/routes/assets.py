"""Cards, lorebooks and presets, by name."""

from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter

from ... import Page
from ..calls import Kind, Reads, Writes
from ..wire import PAGE_SIZE, Cursor, Json, Limit, page_of

router = APIRouter(prefix="/v1/assets", tags=["assets"])

FILE_BODY = {
    "requestBody": {
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}


@dataclass
class AssetName:
    name: str
    uploaded: bool


@dataclass
class Upload:
    """`title` is the name inside the file. `warnings` says what was repaired."""

    name: str
    title: str
    warnings: list[str]


@dataclass
class Deleted:
    deleted: str


@router.get("/{kind}", response_model=Page[AssetName])
def list_assets(caller: Reads, kind: Kind, cursor: Cursor = None, limit: Limit = PAGE_SIZE) -> Json:
    names = [AssetName(*each) for each in caller.assets.names(kind).items()]
    return Json(page_of(names, cursor, limit))


@router.put("/{kind}/{name}", response_model=Upload, openapi_extra=FILE_BODY)
def upload_asset(caller: Writes, kind: Kind, name: str) -> Json:
    """The body is the file, in any format that Punchcard reads. Sessions keep the version they have."""
    asset = caller.assets.load(kind, caller.body)

    def put() -> Upload:
        caller.assets.put(kind, name, asset)
        return Upload(name, asset.name, caller.warnings_of(asset))

    return caller.write(put)


@router.get("/{kind}/{name}", response_model=dict[str, Any])
def get_asset(caller: Reads, kind: Kind, name: str) -> Json:
    """Its fields, as Punchcard read them."""
    return Json(caller.assets.dump(caller.assets.load(kind, name)))


@router.delete("/{kind}/{name}", response_model=Deleted)
def delete_asset(caller: Writes, kind: Kind, name: str) -> Json:
    def drop() -> Deleted:
        caller.assets.drop(kind, name)
        return Deleted(name)

    return caller.write(drop)
