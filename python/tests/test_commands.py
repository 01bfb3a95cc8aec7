"""Jobs, the commands, and how their results show."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpuderby

ROOT = Path(__file__).parents[2]
JOBS = ROOT / "examples/jobs"
SOURCE = """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
layout(push_constant) uniform Params { float alpha; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < x.length()) y[i] = alpha * x[i];
}
"""
X = np.linspace(-1, 1, 100, dtype=np.float32)
SMALL = {"shape": {"n": 100}, "samples": 3}


def scaling(source=SOURCE, **keys):
    return gpuderby.Job(source, threads=100, buffers={"y": 100}, params={"alpha": 2}, **keys)


def test_a_job_comes_from_a_file_or_from_a_string():
    with pytest.warns(gpuderby.Note, match="y is not checked"):
        from_file = gpuderby.run(JOBS / "scale.toml", {"x": X[::-1].astype(">f8")}, {"alpha": 1.5}, path="vulkan")
    assert_allclose(from_file["y"], 1.5 * X[::-1], rtol=1e-6)
    from_string = gpuderby.run(scaling(), {"x": X}, expect={"y": 2 * X}, path="vulkan")
    assert_allclose(from_string["y"], 2 * X)
    assert (list(from_string), from_string.path, from_string.checked_against) == (["y"], "vulkan", "expect")


def test_a_wrong_answer_is_an_error_of_run_and_a_row_of_probe():
    work = {"work": scaling(name="wrong"), "inputs": {"x": X}, "expect": {"y": 3 * X}, "path": "vulkan"}
    with pytest.raises(gpuderby.FailedError, match="vulkan"):
        gpuderby.run(**work)
    race = gpuderby.probe(**work)
    assert (race.selected, race.paths[0].status) == (None, "wrong")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: gpuderby.run(scaling(SOURCE.replace("alpha *", "beta *")), {"x": X}), r"(?<!/)kernel\.comp:8.*beta"),
        (lambda: gpuderby.run(scaling(thread=1), {"x": X}), "thread"),
        (lambda: gpuderby.run(SOURCE), "`Job`"),
        (lambda: gpuderby.run("absent.toml"), "absent.toml"),
        (lambda: gpuderby.run("gemm", [X]), "dictionary"),
        (lambda: gpuderby.probe("gem"), "gemm"),
        (lambda: gpuderby.probe("axpy", sample=3), "--samples"),
        (lambda: gpuderby.probe("axpy", label="a\0b"), "null"),
        (lambda: gpuderby.check(program="./app --fast"), "list of words"),
        (lambda: gpuderby.check(program=["./absent"]), "absent"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(gpuderby.InvalidError, match=cause):
        call()


def test_a_simulated_race_has_no_winner_and_says_so_wherever_it_shows():
    a = np.ones((8, 8))
    race = gpuderby.probe("gemm", {"a": a, "b": a}, device="sim:gfx1100", paths=["direct", "vulkan"], samples=3)
    rows = race.to_pandas()[["path", "status", "device_kind"]].to_numpy().tolist()
    assert (race.selected, sorted(rows)) == (None, [["direct", "ok", "simulated"], ["vulkan", "ok", "simulated"]])
    assert "not GPU time" in repr(race)
    assert 'class="kind simulated"' in race._repr_html_()


def test_runs_are_compared_and_their_samples_read():
    options = {**SMALL, "device": "software", "paths": ["vulkan", "cpu"], "store": "s.sqlite"}
    before, after = (gpuderby.probe("axpy", label=label, **options) for label in ["-a, b", "=1"])
    assert "<svg" in before._repr_html_()
    assert 'class="kind software"' in before._repr_html_()
    assert sorted(gpuderby.compare(before, after).to_pandas()["path"]) == ["cpu", "vulkan"]
    samples = gpuderby.samples("s.sqlite")
    assert list(samples["label"].unique()) == ["-a, b", "=1"]
    cpu = next(it for it in before.paths if it.path == "cpu")
    assert samples.query("label == '-a, b' and path == 'cpu'")["host_ns"].min() == cpu.time_ns.min


def test_the_other_commands_give_objects_that_show():
    options = {"device": "software", "path": "vulkan", "store": "s.sqlite"}
    tuning = gpuderby.tune("axpy", budget=2, **SMALL, **options)
    assert len(tuning.paths[0].search.trials) == len(gpuderby.tuning("s.sqlite")) == 2
    costs = gpuderby.overhead(samples=1, **options)
    assert gpuderby.overheads("s.sqlite")["submit_ns"].tolist() == [costs.paths[0].submit_ns]
    explanation = gpuderby.explain("axpy", **SMALL, **options | {"path": "cpu"})
    assert gpuderby.peaks("s.sqlite")["gflops"].tolist() == [explanation.paths[0].peaks.gflops]
    for result, kind in [(tuning, "software"), (costs, "software"), (explanation, "host")]:
        assert result.to_pandas()["device_kind"].tolist() == [kind]
        assert kind in repr(result)
        assert f'class="kind {kind}"' in result._repr_html_()


def test_check_finds_a_race():
    assert gpuderby.check(JOBS / "smooth.toml")
    found = gpuderby.check(JOBS / "smooth.toml", parameters={"BARRIER": 0})
    assert not found
    assert found.to_pandas()["rule"].tolist() == ["shared-race"]


def test_a_users_words_stay_text():
    name = "<img src=x> $(id) \x1b[2J"
    job = scaling(SOURCE.replace("if (i < x.length())", ""), name=name)
    race = gpuderby.probe(scaling(), {"x": X}, path="vulkan", samples=3, label=name)
    for result in [gpuderby.check(job, {"x": X}), race, gpuderby.compare(name, name)]:
        assert "<img" not in result._repr_html_()
        assert "\x1b" not in repr(result)
    assert name in set(gpuderby.summaries()["label"])


def test_the_installed_command_checks_and_captures_a_vulkan_program():
    steps = ROOT / "bin/tests/cli/check"
    subprocess.run(["cc", steps / "vulkan.c", "-lvulkan", "-o", "program"], check=True)
    subprocess.run(["glslangValidator", "--quiet", "-V", steps / "steps.comp", "-o", "steps.spv"], check=True)
    command = [Path(sys.executable).with_name("gpuderby"), "check", "--json", "--", "./program", "steps.spv", "1"]
    assert json.loads(subprocess.check_output(command))["verdict"] == "clean"
    assert gpuderby.check(program=["./program", "steps.spv", "1", "no-barrier"]).verdict == "findings"
    job = gpuderby.capture(["./program", "steps.spv", "0"], "captured", device="software")
    assert gpuderby.run(job, device="software", path="vulkan").checked_against == "expect"


def test_pandas_is_optional(python):
    printed = python("""
import sys
sys.modules["pandas"] = sys.modules["matplotlib"] = sys.modules["IPython"] = None
import gpuderby
race = gpuderby.probe("axpy", shape={"n": 100}, path="cpu", samples=3)
print(race.selected, "<table" in race._repr_html_())
try:
    race.to_pandas()
except gpuderby.UnavailableError as error:
    print(error)
""")
    assert printed.splitlines() == ["cpu True", "this needs pandas: pip install pandas"]
