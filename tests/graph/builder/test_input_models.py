from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import AwareDatetime, Field, NaiveDatetime, create_model

from durable import Graph, InvalidInput, dry_run
from durable.graph.inputs import compile_inputs
from durable.payloads import to_payload

PRICE = Annotated[Decimal, Field(gt=0, le=1000, decimal_places=2)]
SPANS = [timedelta(), timedelta(hours=1, seconds=5.5), timedelta(days=400), -timedelta(days=1)]


def started_by(annotation):
    model, g = create_model("Input", x=(annotation, ...)), Graph()
    g.manual(model)
    return model, g, compile_inputs(g.to_json()["nodes"][0]["config"])


@pytest.mark.parametrize(
    ("annotation", "values"),
    [
        (datetime, ["2030-01-31T09:00:00.5", datetime(2030, 1, 31, tzinfo=UTC)]),
        (NaiveDatetime, ["2030-01-31T09:00"]),
        (time, [time(9), time(9, tzinfo=UTC)]),
        (timedelta, SPANS),
        (Decimal, ["-19.999"]),
        (PRICE, ["0.01", "0.07", "19.90", "1E+3"]),
        (Annotated[int, Field(multiple_of=5)], [10]),
        (set[int], [{1, 2}]),
    ],
)
def test_an_instance_of_the_model_starts_it_and_so_does_a_made_up_input(annotation, values):
    model, g, check = started_by(annotation)
    for value in values:
        check(to_payload(model(x=value), "input"))
    assert dry_run(g).status == "completed"


@pytest.mark.parametrize(
    ("annotation", "value", "cause"),
    [
        (PRICE, "-5", "exclusiveMinimum of 0"),
        (PRICE, -5, "minimum of 0"),
        (PRICE, "1000.01", "maximum of 1000"),
        (PRICE, "1e-99999", "multipleOf of 0.01"),
        (PRICE | None, "0.001", "multipleOf of 0.01"),
        (AwareDatetime, "2030-01-31T09:00:00", "date-time"),
        (datetime, "2030-13-01T09:00:00", "date-time"),
        (time, "25:00:00", "time"),
        (timedelta, "PT", "duration"),
    ],
)
def test_what_the_model_would_refuse_is_refused_at_the_start(annotation, value, cause):
    with pytest.raises(InvalidInput, match=rf"input\.x: .*{cause}"):
        started_by(annotation)[2]({"x": value})
