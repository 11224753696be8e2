"""Run durable and its peers in turn on one PostgreSQL, and print the medians and their ratios."""

import argparse
import multiprocessing
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

from tests.benchmarks import chart, harness, servers

SIDES = ("durable", "Absurd", "DBOS")
# The figure that each workload is judged by, and its unit. Only a rate is better for being higher.
JUDGED_BY = {
    "chain": ("rate", "steps/s"),
    "once": ("rate", "steps/s"),
    "signal": ("rate", "workflows/s"),
    "latency": ("p50", "ms, p50"),
    "timers": ("p99", "ms late, p99"),
}


def compare(workload, sides, rounds, url, far):
    """Return each side's median of the figure that the workload is judged by."""
    figures = defaultdict(list)
    for number in range(1, rounds + 1):
        for side in sides:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh_process:
                report = fresh_process.submit(harness.measure, side, workload, url, far).result()
            figures[side].append(report[JUDGED_BY[workload][0]])
            shown = "  ".join(f"{name} {value:,.1f}" for name, value in report.items())
            print(f"{workload} {number}  {side:<8} {shown}", flush=True)
    return {side: median(each) for side, each in figures.items()}


def speeds(workload, medians):
    """Return each side's speed as a multiple of the best peer's."""
    power = 1 if JUDGED_BY[workload][0] == "rate" else -1
    best = max(value**power for side, value in medians.items() if side != "durable")
    return {side: value**power / best for side, value in medians.items()}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(JUDGED_BY), metavar="WORKLOAD")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peers", nargs="*", choices=SIDES[1:], default=SIDES[1:])
    parser.add_argument("--database", help="needs CREATEDB; by default, a private PostgreSQL")
    parser.add_argument("--distance", type=float, help="milliseconds to add to each round trip")
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(JUDGED_BY):
        parser.error(f"the workloads are {', '.join(JUDGED_BY)}, not {', '.join(unknown)}")

    sides = ("durable", *options.peers)
    with servers.server(options.database, options.distance) as url:
        far = bool(options.distance)
        table = {name: compare(name, sides, options.rounds, url, far) for name in options.workloads}
    for workload, medians in table.items():
        each = ", ".join(f"{side} {value:,.1f}" for side, value in medians.items())
        ratio = f": {speeds(workload, medians)['durable']:.1f} times" if options.peers else ""
        print(f"{workload} ({JUDGED_BY[workload][1]}): {each}{ratio}")
    if options.chart:
        options.chart.write_text(chart.draw({w: speeds(w, m) for w, m in table.items()}))


if __name__ == "__main__":
    main()
