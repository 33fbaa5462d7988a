from functools import partial

import pytest

from leafbench.utils import forking


@pytest.fixture(autouse=True)
def use_three_processes(monkeypatch):
    monkeypatch.setattr(forking, "cpu_count", lambda: 3)


@pytest.mark.parametrize("task_count", [0, 1, 7])
def test_run_in_forks_runs_each_task_once(task_count, tmp_path):
    def append_line(index):
        with (tmp_path / "log").open("a") as file:
            file.write(f"{index}\n")

    (tmp_path / "log").touch()
    forking.run_in_forks([partial(append_line, index) for index in range(task_count)])
    assert sorted(map(int, (tmp_path / "log").read_text().split())) == list(range(task_count))


def test_run_in_forks_raises_exception_of_child():
    with pytest.raises(ZeroDivisionError):
        forking.run_in_forks([lambda: None, lambda: 1 / 0])
