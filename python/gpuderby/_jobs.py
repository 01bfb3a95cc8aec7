"""A job whose kernel is a string."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import tomli_w

from ._arrays import ArrayLike, as_array
from ._errors import InvalidError


class Job:
    """GLSL with its launch. It serves wherever a job file's name does.

        double = Job(source, threads=1000, buffers={"y": 1000}, params={"alpha": 2})
        y = run(double, {"x": x})["y"]

    The keywords are a job file's keys, such as `threads` or `groups`, `params`, `constants`, `defines` and `sizes`.
    `buffers` gives each buffer its shape, or a dictionary of its keys. One that is given as an input, or is expected,
    need not be listed. `name` is what results and messages call the job.
    """

    def __init__(
        self, source: str, *, name: str = "kernel", buffers: Mapping[str, Any] | None = None, **keys: Any
    ) -> None:
        if not isinstance(source, str):
            raise InvalidError(f"a job's source is GLSL in a string, not {type(source).__name__}")
        self.source, self.name, self.buffers, self.keys = source, name, dict(buffers or {}), keys

    def __repr__(self) -> str:
        keys = "".join(f", {key}={value!r}" for key, value in self.keys.items())
        return f"Job(<{len(self.source.splitlines())} lines>, name={self.name!r}{keys})"

    def save(self, folder: str | os.PathLike[str], given: Iterable[str] = ()) -> Path:
        """Writes the shader and a job file into a folder, and gives the latter. `given` names further buffers."""
        stem = quote(self.name, safe=" ")
        listed = {name.lower() for name in self.buffers}
        buffers: dict[str, Any] = self.buffers | {name: {} for name in given if name.lower() not in listed}
        document = {"source": f"{stem}.comp"} | {
            key: _listed(value) if key in ("threads", "groups") else value for key, value in self.keys.items()
        }
        document["buffer"] = [_buffer(Path(folder), name, keys) for name, keys in buffers.items()]
        try:
            text = tomli_w.dumps(_plain(document))
            Path(folder, f"{stem}.comp").write_text(self.source, encoding="utf-8")
            Path(folder, f"{stem}.toml").write_text(text, encoding="utf-8")
        except (TypeError, ValueError, OSError) as error:
            raise InvalidError(f"cannot write the job {self.name!r}: {error}") from error
        return Path(folder, f"{stem}.toml")


def save_array(folder: Path, role: str, name: str, value: ArrayLike) -> Path:
    """The file that holds an array, which may be given as one."""
    if isinstance(value, str | os.PathLike):
        return Path(value).absolute()
    file = folder / f"{role}{quote(str(name), safe='')}.npy"
    np.save(file, as_array(name, value))
    return file


def _listed(value: Any) -> Any:
    return value if isinstance(value, Sequence | np.ndarray) and not isinstance(value, str) else [value]


def _buffer(folder: Path, name: str, keys: Any) -> dict[str, Any]:
    table = {"name": name, **(keys if isinstance(keys, Mapping) else {"shape": keys})}
    for key, value in table.items():
        if key == "shape":
            table[key] = _listed(value)
        elif key == "dtype" and not isinstance(value, str):
            table[key] = np.dtype(value).name
        elif key in ("input", "expect") and not isinstance(value, list | int | float):
            file = save_array(folder, f"{key}-", name, value)
            table[key] = file.name if file.parent == folder else str(file)
    return table


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(inner) for key, inner in value.items() if inner is not None}
    if isinstance(value, list | tuple | range):
        return [_plain(inner) for inner in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
