from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr

import bayesda as bd
from bayesda.studies.parallel import map_seeded


@pytest.fixture(scope="module", params=["threads", "dask"])
def executor(request):
    if request.param == "threads":
        with ThreadPoolExecutor(2) as pool:
            yield pool
        return
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client.get_executor()


def test_items_keep_their_order_and_get_their_own_streams(executor):
    def draw(item, rng):
        return item + rng.random()

    here = map_seeded(draw, [0, 0, 5], np.random.default_rng(0))
    assert here == map_seeded(draw, [0, 0, 5], np.random.default_rng(0), executor)
    assert here[0] != here[1] and here[2] > 5


def test_a_path_is_the_same_on_an_executor(executor):
    here, there = (
        bd.sensitivity(
            bd.PowerLaw("volume"),
            bd.example("trees"),
            tolerances=[0.01, 0.1, 1],
            random_seed=3,
            executor=where,
        )
        for where in (None, executor)
    )
    xr.testing.assert_identical(here, there)


def test_a_check_is_the_same_on_an_executor(executor):
    model = bd.PowerLaw("volume", noise="student")
    here, there = (
        bd.check_dimensions(model, bd.example("trees"), random_seed=3, executor=where)
        for where in (None, executor)
    )
    assert here.to_dict() == there.to_dict()
