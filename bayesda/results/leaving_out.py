"""The density of rows left out, where plain importance sampling fails. All results are in SI."""

from __future__ import annotations

import numpy as np
from scipy.special import logsumexp

from bayesda.graph.arrays import Arrays, count, cut, group_sums, spaced
from bayesda.graph.blocks import run_blocks, slices
from bayesda.graph.target import Target
from bayesda.inference.moving import Mover, efficiency
from bayesda.inference.sampling import sample
from bayesda.models.effects.groups import NEW_GROUP, POOLS, coordinates_of
from bayesda.results.posterior import Posterior

_BLOCK_CELLS, _REFIT_CELLS = 2**18, 2**21
OFFERS = {False: 10, True: 25}
"""How many sets of effects a draw weighs, by whether groups are left out whole."""
_FAR, _WIDER = 0.35, 2.0  # That share of the offers is the prior's, the rest near the posterior.
_MOVED_DRAWS, _ENOUGH, _FEW_DRAWS = 2000, 0.1, 100


def log_mean_exp(values: np.ndarray) -> np.ndarray:
    """Return the logarithm of the mean of ``exp(values)`` along the last axis."""
    top = np.nan_to_num(values.max(axis=-1), neginf=0.0)
    with np.errstate(divide="ignore"):
        return top + np.log(np.exp(values - top[..., None]).mean(axis=-1))


