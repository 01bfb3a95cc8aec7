"""The built-in operations against NumPy, on arrays of every kind."""

import array
import inspect
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import gpuderby

RANDOM = np.random.default_rng(0)


def uniform(*shape):
    return RANDOM.uniform(-1, 1, shape).astype(np.float32)


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def convolved(x, w, bias):
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (0, 0)]), (3, 3), (2, 3))
    return np.einsum("nchwrs,kcrs->nkhw", windows[:, :, ::2, ::2], w) + bias[:, None, None]


CASES = {
    "gemm": (
        [(5, 7), (7, 3), (5, 3), (3,)],
        {"alpha": 2, "beta": 0.5, "activation": "relu"},
        lambda a, b, c, bias: np.maximum(2 * a @ b + 0.5 * c + bias, 0),
    ),
    "gemv": ([(5, 7), (5,), (7,)], {"trans_a": True, "beta": -1}, lambda a, x, y: a.T @ x - y),
    "conv2d": ([(2, 3, 9, 8), (4, 3, 3, 3), (4,)], {"stride": 2, "pad": (1, 0)}, convolved),
    "axpy": ([(33,), (33,)], {"alpha": 3}, lambda x, y: 3 * x + y),
    "scal": ([(33,)], {"alpha": -2}, lambda x: -2 * x),
    "dot": ([(33,), (33,)], {}, np.dot),
    "nrm2": ([(33,)], {}, np.linalg.norm),
    "distances": ([(3, 8), (20, 8)], {}, lambda queries, corpus: unit(queries) @ unit(corpus).T),
    "normalize": ([(6, 8)], {}, unit),
}


def unaligned(values):
    moved = np.frombuffer(bytearray(values.nbytes + 1), values.dtype, offset=1).reshape(values.shape)
    moved[...] = values
    return moved


class Foreign:
    """A tensor of another library, which offers DLPack alone."""

    def __init__(self, values):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__


LAYOUTS = {
    "plain": lambda it: it,
    "fortran": np.asfortranarray,
    "strided": lambda it: np.repeat(it, 2, axis=-1)[..., ::2],
    "reversed": lambda it: np.flip(np.flip(it).copy()),
    "big-endian": lambda it: it.astype(">f4"),
    "unaligned": unaligned,
    "read-only": lambda it: np.frombuffer(it.tobytes(), it.dtype).reshape(it.shape),
    "doubles": lambda it: it.astype(np.float64),
    "lists": np.ndarray.tolist,
    "buffer": memoryview,
    "dlpack": lambda it: Foreign(np.asfortranarray(it)),
}


