"""Views of tensors, against NumPy's."""

import itertools

import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from in_hbm import assert_gives, assert_out_of_bounds, column, counting, run
from on_chip import assert_refused, hbm, tile

X = counting(4, 6, 8)
KEYS = np.s_[1, -1, ..., 1:3, :-1, 1::2]


@pytest.mark.parametrize("key", [key for key in itertools.product(KEYS, repeat=2) if key != (..., ...)], ids=str)
def test_indexing_hbm_is_numpys(key):
    assert_gives(X[key], lambda x: x[key], X)


@pytest.mark.parametrize(
    ("key", "shape"),
    [(np.s_[2], (1, 6, 8)), (np.s_[2, 0, 5], (1, 1)), (np.s_[:, 1], (4, 8)), (np.s_[:, 1, 2], (4, 1))],
)
def test_a_tile_keeps_its_partition_dimension_and_one_more(key, shape):
    assert_gives(X[key].reshape(shape), lambda x: nl.load(x)[key], X)


@pytest.mark.parametrize("place", [lambda x: x, nl.load], ids=["hbm", "sbuf"])
@pytest.mark.parametrize(
    ("view", "expected"),
    [
        (lambda x: x[nl.ds(1, 2), :, nl.ds(np.int64(3), 4)], X[1:3, :, 3:7]),
        (lambda x: x[1:, 1:][1:, ::2], X[2:, 1::2]),
        (lambda x: x.slice(2, 1, 8, 3), X[:, :, 1::3]),
        (lambda x: x.select(-1, 3), X[:, :, 3]),
        (lambda x: x.permute((0, 2, 1)), X.transpose(0, 2, 1)),
        (lambda x: x[:, 2:3].broadcast(1, 5), X[:, 2:3].repeat(5, 1)),
        (lambda x: x.expand_dim(3), X[..., None]),
        (lambda x: nl.expand_dims(x, 1).squeeze_dim(1), X),
        (lambda x: x.reshape_dim(2, (-1, 2)), X.reshape(4, 6, 4, 2)),
        (lambda x: x[:, :, ::2].flatten_dims(1, 2), X[:, :, ::2].reshape(4, 24)),
        (lambda x: x[:, 2:, :4].reshape((4, 2, 2, 1, 4)), X[:, 2:, :4].reshape(4, 2, 2, 1, 4)),
        (
            lambda x: x.rearrange(("p", ("a", "b"), "c"), ("p", "b", "c", "a"), {"a": 2}),
            X.reshape(4, 2, 3, 8).transpose(0, 2, 3, 1),
        ),
        (lambda x: x[:, :, 2:4].view(nl.uint8), X.view(np.uint8)[:, :, 8:16]),
        (lambda x: x.view(nl.uint16)[:, :, 2:].view(nl.int32), X.view(np.int32)[:, :, 1:]),
        (lambda x: x.ap([[48, 3], [0, 2], [-1, 4]], offset=53), X[1:, 0, None, 5:1:-1].repeat(2, 1)),
        (lambda x: x[1:, 1].ap([[48, 2], [1, 3]], offset=2), X[1:3, 1, 2:5]),
        (lambda x: x[1:].ap([[96, 2], [2, 8]], offset=1, dtype=nl.uint16), X.view(np.uint16)[1:3, 0, 1::2]),
    ],
)
def test_views(place, view, expected):
    assert_gives(expected, lambda x: view(place(x)), X)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("shape", [(96,), (24, 4), (4, 24), (2, 2, 24), (6, 16), (4, 3, 2, 4), (2, 48), (1, 96, 1)])
def test_reshape_works_exactly_where_numpy_needs_no_copy(order, shape):
    expected = X[:, :, :4].transpose(order).reshape(shape)
    if np.shares_memory(expected, X):
        assert_gives(expected, lambda x: x[:, :, :4].permute(order).reshape(shape), X)
    else:
        assert_refused(lambda: hbm(4, 6, 8)[:, :, :4].permute(order).reshape(shape), "not contiguous")


def test_a_pattern_on_some_columns_of_a_tile_may_count_in_their_width():
    assert_gives(X[1:3, 2, 3:7], lambda x: nl.load(x)[:, 2].ap([[8, 2], [1, 4]], offset=11), X)
    assert_refused(lambda: tile(4, 16)[:, ::2].ap([[8, 2], [1, 4]]), "first stride")


