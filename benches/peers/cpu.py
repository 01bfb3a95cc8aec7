"""The `cpu` path beside OpenBLAS, PyTorch, NumPy and FAISS, on one thread and on all."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import faiss
import numpy as np
import torch
from contest import Array, Ours, Peer, assert_same, in_turns, uniform
from table import Row
from threadpoolctl import threadpool_info, threadpool_limits

ALL_THREADS = len(os.sched_getaffinity(0))
# Both sides sum in f32, in orders of their own.
F32_TOLERANCE = 2e-5
F16_TOLERANCE = 1e-3


@dataclass
class Against:
    peer: str
    target: float
    call: Callable[[], Any]


@contextmanager
def on_threads(threads: int) -> Iterator[None]:
    torch.set_num_threads(threads)
    faiss.omp_set_num_threads(threads)
    with threadpool_limits(threads), torch.inference_mode():
        yield


def numpy_blas() -> str:
    """The peer must be OpenBLAS. Which kernel it chose matters as much as its version."""
    for pool in threadpool_info():
        if pool["internal_api"] == "openblas" and "numpy" in pool["filepath"]:
            return f"OpenBLAS {pool['version']} ({pool['architecture']})"
    raise RuntimeError("this NumPy does not use the OpenBLAS of its wheel")


def contest(
    what: str,
    ours: Ours,
    threads: int,
    peers: list[Against],
    tolerance: float = F32_TOLERANCE,
    comparable: Callable[[Array], Array] = np.asarray,
) -> Iterator[Row]:
    """`comparable` turns a peer's answer into the form of ours."""
    rivals = [Peer(against.call) for against in peers]
    with ours, on_threads(threads):
        own, *others = in_turns([ours, *rivals], threads)
        for against, rival, timing in zip(peers, rivals, others, strict=True):
            assert_same(ours.answer(), comparable(rival.answer()), tolerance, what)
            low, ratio, high = timing.over(own)
            yield Row(
                f"{what}, {threads} thread{'s' * (threads > 1)}",
                against.peer,
                ratio,
                against.target,
                quartiles=(low, high),
                ours_ns=own.median,
                peer_ns=timing.median,
            )


def sgemm(threads: int) -> Iterator[Row]:
    def at(size: int) -> Iterator[Row]:
        a, b, c = (uniform(size, size) for _ in range(3))
        peer = Against(numpy_blas(), 1, lambda: np.matmul(a, b, out=c))
        return contest(f"sgemm {size}", Ours("gemm", {"a": a, "b": b}, "c", threads), threads, [peer])

    for size in (512, 1024, 2048):
        yield from at(size)


def skinny(threads: int) -> Iterator[Row]:
    def of(rows: int, trans_b: bool) -> Iterator[Row]:
        a, b, c = uniform(rows, 4096), uniform(4096, 4096), uniform(rows, 4096)
        peer = Against(numpy_blas(), 1, lambda: np.matmul(a, b.T if trans_b else b, out=c))
        ours = Ours("gemm", {"a": a, "b": b}, "c", threads, trans_b=trans_b)
        return contest(f"sgemm {rows} by 4096{', b transposed' * trans_b}", ours, threads, [peer])

    for rows, trans_b in [(1, False), (4, False), (16, False), (8, True)]:
        yield from of(rows, trans_b)


def gemv(threads: int) -> Iterator[Row]:
    half = {"a": uniform(16384, 8192).astype(np.float16), "x": uniform(8192).astype(np.float16)}
    a, x, y = half["a"].astype(np.float32), half["x"].astype(np.float32), uniform(16384)
    peer = Against(f"{numpy_blas()}, f32", 1.6, lambda: np.matmul(a, x, out=y))
    ours = Ours("gemv", half, "y", threads)
    return contest("f16 gemv 16384x8192", ours, threads, [peer], F16_TOLERANCE)


