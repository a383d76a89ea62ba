"""The search for a regression's modes: a race from its parts' starts and from its priors."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesda.graph.arrays import Arrays, count
from bayesda.graph.optimise import HOPELESS, MOST_ELEMENTS, Optimiser, Points
from bayesda.graph.problem import Problem
from bayesda.graph.target import Target
from bayesda.models.parts import Effect, Mean
from bayesda.models.scatter import Scatter
from bayesda.models.starts import extremes_first

_RACE_ROWS, _POLISH_ROWS, _FINAL_ROWS = 100, 2000, 20_000
_MOST_MODES, _MOST_RACED, _ROWS_AN_EFFECT = 5, 20, 5


@dataclass(frozen=True)
class Modes:
    """Every variable at each mode, best first, and the log posterior density there."""

    variables: Arrays
    heights: np.ndarray


def find_modes(problem: Problem, mean: Mean, effects: list[Effect], scatter: Scatter) -> Modes:
    """Race many starts on a few rows, and take the leaders on to all of them."""
    search, inputs = _Search(problem, mean, effects, scatter), problem.inputs
    offset = np.zeros(len(problem.table)) + sum(effect.offset(inputs) for effect in effects)
    leaders = search.race(search.place(mean.starts(inputs, offset, search.rng)), mean.racers)
    for _ in range(mean.rounds):
        if varied := mean.variations(search.variables(leaders[:3]), inputs, offset, search.rng):
            others = search.race(search.place(varied), mean.racers)
            leaders = (leaders + others).leaders(_MOST_MODES + 1)
    if problem.spec.priors:
        leaders += search.race(search.from_priors(leaders[:3]), 24)
    modes = search.polish(leaders)
    return Modes(search.variables(modes), modes.height)


class _Search:
    def __init__(
        self, problem: Problem, mean: Mean, effects: list[Effect], scatter: Scatter
    ) -> None:
        self.problem, self.target, self.rng = problem, Target(problem), np.random.default_rng(0)
        self.parts, self.scatter = [mean, *effects, scatter], scatter
        self.order = extremes_first(np.column_stack([mean.centred, problem.rows["y"]]), self.rng)
        slow, graph = [name for part in self.parts for name in part.slow], self.target.graph
        # Many groups' effects stay at their rough estimates until the race is over.
        many = [name for effect in effects for name in effect.many]
        pooled = sum(graph.slices[name].stop - graph.slices[name].start for name in many)
        many, pooled = (many, pooled) if pooled > _MOST_RACED else ([], 0)
        self.few = max(_RACE_ROWS, 6 * min(graph.size - pooled, MOST_ELEMENTS))
        # Effects that can fit most rows exactly make a false peak of narrow noise and heavy tails.
        is_crowded = _ROWS_AN_EFFECT * len(problem.coords.get("group", ())) > len(self.order)
        self.held = list(scatter.start(problem.inputs, problem.rows)) if is_crowded else []
        self.sprint = Optimiser(self.target, self.order[: self.few], [*slow, *many, *self.held])
        self.runner = Optimiser(self.target, self.order[: self.few], [*many, *self.held])

    def variables(self, points: Points) -> Arrays:
        values = self.target.constrain(points.theta)[0]
        return self.target.derived(values) | values

    def place(self, starts: Arrays) -> np.ndarray:
        """Return `theta` for the mean's starts, with the other parts' added."""
        inputs, rows, length = (
            self.problem.inputs,
            self.problem.rows,
            count(starts) if starts else 1,
        )
        values = {
            name: np.broadcast_to(value, (length, *np.shape(value)))
            for part in self.parts
            for name, value in part.start(inputs, rows).items()
        }
        values |= starts
        for part in self.parts:
            values |= part.free_values(values, inputs)
        return self._with_matching_noise(self.target.unconstrain(values))

    def _with_matching_noise(self, theta: np.ndarray) -> np.ndarray:
        values = self.target.constrain(theta)[0]
        (misses,) = self.runner.outputs(values, "miss_")
        sigma = self.scatter.matching_sigma(misses, self.problem.inputs)
        place = self.target.graph.slices["sigma"]
        theta[:, place] = self.target.unconstrain({"sigma": sigma})[:, place]
        return theta

    def from_priors(self, leaders: Points) -> np.ndarray:
        """Return the leaders with each variable, and with all, moved to the middle of its prior.

        Where a prior and the data disagree, the noise can widen to make a second mode there.
        """
        values = self.target.constrain(leaders.theta)[0]
        typical = self.target.typical(values)
        changes = [typical, *({name: value} for name, value in typical.items())]
        theta = np.vstack([self.target.unconstrain(values | change) for change in changes])
        return np.vstack([theta, self._with_matching_noise(theta.copy())])

    def race(self, theta: np.ndarray, racers: int) -> Points:
        """Climb a little from the best starts, and further from the more promising of those."""
        if len(theta) > racers:
            theta = self.runner.score(theta).leaders(racers).theta
        if len(theta) > _MOST_MODES:
            theta = self.sprint.ascend(theta, 6, 1.0).leaders(max(4, len(theta) // 4)).theta
        return self.runner.ascend(theta, 20, 0.5).leaders(_MOST_MODES + 1)

    def polish(self, leaders: Points) -> Points:
        """Climb to the top, on more and more of the rows."""
        for rows, steps, tolerance in ((_POLISH_ROWS, 60, 0.05), (_FINAL_ROWS, 8, 0.005)):
            optimiser = Optimiser(self.target, self.order[: max(rows, self.few)], self.held)
            leaders = optimiser.ascend(leaders.theta, steps, tolerance)
            leaders = leaders.leaders(_MOST_MODES, HOPELESS * optimiser.weight)
            if rows >= len(self.order):
                break
        return leaders
