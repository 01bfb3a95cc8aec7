"""The program's commands. Each runs in a process of its own, which an interrupt ends.

`work` is an operation's name, a job file or a `Job`. `inputs` are arrays, or the names of their files; without them
the data is random. `parameters` are what `--set` takes. Every further keyword is the command's option of that name,
as in `device="sim:gfx1100"`, `paths=["direct", "vulkan"]`, `shape={"n": 4096}` or `no_early_stop=True`. `expect` takes
arrays, as `inputs` does.
"""

import json
import os
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

import numpy as np

from ._arrays import ArrayLike
from ._errors import InvalidError, Note
from ._jobs import Job, save_array
from ._program import BAD_USAGE, execute
from ._results import Check, Comparison, Explanation, Overhead, Race, Result, Run, Tuning

Work = str | os.PathLike[str] | Job
Inputs = Mapping[str, ArrayLike] | None
Parameters = Mapping[str, Any] | None
Program = Sequence[str | os.PathLike[str]]
R = TypeVar("R", bound=Result)


def _text(value: Any, between: str = ",") -> str:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return ",".join(f"{key}={_text(inner, '/')}" for key, inner in value.items())
    if isinstance(value, list | tuple | range):
        return between.join(f"[{_text(it)}]" if isinstance(it, list | tuple) else _text(it) for it in value)
    if isinstance(value, type) and issubclass(value, np.generic):
        return value.__name__
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def _flags(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        flag = "--path" if name == "paths" else f"--{name.replace('_', '-')}"
        if isinstance(value, bool | np.bool_):
            yield from [flag] * bool(value)
        elif value is not None:
            yield f"{flag}={_text(value)}"


def _mapping(what: str, given: Any) -> Mapping[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise InvalidError(f"{what} must be a dictionary by name, not {type(given).__name__}")
    return given or {}


def _describe(folder: Path, work: Work | None, inputs: Inputs, parameters: Parameters, expect: Inputs) -> list[str]:
    inputs, expect = _mapping("inputs", inputs), _mapping("expect", expect)
    if isinstance(work, Job):
        work = work.save(folder, [*inputs, *expect])
    elif not isinstance(work, str | os.PathLike | None) or "\n" in str(work):
        raise InvalidError("the work is an operation's name, a job file or a `Job`, which takes GLSL in a string")
    name = "" if work is None else os.fspath(work)
    return [
        *([] if work is None else [f"./{name}" if name.startswith("-") else name]),
        *(f"--in={key}={save_array(folder, '', key, value)}" for key, value in inputs.items()),
        *(f"--expect={key}={save_array(folder, 'expected ', key, value)}" for key, value in expect.items()),
        *(f"--set={key}={_text(value)}" for key, value in _mapping("parameters", parameters).items()),
    ]


@contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="gpuderby-", ignore_cleanup_errors=True) as folder:
        yield Path(folder).resolve()


def _result(
    kind: type[R], words: list[str], options: Mapping[str, Any], hidden: str = "", last: Sequence[str] = ()
) -> R:
    finished = execute([*words, "--json", *_flags(options), *last], hidden)
    # A wrong path, a finding and a regression are results like any other.
    if finished.status in (BAD_USAGE, *range(-64, 0)) or not finished.output:
        raise finished.error()
    store = options.get("store")
    return kind(json.loads(finished.output), finished.messages, store and os.path.abspath(store))


def _on_work(
    kind: type[R], command: str, work: Work | None, inputs: Inputs, parameters: Parameters, options: dict[str, Any]
) -> R:
    with _scratch() as folder:
        words = _describe(folder, work, inputs, parameters, options.pop("expect", None))
        return _result(kind, [command, *words], options, f"{folder}/")


def probe(work: Work | None = None, inputs: Inputs = None, parameters: Parameters = None, **options: Any) -> Race:
    """Races every path on some work: checks, times, ranks and remembers. With no work, on a short suite.

    A list in `shape` is a sweep, as in `shape={"n": [1000, 10_000]}`.
    """
    return _on_work(Race, "probe", work, inputs, parameters, options)


def run(work: Work, inputs: Inputs = None, parameters: Parameters = None, **options: Any) -> Run:
    """Computes some work once on the remembered path, racing first if it must, and checks the answer.

    The result holds each output by its name. Whatever casts doubt on them is given as a `Note`.
    """
    with _scratch() as folder:
        result = _on_work(Run, "run", work, inputs, parameters, options | {"out_folder": folder})
        result.outputs = {unquote(file.stem): np.load(file) for file in sorted(folder.iterdir())}
    for note in result.notes:
        warnings.warn(note, Note, stacklevel=2)
    return result


def tune(work: Work, inputs: Inputs = None, parameters: Parameters = None, **options: Any) -> Tuning:
    """Tries up to `budget` configurations of the work's kernel on each GPU path. Later runs use each path's best.

    Without a budget, it only advises.
    """
    return _on_work(Tuning, "tune", work, inputs, parameters, options)


def explain(work: Work, inputs: Inputs = None, parameters: Parameters = None, **options: Any) -> Explanation:
    """Says why each path wins or loses at some work, and what to try next."""
    return _on_work(Explanation, "explain", work, inputs, parameters, options)


def overhead(
    work: Work | None = None, inputs: Inputs = None, parameters: Parameters = None, **options: Any
) -> Overhead:
    """Measures what it costs the host to submit some work on each path, or with none, one small dispatch."""
    return _on_work(Overhead, "overhead", work, inputs, parameters, options)


def _program(words: Program) -> list[str]:
    if isinstance(words, str | os.PathLike) or not words:
        raise InvalidError("a program is a list of words, such as ['./app', '--size', '8']")
    return ["--", *map(_text, words)]


def check(
    job: Work | None = None,
    inputs: Inputs = None,
    parameters: Parameters = None,
    *,
    program: Program | None = None,
    **options: Any,
) -> Check:
    """Finds races and other mistakes on the simulator: in a job, or in a `program` that computes on a GPU."""
    if program is None:
        return _on_work(Check, "check", job, inputs, parameters, options)
    if job is not None or inputs or parameters:
        raise InvalidError("check takes a job or a program, not both")
    return _result(Check, ["check"], options, last=_program(program))


def capture(program: Program, folder: str | os.PathLike[str], **options: Any) -> Path:
    """Runs a Vulkan program, records its compute work in a new folder, and gives the job file."""
    finished = execute(["capture", *_flags(options | {"output": folder}), *_program(program)])
    if finished.status != 0:
        raise finished.error()
    return Path(folder, "job.toml")


def compare(base: str | Result, new: str | Result, **options: Any) -> Comparison:
    """Says whether `new` is faster or slower than `base`. Each is a result, or names a run, label, host or driver."""
    sides = [side if isinstance(side, str) else f"run:{side.run_id}" for side in (base, new)]
    stores = (side.store for side in (base, new) if isinstance(side, Result))
    return _result(Comparison, ["results", "compare"], {"store": next(stores, None)} | options, last=["--", *sides])
