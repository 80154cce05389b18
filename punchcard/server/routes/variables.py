"""The tenant's global variables."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from fastapi import APIRouter

from ... import NotFoundError, Page
from ..calls import Body, Reads, Writes
from ..wire import PAGE_SIZE, Cursor, Json, Limit, page_of
from .assets import Deleted

router = APIRouter(prefix="/v1/variables", tags=["variables"])


class NewValue(Body):
    value: Any


@dataclass
class Variable:
    name: str
    value: Any


@router.get("", response_model=Page[Variable])
def list_variables(caller: Reads, cursor: Cursor = None, limit: Limit = PAGE_SIZE) -> Json:
    variables = caller.runtime.variables
    names = page_of(list(variables), cursor, limit)
    return Json(Page([Variable(name, variables.get(name)) for name in names.items], names.next))


@router.get("/{variable}", response_model=Variable)
def get_variable(caller: Reads, variable: str) -> Json:
    name = unquote(variable)
    try:
        return Json(Variable(name, caller.runtime.variables[name]))
    except KeyError:
        raise _missing(name) from None


@router.put("/{variable}", response_model=Variable)
def set_variable(caller: Writes, variable: str, body: NewValue) -> Json:
    """Every session of the tenant reads it, and none rolls it back."""
    name = unquote(variable)

    def assign() -> Variable:
        caller.runtime.variables[name] = body.value
        return Variable(name, body.value)

    return caller.write(assign)


@router.delete("/{variable}", response_model=Deleted)
def delete_variable(caller: Writes, variable: str) -> Json:
    name = unquote(variable)

    def delete() -> Deleted:
        try:
            del caller.runtime.variables[name]
        except KeyError:
            raise _missing(name) from None
        return Deleted(name)

    return caller.write(delete)


def _missing(name: str) -> NotFoundError:
    return NotFoundError(f"there is no global variable {name[:200]!r}")
