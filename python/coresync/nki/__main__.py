"""`python -m coresync.nki SCRIPT [ARGUMENT...]` runs a script with the stand-in as `nki`."""

import argparse
import os
import runpy
import sys

from . import install


def main() -> None:
    parser = argparse.ArgumentParser("python -m coresync.nki", description="Runs a script with coresync as `nki`.")
    parser.add_argument("script")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="are passed to the script")
    script = parser.parse_args().script
    if not os.path.exists(script):
        parser.error(f"there is no file {script!r}")
    install()
    # As under `python SCRIPT`, the script can import its neighbours.
    sys.path[0] = os.path.dirname(os.path.realpath(script))
    del sys.argv[: sys.argv.index(script, 1)]
    runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main()
