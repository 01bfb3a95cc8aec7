"""The built-in operations.

Each takes NumPy arrays, or anything with DLPack or the buffer protocol, and gives new NumPy arrays. It computes in
float16 if every float input is, and otherwise in float32. The first call at about a size races the paths.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Unpack

import numpy as np

from ._arrays import Array, ArrayLike
from ._calls import Options, call

Pair = int | tuple[int, int]


class Matches(NamedTuple):
    """The best rows of a corpus for each query, the best first."""

    scores: Array
    indices: Array


class Quantized(NamedTuple):
    """Vectors as bytes. Row `i` stands for `codes[i] * scales[i]`."""

    codes: Array
    scales: Array


def _given(**inputs: ArrayLike) -> tuple[tuple[str, ...], list[ArrayLike]]:
    names = tuple([name for name, value in inputs.items() if value is not None])
    return names, [inputs[name] for name in names]


def _pair(pair: Pair) -> str:
    return ",".join([str(it) for it in pair]) if isinstance(pair, tuple | list) else str(pair)


def _is_transposed(matrix: ArrayLike) -> bool:
    """Whether its transpose is contiguous, so that it can be read in place as that."""
    return type(matrix) is np.ndarray and matrix.flags.fnc and matrix.ndim == 2


def gemm(
    a: ArrayLike,
    b: ArrayLike,
    c: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    *,
    alpha: float = 1,
    beta: float = 0,
    trans_a: bool = False,
    trans_b: bool = False,
    activation: str = "none",
    **options: Unpack[Options],
) -> Array:
    """`activation(alpha * a @ b + beta * c + bias)`, for `a` [m, k], `b` [k, n], `c` [m, n] and `bias` [n].

    `trans_a` means that `a` is given as [k, m], and `trans_b` that `b` is given as [n, k]. `activation` is `none`,
    `relu`, `gelu`, `sigmoid` or `tanh`.
    """
    if _is_transposed(a):
        a, trans_a = a.T, not trans_a
    if _is_transposed(b):
        b, trans_b = b.T, not trans_b
    settings = (
        "alpha", str(alpha), "beta", str(beta), "activation", str(activation),
        "trans_a", "1" if trans_a else "0", "trans_b", "1" if trans_b else "0",
    )  # fmt: skip
    if c is None and bias is None:
        return call("gemm", ("a", "b"), (a, b), settings, options)[0]
    return call("gemm", *_given(a=a, b=b, c=c, bias=bias), settings, options)[0]


def gemv(
    a: ArrayLike,
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    alpha: float = 1,
    beta: float = 0,
    trans_a: bool = False,
    **options: Unpack[Options],
) -> Array:
    """`alpha * a @ x + beta * y`, for `a` [m, n]. With `trans_a`, it takes the transpose of `a`."""
    if _is_transposed(a):
        a, trans_a = a.T, not trans_a
    settings = ("alpha", str(alpha), "beta", str(beta), "trans_a", "1" if trans_a else "0")
    if y is None:
        return call("gemv", ("a", "x"), (a, x), settings, options)[0]
    return call("gemv", ("a", "x", "y"), (a, x, y), settings, options)[0]


def conv2d(
    x: ArrayLike,
    w: ArrayLike,
    bias: ArrayLike | None = None,
    batch_norm: ArrayLike | None = None,
    *,
    stride: Pair = 1,
    pad: Pair = 0,
    dilation: Pair = 1,
    groups: int = 1,
    epsilon: float = 1e-5,
    activation: str = "none",
    **options: Unpack[Options],
) -> Array:
    """Cross-correlation with zero padding, as in PyTorch, of `x` [n, c, h, w] with `w` [k, c / groups, r, s].

    The bias [k], the batch norm and the activation then apply in that order. The rows of `batch_norm` [4, k] are each
    filter's scale, shift, mean and variance.
    """
    settings = (
        *("stride", _pair(stride), "pad", _pair(pad), "dilation", _pair(dilation)),
        *("groups", str(groups), "activation", str(activation)),
        *(() if batch_norm is None else ("epsilon", str(epsilon))),
    )
    return call("conv2d", *_given(x=x, w=w, bias=bias, batch_norm=batch_norm), settings, options)[0]


def axpy(x: ArrayLike, y: ArrayLike, *, alpha: float = 1, **options: Unpack[Options]) -> Array:
    """`alpha * x + y`, for two vectors."""
    return call("axpy", ("x", "y"), (x, y), ("alpha", str(alpha)), options)[0]


def scal(x: ArrayLike, *, alpha: float = 1, **options: Unpack[Options]) -> Array:
    """`alpha * x`, for a vector."""
    return call("scal", ("x",), (x,), ("alpha", str(alpha)), options)[0]


def dot(x: ArrayLike, y: ArrayLike, **options: Unpack[Options]) -> np.float32:
    """The dot product of two vectors."""
    result: np.float32 = call("dot", ("x", "y"), (x, y), (), options)[0][0]
    return result


def nrm2(x: ArrayLike, **options: Unpack[Options]) -> np.float32:
    """The Euclidean norm of a vector. It overflows or underflows only if the norm itself does."""
    result: np.float32 = call("nrm2", ("x",), (x,), (), options)[0][0]
    return result


def map(expr: str, inputs: Mapping[str, ArrayLike] | None = None, /, **keywords: Any) -> Array:
    """An expression, element by element, as in `map("relu(a + b)", a=a, b=b)`. The inputs broadcast as in NumPy.

    A keyword is an input unless it is one of the `Options`. An input with such a name goes into `inputs`.
    """
    options = {name: keywords.pop(name) for name in keywords.keys() & Options.__annotations__}
    arrays = {**(inputs or {}), **keywords}
    y = call("map", tuple(arrays), list(arrays.values()), ("expr", str(expr)), options)[0]
    return y if y.shape != (1,) or any(np.ndim(it) for it in arrays.values()) else y.reshape(())


def distances(
    queries: ArrayLike,
    corpus: ArrayLike,
    scales: ArrayLike | None = None,
    *,
    metric: str = "cosine",
    normalized: bool = False,
    **options: Unpack[Options],
) -> Array:
    """The scores [q, n] of `queries` [q, d] against `corpus` [n, d]. A single query may be [d].

    `metric` is `cosine`, `dot` or `euclidean`. `normalized` is your promise that every vector has a length of one. A
    corpus of int8 needs the `scales` that `quantize` gave.
    """
    settings = ("metric", str(metric), "normalized", "1" if normalized else "0")
    return call("distances", *_given(queries=queries, corpus=corpus, scales=scales), settings, options)[0]


def search(
    queries: ArrayLike,
    corpus: ArrayLike,
    scales: ArrayLike | None = None,
    *,
    k: int = 10,
    metric: str = "cosine",
    normalized: bool = False,
    **options: Unpack[Options],
) -> Matches:
    """The `k` best rows of the corpus for each query, by the scores of `distances`. Both results are [q, k]."""
    settings = ("k", str(k), "metric", str(metric), "normalized", "1" if normalized else "0")
    return Matches(*call("search", *_given(queries=queries, corpus=corpus, scales=scales), settings, options))


def normalize(x: ArrayLike, **options: Unpack[Options]) -> Array:
    """Each row of `x` [n, d] over its length. A row of zeros stays as it is."""
    return call("normalize", ("x",), (x,), (), options)[0]


def quantize(x: ArrayLike, **options: Unpack[Options]) -> Quantized:
    """Each row of `x` [n, d] as int8 with a scale, for `search(queries, *quantize(corpus))`."""
    return Quantized(*call("quantize", ("x",), (x,), (), options))
