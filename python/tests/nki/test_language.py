"""The functions of `nki.language` that make and move tensors, its loops and objects, and the sibling modules."""

from dataclasses import InitVar, dataclass, field

import ml_dtypes
import nki
import nki.collectives as ncc
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from in_hbm import assert_gives, column, counting, run
from on_chip import assert_refused, hbm, psum, tile

X = counting(4, 6)


@pytest.mark.parametrize("buffer", [nl.sbuf, nl.psum, nl.hbm, nl.shared_hbm])
def test_filled_tensors(buffer):
    def body():
        out = hbm(4, 2, 3)
        like = nl.full((2, 3), 7.0, nl.float32, buffer)
        assert nl.empty_like(like).buffer is buffer and nl.is_hbm(buffer) != nl.is_on_chip(buffer)
        out[0], out[1] = like, nl.zeros_like(like)
        out[2], out[3] = nl.ones((2, 3), nl.int8, buffer), 9.0
        return out

    assert_gives(np.repeat(np.float32([7, 0, 1, 9]), 6).reshape(4, 2, 3), body)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (lambda x: nl.load(x, dtype=nl.int16), X.astype(np.int16)),
        (lambda x: nl.load(x[1]), X[1, :, None]),
        (lambda x: nl.load_transpose2d(x, dtype=nl.float16), X.T.astype(np.float16)),
        (lambda x: nl.copy(nl.transpose(nl.load(x))), X.T),
        (lambda x: nl.transpose(nl.load(x), dtype=nl.int32), X.T.astype(np.int32)),
        (lambda x: nl.broadcast_to(nl.load(x)[1], (100, 6)), X[[1] * 100]),
        (lambda x: nl.broadcast_to(nl.load(x)[:, 2], (4, 3), nl.uint8), X[:, [2] * 3].astype(np.uint8)),
        (lambda x: nl.gather_flattened(nl.load(x), nl.full((4, 2), 5, nl.uint32)), X[:, [5, 5]]),
        (lambda x: nl.shared_identity_matrix(3, nl.bfloat16), np.eye(3, dtype=ml_dtypes.bfloat16)),
    ],
)
def test_transfers(body, expected):
    assert_gives(expected, body, X)


def test_a_constant_comes_from_an_array_or_a_file(tmp_path):
    values = X.astype(ml_dtypes.bfloat16)
    np.save(tmp_path / "constant.npy", values)
    assert_gives(values.T, lambda: nl.shared_constant(values.T))
    assert_gives(values, lambda: nl.shared_constant(str(tmp_path / "constant.npy")))


def test_each_core_knows_its_number_and_may_have_constants_of_its_own():
    @nki.jit
    def kernel():
        core = nl.program_id(0)
        if core == 1:
            nl.shared_constant(X)
        out = hbm(2, 3, dtype=nl.int32)
        nisa.dma_copy(out[core], nl.shared_constant(np.int32([core, nl.num_programs(), nl.program_ndim()])))
        return out

    assert nki.simulate(kernel[2])().tolist() == [[0, 2, 1], [1, 2, 1]]


def for_with_fori_loop(start, stop, body):
    nl.fori_loop(start, stop, body, step=2)


def for_with_dynamic_range(start, stop, body):
    for counter in nl.dynamic_range(start, stop, 2):
        body(counter)


@pytest.mark.parametrize("loop", [for_with_fori_loop, for_with_dynamic_range])
@pytest.mark.parametrize(("stop", "expected"), [(6, [0, 1, 0, 3, 0, 5, 0, 0]), (-3, [0] * 8)])
def test_a_loop_takes_its_count_from_data(loop, stop, expected):
    def body(stop):
        out = nl.zeros((1, 8), nl.int32)
        loop(1, nisa.register_alloc(stop), lambda i: nisa.register_store(out[:, nl.ds(i, 1)], i))
        return out

    assert run(body, column(stop)).tolist() == [expected]


def while_with_python(register, step):
    while register:
        register = step(register)


def while_with_a_comparison(register, step):
    while register != 0:
        assert not register == 0 and register != "none"  # noqa: SIM201
        register = step(register)


@pytest.mark.parametrize("loop", [nl.while_loop, while_with_python, while_with_a_comparison])
@pytest.mark.parametrize(("first", "expected"), [(2, [0, 1, 1, 0, 1]), (0, [0] * 5)])
def test_a_while_loop_follows_a_linked_list(loop, first, expected):
    def body(links):
        visited = nl.zeros((1, 5), nl.int32)

        def step(node):
            nisa.memset(visited.select(1, node), 1)
            return nisa.register_alloc(links.select(0, node))

        loop(nisa.register_alloc(first), step)
        return visited

    assert run(body, column(3, 0, 4, 3, 1)).tolist() == [expected]


@pytest.mark.parametrize("loop", [nl.while_loop, while_with_python, while_with_a_comparison])
def test_an_endless_loop_is_refused(loop):
    assert_refused(lambda: loop(nisa.register_alloc(1), lambda _: nisa.register_alloc(1)), "100,000 trips.*polls")


