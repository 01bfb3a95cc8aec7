"""What a submission costs beside RADV and HIP, and whether the Vulkan path is a fair rival."""

from __future__ import annotations

import functools
import json
import os
import platform
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from program import gpuderby
from table import Row, duration

ROOT = Path(__file__).parents[2]
CHIPS = ["gfx1030", "gfx1100"]
ROUNDS = 5
# Each figure of `gpuderby overhead`, and the most that it may be of RADV's.
TARGETS = [
    ("submit_ns", "record, submit and wait", 1 / 4),
    ("resubmit_ns", "resubmit", 1 / 4),
    ("dispatch_ns", "one of 1,000 dependent dispatches", 1 / 4),
    ("cold_start_ns", "cold start", 1 / 10),
    ("rss_bytes", "resident memory", 1 / 10),
]
# What counts as flat. Caches alone make this much difference over four orders of magnitude.
FLAT = 2
CAVEAT = (
    "A null device leaves out the Linux kernel and the GPU, which every path also waits for. "
    "That inflates ratios, so read the time saved."
)


def output_of(*command: str | Path, **environment: str) -> str:
    return subprocess.check_output(command, cwd=ROOT, text=True, env=os.environ | environment)


@functools.cache
def mesas() -> list[dict[str, str]]:
    """The system's RADV and Mesa 25's. Each is the only driver, or its cold start would include the others'."""
    newer = Path(os.environ.get("GPUDERBY_MESA25") or output_of(ROOT / "scripts/fetch-mesa25").strip())
    manifests = "usr/share/vulkan/icd.d"
    return [
        {"VK_ICD_FILENAMES": ":".join(map(str, Path("/", manifests).glob("radeon_icd*.json")))},
        {
            "VK_ICD_FILENAMES": str(newer / manifests / "radeon_icd.json"),
            "LD_LIBRARY_PATH": str(newer / f"usr/lib/{platform.machine()}-linux-gnu"),
        },
    ]


def overhead(chip: str, options: str, **environment: str) -> list[Any]:
    paths: list[Any] = gpuderby(f"overhead --device sim:{chip},null {options}", **environment)["paths"]
    if absent := [it["reason"] for it in paths if it["status"] != "ok"]:
        raise RuntimeError(absent[0])
    return paths


def compared(what: str, figure: str, target: float, ours: Any, theirs: Any) -> Row:
    row = Row(what, theirs["driver"], ours[figure] / theirs[figure], target, at_most=True)
    if figure == "rss_bytes":
        row.note = f"{ours[figure] / 2**20:.2f} MiB against {theirs[figure] / 2**20:.1f}"
        return row
    row.ours_ns, row.peer_ns = ours[figure], theirs[figure]
    row.note = f"saves {duration(theirs[figure] - ours[figure])}"
    if (name := figure.removesuffix("_ns")) in ours["simulator_ns"]:
        own, other = (duration(it["simulator_ns"][name]) for it in (ours, theirs))
        row.note += f"; the simulator is {own} of ours and {other} of theirs"
    return row


def middle(rounds: list[Row]) -> Row:
    """The round with the median ratio, and the quartiles of all."""
    ranked = sorted(rounds, key=lambda row: row.ratio)
    row = ranked[len(ranked) // 2]
    row.quartiles = (ranked[len(ranked) // 4].ratio, ranked[-1 - len(ranked) // 4].ratio)
    return row


def spread(what: str, costs: list[float]) -> Row:
    note = ", ".join(map(duration, costs))
    return Row(what, "its cheapest", max(costs) / min(costs), FLAT, True, None, max(costs), min(costs), note)


def flatness(chip: str) -> tuple[Row, Row]:
    [direct] = overhead(chip, "--path direct --scaling")
    # Without what a batch of one costs, which would make small batches dear and hide any growth.
    batches = ((it["dispatches"], it["dispatch_ns"]) for it in direct["scaling"]["batch"])
    further = [(count * each - direct["submit_ns"]) / (count - 1) for count, each in batches]
    by_buffers = [it["submit_ns"] for it in direct["scaling"]["buffers"]]
    return (
        spread(f"{chip}: a further dispatch, 10 to 100,000 a batch", further),
        spread(f"{chip}: a submit, 10 to 10,000 live buffers", by_buffers),
    )


def rows() -> Iterator[Row]:
    for chip in CHIPS:
        rounds = [[overhead(chip, "--path direct,vulkan", **mesa) for mesa in mesas()] for _ in range(ROUNDS)]
        for figure, what, target in TARGETS:
            by_mesa = (
                middle([compared(f"{chip}: {what}", figure, target, *paths) for paths in runs])
                for runs in zip(*rounds, strict=True)
            )
            yield max(by_mesa, key=lambda row: row.ratio)
        ours, theirs = (it["ioctls_per_submit"] for it in rounds[0][0])
        yield Row(f"{chip}: ioctls for a submit and its wait", "-", ours, 1, True, note=f"RADV makes {theirs:g}")
        for runs in zip(*(flatness(chip) for _ in range(ROUNDS)), strict=True):
            yield middle(list(runs))


def doorbell() -> Iterator[Row]:
    """`kfd` beside HIP. A wait would be for the simulator's thread, so none is timed, and that thread mostly sleeps."""
    judges = os.environ.get("GPUDERBY_JUDGES") or output_of(ROOT / "scripts/fetch-judges").strip()
    hip = f"{judges}/rocm/lib/libamdhip64.so.6"
    for chip in CHIPS:
        rounds = [overhead(f"{chip},lazy-doorbells", "--path kfd,hip", GPUDERBY_HIP=hip) for _ in range(ROUNDS)]
        for figure, what in [("submit_ns", "a lone launch"), ("dispatch_ns", "one of 1,000 dependent launches")]:
            name, driver = f"{chip}: {what} on kfd", rounds[0][1]["driver"]
            times = [[path["unwaited"][figure] for path in paths] for paths in rounds]
            yield middle([Row(name, driver, ours / theirs, 1 / 4, True, None, ours, theirs) for ours, theirs in times])


def bench(name: str, **environment: str) -> list[Any]:
    """The rows of one of the benchmarks in Rust."""
    cargo = ["cargo", "bench", "--quiet", "--locked", "--bench", name]
    return [json.loads(line) for line in output_of(*cargo, "--", "--json", **environment).splitlines()]


def fairness() -> Iterator[Row]:
    folder = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "wgpu"
    build = ["cargo", "build", "--quiet", "--release", "--locked", "--manifest-path", "benches/wgpu/Cargo.toml"]
    output_of(*build, "--target-dir", folder)
    found = bench("fairness", GPUDERBY_WGPU_PEER=str(folder / "release/gpuderby-wgpu-peer"))
    # A software driver's own time would hide a slow path.
    found += bench("fairness", GPUDERBY_SIM=f"{CHIPS[-1]},null")
    for it in found:
        ratio, target, at_most = (1 / it["ratio"], 1.3, False) if it["peer"] == "wgpu" else (it["ratio"], 1.15, True)
        ours, theirs = it["ns"]
        yield Row(f"vulkan: {it['what']}", it["peer"], ratio, target, at_most, None, ours, theirs, it["driver"])


def savings() -> dict[str, float]:
    """The time without the cache, the pool and pipelining over the time with each, on the Vulkan path."""
    found = [it for it in bench("memory") if it["path"] == "vulkan" and "simulated" not in it["setting"]]
    return {it["what"]: it["gain"] for it in found}
