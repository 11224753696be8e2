import ast
import asyncio
import gc
import inspect
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import trace

from durable import (
    ConfigurationError,
    Graph,
    InstanceFailed,
    InvalidInput,
    ResultTimeout,
    SyncClient,
    SyncInstance,
    UnknownInstance,
)
from durable.client.twins import twinned
from tests.support import stubs
from tests.support.graphs import chain, node, ref
from tests.support.proxy import LossyProxy
from tests.support.waiting import until

ECHO = chain(node("keep", "set"), output=ref("input"))
WAIT = chain(node("wait", "wait", {"event": "go"}))


@pytest.fixture
def sync(url, schema, app):
    with SyncClient(url, app=app, schema=schema) as client:
        client.migrate()
        client.publish("echo", ECHO)
        client.publish("wait", WAIT)
        yield client


@pytest.fixture
def script(sync, url, schema):
    """Starts a program that has a `client`, which it never closes."""

    def start(body):
        head = "import durable, os, sys, threading\n"
        head += f"client = durable.SyncClient({url!r}, app=durable.App(), schema={schema!r})\n"
        return subprocess.Popen(
            [sys.executable, "-c", head + textwrap.dedent(body)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return start


def loop_threads():
    return {thread for thread in threading.enumerate() if thread.name == "durable-client"}


def test_it_has_the_calls_handles_and_errors_of_the_async_client(app, sync):
    assert sync.run("echo", "7", returns=int, inline=True) == 7
    instance = sync.start_inline("wait")
    assert isinstance(instance, SyncInstance)
    assert {instance} == {sync.instance(instance.id)}
    with pytest.raises(ResultTimeout):
        instance.result(0)
    instance.signal("go", 1)
    assert instance.result(30) == {"payload": 1}
    assert [each.describe().input for each in sync.start_many("echo", [1, 2])] == [1, 2]
    assert sync.instances(limit=1).next_cursor
    with pytest.raises(InvalidInput, match="list of inputs"):
        sync.start_many("echo", "text")
    with sync.for_owner("t1") as confined, pytest.raises(UnknownInstance):
        confined.instance(instance.id).describe()
    assert (confined.owner, sync.owner, sync.app) == ("t1", None, app)


def test_every_async_call_has_a_blocking_twin_with_its_signature():
    for kind in stubs.Stub().kinds:
        twin = twinned(object.__new__(kind), None)
        for name, call in inspect.getmembers_static(kind, inspect.iscoroutinefunction):
            if not name.startswith("_"):
                blocking = getattr(type(twin), name)
                assert not inspect.iscoroutinefunction(blocking)
                assert list(inspect.signature(blocking).parameters) == list(
                    inspect.signature(call).parameters
                )


def test_the_stub_is_in_step_with_the_async_classes():
    written, current = (
        ast.unparse(ast.parse(s)) for s in (stubs.STUB.read_text(), stubs.current())
    )
    assert written == current, "Run `make stubs`."


def test_lazy_inputs_are_read_on_the_callers_thread(sync):
    (instance,) = sync.start_many("echo", (threading.get_ident() for _ in "1"))
    assert instance.describe().input == threading.get_ident()


def test_many_threads_share_it_while_it_is_closed_and_opened_again(sync):
    def start(n):
        if n % 10 == 0:
            sync.close()
        return sync.start("echo", n, idempotency_key=n).describe().input

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(start, range(100))) == list(range(100))


async def test_a_start_is_traced_under_the_callers_span(sync, db):
    span = trace.NonRecordingSpan(trace.SpanContext(0xABC, 1, False, trace.TraceFlags(1)))
    with trace.use_span(span):
        sync.start("echo")
    sync.start("echo")
    traces = [text or "" for (text,) in await db.fetch("SELECT trace FROM instances ORDER BY id")]
    assert [f"{0xABC:032x}" in text for text in traces] == [True, False]


async def test_its_thread_ends_when_it_is_closed_or_dropped(sync, url, schema):
    before = loop_threads()
    with SyncClient(url, schema=schema) as closed:
        closed.instances()
        assert len(loop_threads() - before) == 1
    assert loop_threads() <= before
    instance = SyncClient(url, schema=schema).start("echo", 1)
    gc.collect()
    assert instance.describe().input == 1
    del instance
    await until(lambda: loop_threads() <= before)


def test_an_inline_handler_can_use_it_unless_that_would_hang(app, sync):
    app.step("t.plain")(lambda ctx: sync.emit("e"))

    @app.step("t.async", retry={"max_attempts": 1})
    async def hangs(ctx):
        sync.emit("e")

    sync.publish("flow", chain(node("a", "t.plain"), node("b", "t.async")))
    with pytest.raises(InstanceFailed, match=r'node "b".*ctx\.client'):
        sync.run("flow", inline=True, timeout=30)


async def test_closing_it_ends_the_waits_of_other_threads(sync):
    instance = sync.start("wait")
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(instance.result)
        await until(lambda: sync._original._session.results._tasks)
        sync.close()
        with pytest.raises(ConfigurationError, match="closed"):
            waiting.result(30)


def test_parent_and_children_go_on_after_a_fork(script):
    process = script("""
        import gc

        def ask(sql):
            return client._portal.call(lambda _: client._original._session.db.fetch(sql))

        before = client.start("echo", "before")
        ((backend,),) = ask("SELECT pg_backend_pid()")
        for uses_it in (True, False):
            if os.fork() == 0:
                if uses_it:
                    print(before.describe().input, client.run("echo", "child", inline=True))
                gc.collect()
                sys.exit()
            assert os.wait()[1] == 0
            print(client.start("echo", "parent").describe().input, flush=True)
        print(len(ask(f"SELECT FROM pg_stat_activity WHERE pid = {backend}")))
    """)
    output, errors = process.communicate(timeout=60)
    assert output.split() == ["before", "child", "parent", "parent", "1"], errors
    assert "Traceback" not in errors


def test_ctrl_c_interrupts_a_wait_and_the_program_ends_quietly(script):
    process = script("""
        import atexit, signal, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        atexit.register(lambda: print(len(client.instances())))
        instance = client.start("wait")

        def announce():
            while not client._original._session.results._tasks:
                time.sleep(0.01)
            print("waiting", flush=True)

        threading.Thread(target=announce).start()
        try:
            instance.result()
        except KeyboardInterrupt:
            print(instance.describe().status)
    """)
    assert process.stdout.readline() == "waiting\n"
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=60) == ("running\n1\n", "")
    assert process.returncode == 0


async def test_a_thread_that_outlives_the_main_one_can_still_connect(script, url, schema):
    async with LossyProxy(url) as proxy:
        by_name = proxy.url.replace("127.0.0.1", "localhost")
        process = script(f"""
            late = durable.SyncClient({by_name!r}, schema={schema!r})

            def work():
                threading.main_thread().join()
                print(late.start("echo", "late").describe().input)

            threading.Thread(target=work).start()
        """)
        assert await asyncio.to_thread(process.communicate, timeout=60) == ("late\n", "")


def test_namespaces_block_too_and_an_async_iterator_becomes_a_plain_one(sync):
    g = Graph()
    g.end()
    sync.for_owner("t1").publish("built", g)
    instance = sync.for_owner("t1").start("built")
    assert [version.number for version in sync.definitions.versions("echo")] == [1]
    sync.definitions.create("drafted", g)
    assert sync.definitions.publish("drafted").number == 1
    assert sync.approvals.pending(user="u1") == []
    next(sync.owners.export("t1"))  # One that is dropped halfway does no harm.
    assert instance.id in str(list(sync.owners.export("t1")))
    with pytest.raises(InvalidInput):
        list(sync.owners.export(None))
