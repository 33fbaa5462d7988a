import pytest


@pytest.fixture(scope="session")
def limit_threads():
    """Overrides the fixture of the other tests, so that the benchmarks use all cores."""
