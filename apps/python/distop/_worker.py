"""A process that answers the program's requests: as the reference, or as a rank."""

import ctypes
import faulthandler
import functools
import importlib
import inspect
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from ._adapter import Call, Place, Ranks, Whole
from ._channel import Array, Channel
from ._context import Context, Json
from ._declarations import declarations_of, import_file, keywords_of, listed
from ._program import IN_WORKER
from ._subject import Function, Subject
from ._tracebacks import describe_error, describe_stack

PR_SET_PDEATHSIG = 1
IDLE_SECONDS = 0.02  # of CPU time between two looks; gloo's threads use less with nothing to do


def end_with_parent(parent: int) -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def end_group_with_this_process() -> None:
    """For a rank of mpirun, whose process group the launcher does not know."""
    os.setpgid(0, 0)
    rank = os.getpid()
    if os.fork() != 0:
        return
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGTERM)
    if os.getppid() == rank:
        signal.sigwait({signal.SIGTERM})
    os.killpg(0, signal.SIGKILL)


def subject_of(case: Json) -> Subject[..., Any]:
    subject: Subject[..., Any] = getattr(import_file(case["file"]), case["name"])
    return subject


def adapter_of(case: Json) -> Any:
    return importlib.import_module(f"._{case['framework']}", __package__)


def params_of(subject: Subject[..., Any], sent: Json) -> Json:
    """A drawn value comes as its place in the user's list, so that it can be anything."""
    declared = subject.declaration.params
    return {
        name: listed(declared[name])[param["index"]] if "index" in param else param["value"]
        for name, param in sent.items()
    }


def taken_by(function: Function, values: Json) -> Json:
    names = keywords_of(function)
    return {name: value for name, value in values.items() if names is None or name in names}


def takes_context(function: Function) -> bool:
    try:
        return "ctx" in inspect.signature(function).parameters
    except ValueError:
        return False


def bind(function: Function, params: Json) -> Call:
    keywords = taken_by(function, params)
    wants_context = takes_context(function)

    def call(context: Context, inputs: Sequence[Any]) -> list[Any]:
        result = function(*inputs, **keywords, **({"ctx": context} if wants_context else {}))
        return list(result) if isinstance(result, tuple | list) else [result]

    return call


def arrays_at(numbers: Any, arrays: list[Array]) -> Any:
    """The same nested lists, with each number replaced by that array."""
    if isinstance(numbers, list):
        return [arrays_at(number, arrays) for number in numbers]
    return None if numbers is None else arrays[numbers]


