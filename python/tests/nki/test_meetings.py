"""Barriers and `sendrecv`: what crosses, and what hangs."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest

import coresync.nki


def checked(body):
    """`body` gets its core, a shared tensor and a tile that holds the core's number."""

    @nki.jit
    def kernel(x):
        body(nl.program_id(0), x, nl.full((2, 3), nl.program_id(0), nl.float32))

    return coresync.nki.check(kernel[2])(np.zeros((2, 2, 3), np.float32))


def swap(core, tile, pipe=0):
    nisa.sendrecv(tile, tile, 1 - core, 1 - core, pipe)


HANGS = {
    "core1` finished without answering": lambda core, x, tile: core or swap(core, tile),
    "core0` finished without answering": lambda core, x, tile: [swap(core, tile) for _ in range(core + 1)],
    "on pipe 0, but `core1` will never answer": lambda core, x, tile: swap(core, tile, pipe=core),
    "will never arrive": lambda core, x, tile: swap(core, tile) if core else nisa.core_barrier(x, (0, 1)),
    "(to core 1, from core 0)": lambda core, x, tile: nisa.sendrecv(tile, tile, 1, 0, 0),
    "of 2 x 3 float32": lambda core, x, tile: nisa.sendrecv(tile, tile, 1, 1, 0),
    "core0` finished without arriving": lambda core, x, tile: nisa.core_barrier(x, (0, 1) if core else 0),
}


@pytest.mark.parametrize("says", HANGS)
def test_a_meeting_that_the_other_core_misses_is_a_deadlock(says):
    result = checked(HANGS[says])
    assert {finding.kind for finding in result.findings} == {"deadlock"}
    assert says in str(result)
    assert result.outputs is None
    assert {label.file for finding in result.findings for label in finding.labels} == {__file__}


MISMATCHES = {
    "the names must agree": lambda core, x, tile: nisa.core_barrier(x, (0, 1), name=f"step{core}"),
    "the data must agree": lambda core, x, tile: nisa.core_barrier([x, tile][core], (0, 1)),
    "the tiles must agree": lambda core, x, tile: swap(core, tile[:, core:]),
}


@pytest.mark.parametrize("says", MISMATCHES)
def test_cores_that_meet_with_different_things_are_a_mismatch(says):
    (finding,) = checked(MISMATCHES[says]).findings
    assert finding.kind == "barrier-mismatch"
    assert says in finding.message


@pytest.mark.parametrize(
    ("barrier", "kinds"),
    [
        (lambda x, tile: nisa.core_barrier(x[0], [1, 0], nisa.engine.sync, "halves"), []),
        (lambda x, tile: nisa.core_barrier(tile, (0, 1)), ["barrier-scope"]),
        (lambda x, tile: nisa.core_barrier(x, (0,)), ["race"]),
        (lambda x, tile: nisa.core_barrier(x, 0), ["race"]),
    ],
)
def test_what_each_form_of_barrier_orders(barrier, kinds):
    def body(core, x, tile):
        nisa.dma_copy(x[core], tile)
        barrier(x, tile)
        nl.load(x[1 - core])

    assert [finding.kind for finding in checked(body).findings] == kinds


@pytest.mark.parametrize(
    ("body", "says"),
    [
        (lambda core, x, tile: nisa.core_barrier(x, (0, 2)), "names core 2"),
        (lambda core, x, tile: nisa.core_barrier(x, ()), "is empty"),
        (lambda core, x, tile: nisa.core_barrier(3, (0, 1)), "must be a tensor"),
        (lambda core, x, tile: nisa.core_barrier(x, (0, 1), engine="fast"), "engine"),
        (lambda core, x, tile: swap(core, x[0]), "in sbuf"),
        (lambda core, x, tile: swap(core, tile, pipe=-1), "`pipe_id` is -1"),
        (lambda core, x, tile: nisa.sendrecv(tile, tile[:, 1:], 0, 0, 0), "`dst` has 2 x 2 float32"),
    ],
)
def test_a_wrong_meeting_is_refused(body, says):
    with pytest.raises(nki.NkiValidationError, match=says):
        checked(body)


def test_two_cores_need_v3_and_a_launch_on_two(monkeypatch):
    kernel = nki.jit(lambda x: nisa.core_barrier(x, (0, 1)))
    with pytest.raises(nki.NkiValidationError, match=r"launch it as `kernel\[2\]`"):
        nki.simulate(kernel)(np.zeros(1, np.float32))
    monkeypatch.setenv("NEURON_PLATFORM_TARGET_OVERRIDE", "trn1")
    with pytest.raises(nki.NkiValidationError, match="v3 or newer"):
        nki.simulate(kernel[2])(np.zeros(1, np.float32))
