"""Rough point estimates of a power-law problem, for starting values and automatic choices."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import logsumexp, softmax

from bayesda.graph.arrays import thinned
from bayesda.graph.problem import Trend
from bayesda.models.law.components import find_components
from bayesda.models.law.exponents import WIDE, TermPrior
from bayesda.models.law.groups import effect_per_unit, group_means
from bayesda.models.law.ordering import COORDINATES
from bayesda.models.marquardt import Batch, Sums
from bayesda.models.modes import Term, find_modes
from bayesda.models.noise import NOISE_FLOOR
from bayesda.models.robust import lone_blunder

if TYPE_CHECKING:
    from bayesda.models.law.problem import LawProblem

_ANCHORS = 32


@dataclass(frozen=True)
class Estimate:
    """A law in the graph's terms: centred features, and the response over its typical size."""

    levels: np.ndarray
    coefficients: np.ndarray
    power: float = 1.0
    scales: np.ndarray | float = 1.0
    loss: float = 0.0
    weights: np.ndarray | None = None
    effects: np.ndarray | None = None

    def reorder(self, order: np.ndarray) -> Estimate:
        """Return the same law with its terms in another order."""
        fields = ("levels", "coefficients", "scales", "weights")
        arrays = {name: getattr(self, name) for name in fields}
        return replace(self, **{name: a[order] for name, a in arrays.items() if np.ndim(a)})


