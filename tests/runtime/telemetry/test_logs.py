import logging

import pytest
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor

from durable import add_log_fields
from durable_worker.providers import ExportingHandler
from tests.support.graphs import chain, node, ref
from tests.support.telemetry import SECRET
from tests.support.waiting import failure_of, until

library = logging.getLogger("library")


@pytest.fixture
def records(caplog):
    caplog.handler.addFilter(add_log_fields)
    yield lambda text: [vars(record) for record in caplog.records if text in record.getMessage()]
    caplog.handler.removeFilter(add_log_fields)


@pytest.fixture
def exported():
    provider, exporter = LoggerProvider(shutdown_on_exit=False), InMemoryLogRecordExporter()
    provider.add_log_record_processor(SimpleLogRecordProcessor(exporter))
    logging.getLogger().addHandler(handler := ExportingHandler(provider))
    yield lambda: [each.log_record for each in exporter.get_finished_logs()]
    logging.getLogger().removeHandler(handler)


async def test_any_logger_names_the_attempt_that_it_is_called_in(app, launch, traces, records):
    @app.step("t.async")
    async def on_the_loop(ctx):
        library.warning("Connecting.")

    app.step("t.thread")(lambda ctx: library.warning("Connecting."))
    app.on("instance.completed")(lambda event: library.warning("Heard."))
    instance = await launch(chain(node("a", "t.async"), node("b", "t.thread")))
    (heard,) = await until(lambda: records("Heard."))
    library.warning("Elsewhere.")

    for record, id in zip(records("Connecting."), "ab", strict=True):
        span = traces.one(f"step {id}").context
        ids = {"trace_id": f"{span.trace_id:032x}", "span_id": f"{span.span_id:016x}"}
        assert record.items() >= {"instance_id": instance.id, "node": id, **ids}.items()
    assert (heard["instance_id"], heard["trace_id"]) == (instance.id, ids["trace_id"])
    assert {"instance_id", "trace_id"} & set(records("Elsewhere.")[0]) == set()


async def test_a_failure_is_printed_in_full_and_exported_without_its_text(
    app, launch, traces, records, exported
):
    @app.step("t.pay", retry={"max_attempts": 1})
    async def pay(ctx, config: dict):
        ctx.logger.warning("Paying \udc80.", extra={"cents": 2**70})
        raise KeyError(config["card"])

    instance = await launch(chain(node("pay", "t.pay", {"card": ref("input")})), SECRET)
    await failure_of(instance)

    own, failure = exported()
    span = (await traces.ended("step pay")).context
    assert (own.body, own.span_id) == ("Paying \\udc80.", span.span_id)
    assert own.attributes["cents"] == str(2**70)
    assert failure.body == "t.pay failed with exception: [withheld]"
    assert failure.trace_id == span.trace_id
    assert failure.attributes["durable.instance.id"] == instance.id
    assert failure.attributes["exception.type"] == "KeyError"
    assert "raise KeyError" in failure.attributes["exception.stacktrace"]
    assert SECRET not in str(dict(failure.attributes))
    assert records(SECRET)[0]["trace_id"] == f"{span.trace_id:032x}"
