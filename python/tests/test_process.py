"""The interpreter outlives interrupts, crashes, threads and forks. Each test has one of its own."""

import pytest

PRELUDE = """
import os, signal, threading, time, warnings
from pathlib import Path
import numpy as np
import gpuderby

x = np.arange(100, dtype=np.float32)

def workers():
    listed = [word for task in Path("/proc/self/task").iterdir() for word in (task / "children").read_text().split()]
    return [int(it) for it in listed if Path("/proc", it, "cmdline").read_bytes()]

def until(holds):
    while not holds():
        time.sleep(0.05)
"""
# Its simulated GPU never answers, so only the interrupt can end these.
ENDLESS = 'device="sim:gfx1100,latency-ms=1,fault=hang", path="direct", store="s.sqlite"'


@pytest.mark.parametrize("call", [f"gpuderby.scal(x, {ENDLESS})", f'gpuderby.probe("scal", dict(x=x), {ENDLESS})'])
def test_an_interrupt_ends_the_work_and_its_processes_and_blames_nobody(python, call):
    printed = python(f"""{PRELUDE}
def interrupt():
    until(workers)
    time.sleep(1)
    os.kill(os.getpid(), signal.SIGINT)

threading.Thread(target=interrupt).start()
try:
    {call}
except KeyboardInterrupt:
    print("interrupted")
until(lambda: not workers())
print(gpuderby.scal(x, alpha=2, device="sim:gfx1100", paths=["direct", "cpu"], store="s.sqlite")[3])
print(*set(gpuderby.summaries("s.sqlite")["status"]))
""")
    assert printed.split() == ["interrupted", "6.0", "ok"]


def test_a_driver_that_crashes_takes_only_its_worker(python):
    printed = python(f"""{PRELUDE}
options = dict(device="software", path="vulkan", store="s.sqlite")
print(gpuderby.scal(x, alpha=2, **options)[3], "libvulkan" in Path("/proc/self/maps").read_text())
for worker in workers():
    os.kill(worker, signal.SIGABRT)
until(lambda: not workers())
try:
    gpuderby.scal(x, alpha=2, **options)
except gpuderby.FailedError:
    pass
print(gpuderby.scal(x, alpha=3, **options)[3])
""")
    assert printed.split() == ["6.0", "False", "9.0"]


def test_threads_get_their_own_answers(python):
    printed = python(f"""{PRELUDE}
from concurrent.futures import ThreadPoolExecutor

def is_right(number):
    path = ["cpu", "vulkan"][number % 2]
    answers = [gpuderby.axpy(x, x, alpha=number + 2, path=path, device="software") for _ in range(20)]
    return all((it == (number + 3) * x).all() for it in answers) and gpuderby.last_call().path == path

print(all(ThreadPoolExecutor(8).map(is_right, range(16))))
""")
    assert printed.split() == ["True"]


def test_other_threads_run_while_a_remembered_call_computes(python):
    printed = python(f"""{PRELUDE}
import sys

a, done = np.ones((256, 256), np.float32), []
gpuderby.gemm(a, a, path="cpu")
# From now on, a thread gets the interpreter only if another lets go of it.
sys.setswitchinterval(1000)
go = threading.Event()
threading.Thread(target=lambda: done.append(go.wait())).start()
go.set()
for _ in range(1000):
    if not done:
        gpuderby.gemm(a, a, path="cpu")
print(done)
""")
    assert printed.split() == ["[True]"]


def test_a_forked_child_computes_and_leaves_its_parent_whole(python):
    printed = python(f"""{PRELUDE}
import multiprocessing

a = np.ones((256, 256), np.float32)

def corner(path):
    size = 256 if path == "cpu" else 16
    return int(gpuderby.gemm(a[:size, :size], a[:size, :size], path=path, device="software")[0, 0])

paths = ["cpu", "vulkan"]
print(*map(corner, paths))
busy = threading.Thread(target=lambda: [corner(path) for path in paths * 20])
busy.start()
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(*pool.map(corner, paths * 2))
busy.join()
print(*map(corner, paths))
""")
    assert printed.split() == ["256", "16"] * 4
