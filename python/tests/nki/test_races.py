"""The grades of races, against a model that looks at every pair of accesses to every byte."""

import itertools
import random

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest

import coresync.nki

BYTES = 192
TYPES = [nl.uint8, nl.uint16, nl.uint32]


def random_access(rng, calm):
    """A tensor, a type, an offset and a pattern; and perhaps rows that are chosen at run time."""
    dtype = rng.choice(TYPES)
    room = BYTES // dtype.itemsize
    while True:
        pattern = [[rng.choice([0, 1, 2, 3, 8, 24, -1, -8]), rng.randint(1, 3 if calm else 9)] for _ in range(3)]
        pattern[0][1] = rng.randint(1, 3)
        rows = [rng.randrange(BYTES) // 4 * 4 for _ in range(pattern[0][1])] if rng.random() < 0.2 else None
        offset = 0 if rows else rng.randrange(room)
        firsts = [row // dtype.itemsize for row in rows] if rows else pattern[0][0] * np.arange(pattern[0][1])
        inner = [stride * np.arange(count) for stride, count in pattern[1:]]
        elements = offset + sum(np.ix_(firsts, *inner))
        if elements.min() >= 0 and elements.max() < room:
            addresses = (elements.reshape(-1, 1) * dtype.itemsize + np.arange(dtype.itemsize)).ravel()
            return rng.randrange(2), dtype, offset, pattern, rows, set(addresses.tolist())


def random_program(rng):
    """Phases, each with the steps of both cores and the meeting that ends it. A step with no byte is a read."""
    calm = rng.random() < 0.5
    places = [random_access(rng, calm) for _ in range(rng.randint(2, 6))]
    fills = rng.choice([[None, 1], [None, 0, 0, 1], [None, 0], [1, 1, 1, 2]])

    def steps():
        return [(rng.choice(places), rng.choice(fills)) for _ in range(rng.randint(0, 3))]

    return [([steps(), steps()], rng.choice([0, 1, "sendrecv"])) for _ in range(rng.randint(1, 4))]


@nki.jit
def interpret(given, program):
    core = nl.program_id(0)
    tensors = [given, nl.ndarray((BYTES,), nl.uint8, nl.shared_hbm)]
    for steps, meeting in program:
        for (tensor, dtype, offset, pattern, rows, _), byte in steps[core]:
            index = None
            if rows:
                index = nl.ndarray((len(rows), 1), nl.uint32, nl.sbuf)
                for partition, row in enumerate(rows):
                    nisa.memset(index[partition], row)
            view = tensors[tensor].ap(pattern, offset, vector_offset=index, dtype=dtype)
            tile = nl.ndarray(view.shape, dtype, nl.sbuf)
            if byte is None:
                nisa.dma_copy(tile, view)
            else:
                nisa.memset(tile, int.from_bytes(bytes([byte] * dtype.itemsize), "little"))
                nisa.dma_copy(view, tile)
        if meeting == "sendrecv":
            tile = nl.zeros((1, 1), nl.uint8)
            nisa.sendrecv(tile, tile, 1 - core, 1 - core, 0)
        else:
            nisa.core_barrier(tensors[meeting], (0, 1))


def modelled_kinds(program):
    kinds, memory, history = set(), {(0, address): 0 for address in range(BYTES)}, []
    for phase, (steps, _) in enumerate(program):
        stored = {}
        for core in (0, 1):
            own = {}
            for (tensor, *_, addresses), byte in steps[core]:
                cells = [(tensor, address) for address in addresses]
                own.update({} if byte is None else dict.fromkeys(cells, byte))
                history.append(
                    (phase, core, byte is not None, {cell: own.get(cell, memory.get(cell)) for cell in cells})
                )
            stored.update(own)
        memory.update(stored)
    for a, b in itertools.combinations(history, 2):
        common = a[3].keys() & b[3].keys()
        if a[1] == b[1] or not (a[2] or b[2]) or not common:
            continue
        if a[0] != b[0]:
            if next(iter(common))[0] not in [meeting for _, meeting in program[a[0] : b[0]]]:
                kinds.add("barrier-scope")
        elif all(a[3][cell] == b[3][cell] for cell in common):
            kinds.add("same-value-race")
        else:
            kinds.add("race")
    for phase, core, _, values in history:
        theirs = [other[3] for other in history if other[:3] == (phase, 1 - core, True)]
        if any(value is None and not any(cell in write for write in theirs) for cell, value in values.items()):
            kinds.add("uninitialised-read")
    return kinds


def test_random_kernels_get_the_verdict_of_the_model():
    seen = []
    for seed in range(1500):
        program = random_program(random.Random(seed))
        found = {
            finding.kind for finding in coresync.nki.check(interpret[2])(np.zeros(BYTES, np.uint8), program).findings
        }
        expected = modelled_kinds(program)
        # All accesses are on two lines, and a race there says more.
        optional = {"same-value-race"} if "race" in expected else set()
        assert expected - optional <= found <= expected, seed
        seen.append(frozenset(expected))
    for kinds in [[], ["race"], ["same-value-race"], ["barrier-scope"], ["uninitialised-read"]]:
        assert seen.count(frozenset(kinds)) >= 10, kinds


def store(view, value):
    nisa.dma_copy(view, nl.full(view.shape, value, view.dtype))


def only(result):
    (finding,) = result.findings
    return finding


def test_a_write_that_a_later_one_hides_still_races():
    @nki.jit
    def kernel():
        out = nl.ndarray((4, 8), nl.float32, nl.shared_hbm)
        for value in [0, 5] if nl.program_id(0) == 0 else [5]:
            store(out, value)
        return out

    assert only(coresync.nki.check(kernel[2])()).kind == "race"


@pytest.mark.parametrize("reader", [0, 1])
@pytest.mark.parametrize(("value", "kind"), [(7, "same-value-race"), (8, "race")])
def test_a_read_is_graded_alike_whichever_core_is_evaluated_first(reader, value, kind):
    @nki.jit
    def kernel(x):
        if nl.program_id(0) == reader:
            nl.load(x)
        else:
            store(x, value)

    assert only(coresync.nki.check(kernel[2])(np.full((2, 3), 7, np.int32))).kind == kind


@pytest.mark.parametrize("value", [0, 4])
def test_no_write_has_the_same_value_as_memory_that_was_never_written(value):
    @nki.jit
    def kernel():
        out = nl.ndarray((2, 2), nl.int32, nl.shared_hbm)
        if nl.program_id(0) == 0:
            nl.load(out)
        else:
            store(out, value)

    assert only(coresync.nki.check(kernel[2])()).kind == "race"


def test_a_race_names_only_the_elements_that_differ():
    @nki.jit
    def kernel():
        gradients = nl.ndarray((3, 6, 10), nl.bfloat16, nl.shared_hbm)
        tile = nl.zeros((6, 10), nl.bfloat16)
        nisa.memset(tile[2:4], nl.program_id(0))
        nisa.dma_copy(gradients[1], tile)

    assert "writes `gradients[1, 2:4, 0:10]`" in only(coresync.nki.check(kernel[2])()).message


def test_order_by_sendrecv_alone_is_named():
    @nki.jit
    def kernel(x):
        peer, tile = 1 - nl.program_id(0), nl.zeros((1, 1), nl.float32)
        store(x[peer : peer + 1], 1)
        nisa.sendrecv(tile, tile, peer, peer, 0)
        nl.load(x)

    finding = only(coresync.nki.check(kernel[2])(np.zeros((2, 4), np.float32)))
    assert (finding.kind, finding.severity) == ("barrier-scope", "warning")
    assert "only by `sendrecv`" in finding.message


def test_an_array_that_is_passed_twice_is_one_tensor():
    @nki.jit
    def kernel(a, b):
        store([a, b][nl.program_id(0)], nl.program_id(0))

    x = np.zeros((2, 2), np.float32)
    assert only(coresync.nki.check(kernel[2])(x, x)).kind == "race"
    assert only(coresync.nki.check(kernel[2])(x, x.reshape(4, 1))).kind == "race"
    assert not coresync.nki.check(kernel[2])(x, x.copy()).findings


def test_arguments_that_overlap_in_part_are_refused_if_one_is_written():
    @nki.jit
    def kernel(a, b, writes):
        nl.load(b)
        if writes:
            store(a, 1)

    x = np.zeros((4, 2), np.float32)
    assert coresync.nki.check(kernel[2])(x[:3], x[1:], False).ok
    with pytest.raises(nki.NkiValidationError, match="`a` and `b` share part of their memory"):
        coresync.nki.check(kernel[2])(x[:3], x[1:], True)
    assert not x.any()


def test_private_hbm_is_each_cores_own():
    @nki.jit
    def kernel():
        own = nl.ndarray((2, 2), nl.float32, nl.private_hbm)
        store(own, nl.program_id(0))

    assert not coresync.nki.check(kernel[2])().findings


def test_shared_tensors_are_matched_by_name_before_order():
    @nki.jit
    def kernel():
        core = nl.program_id(0)
        made = {name: nl.ndarray((2, 2), nl.int32, nl.shared_hbm, name=name) for name in ["ab", "ba"][core]}
        store(made["ab"[core]], core + 1)
        return made["a"], made["b"]

    result = coresync.nki.check(kernel[2])()
    assert not result.findings
    assert [output[0, 0] for output in result.outputs] == [1, 2]


def test_the_pictures_show_instructions_and_findings():
    @nki.jit
    def kernel(x):
        peer, tile = 1 - nl.program_id(0), nl.zeros((1, 1), nl.float32)
        nisa.sendrecv(tile, tile, peer, peer, 3)
        store(x[1:3, 2:5], peer)

    result = coresync.nki.check(kernel[2])(np.zeros((4, 8), np.float32))
    for picture in result.timeline(), result.trace():
        assert all(word in picture for word in ["dma_copy", "x[1:3, 2:5]", "pipe 3", "race"])


def test_races_in_a_helper_are_told_apart_by_its_callers():
    def allocate():
        tensor = nl.ndarray((2, 2), nl.int32, nl.shared_hbm)
        return tensor

    @nki.jit
    def kernel():
        store(allocate(), nl.program_id(0))
        store(allocate(), nl.program_id(0))

    first, second = coresync.nki.check(kernel[2])().findings
    line = kernel.func.__code__.co_firstlineno + 2
    assert first.lines == second.lines
    assert "`tensor[" in first.message and first.notes == [f"line {first.lines[0]} is reached from {__file__}:{line}"]
    assert "`tensor#2[" in second.message and second.notes[0].endswith(f":{line + 1}")


def test_a_race_with_the_next_iteration_says_so():
    @nki.jit
    def kernel(x):
        core = nl.program_id(0)
        for step in range(3):
            nl.store(x[core : core + 1], nl.full((1, 2), step, nl.int32))
            nisa.core_barrier(x, (0, 1))
            nl.load(x[1 - core : 2 - core])

    finding = only(coresync.nki.check(kernel[2])(np.zeros((2, 2), np.int32)))
    assert "across iterations" in finding.message
    assert "at the end of each iteration" in finding.help and finding.help.endswith("reads")
