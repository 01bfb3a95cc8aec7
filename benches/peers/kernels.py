"""The GPU kernels, by what can be known without a GPU: the simulator's counts, and lavapipe's times."""

from __future__ import annotations

import shlex
import statistics
from collections import Counter
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from contest import Timing, assert_same, uniform
from program import SCRATCH, gpuderby
from table import Row

# The direct path's code is clang's. Debian 12's RADV does not know gfx1201.
COMPILERS = [
    *(("clang", "direct", chip) for chip in ("gfx900", "gfx1010", "gfx1030", "gfx1100", "gfx1201")),
    *(("RADV", "vulkan", chip) for chip in ("gfx900", "gfx1030", "gfx1100")),
]
PRODUCTS = {
    "sgemm 1024": "gemm --shape m=1024,n=1024,k=1024 --out c=c.npy",
    "conv2d 3x3, 4 images": "conv2d --shape n=4,c=64,h=56,w=56,k=64 --set pad=1 --out y=y.npy",
}
LENGTH, SIDE = 1 << 20, 2048
# Each with the elements that it must move.
STREAMS = {
    "axpy": (f"axpy --shape n={LENGTH} --set alpha=2 --out y=y.npy", 3 * LENGTH),
    "scal": (f"scal --shape n={LENGTH} --set alpha=2 --out x=x.npy", 2 * LENGTH),
    "dot": (f"dot --shape n={LENGTH} --out result=r.npy", 2 * LENGTH),
    "nrm2": (f"nrm2 --shape n={LENGTH} --out result=r.npy", LENGTH),
    "gemv": (f"gemv --shape m={SIDE},n={SIDE} --out y=y.npy", SIDE * (SIDE + 2)),
    "transposed gemv": (f"gemv --shape m={SIDE},n={SIDE} --set trans_a=1 --out y=y.npy", SIDE * (SIDE + 2)),
}
# In the order of `KIND` in decode.comp.
DECODE = ["f16 matrix-vector", "4-bit matrix-vector", "8-bit matrix-vector", "RMS norm", "softmax", "rotary embedding"]
LAVAPIPE = "--path vulkan --device software"
LAVAPIPE_TURNS = 5


def simulated(line: str, path: str, chip: str) -> tuple[Any, list[Counter[str]]]:
    """What a command prints, and the counts of each dispatch that it made."""
    file = Path(SCRATCH.name, "counts")
    file.write_text("")
    printed = gpuderby(f"{line} --path {path} --device sim:{chip}", GPUDERBY_SIM_COUNTS=str(file))
    lines = ([word.split("=") for word in line.split()] for line in file.read_text().splitlines())
    return printed, [Counter({name: int(count) for name, count in words}) for words in lines]


def counted(work: str, path: str, chip: str) -> Counter[str]:
    """What the dispatches of one run did."""
    ran, dispatches = simulated(f"run {work}", path, chip)
    # RADV also copies buffers with shaders of its own.
    own = [it for it in dispatches if path == "direct" or it["multiply_adds"]]
    # The program runs the kernels once more, to check them on made-up data.
    return sum(own[-ran["dispatches"] :], Counter[str]())


def counts() -> Iterator[Row]:
    for (name, work), (compiler, path, chip) in product(PRODUCTS.items(), COMPILERS):
        total = counted(work, path, chip)
        loaded = total["vector_bytes_loaded"]
        note = (
            f"{total['paired_instructions'] / total['vector_instructions']:.0%} dual issue, "
            f"{total['wide_bytes_loaded'] / loaded:.1%} of bytes in 128-bit loads, "
            f"{loaded / total['sector_bytes_loaded']:.0%} of each sector used"
        )
        share = total["multiply_adds"] / total["lane_operations"]
        yield Row(f"multiply-adds of {name}, {compiler} on {chip}", "its vector operations", share, 0.75, note=note)
    for chip in ("gfx1100", "gfx1201"):
        total = counted(f"{PRODUCTS['sgemm 1024']} --dtype f16", "direct", chip)
        matrix = total["matrix_instructions"]
        share = 16**3 * matrix / total["multiply_adds"]
        yield Row(f"matrix multiply-adds of f16 gemm 1024 on {chip}", "all of its multiply-adds", share, 0.95)
        others = (total["vector_instructions"] + total["memory_instructions"] - matrix) / matrix
        note = f"{total['wide_bytes_loaded'] / total['vector_bytes_loaded']:.1%} of bytes in 128-bit loads"
        yield Row("its other lane instructions", "its matrix instructions", others, 2.5, at_most=True, note=note)
    for (name, (work, elements)), (dtype, size) in product(STREAMS.items(), [("f32", 4), ("f16", 2)]):
        total = counted(f"{work} --dtype {dtype}", "direct", "gfx1100")
        ratio = (total["vector_bytes_loaded"] + total["bytes_stored"]) / (elements * size)
        yield Row(f"bytes of {dtype} {name} on gfx1100", "each array once", ratio, 1.05, at_most=True)


def decode() -> Iterator[Row]:
    """The code that the lowering and clang make of a user's shaders, against RADV's, both with bounds checks."""
    job = shlex.quote(str(Path(__file__).with_name("decode.toml")))
    ratios: list[float] = []
    barriers: Counter[str] = Counter()
    for kind, name in enumerate(DECODE):
        instructions, answers = [], []
        for path in ("direct", "vulkan"):
            _, dispatches = simulated(f"probe {job} --set KIND={kind} --samples 1 --out y=y.npy", path, "gfx1100")
            # Copies and fills have no multiply-adds.
            last = [it for it in dispatches if it["multiply_adds"]][-1]
            instructions.append(last["vector_instructions"] + last["memory_instructions"])
            answers.append(np.load(Path(SCRATCH.name, "y.npy")))
            barriers[path] += last["barriers"]
        assert_same(answers[0], answers[1], 1e-4, name)
        ratios.append(instructions[0] / instructions[1])
    mean, note = statistics.geometric_mean(ratios), ", ".join(map("{} {:.2f}".format, DECODE, ratios))
    yield Row("lane instructions of decode kernels on gfx1100", "RADV's", mean, 1.1, at_most=True, note=note)
    more, note = (1 + barriers["direct"]) / (1 + barriers["vulkan"]), "{direct} and {vulkan}".format_map(barriers)
    yield Row("one more than their barriers", "RADV's", more, 1, at_most=True, note=note)


def lavapipe() -> Iterator[Row]:
    a, b = uniform(512, 512), uniform(512, 512)
    for name, array in {"a": a, "b": b}.items():
        np.save(Path(SCRATCH.name, name), array)
    naive = shlex.quote(str(Path(__file__).with_name("naive_sgemm.toml")))
    options = f"--in a=a.npy --in b=b.npy {LAVAPIPE}"
    tuned = gpuderby(f"tune gemm {options} --budget 20")["paths"][0]["search"]["winner"]["variant"]
    ours, theirs = Timing([]), Timing([])
    for _, (work, timing) in product(range(LAVAPIPE_TURNS), [("gemm", ours), (naive, theirs)]):
        found = gpuderby(f"probe {work} {options} --samples 3 --out c=c.npy")["paths"][0]
        assert_same(np.load(Path(SCRATCH.name, "c.npy")), a @ b, 2e-5, work)
        timing.turns.append(found["time_ns"]["median"])
    low, ratio, high = theirs.over(ours)
    what = "tuned sgemm 512 on lavapipe"
    yield Row(what, "a naive shader", ratio, 8, False, (low, high), ours.median, theirs.median, note=tuned)
