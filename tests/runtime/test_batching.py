import asyncio

import pytest

from durable.runtime.batching import Batcher
from tests.support.waiting import until

FOR_EVER = 3600


@pytest.fixture
def sent():
    return []


@pytest.fixture
async def batcher(sent):
    async def send(items):
        sent.append(items)
        return [1 / item for item in items]

    batcher = Batcher(send, most=3)
    yield batcher
    batcher.close()


async def test_an_idle_batcher_sends_at_once_however_patient_the_item(batcher):
    assert await batcher.submit(2, patience=FOR_EVER) == 0.5


async def test_patient_items_wait_for_a_full_batch_or_for_one_that_is_not(batcher, sent):
    await batcher.submit(1)
    answers = []
    for item in (2, 3, 4, 5):
        answers.append(batcher.submit(item, patience=FOR_EVER))
        await asyncio.sleep(0)
    await until(lambda: len(sent) >= 2)
    await asyncio.gather(*answers, batcher.submit(6))
    assert sent[:2] == [[1], [2, 3, 4]]
    assert [item for batch in sent[2:] for item in batch] == [5, 6]


async def test_a_bad_item_fails_alone(batcher):
    good, bad, other = await asyncio.gather(*map(batcher.submit, (1, 0, 2)), return_exceptions=True)
    assert (good, type(bad), other) == (1, ZeroDivisionError, 0.5)
