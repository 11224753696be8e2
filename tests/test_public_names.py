import subprocess
import sys
from importlib import import_module

import pytest

import durable


@pytest.mark.parametrize("name", ["durable", "durable.testing", "durable.web"])
def test_every_public_name_can_be_imported(name):
    package = import_module(name)
    assert package.__all__
    assert set(package.__all__) <= set(dir(package))
    assert [name for name in package.__all__ if getattr(package, name) is None] == []


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="Clint"):
        _ = durable.Clint


@pytest.mark.parametrize("module", ["durable", "durable.cli"])
def test_the_engine_is_not_loaded_until_it_is_used(module):
    program = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {"asyncpg", "pydantic"} & set(loaded) == set()


def test_a_worker_loads_no_package_for_sending_until_an_app_needs_it():
    program = "import sys, durable_worker.worker; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {"httpx2", "standardwebhooks", "apprise"} & set(loaded) == set()


def test_a_plain_client_loads_neither_the_engine_nor_dry_runs():
    program = "import sys; from durable import App, Client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {"durable.runtime.engine", "durable.dry_runs.calls"} & set(loaded) == set()