def test_a_view_describes_its_layout_and_shares_its_storage():
    def body():
        whole = nl.zeros((8, 64), nl.float32)
        part = whole[2:6, 8:24]
        assert (part.shape, part.strides, part.offset, part.ndim, part.size) == ((4, 16), (64, 1), 136, 2, 64)
        assert part.get_pattern() == [[64, 4], [1, 16]] and part.buffer is nl.sbuf and part.base_tensor is part
        assert part.is_contiguous() and not part[:, ::2].is_contiguous() and not hbm(8, 64)[:, :8].is_contiguous()
        assert not part.is_indirect() and part.select(1, nisa.register_alloc(0)).is_indirect()
        nisa.memset(part, 1.0)
        return whole

    assert np.argwhere(run(body))[[0, -1]].tolist() == [[2, 8], [5, 23]]


@pytest.mark.parametrize("scalar", [lambda at: at, nisa.register_alloc], ids=["tile", "register"])
@pytest.mark.parametrize(
    ("view", "expected"),
    [
        (lambda x, i: x.select(0, i)[1:], X[2, 1:]),
        (lambda x, i: nl.load(x).select(1, i), X[:, 2]),
        (lambda x, i: x[1, nl.ds(i, 3), ::2], X[1, 2:5, ::2]),
        (lambda x, i: x.ap([[8, 2], [1, 8]], offset=48, scalar_offset=i, indirect_dim=1), X[1, 2:4]),
        (lambda x, i: x.ap([[1, 16]], scalar_offset=i, dtype=nl.uint16), X[2, 0].view(np.uint16)),
    ],
)
def test_a_scalar_index_counts_in_the_tensors_own_stride(scalar, view, expected):
    assert_gives(expected, lambda x, at: view(x, scalar(nl.load(at))), X, column(2))


@pytest.mark.parametrize(
    "view",
    [
        lambda x, rows: x.vector_select(0, rows)[:, 1],
        lambda x, rows: x[rows, 1],
        lambda x, rows: x.ap([[12345, 5], [1, 8]], offset=8, vector_offset=rows),
    ],
)
def test_a_vector_of_indices_picks_rows(view):
    assert_gives(X[[3, 0, 0, 2, 3], 1], lambda x, rows: view(x, nl.load(rows)), X, column(3, 0, 0, 2, 3))


def test_an_index_is_read_when_the_instruction_runs():
    def body(x):
        at = nl.zeros((1, 1), nl.int32)
        view = x.select(0, at)
        nisa.memset(at, 3)
        return view

    assert_gives(X[3], body, X)


def test_indirect_gathers_and_scatters_by_groups_of_sixteen_partitions():
    data = counting(32, 40)
    lists = np.array([np.random.default_rng(seed).permutation(40)[:32] for seed in (0, 1)], np.uint16)
    index = np.concatenate([each.reshape(2, 16).T for each in lists])
    columns = lists.repeat(16, axis=0)[:, :20].astype(int)

    def gather(data, index):
        out = tile(32, 20)
        nisa.tensor_copy(out, nl.load(data).indirect(nl.load(index), 20))
        return out

    def scatter(data, index):
        out = nl.zeros((32, 40), nl.float32)
        nisa.tensor_copy(out.indirect(nl.load(index), 20), nl.load(data[:, :20]))
        return out

    scattered = np.zeros_like(data)
    np.put_along_axis(scattered, columns, data[:, :20], axis=1)
    assert_gives(np.take_along_axis(data, columns, axis=1), gather, data, index)
    assert_gives(scattered, scatter, data, index)


@pytest.mark.parametrize(
    ("view", "cause"),
    [
        (lambda x: x[4], "index 4 is out of bounds for dimension 0, of size 4"),
        (lambda x: x[:, 4:7], "slice 4:7 is out of bounds for dimension 1"),
        (lambda x: x[nl.ds(-1, 2)], "slice -1:1"),
        (lambda x: x.ap([[48, 4], [1, 8]], offset=41), "element 192"),
        (lambda x: x.ap([[1, 8]], offset=-1), "element -1"),
        (lambda x: nl.load(x).ap([[48, 2], [1, 8]], offset=41), "element 48 of a partition"),
        (lambda x: x.select(1, nisa.register_alloc(6)), "run-time index 6"),
        (lambda x: x[0, nl.ds(nisa.register_alloc(4), 3)], "run-time index 4"),
        (lambda x: x.ap([[1, 8]], offset=96, scalar_offset=nisa.register_alloc(-1)), "run-time index -1"),
        (
            lambda x: nl.load(x).ap([[48, 2], [1, 8]], scalar_offset=nisa.register_alloc(6), indirect_dim=1),
            "run-time index 6",
        ),
        (lambda x: x.vector_select(0, nl.full((3, 1), 4, nl.int32)), "index 4 of row 0"),
    ],
)
def test_out_of_bounds(view, cause):
    assert_out_of_bounds(cause, view, X)


