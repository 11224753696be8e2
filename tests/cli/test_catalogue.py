from tests.support import whole_format

APP = "tests.support.whole_format:app"


async def test_it_prints_the_catalogue_or_the_schema(durable):
    assert (await durable("catalogue", "--app", APP, "--json")).json == whole_format.app.catalogue()
    schema = await durable("catalogue", "--app", APP, "--schema")
    assert schema.json == whole_format.app.graph_schema()
    assert all(
        step["built_in"] for step in (await durable("catalogue")).json["step_types"].values()
    )
