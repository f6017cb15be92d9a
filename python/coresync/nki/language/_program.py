"""What a kernel can ask about the core that runs it, and small helpers of the language."""

from __future__ import annotations

from collections.abc import Sequence

from .._cores import current_core, instruction
from .._errors import NkiValidationError
from .._layout import integer, integers
from .._runtime_index import DynamicSlice, VirtualRegister
from .._tensor import PARTITIONS, NkiTensor
from ..isa._copy_rules import require_tensor
from ..isa._version import get_nc_version

__all__ = ["device_print", "ds", "num_programs", "program_id", "program_ndim", "tile_size"]

#: In each partition, by NeuronCore version.
_SBUF_BYTES = {2: 192 * 1024, 3: 224 * 1024, 4: 256 * 1024}
_RESERVED_SBUF_BYTES = 16 * 1024 + 8


class _TileSize:
    """The limits of the hardware on tiles."""

    pmax = PARTITIONS
    psum_fmax = psum_bank_fmax = 512
    psum_bank_fmax_bytes = 2048
    psum_num_banks = 8
    gemm_stationary_fmax = 128
    gemm_moving_fmax = 512
    bn_stats_fmax = 512
    psum_min_align = 4
    sbuf_min_align = 1

    @property
    def sbuf_size_bytes(self) -> int:
        return PARTITIONS * _SBUF_BYTES[get_nc_version()]

    @property
    def sbuf_fmax_bytes(self) -> int:
        """AWS gives no figure. v4 gets that of v3, which it has at least."""
        return _SBUF_BYTES[min(get_nc_version(), 3)] - _RESERVED_SBUF_BYTES

    total_available_sbuf_size = sbuf_fmax_bytes

    @property
    def sbuf_fmax(self) -> int:
        return self.sbuf_fmax_bytes // 4


tile_size = _TileSize()


def _check_axes(axes: int | Sequence[int]) -> None:
    if integers(axes, "an axis") != (0,):
        raise NkiValidationError(f"the launch grid has only the axis 0, not {axes}")


def program_id(axis: int = 0) -> int:
    """The number of this core."""
    _check_axes(axis)
    return current_core().id


def num_programs(axes: int | Sequence[int] | None = 0) -> int:
    """How many cores run the kernel."""
    _check_axes(0 if axes is None else axes)
    return current_core().count


def program_ndim() -> int:
    """The dimensions of the launch grid: 1 for two cores, and 0 for one."""
    return int(current_core().count > 1)


def ds(start: int | VirtualRegister | NkiTensor, size: int) -> DynamicSlice:
    """The slice of `size` elements from `start`, which may be known only at run time."""
    if not isinstance(start, (int, VirtualRegister, NkiTensor)):
        start = integer(start, "the start of a slice")
    return DynamicSlice(start, integer(size, "the size of a slice"))


@instruction
def device_print(print_prefix: str, tensor: NkiTensor) -> None:
    """Prints a tensor's values at once."""
    print(print_prefix, require_tensor(tensor, "tensor")._read(), sep="\n")
