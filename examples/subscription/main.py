"""Live through three years of a subscription: `python examples/subscription/main.py`.

To skip the waiting, this runs on the test kit, in a database that is thrown away.
"""

import asyncio

from subscription import app, subscription

from durable.testing import Environment

SINCE = "2030-01-31T09:00:00+00:00"


async def main() -> None:
    async with Environment(app, now=SINCE) as env:
        await env.client.publish("subscription", subscription)
        instance = await env.client.start("subscription", {"since": SINCE, "month": 0})
        for _ in range(3):
            await env.advance("P1Y")
            charges, events = len(env.deps.charges), len(await instance.history())
            print(f"{await env.now():%Y-%m-%d}: {charges} charges, {events} events in the history")

        await instance.cancel("The customer left.")
        await env.run_until_idle()
        print(f"Cancelled, and the last month refunded: {len(env.deps.charges)} charges")


asyncio.run(main())
