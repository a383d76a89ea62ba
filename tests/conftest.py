import os
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings

import bayesda as bd

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    """The folder of published data sets that may not ship with the package."""
    folder = os.environ.get("BAYESDA_REFERENCE_DATA")
    if not folder:
        pytest.skip("BAYESDA_REFERENCE_DATA does not name a folder of reference data")
    return Path(folder)


@pytest.fixture(scope="session")
def trees():
    return bd.example("trees")


@pytest.fixture(scope="session")
def trees_fit(trees):
    return bd.fit(bd.PowerLaw("volume"), trees, random_seed=1)


@pytest.fixture(scope="session")
def precise_waves_fit():
    model = bd.AdditivePowerLaw("speed", power="infer")
    return bd.fit(model, bd.example("waves", noise=0.01), random_seed=1)


@pytest.fixture(scope="session")
def assert_same_posterior():
    """Assert that two fits agree in mean and sd, to within five Monte Carlo standard errors."""
    import arviz as az

    def check(first, second, names):
        one, two = (
            az.summary(fit.idata, var_names=names, round_to="none") for fit in (first, second)
        )
        for figure in ("mean", "sd"):
            error = (one[f"mcse_{figure}"] ** 2 + two[f"mcse_{figure}"] ** 2) ** 0.5
            assert ((one[figure] - two[figure]).abs() < 5 * error).all(), (one, two)

    return check