@pytest.mark.parametrize("op", CASES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_numpys_answer_and_no_input_changes(op, layout):
    shapes, parameters, reference = CASES[op]
    arrays = [uniform(*shape) for shape in shapes]
    originals = [it.copy() for it in arrays]
    expected = reference(*(it.astype(np.float64) for it in arrays))
    # The second call is remembered, and takes another way.
    for _ in range(2):
        answer = getattr(gpuderby, op)(*map(LAYOUTS[layout], arrays), **parameters, path="cpu")
        assert (answer.shape, answer.dtype) == (expected.shape, np.float32)
        assert_allclose(answer, expected, atol=1e-5)
    for given, original in zip(arrays, originals, strict=True):
        assert_array_equal(given, original)


@pytest.mark.parametrize(
    "where", [{"path": "vulkan", "device": "software"}, {"path": "direct", "device": "sim:gfx1100"}]
)
@pytest.mark.parametrize("op", ["gemm", "axpy", "dot"])
def test_a_gpu_path_gives_it_too_and_says_what_computed(op, where):
    shapes, parameters, reference = CASES[op]
    arrays = [uniform(*shape) for shape in shapes]
    expected = reference(*arrays)
    assert_allclose(getattr(gpuderby, op)(*arrays, **parameters, **where), expected, atol=1e-5)
    assert_array_equal(reference(*arrays), expected)
    kind = "software" if where["device"] == "software" else "simulated"
    assert gpuderby.last_call()[:3] == (where["path"], kind, True)


def test_the_first_call_races_and_the_next_remembers():
    x = uniform(100)
    for probed in ["first_run", None]:
        assert_allclose(gpuderby.scal(x, alpha=2, store="s.sqlite"), 2 * x)
        assert gpuderby.last_call().probed == probed
    assert {"cpu", "vulkan"} <= set(gpuderby.summaries("s.sqlite")["path"])


def test_a_batch_norm_follows_a_convolution():
    x, scale, shift, mean, variance = uniform(1, 1, 4, 4), 2, 3, 0.5, 3
    y = gpuderby.conv2d(x, [[[[1]]]], batch_norm=[[scale], [shift], [mean], [variance]], epsilon=1, path="cpu")
    assert_allclose(y, scale * (x - mean) / np.sqrt(variance + 1) + shift, atol=1e-6)


def test_search_also_takes_what_quantize_gives():
    corpus = uniform(200, 16)
    scores, indices = gpuderby.search(corpus[[7, 90]], corpus, k=3, path="cpu")
    cosines = unit(corpus[[7, 90]]) @ unit(corpus).T
    assert_array_equal(indices, np.argsort(-cosines)[:, :3])
    assert_allclose(scores, -np.sort(-cosines)[:, :3], atol=1e-6)

    codes, scales = gpuderby.quantize(corpus, path="cpu")
    assert codes.dtype == np.int8
    assert_allclose(codes * scales[:, None], corpus, atol=1 / 250)
    assert gpuderby.search(corpus[[7, 90]], codes, scales, k=1, path="cpu").indices.tolist() == [[7], [90]]


def test_an_expression_broadcasts_and_may_name_an_input_like_an_option():
    rows, column = uniform(4, 5), uniform(4, 1)
    answer = gpuderby.map("relu(b - label)", {"label": rows}, b=column, path="cpu")
    assert_allclose(answer, np.maximum(column - rows, 0))
    assert gpuderby.map("2 * x", x=3.0, path="cpu").shape == ()


def test_the_type_follows_the_inputs():
    x = np.arange(8)
    for values, dtype in [
        (x.astype(np.float16), np.float16),
        (x.astype(">f2"), np.float16),
        (x.astype(ml_dtypes.bfloat16), np.float32),
        (array.array("h", x), np.float32),
        (bytes(range(8)), np.float32),
    ]:
        answer = gpuderby.scal(values, alpha=2, path="cpu")
        assert (answer.dtype, answer.tolist()) == (dtype, (2 * x).tolist())
    assert gpuderby.scal(x, dtype=np.float16, path="cpu").dtype == np.float16
    with pytest.warns(gpuderby.Note, match="lost integer precision"):
        gpuderby.scal([2**24 + 1], path="cpu")


def test_a_contiguous_array_is_not_copied():
    x, a = uniform(1 << 20), uniform(1024, 1024)
    for call in [lambda: gpuderby.dot(x, x, path="cpu"), lambda: gpuderby.gemv(a.T, a[0], path="cpu")]:
        call()
        tracemalloc.start()
        call()
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert most < x.nbytes / 100


X = np.ones(4, np.float32)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: gpuderby.gemm(np.ones((2, 3)), np.ones((4, 2))), "3"),
        (lambda: gpuderby.dot(X, X[:3]), "3"),
        (lambda: gpuderby.dot(X, X * 1j), "y holds complex"),
        (lambda: gpuderby.dot("abcd", X), "x holds"),
        (lambda: gpuderby.dot(None, X), "x holds object"),
        (lambda: gpuderby.dot([[1], [2, 3]], X), "x is no array"),
        (lambda: gpuderby.dot(np.ma.masked_equal([1, 2], 1), X[:2]), "masked"),
        (lambda: gpuderby.scal([1e300], path="cpu"), "x holds float64"),
        (lambda: gpuderby.scal(X, alpha="two"), "alpha"),
        (lambda: gpuderby.scal(X, path="vulcan"), "vulkan"),
        (lambda: gpuderby.scal(X, device="sim:gfx1"), "gfx1"),
        (lambda: gpuderby.scal(X, thread=2), "no option `thread`"),
        (lambda: gpuderby.scal(X, threads=0), "threads"),
        (lambda: gpuderby.scal(X, max_time=-1), "max_time"),
        (lambda: gpuderby.scal(X, dtype=np.int32), "32"),
        (lambda: gpuderby.map("x +* 2", x=X), r"\*"),
        (lambda: gpuderby.map("x + z", x=X), "z"),
        (lambda: gpuderby.samples("nowhere.sqlite"), "no store at"),
    ],
)
@pytest.mark.filterwarnings("ignore:gpuderby-sim")
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause) as raised:
        call()
    assert isinstance(raised.value, gpuderby.Error)


def test_a_path_that_cannot_open_is_another_kind_of_error():
    with pytest.raises(gpuderby.UnavailableError, match="direct"):
        gpuderby.scal(X, path="direct", device="sim:gfx1100,denied")


def test_every_public_name_is_documented():
    assert [name for name in gpuderby.__all__ if not inspect.getdoc(getattr(gpuderby, name))] == []
