"""Time each feature, small and large, on a fresh database and a real worker."""

import argparse

import uvloop

from tests.benchmarks import harness, servers
from tests.benchmarks.wide import calls, features, scale, statements
from tests.benchmarks.wide.bench import SCENARIOS, Bench

__all__ = ["calls", "features", "scale", "statements"]  # Importing them fills SCENARIOS.


async def run(scenario, db):
    async with Bench(db) as bench:
        await scenario(bench)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.wide", description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS), metavar="SCENARIO")
    parser.add_argument("--database", help="needs CREATEDB; by default, a private PostgreSQL")
    options = parser.parse_args()
    if unknown := set(options.scenarios) - set(SCENARIOS):
        parser.error(f"the scenarios are {', '.join(SCENARIOS)}, not {', '.join(unknown)}")
    with servers.server(options.database) as url:
        for name in options.scenarios:
            with harness.fresh_database(url) as db:
                uvloop.run(run(SCENARIOS[name], db))


if __name__ == "__main__":
    main()
