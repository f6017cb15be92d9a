"""Pseudo-random numbers. Seeds and saved states repeat a sequence, but it is not the sequence of the hardware.

Each partition of an engine has a state of 32-bit words. The last word counts the numbers drawn, the others are
hashed into a key, and a number is SplitMix64 of the two. All cores start from the same state.
"""

from __future__ import annotations

import numpy as np

from .._cores import current_core, instruction
from .._dtypes import Array, uint32
from .._errors import NkiValidationError
from .._tensor import PARTITIONS, NkiTensor
from ._constants import engine as Engine
from ._operands import (
    SBUF,
    Extent,
    PerPartition,
    chosen_engine,
    common_extent,
    extent,
    per_partition,
    require_dtype,
    require_extent,
    require_integers,
    require_target,
    rows,
    write_wrapped,
)

__all__ = ["dropout", "rand2", "rand_get_state", "rand_set_state", "rng", "set_rng_seed"]

_STATE_WORDS = {Engine.vector: 24, Engine.gpsimd: 6}
_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def _mix(x: Array) -> Array:
    x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(x ^ (x >> 31))


def _seeded(engine: Engine, seed: int) -> Array:
    state = np.zeros((PARTITIONS, _STATE_WORDS[engine]), np.uint32)
    state[:, 0], state[:, 1] = seed, np.arange(PARTITIONS)
    return state


def _state(engine: Engine) -> Array:
    states, key = current_core().state, f"{engine.name} engine's generator"
    if key not in states:
        states[key] = _seeded(engine, 0)
    return np.asarray(states[key])


def _draw(engine: Engine, size: Extent) -> Array:
    """32 random bits for each element."""
    partitions, width = size
    state = _state(engine)[:partitions]
    words = state.astype(np.uint64)
    salts = np.arange(1, words.shape[1], dtype=np.uint64) * _GOLDEN_GAMMA
    keys = _mix(words[:, :-1] + salts).sum(axis=1, keepdims=True)
    counters = words[:, -1:] + np.arange(width, dtype=np.uint64)
    state[:, -1] += width
    return (_mix(keys + counters * _GOLDEN_GAMMA) >> 32).astype(np.uint32)


def _uniform(size: Extent) -> Array:
    """Floats in [0, 1), from the Vector Engine."""
    return (_draw(Engine.vector, size) >> 8).astype(np.float32) / 2**24


def _generator_engine(given: object, default: Engine) -> Engine:
    engine = chosen_engine(given, *_STATE_WORDS)
    return default if engine is Engine.unknown else engine


def _state_in(tile: NkiTensor, name: str, given: object) -> Array:
    """The part of an engine's state that the tile is saved from or restored to."""
    engine = _generator_engine(given, Engine.gpsimd)
    require_target(3 if engine is Engine.gpsimd else 4, f"the state of the {engine.name} engine's generator")
    partitions, _ = extent(tile, name, SBUF if engine is Engine.gpsimd else None)
    require_extent(tile, name, (partitions, _STATE_WORDS[engine]))
    require_dtype(tile, name, uint32)
    return _state(engine)[:partitions]


@instruction
def rng(dst: NkiTensor, engine: Engine = Engine.vector, name: str | None = None) -> None:
    """Fills an integer tile with random bits."""
    engine = _generator_engine(engine, Engine.vector)
    size = extent(dst, "dst", SBUF if engine is Engine.gpsimd else None)
    require_integers("to hold random bits", dst=dst)
    write_wrapped(dst, _draw(engine, size))


@instruction
def rand2(dst: NkiTensor, min: PerPartition, max: PerPartition, name: str | None = None) -> None:
    """Fills a tile with numbers that are uniform between `min` and `max`."""
    require_target(4)
    size = extent(dst, "dst")
    low, high = per_partition(min, "min", size[0]), per_partition(max, "max", size[0])
    if not (low < high).all():
        raise NkiValidationError("min must be less than max")
    dst._write(low + _uniform(size) * (high - low))


@instruction
def dropout(dst: NkiTensor, data: NkiTensor, prob: PerPartition, name: str | None = None) -> None:
    """Copies `data`, with zero in place of each element with the probability `prob`. The rest are not scaled."""
    size = common_extent(dst=dst, data=data)
    require_dtype(dst, "dst", data.dtype)
    is_dropped = _uniform(size) < per_partition(prob, "prob", size[0])
    dst._write(np.where(is_dropped, np.zeros((), data.dtype.numpy), rows(data)))


@instruction
def set_rng_seed(src_seeds: NkiTensor, name: str | None = None) -> None:
    """Seeds the Vector Engine's generator with the 32 bits of a single element."""
    require_extent(src_seeds, "src_seeds", (1, 1))
    if src_seeds.dtype.itemsize != 4:
        raise NkiValidationError(f"src_seeds must have a type of 32 bits, but is {src_seeds.dtype}")
    _state(Engine.vector)[:] = _seeded(Engine.vector, rows(src_seeds).view(np.uint32).item())


@instruction
def rand_set_state(src_seeds: NkiTensor, engine: Engine = Engine.gpsimd, name: str | None = None) -> None:
    """Sets the state of an engine's generator in each partition of `src_seeds`."""
    state = _state_in(src_seeds, "src_seeds", engine)
    state[:] = rows(src_seeds)


@instruction
def rand_get_state(dst: NkiTensor, engine: Engine = Engine.gpsimd, name: str | None = None) -> None:
    """Saves the state of an engine's generator, for `rand_set_state`."""
    state = _state_in(dst, "dst", engine)
    dst._write(state)
