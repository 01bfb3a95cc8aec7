"""The store's views as DataFrames, with the oldest row first. `store` is by default the one that the program uses."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from . import _native
from ._tables import data_frame
from ._waiting import no_fork

if TYPE_CHECKING:
    import pandas

Store = str | os.PathLike[str] | None


def view(store: Store, name: str) -> pandas.DataFrame:
    with no_fork():
        return data_frame(dict(_native.view(store and os.path.expanduser(store), name)))


def samples(store: Store = None) -> pandas.DataFrame:
    """A row for each timed run. Look at `device_kind` before you compare times: only `hardware` is a GPU."""
    return view(store, "samples")


def summaries(store: Store = None) -> pandas.DataFrame:
    """A row for each candidate of each race."""
    return view(store, "summaries")


def tuning(store: Store = None) -> pandas.DataFrame:
    """A row for each configuration that `tune` has tried."""
    return view(store, "tuning")


def overheads(store: Store = None) -> pandas.DataFrame:
    """A row for each path that `overhead` has measured with no work."""
    return view(store, "overheads")


def peaks(store: Store = None) -> pandas.DataFrame:
    """A row for each path whose peaks `explain` has measured."""
    return view(store, "peaks")
