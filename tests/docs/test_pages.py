"""The manual, followed block by block."""

import os
import sys
from pathlib import Path

from durable.store.local import LocalDatabase
from tests.docs.follow import follow, read_blocks
from tests.support.processes import ROOT


def test_the_tutorial_does_what_it_says(tmp_path):
    database = LocalDatabase(tmp_path / "data")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("DURABLE_", "OTEL_"))}
    environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment["DURABLE_DATA_DIR"] = str(database.directory)
    try:
        follow(read_blocks((ROOT / "docs/tutorial.md").read_text()), tmp_path, environment)
    finally:
        database.stop(immediate=True)
