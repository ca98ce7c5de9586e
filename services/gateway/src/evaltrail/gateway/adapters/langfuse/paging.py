"""Langfuse's two kinds of list."""

import math
from collections.abc import Sequence
from typing import Any

from evaltrail.gateway.adapters.backend import Backend

LIMIT_DEFAULT = 50
LIMIT_MAX = 1000


def limit_of(backend: Backend) -> int:
    return backend.number("limit", LIMIT_DEFAULT, LIMIT_MAX)


def skipped_by(backend: Backend) -> int:
    return (backend.number("page", 1) - 1) * limit_of(backend)


def numbered_page(
    backend: Backend, data: Sequence[Any], total: int | None = None
) -> dict[str, Any]:
    """Without a total, `data` is the whole list."""
    limit, start = limit_of(backend), skipped_by(backend)
    if total is None:
        data, total = data[start : start + limit], len(data)
    meta = {"page": start // limit + 1, "limit": limit, "totalItems": total}
    return {"data": data, "meta": {**meta, "totalPages": math.ceil(total / limit)}}


def cursor_page(backend: Backend, data: Sequence[Any], cursor: str) -> dict[str, Any]:
    return {"data": data, "meta": {"limit": limit_of(backend), "cursor": cursor or None}}
