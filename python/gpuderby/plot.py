"""Help for plotting a store, so that each time says what kind of device it is from. It needs matplotlib and pandas."""

from collections.abc import Callable, Iterator

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LogNorm
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from . import _views

COLOURS = {
    "direct": "#d55e00",
    "vulkan": "#0072b2",
    "opengl": "#009e73",
    "opengl-spirv": "#cc79a7",
    "kfd": "#e69f00",
    "hip": "#56b4e9",
    "cpu": "#555555",
}
KINDS = {"hardware": "GPU", "software": "software driver, NOT a GPU", "host": "processor"}
RACE = ["host", "run_id", "unix_time", "workload"]
"""The columns that the rows of one race share."""

# A dollar sign in a label or a host's name is no formula.
plt.rcParams.update({"text.parse_math": False, "axes.titlesize": "medium", "figure.dpi": 90})


def read(store: _views.Store, view: str) -> pd.DataFrame:
    """A view, oldest first, with the columns `way` (path and kind of device) and `work` added."""
    rows = _views.view(store, view)
    # Grouping would drop the rows that have a null in one of these.
    words = ["label", "device", "device_kind", "driver", "variant", "fusion", "reason"]
    for column in rows.columns.intersection(words):
        rows[column] = rows[column].fillna("").astype(str)
    rows["way"] = [
        f"{path} ({KINDS.get(kind, kind or 'no device')})"
        for path, kind in zip(rows["path"], rows["device_kind"], strict=True)
    ]
    if "workload" in rows:
        parts = rows[rows.columns.intersection(["op", "shape", "dtype", "settings", "conditions"])]
        rows["work"] = [" ".join(filter(None, row)) for row in parts.itertuples(index=False)]
        # Work that differs only in what this leaves out, such as its inputs, gets its hash.
        is_shared = rows.groupby("work")["workload"].transform("nunique") > 1
        rows.loc[is_shared, "work"] += " #" + rows.loc[is_shared, "workload"].astype(str).str[:4]
    return rows


def timed(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows whose times mean something: right answers, and not from the simulator."""
    is_real = rows["device_kind"].isin(list(KINDS))
    return rows[is_real & (rows["status"] == "ok")] if "status" in rows else rows[is_real]


def latest(rows: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Of each group, only the newest rows."""
    return rows[rows["unix_time"] == rows.groupby(by)["unix_time"].transform("max")]


def fastest(summaries: pd.DataFrame) -> pd.DataFrame:
    """Each path's best candidate, in the newest race of each piece of work on each host and device."""
    rows = timed(summaries).dropna(subset=["median_ns"])
    by = ["host", "work", "way", "device"]
    return latest(rows[rows["fusion"] != "naive"], by).sort_values("median_ns").drop_duplicates(by)


def groups(rows: pd.DataFrame, by: list[str], hint: str, most: int = 6) -> Iterator[pd.DataFrame]:
    """The newest few groups. If there are none, it prints how to get some."""
    parts = [part for _, part in rows.groupby(by)]
    parts.sort(key=lambda part: -part["unix_time"].max())
    if not parts:
        print(f"The store has nothing for this. Try: {hint}")
    if len(parts) > most:
        print(f"These are the newest {most} of {len(parts)}. Filter the rows to see others.")
    yield from parts[:most]


def figure(title: str, rows: int = 10) -> Axes:
    """Axes with room for this many rows."""
    whole, axes = plt.subplots(figsize=(10, 1.6 + 0.3 * rows), layout="constrained")
    whole.suptitle(title, fontsize="medium", wrap=True)
    axes.grid(alpha=0.25)
    axes.set_axisbelow(True)
    return axes


def label(axis: Axis, words: Callable[[float], str]) -> None:
    """Labels a logarithmic axis, more densely the less it spans."""
    low, high = axis.get_view_interval()
    steps = [1.0] if high > 300 * low else [1.0, 2.0, 5.0] if high > 4 * low else range(1, 10)
    axis.set_major_locator(LogLocator(subs=list(steps)))
    axis.set_major_formatter(lambda value, _: words(value))
    axis.set_minor_formatter(NullFormatter())


def duration(nanoseconds: float) -> str:
    """Such as `1.5 ms`."""
    return EngFormatter(unit="s")(nanoseconds / 1e9)


def times(ratio: float) -> str:
    """Such as `2.5x`."""
    return f"{ratio:.3g}x" if ratio < 100 else f"{ratio:.0f}x"


def style(rows: pd.DataFrame) -> dict[str, str]:
    """How to draw the points of one way. They are filled only for a GPU."""
    first = rows.iloc[0]
    colour = COLOURS.get(first["path"], "black")
    return {
        "label": first["way"],
        "color": colour,
        "marker": "s" if first["device_kind"] == "host" else "o",
        "markerfacecolor": colour if first["device_kind"] == "hardware" else "none",
    }


def heat_map(title: str, ratios: pd.DataFrame, meaning: str) -> Axes:
    """Draws a table of ratios that start at 1."""
    axes = figure(title, len(ratios) + 3)
    cells = ratios.to_numpy(dtype=float)
    # At least 2, or a difference of 1% would fill the whole scale.
    most = max(2.0, float(ratios.max().max()))
    image = axes.imshow(cells, cmap="viridis", norm=LogNorm(1, most), aspect="auto")
    label(plt.colorbar(image, ax=axes, label=meaning).ax.yaxis, times)
    axes.grid(False)
    axes.set_yticks(range(len(ratios)), [str(name) for name in ratios.index])
    is_crowded = len(ratios.columns) > 8
    names = [str(name) for name in ratios.columns]
    axes.set_xticks(range(len(names)), names, rotation=90 if is_crowded else 0)
    for row, ratios_of_row in enumerate([] if is_crowded else cells):
        for column, ratio in enumerate(ratios_of_row):
            if pd.notna(ratio):
                colour = "black" if ratio**2 > most else "white"
                axes.text(column, row, times(ratio), ha="center", va="center", color=colour)
    return axes
