import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy import stats

import bayesda as bd

X = np.geomspace(1, 100, 60)
NOISE = np.random.default_rng(0).lognormal(0, 0.05, 60)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def trees():
    return bd.fit(bd.PowerLaw("volume"), bd.example("trees"), random_seed=1)


def fit(model, data):
    return bd.fit(model, data, random_seed=1)


def line(ax, label):
    (found,) = [each for each in ax.lines if each.get_label().strip().startswith(label)]
    return np.asarray(found.get_xdata(), float), np.asarray(found.get_ydata(), float)


def band(ax, label, x):
    """The shaded interval at one of its own abscissae."""
    (found,) = [each for each in ax.collections if label in each.get_label()]
    corners = found.get_paths()[0].vertices
    heights = corners[np.isclose(corners[:, 0], x), 1]
    return heights.min(), heights.max()


def assert_labels_fit(figure):
    """Every label and legend lies inside the figure, and none covers another."""
    figure.canvas.draw()
    parts = [p for ax in figure.axes for p in (ax.xaxis.label, ax.yaxis.label, ax.get_legend())]
    boxes = [
        p.get_window_extent() for p in parts if p and not (isinstance(p, Text) and not p.get_text())
    ]
    for i, box in enumerate(boxes):
        assert all(figure.bbox.padded(1).contains(*corner) for corner in box.corners())
        assert not box.count_overlaps(boxes[:i])


def test_one_predictor_is_drawn_in_its_own_units_with_the_predicted_band():
    kelvin = 273.15 + 3 * X
    result = fit(
        bd.PowerLaw("q", constraint="free"), {"T [degC]": 3 * X, "q [kW]": 1e-9 * kelvin**4 * NOISE}
    )
    ax = bd.plot_fit(result, ci_prob=0.8)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("T [degC]", "q [kW]")
    x, law = line(ax, "law")
    np.testing.assert_allclose(law, 1e-9 * (x + 273.15) ** 4, rtol=0.04)
    expected = result.predict({"T": [300]}, ci_prob=0.8).iloc[0]
    assert band(ax, "80% band", 300) == pytest.approx((expected["lower"], expected["upper"]))


def test_two_groups_collapse_the_rows_onto_one_curve(trees):
    ax, table = bd.plot_fit(trees), trees.data
    x, y = line(ax, "data")
    np.testing.assert_allclose(x, 12 * table["height"] / table["diameter"])
    np.testing.assert_allclose(y, 12**3 * table["volume"] / table["diameter"] ** 3)
    slenderness, law = line(ax, "law")
    expected = trees.predict({"diameter [ft]": 1, "height [ft]": slenderness}, kind="law")
    np.testing.assert_allclose(law, expected["median"], rtol=1e-6)
    assert_labels_fit(ax.figure)


def test_otherwise_observed_is_drawn_against_predicted():
    result = fit(bd.PowerLaw("volume", constraint="free"), bd.example("trees"))
    ax = bd.plot_fit(result)
    assert ax.get_xlabel() == "predicted volume [ft^3]"
    np.testing.assert_allclose(line(ax, "data"), result.residuals()[["median", "observed"]].T)


def test_outliers_are_ringed_and_names_stay_text():
    y = 2 * X * NOISE
    y[7] *= 10
    names = (r"$\bad$", "<b>λ")
    ax = bd.plot_fit(
        fit(bd.PowerLaw(names[1], noise="student"), dict(zip(names, (X, y), strict=True)))
    )
    assert [values.tolist() for values in line(ax, "outliers: row 7")] == [[X[7]], [y[7]]]
    assert_labels_fit(ax.figure)  # As mathematics, the name would fail to draw.


@pytest.mark.parametrize("size", [1e-9, 1, 1e7])
def test_ticks_give_whole_values_that_do_not_collide(size):
    x = size * (1 + X / 1000)
    ax = bd.plot_fit(fit(bd.PowerLaw("y"), {"x": x, "y": x * NOISE}))
    ax.figure.canvas.draw()
    for labels, ticks in (
        (ax.get_xticklabels(), ax.get_xticks()),
        (ax.get_yticklabels(), ax.get_yticks()),
    ):
        np.testing.assert_allclose([float(t.get_text().replace("−", "-")) for t in labels], ticks)
        boxes = [label.get_window_extent() for label in labels]
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_given_axes_are_used_and_no_figure_is_opened(trees):
    ax, figure = Figure().subplots(), Figure()
    assert bd.plot_fit(trees, ax=ax) is ax
    assert bd.plot_predictive_check(trees, figure=figure) is figure
    assert not pyplot.get_fignums()


