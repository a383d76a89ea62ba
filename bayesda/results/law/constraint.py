"""What fixes each exponent, and whether the data plainly contradict the constraint."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import chdtrc

from bayesda.graph.arrays import thinned
from bayesda.models.law.exponents import term_prior, tolerances
from bayesda.models.law.problem import LawProblem
from bayesda.models.law.search import Estimate, Rough
from bayesda.models.robust import robust_fit
from bayesda.results.law.equation import law_problem, term_draws

if TYPE_CHECKING:
    from bayesda.results.fit import Fit

_UNLIKELY, _WORSE, _FAR = 1e-4, 1.15, 0.1


def _freedom(problem: LawProblem, index: int, constraint: str) -> np.ndarray:
    """Return an orthonormal basis of the ways in which a term's coefficients may move."""
    prior = term_prior(problem, index, constraint)
    return np.linalg.qr(np.hstack([prior.factor, prior.chosen]))[0]


def sources(problem: LawProblem, index: int) -> dict[str, str]:
    """Say of each of a term's exponents and slopes what fixes it."""
    constraint = "free" if problem.spec.constraint == "free" else "hard"
    allowed, anything = _freedom(problem, index, constraint), _freedom(problem, index, "free")

    def unseen(basis: np.ndarray) -> np.ndarray:
        """Whether each coefficient moves along directions that the data do not vary in."""
        return np.sum((basis @ problem.unseen(basis)) ** 2, axis=1) > 1e-8

    tests: list[Any] = [
        [name in problem.spec.pins(index) for name in problem.features],
        np.sum(allowed**2, axis=1) < 1e-12,
        unseen(allowed),
        unseen(anything),
    ]
    labels = ["pinned", "fixed by the units", "fixed only by the prior", "from data and units"]
    found = np.select(tests, np.array(labels)[:, None], np.array("from data")).tolist()
    return dict(zip(problem.features, found, strict=True))


def contradiction(fit: Fit) -> str | None:
    """Return a warning if freeing the exponents would move them far and cut the scatter clearly.

    The law is linearised about the fit, which is exact for one term on the log scale.
    """
    problem = law_problem(fit)
    spec = problem.spec
    if spec.constraint == "free" or problem.is_mixture or not problem.bases:
        return None
    levels, coefficients, power = term_draws(fit)
    effects = fit.variables.get("group_effect")
    # The mean of a sum's draws may lie off their curved ridge, but any one draw lies on it.
    typical = (lambda draws: draws.mean(axis=0)) if spec.size == 1 else (lambda draws: draws[0])
    law = Estimate(typical(levels), typical(coefficients), float(typical(power)))
    if effects is not None:
        law = Estimate(law.levels, law.coefficients, law.power, effects=typical(effects))
    rough = Rough(problem, thinned(len(fit.data)))
    residuals, derivatives = rough.linearise(law)
    if not np.isfinite(derivatives).all():
        return None
    nu, fits = 1e6 if problem.noise.law == "normal" else 4.0, {}
    for constraint in ("hard", "free"):
        bases = [_freedom(problem, j, constraint) for j in range(spec.size)]
        design = rough.jacobian(derivatives, bases)
        step, scale, _ = robust_fit(design, residuals, nu)
        parts = np.split(step, np.cumsum([1 + basis.shape[1] for basis in bases])[:-1])
        moves = np.array([basis @ part[1:] for basis, part in zip(bases, parts, strict=True)])
        fits[constraint] = (moves, scale, np.linalg.matrix_rank(design, rtol=1e-8))
    (tight, tight_scale, tight_rank), (loose, loose_scale, loose_rank) = fits.values()
    spare, tested = len(residuals) - loose_rank, loose_rank - tight_rank
    if spare < 3 or tested < 1 or tight_scale < _WORSE * loose_scale:
        return None
    statistic = 2 * (spare - 1) * np.log(tight_scale / loose_scale) * (nu + 1) / (nu + 3)
    far = max(_FAR, 2 * tolerances(spec.tolerance, problem.bases).min())
    if chdtrc(tested, statistic) > _UNLIKELY or np.linalg.norm(loose - tight) < far:
        return None
    return (
        f"The data contradict the {spec.constraint} dimensional constraint: the scatter is "
        f"{tight_scale / loose_scale:.2g} times that of a free fit. A quantity may be missing, or "
        "a unit wrong. Run check_dimensions, or use constraint='free'."
    )
