"""The ways to launch a kernel, its arguments and results, and its mistakes."""

import dataclasses
import functools
import os
import signal
import subprocess
import sys
import traceback
from pathlib import Path

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest

import coresync.nki

ROOT, EXAMPLE = Path(__file__).parents[3], "examples/python/nki_halves.py"


@nki.jit
def fill_with(x, values):
    nisa.dma_copy(x, nl.full(x.shape, values[nl.program_id(0)], x.dtype))
    return x


@nki.jit
def exponential(x):
    out = nl.ndarray(x.shape, x.dtype, nl.shared_hbm)
    nl.store(out, nl.exp(nl.load(x)))
    return out


def python(*arguments, cwd=ROOT, **variables):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=os.environ | variables, check=False)


def test_simulate_raises_on_an_error_and_leaves_the_arguments_alone():
    x = np.zeros((2, 2), np.float32)
    with pytest.raises(nki.KernelError, match=r"error\[race\]") as raised:
        nki.simulate(fill_with[2])(x, [1, 2])
    assert [finding.kind for finding in raised.value.findings] == ["race"]
    assert not x.any()


def test_simulate_warns_at_the_line_that_called_it():
    with pytest.warns(nki.KernelWarning, match="same-value-race") as caught:
        assert (nki.simulate(fill_with)[2](np.zeros((2, 2), np.float32), [3, 3]) == 3).all()
    assert caught[0].filename == __file__


def test_a_direct_call_is_checked_too():
    with pytest.raises(nki.KernelError, match="race"):
        fill_with[2](np.zeros((2, 2), np.float32), [1, 2])


def test_the_simulators_variable_sends_a_direct_call_to_the_host(monkeypatch):
    x = np.ones((2, 2), np.float32)
    with pytest.raises(nki.NkiValidationError, match=r"`activation`.*nki\.simulate"):
        exponential(x)
    monkeypatch.setenv("NKI_SIMULATOR", "1")
    np.testing.assert_allclose(exponential(x), np.e, rtol=1e-6)


@pytest.mark.parametrize(
    "make",
    [
        lambda x: x,
        lambda x: x.astype(">f4"),
        lambda x: np.asfortranarray(x),
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    ],
)
def test_an_argument_of_any_layout_is_read_and_updated_in_place(make):
    @nki.jit
    def double(x):
        nl.store(x, nl.multiply(nl.load(x), 2))

    x = make(np.arange(6, dtype=np.float32).reshape(2, 3))
    nki.simulate(double)(x)
    assert x.tolist() == [[0, 2, 4], [6, 8, 10]]


def test_a_read_only_argument_is_left_as_it_is():
    x = np.broadcast_to(np.float32(1), (2, 2))
    assert (nki.simulate(fill_with)(x, [5]) == 5).all()
    assert (x == 1).all()


def test_each_core_has_its_own_copy_of_an_object_and_the_same_tensors():
    @dataclasses.dataclass
    class Job(nl.NKIObject):
        tensors: dict
        rows: list

    class Plain:
        calls = 0

    @nki.jit
    def kernel(job, plain, *more, **named):
        job.rows.append(nl.program_id(0))
        plain.calls += 1
        (row,) = job.rows
        nisa.dma_copy(job.tensors["x"][row : row + 1], nl.full((1, 2), plain.calls + row, nl.int32))
        return {"x": more[0], "count": named["count"]}

    x, plain = np.zeros((2, 2), np.int32), Plain()
    job = Job({"x": x}, [])
    outputs = nki.simulate(kernel[2])(job, plain, x, count=3)
    assert (outputs["x"].tolist(), outputs["count"], job.rows, plain.calls) == ([[1, 1], [2, 2]], 3, [], 0)


