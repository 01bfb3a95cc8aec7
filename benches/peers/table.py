"""The rows that every part of the benchmark gives, and how they are shown."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass
class Row:
    """A measured ratio. More is better, unless `at_most` makes the target a ceiling."""

    what: str
    peer: str
    ratio: float
    target: float
    at_most: bool = False
    quartiles: tuple[float, float] | None = None
    ours_ns: float | None = None
    peer_ns: float | None = None
    note: str = ""

    @property
    def met(self) -> bool:
        return self.ratio <= self.target if self.at_most else self.ratio >= self.target


def duration(nanoseconds: float | None) -> str:
    if nanoseconds is None:
        return "-"
    for scale, unit in [(1e9, "s"), (1e6, "ms"), (1e3, "us")]:
        if abs(nanoseconds) >= scale * 0.9995:
            return f"{nanoseconds / scale:.3g} {unit}"
    return f"{nanoseconds:.3g} ns"


def markdown(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, *rows]
    widths = [max(len(line[column]) for line in lines) for column in range(len(headings))]
    lines.insert(1, ["-" * width for width in widths])
    padded = (" | ".join(map(str.ljust, line, widths)) for line in lines)
    return "\n".join(f"| {line} |" for line in padded)


def ratios(rows: Iterable[Row]) -> str:
    def cells(row: Row) -> list[str]:
        spread = " ({:.3g} to {:.3g})".format(*row.quartiles) if row.quartiles else ""
        return [
            row.what,
            row.peer,
            duration(row.ours_ns),
            duration(row.peer_ns),
            f"{row.ratio:.3g}{spread}",
            f"{'<=' if row.at_most else '>='} {row.target:g}",
            "met" if row.met else "MISSED",
            row.note,
        ]

    headings = ["Work", "Against", "Ours", "Theirs", "Ratio", "Target", "", "Note"]
    return markdown(headings, map(cells, rows))
