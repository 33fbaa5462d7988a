from types import SimpleNamespace

import torch

from leafbench.runtime.device_lease import register_device_use
from leafbench.utils.filesystem import get_cache_directory


def test_register_device_use_detects_only_live_runs_on_same_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: SimpleNamespace(uuid=device.index))
    first_gpu, second_gpu = torch.device("cuda:0"), torch.device("cuda:1")
    (get_cache_directory("gpus/0") / "stale-lease").touch()
    with register_device_use(first_gpu) as is_shared, register_device_use(second_gpu):
        assert not is_shared()
        with register_device_use(first_gpu) as is_shared_for_second_run:
            assert is_shared() and is_shared_for_second_run()
        assert not is_shared()
