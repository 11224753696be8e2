from durable.store.tables import OF_DEFINITIONS, OF_INSTANCES, OF_OWNER

LISTED = (*OF_INSTANCES, *OF_OWNER, *OF_DEFINITIONS)


async def tables_with(db, *columns):
    rows = await db.fetch(
        "SELECT table_name FROM information_schema.columns"
        " WHERE table_schema = current_schema() AND column_name = ANY($1)",
        columns,
    )
    return {name for (name,) in rows}


async def test_every_table_with_rows_of_an_instance_is_listed(db):
    found = await tables_with(db, "instance_id", "parent_id")
    assert "history" in found
    assert found - {table.name for table in OF_INSTANCES} == set()


async def test_every_table_with_rows_of_an_owner_is_listed(db):
    found = await tables_with(db, "owner", "definition_id", "version_id", "event_id")
    assert found - {table.name for table in LISTED} == {"paused_owners"}  # An erase ends with it.


async def test_every_table_that_refers_to_a_listed_one_goes_before_it(db):
    references = await db.fetch(
        "SELECT conrelid::regclass::text, confrelid::regclass::text FROM pg_constraint"
        " WHERE contype = 'f' AND connamespace = current_schema()::regnamespace"
    )
    assert references
    names = {table.name for table in LISTED}
    assert {child for child, parent in references if parent in names} <= names
    for tables in (OF_INSTANCES, OF_OWNER, OF_DEFINITIONS):
        order = [table.name for table in tables]
        both = [pair for pair in map(tuple, references) if set(pair) <= set(order)]
        assert [pair for pair in both if order.index(pair[0]) > order.index(pair[1])] == []
