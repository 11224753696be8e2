"""The `chain` workload: workflows of ten steps, each adding one and each durable.

It is timed from the first start to the last completion, by the database's clock.
"""

import os
from contextlib import contextmanager
from urllib.parse import urlsplit

import psycopg

STEPS = 10
WARM_UP = 20


@contextmanager
def fresh_database(admin_url):
    name = f"bench_{os.getpid()}"
    with psycopg.connect(admin_url, autocommit=True) as admin:
        for setting in ("fsync", "synchronous_commit"):
            if admin.execute(f"SHOW {setting}").fetchone() == ("off",):
                raise SystemExit(f"{setting} is off, so no step would be durable.")
        admin.execute(f"CREATE DATABASE {name}")
        admin.execute("CHECKPOINT")
        try:
            yield urlsplit(admin_url)._replace(path=f"/{name}").geturl()
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def check(results, workflows):
    if results != [start + STEPS for start in range(workflows)]:
        raise SystemExit(f"Wrong results, beginning {results[:5]}.")
