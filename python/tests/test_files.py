"""`check` and `run` on each format of file."""

import dataclasses
import json
import os
import pickle
import re
from pathlib import Path
from xml.etree import ElementTree

import ml_dtypes
import numpy as np
import pytest

import coresync

CHECKOUT = Path(__file__).parents[2]
RACE = CHECKOUT / "examples/mailbox-race.sync"
RING = CHECKOUT / "examples/ring-all-reduce.sync"
RING_XML = CHECKOUT / "tests/schedules/ring.xml"
CASES = sorted((CHECKOUT / "tests/cases").glob("*.sync"))


def kinds(result, severity="error"):
    return {finding.kind for finding in result.findings if finding.severity == severity}


@pytest.fixture
def scatter(write):
    """Core `c` writes `cells[targets[c]]`, so the input decides whether there is a race."""
    write(
        "scatter.wgsl",
        """
        @group(0) @binding(0) var<storage, read> targets: array<u32>;
        @group(0) @binding(1) var<storage, read_write> cells: array<f32>;
        override SCALE: f32;

        @compute @workgroup_size(1)
        fn main() {
            cells[targets[core_id()]] = SCALE * f32(core_id());
        }
        """,
    )
    return write(
        "scatter.sync",
        """
        const SCALE = 1.0
        buffer targets u32 4 = iota
        buffer cells f32 4
        kernel scatter.wgsl cores 4
        """,
    )


@pytest.mark.parametrize("command", ["check", "run"])
@pytest.mark.parametrize("case", [case for case in CASES if "kernel" not in case.stem], ids=lambda case: case.stem)
def test_a_case_gives_the_verdict_that_it_states(case, command):
    stated = set(re.search(rf"^# {command}: ([^;\n]*)", case.read_text(), re.MULTILINE)[1].replace(",", " ").split())
    try:
        found = kinds(getattr(coresync, command)(case))
    except coresync.InvalidError as error:
        found = kinds(error)
    if stated == {"any"}:
        assert not found & {"invalid", "device"}
    elif "lost-record" in stated:
        assert found >= stated
    else:
        assert found == stated - {"ok"}


def test_a_finding_has_its_lines_and_shows_them():
    result = coresync.check(RACE)
    assert (result.ok, bool(result), result.explored) == (False, False, True)
    [race] = result.findings
    assert (race.kind, race.severity, race.lines, race.notes) == ("race", "error", [7, 12], [])
    assert race.labels[0] == coresync.Label(file=str(RACE), line=12, column=3, text="`consumer` reads here")
    assert str(race).startswith(f"error[race]: {race.message}\n  --> {RACE}:12:3\n")
    assert "12 |   copy result mailbox" in str(race)
    assert str(race).endswith(f"= help: {race.help}")
    assert str(result) == str(race)


def test_a_clean_result_is_true():
    result = coresync.check(RING)
    assert (bool(result), result.explored, result.findings, str(result)) == (True, True, [], "ok")


def test_a_result_draws_its_pictures():
    result = coresync.check(RACE)
    assert ElementTree.fromstring(result.timeline()).tag.endswith("svg")
    events = json.loads(result.trace())["traceEvents"]
    assert {event["name"] for event in events if event.get("cat") == "finding"} == {"race"}


def test_results_and_errors_cross_to_other_processes(write):
    result = coresync.check(RACE)
    copy = pickle.loads(pickle.dumps(result))
    assert (copy.findings, str(copy), str(copy.findings[0])) == (result.findings, str(result), str(result))
    assert len({*copy.findings, *result.findings}) == 1
    assert dataclasses.asdict(result)["findings"][0]["labels"][0]["line"] == 12
    with pytest.raises(ValueError, match="pickled"):
        copy.timeline()

    with pytest.raises(coresync.InvalidError) as raised:
        coresync.check(write("bad.sync", "thraed a"))
    error = pickle.loads(pickle.dumps(raised.value))
    assert (type(error), str(error), error.findings) == (raised.type, str(raised.value), raised.value.findings)


@pytest.mark.parametrize("spell", [str, os.fsencode, Path])
def test_a_path_may_be_of_any_type_and_script(write, spell):
    path = write("Größe 大.SYNC", RACE.read_text())
    assert coresync.check(spell(path)).findings[0].labels[0].file == str(path)


