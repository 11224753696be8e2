"""Installs the latest commit as users do, outside the checkout, and tries it.

    python3 tests/installs/check.py [--python NAME_OR_PATH]... [PATTERN]...

Each Python and source gets one venv. Its base install must be whole, bring no web server, run the
project beside this file, and pass `mypy --strict` with it. It then gets the tutorial's extras, and
runs `durable demo` and the tutorial in each of its cases. A case has a name such as
`3.11-wheel-root-postgres`, which patterns such as `'*-git-nobody-*'` select:

    3.11, 3.13         The Python
    wheel, git         What pip is given
    root, nobody       Who runs it, in a new home
    postgres, bare     Whether the machine's PostgreSQL can be seen, or one must be downloaded

It needs Linux, root, git, util-linux, PostgreSQL's server and the network. It imports only the
standard library. Programs are hidden in a private mount namespace, so no one else misses them.
"""

import argparse
import os
import pwd
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from itertools import product
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
SOURCES = ("wheel", "git")
USERS = ("root", "nobody")
MACHINES = ("postgres", "bare")
WEB_SERVERS = {"aiohttp", "fastapi", "flask", "gunicorn", "hypercorn", "starlette", "uvicorn"}
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"

# Seconds for one command, which may be a download.
PATIENCE = 900


class Broken(Exception):
    """A check failed."""


