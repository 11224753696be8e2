"""`python -m tests.chaos`: a mixed load on real workers under faults, checked against a ledger."""

import argparse
import asyncio
import logging
import sys
from collections import Counter

from tests.chaos.rig import private_rig, unwind_on_sigterm
from tests.chaos.run import run_chaos


def report(seconds, instances, faults):
    print(f"{seconds:5.0f} s  {instances:9,} started  {faults:5} faults struck", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--instances", type=int, default=10_000, help="at least this many")
    parser.add_argument("--faults", type=int, default=50, help="how many must strike")
    parser.add_argument("--seed", type=int, default=1, help="fixes the load and the faults' order")
    parser.add_argument("--workers", type=int, default=3, choices=range(2, 9))
    parser.add_argument("--minutes", type=float, default=60, help="start no more after this")
    parser.add_argument("--keep", help="a new folder in which to leave the data and the logs")
    options = vars(parser.parse_args())
    logging.getLogger("durable").setLevel(logging.ERROR)  # The caller's outages are intended.
    unwind_on_sigterm()
    with private_rig(options.pop("keep")) as rig:
        outcome = asyncio.run(run_chaos(rig, **options, report=report))

    print(f"\n{outcome.struck.total()} faults struck in {outcome.seconds:.0f} s")
    for name, number in sorted(outcome.struck.items()):
        print(f"{number:9,}  {name}")
    print("\nChecked, with every history replayed")
    for name, number in outcome.figures.items():
        print(f"{number:9,}  {name}")
    print(f"\n{len(outcome.found)} discrepancies")
    for kind, number in Counter(kind for kind, _ in outcome.found).items():
        examples = [details for other, details in outcome.found if other == kind][:5]
        print(f"{number:9,}  {kind}", *examples, sep="\n           ")
    short = len(outcome.cases) < options["instances"] or outcome.struck.total() < options["faults"]
    if short:
        print("It ran out of time before it had all its instances and faults.")
    return short or bool(outcome.found)


sys.exit(main())
