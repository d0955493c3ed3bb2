import pytest


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """Commands write to the current folder and the user's cache by default."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def no_pictures(monkeypatch):
    """Drawing takes longer than the rest of a small benchmark. The walk-through tests it."""
    monkeypatch.setattr("monitord.offline.openwhistle.pictures.draw_confusion", lambda *_: None)
    monkeypatch.setattr("monitord.offline.openwhistle.categories.draw_categories", lambda *_: [])
