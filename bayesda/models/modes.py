"""Multi-start search for the modes of a sum of power laws.

The mean is ``multiplier * (sum_j sign_j * factor_j * T_j**m)**(1/m)``, where
``T_j = exp(level_j + features @ exponents_j)``.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesda.models.marquardt import Batch, Sums, descend

_SEARCH_ROWS = 100
_POLISH_ROWS = 2000
_MOST_MODES = 5
# Nats by which a mode with a vanished, coinciding or runaway term must beat a proper one.
_DEGENERACY_COST = 4.0
# Modes this many nats behind the best carry no posterior mass.
_HOPELESS = 25.0


@dataclass(frozen=True)
class Term:
    """One term's freedom: ``exponents = offset + basis @ z``, with ``z`` standard normal."""

    offset: np.ndarray
    basis: np.ndarray
    sign: int = 1
    factor: np.ndarray | None = None


@dataclass(frozen=True)
class Mode:
    """A local optimum. `loss` is the negative log posterior in nats, up to a constant."""

    levels: np.ndarray
    exponents: np.ndarray
    power: float
    scale: float
    loss: float


def find_modes(
    features: np.ndarray,
    y: np.ndarray,
    terms: Sequence[Term],
    *,
    power: float = 1.0,
    infer_power: bool = False,
    log_noise: bool = True,
    robust: bool = False,
    multiplier: np.ndarray | float | None = None,
    rng: np.random.Generator,
) -> list[Mode]:
    """Find the distinct modes of a sum of power laws, best first.

    Parameters
    ----------
    features
        Centred log predictors, of shape (n, p).
    y
        The response, divided by a typical size.
    terms
        The K terms.
    power, infer_power
        The blending power m, and whether to fit its size, keeping its sign.
    log_noise, robust
        Whether noise multiplies the mean or adds to it, and whether to resist outliers.
    multiplier
        A known factor of the whole mean.
    rng
        Source of the starting points.

    Returns
    -------
    list of Mode
        One to five modes. A degenerate one ranks behind a proper one that is about as good.
    """
    n = len(y)
    bases = np.zeros((len(terms), features.shape[1], max(t.basis.shape[1] for t in terms)))
    for basis, term in zip(bases, terms, strict=True):
        basis[:, : term.basis.shape[1]] = term.basis
    offsets = np.array([term.offset for term in terms], dtype=float)
    factors = np.array([np.ones(n) if t.factor is None else t.factor for t in terms], dtype=float)
    signs = np.array([term.sign for term in terms], dtype=float)
    traits = np.column_stack([offsets, bases.reshape(len(terms), -1), factors])
    alike = np.array([(traits == trait).all(axis=1) for trait in traits])
    outer = np.broadcast_to(np.asarray(1.0 if multiplier is None else multiplier, float), n)

    def on(rows: np.ndarray) -> Sums:
        logs = features[rows].T
        ones = np.ones((len(terms), 1, len(rows)))
        design = np.concatenate([ones, bases.swapaxes(1, 2) @ logs], axis=1)
        parts = (design, offsets @ logs, factors[:, rows], outer[rows])
        design, offset, factor, known = (part[None] for part in parts)
        return Sums(y[rows], design, offset, factor, known, log_noise, robust, infer_power, alike)

    order = spread_rows(np.column_stack([features, y]), rng)
    rows = order[: max(_SEARCH_ROWS, 6 * len(terms) * bases.shape[2])]
    batch = _search(on(rows), signs, power, rng)
    sums = on(order[:_POLISH_ROWS])
    batch = _leaders(sums, descend(sums, batch, steps=40, tolerance=1e-3), _MOST_MODES)
    if n > _POLISH_ROWS:
        sums = on(order)
        batch = batch.take(batch.loss <= batch.loss[0] + _HOPELESS)
        batch = _leaders(sums, descend(sums, batch, steps=8), _MOST_MODES)

    modes = []
    kind = alike.argmax(axis=1)
    for found, sign, blend, loss, scale in zip(*batch, strict=True):
        theta = np.empty_like(found)  # Undo any trading of signs between like terms.
        theta[np.lexsort((signs, kind))] = found[np.lexsort((sign, kind))]
        exponents = offsets + (bases @ theta[:, 1:, None])[:, :, 0]
        modes.append(Mode(theta[:, 0], exponents, float(blend), float(scale), float(loss)))
    return [mode for mode in modes if mode.loss <= modes[0].loss + _HOPELESS]


