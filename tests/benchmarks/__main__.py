"""Run the `chain` workload on durable and on Absurd in turn, and print the ratio.

python -m tests.benchmarks [--rounds 5] [--database URL]
"""

import argparse
import statistics
import tempfile
from contextlib import contextmanager
from pathlib import Path

from durable.store.local import LocalDatabase
from tests.benchmarks import absurd_chain, durable_chain
from tests.benchmarks.workload import STEPS, fresh_database

# Sized so that each side runs for a few seconds.
SIDES = {"durable": (durable_chain.measure, 5_000), "Absurd": (absurd_chain.measure, 700)}


@contextmanager
def server(url):
    if url:
        yield url
        return
    with tempfile.TemporaryDirectory() as folder:
        database = LocalDatabase(Path(folder))
        try:
            yield database.start()
        finally:
            database.stop()


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--database", help="needs CREATEDB; by default, a private PostgreSQL")
    options = parser.parse_args()

    rates = {name: [] for name in SIDES}
    with server(options.database) as admin_url:
        for number in range(1, options.rounds + 1):
            for name, (measure, workflows) in SIDES.items():
                with fresh_database(admin_url) as url:
                    rates[name].append(workflows * STEPS / measure(url, workflows))
                print(f"round {number}  {name:<8} {rates[name][-1]:>8,.0f} steps/s", flush=True)

    ours, theirs = (statistics.median(rates[name]) for name in SIDES)
    print(f"chain: durable {ours:,.0f}, Absurd {theirs:,.0f} steps/s: {ours / theirs:.1f} times")


if __name__ == "__main__":
    main()
