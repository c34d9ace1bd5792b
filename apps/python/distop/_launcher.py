"""Starts and ends pools of workers, and ends them all when the program does.

It imports a framework once and then forks, which takes milliseconds where an import takes seconds.
It runs no kernel, and none of a user's code but what --preload names, so it has no threads that a
fork would lose.
"""

import contextlib
import gc
import importlib
import os
import shutil
import signal
import socket
import sys
import tempfile
import traceback
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from . import _worker
from ._channel import Channel
from ._context import Json

# Open MPI 4 and 5 name some of these differently.
ON_ONE_MACHINE = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "^tcp,ofi,uct,openib,usnic",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "PRTE_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "OMPI_MCA_ess_singleton_isolated": "1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}
SCRATCH_FOLDERS = [
    "OMPI_MCA_orte_tmpdir_base",
    "PRTE_MCA_prte_tmpdir_base",
    "OMPI_MCA_btl_vader_backing_directory",
    "OMPI_MCA_btl_sm_backing_directory",
]


def find_mpirun() -> str:
    """One beside this Python belongs to the MPI that its mpi4py uses."""
    folders = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    mpirun = shutil.which("mpirun", path=folders)
    if mpirun is None:
        raise FileNotFoundError('comm="mpi" needs mpirun, which is not on the PATH')
    return mpirun


class Launcher:
    def __init__(self, channel: Channel, folder: str) -> None:
        self.channel = channel
        self.folder = folder
        self.pools: dict[int, list[int]] = {}

    def fork(self, run: Callable[[], object]) -> int:
        launcher = os.getpid()
        pid = os.fork()
        if pid != 0:
            return pid
        try:
            os.setpgid(0, 0)  # so that what it starts ends with it
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            _worker.end_with_parent(launcher)
            self.channel.connection.close()
            run()
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def start(self, request: Json) -> Json:
        address, size = request["address"], request["size"]
        pids = self.pools[request["pool"]] = []
        folder = os.path.join(self.folder, str(request["pool"]))
        os.mkdir(folder)
        if request["mpi"]:
            boot = os.path.join(os.path.dirname(__file__), "_boot.py")
            command = [find_mpirun(), "-np", str(size), sys.executable, "-u", boot, "worker"]
            environment = {**os.environ, **dict.fromkeys(SCRATCH_FOLDERS, folder)}
            environment["OMPI_MCA_ess_singleton_isolated"] = "0"
            command += [address, folder]
            pids.append(self.fork(lambda: os.execve(command[0], command, environment)))
            return {}
        for module in request["preload"]:
            try:
                importlib.import_module(module)
            except (Exception, SystemExit) as error:
                raise ImportError(f"preloading {module} has raised {error!r}") from error
        # A worker's collector would walk through all that, and so copy its pages.
        gc.freeze()
        for rank in range(size):
            pids.append(self.fork(partial(_worker.serve, address, folder, rank, size)))
        return {}

    def poll(self, request: Json) -> Json:
        options = os.WEXITED | os.WNOHANG | os.WNOWAIT
        pids = self.pools[request["pool"]]
        return {"has_ended": any(os.waitid(os.P_PID, pid, options) for pid in pids)}

    def stop(self, request: Json) -> Json:
        """A negative status is the signal that ended the process."""
        pids = self.pools.pop(request["pool"])
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
            os.kill(pid, signal.SIGKILL)  # it may not be in its group
        return {"statuses": [os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in pids]}

    def serve(self) -> None:
        actions = {"start": self.start, "poll": self.poll, "stop": self.stop}
        while True:
            request, _ = self.channel.receive()
            try:
                reply = actions[request["do"]](request)
            except Exception as error:
                reply = {"error": str(error)}
            self.channel.send(reply)

    def end(self, *_: object) -> NoReturn:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        for pool in list(self.pools):
            self.stop({"pool": pool})
        shutil.rmtree(self.folder, ignore_errors=True)
        os._exit(0)


def main() -> None:
    channel = Channel(socket.socket(fileno=os.dup(0)))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    launcher = Launcher(channel, tempfile.mkdtemp(prefix="distop-"))
    # The program's end sends SIGTERM, even if the program is killed.
    signal.signal(signal.SIGTERM, launcher.end)
    os.environ.update(ON_ONE_MACHINE)
    os.environ.update(dict.fromkeys(SCRATCH_FOLDERS, launcher.folder))
    # JAX spends most of a case compiling, and small shapes come again and again.
    os.environ["JAX_COMPILATION_CACHE_DIR"] = os.path.join(launcher.folder, "jax")
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    try:
        launcher.serve()
    finally:
        launcher.end()
