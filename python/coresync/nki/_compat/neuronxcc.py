"""`neuronxcc`, only as the way to `neuronxcc.nki.typing`."""

from . import neuronxcc_nki as nki

__all__ = ["nki"]
