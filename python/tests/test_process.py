"""The package as a guest in a process: signals, threads, forks, the exit and the terminal."""

import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import coresync

# The thread that presses Ctrl-C can run only if the wait has released the GIL.
CTRL_C = """
    import os, signal, sys, threading, coresync

    # A shell starts its background jobs with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def interrupted(call):
        threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
        call()
"""


@pytest.mark.parametrize("command", ["run", "check"])
def test_ctrl_c_stops_a_launch_and_the_device_goes_on(python, endless, command):
    script = f"""{CTRL_C}
    try:
        interrupted(lambda: coresync.{command}(sys.argv[1], deadline=None))
    except KeyboardInterrupt:
        print(coresync.run("examples/ring-all-reduce.sync"))
    """
    done = python(script, endless)
    assert (done.stdout, done.stderr) == ("ok\n", "")


def test_ctrl_c_ends_the_process_in_the_usual_way(python, endless):
    done = python(CTRL_C + "\n    interrupted(lambda: coresync.run(sys.argv[1]))", endless, status=-signal.SIGINT)
    assert done.stderr.endswith("KeyboardInterrupt\n")


def test_ctrl_c_leaves_work_on_the_host_that_cannot_be_stopped(python, tmp_path):
    os.mkfifo(tmp_path / "silent.sync")
    script = CTRL_C + "\n    interrupted(lambda: coresync.check(sys.argv[1]))"
    assert python(script, tmp_path / "silent.sync", status=-signal.SIGINT).stderr.endswith("KeyboardInterrupt\n")


@pytest.mark.parametrize("seconds", [0, 0.05, 0.3, 2])
def test_the_process_may_end_during_a_launch(python, endless, seconds):
    script = """
        import sys, threading, time, coresync
        threading.Thread(target=coresync.run, args=[sys.argv[1]], daemon=True).start()
        time.sleep(float(sys.argv[2]))
    """
    assert python(script, endless, str(seconds)).stderr == ""


def test_an_exit_handler_may_launch(python):
    script = """
        import atexit
        atexit.register(lambda: print(coresync.run("examples/ring-all-reduce.sync")))
        import coresync
        coresync.run("examples/ring-all-reduce.sync")
    """
    assert python(script).stdout == "ok\n"


def test_a_forked_child_gets_an_error_and_not_a_hang(python):
    script = """
        import os, sys, threading, time, coresync, pytest
        ring = "examples/ring-all-reduce.sync"

        def in_a_child(work):
            if os.fork() == 0:
                work()
                sys.exit(7)
            assert os.waitstatus_to_exitcode(os.wait()[1]) == 7

        def after_the_device_was_opened():
            assert coresync.check(ring).explored
            assert "forked" in coresync.check("tests/cases/kernel-shift.sync").findings[0].message
            with pytest.raises(coresync.DeviceError, match="forked"):
                coresync.run(ring)
            # These take over the stacks of the driver's threads, and free them.
            for _ in range(16):
                threading.Thread(target=time.sleep, args=[0.2]).start()

        coresync.check(ring)
        in_a_child(lambda: print(coresync.run(ring)))
        coresync.run(ring)
        in_a_child(after_the_device_was_opened)
        print(coresync.run(ring))
    """
    assert python(script).stdout == "ok\nok\n"


def test_threads_share_the_device(checkout):
    def total(ranks):
        result = coresync.run(checkout / "examples/ring-all-reduce.sync", constants={"N": ranks})
        return set(result.buffers["data0"].tolist())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, range(2, 14))) == [{ranks * (ranks + 1) / 2} for ranks in range(2, 14)]


def test_a_passing_run_prints_nothing_with_no_desktop(python):
    script = "import coresync; assert coresync.run('examples/ring-all-reduce.sync')"
    done = python(script, XDG_RUNTIME_DIR=None, WAYLAND_DISPLAY=None, DISPLAY=None, RUST_LOG=None)
    assert done.stdout + done.stderr == ""


def test_the_example_runs(python, checkout):
    shown = python((checkout / "examples/python/ring_all_reduce.py").read_text()).stdout
    assert "error[race]" in shown.split("Without the credits:")[1]


def test_the_manual_runs(python, checkout):
    blocks = re.findall(r"^```python\n(.*?)^```", (checkout / "docs/python.md").read_text(), re.DOTALL | re.MULTILINE)
    assert "error[race]" in python("".join(blocks)).stdout
