"""Each file in `kernels/` states its own outputs and findings; `kernels/README.md` says how."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import coresync.nki

FILES = sorted((Path(__file__).parent / "kernels").glob("*.py"))


def marked(path, mark):
    return [number for number, line in enumerate(path.read_text().splitlines(), 1) if line.endswith(f"# {mark}")]


def kinds(result, severity):
    return {finding.kind for finding in result.findings if finding.severity == severity}


def check(path):
    case = runpy.run_path(str(path))
    return case, coresync.nki.check(case["kernel"][2])(*case["inputs"]())


def assert_matches(case, outputs):
    expected = case["reference"](*case["inputs"]())
    assert outputs.dtype == expected.dtype
    np.testing.assert_allclose(outputs, expected, rtol=0, atol=case["TOLERANCE"])


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_kernel_gives_its_outputs_verdict_and_lines(path):
    case, result = check(path)
    assert (kinds(result, "error"), kinds(result, "warning")) == (case["ERRORS"], case["WARNINGS"]), str(result)
    assert result.ok == (not case["ERRORS"])
    labels = [label for finding in result.findings if finding.severity == "error" for label in finding.labels]
    assert sorted({label.line for label in labels}) == marked(path, "finding")
    assert all(label.file == str(path) for label in labels)
    if result.ok:
        assert_matches(case, result.outputs)


@pytest.mark.parametrize(
    ("path", "line"), [pytest.param(path, line, id=path.stem) for path in FILES for line in marked(path, "needed")]
)
def test_a_needed_barrier_is_needed(path, line, tmp_path):
    lines = path.read_text().splitlines()
    lines[line - 1] = lines[line - 1].split("nisa.")[0] + "pass"
    without = tmp_path / path.name
    without.write_text("\n".join(lines))
    assert kinds(check(without)[1], "error") == {"race"}


@pytest.mark.parametrize(
    "path", [path for path in FILES if "ON_DEVICE = True" in path.read_text()], ids=lambda p: p.stem
)
def test_a_direct_call_gives_the_same_outputs_on_the_gpu(path):
    case = runpy.run_path(str(path))
    assert_matches(case, case["kernel"][2](*case["inputs"]()))
