"""Whole commands on files, beside a NumPy process that loads, computes and saves."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from contest import assert_same, uniform
from program import SCRATCH, forget
from table import Row

TURNS = 3
CONVOLUTION = """
windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))
out = np.tensordot(windows, w, ((1, 4, 5), (1, 2, 3))).transpose(0, 3, 1, 2)"""
SEARCH = """
cosines = queries @ corpus.T / np.sqrt(np.einsum("nd,nd->n", corpus, corpus)) / np.linalg.norm(queries)
out = -np.sort(np.partition(-cosines, 10)[:, :10])"""


@dataclass
class Case:
    name: str
    op: str
    inputs: dict[str, tuple[int, ...]]
    output: str
    numpy: str
    """Statements that compute `out` from the inputs."""

    def prepare(self) -> tuple[list[str], list[str]]:
        """Writes the inputs, and gives our command and NumPy's."""
        for name, shape in self.inputs.items():
            np.save(f"{SCRATCH.name}/{name}.npy", uniform(*shape))
        ours = [os.path.abspath(os.environ["GPUDERBY_PROGRAM"]), "run", self.op, "--store=store.sqlite"]
        ours += [*(f"--in={name}={name}.npy" for name in self.inputs), f"--out={self.output}=ours.npy"]
        loads = "".join(f"{name} = np.load('{name}.npy')\n" for name in self.inputs)
        return ours, [sys.executable, "-c", f"import numpy as np\n{loads}{self.numpy}\nnp.save('theirs.npy', out)"]

    def check(self) -> None:
        assert_same(np.load(f"{SCRATCH.name}/ours.npy"), np.load(f"{SCRATCH.name}/theirs.npy"), 1e-4, self.name)


def gemm(side: int) -> Case:
    return Case(f"gemm {side}", "gemm", {"a": (side, side), "b": (side, side)}, "c", "out = a @ b")


def search(rows: int) -> Case:
    return Case(f"search in {rows:,} of 512", "search", {"queries": (1, 512), "corpus": (rows, 512)}, "scores", SEARCH)


CONV2D = Case("conv2d of 10 images", "conv2d", {"x": (10, 64, 56, 56), "w": (64, 64, 3, 3)}, "y", CONVOLUTION)
AXPY = Case("axpy of 40 million", "axpy", {"x": (40_000_000,), "y": (40_000_000,)}, "y", "y += x\nout = y")


def proportional_bytes(pid: int) -> int:
    """The memory of a process and of those that it has started, with shared pages counted once."""
    try:
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        children = [it for file in Path(f"/proc/{pid}/task").glob("*/children") for it in file.read_text().split()]
    except OSError:
        return 0
    own = sum(1024 * int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return own + sum(proportional_bytes(int(child)) for child in children)


def peak_bytes(command: list[str]) -> int:
    peak = 0
    with subprocess.Popen(command, cwd=SCRATCH.name, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, proportional_bytes(process.pid))
            time.sleep(0.005)
    return peak


def timed(command: list[str]) -> float:
    start = time.perf_counter_ns()
    subprocess.run(command, cwd=SCRATCH.name, capture_output=True, check=True)
    return time.perf_counter_ns() - start


def in_turns(what: str, commands: tuple[list[str], list[str]], target: float, is_cold: bool) -> Row:
    turns = []
    for _ in range(TURNS):
        if is_cold:
            forget()
        turns.append([timed(command) for command in commands])
    ours, theirs = map(statistics.median, zip(*turns, strict=True))
    return Row(what, "a NumPy process", ours / theirs, target, True, None, ours, theirs)


def first() -> Iterator[Row]:
    for case in [gemm(2048), gemm(4096), CONV2D, search(50_000)]:
        yield in_turns(f"a first run of {case.name}", case.prepare(), 10, is_cold=True)
        case.check()


def remembered() -> Iterator[Row]:
    for case in [gemm(4096), AXPY, search(100_000)]:
        commands = case.prepare()
        timed(commands[0])
        yield in_turns(f"a remembered run of {case.name}", commands, 1.5, is_cold=False)
        case.check()
        ours, theirs = map(peak_bytes, commands)
        yield Row("its memory", "NumPy's", ours / theirs, 1.3, True, note=f"{ours >> 20} MiB against {theirs >> 20}")
