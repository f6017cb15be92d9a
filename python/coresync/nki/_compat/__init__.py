"""Modules outside `nki` that kernels import from AWS's packages."""
