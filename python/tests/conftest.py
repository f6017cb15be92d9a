import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest


@pytest.fixture
def checkout():
    return Path(__file__).parents[2]


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        path = tmp_path / name
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    return write


@pytest.fixture
def python(write, checkout):
    """Runs a script in an interpreter of its own, in the checkout. A variable of `None` is unset."""

    def python(script, *arguments, status=0, **variables):
        environment = {name: value for name, value in (os.environ | variables).items() if value is not None}
        command = [sys.executable, write("script.py", script), *arguments]
        # The timeout only keeps a hang from holding up the other tests.
        done = subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True, timeout=600)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return python


@pytest.fixture
def endless(write):
    """A kernel that never ends, and never hangs."""
    write(
        "endless.wgsl",
        """
        @group(0) @binding(0) var<storage, read_write> go: array<u32>;

        @compute @workgroup_size(1)
        fn main() {
            while go[0] == 1u {
                core_barrier();
            }
        }
        """,
    )
    return write("endless.sync", "buffer go u32 1 = 1\nkernel endless.wgsl cores 2\n")
