async def test_emit_says_when_its_key_was_used_before(durable, db):
    arguments = ("emit", "paid", "--idempotency-key", "k", "--json")
    assert [(await durable(*arguments)).json["sent"] for _ in range(2)] == [True, False]
    assert await db.fetchval("SELECT count(*) FROM events") == 1