def test_run_gives_buffers_and_counters():
    options = {"seed": 2**64 - 1, "handoff": "next-dispatch", "workgroups": 1, "deadline": float("inf")}
    result = coresync.run(RING, constants={"N": np.int64(3), "CHUNK": 2}, **options)
    assert (result.ok, result.explored) == (True, True)
    assert list(result.buffers) == ["data0", "inbox0", "data1", "inbox1", "data2", "inbox2"]
    assert result.buffers["data2"].tolist() == [6] * 6
    assert (result.stats.operations, result.stats.workgroups, result.stats.handoff) == (72, 1, "next-dispatch")
    assert [(thread.name, thread.state) for thread in result.threads] == [(f"rank{r}", "finished") for r in range(3)]


@pytest.mark.parametrize(("outputs", "names"), [(["data1"], ["data1"]), ("data1", ["data1"]), ((), [])])
def test_outputs_choose_the_buffers(outputs, names):
    assert list(coresync.run(RING, outputs=outputs).buffers) == names


def test_a_hang_leaves_buffers_and_positions(write):
    result = coresync.run(write("hang.sync", "buffer x i32 2\nthread a notifies 1\nfill x -7\nwait 0\nfill x 1"))
    assert kinds(result) == {"deadlock"}
    assert result.buffers["x"].tolist() == [-7, -7]
    assert result.threads == [coresync.ThreadStatus(name="a", state="waiting", position=1, line=4)]


def test_a_kernel_runs_on_inputs_and_constants(scatter):
    result = coresync.run(scatter, constants={"SCALE": 0.5}, inputs={"targets": [3, 2, 1, 0]})
    assert result.buffers["cells"].tolist() == [1.5, 1, 0.5, 0]


def test_a_kernel_is_checked_on_its_inputs(scatter):
    clean = coresync.check(scatter)
    assert (clean.ok, clean.explored, clean.findings) == (True, True, [])
    [race] = coresync.check(scatter, inputs={"targets": np.array([0, 1, 1, 3], np.uint32)}).findings
    assert (race.kind, race.lines, Path(race.labels[0].file).name) == ("race", [7], "scatter.wgsl")
    with pytest.raises(coresync.InvalidError, match="a kernel has no timeline"):
        clean.timeline()


def test_a_deadline_stops_a_kernel(endless):
    ran = coresync.run(endless, inputs={"go": [0]})
    assert ran.ok
    ran = coresync.run(endless, deadline=1)
    assert (kinds(ran), ran.explored, ran.buffers) == ({"device"}, False, {})
    checked = coresync.check(endless, deadline=1)
    assert (checked.explored, kinds(checked, "warning")) == (False, {"not-explored"})


def test_with_no_adapter_only_kernels_are_left_unexplored(python, scatter):
    script = """
        import sys, coresync, pytest
        assert coresync.check("examples/ring-all-reduce.sync").explored
        assert coresync.check("tests/schedules/ring.xml").explored
        result = coresync.check(sys.argv[1])
        assert result.ok and not result.explored
        print(result)
        with pytest.raises(coresync.InvalidError, match="4 elements"):
            coresync.check(sys.argv[1], inputs={"targets": [1]})
        with pytest.raises(coresync.DeviceError, match="no such adapter"):
            coresync.run(sys.argv[1])
    """
    shown = python(script, scatter, WGPU_ADAPTER_NAME="no such adapter").stdout
    assert shown.startswith("warning[not-explored]")
    assert "no such adapter" in shown


def test_a_schedule_is_checked_at_a_size():
    exchange = CHECKOUT / "tests/schedules/exchange.xml"
    assert coresync.check(exchange, size="4K").ok
    assert kinds(coresync.check(exchange, size="1 GiB")) == {"deadlock"}
    assert kinds(coresync.check(exchange, size=1 << 30)) == {"deadlock"}


@pytest.mark.parametrize("command", [coresync.check, coresync.run])
def test_a_schedule_takes_a_runtime(command, tmp_path):
    path = tmp_path / "custom.xml"
    path.write_text(RING_XML.read_text().replace("allreduce", "custom"))
    assert command(path, runtime="msccl").ok
    with pytest.raises(coresync.InvalidError, match="RCCL would not load"):
        command(path, runtime="rccl")
    path.write_text(RING_XML.read_text().replace("allreduce", "all_reduce"))
    assert kinds(command(path), "warning") == {"runtime"}


@pytest.mark.parametrize("command", [coresync.check, coresync.run])
def test_a_schedule_takes_a_root(command, tmp_path):
    # All ranks but 0 add their last chunk where they should store it.
    head, *ranks = RING_XML.read_text().replace("allreduce", "reduce").split("</gpu>")
    spoilt = [rank.replace('type="r" ', 'type="rrc" ') for rank in ranks]
    path = tmp_path / "reduce.xml"
    path.write_text("</gpu>".join([head, *spoilt]))
    found = command(path)
    assert (found.ok, found.root) == (True, 0)
    assert command(path, root=0).ok
    assert kinds(command(path, root=1)) == {"wrong-result"}


