"""Whatever holds numbers, as a NumPy array."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import InvalidError, Note

Array = NDArray[Any]
ArrayLike = Any
"""A NumPy array, anything with DLPack or the buffer protocol, or nested lists of numbers."""


def as_array(name: str, value: ArrayLike) -> Array:
    """A view of floats or integers, if there can be one, and otherwise a copy."""
    try:
        array = _view(value)
    except (TypeError, ValueError, RuntimeError, BufferError) as error:
        raise InvalidError(f"{name} is no array in this process's memory: {error}") from error
    if array.dtype.name in ("bool", "bfloat16"):
        return array.astype(np.uint8 if array.dtype.kind == "b" else np.float32)
    if array.dtype.kind not in "fiu" or array.dtype.itemsize > 8:
        raise InvalidError(f"{name} holds {array.dtype}, where floats or integers of up to 64 bits are needed")
    return array


def _view(value: ArrayLike) -> Array:
    if np.ma.is_masked(value):
        raise ValueError("it has masked elements, which need a value: see `filled`")
    if isinstance(value, np.ndarray | np.generic) or not hasattr(value, "__dlpack__"):
        return np.asarray(memoryview(value) if isinstance(value, bytes) else value)
    if hasattr(value, "resolve_neg"):
        # PyTorch exports no tensor that has a gradient, and would drop a sign that it has yet to apply.
        value = value.detach().resolve_neg()
        value = value.float() if str(value.dtype) == "torch.bfloat16" else value
    return np.from_dlpack(value)


def packed(name: str, array: Array, dtype: np.dtype[Any]) -> Array:
    """The elements in row-major order as an aligned vector of a type. It is the array's own memory if that will do."""
    vector = np.require(array, array.dtype.newbyteorder("="), ["C", "A"]).reshape(-1)
    if vector.dtype == dtype:
        return vector
    try:
        lost = _native.losses(vector, vector.dtype.name, dtype.name)
    except InvalidError as error:
        raise InvalidError(f"{name} holds {vector.dtype}, and the work needs {dtype}: {error}") from None
    if lost:
        warnings.warn(f"{name} was converted to {dtype}, and {lost}", Note, stacklevel=5)
    return vector.astype(dtype)