def conv2d(threads: int) -> Iterator[Row]:
    def layer(channels: int, side: int, taps: int, stride: int, target: float) -> Iterator[Row]:
        x, w, pad = uniform(4, channels, side, side), uniform(64, channels, taps, taps), taps // 2
        images, filters = torch.from_numpy(x), torch.from_numpy(w)
        peer = Against(
            f"PyTorch {torch.__version__}, NCHW",
            target,
            lambda: torch.conv2d(images, filters, stride=stride, padding=pad),
        )
        ours = Ours("conv2d", {"x": x, "w": w}, "y", threads, stride=stride, pad=pad)
        return contest(f"conv2d {taps}x{taps}, 4 images", ours, threads, [peer])

    yield from layer(3, 224, 7, 2, 1.05)
    yield from layer(64, 56, 3, 1, 1.3)
    yield from layer(256, 56, 1, 1, 1)


def relu(threads: int) -> Iterator[Row]:
    inputs = {"a": uniform(1 << 24), "b": uniform(1 << 24)}
    a, b, y = map(torch.from_numpy, [*inputs.values(), uniform(1 << 24)])
    peers = [
        Against("torch.relu(torch.add(a, b))", 1.5, lambda: torch.relu(torch.add(a, b))),
        Against("PyTorch, preallocated", 1.3, lambda: torch.add(a, b, out=y).relu_()),
    ]
    ours = Ours("map", inputs, "y", threads, expr="relu(a + b)")
    return contest("relu(a + b), 2^24", ours, threads, peers, tolerance=0)


def unit_rows(vectors: Array) -> Array:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def top_ten(scores: Array) -> Array:
    best = scores[np.argpartition(scores, -10)[-10:]]
    return np.sort(best)[::-1]


def one_query(threads: int) -> Iterator[Row]:
    def among(count: int) -> Iterator[Row]:
        def ours(query: Array, corpus: Array, normalized: bool) -> Ours:
            inputs = {"queries": query, "corpus": corpus}
            return Ours("search", inputs, "scores", threads, metric="cosine", k=10, normalized=normalized)

        query, corpus = uniform(1, 768), uniform(count, 768)

        def with_norms() -> Array:
            norms = np.linalg.norm(corpus, axis=1) * np.linalg.norm(query)
            return top_ten(corpus @ query[0] / norms)

        what = f"cosine top-10 in {count:,} of 768"
        peer = Against(f"NumPy {np.__version__} with norms", 4, with_norms)
        yield from contest(what, ours(query, corpus, False), threads, [peer])
        unit_query, unit_corpus = unit_rows(query), unit_rows(corpus)
        peer = Against("NumPy's bare dot product", 1, lambda: unit_corpus @ unit_query[0])
        entry = ours(unit_query, unit_corpus, True)
        yield from contest(f"{what}, normalized", entry, threads, [peer], comparable=top_ten)

    for count in (2000, 5000):
        yield from among(count)


def many_queries(threads: int) -> Iterator[Row]:
    queries, corpus = unit_rows(uniform(100, 512)), unit_rows(uniform(100_000, 512))
    index = faiss.IndexFlatIP(512)
    index.add(corpus)
    usual_threshold = faiss.cvar.distance_compute_blas_threshold

    def search(blas_threshold: int) -> Array:
        faiss.cvar.distance_compute_blas_threshold = blas_threshold
        scores, _ = index.search(queries, 10)
        faiss.cvar.distance_compute_blas_threshold = usual_threshold
        return np.asarray(scores)

    # Left to itself on one thread, recent FAISS does without BLAS for a batch this small.
    name = f"FAISS {faiss.__version__}, flat"
    peers = [
        Against(name, 1, lambda: search(usual_threshold)),
        Against(f"{name}, told to use BLAS", 1, lambda: search(1)),
    ]
    inputs = {"queries": queries, "corpus": corpus}
    ours = Ours("search", inputs, "scores", threads, metric="cosine", k=10, normalized=True)
    return contest("100 queries in 100,000 of 512", ours, threads, peers)


CONTESTS = [sgemm, skinny, gemv, conv2d, relu, one_query, many_queries]