def run(*command, **options):
    """Return what a command printed. It is given no way to import from the checkout."""
    options.setdefault("env", {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")})
    options.setdefault("cwd", "/")
    words = [str(word) for word in command]
    with subprocess.Popen(
        words,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    ) as process:
        try:
            printed, _ = process.communicate(timeout=PATIENCE)
        finally:
            process.send_signal(signal.SIGINT)  # If it is still running, so that it cleans up.
    if process.returncode != 0:
        raise Broken(f"{shlex.join(words)} exited with {process.returncode}:\n{printed}")
    return printed.strip()


def as_user(name):
    """Return the words that run a command as a user."""
    user = pwd.getpwnam(name)
    return "setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"


def find_python(name):
    """Return the version and the path of the first such interpreter that every user can run."""
    question = "import sys; print('%d.%d' % sys.version_info[:2])"
    for folder in os.get_exec_path():
        if path := shutil.which(name, path=folder):
            path = Path(path).absolute()
            try:
                # Through env, since setpriv itself still has root's right to enter any folder.
                return run(*as_user("nobody"), "env", path, "-c", question), path
            except Broken:
                continue
    sys.exit(f'There is no {name} that the user "nobody" can run. Name one with --python.')


@dataclass(frozen=True)
class Install:
    """A venv, and the wheel or the git URL that it gets the library from."""

    venv: Path
    clone: Path
    url: str

    def python(self, *arguments, **options):
        return run(self.venv / "bin/python", *arguments, **options)

    def add(self, *requirements):
        self.python("-m", "pip", "install", *requirements)

    def server_programs(self):
        """Return PostgreSQL's programs, wherever the library would look for them."""
        question = "from durable.store.local.binaries import LAYOUTS; print(*LAYOUTS)"
        layouts = [*self.python("-c", question).split(), *SYSTEM_PATH[1:].split(":/")]
        patterns = map("/".join, product(layouts, ("postgres", "initdb", "pg_ctl")))
        return {path.resolve() for pattern in patterns for path in Path("/").glob(pattern)}


@contextmanager
def logged_in(install: Install, user: str, machine: str, folder: Path) -> Iterator[partial]:
    """Yield a `run` for a user who has a new home in `folder`, and the venv activated."""
    home, cache = folder / "home", folder / "cache"
    cache.mkdir(parents=True)
    home.mkdir(mode=0o700)
    shutil.chown(home, user)
    # Root's download goes to /var/cache, where it would outlive the case.
    mounts = [(cache, "/var/cache")]
    if machine == "bare":
        mounts += [(os.devnull, program) for program in install.server_programs()]
    script = "".join(f"mount --bind {shlex.join(map(str, pair))}; " for pair in mounts)
    apart = "unshare", "--mount", "--propagation=private", "sh", "-ec", f'{script}exec "$@"', "sh"
    network = {k: v for k, v in os.environ.items() if k.upper().endswith("_PROXY") or "SSL_" in k}
    environment = network | {"HOME": str(home), "PATH": f"{install.venv}/bin:{SYSTEM_PATH}"}
    enter = partial(run, *apart, *as_user(user), cwd=home, env=environment)
    try:
        yield enter
    finally:
        enter("durable", "db", "stop")


def check_base(install: Install, python: Path, folder: Path):
    """Make the venv, check it with no extras, and then add the tutorial's."""
    run(python, "-m", "venv", install.venv)
    install.add(f"durable-graph @ {install.url}")

    [packages] = install.venv.glob("lib/*/site-packages")
    files = run("git", "ls-files", "durable", "worker/durable_worker", cwd=install.clone).split()
    if lost := [it for it in files if not (packages / it.removeprefix("worker/")).exists()]:
        raise Broken(f"These files were not installed: {lost}")
    if servers := WEB_SERVERS & {path.name for path in packages.iterdir()}:
        raise Broken(f"The base install brought a web server: {servers}")

    project = shutil.copytree(install.clone / "tests/installs/project", folder / "project")
    with logged_in(install, "nobody", "postgres", folder) as enter:
        enter("python", "main.py", cwd=project)
    install.add("mypy", "asyncpg-stubs")
    install.python("-m", "mypy", "--strict", ".", cwd=project)

    install.add(f"durable-graph[local,otel,web] @ {install.url}")


def check_case(install: Install, user: str, machine: str, folder: Path):
    """Run the demo and the tutorial, on the PostgreSQL that this case is about."""
    with logged_in(install, user, machine, folder) as enter:
        enter("durable", "demo")
        enter("python", install.clone / "tests/docs/follow.py", install.clone / "docs/tutorial.md")
    downloaded = any(folder.glob("**/durable/postgresql-*/bin/postgres"))
    if downloaded != (machine == "bare"):
        raise Broken(f"PostgreSQL was {'' if downloaded else 'not '}downloaded.")


def passes(name, check, *arguments):
    """Run a check in a folder of its own, and report it."""
    began, problem = time.monotonic(), ""
    with scratch() as folder:
        try:
            check(*arguments, folder)
        except (Broken, subprocess.TimeoutExpired) as error:
            problem = f"\n{error}\n"
    verdict = "FAILED" if problem else "ok"
    print(f"{name:28} {verdict:6} {time.monotonic() - began:4.0f} s{problem}", flush=True)
    return not problem


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="durable-install-") as name:
        Path(name).chmod(0o755)
        yield Path(name)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--python", action="append", help="default: python3.11 and python3.13")
    parser.add_argument("patterns", nargs="*", default=["*"], help="default: every case")
    options = parser.parse_args()
    if os.geteuid() != 0:
        parser.error("run it as root, to change user and to mount")
    pythons = dict(map(find_python, options.python or ["python3.11", "python3.13"]))

    plan = {}
    for case in product(pythons, SOURCES, USERS, MACHINES):
        if any(fnmatch("-".join(case), pattern) for pattern in options.patterns):
            plan.setdefault(case[:2], []).append(case[2:])
    if not plan:
        parser.error("no case has such a name")

    os.umask(0o022)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    results = []
    with scratch() as shared:
        clone = shared / "clone"
        run("git", "clone", CHECKOUT, clone)
        # The pip that comes with some releases of 3.11 refuses a git URL that names no host.
        git_url = f"git+{clone.as_uri()}".replace("://", "://localhost")
        for (version, source), cases in plan.items():
            name, python = f"{version}-{source}", pythons[version]
            url = build_wheel(python, clone) if source == "wheel" else git_url
            install = Install(shared / name, clone, url)
            results.append(passes(name, check_base, install, python))
            for case in cases if results[-1] else []:
                results.append(passes("-".join((name, *case)), check_case, install, *case))
    return 0 if all(results) else 1


def build_wheel(python: Path, clone: Path) -> str:
    """Return the URL of the clone's wheel, which one Python builds for all."""
    if not (wheels := clone / "dist").exists():
        with scratch() as venv:
            run(python, "-m", "venv", venv)
            run(venv / "bin/pip", "wheel", "--no-deps", "--wheel-dir", wheels, clone)
    [wheel] = wheels.iterdir()
    return wheel.as_uri()


if __name__ == "__main__":
    sys.exit(main())
