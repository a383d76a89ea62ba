"""The joint prior of several terms: like terms in order, and no two terms the same.

The standard normal coordinates of all terms form one variable. Like terms (the same sign, pins
and factor) are exchangeable, so restricting them to one order changes only their labels. Each pair
of terms whose ratio varies over the data by a log standard deviation d gets the prior factor
``d² / (d² + SEPARATION²)``, which vanishes where the two coincide.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from bayesda.errors import BayesdaError
from bayesda.graph.arrays import Tensor, Tensors

SEPARATION = 0.5
COORDINATES = "term_coordinates"
# Samplers jitter their start by about 1, which should move an exponent by tenths, not by units.
STRETCH = 30.0


def joint_inputs(
    means: np.ndarray,
    factors: list[np.ndarray],
    like: Sequence[Sequence[int]],
    pairs: Sequence[tuple[int, int]],
    covariance: np.ndarray,
    estimate: np.ndarray,
) -> dict[str, Any]:
    """Return the inputs that `declare_joint` reads.

    Term j's coefficients are ``means[j] + factors[j] @ z``. `like` lists the sets of exchangeable
    terms, `pairs` the terms to keep apart, `covariance` is that of the features, and `estimate`
    holds rough coefficients, from which a direction that separates like terms is chosen.
    """
    factors, estimate = list(factors), estimate.copy()
    for members in like:
        direction = _direction(factors[members[0]], covariance, estimate[list(members)])
        estimate[list(members)] = sorted(estimate[list(members)], key=lambda b: b @ direction)
        first = direction @ factors[members[0]]
        turn = np.linalg.qr(np.column_stack([first, np.eye(len(first))]))[0]
        for j in members:
            factors[j] = factors[j] @ (turn * np.sign(turn[:, 0] @ first))
    ends = np.cumsum([factor.shape[1] for factor in factors])
    spans = [range(end - f.shape[1], end) for f, end in zip(factors, ends, strict=True)]
    basis = np.zeros((*means.shape, ends[-1]))
    for j, span in enumerate(spans):
        basis[j][:, span] = factors[j]
    inputs = {"term_means": means, "term_basis": basis.reshape(means.size, -1)}
    if not ends[-1]:
        return inputs

    strengths, axes = np.linalg.eigh(covariance)
    root = (axes * np.sqrt(np.maximum(strengths, 0))).T / SEPARATION
    # With nothing to keep apart, one pair that is always far apart stands in.
    offsets = [root @ (means[i] - means[j]) for i, j in pairs] or [np.full(len(root), 1e9)]
    slopes = [root @ (basis[i] - basis[j]) for i, j in pairs] or [0 * basis[0]]
    apart = np.array(offsets), np.vstack(slopes)
    chance = _acceptance(np.random.default_rng(0).standard_normal((4000, ends[-1])), *apart).mean()
    if chance < 1e-9:
        raise BayesdaError(
            "These terms cannot differ: every exponent that the units and `fixed` leave free "
            "belongs to a quantity that never varies. Use fewer terms, or constraint='free'."
        )
    start = np.linalg.lstsq(inputs["term_basis"], (estimate - means).ravel())[0]
    for members in like:
        start[[spans[j][0] for j in members]] += 1e-4 * np.arange(len(members))
    orders = sum(math.lgamma(len(members) + 1) for members in like)
    return inputs | {
        "pair_offsets": apart[0],
        "pair_basis": apart[1],
        "term_log_normaliser": orders - np.log(chance) - ends[-1] / 2 * np.log(2 * np.pi),
        "term_start": start,
    }


def _direction(factor: np.ndarray, covariance: np.ndarray, estimate: np.ndarray) -> np.ndarray:
    """Return the direction that best tells like terms apart: one exponent, if that does well."""
    information = factor.T @ covariance @ factor + 1e-4 * np.eye(factor.shape[1])
    uncertainty = factor @ np.linalg.solve(information, factor.T)
    axes = np.eye(len(covariance))[np.diag(covariance) > 0]
    mixes = np.random.default_rng(0).standard_normal((200, len(estimate)))
    others = (mixes - mixes.mean(axis=1, keepdims=True)) @ estimate @ covariance
    candidates = np.vstack([axes, others, factor.T[:1]])
    spread = np.einsum("ij,jk,ik->i", candidates, uncertainty, candidates)
    usable = spread > 1e-12 * np.sum(candidates**2, axis=1)
    gaps = np.diff(np.sort(candidates @ estimate.T, axis=1), axis=1).min(axis=1)
    score = np.where(usable, gaps / np.sqrt(np.where(usable, spread, 1)), -1.0)
    score[: len(axes)] *= 1.5
    return candidates[np.round(score / (score.max() or 1), 6).argmax()]


def _acceptance(z: np.ndarray, offsets: np.ndarray, basis: np.ndarray) -> np.ndarray:
    distances = np.sum((offsets + (z @ basis.T).reshape(len(z), *offsets.shape)) ** 2, axis=2)
    return np.prod(distances / (1 + distances), axis=1)


def declare_joint(inputs: Tensors, widths: Sequence[int], like: Sequence[Sequence[int]]) -> Tensor:
    """Declare the coordinates of all terms, and return the terms-by-coefficients matrix."""
    means = inputs["term_means"]
    if not (size := sum(widths)):
        return means
    firsts = np.cumsum([0, *widths])
    chains = [[firsts[j] for j in members] for members in like]
    shape = inputs["pair_offsets"].type.shape

    def logp(
        z: Tensor, offsets: Tensor, basis: Tensor, constant: Tensor, _: Tensor, ordered: Tensor
    ) -> Tensor:
        distances = pt.sqr(offsets + (basis @ z).reshape(shape)).sum(axis=-1)
        total = constant - 0.5 * pt.sqr(z).sum() + pt.log(distances / (1 + distances)).sum()
        for low, high in (pair for chain in chains for pair in itertools.pairwise(chain)):
            total = pt.switch(ordered * z[int(low)] <= ordered * z[int(high)], total, -np.inf)
        return total

    def random(*parameters: np.ndarray, rng: np.random.Generator, size: Any) -> np.ndarray:
        offsets, basis = (p[(0,) * (p.ndim - 2)] for p in parameters[:2])
        wanted, kept = math.prod(size or ()), basis[:0]
        while len(kept) < wanted:
            z = rng.standard_normal((wanted + 8, basis.shape[1]))
            kept = np.vstack([kept, z[rng.random(len(z)) < _acceptance(z, offsets, basis)]])
        for chain, members in zip(chains, like, strict=True):
            columns = np.add.outer(chain, np.arange(widths[members[0]]))
            order = np.argsort(kept[:, chain], axis=1)[:, :, None]
            kept[:, columns] = np.take_along_axis(kept[:, columns], order, axis=1)
        return kept[:wanted].reshape(*(size or ()), -1)

    z = pm.CustomDist(
        COORDINATES,
        *(inputs[k] for k in ("pair_offsets", "pair_basis", "term_log_normaliser", "term_start")),
        inputs["terms_ordered"],
        logp=logp,
        random=random,
        support_point=lambda rv, size, *parameters: parameters[-2],
        signature="(p,q),(r,m),(),(m),()->(m)",
        default_transform=_ordered_transform(size, chains),
        dims="term_coordinate",
    )
    return means + (inputs["term_basis"] @ z).reshape(means.type.shape)


def _ordered_transform(size: int, chains: Sequence[Sequence[int]]) -> Any:
    """Return a transform under which the coordinates in each chain always increase.

    It only stretches them if the variable's last parameter, ``terms_ordered``, is 0.
    """
    differences, is_gap = np.eye(size), np.zeros(size, bool)
    for low, high in (pair for chain in chains for pair in itertools.pairwise(chain)):
        differences[high, low], is_gap[high] = -1, True

    # A softplus leaves wide gaps linear, so the posterior of well-separated terms stays normal.
    class Gaps(Transform):
        name = "gaps"
        ndim_supp = 1

        def forward(self, value: Tensor, *parameters: Tensor) -> Tensor:
            steps = value @ (differences.T * STRETCH)
            gaps = pt.switch(is_gap, steps + pt.log1mexp(-pt.abs(steps)), steps)
            return pt.switch(parameters[-1], gaps, value * STRETCH)

        def backward(self, value: Tensor, *parameters: Tensor) -> Tensor:
            steps = pt.switch(is_gap, pt.softplus(value), value)
            return pt.switch(parameters[-1], steps @ np.linalg.inv(differences).T, value) / STRETCH

        def log_jac_det(self, value: Tensor, *parameters: Tensor) -> Tensor:
            return (-pt.softplus(-value) * is_gap * parameters[-1] - np.log(STRETCH)).sum(axis=-1)

    return Gaps()
