"""What is commonly claimed for these techniques, each against a named baseline.

They are reported, and are no targets. A claim about GPUs is neither met nor missed on a software driver.
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Iterator
from typing import Any

import submission
from program import SCRATCH, gpuderby, has_gpu
from table import markdown

GEMM = "gemm --shape m=512,n=512,k=512"
BATCH = "distances --shape q=100,n=1000,d=512"
DISTANCES = "distances --shape q=1,n=10000,d=512"
TUNED = [
    ("512-wide distances", DISTANCES, 1.43),
    ("a batch of 100 by 1,000", BATCH, 1.67),
    ("normalize", "normalize --shape n=10000,d=512", 1.43),
    ("quantize", "quantize --shape n=10000,d=512", 1.33),
]
# A count rather than a time, which on a slow device could leave too few samples for a ratio.
SAMPLING = "--samples 11 --warmup 1 --max-time 120"
BUDGET = 20
# Below this gain, `probe --fusion compare` also says that fusion does not pay.
PAYING_GAIN = 1.2

Claim = dict[str, Any]


def claim(
    what: str, baseline: str, claimed: str, measured: float, holds: bool, kind: str, of_gpus: bool = True
) -> Claim:
    """`kind` is that of the device which was measured. A range holds from its lower end on."""
    verdict = "needs hardware" if of_gpus and kind != "hardware" else "met" if holds else "missed"
    return {
        "claim": what,
        "baseline": baseline,
        "claimed": claimed,
        "measured": measured,
        "device_kind": kind,
        "verdict": verdict,
    }


def tuning() -> Iterator[Claim]:
    def tuned(work: str) -> Any:
        [path] = gpuderby(f"tune {work} --path vulkan --budget {BUDGET} {SAMPLING}")["paths"]
        return path

    def over_default(what: str, path: Any, claimed: str, least: float) -> Claim:
        gain = path["search"]["speedup_over_default"]["estimate"]
        baseline = f"the default, {path['default']['variant']} (tuned: {path['search']['winner']['variant']})"
        return claim(what, baseline, claimed, gain, gain >= least, path["device_kind"])

    path = tuned(GEMM)
    gain = path["search"]["speedup_over_1x1x1"]["estimate"]
    yield claim(
        "Work-group sizing", "sgemm in work-groups of 1x1x1", "10 to 50x", gain, gain >= 10, path["device_kind"]
    )
    yield over_default("Tuning sgemm 512 to the vendor's device", path, "1.2 to 1.4x", 1.2)
    for name, work, claimed in TUNED:
        yield over_default(f"Tuning {name}", tuned(work), f"{claimed}x", claimed)


def utilisation() -> Iterator[Claim]:
    """After tuning, so that these are the tuned kernels. Not of sgemm, by which the peak is measured."""
    for name, work in [("a batch of 100 by 1,000", BATCH), ("512-wide distances", DISTANCES)]:
        [path] = gpuderby(f"explain {work} --path vulkan {SAMPLING}")["paths"]
        share, baseline = path["share_of_peak"], f"our own kernels' peak for {path['bound']}"
        yield claim(f"Utilisation by {name}", baseline, "0.6 to 0.9", share, share >= 0.6, path["device_kind"])


def closeness() -> Claim:
    paths = gpuderby(f"probe {GEMM} --path vulkan,opengl,opengl-spirv,direct --no-early-stop {SAMPLING}")["paths"]
    timed = [it for it in paths if it["time_ns"] and it["device_kind"] != "simulated"]
    best, *_, worst = sorted(timed, key=lambda it: it["time_ns"]["median"])
    spread = worst["time_ns"]["median"] / best["time_ns"]["median"]
    baseline = f"sgemm 512 on the worst, {worst['path']}, over the best, {best['path']}"
    return claim("GPU paths are close", baseline, "within 2x", spread, spread <= 2, best["device_kind"])


def cache_gain_of_a_whole_run() -> float:
    """Of an expression that is not prebuilt, since the others have little to compile."""
    line = f"run map --set 'expr=gelu(a * b + 1)' --shape n=1000 --fusion on --path vulkan --out y={SCRATCH.name}/y.npy"

    def seconds(cache: str) -> float:
        start = time.perf_counter()
        gpuderby(line, GPUDERBY_CACHE=cache)
        return time.perf_counter() - start

    warm = f"{SCRATCH.name}/cache"
    seconds(warm)
    return statistics.median(seconds("off") / seconds(warm) for _ in range(7))


def savings() -> Iterator[Claim]:
    gains, kind = submission.savings(), "hardware" if has_gpu() else "software"
    # Compiling is the host's work, whatever the device.
    for what, gain in [
        ("loading a kernel", gains["cache"]),
        ("a whole `run` of a new expression", cache_gain_of_a_whole_run()),
    ]:
        yield claim("The kernel cache", f"{what} with no cache", "1.1 to 1.3x", gain, gain >= 1.1, kind, of_gpus=False)
    yield claim("The buffer pool", "fresh buffers for each call", "a gain", gains["pool"], gains["pool"] > 1, kind)
    gain = gains["pipelining"]
    yield claim("Asynchronous transfers", "one batch at a time", "2 to 5x", gain, gain >= 2, kind)


def fusing_on_a_cpu() -> Claim:
    [verdict] = gpuderby(f"probe {BATCH} --fusion compare --dtype f32 --path cpu {SAMPLING}")["fusion"]["verdicts"]
    gain = verdict["over_optimised"]["measured"]["estimate"]
    what, baseline = "Fusing similarity does not pay on a CPU", "100 by 1,000 in optimised separate steps"
    return claim(
        what, baseline, f"under {PAYING_GAIN}x", gain, gain < PAYING_GAIN, verdict["device_kind"], of_gpus=False
    )


def measure() -> list[Claim]:
    # Before tuning, while every path has the same kernel.
    close = closeness()
    return [*tuning(), *utilisation(), close, *savings(), fusing_on_a_cpu()]


def show(claims: list[Claim]) -> str:
    cells = (
        [it["claim"], it["baseline"], it["claimed"], f"{it['measured']:.3g}", it["device_kind"], it["verdict"]]
        for it in claims
    )
    table = markdown(["Claim", "Baseline", "Claimed", "Measured", "On", "Verdict"], cells)
    if any(it["device_kind"] == "software" for it in claims):
        table += "\n\nA figure on `software` is that of a driver which runs on the CPU. It says nothing of a GPU."
    return table
