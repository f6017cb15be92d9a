"""Programs that are built in Python."""

import re
import sys
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import coresync
from coresync import InvalidError


def here():
    return sys._getframe(1).f_lineno


def places(finding):
    return sorted((label.file, label.line) for label in finding.labels)


@pytest.fixture
def draft():
    builder = coresync.Program.builder()
    a, b = builder.thread("a", 1), builder.thread("b", 1)
    x, y = builder.buffer_with("x", range(8)), builder.buffer("y", 8)
    return SimpleNamespace(builder=builder, a=a, b=b, x=x, y=y, on=builder.on(a))


def test_a_message_arrives(draft):
    draft.on.fill(draft.x[2:], 1.5).delay(5).record(draft.b, 0)
    draft.builder.on(draft.b).wait(0, timeout_ms=1000).copy(draft.y, draft.x)
    draft.builder.expect(draft.y[2:], 1.5)
    program = draft.builder.build()
    assert (program.thread_count, program.operation_count, draft.b.index) == (2, 5, 1)
    assert coresync.check(program).findings == []
    result = coresync.run(program)
    assert (result.ok, result.stats.device_clock_ms) == (True, 5)
    assert result.buffers["y"].tolist() == [0, 1] + [1.5] * 6


def test_a_race_points_at_the_calls(draft):
    first = here() + 1
    draft.on.record(draft.b, 0).fill(draft.x, 1)
    draft.builder.on(draft.b).wait(0).copy(draft.y, draft.x)
    [race] = coresync.check(draft.builder.build()).findings
    assert (race.kind, places(race)) == ("race", [(__file__, first), (__file__, first + 1)])
    assert "draft.on.record(draft.b, 0).fill(draft.x, 1)" in str(race)


def test_code_with_no_file_keeps_its_lines(draft):
    exec(compile("\non.wait(0)", "<cell 3>", "exec"), vars(draft))
    [hang] = coresync.run(draft.builder.build()).findings
    assert (hang.kind, places(hang)[0]) == ("deadlock", ("<cell 3>", 2))
    assert "<cell 3>:2" in str(hang)


def test_a_wrong_result_points_at_its_expectation(draft):
    line = here() + 1
    draft.builder.expect(draft.x[1:3], [1, 5])
    [wrong] = coresync.run(draft.builder.build()).findings
    assert (wrong.kind, places(wrong)) == ("wrong-result", [(__file__, line)])
    assert "`x[2]` holds 2, but 5 is expected" in wrong.message


def test_a_wait_times_out(draft):
    draft.on.delay(20).record(draft.b, 0)
    draft.builder.on(draft.b).wait(0, 10)
    assert [finding.kind for finding in coresync.run(draft.builder.build()).findings] == ["timeout"]


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.int32, np.uint32, np.int8, np.uint8])
def test_reductions_and_fills_agree_with_numpy(dtype):
    left, right = np.random.default_rng(2).integers(0, 100, (2, 37)).astype(dtype)
    operators = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}
    value = 200 if np.dtype(dtype).kind == "u" else -100
    builder = coresync.ProgramBuilder()
    on, source = builder.on(builder.thread("a")), builder.buffer_with("source", right)
    for op in operators:
        on.reduce(op, builder.buffer_with(op, left), source)
    on.fill(source[1:-1], value)
    builder.expect(source[1:-1], value)
    result = coresync.run(builder.build())
    assert result.ok, result
    for op, function in operators.items():
        np.testing.assert_array_equal(result.buffers[op], function(left, right))
    assert result.buffers["source"].tolist() == [right[0]] + [value] * 35 + [right[-1]]


def test_slices_count_as_a_list_does(draft):
    x, y = draft.x, draft.y
    draft.on.copy(y[:2], x[-2:]).copy(y[2], x[4:][1]).copy(y[np.int64(3)], x[1:6][-2]).copy(y[-2:], x[2:6][:2])
    assert coresync.run(draft.builder.build()).buffers["y"].tolist() == [6, 7, 5, 4, 0, 0, 2, 3]
    assert (len(x[2:5]), x.dtype, [one.start for one in x[2:5]]) == (3, np.float32, [2, 3, 4])


