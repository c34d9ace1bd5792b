import os
import signal
import subprocess
import time
from pathlib import Path

from support import DISTOP, PYTHON, InFolder, call

# Each rank starts a child, says who they are, and waits.
WAITING = """
    import os, subprocess, time
    import distop

    @distop.sharded("x[n/tp] -> y[n/tp]", reference="relu", sizes={{"tp": 2}}, comm="{comm}")
    def waits(x, ctx):
        child = subprocess.Popen(["sleep", "600"])
        with open(f"new{{ctx.rank}}", "w") as file:
            print(os.getppid(), os.getpid(), child.pid, file=file)
        os.rename(f"new{{ctx.rank}}", f"pids{{ctx.rank}}")
        time.sleep(600)
"""


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Workers(InFolder):
    def start_waiting(self, comm):
        self.write("test_it.py", WAITING.format(comm=comm))
        self.scratch = self.folder / "tmp"
        self.scratch.mkdir()
        self.distop = subprocess.Popen(
            [DISTOP, "test", "test_it.py", "--python", PYTHON, "--timeout", "600"],
            cwd=self.folder,
            env={**os.environ, "TMPDIR": str(self.scratch)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self.addCleanup(self.distop.kill)
        files = [self.folder / "pids0", self.folder / "pids1"]
        self.assertTrue(wait_until(lambda: all(map(Path.exists, files))))
        self.pids = {pid for file in files for pid in file.read_text().split()}
        self.parent = files[0].read_text().split()[0]

    def assert_nothing_outlives(self, number):
        self.assertTrue(all(map(is_alive, self.pids)))
        self.assertTrue(list(self.scratch.glob("distop-*")))
        self.distop.send_signal(number)
        self.assertNotEqual(self.distop.wait(), 0)
        self.assertTrue(wait_until(lambda: not any(map(is_alive, self.pids))))
        self.assertTrue(wait_until(lambda: not list(self.scratch.glob("distop-*"))))

    def listening_addresses(self, pids):
        lines = call("ss", "--listening", "--tcp", "--udp", "--numeric", "--processes").stdout
        own = [line for line in lines.splitlines() if any(f"pid={pid}," in line for pid in pids)]
        return {line.split()[4].rsplit(":", 1)[0] for line in own}

    def test_gloo_stays_on_loopback_and_ends_with_a_killed_program(self):
        self.start_waiting("gloo")
        self.assertEqual(self.listening_addresses({*self.pids, self.distop.pid}), {"127.0.0.1"})
        self.assert_nothing_outlives(signal.SIGKILL)

    def test_mpi_ranks_open_no_port_and_end_with_a_killed_program(self):
        self.start_waiting("mpi")
        # Open MPI's mpirun itself opens a port on every interface.
        self.assertEqual(self.listening_addresses(self.pids - {self.parent}), set())
        self.assert_nothing_outlives(signal.SIGKILL)

    def test_an_interrupt_ends_the_workers(self):
        self.start_waiting("gloo")
        self.assert_nothing_outlives(signal.SIGINT)
