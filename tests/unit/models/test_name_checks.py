import sys

import pytest
import timm
from factories import write_file

from leafbench import LeafbenchError
from leafbench.models.name_checks import check_model_name, scan_timm_sources


def test_timm_scan_accepts_every_registered_name(monkeypatch):
    aliases = [*timm.models.get_deprecated_models(), "hf-hub:owner/model"]
    names = [*timm.list_models(), *timm.list_models(include_tags=True), *aliases]
    assert len(scan_timm_sources()[0]) > 1000
    monkeypatch.delitem(sys.modules, "timm")
    for name in names:
        check_model_name(f"timm:{name}")
    with pytest.raises(LeafbenchError, match=r"Did you mean resnet18\.tv_in1k"):
        check_model_name("timm:resnet18.tv_in1")


@pytest.mark.parametrize("source", ["from helpers import *", "globals()['ne' + 't'] = 1", "from helpers import net"])
def test_function_check_accepts_indirect_definition(tmp_path, source):
    check_model_name(f"{write_file(tmp_path / 'a.py', source.encode())}:net")
    with pytest.raises(LeafbenchError, match="Did you mean Net2"):
        check_model_name(f"{write_file(tmp_path / 'a.py', b'class Net2: pass')}:net")