def test_unrolled_ranges_are_pythons():
    assert list(nl.affine_range(3)) == list(nl.range(3)) == [0, 1, 2]
    assert list(nl.sequential_range(5, 0, -2)) == [5, 3, 1]


def test_objects_are_as_lax_as_in_the_compiler():
    @dataclass(frozen=True)
    class Sizes(nl.NKIObject):
        rows: int
        columns: int
        tiles: list = field(default_factory=list)
        unannotated = 1

    class Plain(nl.NKIObject):
        rows: int
        columns: int = 5

        def __post_init__(self):
            self.size = self.rows * self.columns

    @dataclass
    class Doubled(nl.NKIObject):
        half: InitVar[int]
        whole: int = field(init=False)

        def __post_init__(self, half):
            self.whole = 2 * half

    assert vars(Sizes(2, unannotated=3)) == {"rows": 2, "columns": None, "tiles": [], "unannotated": 3}
    assert Sizes(1, 2) == Sizes(columns=2, rows=1) and Sizes().tiles is not Sizes().tiles
    assert (Plain(2).size, Plain(2, extra=1).extra, Doubled(4).whole) == (10, 1, 8)
    assert_refused(lambda: Sizes(colums=2), "no field `colums`")
    assert_refused(lambda: Sizes(1, rows=2), "twice")
    assert_refused(lambda: Plain(1, 2, 3), "has 2 fields")


def test_device_print(capsys):
    run(lambda x: nl.device_print("second row", x[1]) and x, X)
    assert capsys.readouterr().out == f"second row\n{X[1]}\n"


def test_the_target_sets_the_version_and_the_sizes(monkeypatch):
    monkeypatch.setenv("NEURON_PLATFORM_TARGET_OVERRIDE", "trn2")
    assert nisa.nc_version.gen2 < nisa.get_nc_version() == nisa.nc_version.gen3
    assert nl.tile_size.sbuf_size_bytes == 28 * 2**20 > 128 * nl.tile_size.total_available_sbuf_size
    assert_refused(lambda: nisa.dma_copy(tile(1, 1), hbm(1, 1), priority=0), "NeuronCore-v4")


def test_an_unknown_name_suggests_the_nearest():
    with pytest.raises(AttributeError, match=r"nki\.isa\.dma_cpy` is not supported.*`dma_copy`"):
        nisa.dma_cpy()
    with pytest.raises(AttributeError, match=r"nki\.language\.mgrid` is not supported.*older NKI"):
        nl.mgrid()


def test_the_siblings_import():
    import neuron_dtypes
    import neuronxcc.nki.typing as nt
    from neuronxcc.starfish.support.dtype import static_cast
    from nki.dtype import bfloat16
    from nki.isa.constants import oob_mode
    from nki.typing import tensor

    assert static_cast is neuron_dtypes.static_cast
    assert nt.tensor[128, 512] is tensor and oob_mode is nisa.oob_mode and neuron_dtypes.bfloat16 == bfloat16


def loop_without_reordering():
    with nl.no_reorder():
        nl.fori_loop(0, 1, print)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda: nl.load(tile(2, 3)), "not in sbuf"),
        (lambda: nl.load(hbm(256, 3)), "256 partitions"),
        (lambda: nl.store(hbm(2, 3), tile(3, 2)), "does not fit"),
        (lambda: nl.store(tile(2, 3), psum(2, 3)), "not in sbuf"),
        (lambda: nl.transpose(tile(2, 3, 4)), "two dimensions"),
        (lambda: nl.broadcast_to(tile(2, 3), (4, 3)), "cannot broadcast"),
        (lambda: nl.shared_constant([1, 2]), "NumPy array"),
        (lambda: nl.program_id(1), "only the axis 0"),
        (lambda: nl.affine_range(nisa.register_alloc(3)), "known at compile time"),
        (lambda: nl.fori_loop(0, nisa.register_alloc(10_000_001), print), "more than 10,000,000 trips"),
        (lambda: nl.fori_loop(0, nisa.register_alloc(), print), "no value yet"),
        (lambda: nl.fori_loop(0, 3, print, step=0), "must be positive"),
        (lambda: nl.while_loop(nisa.register_alloc(1), lambda _: None), "must be a register"),
        (lambda: [nisa.register_move(i, 0) for i in nl.dynamic_range(1)], "counter cannot be written"),
        (loop_without_reordering, "no_reorder"),
        (lambda: nisa.register_alloc(2**32), "32-bit"),
        (lambda: nisa.register_alloc(tile(1, 1)), "integer type"),
        (lambda: nisa.register_alloc(tile(1, 2, dtype=nl.int32)), "one element"),
        (lambda: ncc.all_reduce([], [], ncc.ReplicaGroup([[0, 1]]), nl.add), "all_reduce` is not supported"),
    ],
)
def test_refusals(body, cause):
    assert_refused(body, cause)
