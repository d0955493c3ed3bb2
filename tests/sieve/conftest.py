import pytest

from monitord.sieve import planning


@pytest.fixture(params=["band", "fourier"])
def path(request, monkeypatch):
    """Hold `Sieve` to one screen, whatever it costs."""
    fit_band = planning.fit_band

    def fit_at_no_cost(templates, threshold):
        # A basis is valid at any threshold, though the planner would not choose one at all of them.
        return fit_band(templates, 0.4)._replace(cycles_per_lag=-1e12)

    monkeypatch.setattr(planning, "fit_band", fit_at_no_cost if request.param == "band" else lambda *_: None)
    monkeypatch.setattr(planning, "fit_cycles", lambda *_: 0)
    return request.param
