import os
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings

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
