"""Reading all that belongs to an owner, a page at a time.

No transaction spans the pages, so a slow reader holds no connection and does not hold up vacuum.
"""

from collections.abc import AsyncIterator
from functools import cache

from pydantic_core import to_jsonable_python

from durable import limits, payloads
from durable.payloads import Json
from durable.store import owners
from durable.store.database import Database
from durable.store.tables import OF_DEFINITIONS, OF_INSTANCES, OF_OWNER, Export, Table

_ROWS = 2_000

# A page ends at the row that takes it past the size of one payload. `octet_length` reads a long
# value's header only, so the rows that are cut off cost next to nothing.
_PAGE = """
SELECT * FROM (
    SELECT *, sum(bytes) OVER (ORDER BY {key}) - bytes AS bytes_before, count(*) OVER () AS found
    FROM (
        SELECT {columns}, {bytes} AS bytes FROM durable.{table.name}
        WHERE {table.rows} AND {after} ORDER BY {key} LIMIT {rows}
    ) page
) measured
WHERE bytes_before < {most} ORDER BY {key}
"""


async def records(db: Database, owner: str) -> AsyncIterator[dict[str, Json]]:
    """Yield each row as a JSON object, after any row that it refers to."""
    async for record in _of_tables(db, (*OF_OWNER, *OF_DEFINITIONS), owner):
        yield record
    async for ids in owners.instance_batches(db, owner):
        async for record in _of_tables(db, OF_INSTANCES, ids):
            yield record


async def _of_tables(
    db: Database, tables: tuple[Table, ...], whose: object
) -> AsyncIterator[dict[str, Json]]:
    for table, export in [(table, table.export) for table in reversed(tables) if table.export]:
        after: list[object] = []
        while rows := await db.fetch(_statement(table, export, bool(after)), whose, *after):
            for row in rows:
                *fields, _, _, _ = row.items()
                yield {"record": export.record} | {
                    name: payloads.decode(db.unseal(value))
                    if name in export.json and value is not None
                    else to_jsonable_python(value)
                    for name, value in fields
                }
            if len(rows) == rows[-1]["found"] < _ROWS:
                break
            after = [rows[-1][column] for column in export.key]


@cache
def _statement(table: Table, export: Export, continued: bool) -> str:
    key = ", ".join(export.key)
    places = ", ".join(f"${number}" for number, _ in enumerate(export.key, 2))
    # As an index condition beside `= ANY`, a comparison of rows reads on to the table's end.
    after = f"({key}) > ({places})" + (" IS TRUE" if len(export.key) > 1 else "")
    return _PAGE.format(
        table=table,
        key=key,
        columns=", ".join([*export.key, *export.columns, *export.json]),
        bytes=" + ".join(["0", *(f"coalesce(octet_length({name}), 0)" for name in export.json)]),
        after=after if continued else "true",
        rows=_ROWS,
        most=limits.PAYLOAD_BYTES,
    )
