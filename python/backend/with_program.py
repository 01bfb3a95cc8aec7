"""maturin's build backend, with the `gpuderby` program added to the wheel.

maturin packs a module or a program, and the package needs both: its workers are the program, since the simulator
must be in a process from its start. `--config-settings profile=dev` chooses another of Cargo's profiles.
"""

import json
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import maturin

DATA = Path("python/data")


def build_program(profile: str) -> str:
    # With the whole workspace's features, so that the module's build finds the library done.
    command = ["cargo", "build", "--locked", "--workspace", "--bin", "gpuderby", "--profile", profile]
    printed = subprocess.check_output([*command, "--message-format", "json-render-diagnostics"], text=True)
    return str(next(filter(None, (json.loads(line).get("executable") for line in printed.splitlines()))))


def build_wheel(
    wheel_directory: str, config_settings: Mapping[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    profile = (config_settings or {}).get("profile", "release")
    program = build_program(profile)
    try:
        subprocess.run(["install", "-D", "--strip", program, DATA / "scripts/gpuderby"], check=True)
        return str(maturin.build_wheel(wheel_directory, {"build-args": f"--profile {profile}"}, metadata_directory))
    finally:
        shutil.rmtree(DATA, ignore_errors=True)
