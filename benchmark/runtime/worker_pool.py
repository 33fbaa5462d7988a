"""Calls functions in new processes, without importing torch again for each call.

A server process imports the libraries once and computes nothing, so it has no thread pool and no CUDA context. On Linux
it forks a child for each call. Elsewhere it executes one call and exits. Unlike multiprocessing, this does not rerun a
script that lacks a `__main__` guard, and it works inside a daemonic process.
"""

import gc
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from importlib import import_module
from typing import IO, Any, NamedTuple, NoReturn, Self

import cloudpickle
from threadpoolctl import threadpool_limits

from ..errors import LeafbenchError
from ..utils.formatting import summarize_exception
from ..utils.logging import disable_progress_bars

_CAN_FORK = sys.platform == "linux"


class WorkerError(LeafbenchError):
    """The function raised an unexpected exception, or its process ended without a result."""


class _Request(NamedTuple):
    pickled_function: bytes
    thread_count: int
    quiet: bool
    # A model file may have changed these since the server started.
    sys_path: list[str]
    environment: dict[str, str]


class _LogMessage(NamedTuple):
    logger_name: str
    level: int
    text: str


class _Outcome(NamedTuple):
    result: Any = None
    error: LeafbenchError | None = None


class _ChildExit(NamedTuple):
    status: int


class WorkerPool:
    """Starts one server for each concurrent call. It is thread-safe, and closing it cancels all calls."""

    def __init__(self, preloaded_modules: Sequence[str] = ()) -> None:
        self._preloaded_modules = preloaded_modules
        self._servers: list[subprocess.Popen[bytes]] = []
        self._idle_servers: list[subprocess.Popen[bytes]] = []
        self._lock, self._is_closed = threading.Lock(), False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start_servers(self, count: int) -> None:
        """Start servers in the background, so that their imports overlap with the caller's work."""
        with self._lock:
            self._idle_servers += [self._start_server() for _ in range(count - len(self._idle_servers))]

    def call[Result](
        self, function: Callable[[], Result], thread_count: int, *, quiet: bool = False, log_prefix: str = ""
    ) -> Result:
        """Return `function()`, and forward its log records. `quiet` discards its stdout and stderr."""
        try:
            request = _Request(cloudpickle.dumps(function), thread_count, quiet, sys.path, dict(os.environ))
        except (TypeError, pickle.PicklingError) as error:
            raise WorkerError(f"the model cannot be sent to a worker process: {error}") from error
        with self._lock:
            if self._is_closed:
                raise CancelledError
            server = self._idle_servers.pop() if self._idle_servers else self._start_server()
        assert server.stdin and server.stdout
        outcome = None
        try:
            _send(server.stdin, tuple(request))
            while not isinstance(message := pickle.load(server.stdout), _ChildExit):
                if isinstance(message, _LogMessage):
                    text = log_prefix + message.text.lstrip() if log_prefix else message.text
                    logging.getLogger(message.logger_name).log(message.level, text)
                else:
                    outcome = message
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            _close_input(server)
            status = server.wait()
        else:
            status = message.status
            with self._lock:
                self._idle_servers.append(server)
        if outcome is None and self._is_closed:
            raise CancelledError
        if outcome is None:
            hint = ", probably because the system ran out of memory" * (_CAN_FORK and status == -signal.SIGKILL)
            raise WorkerError(f"the worker process exited with status {status}{hint}")
        if outcome.error:
            raise outcome.error
        result: Result = outcome.result
        return result

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for server in self._idle_servers:
                server.kill()
        for server in self._servers:
            _close_input(server)
        for server in self._servers:
            with server:
                pass

    def _start_server(self) -> subprocess.Popen[bytes]:
        # -P prevents files in the working directory from shadowing libraries.
        command = [sys.executable, "-P", "-c", f"from {__name__} import serve_requests; serve_requests()"]
        # Without this variable, a library that calls torch.cuda.is_available() on import would break CUDA in a fork.
        environment = os.environ | {"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}
        server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        assert server.stdin
        _send(server.stdin, self._preloaded_modules)
        self._servers.append(server)
        return server


def serve_requests() -> NoReturn:
    """The server's main function. It reads requests from stdin until that is closed, and replies on stdout."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # A model that reads stdin or prints must not corrupt the protocol.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    with suppress(EOFError, BrokenPipeError):
        module_names = pickle.load(requests)
        gc.disable()
        for name in ("torch", *module_names):
            import_module(name)
        gc.freeze()
        gc.enable()
        while request := _Request(*pickle.load(requests)):
            if not _CAN_FORK or not (child_id := os.fork()):
                _execute_request(request, requests, replies)
            _send(replies, _ChildExit(os.waitstatus_to_exitcode(os.waitpid(child_id, 0)[1])))
    os._exit(0)


def _execute_request(request: _Request, requests: IO[bytes], replies: IO[bytes]) -> NoReturn:
    import torch

    threading.Thread(target=_exit_at_end_of_file, args=(requests,), daemon=True).start()
    # A custom model may be defined in a module that only the parent's sys.path can find.
    sys.path.extend(request.sys_path)
    os.environ.update(request.environment)
    if request.quiet:
        for descriptor in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    package_logger = logging.getLogger("leafbench")
    package_logger.addHandler(_ReplyHandler(replies))
    package_logger.setLevel(logging.INFO)
    package_logger.propagate = False
    disable_progress_bars()
    threadpool_limits(request.thread_count)
    torch.set_num_threads(request.thread_count)
    torch.manual_seed(0)
    try:
        outcome = _Outcome(pickle.loads(request.pickled_function)())
    except LeafbenchError as error:
        outcome = _Outcome(error=LeafbenchError(str(error)))
    except BaseException as error:
        outcome = _Outcome(error=WorkerError(summarize_exception(error)))
    try:
        sys.stdout.flush()
        _send(replies, outcome)
    finally:
        os._exit(0)


def _exit_at_end_of_file(requests: IO[bytes]) -> NoReturn:
    """The parent sends nothing during a call, so `read` returns only if the parent closes the pool or is killed."""
    os.read(requests.fileno(), 1)
    os._exit(1)


class _ReplyHandler(logging.Handler):
    def __init__(self, replies: IO[bytes]) -> None:
        super().__init__()
        self._replies = replies

    def emit(self, record: logging.LogRecord) -> None:
        _send(self._replies, _LogMessage(record.name, record.levelno, record.getMessage()))


def _send(stream: IO[bytes], message: object) -> None:
    stream.write(pickle.dumps(message))
    stream.flush()


def _close_input(server: subprocess.Popen[bytes]) -> None:
    assert server.stdin
    with suppress(OSError):
        server.stdin.close()
