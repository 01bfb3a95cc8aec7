"""What a captured token of a language model costs the host on the direct path, beside RADV."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Iterator
from typing import Any

import smollm
from simulator import fetched
from submission import CHIPS, ROUNDS, mesas, middle, overhead
from table import Row, duration

# Each of our figures, and the most that it may be of RADV's fresh recording.
TARGETS = [("submit_ns", "recorded afresh", 1 / 4), ("resubmit_ns", "replayed", 1 / 20)]


def compared(what: str, ours: float, target: float, theirs: Any) -> Row:
    afresh = theirs["submit_ns"]
    note = f"saves {duration(afresh - ours)}; RADV replays it in {duration(theirs['resubmit_ns'])}"
    return Row(what, f"{theirs['driver']}, recorded afresh", ours / afresh, target, True, None, ours, afresh, note)


def rows() -> Iterator[Row]:
    judges, mesa = fetched("fetch-judges"), mesas()[-1]
    llama = [str(judges / "bin/llama-simple"), "-m", str(smollm.model(judges)), "-n", "4", "Paris"]
    for chip in CHIPS:
        with tempfile.TemporaryDirectory() as folder:
            capture = [os.environ["GPUDERBY_PROGRAM"], "capture", "-o", folder, "--device", f"sim:{chip}", "--"]
            subprocess.run(capture + llama, check=True, capture_output=True, env=os.environ | mesa)
            rounds = [overhead(chip, f"{folder}/job.toml --path direct,vulkan", **mesa) for _ in range(ROUNDS)]
        for figure, how, target in TARGETS:
            what = f"{chip}: a token of SmolLM2-135M, {how}"
            yield middle([compared(what, ours[figure], target, theirs) for ours, theirs in rounds])
