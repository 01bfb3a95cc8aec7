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
QUICKLY = "--max-time 0.5"
TUNED = [
    ("512-wide distances", "distances --shape q=1,n=10000,d=512 --set metric=cosine", 1.43),
    ("a batch of 100 by 1,000", "distances --shape q=100,n=1000,d=512 --set metric=cosine", 1.67),
    ("normalize", "normalize --shape n=10000,d=512", 1.43),
    ("quantize", "quantize --shape n=10000,d=512", 1.33),
]

Claim = dict[str, Any]


def claim(what: str, baseline: str, claimed: str, measured: float, holds: bool, on_gpu: bool = True) -> Claim:
    verdict = "needs hardware" if on_gpu and not has_gpu() else "met" if holds else "missed"
    return {
        "claim": what,
        "baseline": baseline,
        "claimed": claimed,
        "measured": measured,
        "on": "host" if not on_gpu else "hardware" if has_gpu() else "software",
        "verdict": verdict,
    }


def tuning() -> Iterator[Claim]:
    def search(work: str) -> Any:
        return gpuderby(f"tune {work} --path vulkan --budget 20 {QUICKLY}")["paths"][0]["search"]

    found = search(GEMM)
    gain = found["speedup_over_1x1x1"]["estimate"]
    yield claim("Work-group sizing", "sgemm in work-groups of 1x1x1", "10 to 50x", gain, gain >= 10)
    gain = found["speedup_over_default"]["estimate"]
    baseline = "sgemm as it is set up before any measurement"
    yield claim("Vendor tuning", baseline, "1.2 to 1.4x", gain, gain >= 1.2)
    for name, work, claimed in TUNED:
        gain = search(work)["speedup_over_default"]["estimate"]
        yield claim(f"Tuning {name}", "the default configuration", f"{claimed}x", gain, gain >= claimed)


def kernel_cache() -> Claim:
    def seconds(cache: str) -> float:
        start = time.perf_counter()
        gpuderby("run map --set 'expr=gelu(a * b + 1)' --shape n=1000 --path vulkan", GPUDERBY_CACHE=cache)
        return time.perf_counter() - start

    warm = f"{SCRATCH.name}/cache"
    seconds(warm)
    gain = statistics.median(seconds("off") / seconds(warm) for _ in range(7))
    baseline = "a whole `run` of a new expression, with no cache"
    return claim("The kernel cache", baseline, "1.1 to 1.3x", gain, gain >= 1.1, on_gpu=False)


def measure() -> list[Claim]:
    paths = gpuderby(f"probe {GEMM} --path vulkan,opengl,opengl-spirv,direct {QUICKLY}")["paths"]
    timed = [it["time_ns"]["median"] for it in paths if it["time_ns"] and it["device_kind"] != "simulated"]
    spread = max(timed) / min(timed)
    share = gpuderby(f"explain {TUNED[1][1]} --path vulkan")["paths"][0]["share_of_peak"]
    verdict = gpuderby(f"probe {TUNED[1][1]} --fusion compare --dtype f32 --path cpu")["fusion"]["verdicts"][0]
    fusing = verdict["over_optimised"]["measured"]["estimate"]
    overlap = submission.savings()["pipelining"]
    return [
        *tuning(),
        kernel_cache(),
        claim("Asynchronous transfers", "one batch at a time", "2 to 5x", overlap, overlap >= 2),
        claim("Utilisation", "100 by 1,000 distances, over the path's peak", "0.6 to 0.9", share, share >= 0.6),
        claim("GPU paths are close", "the worst path's sgemm over the best's", "within 2x", spread, spread <= 2),
        claim(
            "Fusing the similarity graph does not pay on a CPU",
            "100 by 1,000, optimised separate over fused",
            "under 1.2x",
            fusing,
            fusing < 1.2,
            on_gpu=False,
        ),
    ]


def show(claims: list[Claim]) -> str:
    cells = (
        [it["claim"], it["baseline"], it["claimed"], f"{it['measured']:.3g} ({it['on']})", it["verdict"]]
        for it in claims
    )
    return markdown(["Claim", "Baseline", "Claimed", "Measured", "Verdict"], cells)
