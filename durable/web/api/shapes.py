"""The parameters, bodies and answers that several routes share."""

from collections.abc import Sequence
from typing import Annotated, Generic, TypeAlias, TypeVar

from fastapi import Depends, Header, Path, Query, Request
from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field

from durable.client.client import Client
from durable.client.paging import MOST_IN_A_PAGE, Page
from durable.errors import InvalidInput
from durable.payloads import Json
from durable.web.access import confined_client

T = TypeVar("T")

Key: TypeAlias = Annotated[str, Path(description="The definition's key, percent-encoded.")]
Limit: TypeAlias = Annotated[int, Query(ge=1, le=MOST_IN_A_PAGE)]
Cursor: TypeAlias = Annotated[str | None, Query(description="The last page's `next_cursor`.")]
SubjectPair: TypeAlias = Annotated[
    tuple[str, str | int], Field(strict=False, examples=[["invoice", "42"]])
]
Instant: TypeAlias = Annotated[AwareDatetime, Field(strict=False)]
# Never text, which `Client` would take for the path of a file on this server.
Document: TypeAlias = dict[str, Json]


class Body(BaseModel):
    """A request's body. No value is converted, and no key is ignored."""

    model_config = ConfigDict(strict=True, extra="forbid", frozen=True)


class Listing(BaseModel, Generic[T]):
    """Results. Pass `next_cursor` as `cursor` for more; it is null on the last page."""

    items: list[T]
    next_cursor: str | None


class Changed(BaseModel):
    """`changed` is false if things were already as the request would have them."""

    changed: bool


def listing(found: Sequence[T]) -> Listing[T]:
    """Wrap a page, or a list that is whole."""
    cursor = found.next_cursor if isinstance(found, Page) else None
    return Listing(items=list(found), next_cursor=cursor)


async def _acting(
    request: Request,
    owner: Annotated[
        str | None, Query(description="Act as this tenant. A confined caller has no other choice.")
    ] = None,
) -> Client:
    client = await confined_client(request)
    return client if owner is None else client.for_owner(owner)


def _as_utf8(header: str | None) -> str | None:
    """Headers arrive as Latin-1. A key must be the one that a Python caller would give."""
    return header and header.encode("latin-1").decode(errors="surrogateescape")


async def _no_idempotency_key(
    idempotency_key: Annotated[str | None, Header(include_in_schema=False)] = None,
) -> None:
    if idempotency_key is not None:
        raise InvalidInput(
            "This call cannot honour an Idempotency-Key: a repeat would do it all again. "
            "Leave the header out."
        )


Acting: TypeAlias = Annotated[Client, Depends(_acting)]
IdempotencyKey: TypeAlias = Annotated[
    str | None,
    Header(alias="Idempotency-Key", description="Makes a repeat harmless."),
    AfterValidator(_as_utf8),
]
UNREPEATABLE = [Depends(_no_idempotency_key)]
"""The dependencies of a route whose repeat is not harmless, and cannot be made so."""
