"""These tests run against the installed wheel, from the repository's root. See `run`."""

import os
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from pyiceberg.table import StaticTable

import iceberg_history

WAREHOUSE = Path("examples/warehouse").resolve()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No configuration of the machine's user reaches a test."""
    for name in os.environ:
        if name.startswith(("PYICEBERG_", "AWS_", "DATAFUSION_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


@pytest.fixture
def trades():
    return WAREHOUSE / "analytics/trades"


@pytest.fixture
def session(trades):
    return iceberg_history.connect(tables={"trades": trades}, catalogs={"lake": WAREHOUSE})


@pytest.fixture
def reference(trades):
    """PyIceberg's reading of the same table."""
    return StaticTable.from_metadata(str(max((trades / "metadata").glob("*.metadata.json"))))


@pytest.fixture
def silent():
    """A server that answers nothing."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        yield server


@pytest.fixture
def python():
    """Starts a script in a process of its own, and kills it at the end."""
    started = []

    def start(script, *arguments):
        command = [sys.executable, "-u", "-c", textwrap.dedent(script), *map(str, arguments)]
        pipe = subprocess.PIPE
        started.append(subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
