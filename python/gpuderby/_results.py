"""What the commands give back. Their attributes are the fields of the program's JSON."""

from __future__ import annotations

import html
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from . import _native
from ._arrays import Array
from ._tables import Row, as_html, as_text, data_frame, flat
from ._waiting import no_fork

if TYPE_CHECKING:
    import pandas


class Record:
    """A JSON object whose fields are attributes."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields = fields

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._fields:
            raise AttributeError(f"{type(self).__name__} has no field {name!r}")
        return _wrap(name, self._fields[name])

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._fields]

    def __repr__(self) -> str:
        return f"Record({', '.join(f'{name}={value!r}' for name, value in self._fields.items())})"

    def to_dict(self) -> dict[str, Any]:
        """The JSON object itself."""
        return self._fields


def _wrap(name: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_wrap(name, it) for it in value]
    # The keys of these two are the user's own.
    return Record(value) if isinstance(value, dict) and name not in ("shape", "settings") else value


class Result(Record):
    """What a command found. In a notebook it shows as the report does."""

    messages: list[str]
    """The command's notes."""
    store: str | None
    """The store that it used, unless that is the default one."""
    _COLUMNS: ClassVar[list[str]]
    _SHOWS_REPORT: ClassVar[bool] = False
    """Whether the report's figures are shown, if the store has the run."""

    def __init__(self, fields: dict[str, Any], messages: list[str], store: str | None) -> None:
        super().__init__(fields)
        self.messages, self.store = messages, store

    def to_pandas(self) -> pandas.DataFrame:
        """A row for each path, finding or comparison. A nested field becomes a column such as `time_ns.median`."""
        return data_frame(self._rows())

    def _rows(self) -> list[Row]:
        return [flat(path) for path in self._fields["paths"]]

    def _remarks(self) -> list[str]:
        return self.messages

    def _table(self, follows_report: bool) -> str:
        return "" if follows_report else as_html(self._rows(), self._COLUMNS, warns=True)

    def __repr__(self) -> str:
        return as_text(self._rows(), self._COLUMNS, self._remarks())

    def _repr_html_(self) -> str:
        run_id = self._fields.get("run_id") if self._SHOWS_REPORT else None
        with no_fork():
            figures = run_id and _native.figures(self.store, run_id)
        remarks = "".join(f'<p class="aside">{html.escape(line)}</p>' for line in self._remarks())
        body = f"{figures or ''}{self._table(bool(figures))}{remarks}"
        return f'<div class="gpuderby"><style>{_native.style()}</style>{body}</div>'


class Race(Result):
    """What `probe` found. A sweep or a suite has only `run_id` and `results`, a `Race` for each piece of work."""

    run_id: str
    selected: str | None
    """The winning path. A simulated one never wins."""
    paths: list[Record]
    _COLUMNS: ClassVar = ["work", "path", "status", "device_kind", "time_ns.median", "ratio.estimate", "reason"]
    _SHOWS_REPORT = True

    @property
    def results(self) -> list[Race]:
        """Each of its races."""
        parts = self._fields.get("results")
        return [self] if parts is None else [Race(part, [], self.store) for part in parts]

    def _rows(self) -> list[Row]:
        rows = []
        for race in self.results:
            shape = ",".join(f"{letter}={size}" for letter, size in race.shape.items())
            for path in race._fields["paths"]:
                about = {"selected": path["path"] == race.selected, "work": f"{race.op} {race.dtype} {shape}"}
                rows.append(flat({name: it for name, it in path.items() if name != "variants"}) | about)
        return rows


class Run(Result, Mapping[str, Array]):
    """The outputs of `run` by name, and how they were computed."""

    outputs: dict[str, Array]
    path: str
    device_kind: str
    checked_against: str | None
    """`reference`, `expect` or `paths`. With None, the answer is not checked."""
    probed: str | None
    notes: list[str]
    _COLUMNS: ClassVar = ["op", "outputs", "path", "device_kind", "device", "checked_against", "max_error"]
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __getitem__(self, name: str) -> Array:
        return self.outputs[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.outputs)

    def __len__(self) -> int:
        return len(self.outputs)

    def _rows(self) -> list[Row]:
        return [flat(self._fields) | {"outputs": [f"{name}{list(it.shape)}" for name, it in self.items()]}]


class Tuning(Result):
    """What `tune` advises and found on each path."""

    paths: list[Record]
    _COLUMNS: ClassVar = [
        *["path", "status", "device_kind", "default.variant", "search.winner.variant"],
        *["search.speedup_over_default.estimate", "reason"],
    ]
    _SHOWS_REPORT = True

    def _table(self, follows_report: bool) -> str:
        return as_html(self._rows(), self._COLUMNS, warns=not follows_report)


class Explanation(Result):
    """Why each path wins or loses."""

    selected: str | None
    paths: list[Record]
    _COLUMNS: ClassVar = ["path", "status", "device_kind", "counts.lane_instructions", "why", "advice", "reason"]
    _SHOWS_REPORT = True

    def _table(self, follows_report: bool) -> str:
        return as_html(self._rows(), self._COLUMNS, warns=not follows_report)


class Overhead(Result):
    """What a submission costs the host on each path."""

    paths: list[Record]
    device_kind: str
    _COLUMNS: ClassVar = [
        *["path", "status", "device_kind", "submit_ns", "resubmit_ns", "dispatch_ns", "cold_start_ns"],
        *["dispatches", "barriers", "reason"],
    ]
    _SHOWS_REPORT = True

    def _rows(self) -> list[Row]:
        return [row | {"device_kind": self.device_kind} for row in super()._rows()]

    def _remarks(self) -> list[str]:
        return [self.note, *self.messages]


class Check(Result):
    """What the simulator found. It is true only if the work is clean."""

    verdict: str
    """`clean`, `findings` or `incomplete`."""
    findings: list[Record]
    _COLUMNS: ClassVar = ["rule", "source", "count", "message"]

    def __bool__(self) -> bool:
        return self.verdict == "clean"

    def _rows(self) -> list[Row]:
        return [flat(finding) for finding in self._fields["findings"]]

    def _remarks(self) -> list[str]:
        return [*self.notes, *self.incomplete, *self.messages]


class Comparison(Result):
    """One run, label, host or driver against another."""

    comparisons: list[Record]
    _COLUMNS: ClassVar = [
        "op",
        "shape",
        "path",
        "device_kind",
        "verdict",
        "ratio.estimate",
        "ratio.low",
        "ratio.high",
        "reason",
    ]

    def _rows(self) -> list[Row]:
        return [flat(row) for row in self._fields["comparisons"]]
