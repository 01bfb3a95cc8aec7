"""A built-in operation's way through the library's runtime, in this process.

A call that is remembered and brief goes straight there. Every other one waits in `patiently`.
"""

import functools
import os
import threading
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import starmap
from typing import Any, NamedTuple, TypedDict

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._arrays import Array, ArrayLike, as_array, packed
from ._errors import InvalidError, Note
from ._program import program
from ._waiting import no_fork, patiently


class Options(TypedDict, total=False):
    """The keywords that every built-in operation takes. They mean what the command line's options do."""

    dtype: DTypeLike
    device: str | int
    paths: str | Sequence[str]
    path: str | Sequence[str]
    threads: int
    fusion: str
    objective: str
    max_time: float
    max_age: float
    store: str | os.PathLike[str]
    label: str
    retry: bool


class Call(NamedTuple):
    """How a call of a built-in operation was answered."""

    path: str
    device_kind: str
    """Only `hardware` is a GPU."""
    checked: bool
    """Whether this very answer was checked, as the first at each size is."""
    variant: str
    probed: str | None
    """Why the paths were raced first, if they were."""


def last_call() -> Call | None:
    """How this thread's last call of a built-in operation was answered."""
    fields = _native.last_call()
    return fields and Call(*fields)


_DEFAULTS: dict[str, Any] = dict.fromkeys(["threads", "max_time", "max_age", "store", "label"]) | {
    "device": "auto",
    "paths": (),
    "fusion": "auto",
    "objective": "time",
    "retry": False,
}
_MOST_SESSIONS = 8
"""Each has a worker for each path."""

_sessions: dict[object, _native.Session] = {}
_sessions_lock = threading.Lock()
_inherited: list[_native.Session] | None = None
"""In the child of a `fork`: the parent's sessions. Dropping one would dismiss the parent's workers."""


def _after_fork() -> None:
    global _inherited, _sessions_lock
    _inherited, _sessions_lock = [*(_inherited or []), *_sessions.values()], threading.Lock()
    _sessions.clear()


os.register_at_fork(after_in_child=_after_fork)


def _key(options: Mapping[str, Any]) -> object:
    return tuple([(name, tuple(value) if type(value) is list else value) for name, value in options.items()])


def _session(options: Mapping[str, Any]) -> _native.Session:
    with suppress(KeyError, TypeError):
        return _sessions[_key(options)]
    if unknown := options.keys() - Options.__annotations__:
        raise InvalidError(f"there is no option `{min(unknown)}`: there are {', '.join(Options.__annotations__)}")
    given = _DEFAULTS | {name: value for name, value in options.items() if value is not None}
    try:
        paths = given.pop("path", given["paths"])
        given |= {"device": str(given["device"]), "paths": paths.split(",") if isinstance(paths, str) else list(paths)}
        with _sessions_lock:
            if (key := _key(options)) not in _sessions:
                _sessions[key] = _native.Session(program(), given, _inherited is not None)
                if len(_sessions) > _MOST_SESSIONS:
                    del _sessions[next(iter(_sessions))]
            return _sessions[key]
    except InvalidError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidError(f"an option does not fit, among {dict(options)}: {error.__cause__ or error}") from None


@dataclass(slots=True)
class _Plan:
    native: _native.Plan
    inputs: list[tuple[int, np.dtype[Any]]]
    """Where each is among those given, and the type that it must have."""
    outputs: list[tuple[tuple[int, ...], np.dtype[Any]]]
    is_as_given: bool
    """Whether the inputs are those given, in their order and types."""


@functools.lru_cache(4096)
def _plan(op: str, names: tuple[str, ...], settings: tuple[str, ...], dtype: str | None, *forms: Any) -> _Plan:
    """`forms` are each input's type and shape in turn. Flat tuples are quicker to look up."""
    kinds, shapes = forms[::2], forms[1::2]
    given = [(name, kind.name, shape) for name, kind, shape in zip(names, kinds, shapes, strict=True)]
    native = _native.Plan(op, given, list(zip(settings[::2], settings[1::2], strict=True)), dtype)
    places = [name.strip().lower() for name in names]
    inputs = [(places.index(name), np.dtype(kind)) for name, kind, _ in native.inputs]
    outputs = [(tuple(shape or [1]), np.dtype(kind)) for _, kind, shape in native.outputs]
    return _Plan(native, inputs, outputs, inputs == list(enumerate(kinds)))


_PLAIN = frozenset(map(np.dtype, ["float32", "float16", "int8"]))


def call(
    op: str,
    names: tuple[str, ...],
    values: Sequence[ArrayLike],
    settings: tuple[str, ...],
    options: Any,
) -> list[Array]:
    """Computes an operation, and gives its outputs. A single number comes as a vector of one.

    `settings` are names and values in turn.
    """
    arrays = list(values)
    forms: tuple[Any, ...] = ()
    for index, array in enumerate(arrays):
        if type(array) is not np.ndarray or array.dtype not in _PLAIN:
            array = arrays[index] = as_array(names[index], array)
        forms += (array.dtype, array.shape)
    dtype = _type_name(options.pop("dtype")) if "dtype" in options else None
    plan = _plan(op, names, settings, dtype, *forms)
    try:
        outputs = list(starmap(np.empty, plan.outputs))
    except MemoryError as error:
        raise InvalidError(f"{op}: {error}") from None
    try:
        session = _sessions[tuple(options.items())]
    except (KeyError, TypeError):
        session = _session(options)
    if not (plan.is_as_given and session.try_run(plan.native, arrays, outputs)):
        inputs = [packed(names[place], arrays[place], kind) for place, kind in plan.inputs]
        if not session.try_run(plan.native, inputs, outputs):
            # Another thread may have stopped the session.
            while not _run_slowly(op, _session(options), plan.native, inputs, outputs):
                pass
    return outputs


def _type_name(dtype: Any) -> str | None:
    return dtype if dtype is None or isinstance(dtype, str) else getattr(dtype, "__name__", str(dtype))


def _run_slowly(
    op: str, session: _native.Session, plan: _native.Plan, inputs: list[Array], outputs: list[Array]
) -> bool:
    def work() -> _native.Answered | None:
        with no_fork():
            return session.run(plan, inputs, outputs)

    def progress() -> tuple[float, str]:
        share, message = session.progress()
        return share, f"{op}: {message or 'computing'}"

    def stop() -> None:
        with _sessions_lock:
            for key in [key for key, known in _sessions.items() if known is session]:
                del _sessions[key]
        session.stop()

    try:
        answered = patiently(work, progress, stop)
    finally:
        for warning in session.take_warnings():
            warnings.warn(warning, Note, stacklevel=4)
    if answered:
        answered.adopt()
    return answered is not None
