"""What the drivers share: rewriting a statement's parameters, and reading its rows."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self, TypeAlias

from durable.errors import InvalidInput

Table: TypeAlias = tuple[Iterable[str], Iterable[Iterable[Any]]]
"""The names of the columns, and the rows."""

# Quotes and comments are matched so that a `$1` inside one is passed over.
_PARAMETER = re.compile(r"""'[^']*'|"[^"]*"|--.*|\$(\d+)""")


@dataclass(frozen=True, slots=True)
class Driver:
    """`run(statement, args)` gives a `Table`, which must be awaited if the driver `is_async`."""

    run: Callable[[str, Sequence[object]], Any]
    is_async: bool = False


class Row(tuple[Any, ...]):
    """Read by position or by name, as asyncpg's rows are."""

    _places: Mapping[str, int]

    def __new__(cls, values: Iterable[Any], places: Mapping[str, int]) -> Self:
        row = super().__new__(cls, values)
        row._places = places
        return row

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(self._places[key] if isinstance(key, str) else key)

    def keys(self) -> Iterable[str]:
        """Return the names of the columns."""
        return self._places.keys()

    def values(self) -> Iterable[Any]:
        """Return the values, in the order of the columns."""
        return iter(self)

    def items(self) -> Iterable[tuple[str, Any]]:
        """Return each column's name and value."""
        return ((name, self[name]) for name in self._places)

    def get(self, name: str, default: object = None) -> Any:
        """Return a column's value, or `default` if there is no such column."""
        return self[name] if name in self._places else default

    def __contains__(self, name: object) -> bool:
        return name in self._places


def with_names(statement: str, form: str) -> str:
    """Write `$1` as the parameter `p1`, in a driver's `form`."""
    return _PARAMETER.sub(lambda at: form.format(f"p{at[1]}") if at[1] else at[0], statement)


def by_name(args: Sequence[object]) -> dict[str, object]:
    """Name the arguments as `with_names` does."""
    return {f"p{number}": value for number, value in enumerate(args, 1)}


@lru_cache(maxsize=256)
def with_percents(statement: str) -> str:
    """Write a statement as psycopg and Django take it."""
    return with_names(statement.replace("%", "%%"), "%({})s")


def run_on_cursor(open_cursor: Callable[[], Any], statement: str, args: Sequence[object]) -> Table:
    """Run a statement on a DB-API cursor."""
    with open_cursor() as cursor:
        cursor.execute(with_percents(statement), by_name(args))
        return table_of(cursor, cursor.fetchall())


def table_of(cursor: Any, rows: Iterable[Iterable[Any]]) -> Table:
    """Put a cursor's column names to its rows."""
    return [column[0] for column in cursor.description], rows


def require_postgresql(vendor: str) -> None:
    """Refuse a connection to another kind of database."""
    if vendor != "postgresql":
        raise InvalidInput(
            f"conn is a connection to {vendor}. It must be to the client's PostgreSQL database."
        )
