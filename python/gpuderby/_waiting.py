"""Waiting for slow work: with a sign of life, open to an interrupt, and with no `fork` in its midst."""

import html
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")

PATIENCE_SECONDS = 1.0
"""Quicker work shows no progress."""
POLL_SECONDS = 0.1


class _Gate:
    """A child of `fork` would inherit the locks that slow work holds, and nobody to release them."""

    def __init__(self) -> None:
        self.changed, self.inside = threading.Condition(), 0

    @contextmanager
    def entered(self) -> Iterator[None]:
        with self.changed:
            self.inside += 1
        try:
            yield
        finally:
            with self.changed:
                self.inside -= 1
                self.changed.notify_all()

    def close(self) -> None:
        self.changed.acquire()
        self.changed.wait_for(lambda: self.inside == 0)


_GATE = _Gate()
os.register_at_fork(
    before=_GATE.close, after_in_parent=lambda: _GATE.changed.release(), after_in_child=lambda: _Gate.__init__(_GATE)
)
no_fork = _GATE.entered


class _Bar:
    """One line that changes: in a notebook's cell, or on a terminal."""

    def __init__(self) -> None:
        ipython = sys.modules.get("IPython")
        self.in_notebook = hasattr(ipython and ipython.get_ipython(), "kernel")
        self.handle: Any = None

    def show(self, share: float, text: str) -> None:
        if self.in_notebook:
            self._display({"text/html": f'<progress value="{share:.3f}"></progress> {html.escape(text)}'})
        elif sys.stderr and sys.stderr.isatty():
            self.handle = sys.stderr
            print(f"\r{share:4.0%} {''.join(filter(str.isprintable, text))[:72]}\x1b[K", end="", file=sys.stderr)

    def clear(self) -> None:
        if self.handle and self.in_notebook:
            self._display({"text/plain": ""})
        elif self.handle:
            print("\r\x1b[K", end="", file=sys.stderr)

    def _display(self, bundle: dict[str, str]) -> None:
        if self.handle:
            self.handle.update(bundle, raw=True)
        else:
            self.handle = sys.modules["IPython"].display.display(bundle, raw=True, display_id=True)


def patiently(work: Callable[[], T], progress: Callable[[], tuple[float, str]], stop: Callable[[], object]) -> T:
    """Does `work` on another thread, since Python runs a signal's handler only between its own statements."""
    outcome: Future[T] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    bar, start = _Bar(), time.monotonic()
    try:
        threading.Thread(target=attempt, name="gpuderby", daemon=True).start()
        while wait([outcome], POLL_SECONDS).not_done:
            if time.monotonic() - start > PATIENCE_SECONDS:
                bar.show(*progress())
    except BaseException:
        stop()
        raise
    finally:
        bar.clear()
    return outcome.result()