def test_the_predictive_check_shows_a_funnel_when_noise_is_on_the_wrong_scale():
    figure = bd.plot_predictive_check(
        fit(bd.PowerLaw("y", noise="normal", noise_scale="linear"), {"x": X, "y": X * NOISE})
    )
    values, shares = line(figure.axes[0], "data")
    np.testing.assert_allclose(shares, stats.ecdf(X * NOISE).cdf.evaluate(values))
    misses = np.abs(line(figure.axes[1], "data")[1])
    assert misses[40:].mean() > 3 * misses[:20].mean()
    assert_labels_fit(figure)


def test_terms_and_their_shares():
    figure = bd.plot_terms(fit(bd.AdditivePowerLaw("y"), {"x": X, "y": (30 + 0.3 * X**2) * NOISE}))
    above, below = figure.axes
    x, rising = max((line(above, f"term {j}") for j in (0, 1)), key=lambda term: term[1][-1])
    np.testing.assert_allclose(rising[60:], 0.3 * x[60:] ** 2, rtol=0.15)
    shares = np.array([each.get_ydata() for each in below.lines[:2]])
    np.testing.assert_allclose(shares.sum(axis=0), 1)
    assert x[np.abs(shares[0] - 0.5).argmin()] == pytest.approx(10, rel=0.15)
    assert_labels_fit(figure)


def test_a_mixture_shows_membership():
    upper = np.arange(60) % 2 == 0
    result = fit(bd.PowerLawMixture("y"), {"x": X, "y": np.where(upper, 9 * X, X**0.5) * NOISE})
    chances = line(bd.plot_terms(result).axes[1], "component 0")[1]
    assert np.nanmin(chances) > 0.99 and abs(np.corrcoef(chances > 0, upper)[0, 1]) > 0.999
    assert len(line(bd.plot_fit(result), "component 1")[0]) > 10


def test_the_sensitivity_path():
    path = bd.sensitivity(bd.PowerLaw("volume"), bd.example("trees"), tolerances=[0.001, 0.1, 3])
    figure = bd.plot_sensitivity(path)
    np.testing.assert_allclose(line(figure.axes[0], "height")[1][[0, 2]], [1.01, 1.12], atol=0.02)
    assert len(figure.axes) == 4
    assert_labels_fit(figure)


def test_the_boxcox_curves_and_the_transformation():
    wool = fit(bd.BoxCox("cycles ~ ."), bd.example("wool"))
    figure = bd.plot_boxcox(wool)
    powers, density = line(figure.axes[0], "Box and Cox's maximised")
    assert powers[density.argmax()] == pytest.approx(-0.06, abs=0.005)
    assert np.trapezoid(density, powers) == pytest.approx(1)
    assert_labels_fit(figure)

    figure, frame = bd.plot_transformation(wool), wool.data.frame
    design = np.column_stack([np.ones(27), frame[["length", "amplitude", "load"]]])
    fitted = design @ np.linalg.lstsq(design, frame["cycles"])[0]
    before, _, after, _ = (ax.lines[0].get_data() for ax in figure.axes)
    np.testing.assert_allclose(before, [fitted, frame["cycles"] - fitted], atol=1e-6)
    assert after[1].std() < before[1].std() / 3
    assert_labels_fit(figure)


def test_a_regression_with_no_predictor_is_drawn_by_row():
    result = fit(bd.BoxCox("volume ~ 1"), bd.example("trees"))
    assert bd.plot_fit(result).get_xlabel() == "row"
    assert len(bd.plot_boxcox(result).axes) == 1


def test_the_distribution_plot_counts_every_row_and_ranks_the_families():
    values = np.round(stats.gamma(3, scale=2).ppf(np.arange(0.5, 200) / 200), 1)
    found = bd.select_distribution(
        {"t [h]": values}, "t", families=["normal", "gamma"], random_seed=1
    )
    figure = bd.plot_distribution(found)
    axes = {ax.get_label(): ax for ax in figure.axes}
    counts, edges, _ = axes["H"].patches[-1].get_data()
    np.testing.assert_allclose(counts, np.histogram(values, edges)[0], atol=1e-9)
    assert counts.sum() == pytest.approx(200)
    np.testing.assert_allclose(*line(axes["Q"], "data"), rtol=0.06, atol=0.1)
    assert [label.get_text() for label in axes["R"].get_yticklabels()] == ["gamma", "normal"]
    assert_labels_fit(figure)


def test_the_comparison_shows_each_difference(trees):
    ranking = bd.compare({"law": trees, "cone": "pi / 12 * diameter^2 * height"}, random_seed=1)
    ax = bd.plot_comparison(ranking)
    shown = [bar.lines[0].get_xdata()[0] for bar in ax.containers]
    assert shown == pytest.approx(ranking.table["elpd_diff"].tolist())


@pytest.mark.parametrize("name", [name for name in bd.__all__ if name.startswith("plot_")])
def test_the_wrong_kind_of_result_is_refused(name):
    with pytest.raises(bd.BayesdaError, match="needs"):
        getattr(bd, name)("trees")
    assert not pyplot.get_fignums()
