import os
import subprocess
import sys
import tempfile

import pytest

# Before the package starts any process.
HOME = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
os.environ |= {f"XDG_{kind}_HOME": f"{HOME.name}/{kind}" for kind in ("DATA", "STATE", "CACHE")}
os.environ |= {"GPUDERBY_STORE": f"{HOME.name}/store.sqlite", "GPUDERBY_HOST_LOAD": "0"}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def python():
    """Runs a script in a new interpreter, and gives what it printed."""

    def run(script):
        finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=300)
        assert finished.returncode == 0, finished.stderr
        return finished.stdout

    return run
