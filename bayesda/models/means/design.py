"""A linear model for a Box-Cox transform of the response."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm

from bayesda.data.table import Table
from bayesda.formula.design import Design, Numeric
from bayesda.formula.terms import Column, Formula
from bayesda.graph.arrays import Arrays, thinned
from bayesda.graph.conjugate import whitening
from bayesda.models.bend import in_company
from bayesda.models.means.transform import FIRST_MARGIN, Transform, shift_and_size
from bayesda.models.noise import Noise
from bayesda.models.parts import Block, Law, Mean, Parameter, Scope
from bayesda.models.profile import Profile
from bayesda.models.robust import bulk_misses, gross_rows, robust_fit
from bayesda.models.support import outside
from bayesda.models.transform import boxcox

_WIDE = 5.0  # The coefficients' prior scale, in root mean squares of the transformed response.
_ROUNDS = 4
_NEARLY_ZERO = 0.01  # A smaller power is written as a logarithm, if zero is within two sd.


class LinearDesign(Mean):
    """An R-style formula's columns, times coefficients.

    The free ``effect`` holds the coefficients of the whitened design, in units of their prior
    scale. ``fineness`` lowers the least noise for a response that varies by only a small part of
    its size.
    """

    is_transformed = True
    sloped_row = "design"
    racers = 6

    def __init__(
        self, table: Table, formula: Formula, noise: Noise, shift: float | str, power: float | None
    ) -> None:
        self.formula, self.design, self.columns = formula, Design(formula, table), formula.names
        numeric = [f for f in self.design.factors.values() if isinstance(f, Numeric)]
        names = [
            n
            for n in self.columns
            if n in table.units and any(n in f.checked.names for f in numeric)
        ]
        plain = [n for n in names if any(f.name == n for f in numeric) or (table.si(n) <= 0).any()]
        super().__init__(
            table, formula.response, noise, [n for n in names if n not in plain], plain
        )
        self.design.require_defined(table)
        self.transform = Transform(table, self.response, shift, power)
        self._matrix = self.design.matrix(table)
        self._centre, self._whiten = whitening(self._matrix)
        #: The positions of the design's columns that have a coefficient.
        self.fitted_columns = np.flatnonzero(self._whiten.any(axis=1))

    def title(self) -> str:
        return f"Box-Cox regression {self.formula.text}"

    @property
    def coords(self) -> dict[str, Sequence[Any]]:
        return {"predictor": [self.design.labels[j] for j in self.fitted_columns]}

    @cached_property
    def whitened(self) -> np.ndarray:
        """The fitted rows' design, orthonormal per row."""
        return (self._matrix - self._centre) @ self._whiten

    def profile(self) -> Profile:
        """Return the regressions at every power."""
        return Profile(self.whitened, self.transform.logs)

    @cached_property
    def _first_fit(self) -> tuple[float, np.ndarray]:
        """The likeliest power, and the rows that gave it: all but those that look mistyped."""
        logs, design, sound = self.transform.logs, self.whitened, np.arange(len(self.table))
        best = self.transform.best_power(self.profile())
        power = self.transform.power or 0.0  # A typo can drag the best power until it fits in.
        for turn in range(_ROUNDS if len(logs) > 2 * design.shape[1] + 2 else 0):
            far = gross_rows(misses := bulk_misses(design, boxcox(logs, power)))
            # A run of rows that miss alike is a shape.
            kept = np.delete(np.arange(len(logs)), far[~in_company(self.places(), misses, far)])
            if not np.array_equal(sound, kept):
                sound, best = kept, self.transform.best_power(Profile(design[kept], logs[kept]))
            elif turn:
                break
            power = best
        return best, sound

    @property
    def typos(self) -> np.ndarray:
        far = np.delete(np.arange(len(self.table)), self._first_fit[1])
        return far[self.table.bounds(self.response)[1][far] == 0]

    def _uncentre(self, slopes: np.ndarray) -> np.ndarray:
        """Turn coefficients of the centred design into those of the design itself."""
        result = slopes.copy()
        result[0] -= self._centre @ slopes
        return result

    def inputs(self, known: Arrays) -> Mapping[str, Any]:
        inputs = self.transform.inputs()
        (design, values), sound = self.rough(inputs), self._first_fit[1]
        if len(self.typos):  # A mistyped predictor stretches the whitened design.
            values = design @ np.linalg.lstsq(design[sound], values[sound])[0]
        span = _WIDE * np.sqrt(np.mean(values**2))
        per_unit = self._uncentre(self._whiten) * self.design.scales(self.table)[:, None]
        report = inputs["gain"] * span * inputs["size"] * per_unit[self.fitted_columns]
        return inputs | {
            "effect_scale": span * inputs["size"],
            "fineness": min(span, 1.0),
            "centre": self._centre,
            "whiten": self._whiten,
            "to_coefficient": report,
            "from_coefficient": np.linalg.inv(report),
        }

    def encode(self, table: Table, inputs: Arrays, observed: bool) -> Arrays:
        matrix = self._matrix if table is self.table else self.design.matrix(table)
        return {"design": (matrix - inputs["centre"]) @ inputs["whiten"]}

    def declare(self, scope: Scope) -> list[Law]:
        inputs, rows, width = scope.inputs, scope.rows, len(self.fitted_columns)
        origin = self.transform.declare(scope) * np.eye(width)[0]
        scope.span = inputs["effect_scale"] / scope.size
        if "coefficient" in scope.priors:
            coefficient = scope.priors.declare("coefficient", shape=(width,), dims=("predictor",))
            effect = pm.Deterministic("effect", inputs["from_coefficient"] @ (coefficient - origin))
        else:
            effect = scope.priors.declare("effect", "Normal", shape=(width,), mu=0.0, sigma=1.0)
            pm.Deterministic(
                "coefficient", origin + inputs["to_coefficient"] @ effect, dims="predictor"
            )
        effect = scope.span * effect
        slopes = {name: rows[f"slope_{i}"] @ effect for i, name in enumerate(scope.moves)}
        return [Law(scope.moved(rows["design"] @ effect, slopes), slopes)]

    def blocks(self, inputs: Arrays, rows: Arrays) -> list[Block] | None:
        if "reach" in inputs:
            return None
        factor = np.eye(rows["design"].shape[1]) * inputs["effect_scale"] / inputs["size"]
        return [Block(rows["design"], np.zeros(len(factor)), factor, lambda z: {"effect": z})]

    def rough(self, inputs: Arrays) -> tuple[np.ndarray, np.ndarray]:
        return self.whitened, boxcox(self.transform.logs, self._first_fit[0])

    def starts(self, inputs: Arrays, offset: np.ndarray, rng: np.random.Generator) -> Arrays:
        """Start at several powers, as outliers can drag least squares far from the best."""
        (first, sound), fineness = self._first_fit, inputs["fineness"]
        some = sound[thinned(len(sound), 1000)]
        logs = np.log((self.transform.y[some] + inputs["first_shift"]) / inputs["size"])
        powers = [first, *([-1.0, 0.0, 0.5, 1.0, 2.0] if self.transform.power is None else [])]
        with np.errstate(all="ignore"):
            targets = [np.nan_to_num((boxcox(logs, p) - offset[some]) / fineness) for p in powers]
            slopes = np.array([robust_fit(self.whitened[some], target)[0] for target in targets])
        effect = fineness * slopes * inputs["size"] / inputs["effect_scale"]
        coefficient = effect @ inputs["to_coefficient"].T
        coefficient[:, 0] += inputs["origin"]
        return {"effect": effect, "coefficient": coefficient, "boxcox_lambda": np.array(powers)}

    def start(self, inputs: Arrays, rows: Arrays) -> Mapping[str, Any]:
        return {"margin": FIRST_MARGIN}

    def outside(self, seen: Table, new: Table, inputs: Arrays) -> np.ndarray:
        before, after = (self.design.matrix(table)[:, 1:] for table in (seen, new))
        sizes = np.where(np.ptp(before, axis=0) > 0, np.ptp(before, axis=0), np.abs(before[0]))
        sizes[sizes == 0] = 1.0
        return outside(before / sizes, after / sizes)

    def _coefficients(self, variables: Arrays, inputs: Arrays, power: float) -> np.ndarray:
        """Return each column's coefficient in ``(y + shift)^power``, or in its log.

        They are the posterior's mean given that power and the median shift.
        """
        offsets = [variables["boxcox_lambda"] - power] if self.transform.power is None else []
        if "margin" in variables:
            offsets.append(np.log(variables["margin"] / np.median(variables["margin"])))
        offsets = [offset / np.abs(offset).max() for offset in offsets]
        products = [a * b for i, a in enumerate(offsets) for b in offsets[i:]]
        surface = np.column_stack([np.ones(len(variables["effect"])), *offsets, *products])
        effect, size = (
            np.linalg.lstsq(surface, variables["effect"])[0][0],
            shift_and_size(variables, inputs)[1],
        )
        slopes = self._uncentre(inputs["whiten"] @ effect) * inputs["effect_scale"] / size
        intercept = np.eye(len(slopes))[0]
        return (
            (intercept + power * slopes) * size**power
            if power
            else slopes + intercept * np.log(size)
        )

    def expression(self, variables: Arrays, inputs: Arrays) -> Any:
        import sympy

        from bayesda.formula.symbolic import exact

        powers, shift = variables["boxcox_lambda"], shift_and_size(variables, inputs)[0]
        power = float(np.median(powers))
        if abs(power) < min(2 * powers.std(), _NEARLY_ZERO):
            power = 0.0
        coefficients, columns = (
            self._coefficients(variables, inputs, power),
            self.design.to_sympy(self.table),
        )
        terms = [sympy.Float(coefficients[j]) * columns[j] for j in self.fitted_columns]
        total = sympy.Add(*terms, evaluate=False)
        if not power:
            total = sympy.exp(total, evaluate=False)
        elif power != 1:
            total = total ** (1 / (power if self.transform.power is None else exact(power)))
        if not shift:
            return total
        return sympy.Add(total, -(shift if "shift" in variables else exact(shift)), evaluate=False)

    def parameters(self, variables: Arrays, inputs: Arrays) -> dict[str, Parameter]:
        shown = {"boxcox_lambda": Parameter(variables["boxcox_lambda"], "Box-Cox power")}
        if "shift" in variables:
            remark = f"{self.transform.unit} added to the response".strip()
            shown["shift"] = Parameter(variables["shift"], remark)
        for j, draws in zip(self.fitted_columns, variables["coefficient"].T, strict=True):
            remark = self._units_of(self.design.columns[j])
            shown[f"coefficient[{self.design.labels[j]}]"] = Parameter(draws, remark)
        return shown

    def _units_of(self, column: Column) -> str:
        """Say what a coefficient is measured in."""
        table, per, levels = self.table, [], []
        for label, level in column:
            factor = self.design.factors[label]
            if not isinstance(factor, Numeric):
                levels.append(factor.levels[0] if level else None)
            elif factor.name:
                per.append(str(table.units[factor.name]))
            elif factor.scale(table) not in (None, 1):
                per.append(
                    f"unit of the term in {', '.join(map(table.header, factor.checked.names))}"
                )
            elif dimension := factor.checked.compute(table).dimension:
                per.append(dimension.si_unit)
        remark = " per ".join([str(self.transform.unit), *filter(None, per)]).strip()
        if len(column) == 1 and any(levels):
            remark += f", against {levels[0]}"
        return remark.strip(", ")

    def remarks(self, variables: Arrays, inputs: Arrays) -> list[str]:
        (shift, size), unit = shift_and_size(variables, inputs), self.transform.unit
        typical = f"{unit.from_si(size - shift):.4g} {unit}".strip()
        shifted = ", taken after the shift" if shift else ""
        return [
            f"Coefficients are changes in {self.response} where it is near {typical}, its "
            f"geometric mean{shifted}."
        ]
