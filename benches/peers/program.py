"""The `gpuderby` program, with a store of the benchmark's own."""

from __future__ import annotations

import functools
import json
import os
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Any

SCRATCH = tempfile.TemporaryDirectory()


def gpuderby(line: str, **environment: str) -> Any:
    """The JSON that a command prints, in the scratch folder."""
    command = [os.path.abspath(os.environ["GPUDERBY_PROGRAM"]), *shlex.split(line), "--json"]
    store = {"GPUDERBY_STORE": f"{SCRATCH.name}/store.sqlite"}
    finished = subprocess.run(
        command, capture_output=True, text=True, cwd=SCRATCH.name, env=os.environ | store | environment, check=False
    )
    if finished.returncode != 0:
        raise RuntimeError(f"gpuderby {line}: {finished.stderr.strip()}")
    return json.loads(finished.stdout)


def forget() -> None:
    """Empties the store, so that what one part tuned does not run in the next."""
    for file in Path(SCRATCH.name).glob("store.sqlite*"):
        file.unlink()


@functools.cache
def has_gpu() -> bool:
    return any(device["device_kind"] == "hardware" for device in gpuderby("devices")["devices"])
