"""The `check_dimensions` study and its result."""

from __future__ import annotations

from concurrent.futures import Executor
from typing import Any

from bayesda.errors import BayesdaError
from bayesda.graph.blocks import working
from bayesda.results.fitting import Seed, generator
from bayesda.results.summary import jsonable, preformatted
from bayesda.studies.check import wording
from bayesda.studies.check.findings import Findings
from bayesda.studies.check.variants import Fits, Variants

_QUICK_ROWS = 2000
_LEAST_DRAWS = 400


class DimensionCheck(Findings):
    """Whether data obey dimensional analysis. `check_dimensions` makes one.

    Attributes
    ----------
    verdict : str
        ``"consistent"``, ``"violated"``, ``"inconclusive"`` or ``"untestable"``.
    testable : int
        The number of constraints that these data can test, over all terms.
    reachable : bool
        Whether some product of the predictors has the response's dimension.
    offset : tuple of float, or None
        The median and the 95% upper bound of the distance from the free exponents to the nearest
        that the units allow. For several terms, the largest distance.
    errors : dict
        Undeclared relative errors of predictors that would explain a miss; usually empty.
    missing : DataFrame
        Empty unless violated. One row per candidate ``dimension``, likeliest first: its ``name``
        (or names), its ``power`` in the law and its ``probability``. ``value``, in the SI ``unit``,
        is its size if the law's dimensionless factor is 1, and ``factor`` is that factor where the
        size is known. ``constants`` is what to add to the data. The exponents cannot tell apart
        rows that share a ``tie``. ``term`` says which term of a sum lacks it.
    fits : mapping
        The ``"hard"``, ``"soft"`` and ``"free"`` fits, each made when first read. Only the last
        exists where the constraint cannot be met.
    """

    def _detailed(self, wanted: bool | None) -> bool:
        if wanted is not None or not self.compared:
            return bool(wanted) and self.compared
        small = len(self.problem.table) <= _QUICK_ROWS and self.problem.spec.size == 1
        return small and not self.beside_curve and self.fits["free"].sampler != "nuts"

    def finding(self) -> str:
        """Return the verdict and its reason, in a sentence."""
        return wording.finding(self)

    def remedy(self, *, command_line: bool = False) -> str | None:
        """Return what adds the likeliest missing quantity: an argument of `read`, or options.

        ``VALUE`` stands for a number that only you know. None unless the verdict is violated.
        """
        return wording.remedy(self, command_line)

    def report(self, *, command_line: bool = False, comparison: bool | None = None) -> str:
        """Return the whole check as text, with its advice for Python or for the command line.

        `comparison` says whether to add the band's coverage and the LOO table, which cost more
        than the verdict. By default they are added for one term on at most 2,000 rows.
        """
        return wording.report(self, command_line, self._detailed(comparison))

    def to_dict(self, *, comparison: bool | None = None) -> dict[str, Any]:
        """Return the verdict and its figures as JSON values. `comparison` is as in `report`."""
        keys = ("verdict", "testable", "reachable", "offset", "bayes_factor", "log_bayes_factor")
        ratio, tested = self.likelihood_ratio, self.verdict != "untestable"
        shape = self.shape if tested else None
        ranked = self.comparison if self._detailed(comparison) else None
        return jsonable(
            {key: getattr(self, key) for key in keys}
            | {
                "finding": self.finding(),
                "gap": self.gap.reset_index().to_dict("records") if tested else [],
                "missing": self.missing.to_dict("records"),
                "likelihood_ratio": ratio and ratio._asdict(),
                "shape": shape and {k: getattr(shape, k) for k in ("p_value", "scatter", "curved")},
                "comparison": ranked and ranked.to_dict(),
            }
        )

    def __repr__(self) -> str:
        return self.report()

    def _repr_html_(self) -> str:
        return preformatted(str(self))


def check_dimensions(
    model: Any,
    data: Any = None,
    *,
    sampler: str = "auto",
    draws: int = 1000,
    chains: int = 4,
    random_seed: Seed = None,
    executor: Executor | None = None,
) -> DimensionCheck:
    """Test whether data obey dimensional analysis, and name what is missing if they do not.

    The verdict comes from the free fit. Let δ be the step from its exponents to the nearest that
    the units allow, in the directions in which the predictors vary. The constraint is
    ``violated`` if the response's dimension is out of reach, or if δ's 99% credible ellipsoid
    misses the ball of radius ``model.tolerance``. Otherwise it is ``consistent`` if δ is shorter
    than 1/2 with probability 0.95, ``untestable`` if δ has no direction, and else ``inconclusive``.
    It is ``inconclusive`` too if a predictor's error would explain the miss, or if the data reject
    the exact constraint and δ is likely beyond the tolerance.

    Parameters
    ----------
    model
        A `PowerLaw`, `AdditivePowerLaw` or `PowerLawMixture`, under any constraint. Or a `Fit`
        of one, without `data`: it is then not made again.
    data
        A `Table`, or any source that `read` takes.
    sampler, draws, chains
        As in `fit`, for each of the fits.
    random_seed
        Makes the result repeatable.
    executor
        Any ``concurrent.futures.Executor``, to make the hard and free fits side by side.

    Examples
    --------
    >>> import bayesda as bd
    >>> check = bd.check_dimensions(bd.PowerLaw("volume"), bd.example("trees"), random_seed=1)
    >>> check.verdict, check.testable
    ('consistent', 1)
    """
    rng = generator(random_seed)
    with working("Checking dimensions"):
        variants = Variants(model, data, sampler, draws, chains)
        if draws * chains < _LEAST_DRAWS:
            raise BayesdaError(
                f"{draws * chains} draws are too few for a 99% region. Raise `draws`, so that all "
                f"chains together have at least {_LEAST_DRAWS}."
            )
        return DimensionCheck(Fits(variants, rng), executor)
