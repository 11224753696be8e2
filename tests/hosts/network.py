"""Hosts in network namespaces of their own, and a primary and a standby on one of them."""

import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from uuid import uuid4

from durable.store.local.account import Account
from durable.store.local.binaries import find_binaries

SERVER = "10.213.0.1"  # It exists only inside the namespaces.
PRIMARY, STANDBY = 5432, 5433


def run(*words):
    subprocess.run(list(map(str, words)), check=True, cwd="/", stdout=subprocess.DEVNULL)


class Network:
    def __init__(self, stack):
        self._stack = stack
        self._name = f"durable-{uuid4().hex[:6]}"
        self._add_namespace("db")
        self.ip("db", "link add hub type bridge")
        self.ip("db", f"address add {SERVER}/24 dev hub")
        self.ip("db", "link set hub up")

    def on(self, host):
        return ["ip", "netns", "exec", f"{self._name}-{host}"]

    def ip(self, host, command):
        run(*self.on(host), "ip", *command.split())

    def add_host(self, number):
        host = f"w{number}"
        self._add_namespace(host)
        self.ip("db", f"link add {host} type veth peer name uplink netns {self._name}-{host}")
        self.ip(host, f"address add 10.213.0.{10 + number}/24 dev uplink")
        self.ip(host, "link set uplink up")
        self.ip("db", f"link set {host} up")
        self.heal(host)
        return host

    def cut(self, host):
        """Its packets vanish, and neither side is told."""
        self.ip("db", f"link set {host} nomaster")

    def heal(self, host):
        self.ip("db", f"link set {host} master hub")

    def _add_namespace(self, host):
        run("ip", "netns", "add", f"{self._name}-{host}")
        self._stack.callback(run, "ip", "netns", "delete", f"{self._name}-{host}")


class Cluster:
    """`url` reaches whichever server takes writes over the network, and `near_url` over sockets."""

    def __init__(self, stack, network):
        self._folder = Path(tempfile.mkdtemp(prefix="durable-hosts-"))
        stack.callback(shutil.rmtree, self._folder)
        account = Account.for_data(self._folder / "none")
        account.take(self._folder)
        self._binaries = find_binaries(account, None).folder
        user = self._folder.stat()
        drop_root = [
            "setpriv",
            f"--reuid={user.st_uid}",
            f"--regid={user.st_gid}",
            "--clear-groups",
        ]
        self._prefix, self._running = [*network.on("db"), *drop_root], set()
        stack.callback(lambda: [self.crash(port) for port in list(self._running)])

        primary = self._data(PRIMARY)
        self._tool("initdb", "-D", primary, "-U", "durable", "-A", "trust", "-E", "UTF8")
        with (primary / "pg_hba.conf").open("a") as rules:
            rules.write("host all all 10.213.0.0/24 trust\n")
        self._start(PRIMARY, "-c synchronous_standby_names='*'")
        source = ["-h", self._folder, "-p", PRIMARY, "-U", "durable"]
        self._tool("pg_basebackup", *source, "-D", self._data(STANDBY), "-R", "-c", "fast")
        self._start(STANDBY)
        writable = "target_session_attrs=read-write"
        self.url = f"postgresql://durable@{SERVER}:{PRIMARY},{SERVER}:{STANDBY}/postgres?{writable}"
        sockets = f"host={self._folder},{self._folder}&port={PRIMARY},{STANDBY}"
        self.near_url = f"postgresql://durable@/postgres?{sockets}&{writable}"

    def crash(self, port):
        self._running.remove(port)
        self._tool("pg_ctl", "stop", "-D", self._data(port), "-m", "immediate")

    def fail_over(self):
        self.crash(PRIMARY)
        self._tool("pg_ctl", "promote", "-D", self._data(STANDBY))

    def _data(self, port):
        return self._folder / str(port)

    def _start(self, port, more=""):
        options = f"-p {port} -h {SERVER} -k {self._folder} {more}"
        log = self._folder / f"{port}.log"
        self._tool("pg_ctl", "start", "-D", self._data(port), "-l", log, "-o", options)
        self._running.add(port)

    def _tool(self, name, *arguments):
        run(*self._prefix, self._binaries / name, *arguments)


@contextmanager
def network_with_cluster():
    with ExitStack() as stack:
        network = Network(stack)
        yield network, Cluster(stack, network)
