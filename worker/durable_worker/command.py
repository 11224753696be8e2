"""The `durable-worker` command."""

from functools import partial
from importlib.metadata import version

import cyclopts

from durable.errors import ConfigurationError
from durable_worker.exiting import exit_after
from durable_worker.health import serving_health
from durable_worker.logs import configure_logging
from durable_worker.options import Options
from durable_worker.process import build_worker, run_until_stopped
from durable_worker.supervisor import Supervisor
from durable_worker.telemetry import Exports

command = cyclopts.App(
    name="durable-worker",
    usage="Usage: durable-worker [OPTIONS] MODULE:APP",
    version=partial(version, "durable-graph"),
)


@command.default
def work(options: Options) -> None:
    """Run an app's steps and the timer service until SIGTERM."""
    configure_logging(options.log_format, options.log_level)
    exit_after(partial(_serve, options))


def _serve(options: Options) -> int:
    if options.processes < 1:
        raise ConfigurationError(f"--processes must be at least 1, not {options.processes}.")
    worker = build_worker(options)  # For a supervisor too, so that a mistake is reported once.
    if options.processes == 1:
        with serving_health(options.health_host, options.health_port, lambda: worker.healthy):
            run_until_stopped(worker, options)
        return 0
    supervisor = Supervisor(options)
    health = serving_health(options.health_host, options.health_port, supervisor.healthy)
    with health, Exports() as exports:
        exports.begin(["logs"])
        return supervisor.run()


def main() -> None:
    """The entry point."""
    command()
