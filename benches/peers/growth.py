"""How the commands that read the store slow down as it grows."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from program import SCRATCH, gpuderby
from table import Row

SIZES = (1000, 10_000)
COMMANDS = [
    "results list",
    "results compare before after --threshold 1000",
    "results export -o all.json",
    "results export -o all.csv",
    "results import all.json",
    "report -o all.html",
    "run axpy --shape n=100 --path cpu",
]
# Ten times the races, and a fifth more for the caches that they outgrow.
LINEAR = 12
ROUNDS = 3


def filled(race: dict[str, Any], count: int) -> Path:
    """A folder with a store of copies of a race: each size of its work, once before and once after."""
    folder = Path(SCRATCH.name, f"{count} races")
    folder.mkdir(exist_ok=True)
    copies = [
        race
        | {"run_id": f"{it:012x}", "unix_time": race["unix_time"] - count + it}
        | {"label": "after" if it % 2 else "before", "shape": f"n={1000 + it // 2}"}
        for it in range(count)
    ]
    lists = {"races": copies, "tuning": [], "overheads": [], "peaks": []}
    (folder / "all.json").write_text(json.dumps({"schema": 1, "kind": "gpuderby results", **lists}))
    timed("results import all.json", folder)
    return folder


def timed(line: str, folder: Path) -> float:
    command = [os.path.abspath(os.environ["GPUDERBY_PROGRAM"]), *line.split(), "--store", "store.sqlite"]
    start = time.perf_counter_ns()
    subprocess.run(command, cwd=folder, capture_output=True, check=True)
    return time.perf_counter_ns() - start


def rows() -> Iterator[Row]:
    gpuderby("probe axpy --shape n=1000")
    timed("results export -o race.json", Path(SCRATCH.name))
    race = json.loads(Path(SCRATCH.name, "race.json").read_text())["races"][-1]
    samples = sum(len(candidate["samples"]) for candidate in race["candidates"])
    folders = [filled(race, count) for count in SIZES]
    for line in COMMANDS:
        rounds = [[timed(line, folder) for folder in folders] for _ in range(ROUNDS)]
        few, many = map(statistics.median, zip(*rounds, strict=True))
        what, note = f"`{line}` on {SIZES[1]:,} races", f"{samples} samples a race"
        yield Row(what, f"{SIZES[0]:,} races", many / few, LINEAR, True, None, many, few, note)
