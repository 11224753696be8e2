import ast
import subprocess
import sys
from pathlib import Path

import pytest

import durable


def test_type_checkers_and_programs_see_the_same_names():
    source = ast.parse(Path(durable.__file__).read_text())
    typed = next(statement for statement in source.body if isinstance(statement, ast.If)).body
    assert {name.asname: line.module for line in typed for name in line.names} == durable._HOMES
    assert set(durable.__all__) <= set(dir(durable))
    assert [name for name in durable.__all__ if getattr(durable, name) is None] == []


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'Clint'"):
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
