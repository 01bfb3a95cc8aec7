"""Rows as a DataFrame, as HTML and as text."""

from __future__ import annotations

import html
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ._errors import UnavailableError

if TYPE_CHECKING:
    import pandas

Row = dict[str, Any]

CAVEATS = {
    "software": "A GPU driver that runs on the CPU. Its times say nothing of any GPU.",
    "simulated": "A simulator, which checks answers. Its time is not GPU time.",
}


def data_frame(data: Sequence[Row] | Mapping[str, Sequence[Any]]) -> pandas.DataFrame:
    try:
        import pandas
    except ImportError as error:
        raise UnavailableError("this needs pandas: pip install pandas") from error
    return pandas.DataFrame(data)


def flat(fields: Mapping[str, Any], prefix: str = "") -> Row:
    """Nested objects become columns such as `time_ns.median`."""
    row: Row = {}
    for name, value in fields.items():
        row |= flat(value, f"{prefix}{name}.") if isinstance(value, dict) else {f"{prefix}{name}": value}
    return row


def _cell(column: str, value: Any) -> str:
    if isinstance(value, int | float) and "_ns" in column:
        scale, unit = next((it for it in [(1e9, "s"), (1e6, "ms"), (1e3, "us")] if value >= it[0]), (1, "ns"))
        return f"{value / scale:.4g} {unit}"
    if isinstance(value, list):
        return " ".join(map(str, value))
    return "-" if value is None else f"{value:.3g}" if isinstance(value, float) else str(value)


def _cells(rows: Sequence[Row], columns: Sequence[str]) -> tuple[list[str], list[list[str]]]:
    used = [column for column in columns if any(row.get(column) not in (None, []) for row in rows)]
    headings = [re.sub(r"^search\.|_ns|\.(estimate|variant)$", "", column) for column in used]
    return headings, [[_cell(column, row.get(column)) for column in used] for row in rows]


def _caveats(rows: Sequence[Row]) -> list[tuple[str, str]]:
    return [it for it in CAVEATS.items() if any(row.get("device_kind") == it[0] for row in rows)]


def as_text(rows: Sequence[Row], columns: Sequence[str], remarks: Sequence[str]) -> str:
    headings, cells = _cells(rows, columns)
    widths = [max(len(line[index]) for line in [headings, *cells]) for index in range(len(headings))]
    lines = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in [headings, *cells] if headings]
    lines += [*(f"{kind}: {caveat}" for kind, caveat in _caveats(rows)), *remarks]
    return "\n".join("".join(it if it.isprintable() else ascii(it)[1:-1] for it in line) for line in lines)


def as_html(rows: Sequence[Row], columns: Sequence[str], warns: bool) -> str:
    """In the report's style. With `warns`, it begins with what is not a GPU."""

    def badge(kind: str) -> str:
        return '<span class="kind {0}">{0}</span>'.format(html.escape(kind))

    def cell(heading: str, text: str) -> str:
        content = badge(text) if heading == "device_kind" and text != "-" else html.escape(text)
        return f'<td class="words" data-heading="{heading}">{content}</td>'

    headings, cells = _cells(rows, columns)
    caveats = "".join(f"<p>{badge(kind)} {caveat}</p>" for kind, caveat in _caveats(rows) if warns)
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    body = "".join(f"<tr>{''.join(map(cell, headings, line))}</tr>" for line in cells)
    table = f'<figure><table class="rows"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></figure>'
    return (caveats and f'<div class="warning">{caveats}</div>') + (table if headings else "")
