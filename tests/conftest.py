from pathlib import Path

import pytest
from hypothesis import settings

LONGEST = ("from_prewatch_to_report", "two_processes_learn")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The real recordings that lie beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real recordings are not in ../shared/data")
    return folder


def pytest_collection_modifyitems(items):
    """The longest go first, so that no core waits for them at the end."""
    items.sort(key=lambda item: not any(words in item.name for words in LONGEST))