class Worker:
    """Each method but the last two answers the request of its name."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self.adapters: dict[str, Ranks] = {}
        self.case: Json = {}
        self.whole: Whole
        self.modules = 0  # how many were imported when the request came

    def declare(self, file: str) -> Json:
        return {"subjects": declarations_of(file)}

    def load(self, case: Json) -> Json:
        subject_of(case)
        adapter_of(case)
        return {}

    def assume(self, case: Json, draws: list[Json]) -> Json:
        subject = subject_of(case)
        assume = subject.declaration.assume
        assert assume is not None
        for number, draw in enumerate(draws):
            if assume(**taken_by(assume, {**draw["sizes"], **params_of(subject, draw["params"])})):
                return {"first": number}
        return {}

    def fill(self, case: Json, name: str, dtype: str, data: Array) -> Json:
        change = subject_of(case).declaration.fills[name]
        filled: Json = adapter_of(case).fill(change, data, dtype)
        return filled

    def begin(self, case: Json, data: list[Array]) -> Json:
        subject = subject_of(case)
        reference = subject.declaration.reference
        function = reference if callable(reference) else subject.function
        call = bind(function, params_of(subject, case["params"]))
        self.whole = adapter_of(case).Whole(case, call)
        return {"results": self.whole.forward(data)}

    def evaluate(self, wide: list[bool], data: list[list[list[Array]]]) -> Json:
        runs = [
            self.attempt(functools.partial(self.whole.evaluate, inputs, incoming, is_wide))
            for is_wide, (inputs, incoming) in zip(wide, data, strict=True)
        ]
        return {"runs": [run if isinstance(run, dict) else {"results": run} for run in runs]}

    def derivative(self, index: int, data: list[Array]) -> Json:
        *inputs, direction = data
        return {"results": self.whole.derivative(inputs, index, direction)}

    def prepare(self, case: Json) -> Json:
        subject_of(case)
        if case["framework"] not in self.adapters:
            self.adapters[case["framework"]] = adapter_of(case).Ranks(self.place, case)
        self.adapters[case["framework"]].prepare(case)
        return {}

    def forward(self, case: Json, held: list[Json], data: list[list[Array]]) -> Json:
        self.case = case
        subject = subject_of(case)
        call = bind(subject.function, params_of(subject, case["params"]))
        return {"results": self.adapters[case["framework"]].forward(case, call, held, data)}

    def backward(self, data: list[list[Array | None]]) -> Json:
        return {"results": self.adapters[self.case["framework"]].backward(data)}

    def attempt(self, action: Callable[[], Any]) -> Any:
        try:
            return action()
        except BaseException as error:  # a user's sys.exit() too
            refuses = listed(subject_of(self.case).declaration.refuses) if self.case else []
            return {"raised": describe_error(error), "refused": isinstance(error, tuple(refuses))}

    def answer(self, request: Json, arrays: list[Array]) -> Any:
        self.modules = len(sys.modules)
        method = getattr(self, request.pop("do"))
        if "data" in request:
            request["data"] = arrays_at(request["data"], arrays)
        return self.attempt(functools.partial(method, **request))


def connect(address: str, rank: int, purpose: str) -> Channel:
    connection = socket.socket(socket.AF_UNIX)
    connection.connect("\0" + address)
    channel = Channel(connection)
    channel.send({"rank": rank, "purpose": purpose})
    return channel


def tell_where(channel: Channel, thread: int, worker: Worker) -> NoReturn:
    """Whenever it is asked, says where a thread stands and what it has done since last time."""
    clock = time.pthread_getcpuclockid(thread)
    of_thread = of_process = 0.0
    try:
        while True:
            channel.receive()
            has_run = time.clock_gettime(clock) > of_thread
            is_quiet = time.process_time() - of_process < IDLE_SECONDS
            known, worker.modules = worker.modules, len(sys.modules)
            frame = sys._current_frames()[thread]
            is_in_torch = frame.f_globals.get("__name__", "").startswith("torch.")
            state = {
                "has_imported": worker.modules > known,
                "is_busy": not is_quiet and "mpi4py.MPI" not in sys.modules,  # MPI waits by polling
                "is_stuck": is_in_torch and is_quiet and not has_run,
            }
            channel.send({**describe_stack(frame), **state})
            of_thread, of_process = time.clock_gettime(clock), time.process_time()
    finally:
        os._exit(1)


def serve(address: str, folder: str, rank: int, size: int) -> NoReturn:
    output = connect(address, rank, "output").connection
    os.dup2(output.fileno(), 1)
    os.dup2(output.fileno(), 2)
    faulthandler.enable(all_threads=False)
    os.environ[IN_WORKER] = "1"
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(size))
    sys.path.append(os.getcwd())
    stack = connect(address, rank, "stack")
    worker = Worker(Place(rank, size, folder))
    threading.Thread(target=tell_where, args=(stack, threading.get_ident(), worker)).start()
    requests = connect(address, rank, "requests")
    try:
        while True:
            requests.send(worker.answer(*requests.receive()))
    finally:
        os._exit(1)


def main(address: str, folder: str) -> NoReturn:
    """Under mpirun."""
    end_with_parent(os.getppid())
    end_group_with_this_process()
    from mpi4py import MPI

    serve(address, folder, MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size)
