"""The notebooks and the manual's examples, executed."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[2]


def execute(name, measure=True):
    """Gives the number of its plots, and all its text."""
    notebook = nbformat.read(ROOT / f"notebooks/{name}.ipynb", 4)
    notebook.cells[1].source += f"\nSTORE, MEASURE = 's.sqlite', {measure}"
    NotebookClient(notebook, timeout=600).execute()
    nbformat.write(notebook, f"{name}.ipynb")
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    text = "".join(it.get("text", "") + it.get("data", {}).get("text/plain", "") for it in outputs)
    assert "Warning" not in text
    return sum("image/png" in it.get("data", {}) for it in outputs), text


def command(line, **environment):
    words = [Path(sys.executable).with_name("gpuderby"), *line.split(), "--store", "s.sqlite"]
    subprocess.run(words, env=os.environ | environment, check=True)


@pytest.mark.parametrize(("name", "least"), [("paths", 6), ("fusion-and-tuning", 3), ("capture", 1)])
def test_a_notebook_makes_its_own_data(name, least):
    plots, text = execute(name)
    assert plots >= least
    assert not re.search("has nothing|wrong|crashed", text)


def test_hosts_are_set_side_by_side():
    command("probe axpy --shape n=10000 --samples 3 --path vulkan,cpu", GPUDERBY_HOST="$far$")
    assert execute("hosts")[0] == 2


@pytest.mark.parametrize("name", ["paths", "fusion-and-tuning", "hosts"])
def test_simulated_time_is_in_no_plot_and_a_notebook_says_how_to_get_what_it_lacks(name):
    export = json.loads((ROOT / "bin/tests/cli/export-1.json").read_text().replace("hardware", "simulated"))
    Path("export.json").write_text(json.dumps(export))
    command("results import export.json")
    plots, text = execute(name, measure=False)
    assert (plots, "Try: " in text) == (0, True)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_manuals_python_runs(python, page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    Path("examples").symlink_to(ROOT / "examples")
    assert blocks
    python("".join(blocks))