def spread_rows(columns: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The rows in random order, after each column's extremes, where a small term may show."""
    last = np.ones(len(columns), dtype=bool)
    last[columns.argmin(axis=0)] = last[columns.argmax(axis=0)] = False
    order = rng.permutation(len(columns))
    return order[np.argsort(last[order], kind="stable")]


@np.errstate(all="ignore")
def random_starts(
    sums: Sums, sign: np.ndarray, power: np.ndarray, rng: np.random.Generator
) -> Batch:
    """A start for each row of signs and power: terms that touch the data in different places.

    Each term is a power law fitted to the rows at one end of a random direction, tilted at
    random, and then lowered until it stays beneath the data.
    """
    count, (_, terms, n), width = len(power), sums.offset.shape, sums.design.shape[2]
    size = np.abs(sums.y / sums.multiplier)[:, None]
    size = np.broadcast_to(size, (len(size), 1, n))
    usable = np.isfinite(size) & (size > 0)
    target = np.where(usable, np.log(size) - sums.offset, 0.0)
    design = np.broadcast_to(sums.design, (count, terms, width, n))

    gram = sums.design @ sums.design.swapaxes(2, 3) / n + 0.01 * np.eye(width)
    whiten = np.linalg.inv(np.linalg.cholesky(gram))
    draws = rng.standard_normal((2, count, terms, 1, width))
    if terms > 1:
        draws[0, ::2, 1] = -draws[0, ::2, 0]
    draws[..., 0] = 0
    direction, tilt = draws @ whiten / np.sqrt(max(width - 1, 1))
    position = (direction @ design)[:, :, 0]
    focus = np.exp(np.clip(position * rng.uniform(0, 3, (count, terms, 1)), -30, 30)) * usable
    weighted = design * (focus / (focus.sum(axis=2, keepdims=True) + 1e-300))[:, :, None]
    normal = weighted @ design.swapaxes(2, 3) + 1e-4 * np.eye(width)
    theta = np.linalg.solve(normal, weighted @ target[..., None])[..., 0]
    theta += tilt[:, :, 0] * np.exp(rng.uniform(np.log(0.1), np.log(3), (count, terms, 1)))

    blend = power[:, None, None]
    excess = blend * ((theta[:, :, None] @ design)[:, :, 0] - target)
    excess = np.where(usable, excess + np.log(np.abs(sums.factor) + 1e-12), -50)
    # Where terms can cancel, the data dip beneath them, so the deepest dips are no guide.
    weight = sign[:, :, None] * sums.factor
    signed = (weight < 0).any(axis=(1, 2))
    ranked = np.sort(excess, axis=2)
    touch = np.where(signed[:, None], ranked[:, :, int(0.7 * n)], ranked[:, :, int(0.97 * n)])
    agrees = (weight * np.sign(sums.y * sums.multiplier)[:, None]).mean(axis=2) >= 0
    share = np.where(agrees, 0.7, 0.3) * rng.uniform(0.3, 1.4, (count, terms))
    share *= np.where(signed, 2.0, 1.0)[:, None]
    theta[:, :, 0] += (np.log(share) - touch) / power[:, None]
    return Batch.start(theta, sign, power)


def _search(sums: Sums, signs: np.ndarray, power: float, rng: np.random.Generator) -> Batch:
    """Race random starts, then race the leaders again with one term of each drawn afresh."""
    terms = len(signs)
    count = 4 if terms == 1 else 16 * terms
    powers = np.full(count, float(power))
    if sums.infer_power:
        powers = np.sign(power) * np.geomspace(0.4, 6, count)
    leaders = _race(sums, random_starts(sums, np.tile(signs, (count, 1)), powers, rng))
    index = np.arange(8 * terms)
    for _ in range(terms - 1):
        start = leaders.take(index // terms % min(3, len(leaders.loss)))
        fresh = random_starts(sums, start.sign, start.power, rng)
        start.theta[index, index % terms] = fresh.theta[index, index % terms]
        both = Batch(*map(np.concatenate, zip(leaders, _race(sums, start), strict=True)))
        leaders = _leaders(sums, both, _MOST_MODES + 1)
    return leaders


def _race(sums: Sums, start: Batch) -> Batch:
    """Descend a little from every start, and further from the more promising."""
    # Freed at once, the power would run to its lower limit, where any two terms fit passably.
    batch = descend(replace(sums, infer_power=False), start, steps=10)
    batch = _leaders(sums, batch, max(4, len(start.power) // 4))
    return _leaders(sums, descend(sums, batch, steps=20), _MOST_MODES + 1)


@np.errstate(all="ignore")
def _leaders(sums: Sums, batch: Batch, count: int) -> Batch:
    """The best few sums that differ by more than the order of their terms."""
    terms = sums.terms(batch)
    total = terms.sum(axis=1)
    share = terms / total[:, None]
    portion = np.abs(share) / np.abs(share).sum(axis=1, keepdims=True)
    vanished = (portion.max(axis=2) < np.clip(batch.scale, 1e-6, 0.05)[:, None]).any(axis=1)
    runaway = np.median(np.abs(share).sum(axis=1), axis=1) > 50
    logs = sums.log_terms(batch.theta) * batch.power[:, None, None]
    alike = (sums.factor[0, :, None] == sums.factor[0]).all(axis=2)
    apart = (logs[:, :, None] - logs[:, None]).std(axis=3)
    coinciding = ((apart < 0.05) & np.triu(alike, 1)).any(axis=(1, 2))
    undefined = (total < 0).any(axis=1) & ((1 / batch.power % 1 != 0) | bool(sums.infer_power))
    order = np.lexsort(
        (batch.loss + _DEGENERACY_COST * (vanished | runaway | coinciding), undefined)
    )
    if not undefined.all():
        order = order[~undefined[order]]

    # Sorting each row's shares makes the comparison blind to the order of the terms.
    pattern = np.sort(portion * np.sign(share), axis=1)
    kept: list[int] = []
    for index in order:
        if not (np.abs(pattern[kept] - pattern[index]).max(axis=(1, 2)) < 0.05).any():
            kept.append(index)
            if len(kept) == count:
                break
    return batch.take(kept)
