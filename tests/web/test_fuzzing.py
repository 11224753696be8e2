"""Schemathesis, seeded and short. For a long run, set FUZZ_EXAMPLES=300 and pass --timeout 0."""

import os

import anyio.to_thread
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from durable.web import create_app
from tests.support.web import ECHO, authenticate, caller, furnish, serving

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 4))


def aim(case, things):
    """Name things that exist, since a request for anything else gets no further than a 404."""
    id = things.approval if "approvals/" in case.path else things.instance
    real = {"key": things.key, "id": id}
    case.path_parameters = {name: real[name] for name in case.path_parameters or ()}
    (case.query or {}).pop("owner", None)
    if isinstance(case.body, dict):
        known = {"definition": things.key, "graph": ECHO}
        case.body |= {name: known[name] for name in known if name in case.body}


def fuzz(operation, things, session, base_url):
    cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in GenerationMode])

    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(cases, st.booleans())
    def answers_soundly(case, astray):
        if not astray:
            aim(case, things)
        (case.query or {}).pop("wait", None)
        checks = [not_a_server_error, response_schema_conformance]
        case.call_and_validate(base_url=base_url, session=session, checks=checks)

    answers_soundly()


async def test_no_request_meets_a_server_error_or_an_undescribed_answer(client, start_worker):
    await start_worker()
    things = await furnish(client)
    async with serving(create_app(client, authenticate=authenticate)) as http:
        document = (await http.get("/api/v1/openapi.json", headers=caller())).json()
        described = schemathesis.openapi.from_dict(document).get_all_operations()
        # Reads come first and endings last, so that most calls meet a live instance.
        operations = sorted(
            (each.ok() for each in described),
            key=lambda o: (o.method != "get", o.path.endswith(("cancel", "terminate", "retire"))),
        )
        assert len(operations) > 40
        with requests.Session() as session:
            session.trust_env = False
            session.headers.update(caller())
            for operation in operations:
                await anyio.to_thread.run_sync(fuzz, operation, things, session, str(http.base_url))