class Rough:
    """A problem's data as the mode search takes them."""

    def __init__(self, problem: LawProblem, rows: np.ndarray | slice = slice(None)) -> None:
        table, known = problem.table, problem.known_factors(problem.table)
        self.features = problem.centred[rows]
        self.y = table.si(problem.response)[rows] / problem.scaling[0]
        ones = np.ones(len(table))
        self.multiplier = problem.sign * known.get("multiplier", ones)[rows]
        self.factors = [known.get(f"factor_{j}", ones)[rows] for j in range(problem.spec.size)]
        self.index = problem.group_index(table)[rows] if problem.groups else None
        self.problem, self.log_noise = problem, problem.noise.scale != "linear"

    def outer(self, effects: np.ndarray | None) -> np.ndarray:
        """Return each row's known multiplier, times its group's factor."""
        return self.multiplier if effects is None else self.multiplier * np.exp(effects[self.index])

    def evaluate(self, estimate: Estimate) -> tuple[Sums, np.ndarray, np.ndarray]:
        """Return an estimate as a sum, with its value and its terms' shares (terms by rows)."""
        logs = (estimate.levels[:, None] + estimate.coefficients @ self.features.T)[None]
        factors, outer = np.array([self.factors]), self.outer(estimate.effects)[None]
        sums = Sums(self.y, logs[:, :, None], logs, factors, outer, self.log_noise)
        signs, power = np.array([self.problem.signs]), np.array([estimate.power])
        terms = sums.terms(Batch.start(np.zeros((*signs.shape, 1)), signs, power))
        total = terms.sum(axis=1) + 1e-200
        return sums, sums.mean(total, power)[0], terms[0] / total

    def linearise(self, estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
        """Return the residuals, and the law's derivative in each log term (terms by rows)."""
        sums, mean, shares = self.evaluate(estimate)
        residuals, slope = sums.residuals(mean)
        return residuals, shares * slope

    def jacobian(self, derivatives: np.ndarray, bases: Sequence[np.ndarray]) -> np.ndarray:
        """Return the derivatives in each term's level and along the columns of its basis."""
        ones = np.ones(len(self.y))
        designs = [np.column_stack([ones, self.features @ basis]) for basis in bases]
        return np.hstack([d[:, None] * x for d, x in zip(derivatives, designs, strict=True)])


def estimates(problem: LawProblem, priors: Sequence[TermPrior]) -> list[Estimate]:
    """Return the modes of the likelihood under some priors, best first. They use a fixed seed."""
    rough, rng = Rough(problem, thinned(len(problem.table), 20_000)), np.random.default_rng(0)
    if problem.noise.blunders and problem.spec.size == 1 and (rough.y > 0).all():
        design = np.column_stack([np.ones(len(rough.y)), rough.features])
        if (row := lone_blunder(design, np.log(rough.y))) is not None:
            rough = Rough(problem, np.delete(np.arange(len(rough.y)), row))
    terms = [
        Term(prior.mean, np.hstack([prior.factor, WIDE * prior.chosen]), sign, factor)
        for prior, sign, factor in zip(priors, problem.signs, rough.factors, strict=True)
    ]
    if problem.is_mixture:
        fitted = find_components(rough.features, rough.y, terms, rough.log_noise, rng)
        return [
            Estimate(a, b, 1.0, scales, loss, weights) for a, b, scales, weights, loss in fitted
        ]
    infer, effects = isinstance(problem.power, str), None
    for _ in range(3 if problem.groups else 1):
        modes = find_modes(
            rough.features,
            rough.y,
            terms,
            power=problem.power_sign * 1.5 if infer else float(problem.power),
            infer_power=infer,
            log_noise=rough.log_noise,
            robust=problem.noise.law != "normal" or problem.noise.blunders,
            multiplier=rough.outer(effects),
            rng=rng,
        )
        found = [
            Estimate(m.levels, m.exponents, m.power, m.scale, m.loss, None, effects) for m in modes
        ]
        if problem.groups:
            found = [_with_effects(rough, estimate, [t.basis for t in terms]) for estimate in found]
            effects = found[0].effects
    return found


def _with_effects(rough: Rough, estimate: Estimate, bases: Sequence[np.ndarray]) -> Estimate:
    """Add group effects by one Gauss-Newton step, in which only scatter within groups counts."""
    assert rough.index is not None
    groups, index = len(rough.problem.groups), rough.index
    residuals, derivatives = rough.linearise(estimate)
    slope = derivatives.sum(axis=0)
    columns = np.column_stack([rough.jacobian(derivatives, bases), residuals])
    strength = group_means(slope**2, index, groups) + 1e-12
    between = group_means(columns * slope[:, None], index, groups) / strength[:, None]
    within = columns - slope[:, None] * between[index]
    ridge = np.eye(columns.shape[1] - 1) * (10 * np.std(within[:, -1]) + NOISE_FLOOR) ** 2
    step = np.linalg.solve(
        within[:, :-1].T @ within[:, :-1] + ridge, within[:, :-1].T @ within[:, -1]
    )
    change = np.clip(between[:, -1] - between[:, :-1] @ step, -3, 3)
    effects = change if estimate.effects is None else estimate.effects + change
    steps = np.split(step, np.cumsum([1 + basis.shape[1] for basis in bases])[:-1])
    return replace(
        estimate,
        levels=estimate.levels + [s[0] for s in steps] + effects.mean(),
        coefficients=estimate.coefficients + [b @ s[1:] for b, s in zip(bases, steps, strict=True)],
        scales=float(np.std(within[:, -1] - within[:, :-1] @ step)),
        effects=effects - effects.mean(),
    )


def group_standard_errors(problem: LawProblem) -> np.ndarray:
    """Return roughly how well each group's rows alone would fix its effect."""
    counts = np.bincount(problem.group_index(problem.table))
    return (np.mean(problem.modes[0].scales) + NOISE_FLOOR) / np.sqrt(counts)


def _spread_rows(problem: LawProblem) -> tuple[np.ndarray, np.ndarray]:
    """Return rows spread far apart over the data, and how many rows lie nearest to each."""
    some = np.arange(len(problem.table))[thinned(len(problem.table))]
    left, singular, _ = np.linalg.svd(problem.centred[some], full_matrices=False)
    points = left[:, singular > 1e-9 * singular[0]]
    distances = [np.sum(points**2, axis=1)]
    nearest, picked = distances[0], []
    for _ in range(_ANCHORS):
        picked.append(int(np.round(nearest / (nearest.max() or 1), 9).argmax()))
        distances.append(np.sum((points - points[picked[-1]]) ** 2, axis=1))
        nearest = distances[-1] if len(picked) == 1 else np.minimum(nearest, distances[-1])
    return some[picked], np.bincount(np.argmin(distances[1:], axis=0), minlength=_ANCHORS)


def trend(problem: LawProblem) -> Trend:
    """Return the one power law that best fits a sum. Moving all terms together moves just that."""
    picked, counts = _spread_rows(problem)
    rows = {name: values[picked] for name, values in problem.rows.items()}
    roots = np.sqrt(counts) * (np.abs(rows["y"]) if problem.noise.scale == "linear" else 1.0)
    roots = roots / roots.max() + 1e-3
    terms, basis = problem.spec.size, problem.term_priors[0].factor
    if any(problem.spec.pins(j).keys() != problem.spec.pins(0).keys() for j in range(terms)):
        basis = basis[:, :0]
    design = np.column_stack([np.ones(_ANCHORS), rows["features"] @ basis]) * roots[:, None]
    left, singular, axes = np.linalg.svd(design, full_matrices=False)
    seen = singular > 0.05 * np.linalg.norm(roots)
    moves = {"intercept": np.tile(axes[seen, :1], terms)}
    if basis.size:
        shifts = np.tile(axes[seen, 1:] @ basis.T, terms)
        moves[COORDINATES] = np.linalg.lstsq(problem.inputs["term_basis"], shifts.T)[0].T
    return Trend("log_law", rows, roots[:, None] * left[:, seen] / singular[seen], moves)


def anchors(problem: LawProblem, estimate: Estimate) -> dict[str, np.ndarray]:
    """Return rows spread over the data, and the size of the estimated law at each."""
    rough = Rough(problem, _spread_rows(problem)[0])
    rough.multiplier = np.ones(_ANCHORS)
    law = np.abs(rough.evaluate(replace(estimate, effects=None))[1]) + 1e-300
    if problem.is_signed and not rough.log_noise:  # It may cross zero, or have a pole.
        law = (np.maximum if problem.power_sign > 0 else np.minimum)(law, np.median(law))
    return {"anchor_features": rough.features, "anchor_law": np.log(law)}


def start(problem: LawProblem, estimate: Estimate) -> dict[str, Any]:
    """Return an estimate as values of the model's free variables."""
    inputs, priors = problem.inputs, problem.term_priors
    # Inputs that were frozen on other data have another centre and size.
    moved = estimate.coefficients @ (inputs["centre"] - problem.centre)
    estimate = replace(
        estimate, levels=estimate.levels + moved + np.log(problem.scaling[0] / inputs["size"])
    )
    point: dict[str, Any] = {
        "nu": 8.0,
        "blunder_rate": 0.02,
        "boxcox_lambda": 0.0,
        **problem.error_bars.start(),
    }
    chosen = estimate.coefficients[:, [problem.features.index(n) for n in problem.chosen]].mean(0)
    point |= {f"exponent_{i}": value for i, value in enumerate(chosen)}
    rest = estimate.coefficients - [prior.chosen @ chosen for prior in priors]
    if len(priors) == 1:
        point |= priors[0].coordinates(
            np.linalg.lstsq(priors[0].factor, rest[0] - priors[0].mean)[0]
        )
    elif "term_basis" in inputs:
        rest = np.column_stack([rest, estimate.levels]) if problem.joint_levels else rest
        z = np.linalg.lstsq(inputs["term_basis"], (rest - inputs["term_means"]).ravel())[0]
        parts, order = np.split(z, np.cumsum(problem.widths)[:-1]), np.arange(len(priors))
        for members in problem.like_terms:
            order[list(members)] = sorted(members, key=lambda j: parts[j][0])
        point[COORDINATES] = np.concatenate([parts[j] for j in order])
        estimate = estimate.reorder(order)

    levels, power = estimate.levels, estimate.power
    logs = problem.log_coefficients(levels, estimate.coefficients)
    unit = inputs["size"] if problem.noise.scale == "linear" else 1.0
    by_term = {"intercept": levels, "coefficient": problem.sign * np.exp(np.clip(logs, -700, 700))}
    point |= {name: value if problem.spec.axis else value[0] for name, value in by_term.items()}
    point |= {
        "sigma": unit * np.maximum(estimate.scales, NOISE_FLOOR / np.sqrt(len(problem.table))),
        "weight": softmax(power * levels) if estimate.weights is None else estimate.weights,
        "overall_intercept": logsumexp(power * levels) / power,
        "power": power,
        "power_size": abs(power),
    }
    if problem.groups:
        errors = inputs["group_standard_error"]
        effects = 0 * errors if estimate.effects is None else estimate.effects
        point["group_sigma"] = np.hypot(effects.std(), errors.mean())
        point["group_coordinates"] = effects / effect_per_unit(point["group_sigma"], errors)
    return point
