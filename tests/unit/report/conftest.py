import shutil
from pathlib import Path

import pytest

from leafbench.analysis.loading import load_results
from leafbench.storage.run_store import RunStore

STUDY_DIRECTORY = Path(__file__).parents[2] / "fixtures" / "format_v1" / "study"


@pytest.fixture
def store(tmp_path):
    """A writable copy of a study with two models and two seeds."""
    return RunStore(shutil.copytree(STUDY_DIRECTORY, tmp_path / "study"))


@pytest.fixture
def results(store):
    return load_results(store)
