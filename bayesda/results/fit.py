"""The result of fitting a model."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
import xarray as xr

from bayesda.graph.arrays import count
from bayesda.graph.blocks import working
from bayesda.graph.target import Target
from bayesda.inference.draws import MIN_ESS
from bayesda.models.base import ModelSpec
from bayesda.models.means.design import LinearDesign
from bayesda.models.means.power_terms import PowerTerms
from bayesda.models.regression import Regression
from bayesda.results import criteria, prediction, storage, trees
from bayesda.results.boxcox import BoxCoxDescription
from bayesda.results.description import Description, RegressionDescription
from bayesda.results.distribution.description import DistributionDescription
from bayesda.results.equation import equation
from bayesda.results.law.description import LawDescription
from bayesda.results.posterior import Posterior
from bayesda.results.summary import Summary, summarise

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

_DESCRIPTIONS = ((PowerTerms, LawDescription), (LinearDesign, BoxCoxDescription))


class Fit(Posterior):
    """A model, the rows it was fitted to, and draws from its posterior.

    `fit` and `load` return one. Call the class itself to wrap draws that you made from
    ``model.build(data)``; whatever you added to that model stays in `idata`.

    Attributes
    ----------
    model : ModelSpec
        The specification as given. `settled` is the same with every automatic choice written in.
    data : Table
        The rows used.
    sampler : str
        ``"exact"``, ``"population"``, ``"hamiltonian"``, ``"nuts"``, or ``"external"`` for draws
        of your own.
    log_evidence : float or None
        The log marginal likelihood of the response in its unit. NUTS does not give it.

    Examples
    --------
    >>> import bayesda as bd
    >>> trees = bd.fit(bd.PowerLaw("volume"), bd.example("trees"), random_seed=1)
    >>> trees.predict({"diameter [cm]": [40], "height [m]": [24]})["median"].round().tolist()
    [41.0]
    """

    def __init__(self, model: ModelSpec, data: Any, idata: xr.DataTree) -> None:
        problem = model.prepare(data)
        draws, added = trees.read_draws(Target(problem), idata)
        super().__init__(model, problem, draws, 0, added=added)

    @classmethod
    def from_draws(cls, *parts: Any) -> Self:
        """Make a fit from the arguments of a `Posterior`."""
        fit = cls.__new__(cls)
        Posterior.__init__(fit, *parts)
        return fit

    @cached_property
    def idata(self) -> xr.DataTree:
        """The fit as ArviZ takes it.

        Above 40 million draws times rows, it leaves out ``log_likelihood`` and
        ``posterior_predictive``; `loo` and `waic` do not need them.
        """
        with working("Collecting draws"):
            return trees.to_datatree(self, trees.MOST_CELLS)

    @cached_property
    def description(self) -> Description:
        """What is particular to this kind of model in the summary."""
        if not isinstance(self.problem, Regression):
            return DistributionDescription(self)
        kinds = [words for mean, words in _DESCRIPTIONS if isinstance(self.problem.mean, mean)]
        return next(iter(kinds), RegressionDescription)(self)

    @cached_property
    def problems(self) -> list[str]:
        """Reasons not to rely on this fit, each with what to do about it."""
        messages = self.description.problems()
        if (total := count(self.draws.values)) < MIN_ESS:
            messages.append(f"{total} draws are too few for reliable intervals. Raise `draws`.")
        elif not self.converged:
            other = "population" if self.sampler == "nuts" else "nuts"
            messages.append(
                f"The sampler did not converge ({self.diagnostics}), so the intervals are not "
                f"reliable. Simplify the model, raise `draws`, or try sampler={other!r}."
            )
        return messages

    def summary(self, *, ci_prob: float = 0.95) -> Summary:
        """Return the law, its intervals, its errors on the data and the diagnostics, as text.

        The result also has the table of `parameters`, and `to_dict`.
        """
        return summarise(self, self.description, self.problems, ci_prob)

    def predict(
        self, new: Any, *, ci_prob: float = 0.95, kind: str = "observation"
    ) -> pd.DataFrame:
        """Predict the response for new rows.

        Parameters
        ----------
        new
            Any source that `read` takes, in any units. A column with no unit is in the unit it
            was fitted in. A column named like a constant replaces that constant's value.
        ci_prob
            The probability inside the equal-tailed interval.
        kind
            ``"observation"`` for a new measurement; ``"law"`` leaves the noise out.

        Returns
        -------
        DataFrame
            One row per input row: ``median``, ``mean``, ``lower`` and ``upper`` in the response's
            unit as first read, and ``extrapolated``. The mean is taken with the outer 0.1% of each
            tail drawn in, and is NaN where the far tail would still decide it.
        """
        return prediction.predict([(self, 1.0)], new, ci_prob, kind, self.problem.unit)

    def sample(self, new: Any, *, kind: str = "observation") -> xr.DataArray:
        """Return predictive draws for new rows, over ``chain``, ``draw`` and ``row``.

        `new` and `kind` are as in `predict`. The draws are in the response's unit, and match those
        of the posterior one for one. Each row gets noise of its own, so rows may be added up.
        """
        return prediction.sample(self, new, kind)

    def sample_prior(self, draws: int = 1000) -> None:
        """Add the groups ``prior`` and ``prior_predictive`` to `idata`."""
        for name, group in trees.prior_groups(self, draws).items():
            self.idata[name] = group

    def residuals(self) -> pd.DataFrame:
        """Return each fitted row with its prediction and 95% band, in the response's unit.

        The index is the row's position in the source, from 0, and ``line`` its line in a file.
        ``score`` is the miss in units of the band's central 68%, so about standard normal.
        With limits, ``side`` is -1 or 1 for each of them, whose score is the least that it allows.
        """
        return prediction.residuals(self).copy()

    def outliers(self) -> pd.DataFrame:
        """Return the rows of `residuals` that miss by more than chance explains, worst first."""
        return prediction.outliers(self)

    def equation(
        self, *, units: Mapping[str, str] | None = None, digits: int = 3, format: str = "text"
    ) -> str:
        """Return the law, with its coefficients refitted after the exponents are rounded.

        Parameters
        ----------
        units
            Units by name, for whatever should not be in the unit it was read in; or ``"SI"``.
        digits
            The fewest significant digits. More are written where the band is narrow.
        format
            ``"text"``, ``"latex"``, ``"python"``, or ``"spreadsheet"`` for a formula that reads
            row 2 of a sheet laid out like the data.
        """
        return equation(self, units, digits, format)

    def loo(self, *, by: str | None = None) -> ELPDData:
        """Return leave-one-out cross-validation of the response in its unit.

        Rows whose Pareto k is too high are refitted. With `by`, a column of labels, each group is
        left out whole and predicted as a new group.
        """
        with working("Cross-validating"):
            if by is None:
                return self.remember("loo", lambda: criteria.loo(self))
            return self.remember(("loo", by), lambda: criteria.loo_by_group(self, by))

    def waic(self) -> ELPDData:
        """Return the widely applicable information criterion, on the scale of `loo`."""
        with working("Computing WAIC"):
            return criteria.waic(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit, data included, to one netCDF file. `load` reads it back."""
        storage.save(self, path, vars(self).get("idata"))

    def __str__(self) -> str:
        return str(self.summary())

    def __repr__(self) -> str:
        return f"<Fit of {self.model!r} to {len(self.data)} rows>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` wrote. The original data file is not needed.

    Raises
    ------
    BayesdaError
        If the file is not a saved fit, is damaged, or comes from a newer format version.
    """
    saved = storage.read(path)
    return Fit.from_draws(saved.model, saved.problem, saved.draws, saved.seed, saved.groups)
