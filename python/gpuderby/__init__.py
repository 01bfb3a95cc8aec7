"""Runs compute work through every way of reaching a GPU, checks each answer, and uses the fastest.

    c = gpuderby.gemm(a, b)                          # each built-in operation is a function
    y = gpuderby.run("scale.toml", {"x": x})["y"]    # your own kernels
    gpuderby.probe("gemm", {"a": a, "b": b})         # a race, which shows as a table in a notebook
    gpuderby.samples()                               # all that was ever measured

Options are keywords, named as on the command line.
"""

from . import _native
from ._calls import Call, Options, last_call
from ._commands import capture, check, compare, explain, overhead, probe, run, tune
from ._errors import Error, FailedError, InvalidError, Note, UnavailableError
from ._jobs import Job
from ._operations import (
    Matches,
    Quantized,
    axpy,
    conv2d,
    distances,
    dot,
    gemm,
    gemv,
    map,
    normalize,
    nrm2,
    quantize,
    scal,
    search,
)
from ._results import Check, Comparison, Explanation, Overhead, Race, Record, Result, Run, Tuning
from ._views import overheads, peaks, samples, summaries, tuning

__version__ = _native.VERSION
__all__ = [
    "Call", "Check", "Comparison", "Error", "Explanation", "FailedError", "InvalidError", "Job", "Matches", "Note",
    "Options", "Overhead", "Quantized", "Race", "Record", "Result", "Run", "Tuning", "UnavailableError",
    "axpy", "capture", "check", "compare", "conv2d", "distances", "dot", "explain", "gemm", "gemv", "last_call", "map",
    "normalize", "nrm2", "overhead", "overheads", "peaks", "probe", "quantize", "run", "samples", "scal", "search",
    "summaries", "tune", "tuning",
]  # fmt: skip
