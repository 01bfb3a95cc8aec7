"""The `cpu` path at ten times the work: time and memory must grow no faster."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from contest import Ours, in_turns, uniform
from cpu import ALL_THREADS
from table import Row


def search(queries: int, rows: int, length: int) -> Ours:
    return Ours("search", {"queries": uniform(queries, length), "corpus": uniform(rows, length)}, "scores", ALL_THREADS)


# Each makes work that is proportional to its argument, and outgrows the caches already at 1.
WORKS: dict[str, Callable[[int], Ours]] = {
    "sgemm 2048": lambda times: Ours(
        "gemm", {"a": uniform(2048 * times, 2048), "b": uniform(2048, 2048)}, "c", ALL_THREADS
    ),
    "f16 gemv": lambda times: Ours(
        "gemv",
        {"a": uniform(8192 * times, 4096).astype(np.float16), "x": uniform(4096).astype(np.float16)},
        "y",
        ALL_THREADS,
    ),
    "conv2d 3x3": lambda times: Ours(
        "conv2d", {"x": uniform(4 * times, 64, 56, 56), "w": uniform(64, 64, 3, 3)}, "y", ALL_THREADS, pad=1
    ),
    "relu(a + b)": lambda times: Ours(
        "map", {"a": uniform(times << 24), "b": uniform(times << 24)}, "y", ALL_THREADS, expr="relu(a + b)"
    ),
    "one query in 50,000": lambda times: search(1, 50_000 * times, 768),
    "100 queries": lambda times: search(100, 100_000 * times, 512),
}


def rows() -> Iterator[Row]:
    for name, work in WORKS.items():
        with work(1) as small, work(10) as large:
            for each in (small, large):
                # What the first race held is no part of a call.
                each.times(1)
                each.peak_memory()
            before, after = in_turns([small, large], threads=1)
            low, ratio, high = after.over(before)
            what, peer = f"{name}, tenfold", "itself"
            yield Row(f"{what}: time", peer, ratio, 10, True, (low, high), after.median, before.median)
            yield Row(f"{what}: memory", peer, large.peak_memory() / small.peak_memory(), 10, True)
