"""One power-law model under different constraints, with the same predictors, rows and noise."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, cast

import numpy as np

from bayesda.errors import BayesdaError, check_choice
from bayesda.graph.target import Target
from bayesda.inference.sampling import MOST_POPULATION, SAMPLERS
from bayesda.models import options
from bayesda.models.means.power_terms import PowerTerms
from bayesda.models.regression import Regression
from bayesda.models.specs.laws import CONSTRAINTS, LawSpec
from bayesda.reading.read import read
from bayesda.results.fit import Fit
from bayesda.results.fitting import check_model, fit_problem
from bayesda.studies.parallel import map_seeded


class Variants:
    """Settles a model once, without its constraint, and then fits it under any."""

    def __init__(self, model: Any, data: Any, sampler: str, draws: int, chains: int) -> None:
        self.given = model if isinstance(model, Fit) else None
        """A fit that stands for both the model and the data."""
        spec = model.model if self.given else model
        check_model(spec)
        if not isinstance(spec, LawSpec):
            raise BayesdaError(
                f"A {type(spec).__name__} has no dimensional constraint to study. Use a "
                "PowerLaw, an AdditivePowerLaw or a PowerLawMixture."
            )
        if (data is None) == (self.given is None):
            raise BayesdaError("Give a model and its data, or else a fit alone.")
        check_choice("sampler", sampler, SAMPLERS)
        self.sampler = sampler
        self.draws, self.chains = options.whole("draws", draws), options.whole("chains", chains)
        priors = spec.unconstrained().priors
        # A free law's curve would absorb any gap. The check allows for one in the Pi groups itself.
        self.model = replace(spec, priors=priors, curve=False)
        if self.given:
            self.settled = replace(model.settled, priors=priors, curve=False)
            self.table, self.notes = model.data, model.problem.notes
        else:
            free = replace(self.model, constraint="free")
            self.settled, self.table, self.notes = free.settle(read(data))

    def bind(self, **changes: Any) -> Regression:
        """Return the problem with another `constraint` or `tolerance`."""
        problem = replace(self.settled, **changes).bind(self.table)
        problem.notes = tuple(self.notes)
        return problem

    def fit(self, problem: Regression, rng: np.random.Generator) -> Fit:
        """Fit one of the problems. A sum never falls back on NUTS, which a spare term stalls."""
        spec = problem.spec
        quick = spec.size > 1 and Target(problem).size <= MOST_POPULATION
        return fit_problem(
            problem,
            rng,
            model=replace(self.model, constraint=spec.constraint, tolerance=spec.tolerance),
            sampler="population" if quick and self.sampler == "auto" else self.sampler,
            draws=self.draws,
            chains=self.chains,
        )


class Fits(Mapping[str, Fit]):
    """Fits by constraint. Each is made once, when it is first asked for."""

    def __init__(self, variants: Variants, rng: np.random.Generator) -> None:
        self.variants = variants
        self.problems = {"free": variants.bind(constraint="free")}
        self.law = cast(PowerTerms, self.problems["free"].mean)
        self.refusal: str | None = None
        """Why there is no constrained model, if there is none."""
        try:
            hard = variants.bind(constraint="hard")
            _ = hard.inputs  # Terms that the constraint leaves identical are refused here.
            self.problems |= {"hard": hard, "soft": variants.bind(constraint="soft")}
        except BayesdaError as error:
            self.refusal = str(error)
        self._seeds = dict(zip(CONSTRAINTS, rng.integers(2**63, size=3).tolist(), strict=True))
        self._made: dict[str, Fit] = {}
        if (given := variants.given) and given.settled == variants.settled:
            self._made[variants.settled.constraint] = given

    def make(self, names: Sequence[str], executor: Executor | None = None) -> None:
        """Make several fits at once. A fit is the same whenever and wherever it is made."""
        wanted = [name for name in names if name in self and name not in self._made]
        made = map_seeded(self._fit, wanted, np.random.default_rng(0), executor)
        self._made |= dict(zip(wanted, made, strict=True))

    def _fit(self, name: str, _: np.random.Generator) -> Fit:
        return self.variants.fit(self.problems[name], np.random.default_rng(self._seeds[name]))

    def __getitem__(self, name: str) -> Fit:
        self.make([name])
        return self._made[name]

    def __contains__(self, name: object) -> bool:
        return name in self.problems

    def __iter__(self) -> Iterator[str]:
        return (name for name in CONSTRAINTS if name in self)

    def __len__(self) -> int:
        return len(self.problems)

    def __repr__(self) -> str:
        return f"<Fits by constraint: {', '.join(self)}>"
