"""The exceptions. A program that hangs, races or is wrong raises none: that is a result with findings."""

from collections.abc import Sequence

from coresync._results import Finding


class Error(Exception):
    """A call could not do its work. `findings` has the cause with its source lines, where a file or a rule gave it."""

    def __init__(self, message: str, findings: Sequence[Finding] = ()) -> None:
        super().__init__(message)
        self.findings = list(findings)


class InvalidError(Error, ValueError):
    """A file, an argument or a builder's call breaks a rule, or a file cannot be read. Nothing ran."""


class DeviceError(Error, RuntimeError):
    """There is no adapter, or it is too small, lacks a feature or has failed."""


class InternalError(Error, RuntimeError):
    """A bug in coresync."""
