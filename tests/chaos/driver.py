"""The caller: it starts instances, answers them, and remembers what was acknowledged."""

import asyncio
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from random import Random

from durable import InstanceCancelled, InstanceFailed
from durable.errors import AlreadyDecided, ApprovalClosed, DatabaseUnavailable, DurableError
from tests.chaos.shop import ITEMS

MIX = {
    "once": 58,
    "retry": 4,
    "timer": 11,
    "event": 7,
    "signal": 4,
    "approval": 4,
    "map": 3,
    "failed_saga": 3,
    "cancelled_saga": 4,
    "cancelled_map": 2,
}


@dataclass(slots=True)
class Case:
    """One instance, as its caller knows it."""

    number: int
    kind: str
    id: str | None = None
    told: list[str] = field(default_factory=list)
    """The events or the decision that were acknowledged."""
    ending: tuple | None = None
    """What `result` gave: a status, and the output or the failure's code."""
    refusal: str | None = None


async def insist(call):
    """Repeat a call until the database answers it, as a caller with an idempotency key may."""
    while True:
        try:
            return await call()
        except DatabaseUnavailable:
            await asyncio.sleep(0.2)


async def poll(look):
    for tries in count(1):
        await asyncio.sleep(min(0.2 * tries, 2))
        if found := await insist(look):
            return found
    return None


class Driver:
    def __init__(self, client, seed, patience):
        self.cases = []
        self._client, self._seed, self._patience = client, seed, patience

    async def run(self, wanted, at_once):
        """Keep `at_once` instances going for as long as `wanted()` says."""

        async def one_after_another():
            while wanted():
                number = len(self.cases)
                random = Random(f"{self._seed} {number}")
                (kind,) = random.choices(list(MIX), MIX.values())
                # The first few take the kinds in turn, so that even a short run has them all.
                self.cases.append(Case(number, list(MIX)[number] if number < len(MIX) else kind))
                await self._play(self.cases[-1], random)

        await asyncio.gather(*(one_after_another() for _ in range(at_once)))

    async def _play(self, case, random):
        input = {"number": case.number}
        if "map" in case.kind:
            input["items"] = [{"number": case.number, "name": name} for name in ITEMS]
        start = partial(self._client.start, case.kind, input, idempotency_key=f"go-{case.number}")
        try:
            async with asyncio.timeout(self._patience):
                instance = await insist(start)
                case.id = instance.id
                if case.kind in ("event", "signal"):
                    await self._reply(case, instance, random)
                elif case.kind == "approval":
                    await self._decide(case, random.random() < 0.5)
                elif case.kind.startswith("cancelled"):
                    await asyncio.sleep(random.random() ** 2 * 3)
                    await insist(instance.cancel)
                case.ending = "completed", await insist(instance.result)
        except InstanceFailed as failed:
            case.ending = "failed", failed.code
        except InstanceCancelled:
            case.ending = "cancelled", None
        except TimeoutError:
            pass  # With no ending, the audit calls it stuck.
        except DurableError as error:
            case.refusal = repr(error)

    async def _reply(self, case, instance, random):
        async def waiting():
            return (await instance.describe()).status == "waiting"

        emit = partial(self._client.emit, correlation=case.number)
        send = emit if case.kind == "event" else instance.signal
        for word in (f"one-{case.number}", f"two-{case.number}"):
            if random.random() < 0.3:  # Late. The others are early, or race the wait.
                await poll(waiting)
            await insist(partial(send, case.kind, word, idempotency_key=f"say-{word}"))
            case.told.append(word)

    async def _decide(self, case, approve):
        approvals, tries = self._client.approvals, count()
        request = (await poll(partial(approvals.for_instance, case.id)))[0]

        async def decide():
            repeated = next(tries)
            try:
                await approvals.decide(request.id, user="u1", approve=approve)
            except (AlreadyDecided, ApprovalClosed):
                if not repeated:
                    raise

        await insist(decide)
        case.told.append("approved" if approve else "rejected")
