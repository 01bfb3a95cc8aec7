"""gpuderby beside its peers. Run it through scripts/bench."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import claims
import commands
import cpu
import fusion
import growth
import kernels
import package
import program
import replay
import scaling
import simulator
import submission
import table
from table import Row


def on_one_thread_and_all(contest: Callable[[int], Iterator[Row]]) -> Iterator[Row]:
    for threads in sorted({1, cpu.ALL_THREADS}):
        yield from contest(threads)


PARTS: dict[str, Callable[[], Iterator[Row]]] = {
    "submission": submission.rows,
    "doorbell": submission.doorbell,
    "fairness": submission.fairness,
    **{contest.__name__: partial(on_one_thread_and_all, contest) for contest in cpu.CONTESTS},
    "scaling": scaling.rows,
    "first": commands.first,
    "remembered": commands.remembered,
    "python": package.rows,
    "growth": growth.rows,
    "counts": kernels.counts,
    "decode": kernels.decode,
    "lavapipe": kernels.lavapipe,
    "simulator": simulator.rows,
    "token": replay.rows,
}
# These two download a model, and need micromamba.
USUAL_PARTS = [part for part in PARTS if part not in ("simulator", "token")]


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), "CPU")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    known = [*PARTS, "claims", "fusion"]
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"{', '.join(known)}; by default all but the last four"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(known):
        parser.error(f"no part is called {min(unknown)}: there are {', '.join(known)}")

    results: dict[str, Any] = {"schema": 1, "processor": processor(), "threads": cpu.ALL_THREADS}
    print(f"{processor()}, {cpu.ALL_THREADS} threads\n")
    rows: list[Row] = []
    for part in arguments.parts or USUAL_PARTS:
        print(f"Measuring {part}", file=sys.stderr)
        program.forget()
        if part in PARTS:
            rows += PARTS[part]()
        else:
            measure, show = (claims.measure, claims.show) if part == "claims" else (fusion.measure, fusion.show)
            results[part] = measure()
            print(show(results[part]), end="\n\n")
    if rows:
        results["ratios"] = [asdict(row) | {"met": row.met} for row in rows]
        print(table.ratios(rows))
    if "submission" in (arguments.parts or USUAL_PARTS):
        print(f"\n{submission.CAVEAT}")
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
