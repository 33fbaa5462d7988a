import logging
import os
import signal
import sys
import threading

import pytest
import torch

from leafbench.errors import LeafbenchError
from leafbench.runtime.worker_pool import WorkerError, WorkerPool


@pytest.fixture(scope="module")
def pool():
    with WorkerPool() as pool:
        yield pool


def test_call_uses_new_process_with_given_thread_count(pool):
    results = [pool.call(lambda: (os.getpid(), torch.get_num_threads()), thread_count) for thread_count in (2, 1)]
    assert [thread_count for _, thread_count in results] == [2, 1]
    assert len({os.getpid(), *(process_id for process_id, _ in results)}) == 3


def test_call_forwards_log_and_tolerates_standard_streams(pool, caplog):
    def use_streams():
        print("not a pickle", flush=True)
        logging.getLogger("leafbench.example").warning("  100%s")
        return sys.stdin.read()

    assert pool.call(use_streams, 1, log_prefix="run: ") == ""
    assert caplog.record_tuples == [("leafbench.example", logging.WARNING, "run: 100%s")]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: sys.exit(3), "SystemExit: 3"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "status -9"),
        (lambda lock=threading.Lock(): lock, "cannot be sent"),  # noqa: B008
    ],
)
def test_call_reports_failure_and_pool_stays_usable(pool, function, message):
    with pytest.raises(WorkerError, match=message):
        pool.call(function, 1)
    assert pool.call(lambda: 7, 1) == 7


def test_call_distinguishes_user_error_from_worker_error(pool):
    def raise_user_error():
        raise LeafbenchError("invalid shape")

    with pytest.raises(LeafbenchError, match=r"^invalid shape$") as error_info:
        pool.call(raise_user_error, 1)
    assert not isinstance(error_info.value, WorkerError)


def test_call_sees_environment_and_sys_path_changed_after_server_start(pool, monkeypatch, tmp_path):
    pool.call(int, 1)
    (tmp_path / "late_module.py").write_text("VALUE = 3")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("LATE_VARIABLE", "4")
    assert pool.call(lambda: (__import__("late_module").VALUE, os.environ["LATE_VARIABLE"]), 1) == (3, "4")
