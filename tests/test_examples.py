import os
import subprocess
import sys

from tests.support.processes import ROOT


async def test_the_orders_example_ships_one_order_and_declines_another(url, schema, db):
    # The example's ledger is made wherever the search path begins.
    url += f"{'&' if '?' in url else '?'}search_path={schema}"
    printed = run(ROOT / "examples/orders/main.py", DURABLE_DATABASE_URL=url, DURABLE_SCHEMA=schema)
    assert "A1: {'entry': 1, 'tracking': 'TRACK-1'}" in printed
    assert "pickup, attempt 1: failed\n  pickup, attempt 2: completed" in printed
    assert "A2: The card was declined." in printed
    ledger = await db.fetch(f"SELECT order_id, amount::text FROM {schema}.example_ledger")
    assert list(map(tuple, ledger)) == [("A1", "19.90")]


def run(script, **variables):
    return subprocess.check_output([sys.executable, script], env=os.environ | variables, text=True)
