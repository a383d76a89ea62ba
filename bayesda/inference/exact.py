"""Independent draws for Gaussian linear models.

The coefficients are integrated out, the scale (and one outer parameter) go on adaptive grids, and
the coefficients are then drawn from their normal conditional. The grid's sum is the evidence.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp

from bayesda.graph.conjugate import Conjugate, LinearSystem
from bayesda.graph.target import Target
from bayesda.inference.draws import Draws

_LOG_SIGMA = (-80.0, 30.0)
_NEGLIGIBLE = 16.0  # Cells this many nats below the top are cut off.
_COARSE, _FINE = 32, 256


def sample_exact(
    target: Target, form: Conjugate, draws: int, chains: int, rng: np.random.Generator
) -> Draws:
    """Draw from the posterior of a model that has the Gaussian linear `form`."""
    total = draws * chains

    def over_sigma(outer: np.ndarray, cells: int) -> tuple[np.ndarray, np.ndarray, LinearSystem]:
        density = _sigma_density(target, form, system := form.system(outer), outer)
        edges = _edges(density, np.tile(_LOG_SIGMA, (len(outer), 1)), cells)
        with np.errstate(divide="ignore"):
            return edges, density(_centres(edges)) + np.log(np.diff(edges)), system

    if form.outer_range is None:
        outer, cell = np.zeros(1), np.zeros(total, int)
        edges, log_mass, system = over_sigma(outer, 4 * _FINE)
        log_evidence = logsumexp(log_mass)
    else:
        outer_edges = _edges(
            lambda points: logsumexp(over_sigma(points[0], _COARSE)[1], axis=1)[None],
            np.array([form.outer_range]),
            _FINE,
        )
        edges, log_mass, system = over_sigma(_centres(outer_edges)[0], _FINE // 2)
        outer_mass = logsumexp(log_mass, axis=1) + np.log(np.diff(outer_edges))
        log_evidence = logsumexp(outer_mass)
        outer, cell = _draw(outer_edges, outer_mass, np.zeros(total, int), rng)
    sigma = np.exp(_draw(edges, log_mass, cell, rng)[0])

    variance = (sigma**2 + form.floor**2)[:, None]
    if form.design_varies:  # One decomposition serves all the draws in a cell.
        singular, rotation, projection = system.decomposed
        z = rng.standard_normal((total, singular.shape[1]))
        for i in np.unique(cell):
            own = cell == i
            z[own] = _conditional(singular[i], rotation[i], projection[i], variance[own], z[own])
    else:
        singular, rotation, projection = form.system(outer).decomposed
        z = rng.standard_normal((total, singular.shape[1]))
        z = _conditional(singular, rotation[0], projection, variance, z)

    outer = np.broadcast_to(outer, total)
    values = form.scales(outer, sigma)[0] | form.coefficients(outer, sigma, z, rng)
    return Draws(values, chains, "exact", converged=True, log_evidence=float(log_evidence))


def _conditional(
    singular: np.ndarray,
    rotation: np.ndarray,
    projection: np.ndarray,
    variance: np.ndarray,
    normal: np.ndarray,
) -> np.ndarray:
    """Turn standard normal draws into the coefficients, given the noise's variance for each."""
    shrink = 1 / (singular**2 + variance)
    # The symmetric square root gives the same draws however the SVD resolves ties and signs.
    noise = np.sqrt(variance * shrink) * (normal @ rotation.T)
    return (singular * projection * shrink + noise) @ rotation


def _sigma_density(
    target: Target, form: Conjugate, system: LinearSystem, outer: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """Return the joint log density of the data and log sigma, one row for each outer value."""
    singular, _, projection = system.decomposed
    spare = form.rows - singular.shape[1]
    constant = system.log_jacobian[:, None] - form.rows / 2 * np.log(2 * np.pi)

    def density(log_sigma: np.ndarray) -> np.ndarray:
        sigma = np.exp(log_sigma)
        variance = sigma**2 + form.floor**2
        along = singular[:, None] ** 2 + variance[:, :, None]
        misfit = (np.log(along) + projection[:, None] ** 2 / along).sum(axis=2)
        misfit += spare * np.log(variance) + system.residual[:, None] / variance
        values, jacobian = form.scales(np.repeat(outer, sigma.shape[1]), sigma.ravel())
        prior = (target.log_prior(values) + jacobian).reshape(sigma.shape)
        return np.nan_to_num(constant - misfit / 2 + prior + log_sigma, nan=-1e300, neginf=-1e300)

    return density


def _centres(edges: np.ndarray) -> np.ndarray:
    return (edges[:, 1:] + edges[:, :-1]) / 2


def _edges(
    density: Callable[[np.ndarray], np.ndarray], bounds: np.ndarray, cells: int
) -> np.ndarray:
    """Zoom each row of `bounds` in on its density, and return the edges of so many cells."""
    each = np.arange(len(bounds))
    for _ in range(20):
        edges = np.linspace(bounds[:, 0], bounds[:, 1], _COARSE + 1, axis=1)
        values = density(_centres(edges))
        matters = values >= values.max(axis=1, keepdims=True) - _NEGLIGIBLE
        first = np.maximum(matters.argmax(axis=1) - 1, 0)
        last = np.minimum(_COARSE - matters[:, ::-1].argmax(axis=1) + 1, _COARSE)
        bounds = np.column_stack([edges[each, first], edges[each, last]])
        if (last - first).min() >= _COARSE // 2:
            break
    return np.linspace(bounds[:, 0], bounds[:, 1], cells + 1, axis=1)


def _draw(
    edges: np.ndarray, log_mass: np.ndarray, row: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw once from each listed row of a grid; return the values and their cells."""
    cumulative = np.exp(log_mass - log_mass.max(axis=1, keepdims=True)).cumsum(axis=1)
    ladder = cumulative / cumulative[:, -1:] + np.arange(len(edges))[:, None]
    cell = np.searchsorted(ladder.ravel(), row + rng.random(len(row))) - row * log_mass.shape[1]
    return rng.uniform(edges[row, cell], edges[row, cell + 1]), cell