@pytest.mark.parametrize(
    ("call", "error", "says"),
    [
        (lambda: nki.simulate(exponential)(np.zeros((2, 2))), nki.NkiValidationError, "`x`: float64 is not"),
        (lambda: nki.simulate(exponential)(), TypeError, "'x'"),
        (lambda: exponential[3], nki.NkiValidationError, "1 or 2 cores"),
        (lambda: nl.ndarray((1, 1), nl.float32), nki.NkiValidationError, "only inside a kernel"),
        (lambda: nki.baremetal, AttributeError, "not supported"),
    ],
)
def test_a_wrong_launch_is_refused(call, error, says):
    with pytest.raises(error, match=says):
        call()


def test_a_mistake_ends_its_traceback_on_the_users_line():
    @nki.jit
    def kernel(x):
        tile = nl.ndarray((2, 3 - nl.program_id(0)), nl.float32)
        nisa.dma_copy(tile, x)
        nisa.core_barrier(x, (0, 1))

    with pytest.raises(nki.NkiValidationError) as raised:
        coresync.nki.check(kernel[2])(np.zeros((2, 3), np.float32))
    last = traceback.extract_tb(raised.tb)[-1]
    assert last.line == "nisa.dma_copy(tile, x)"
    assert str(raised.value).startswith(f"{__file__}:{last.lineno}: core 1: `dma_copy`: ")


def test_shared_tensors_that_differ_between_the_cores_are_refused():
    kernel = nki.jit(lambda: nl.ndarray((2, 1 + nl.program_id(0)), nl.float32, nl.shared_hbm))
    with pytest.raises(nki.NkiValidationError, match=r"shape \(2, 2\).*has \(2, 1\)"):
        nki.simulate(kernel[2])()


@pytest.mark.parametrize("failing", [0, 1])
@pytest.mark.parametrize("kind", [ZeroDivisionError, KeyboardInterrupt, SystemExit])
def test_an_exception_on_one_core_unwinds_the_other(failing, kind):
    unwound = []

    @nki.jit
    def kernel(x):
        try:
            nisa.core_barrier(x, (0, 1))
            if nl.program_id(0) == failing:
                raise kind
            nisa.core_barrier(x, (0, 1))
        finally:
            unwound.append(nl.program_id(0))

    with pytest.raises(kind):
        nki.simulate(kernel[2])(np.zeros(1, np.float32))
    assert unwound == [failing, 1 - failing]