def test_a_private_buffer_is_initialised_and_guarded(draft):
    own = draft.builder.private_buffer(draft.a, "own", 8)
    draft.builder.initialise(own, 4)
    draft.on.copy(draft.y, own)
    with pytest.raises(InvalidError, match="`own` is private to `a`"):
        draft.builder.on(draft.b).fill(own, 0)
    assert coresync.run(draft.builder.build()).buffers["y"].tolist() == [4] * 8


def halves(names):
    builder = coresync.ProgramBuilder("neuroncore-v3 lnc 2")
    data = builder.buffer("data", 4, "i32")
    for index, name in enumerate(names):
        on = builder.on(builder.thread(f"core{index}"))
        on.fill(data[2 * index : 2 * index + 2], index + 1).barrier(data, engine="gpsimd", name=name)
        on.copy(builder.buffer(f"seen{index}", 4, "i32"), data)
    return builder.build()


def test_a_barrier_hands_over_its_data():
    assert coresync.check(halves(["join", "join"])).findings == []
    assert coresync.run(halves([None, None])).buffers["seen0"].tolist() == [1, 1, 2, 2]
    assert "barrier-mismatch" in [finding.kind for finding in coresync.check(halves(["join", "other"])).findings]


def test_a_barrier_of_some_threads_leaves_out_the_rest(draft):
    draft.builder.thread("bystander")
    for thread in (draft.a, draft.b):
        draft.builder.on(thread).barrier(draft.x, cores=(draft.a, draft.b))
    assert coresync.check(draft.builder.build()).findings == []


def test_a_profile_applies_its_rules():
    builder = coresync.ProgramBuilder("atlas-350")
    host, data = builder.thread("host", 1, engine="cpu-ts"), builder.buffer("data", 1)
    with pytest.raises(InvalidError, match="only an `aicpu-ts` thread may wait"):
        builder.on(host).wait(0)
    line = here() + 1
    builder.on(host).barrier(data)
    with pytest.raises(InvalidError, match="has no barrier") as raised:
        builder.build()
    assert places(raised.value.findings[0]) == [(__file__, line)]