def without_own_effects(fit: Posterior, values: Arrays, rows: Arrays, whole: bool) -> np.ndarray:
    """Return a log likelihood by draws, for each of some groups' rows or each `whole` group.

    The group's effects are integrated out, given its other rows. A draw's own effects are one of
    several offers, which keeps the reciprocal unbiased however few those are.
    """
    target, inputs, index = fit.target, fit.problem.inputs, rows["group_index"]
    names = [name for name in POOLS if f"{name}_sigma" in values]
    groups, number = len(fit.problem.coords["group"]), OFFERS[whole]
    own = values | target.derived(values)

    def by_group(ending: str) -> np.ndarray:
        """Return a variable of every pool, as draws by groups (or 1) by pools."""
        length = groups if ending == "effect" else 1
        return np.dstack([own[f"{n}_{ending}"].reshape(count(own), length, -1) for n in names])

    effects, scatters = by_group("effect"), by_group("sigma")
    # What all the other groups have in common in a draw trades with the law, and moves this too.
    usual = effects.mean(axis=0)
    common = (effects - usual).sum(axis=1, keepdims=True)
    apart, pools = effects - usual - common / groups, effects.shape[2]
    covariance = np.einsum("sgi,sgj->gij", apart, apart) / len(apart) * (1 + 1e-6 * np.eye(pools))
    roots = np.linalg.cholesky(covariance * (1 + _WIDER / pools))
    inverses, log_volumes = np.linalg.inv(roots), np.linalg.slogdet(roots)[1]

    def score(block: slice) -> np.ndarray:
        rng, now, scatter = (
            np.random.default_rng([fit.seed, block.start]),
            effects[block],
            scatters[block],
        )
        centre = usual + (common[block] - now + usual) / (groups - 1)
        offers = rng.standard_normal((number, *now.shape))
        is_far = rng.random((*offers.shape[:3], 1)) < _FAR
        offers = np.where(is_far, scatter * offers, centre + _times(roots, offers))
        offers[0] = now
        prior = -np.sum((offers / scatter) ** 2 / 2 + np.log(scatter), axis=3)
        near = -np.sum(_times(inverses, offers - centre) ** 2, axis=3) / 2 - log_volumes
        weights = -np.logaddexp(np.log(_FAR), np.log(1 - _FAR) + near - prior).T
        some = cut(values, np.repeat(np.arange(block.start, block.stop), number))
        parts = np.split(offers.swapaxes(0, 1).reshape(count(some), groups, -1), [1], axis=2)
        for name, part in zip(names, parts, strict=False):
            part = part.reshape(some[f"{name}_coordinates"].shape)
            some |= coordinates_of(name, some | {f"{name}_effect": part}, inputs)
        terms = target.pointwise(some, rows).reshape(len(index), -1, number).clip(-1e12)
        joint = weights + group_sums(terms, index, groups)
        if whole:
            return log_mean_exp(joint) - log_mean_exp(weights)
        return log_mean_exp(joint)[index] - log_mean_exp(joint[index] - terms)

    step = max(_BLOCK_CELLS // (number * max(len(index), effects[0].size)), 1)
    return np.hstack(run_blocks(score, slices(count(values), step)))


def _times(matrices: np.ndarray, effects: np.ndarray) -> np.ndarray:
    """Multiply each group's effects by its own matrix."""
    return np.einsum("gij,...gj->...gi", matrices, effects)


def by_moving(fit: Posterior, left_out: np.ndarray) -> float | None:
    """Return a regression's log density of some rows, from draws moved to do without them.

    The result is None if the draws cannot be moved far enough.
    """
    target, rows = fit.target, cut(fit.problem.rows, left_out)
    values = spaced(fit.draws.values, min(count(fit.draws.values), _MOVED_DRAWS))
    theta = fit.remember("moved from", lambda: target.unconstrain(values))
    before = fit.remember("moved from heights", lambda: target.log_density(theta))
    noise = [place for name, place in target.graph.slices.items() if name in ("sigma", "nu")]
    misses = np.nan_to_num(target.outputs(values, rows)["miss_0"])

    def log_ratio(moved: np.ndarray) -> np.ndarray:
        after = before if moved is theta else target.log_density(moved)
        own = target.pointwise(target.constrain(moved)[0], rows).sum(axis=0)
        return np.nan_to_num(after - before - own, nan=-np.inf, posinf=-np.inf, neginf=-np.inf)

    with np.errstate(all="ignore"):
        features = np.hstack([misses, *(theta[:, place] for place in noise)])
        log_weights = Mover(theta, features).matched(log_ratio)
    return -float(log_mean_exp(log_weights)) if efficiency(log_weights) > _ENOUGH else None


def by_refit(fit: Posterior, left_out: np.ndarray, as_new_group: bool = False) -> float:
    """Return the log density of some rows under a refit without them, with the same priors."""
    keep = np.ones(len(fit.data), bool)
    keep[left_out] = False
    rng, rows = np.random.default_rng([fit.seed, int(left_out[0])]), cut(fit.problem.rows, left_out)
    draws = int(np.clip(_REFIT_CELLS // fit.target.size, 100, 1000))
    refit = sample(Target(fit.problem.take(keep)), "brief", draws, 4, rng)
    if as_new_group:
        groups = len(fit.problem.coords["group"])
        return float(
            log_mean_exp(
                _over_new_group(fit.target, spaced(refit.values, draws // 5), rows, groups)
            )
        )
    terms = fit.target.pointwise(refit.values, rows).sum(axis=0)
    is_rare = np.sum(terms > terms.max() - 2) < _FEW_DRAWS or refit.sampler == "exact"
    whole, rest = fit.draws.log_evidence, refit.log_evidence
    if is_rare and whole is not None and rest is not None and fit.problem.weight == 1:
        return whole - rest  # A ratio of evidences needs no lucky draw.
    return float(log_mean_exp(terms))


def _over_new_group(target: Target, values: Arrays, rows: Arrays, unseen: int) -> np.ndarray:
    """Return each draw's log likelihood of some rows, integrated over a new group's effect."""
    rows = rows | {"group_index": np.full(count(rows), unseen)}
    draws, nodes = count(values), 41
    repeated = cut(values, np.repeat(np.arange(draws), nodes))
    centre, reach = np.zeros(draws), np.full(draws, 40.0)
    for _ in range(10):  # Zoom in on each draw's peak, which many rows can make very narrow.
        grid = centre[:, None] + reach[:, None] * np.linspace(-1, 1, nodes)
        heights = target.pointwise(repeated | {NEW_GROUP: grid.ravel()}, rows).sum(axis=0)
        heights = heights.reshape(grid.shape) - (grid**2 + np.log(2 * np.pi)) / 2
        step, matters = grid[:, 1] - grid[:, 0], heights >= heights.max(axis=1, keepdims=True) - 12
        if matters.sum(axis=1).min() > nodes // 3:
            break
        low, high = np.where(matters, grid, np.inf).min(1), np.where(matters, grid, -np.inf).max(1)
        centre, reach = (low + high) / 2, (high - low) / 2 + step
    return logsumexp(heights, axis=1) + np.log(step)
