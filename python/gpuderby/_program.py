"""The `gpuderby` program, which serves as each driver's worker and carries out the commands."""

import functools
import os
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata

from ._errors import FailedError, InvalidError, UnavailableError
from ._waiting import patiently

PROGRESS = "gpuderby-progress "
"""How the program begins a line with a share and a message, if `GPUDERBY_PROGRESS` is set."""
BAD_USAGE = 2


@functools.cache
def program() -> str:
    """The one that was installed with this package. Another on the PATH may be of another version."""
    files = (file for each in metadata.distributions(name="gpuderby") for file in each.files or [])
    places = [str(file.locate()) for file in files if file.name == "gpuderby"]
    # `pip install --target` moves it there, and does not say so.
    places.append(os.path.join(os.path.dirname(os.path.dirname(__file__)), "bin", "gpuderby"))
    for place in places:
        if os.path.isfile(place):
            return os.path.abspath(place)
    raise UnavailableError("the gpuderby program is missing beside this package: install the package again")


@dataclass
class Finished:
    status: int
    output: str
    messages: list[str]
    """The lines of standard error. If it failed, the last says why."""

    def error(self) -> Exception:
        # A mistake in an option is told in a paragraph, before advice for the command line.
        text = "\n".join(self.messages).partition("\nUsage:")[0].partition("\nFor more information")[0]
        if text.startswith("error: "):
            return InvalidError(" ".join(text.removeprefix("error: ").split()))
        why = self.messages[-1] if self.messages and self.status > 0 else f"the program ended with {self.status}"
        return InvalidError(why) if self.status == BAD_USAGE else FailedError(why)


def execute(words: Sequence[str], hidden: str = "") -> Finished:
    """Runs a command to its end. `hidden` is a folder of ours, which means nothing to the user."""
    messages: list[str] = []
    latest = (0.0, words[0])
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as output:
        try:
            child = subprocess.Popen(
                [program(), *words],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.PIPE,
                env=os.environ | {"GPUDERBY_PROGRESS": "1"},
                encoding="utf-8",
                errors="replace",
            )
        except (ValueError, OSError) as error:
            raise InvalidError(f"cannot start `gpuderby {words[0]}`: {error}") from error

        def listen() -> int:
            nonlocal latest
            with child:
                for line in child.stderr or []:
                    line = line.rstrip().replace(hidden, "")
                    if line.startswith(PROGRESS):
                        share, _, message = line.removeprefix(PROGRESS).partition(" ")
                        latest = (float(share), message)
                    elif line:
                        messages.append(line.removeprefix("gpuderby: "))
                        latest = (latest[0], messages[-1])
            return child.returncode

        status = patiently(listen, lambda: latest, child.terminate)
        output.seek(0)
        return Finished(status, output.read().replace(hidden, ""), messages)
