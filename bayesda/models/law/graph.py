"""The PyMC statement of the power-law models: priors, mean and likelihood."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bayesda.graph.arrays import Tensor, Tensors
from bayesda.models.law.error_bars import quadratic
from bayesda.models.law.exponents import WIDE, declare_single
from bayesda.models.law.groups import declare_groups
from bayesda.models.law.ordering import declare_joint
from bayesda.models.noise import LAWS, NOISE_FLOOR, scaled_exponentials
from bayesda.models.priors import Priors
from bayesda.models.transform import boxcox_tensor

if TYPE_CHECKING:
    from bayesda.models.law.problem import LawProblem

_POWER_PRIOR: Tensors = {"mu": 0.4, "sigma": 0.65}  # 95% of it lies between 0.4 and 5.3.


class LawGraph:
    """Writes one power-law problem into the current PyMC model.

    Features are centred, and terms are logarithms of a ratio to the typical response. A term's
    ``intercept`` is its value at the centre, so the priors are the same in any units.
    """

    def __init__(self, problem: LawProblem, inputs: Tensors, rows: Tensors) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        self.pm, self.pt = pm, pt
        self.problem, self.spec, self.inputs, self.rows = problem, problem.spec, inputs, rows
        self.priors = Priors(problem.expanded_priors)
        self.count = self.spec.size
        self.dims = (self.spec.axis,) if self.spec.axis else ()
        self.shape = (self.count,) if self.spec.axis else ()

    def define(self) -> Tensors:
        """Declare every variable, and return the outputs."""
        pt, problem, inputs, rows = self.pt, self.problem, self.inputs, self.rows
        bars, centre, shifts = problem.error_bars, inputs["centre"], None
        coefficients, levels = self._coefficients()
        power = self._power()
        if bars.constants:
            moved, shifts = bars.declare_constants(inputs)
            centre = centre + moved
        levels = self._levels(coefficients, levels, centre, power)
        self._record_exponents(coefficients)

        offset = declare_groups(self.priors, inputs, rows) if problem.groups else None
        corrections, covariance = bars.declare_population(inputs, rows) if bars.noisy else ([], {})
        terms, gradients = [], []
        for j in range(self.count):
            own = coefficients[j]
            parts = [levels[j], rows["features"] @ own, *([] if offset is None else [offset])]
            if shifts is not None:
                parts.append(rows["constant_uses"] @ (shifts @ own))
            gradients.append([own[place] for place in bars.places])
            parts += [g * move for g, move in zip(gradients[-1], corrections, strict=True)]
            terms.append(pt.add(*parts))

        outputs = {f"log_term_{j}": term for j, term in enumerate(terms)}
        if problem.is_mixture:
            laws = [
                (term, None, quadratic(gradient, covariance) if covariance else None)
                for term, gradient in zip(terms, gradients, strict=True)
            ]
        else:
            laws = [self._blend(terms, gradients, covariance, power, outputs)]
        outputs |= self._observe(laws)
        folded = [n for n in ("lambda_free", "slope") if n in problem.term_priors[0].blocks]
        self.priors.finish(also=folded if self.count > 1 else ())
        return outputs

    def _record(self, name: str, value: Tensor, *dims: str) -> None:
        """Record a value that has a leading axis over terms, unless it is a free variable."""
        if name not in self.pm.modelcontext(None).named_vars:
            shown = value if self.dims else value[0]
            self.pm.Deterministic(name, shown, dims=(*self.dims, *dims) or None)

    def _declare(self, name: str, dist: str = "", **parameters: Tensor) -> Tensor:
        """Declare one value a term, and return them as a vector."""
        value = self.priors.declare(name, dist, shape=self.shape, dims=self.dims, **parameters)
        return value if self.dims else value[None]

    def _coefficients(self) -> tuple[Tensor, Tensor | None]:
        """Return the terms-by-features matrix, and the intercepts if they come with it."""
        problem, inputs, levels = self.problem, self.inputs, None
        if self.count == 1:
            coefficients = declare_single(self.priors, inputs)[None]
        else:
            coefficients = declare_joint(inputs, problem.widths, problem.like_terms)
            if problem.joint_levels:
                coefficients, levels = coefficients[:, :-1], coefficients[:, -1]
        for i, name in enumerate(problem.chosen):
            value = self.priors.declare(f"exponent_{i}", key=f"exponent[{name}]")
            coefficients = coefficients + inputs["chosen_basis"][:, :, i] * value
        return coefficients, levels

    def _power(self) -> Tensor:
        pm, power = self.pm, self.problem.power
        if not isinstance(power, str):
            if self.spec.axis == "term":
                pm.Deterministic("power", self.pt.constant(float(power), dtype="float64"))
            return power
        if power == "positive" or "power" in self.priors:
            return self.priors.declare("power", "LogNormal", **_POWER_PRIOR)
        return pm.Deterministic("power", -pm.LogNormal("power_size", **_POWER_PRIOR))

    def _levels(
        self, coefficients: Tensor, levels: Tensor | None, centre: Tensor, power: Tensor
    ) -> Tensor:
        """Return each term's intercept, and record its coefficient in SI and its weight."""
        pt, inputs, problem = self.pt, self.inputs, self.problem
        uncentre = pt.log(inputs["size"]) - coefficients @ centre
        wide = WIDE * inputs["log_range"]
        is_sum = self.count > 1 and not problem.is_mixture
        if "coefficient" in self.priors:
            levels = pt.log(problem.sign * self._declare("coefficient")) - uncentre
        elif is_sum and "weight" in self.priors:
            total = self.priors.declare("overall_intercept", "Normal", mu=0.0, sigma=wide)
            levels = total + pt.log(self._declare("weight")) / power
        elif is_sum:
            # Each term is near the whole law somewhere in the data, so that none can vanish.
            side = problem.power_sign
            heights = coefficients @ inputs["anchor_features"].T - inputs["anchor_law"]
            mean = -side * pt.max(side * heights, axis=1)
            levels = self._declare("intercept", "Normal", mu=mean, sigma=0.5 + side / power)
        elif levels is None:
            levels = self._declare("intercept", "Normal", mu=0.0, sigma=wide)
        self._record("intercept", levels)
        self._record("coefficient", problem.sign * pt.exp(levels + uncentre))
        if self.spec.axis == "term":
            shares = pt.exp(power * levels - pt.max(power * levels))
            self._record("weight", shares / shares.sum())
        return levels

    def _record_exponents(self, coefficients: Tensor) -> None:
        inputs, split = self.inputs, len(self.problem.predictors)
        exponents = coefficients[:, :split]
        if split:
            self._record("exponent", exponents, "predictor")
        if self.problem.linear:
            self._record("slope", coefficients[:, split:], "linear")
        if "dimension_matrix" in inputs:
            carried, wanted = exponents @ inputs["dimension_matrix"], inputs["response_dimension"]
            if self.spec.constraint == "hard":  # Exactly, and not merely to rounding.
                carried = 0 * carried + wanted
            self._record("lambda_constrained", carried, "dimension")
            self._record("dimension_gap", wanted - carried, "dimension")
        if "pi_basis" in inputs:
            self._record("lambda_free", exponents @ inputs["pi_basis"], "pi_direction")

    def _blend(
        self,
        terms: list[Tensor],
        gradients: list[list[Tensor]],
        covariance: dict[tuple[int, int], Tensor],
        power: Tensor,
        outputs: Tensors,
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """Return the law's log size, any signed factor, and the variance of its logarithm."""
        pt, rows, problem = self.pt, self.rows, self.problem
        factor, log_law, gradient = rows.get("multiplier"), terms[0], gradients[0]
        if self.count > 1 or problem.is_signed:
            plain = problem.power == 1
            top, parts = scaled_exponentials(terms if plain else [power * t for t in terms])
            for j, sign in enumerate(problem.signs):
                parts[j] = parts[j] if sign > 0 else -parts[j]
                parts[j] = parts[j] * rows[f"factor_{j}"] if f"factor_{j}" in rows else parts[j]
            total = pt.add(*parts)
            shares = [part / total for part in parts]
            outputs |= {f"share_{j}": share for j, share in enumerate(shares)}
            if problem.is_signed and not isinstance(problem.power, str) and 1 / power % 1 == 0:
                if 1 / power % 2:  # An odd root of a negative sum is negative.
                    factor = pt.sign(total) if factor is None else factor * pt.sign(total)
                total = pt.abs(total)
            log_law = top + pt.log(total) if plain else (top + pt.log(total)) / power
            gradient = [
                pt.add(*(share * g for share, g in zip(shares, column, strict=True)))
                for column in zip(*gradients, strict=True)
            ]
            if covariance:  # The law is curved in the logs, which moves its expectation.
                own = [s * quadratic(g, covariance) for s, g in zip(shares, gradients, strict=True)]
                log_law = log_law + power / 2 * (pt.add(*own) - quadratic(gradient, covariance))
        if problem.sign < 0:
            factor = -1.0
        outputs["log_law"] = log_law
        return log_law, factor, quadratic(gradient, covariance) if covariance else None

    def _observe(self, laws: list[tuple[Tensor, Tensor | None, Tensor | None]]) -> Tensors:
        """Place noise around each law: one, or one for each component of a mixture."""
        pt, priors, rows, problem = self.pt, self.priors, self.rows, self.problem
        noise, size = problem.noise, self.inputs["size"]
        shared = {"size": size, **noise.declare_shape(priors)}
        if noise.scale == "boxcox":
            shared["boxcox_lambda"] = priors.declare("boxcox_lambda", "Normal", mu=0.5, sigma=1.0)
        unit = size if noise.scale == "linear" else 1.0
        # Nearly flat in log sigma, unless zero is plausible or would let a component collapse.
        alpha = 1.0 if problem.is_mixture or problem.spec.errors else 0.25
        rate = 1 / (unit * self.inputs["log_range"])
        weights = None
        if problem.is_mixture:
            sigmas = self._declare("sigma", "Gamma", alpha=alpha, beta=rate)
            weights = self._declare("weight", "Dirichlet", a=pt.full(self.shape, 2.0))
        else:
            sigmas = priors.declare("sigma", "Gamma", alpha=alpha, beta=rate)[None]

        components = []
        for j, (log_law, factor, log_variance) in enumerate(laws):
            if problem.keeps_sign and factor is not None:
                shared["size"], factor = size * pt.sign(factor), pt.abs(factor)
            if noise.scale == "linear":
                location = gain = pt.exp(log_law) if factor is None else factor * pt.exp(log_law)
                amount_gain = 1 / size
            else:
                location = log_law = log_law if factor is None else log_law + pt.log(factor)
                gain = 1.0
                if noise.scale == "boxcox":
                    location = boxcox_tensor(log_law, shared["boxcox_lambda"])
                    gain = pt.exp(shared["boxcox_lambda"] * log_law)
                amount_gain = None
            known = [] if log_variance is None else [pt.sqr(gain) * log_variance]
            if "response_error_fraction" in rows:
                amount = rows["response_error_amount"] * (
                    gain * pt.exp(-log_law) / size if amount_gain is None else amount_gain
                )
                known += [pt.sqr(gain * rows["response_error_fraction"]), pt.sqr(amount)]
            variance = pt.sqr(sigmas[j] / unit) + NOISE_FLOOR**2
            if known:
                variance = variance + pt.add(*known) / LAWS[noise.law].variance
            component = {"location": location, "spread": pt.sqrt(variance), **shared}
            components.append(component if weights is None else {**component, "weight": weights[j]})

        outputs = noise.observe(rows["y"], components)
        if weights is not None:
            ratios = scaled_exponentials(noise.weighted_log_densities(rows["y"], components))[1]
            outputs |= {f"share_{j}": r / pt.add(*ratios) for j, r in enumerate(ratios)}
        return outputs