def test_a_mistake_raises_on_its_line_and_adds_nothing(draft):
    line = here() + 2
    with pytest.raises(InvalidError, match="the lengths differ") as raised:
        draft.on.copy(draft.y[:3], draft.x)
    assert places(raised.value.findings[0]) == [(__file__, line)]
    assert draft.builder.build().operation_count == 0


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda d: d.builder.thread("a"), InvalidError, "already a thread named `a`"),
        (lambda d: d.builder.thread("c", -1), InvalidError, "`notifies` must be from 0"),
        (lambda d: d.builder.thread("c", engine="gpu"), InvalidError, "thread engine `gpu`"),
        (lambda d: d.builder.buffer("z", 0), InvalidError, "is empty"),
        (lambda d: d.builder.buffer("z", 2**40), InvalidError, "above the limit"),
        (lambda d: d.builder.buffer("z", 1, "f64"), InvalidError, "cannot hold f64"),
        (lambda d: d.builder.buffer("z", 1, None), InvalidError, "cannot hold None"),
        (lambda d: d.builder.buffer_with("z", np.arange(3)), InvalidError, "cannot hold int64"),
        (lambda d: d.builder.buffer_with("z", []), InvalidError, "is empty"),
        (lambda d: d.builder.initialise(d.y, [1, 2]), InvalidError, "2 values given for 8 elements"),
        (lambda d: d.builder.expect(d.y, []), InvalidError, "0 values given for 8 elements"),
        (lambda d: d.on.copy(d.builder.buffer("z", 8, "i32"), d.x), InvalidError, "the types differ"),
        (lambda d: d.on.copy(d.x[:4], d.x[2:6]), InvalidError, "overlap"),
        (lambda d: d.on.reduce("mean", d.x, d.y), InvalidError, "operator `mean`"),
        (lambda d: d.on.fill(d.x, [1, 2]), InvalidError, "takes one value"),
        (lambda d: d.on.fill(d.x, 1e39), InvalidError, "does not fit `x`"),
        (lambda d: d.on.record(d.b, 1), InvalidError, "notify 1 is out of range"),
        (lambda d: d.on.record(coresync.ProgramBuilder().thread("c", 1), 0), InvalidError, "another program"),
        (lambda d: d.on.fill(coresync.ProgramBuilder().buffer("z", 1), 0), InvalidError, "another program"),
        (lambda d: d.on.barrier(d.x, cores=[d.b]), InvalidError, "must include the thread"),
        (lambda d: d.x[4:9], InvalidError, "4:9 is out of range: `x` has 8 elements"),
        (lambda d: d.x[2:4][2], InvalidError, "out of range: `x[2:4]` has 2 elements"),
        (lambda d: d.x[-9], InvalidError, "out of range"),
        (lambda d: d.x[3:3], InvalidError, "is empty"),
        (lambda d: d.x[::2], InvalidError, "the step 2"),
        (lambda d: (d.builder.build(), d.on.delay(1)), InvalidError, "`build` has been called"),
        (lambda d: coresync.ProgramBuilder("atlas-a4"), InvalidError, "profile `atlas-a4`"),
        (lambda d: coresync.ProgramBuilder().build(), InvalidError, "no thread"),
        (lambda d: coresync.run(d.builder.build(), constants={"N": 1}), InvalidError, "is for .sync files"),
        (lambda d: coresync.check(d.builder), TypeError, "`build()`"),
        (lambda d: coresync.check(3), TypeError, "a file's path or a Program"),
        (lambda d: d.on.copy(d.x, np.zeros(8)), TypeError, "`src` must be a Buffer"),
        (lambda d: d.on.record("b", 0), TypeError, "`dst` must be a Thread"),
        (lambda d: d.on.barrier(d.x[:2]), TypeError, "`data` must be a Buffer"),
        (lambda d: d.on.delay(0.5), TypeError, "`ms` must be an integer"),
    ],
)
def test_a_mistake_names_its_cause(draft, mistake, error, message):
    with pytest.raises(error, match=re.escape(message)):
        mistake(draft)


def test_buffers_too_large_for_the_adapter_are_a_device_error(draft):
    for index in range(64):
        draft.builder.buffer(f"huge{index}", 2**32 - 1)
    with pytest.raises(coresync.DeviceError, match="the adapter holds at most"):
        coresync.run(draft.builder.build())


def test_counters_order_an_asynchronous_copy(draft):
    landed, go = draft.builder.counter("landed"), draft.builder.counter("go", 1)
    draft.on.take(go, 1).copy_async(draft.y, draft.x, landed).await_exactly(landed, 1).set(go, 2).add(go, 3)
    draft.builder.on(draft.b).await_at_least(go, 5, timeout_ms=10).fill(draft.x, 9)
    program = draft.builder.build()
    assert (program.thread_count, coresync.check(program).findings) == (2, [])
    result = coresync.run(program)
    assert (result.ok, result.buffers["y"].tolist()) == (True, list(range(8)))


def test_a_copy_that_is_not_awaited_points_at_its_line(draft):
    first = here() + 1
    draft.on.copy_async(draft.y, draft.x, draft.builder.counter("landed"))
    draft.on.fill(draft.x, 9)
    race, unawaited = coresync.check(draft.builder.build()).findings
    assert (race.kind, places(race)) == ("race", [(__file__, first), (__file__, first + 1)])
    assert (unawaited.kind, places(unawaited)) == ("unawaited-copy", [(__file__, first)])


def test_a_counter_is_refused_with_its_cause(draft):
    with pytest.raises(InvalidError, match="16777216 passes the limit"):
        draft.builder.counter("c", 1 << 24)
    with pytest.raises(InvalidError, match="belongs to another program"):
        draft.on.add(coresync.ProgramBuilder().counter("c"), 1)
    with pytest.raises(TypeError, match="`counter`"):
        draft.on.take("c", 1)
