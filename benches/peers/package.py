"""What the Python package adds to a call of the library."""

from __future__ import annotations

import tracemalloc
from collections.abc import Iterator
from functools import partial

from contest import Ours, Peer, assert_same, in_turns, uniform
from program import SCRATCH
from table import Row, duration

import gpuderby

MOST_ADDED_NS = 5000


def rows() -> Iterator[Row]:
    options: gpuderby.Options = {"path": "cpu", "store": f"{SCRATCH.name}/python.sqlite"}
    vectors, matrices = {"x": uniform(16), "y": uniform(16)}, {"a": uniform(4, 4), "b": uniform(4, 4)}
    for op, inputs, output in [("dot", vectors, "result"), ("gemm", matrices, "c")]:
        python = Peer(partial(getattr(gpuderby, op), *inputs.values(), **options))
        with Ours(op, inputs, output, 1) as rust:
            ours, theirs = in_turns([python, rust], 1)
            assert_same(rust.answer(), python.answer(), 1e-6, op)
        added = ours.median - theirs.median
        note = f"adds {duration(added)}"
        yield Row(
            f"a tiny {op} from Python, less the Rust call",
            "5 us",
            added / MOST_ADDED_NS,
            1,
            True,
            None,
            ours.median,
            theirs.median,
            note,
        )

    x = uniform(1 << 22)
    gpuderby.dot(x, x, **options)
    tracemalloc.start()
    gpuderby.dot(x, x, **options)
    allocated = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield Row("what Python allocates for a dot of 16 MiB", "the array", allocated / x.nbytes, 0.01, at_most=True)