def test_a_schedule_runs_with_its_call():
    def run(op):
        result = coresync.run(RING_XML, size=96, dtype=ml_dtypes.bfloat16, op=op, placement="in-place")
        assert result.ok, result
        np.testing.assert_array_equal(result.buffers["rank0.data"], result.buffers["rank2.data"])
        return result.buffers["rank0.data"]

    largest, smallest = run("max"), run("min")
    assert (largest.dtype, largest.shape) == (ml_dtypes.bfloat16, (48,))
    assert (largest != smallest).any()


def test_a_mistake_in_a_file_is_shown_on_its_line(write):
    with pytest.raises(coresync.InvalidError, match=r"2 \| +wiat 0") as raised:
        coresync.check(write("typo.sync", "thread a notifies 1\n  wiat 0\n"))
    assert [(finding.kind, finding.lines) for finding in raised.value.findings] == [("invalid", [2])]


@pytest.mark.parametrize("command", [coresync.check, coresync.run])
@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("missing.sync", {}, "cannot read missing.sync"),
        ("missing.xml", {}, "cannot read missing.xml"),
        (CHECKOUT, {}, "cannot read"),
        ("blur.wgsl", {}, "a kernel runs from a .sync file"),
        (RING, {"constants": {"CHUNKS": 1}}, "CHUNK`"),
        (RING, {"constants": {"N": float("nan")}}, "not a finite"),
        (RING, {"constants": {"N": 2**70}}, "does not fit 64 bits"),
        (RING, {"size": 4096}, "`size` is for .xml schedules"),
        (RING, {"deadline": 0}, "`deadline` must be a positive number"),
        (RING_XML, {"constants": {"N": 2}}, "`constants` is for .sync files"),
        (RING_XML, {"inputs": {"rank0.data": [1]}}, "`inputs`"),
        (RING_XML, {"size": "4 furlongs"}, "whole number of bytes"),
        (RING_XML, {"size": -1}, "`size` must be from 0"),
        (RING_XML, {"size": 1}, "too small"),
        (RING_XML, {"dtype": np.float64}, "cannot hold float64"),
        (RING_XML, {"runtime": "nccl"}, "runtime `nccl`"),
        (RING_XML, {"root": 0}, "only reduce and broadcast have a root"),
        (RING_XML, {"root": -1}, "`root` must be from 0"),
        (RING, {"root": 0}, "`root` is for .xml schedules"),
        (RING_XML, {"op": "add"}, "operator `add`"),
        (RING_XML, {"placement": "out-of-place"}, "runs only in place"),
    ],
)
def test_a_wrong_option_is_named(command, source, options, message):
    with pytest.raises(coresync.InvalidError, match=re.escape(message)):
        command(source, **options)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"workgroups": 0}, coresync.InvalidError, "`workgroups` must be from 1"),
        ({"seed": -1}, coresync.InvalidError, "`seed` must be from 0"),
        ({"handoff": "soon"}, coresync.InvalidError, "hand-off mode `soon`"),
        ({"outputs": ["dato0"]}, coresync.InvalidError, "`data0`"),
        ({"inputs": {"dato0": [1]}}, coresync.InvalidError, "`data0`"),
        ({"seed": 1.5}, TypeError, "`seed` must be an integer"),
        ({"deadline": "1"}, TypeError, "`deadline` must be a number"),
        ({"constants": {"N": range(2, 5)}}, TypeError, "`N` must be one integer or float"),
        ({"inputs": np.zeros(4)}, TypeError, "`inputs` must be a dictionary"),
        ({"constants": ["N=2"]}, TypeError, "`constants` must be a dictionary"),
    ],
)
def test_a_wrong_option_of_run_is_named(options, error, message):
    with pytest.raises(error, match=re.escape(message)):
        coresync.run(RING, **options)


def test_check_refuses_inputs_that_it_would_ignore():
    with pytest.raises(coresync.InvalidError, match="`inputs` is for a kernel"):
        coresync.check(RING, inputs={"inbox0": np.zeros(256, np.float32)})


def test_a_plan_is_checked_and_run():
    plan = CHECKOUT / "tests/schedules/all-gather.json"
    assert coresync.check(plan).findings == []
    result = coresync.run(plan, size=256, dtype="u8")
    assert (result.ok, len(result.buffers["rank1.data"])) == (True, 256)
