"""A language model's token on the simulator, with every check on, beside the same on lavapipe."""

from __future__ import annotations

import ctypes
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import smollm
from contest import TURNS, Timing
from table import Row

ROOT = Path(__file__).parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).absolute()
CHIPS = ["gfx900", "gfx1030", "gfx1100", "gfx1201"]
# One token, so that no kernel for batches is compiled.
PROMPT = "1"
# Shaders are compiled during these.
WARM_TOKENS = 2


def fetched(script: str) -> Path:
    return Path(subprocess.check_output([ROOT / "scripts" / script], text=True).strip())


class Llama:
    """llama.cpp on one Vulkan driver. Between its turns the process is stopped."""

    def __init__(self, judges: Path, mesa: Path, driver: str, **environment: str) -> None:
        environment |= {
            "LD_LIBRARY_PATH": f"{mesa}/usr/lib/x86_64-linux-gnu",
            "VK_ICD_FILENAMES": f"{mesa}/usr/share/vulkan/icd.d/{driver}_icd.json",
            "GGML_VK_VISIBLE_DEVICES": "0",
        }
        tokens = str(WARM_TOKENS + TURNS + 1)
        self.log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [judges / "bin/llama-simple", "-m", smollm.model(judges), "-n", tokens, PROMPT],
            stdout=subprocess.PIPE,
            stderr=self.log,
            env=os.environ | environment,
        )
        self.clock = ctypes.c_int()
        ctypes.CDLL(None).clock_getcpuclockid(self.process.pid, ctypes.byref(self.clock))
        self.text = b""
        self.timings = [Timing([]) for _ in range(3)]

    def messages(self) -> str:
        self.log.seek(0)
        return self.log.read()

    def clocks(self) -> list[int]:
        """Nanoseconds on the wall clock, in all its threads, and in those but the first."""
        cpu = time.clock_gettime_ns(self.clock.value)
        first = int(Path(f"/proc/{self.process.pid}/schedstat").read_text().split()[0])
        return [time.perf_counter_ns(), cpu, cpu - first]

    def advance(self) -> None:
        """Lets it print one more token."""
        assert self.process.stdout
        self.process.send_signal(signal.SIGCONT)
        piece = os.read(self.process.stdout.fileno(), 4096)
        if not piece:
            raise RuntimeError(f"llama.cpp ended early: {self.messages()[-1000:]}")
        self.process.send_signal(signal.SIGSTOP)
        self.text += piece

    def warm_up(self) -> None:
        for _ in range(WARM_TOKENS):
            self.advance()
        if "using device Vulkan0" not in self.messages():
            raise RuntimeError(f"llama.cpp found no Vulkan device: {self.messages()[:1000]}")

    def take_turn(self) -> None:
        before = self.clocks()
        self.advance()
        for timing, start, end in zip(self.timings, before, self.clocks(), strict=True):
            timing.turns.append(end - start)


def rows() -> Iterator[Row]:
    judges, mesa = fetched("fetch-judges"), fetched("fetch-mesa25")
    subprocess.run(["cargo", "build", "--quiet", "--release", "--locked", "-p", "gpuderby-sim"], cwd=ROOT, check=True)
    library = f"{TARGET}/release/libgpuderby_sim.so"
    drivers: dict[str, dict[str, str]] = {"lvp": {}}
    drivers |= {chip: {"LD_PRELOAD": library, "GPUDERBY_SIM": chip} for chip in CHIPS}
    rivals: dict[str, Llama] = {}
    try:
        for name, environment in drivers.items():
            rivals[name] = Llama(judges, mesa, "radeon" if environment else name, **environment)
            rivals[name].warm_up()
        for _ in range(TURNS):
            for rival in rivals.values():
                rival.take_turn()
    finally:
        for rival in rivals.values():
            rival.process.kill()
            rival.process.wait()

    peer = rivals.pop("lvp")
    for chip, ours in rivals.items():
        if ours.text != peer.text or "gpuderby-sim:" in ours.messages():
            raise AssertionError(f"{chip} gave {ours.text!r} for {peer.text!r}: {ours.messages()[-1000:]}")
        wall, cpu, others = zip(ours.timings, peer.timings, strict=True)
        # That thread spins while it waits for lavapipe, but the simulator makes it pause.
        without_spinning = f"{Timing.over(*others)[1]:.3g} without llama.cpp's own thread"
        for clock, (our, their), note in [("wall", wall, ""), ("CPU", cpu, without_spinning)]:
            low, ratio, high = our.over(their)
            what = f"a token of SmolLM2-135M on {chip}, {clock} time"
            yield Row(what, "Mesa 25's lavapipe", ratio, 10, True, (low, high), our.median, their.median, note)
