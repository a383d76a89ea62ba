"""The result of fitting a model."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesda.data.table import Table
from bayesda.graph.arrays import Arrays, count
from bayesda.graph.blocks import working
from bayesda.graph.problem import Problem
from bayesda.graph.target import Target
from bayesda.inference.draws import MIN_ESS, Diagnostics, Draws, diagnose
from bayesda.models.base import ModelSpec
from bayesda.results import prediction, trees
from bayesda.results.description import Description, describe
from bayesda.results.equation import equation
from bayesda.results.summary import Summary, summarise

if TYPE_CHECKING:
    import sympy
    from arviz_stats.utils import ELPDData


class Fit:
    """A model, the rows it was fitted to, and draws from its posterior.

    `fit` and `load` return one. Call the class itself to wrap draws that you made from
    ``model.build(data)``.

    Attributes
    ----------
    model : ModelSpec
        The specification as given. `settled` is the same with every automatic choice written in.
    data : Table
        The rows used.
    sampler : str
        ``"exact"``, ``"population"``, ``"nuts"``, or ``"external"`` for draws of your own.
    log_evidence : float or None
        The log marginal likelihood of the response in SI. NUTS does not give it.

    Examples
    --------
    >>> import bayesda as bd
    >>> trees = bd.fit(bd.PowerLaw("volume"), bd.example("trees"), random_seed=1)
    >>> trees.predict({"diameter [cm]": [40], "height [m]": [24]})["median"].round().tolist()
    [41.0]
    """

    def __init__(self, model: ModelSpec, data: Any, idata: xr.DataTree) -> None:
        problem = model.prepare(data)
        self._assemble(model, problem, trees.read_draws(Target(problem), idata), 0)

    @classmethod
    def from_draws(
        cls,
        model: ModelSpec,
        problem: Problem,
        draws: Draws,
        seed: int,
        groups: Mapping[str, xr.Dataset] | None = None,
    ) -> Self:
        """Make a fit from its parts. `groups` are ready-made groups of `idata`."""
        result = cls.__new__(cls)
        result._assemble(model, problem, draws, seed)
        result._groups = dict(groups or {})
        return result

    def _assemble(self, model: ModelSpec, problem: Problem, draws: Draws, seed: int) -> None:
        self.model, self.problem, self.draws, self.seed = model, problem, draws, seed
        self.settled: ModelSpec = problem.spec
        self.data: Table = problem.table
        self.sampler, self.log_evidence = draws.sampler, draws.log_evidence
        self._groups: dict[str, xr.Dataset] = {}
        self._criteria: dict[Any, ELPDData] = {}

    @property
    def target(self) -> Target:
        """The model as functions of batches of draws."""
        return Target(self.problem)

    @cached_property
    def variables(self) -> Arrays:
        """Every posterior variable, with the draws of all chains on the first axis."""
        return self.target.derived(self.draws.values) | self.draws.values

    @cached_property
    def idata(self) -> xr.DataTree:
        """The fit as ArviZ takes it.

        Above 40 million draws times rows, it leaves out ``log_likelihood`` and
        ``posterior_predictive``; `loo` and `waic` do not need them.
        """
        with working("Collecting draws"):
            return trees.to_datatree(self, self._groups, trees.MOST_CELLS)

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """The worst R-hat and effective sample size, and the number of divergences."""
        divergences = int(np.sum(self.draws.sample_stats.get("diverging", 0)))
        return diagnose(self.draws.values.values(), self.draws.chains, divergences)

    @property
    def converged(self) -> bool:
        """Whether the draws are enough, and passed their sampler's diagnostics."""
        return self.draws.converged and count(self.draws.values) >= MIN_ESS

    @cached_property
    def description(self) -> Description:
        """What is particular to this kind of model in the summary."""
        return describe(self)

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
        return summarise(self, ci_prob)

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
            unit as first read, and ``extrapolated``. The mean is NaN where it does not exist, as
            for Student-t noise on the log scale.
        """
        unit = self.data.units[self.problem.response]
        return prediction.predict([(self, 1.0)], new, ci_prob, kind, unit)

    @cached_property
    def _residuals(self) -> pd.DataFrame:
        return prediction.residuals(self)

    def residuals(self) -> pd.DataFrame:
        """Return each fitted row with its prediction and 95% band, in the response's unit.

        The index is the row's position in the source, from 0, and ``line`` its line in a file.
        ``score`` is the miss in units of the band's central 68%, so about standard normal.
        """
        return self._residuals.copy()

    def outliers(self) -> pd.DataFrame:
        """Return the rows of `residuals` that miss by more than chance explains, worst first."""
        missed = self._residuals[self._residuals["score"].abs() > self.description.outlier_score()]
        return missed.sort_values("score", key=abs, ascending=False)

    @cached_property
    def sound(self) -> Problem:
        """The problem without the rows that are taken for blunders, which vouch for no range."""
        if "blunder_rate" not in self.draws.values:
            return self.problem
        return self.problem.take(~np.isin(self.data.rows, self.outliers().index))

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

    @property
    def expression(self) -> sympy.Expr:
        """The law in SI, unrounded, in symbols named as the columns are."""
        return self.description.expression()

    def loo(self, *, by: str | None = None) -> ELPDData:
        """Return leave-one-out cross-validation of the response in SI.

        Rows whose Pareto k is too high are refitted. With `by`, a column of labels, each group is
        left out whole and predicted as a new group.
        """
        from bayesda.results import criteria

        if ("loo", by) not in self._criteria:
            with working("Cross-validating"):
                result = criteria.loo(self) if by is None else criteria.loo_by_group(self, by)
            self._criteria["loo", by] = result
        return self._criteria["loo", by]

    def waic(self) -> ELPDData:
        """Return the widely applicable information criterion, on the scale of `loo`."""
        from bayesda.results import criteria

        with working("Computing WAIC"):
            return criteria.waic(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit, data included, to one netCDF file. `load` reads it back."""
        from bayesda.results.storage import save

        save(self, path)

    def __str__(self) -> str:
        return str(self.summary())

    def __repr__(self) -> str:
        return f"<Fit of {self.model!r} to {len(self.data)} rows>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