def test_an_access_out_of_bounds_is_not_followed_by_a_deadlock():
    @nki.jit
    def kernel(x):
        nl.load(x.ap([[2, 2], [1, 2]], offset=nl.program_id(0)))
        nisa.core_barrier(x, (0, 1))

    result = coresync.nki.check(kernel[2])(np.zeros((2, 2), np.float32))
    assert ([finding.kind for finding in result.findings], result.explored, result.outputs) == (
        ["invalid"],
        False,
        None,
    )


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGINT to send")
def test_ctrl_c_ends_an_endless_loop_on_the_second_core(tmp_path):
    script = tmp_path / "endless.py"
    script.write_text(
        "import signal, nki, nki.language as nl\n"
        # A shell starts its background jobs with SIGINT ignored.
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "def kernel():\n"
        "    if nl.program_id(0):\n"
        "        print(flush=True)\n"
        "        while True: pass\n"
        "nki.simulate(kernel)[2]()\n"
    )
    command = [sys.executable, "-m", "coresync.nki", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        try:
            # The timeout only keeps a hang from holding up the other tests.
            assert "KeyboardInterrupt" in process.communicate(timeout=600)[1]
        finally:
            process.kill()


def test_the_stand_in_is_nki_only_when_asked(tmp_path):
    (tmp_path / "nki.py").write_text("WHOSE = 'vendor'")
    asks = "import coresync.nki, nki; print(nki.WHOSE); coresync.nki.install()"
    finished = python("-c", asks, cwd=tmp_path)
    assert finished.stdout == "vendor\n"
    assert "already imported" in finished.stderr


def test_a_script_gets_its_arguments_and_its_neighbours(tmp_path):
    (tmp_path / "neighbour.py").write_text("import nki.isa as nisa")
    (tmp_path / "main.py").write_text("import sys, neighbour\nprint(__name__, sys.argv[1:])\nsys.exit(7)")
    finished = python("-m", "coresync.nki", tmp_path / "main.py", "--help", "-x")
    assert (finished.returncode, finished.stdout) == (7, "__main__ ['--help', '-x']\n")


def test_the_pytest_plugin_installs_it_before_conftest(tmp_path):
    (tmp_path / "conftest.py").write_text("import nki.language")
    (tmp_path / "test_it.py").write_text("import nki\ndef test_it():\n    assert nki.simulate(lambda: 3)() == 3")
    assert "1 passed" in python("-m", "pytest", "-p", "coresync.nki", cwd=tmp_path).stdout


def test_the_example_runs_on_the_gpu_and_only_that_needs_an_adapter():
    finished = python("-m", "coresync.nki", EXAMPLE)
    assert (finished.returncode, finished.stderr) == (0, "")
    assert f"{EXAMPLE}\n{finished.stdout}```" in (ROOT / "README.md").read_text()
    assert "DeviceError" in python("-m", "coresync.nki", EXAMPLE, WGPU_ADAPTER_NAME="no such adapter").stderr
    assert python("-m", "coresync.nki", EXAMPLE, WGPU_ADAPTER_NAME="no such adapter", NKI_SIMULATOR="1").returncode == 0


def test_a_kernel_for_two_cores_never_runs_on_one_because_it_is_wrapped():
    x = np.zeros((2, 2), np.float32)
    assert not coresync.nki.check(functools.partial(fill_with[2], x))(values=[1, 2]).ok
    with pytest.raises(nki.NkiValidationError, match="launched on one core"):
        coresync.nki.check(lambda x: fill_with[2](x, [1, 2]))(x)


def test_methods_slots_and_defaults_carry_arrays():
    class Layer:
        __slots__ = ("weights",)

        @nki.jit
        def forward(self, bias=np.ones((1, 2), np.float32)):  # noqa: B008
            return nl.add(nl.load(self.weights), nl.load(bias))

    layer = Layer()
    layer.weights = np.array([[3, 4]], np.float32)
    assert nki.simulate(layer.forward)().tolist() == [[4, 5]]


def test_a_generator_is_no_kernel():
    with pytest.raises(TypeError, match="generator"):
        nki.jit(lambda: (yield))


@pytest.mark.parametrize("dtype", [nl.float32, nl.int32])
@pytest.mark.parametrize("mistake", ["private", "names", "order"])
def test_results_of_the_second_core_that_would_be_lost_are_refused(mistake, dtype):
    @nki.jit
    def kernel():
        core = nl.program_id(0)
        if mistake == "order" and core == 0:
            nl.ndarray((2, 2), dtype, nl.shared_hbm)
        buffer, name = nl.hbm if mistake == "private" else nl.shared_hbm, f"out{core}" if mistake == "names" else ""
        out = nl.ndarray((2, 2), dtype, buffer, name)
        nl.store(out[core : core + 1], nl.full((1, 2), 7, dtype))
        return out

    with pytest.raises(nki.NkiValidationError, match="whose results are lost"):
        coresync.nki.check(kernel[2])()


@pytest.mark.parametrize("pattern", [[[2**60, 5], [1, 1]], [[-(2**62), 5], [1, 1]], [[2**100, 5], [1, 1]]])
def test_a_stride_that_overflows_an_address_is_out_of_bounds(pattern):
    result = coresync.nki.check(lambda x: nl.load(x.ap(pattern)))(np.zeros((8, 8), np.float32))
    assert [finding.kind for finding in result.findings] == ["invalid"]


def test_a_file_name_that_is_not_unicode_is_escaped():
    names = {"nl": nl}
    exec(compile("def kernel(x): nl.load(x[1:5])", "bad\udcff.py", "exec"), names)
    (finding,) = coresync.nki.check(names["kernel"])(np.zeros((2, 2), np.float32)).findings
    assert finding.labels[0].file == "bad\\udcff.py"
