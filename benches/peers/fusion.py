"""`relu(a + b)` six ways."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from contest import Ours, Peer, Rival, assert_same, in_turns, uniform
from cpu import ALL_THREADS, on_threads
from program import has_gpu
from table import duration, markdown

LENGTH = 1 << 24


def measure() -> list[dict[str, Any]]:
    inputs = {"a": uniform(LENGTH), "b": uniform(LENGTH)}
    path = "vulkan" if has_gpu() else "cpu"
    device = "cuda" if torch.cuda.is_available() else "cpu"
    a, b = (torch.from_numpy(array).to(device) for array in inputs.values())

    def separate() -> torch.Tensor:
        total = torch.add(a, b)
        return torch.relu(total)

    def finished(call: Callable[[], torch.Tensor]) -> Peer:
        def wait() -> torch.Tensor:
            result = call()
            torch.cuda.synchronize()
            return result

        return Peer(wait if device == "cuda" else call)

    with ExitStack() as stack:

        def ours(way: object) -> Ours:
            return stack.enter_context(Ours("map", inputs, "y", ALL_THREADS, way, expr="relu(a + b)"))

        stack.enter_context(on_threads(ALL_THREADS))
        ways: list[tuple[str, str, Rival]] = [
            ("Ours, fused", path, ours({"candidate": [path, "on"]})),
            ("Ours, naive separate", path, ours({"candidate": [path, "naive"]})),
            ("Ours, optimised separate", path, ours({"candidate": [path, "off"]})),
            ("PyTorch, separate", device, finished(separate)),
            ("PyTorch, chained", device, finished(lambda: a.add(b).relu_())),
            ("A hand-fused loop, for Thrust", "cpu", ours("hand_fused")),
        ]
        timings = in_turns([rival for _, _, rival in ways], ALL_THREADS)
        fused = ways[0][2].answer()
        for name, _, rival in ways[1:]:
            assert_same(fused, rival.answer(), 0, name)
    return [
        {
            "way": name,
            "on": where,
            "median_ns": timing.median,
            "gb_per_s": 3 * 4 * LENGTH / timing.median,
            "over_fused": timing.over(timings[0])[1],
        }
        for (name, where, _), timing in zip(ways, timings, strict=True)
    ]


def show(rows: list[dict[str, Any]]) -> str:
    cells = (
        [it["way"], it["on"], duration(it["median_ns"]), f"{it['gb_per_s']:.3g}", f"{it['over_fused']:.2f}"]
        for it in rows
    )
    return markdown(["relu(a + b), 2^24", "On", "Median", "GB/s", "Time over fused"], cells)