def test_a_view_out_of_bounds_is_harmless_until_it_is_used():
    def body(x):
        assert x[nl.ds(0, 0)].shape == (0, 6, 8) and x.slice(1, 4, 9).shape == (4, 5, 8)
        assert nl.load(x).ap([[48, 4], [1, 60]]).shape == (4, 60)
        return x

    assert_gives(X, body, X)
    assert_out_of_bounds("slice 4:9", lambda x: x.slice(1, 4, 9)[0].permute((1, 0)), X)
    assert_out_of_bounds("slice 4:9", lambda x: nisa.reciprocal(tile(4, 40), nl.load(x)[:, 4:9]), X)


def indices(count=1):
    return nl.zeros((count, 1), nl.int32)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda: tile(129, 2), "129 partitions"),
        (lambda: tile(4, 0), "all positive"),
        (lambda: tile(4, 2.0), "must be integers"),
        (lambda: tile(4, 2, buffer="dram"), "not a buffer"),
        (lambda: tile(4, 2)[0, 0, 0], "too many"),
        (lambda: nisa.memset(tile(4, 2)[1:1], 0), "is empty"),
        (lambda: tile(4, 2)[::-1], "must be positive"),
        (lambda: tile(4, 2)[0.5], "must be an integer"),
        (lambda: tile(4, 2).reshape((4, 3)), "does not hold 8"),
        (lambda: tile(4, 2).reshape((2, 4)), "partition dimension"),
        (lambda: tile(4, 2).permute((1, 0)), "partition dimension"),
        (lambda: tile(1, 2).broadcast(0, 4), "partition dimension"),
        (lambda: tile(4, 2).select(0, indices()), "partition dimension"),
        (lambda: tile(4, 2).permute((0, 0)), "not a permutation"),
        (lambda: tile(4, 2).broadcast(1, 4), "size is not 1"),
        (lambda: tile(4, 2).slice(2, 0, 1), "no dimension 2"),
        (lambda: tile(4, 6).rearrange(("p", ("a", "b")), ("p", "b", "a")), "fixed_sizes"),
        (lambda: tile(4, 6).rearrange(("p", "a"), ("p", "b")), "same names"),
        (lambda: tile(4, 6)[:, ::2].view(nl.uint8), "not contiguous"),
        (lambda: tile(4, 6, dtype=nl.uint8).view(nl.int32), "multiples of 4 bytes"),
        (lambda: tile(4, 2).ap([[4, 2], [1, 2]]), "first stride"),
        (lambda: hbm(4, 2).ap([2, 4]), "list of"),
        (lambda: hbm(4, 2).ap([[1, 1]] * 6), "at most 5"),
        (lambda: hbm(4, 2).select(0, tile(1, 1)), "tile of integers"),
        (lambda: hbm(4, 2).ap([[2, 4]], scalar_offset=indices(2)), "one element"),
        (lambda: hbm(4, 2).ap([[2, 4]], vector_offset=indices(3)), "as many indices"),
        (lambda: hbm(4, 2).ap([[2, 4]], vector_offset=indices(4), indirect_dim=1), "indirect_dim=0"),
        (lambda: tile(4, 2).vector_select(0, indices(4)), "only HBM"),
        (lambda: hbm(4, 2).vector_select(0, indices(4))[:2], "chosen at run time"),
        (lambda: hbm(4, 2).select(0, indices()).select(0, indices()), "only one run-time index"),
        (lambda: nisa.dma_copy(tile(16, 16), tile(16, 16).indirect(indices(16))), "result of indirect"),
    ],
)
def test_refusals(body, cause):
    assert_refused(body, cause)
