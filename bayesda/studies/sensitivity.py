"""How much the conclusions owe to the dimensional constraint."""

from __future__ import annotations

from collections.abc import Iterable
from concurrent.futures import Executor
from functools import partial
from typing import Any, cast

import numpy as np
import xarray as xr

from bayesda.errors import BayesdaError
from bayesda.graph.blocks import working
from bayesda.models import options
from bayesda.models.means.exponents import WIDE
from bayesda.models.means.power_terms import PowerTerms
from bayesda.results import criteria
from bayesda.results.fit import Fit
from bayesda.results.fitting import Seed, generator
from bayesda.results.law.offset import constraints, gaps_of
from bayesda.results.law.terms import law_of, term_draws
from bayesda.studies.check.variants import Variants
from bayesda.studies.parallel import map_seeded
from bayesda.studies.tightening import Loose

_POINTS, _FEW, _LARGE, _STRETCH = 25, 6, 5000, 13
_TIGHT = (1e-8, 1e-3)
_WIDER = 2.0
_CLEAR_NATS = 2.0


def sensitivity(
    model: Any,
    data: Any = None,
    *,
    tolerances: Iterable[float] | None = None,
    ci_prob: float = 0.95,
    sampler: str = "auto",
    draws: int = 1000,
    chains: int = 4,
    random_seed: Seed = None,
    executor: Executor | None = None,
) -> xr.Dataset:
    """Fit a model along a path of soft constraints, from hard to free.

    At each point the gap in every dimension has the prior Normal(0, tolerance). The predictors,
    rows and noise law are the same throughout, and so is the model's graph. Where a fit is slow,
    its draws are reweighted for the tighter tolerances, for as long as they serve.

    Parameters
    ----------
    model
        A `PowerLaw`, `AdditivePowerLaw` or `PowerLawMixture`. Its own constraint is ignored.
        Or a `Fit` of one, without `data`.
    data
        A `Table`, or any source that `read` takes.
    tolerances
        Positive numbers. The default is 25, evenly spaced in the logarithm, from well below what
        the data can resolve up to 5, which is the free model. With over 5,000 parameters it is 6.
    ci_prob
        The probability inside the equal-tailed intervals.
    sampler, draws, chains
        As in `fit`, for each of the fits.
    random_seed
        Makes the result repeatable, with or without an executor.
    executor
        Any ``concurrent.futures.Executor``, to work on stretches of the path side by side.

    Returns
    -------
    Dataset
        Over ``tolerance``: the posterior means of ``exponent``, ``dimension_gap``, ``sigma`` and
        any ``slope``, each with its ``_sd``, ``_lower`` and ``_upper``; ``elpd_loo`` and its
        ``elpd_diff`` from the best point, each with its ``_se``; ``log_evidence`` (NaN if unknown);
        and ``converged``. ``attrs["finding"]`` says which conclusions move. Pick a point with
        ``path.sel({"tolerance": 0.1}, method="nearest")``: xarray ignores ``sel(tolerance=0.1)``.

    Examples
    --------
    >>> import bayesda as bd
    >>> path = bd.sensitivity(bd.PowerLaw("volume"), bd.example("trees"), tolerances=[0.001, 3])
    >>> path["exponent"].sel(predictor="height").round(1).values.tolist()
    [1.0, 1.1]
    """
    tail = options.tail(ci_prob)
    rng = generator(random_seed)
    with working("Varying the tolerance"):
        variants = Variants(model, data, sampler, draws, chains)
        free = variants.bind(constraint="free")
        terms = constraints(cast(PowerTerms, free.mean))
        if any(term.shortfall.any() for term in terms):
            pinned = ", with these exponents pinned," if free.spec.fixed else ""
            raise BayesdaError(
                f"No product of the predictors{pinned} has the dimension of {free.response!r}, so "
                "there is no constraint to loosen. Add the quantity that the dimension check "
                "finds missing, as a column or constant."
            )
        problem = variants.bind(constraint="soft")
        path = _default_path(variants, rng) if tolerances is None else _check_path(tolerances)
        stretches = np.array_split(path[::-1], -(-len(path) // _STRETCH))
        found = map_seeded(partial(_follow, variants, tail), stretches, rng, executor)
        points = [point for stretch in found for point in stretch][::-1]

    def stacked(name: str) -> np.ndarray:
        return np.array([point[name] for point in points])

    pointwise = stacked("elpd_i")
    behind = pointwise - pointwise[pointwise.sum(axis=1).argmax()]
    result = xr.Dataset(coords={"tolerance": path})
    for name, values in (("elpd_loo", pointwise), ("elpd_diff", behind)):
        result[name] = ("tolerance", values.sum(axis=1))
        result[f"{name}_se"] = ("tolerance", np.sqrt(values.shape[1] * values.var(axis=1, ddof=1)))
    for name in ("log_evidence", "converged"):
        result[name] = ("tolerance", stacked(name))
    for name, dims in points[0]["dims"].items():
        for i, suffix in enumerate(("", "_sd", "_lower", "_upper")):
            result[name + suffix] = (("tolerance", *dims), stacked(name)[:, i])
    result = result.assign_coords(
        {k: list(v) for k, v in problem.coords.items() if k in result.dims}
    )
    testable = sum(term.tested.shape[1] for term in terms)
    return result.assign_attrs(
        finding=_finding(result, testable),
        response=problem.response,
        testable=testable,
        ci_prob=ci_prob,
    )


def _check_path(tolerances: Any) -> list[float]:
    listed = list(tolerances) if isinstance(tolerances, Iterable) else []
    path = sorted({options.positive("Each tolerance", value) for value in listed})
    if not path:
        raise BayesdaError("tolerances must be a list of positive numbers, such as [0.01, 0.1, 1].")
    return path


def _default_path(variants: Variants, rng: np.random.Generator) -> list[float]:
    """Start at a tenth of the finest gap that the data resolve, which is hard in effect."""
    free = variants.fit(variants.bind(constraint="free"), rng)
    gaps, finest = gaps_of(law_of(free), term_draws(free)), np.inf
    for j, term in enumerate(constraints(law_of(free))):
        tested = gaps[:, j] @ np.linalg.qr(term.weights)[0]
        spreads = np.linalg.svdvals(tested - tested.mean(axis=0)) / np.sqrt(len(tested))
        finest = spreads.min(initial=finest)
    start = 10 ** np.floor(np.log10(np.clip(finest / 10, *_TIGHT)))
    return np.geomspace(start, WIDE, _POINTS if free.target.size < _LARGE else _FEW).tolist()


def _follow(
    variants: Variants, tail: float, tolerances: np.ndarray, rng: np.random.Generator
) -> list[dict[str, Any]]:
    """Summarise some falling tolerances. Each is fitted only if the last fit cannot serve."""
    points, last = [], None
    for tolerance in tolerances:
        problem = variants.bind(constraint="soft", tolerance=float(tolerance))
        fit = last.tightened(problem, rng) if last else None
        if fit is None:
            fit = variants.fit(problem, rng)
            last = Loose(fit) if Loose.suits(fit) else None
        points.append(_point(fit, tail))
    return points


def _point(fit: Fit, tail: float) -> dict[str, Any]:
    """Return only a fit's summaries, which are cheap to send back."""
    named = fit.target.graph.model.named_vars_to_dims
    shown = [n for n in ("exponent", "slope", "dimension_gap", "sigma") if n in fit.variables]
    # Rows that share errors are less evidence of a tolerance.
    evidence, jacobian = (
        fit.draws.log_evidence,
        fit.problem.weight * fit.problem.unit_jacobian().sum(),
    )
    point: dict[str, Any] = {
        "dims": {name: tuple(named.get(name, ())) for name in shown},
        "elpd_i": criteria.loo(fit, brief=True).elpd_i.to_numpy(),
        "log_evidence": np.nan if evidence is None else evidence + jacobian,
        "converged": fit.converged,
    }
    for name in shown:
        values = fit.variables[name]
        point[name] = [values.mean(0), values.std(0), *np.quantile(values, [tail, 1 - tail], 0)]
    return point


def _finding(path: xr.Dataset, testable: int) -> str:
    """Say which exponents move or lose their precision, and which tolerances the data prefer."""
    tolerance = path["tolerance"].to_numpy()
    if len(tolerance) == 1:
        return "One tolerance was fitted, so there is nothing to compare it with."
    moved, loosened = [], []
    if "exponent" in path:
        table = path[["exponent", "exponent_sd"]].to_dataframe(list(path["exponent"].dims))
        for key, rows in table.groupby(list(table.index.names[1:]), sort=False):
            name = key[-1] + "".join(f" in {table.index.names[1]} {j}" for j in key[:-1])
            (tight, narrow), (loose, wide) = rows.to_numpy()[[0, -1]]
            if abs(loose - tight) > max(2 * wide, 1e-6):
                digits = int(np.clip(np.ceil(-np.log10(abs(loose - tight))) + 1, 2, 6))
                moved.append(f"{name} ({tight:z.{digits}f} to {loose:z.{digits}f})")
            elif wide > max(_WIDER * narrow, 1e-6):
                loosened.append(f"{name} (sd {narrow:.2g} to {wide:.2g})")
    parts = [_exponents(moved, "move") if moved else "no exponent moves by two standard deviations"]
    if loosened:
        parts.append(f"{_exponents(loosened, 'lose')} precision")
    parts.append(_preference(path) if testable else "these data cannot test the constraint")
    if failed := int((~path["converged"]).sum()):
        parts.append(f"{failed} of the fits did not converge")
    return (
        f"As the tolerance goes from {tolerance[0]:.2g} to {tolerance[-1]:.2g}, {'; '.join(parts)}."
    )


def _exponents(names: list[str], verb: str) -> str:
    if len(names) == 1:
        return f"the exponent of {names[0]} {verb}s"
    return f"the exponents of {', '.join(names[:-1])} and {names[-1]} {verb}"


def _preference(path: xr.Dataset) -> str:
    tolerance, evidence = path["tolerance"].to_numpy(), path["log_evidence"].to_numpy()
    worse = (-path["elpd_diff"] > np.maximum(2 * path["elpd_diff_se"], _CLEAR_NATS)).to_numpy()
    good = tolerance[~worse]
    loo = f"LOO prefers tolerances from {good[0]:.2g} to {good[-1]:.2g}"
    if not worse.any():
        loo = "LOO cannot tell the tolerances apart"
    elif len(good) == 1:
        loo = f"LOO prefers the tolerance {good[0]:.2g}"
    if np.isnan(evidence).any():
        return loo
    if evidence.max() - evidence[0] < 1:
        return f"{loo}, and the evidence asks for no slack"
    return f"{loo}, and the evidence peaks at {tolerance[evidence.argmax()]:.2g}"
