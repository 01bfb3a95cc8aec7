"""Rivals that take turns at the same work, so that a noisy host hits all alike."""

from __future__ import annotations

import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

TURNS = int(os.environ.get("GPUDERBY_BENCH_TURNS", "15"))
TURN_SECONDS = 0.05
# The threads of OpenBLAS and OpenMP spin for up to 0.2 s after a call.
SETTLING_SECONDS = 0.22


class Rival(Protocol):
    def times(self, runs: int) -> list[float]:
        """The nanoseconds of each of some runs."""

    def answer(self) -> Array:
        """What the last run computed."""


class Peer:
    """A call in this process."""

    def __init__(self, call: Callable[[], Any]) -> None:
        self.call = call

    def times(self, runs: int) -> list[float]:
        times: list[float] = []
        for _ in range(runs):
            start = time.perf_counter_ns()
            self.call()
            times.append(time.perf_counter_ns() - start)
        return times

    def answer(self) -> Array:
        result = self.call()
        return np.asarray(result.cpu() if hasattr(result, "cpu") else result)


class Ours:
    """An operation in a process of `contestant.rs`, which says what `way` can be."""

    def __init__(
        self,
        op: str,
        inputs: Mapping[str, Array],
        output: str,
        threads: int,
        way: object = "library",
        **settings: object,
    ) -> None:
        self.folder = tempfile.TemporaryDirectory()
        self.output = Path(self.folder.name, f"{output}.npy")
        files = {name: f"{self.folder.name}/input-{name}.npy" for name in inputs}
        for name, array in inputs.items():
            np.save(files[name], array)
        entry = {
            "op": op,
            "inputs": files,
            "settings": {name: str(value) for name, value in settings.items()},
            "threads": threads,
            "way": way,
        }
        self.process = subprocess.Popen(
            [os.environ["GPUDERBY_CONTESTANT"], json.dumps(entry)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()
        self.folder.cleanup()

    def ask(self, line: object) -> list[float]:
        assert self.process.stdin and self.process.stdout
        print(line, file=self.process.stdin, flush=True)
        reply = self.process.stdout.readline()
        if not reply:
            raise RuntimeError(f"the contestant ended with status {self.process.wait()}")
        return [float(nanoseconds) for nanoseconds in json.loads(reply)]

    def times(self, runs: int) -> list[float]:
        return self.ask(runs)

    def answer(self) -> Array:
        self.ask(self.folder.name)
        return np.asarray(np.load(self.output))

    def peak_memory(self) -> int:
        """In bytes, counted from the last call of this."""
        proc = Path("/proc", str(self.process.pid))
        status = dict(line.split(":", 1) for line in (proc / "status").read_text().splitlines())
        (proc / "clear_refs").write_text("5")
        return 1024 * int(status["VmHWM"].split()[0])


@dataclass
class Timing:
    """A rival's median nanoseconds in each turn."""

    turns: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.turns)

    def over(self, other: Timing) -> tuple[float, float, float]:
        """The quartiles of this time over the other's, turn by turn."""
        ratios = [ours / theirs for ours, theirs in zip(self.turns, other.turns, strict=True)]
        low, middle, high = statistics.quantiles(ratios, n=4, method="inclusive")
        return low, middle, high


def in_turns(rivals: Sequence[Rival], threads: int) -> list[Timing]:
    """Each turn starts with a run that is not counted, as it finds cold caches."""
    runs = [max(1, int(TURN_SECONDS * 1e9 / min(rival.times(2)))) for rival in rivals]
    timings = [Timing([]) for _ in rivals]
    order, shuffler = list(range(len(rivals))), random.Random(0)
    for _ in range(TURNS):
        shuffler.shuffle(order)
        for index in order:
            time.sleep(SETTLING_SECONDS if threads > 1 else 0)
            timings[index].turns.append(statistics.median(rivals[index].times(runs[index] + 1)[1:]))
    return timings


def assert_same(ours: Array, theirs: Array, tolerance: float, what: str) -> None:
    """`tolerance` is relative to the largest magnitude in the answer."""
    expected = theirs.astype(np.float64).reshape(ours.shape)
    error = np.abs(ours - expected).max()
    if not error <= tolerance * np.abs(expected).max():
        raise AssertionError(f"{what}: the answers differ by {error}")


def uniform(*shape: int) -> Array:
    """Seeded values in [-1, 1). Each call gives new ones."""
    return np.asarray(2 * _GENERATOR.random(shape, dtype=np.float32) - 1)


_GENERATOR = np.random.default_rng(0)
