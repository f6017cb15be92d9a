"""Which NeuronCore a kernel is evaluated for."""

from .._cores import RUNNING
from .._evaluation import target
from ._constants import nc_version

__all__ = ["get_nc_sub_version", "get_nc_version"]


def get_nc_version() -> nc_version:
    """The generation, which `NEURON_PLATFORM_TARGET_OVERRIDE` chooses. It works outside a kernel too."""
    core = RUNNING.get()
    return nc_version(core.target if core else target())


def get_nc_sub_version() -> int:
    """The revision within the generation; the stand-in models the first."""
    return 0
