"""Specifications of the power-law models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

from bayesda.data.table import Table
from bayesda.errors import BayesdaError, check_choice
from bayesda.formula.expression import Expression
from bayesda.models import options
from bayesda.models.means.exponents import ExponentSpace
from bayesda.models.means.mixture import PowerMixture
from bayesda.models.means.power_sum import Blend, PowerSum
from bayesda.models.means.power_terms import Freedom, PowerTerms
from bayesda.models.means.switch import PowerSwitch
from bayesda.models.noise import Noise
from bayesda.models.specs.regression import RegressionSpec
from bayesda.reading.screening import default_predictors

CONSTRAINTS = ("hard", "soft", "free")
MOST_TERMS = 6
_CLEAR_NATS = 3.0

type Pins = Mapping[str, float]


@dataclass(frozen=True, eq=False, repr=False)
class LawSpec(RegressionSpec):
    """The options that every power-law model shares. `PowerLaw` documents them."""

    response: str
    predictors: Sequence[str] | None = None
    _: KW_ONLY
    constraint: str = "hard"
    tolerance: float | Mapping[str, float] | Sequence[float] = 0.05
    fixed: Pins | Sequence[Pins | None] | None = None
    linear: Sequence[str] | None = None
    exclude: Sequence[str] | None = None

    mean_parameters = (
        *("exponent", "coefficient", "intercept", "slope", "weight", "power"),
        *("switch_point", "switch_steepness", "switch_tilt"),
        *("lambda_free", "lambda_constrained", "lambda_reduced"),
    )
    axis: ClassVar[str | None] = None
    """The name of the posterior's dimension over terms or components, if it has one."""

    def __post_init__(self) -> None:
        options.name("response", self.response)
        check_choice("constraint", self.constraint, CONSTRAINTS)
        super().__post_init__()
        self._store(
            predictors=options.names("predictors", self.predictors),
            linear=options.names("linear", self.linear) or None,
            exclude=options.names("exclude", self.exclude) or None,
            tolerance=_check_tolerance(self.tolerance),
            fixed=_check_fixed(self.fixed, self.size),
        )
        if self.response in (*(self.predictors or ()), *(self.linear or ())):
            raise BayesdaError(
                f"{self.response!r} is the response, so it cannot also explain itself. "
                "Take it out of the predictors and `linear`."
            )

    @property
    def size(self) -> int:
        """The number of terms or components."""
        return 1

    @property
    def blend(self) -> Blend:
        """How the terms combine."""
        return Blend()

    def pins(self, index: int) -> Pins:
        """Return the pinned exponents of one term."""
        return (self.fixed[index] if isinstance(self.fixed, Sequence) else self.fixed) or {}

    def unconstrained(self) -> Self:
        """Return the free model, without any prior that is a constraint of the user's own."""
        gaps = ("lambda_constrained", "lambda_reduced")
        priors = {name: prior for name, prior in (self.priors or {}).items() if name not in gaps}
        return replace(self, constraint="free", curve=False, priors=priors)

    def choose_columns(self, table: Table, taken: list[str]) -> tuple[Self, list[str], list[str]]:
        linear, exclude = tuple(self.linear or ()), tuple(self.exclude or ())
        for name in (*(self.predictors or ()), *linear, *exclude):
            table.require(name)
        predictors, notes = self.predictors, []
        if predictors is None:
            predictors, found = default_predictors(
                table, self.response, (*exclude, *linear, *taken)
            )
            notes = [f"Predictors taken: {', '.join((*predictors, *linear)) or 'none'}.", *found]
        predictors = tuple(name for name in predictors if name not in (*linear, *exclude))
        if not predictors and not linear:
            raise BayesdaError(
                f"Nothing is left to predict {self.response!r} from. Add a numeric column or a "
                "constant, or name the predictors."
            )
        columns = [*predictors, *linear, *self.blend.names]
        return replace(self, predictors=predictors, exclude=None), columns, notes

    def takes_log(self, table: Table) -> bool:
        # A sign can stand outside the logarithm if a known factor gives it, or if it never changes.
        y, blend = table.si(self.response), self.blend
        signed = y.all() if blend.known else min(blend.signs) < 0 and y.max() < 0
        return bool(signed) or super().takes_log(table)

    def mean(self, table: Table, noise: Noise) -> PowerTerms:
        return PowerSum(self.freedom(table), noise, self.blend)

    def freedom(self, table: Table) -> Freedom:
        """Return what the exponents may do, refusing data or options that do not suit the law."""
        predictors, linear = tuple(self.predictors or ()), tuple(self.linear or ())
        for name in (*predictors, *linear):
            if table[name].dtype == object:
                table.si(name)
        if self.noise_scale != "linear" and (
            self.noise_scale == "boxcox" or not self.takes_log(table)
        ):
            table.require_positive(
                self.response, "Correct or drop those rows, or use noise_scale='linear'."
            )
        for name in linear:
            if table.units[name].dimension:
                raise BayesdaError(
                    f"{name!r} is in {table.units[name].text}, but a `linear` column must be "
                    "dimensionless for the law to hold in any units. Derive a ratio from it."
                )
            if not table.varies(name):
                raise BayesdaError(f"The `linear` column {name!r} is constant. Leave it out.")
        pins, priors = tuple(map(self.pins, range(self.size))), self.priors or {}
        for name in (name for own in pins for name in own):
            if name not in predictors:
                raise BayesdaError(
                    f"`fixed` names {name!r}, which is not one of {', '.join(predictors)}."
                )
            if {"exponent", f"exponent[{name}]"} & set(priors):
                raise BayesdaError(f"The exponent of {name!r} is pinned and has a prior. Keep one.")
        space = ExponentSpace(table, self.response, predictors, linear, self.tolerance, priors)
        return Freedom(space, self.constraint, pins, self.axis)


@dataclass(frozen=True, eq=False, repr=False)
class PowerLaw(LawSpec):
    """One power law, ``y = c * x1^b1 * x2^b2 * ...``, under a dimensional constraint.

    The exponents have the dual-basis prior of Shen and Lin, *A Conjugate Model for Dimensional
    Analysis*. With noise on the log scale, the law describes the median response.

    Parameters
    ----------
    response
        The column to explain.
    predictors
        Columns and constants. The default is all of them, less `exclude`, row numbers and flags.
    constraint
        ``"hard"``: the law is dimensionally homogeneous. ``"soft"``: to within `tolerance`.
        ``"free"``: the units do not restrict it.
    tolerance
        The prior standard deviation of the gap in each dimension's exponent. One number, or one
        per dimension as in ``{"length": 0.1}``.
    noise
        ``"normal"``, ``"laplace"`` or ``"student"``. ``"auto"`` takes Student-t where a quick fit
        clearly prefers it, and otherwise normal.
    noise_scale
        ``"log"`` for errors in proportion to the response; ``"linear"`` for additive errors, which
        allows zero and negative responses; ``"boxcox"`` to infer a scale between the two.
        ``"auto"`` takes the log, unless another is clearly better or the response rules it out.
    blunders
        Whether a few rows may be recorded wrongly, say by a factor of 10. They then sway neither
        the law nor the band. ``noise="auto"`` turns this on where it finds such rows.
    curve
        Whether to multiply the law by a smooth function of the Pi groups, learnt from the data.
        Under a free constraint it is a function of all the predictors.
    priors
        Replacements for default priors, as in ``{"sigma": {"dist": "HalfNormal", "sigma": 0.1}}``.
        ``"exponent[height]"`` names one exponent. Values are in SI.
    fixed
        Pinned exponents, as in ``{"diameter": 2}``.
    linear
        Dimensionless columns that enter as ``exp(slope * x)``, and so may be zero or negative.
    group
        A column of labels (rig, material), or two. Each label gets a partially pooled factor.
    group_exponents
        Whether the exponents also vary by the first grouping column: in the Pi groups only, under
        a hard constraint. ``"auto"`` lets them where they clearly differ.
    independent
        ``"auto"`` counts rows as fewer where repeats or neighbours clearly share their errors.
        True never does, False does on any evidence, and a number is what each row counts as.
    errors
        Known standard errors of the response, predictors or constants. Each is a column's name, a
        quantity such as ``"0.2 mm"``, or a fraction such as ``"2%"``. A column such as ``T_err`` is
        used without being named, unless this is ``{}``.
    censored
        A column that is 1 where the response is only a lower limit, as for a run-out. Cells such as
        ``<0.6`` and ``>5`` are limits without it.
    exclude
        Columns to leave out of the default predictors.
    effects
        Effects of your own, each with its setting. ``CONTRIBUTING.md`` shows how to write one.

    Examples
    --------
    >>> PowerLaw("volume", ["diameter", "height"], constraint="soft")
    PowerLaw(response='volume', predictors=('diameter', 'height'), constraint='soft')
    """


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AdditivePowerLaw(LawSpec):
    """A blend of power laws, ``y = F_0 * (sum of s_j * F_j * T_j^m)^(1/m)``.

    Each term ``T_j`` is a power law with the response's dimension. ``power=1`` is Shen and
    Lin's additive model; other powers give Churchill and Usagi's blend. It takes the options of
    `PowerLaw`, where `fixed` may be a list with one dict a term, and these.

    Parameters
    ----------
    terms
        The number of terms.
    signs
        One of 1 and -1 (or ``"+"`` and ``"-"``) for each term. The default is all positive.
    power
        The blending power m. A positive one follows the largest term, a negative one the smallest.
        ``"infer"`` tries both signs; ``"positive"`` and ``"negative"`` infer its size only.
    factors
        For each term, None or a dimensionless expression ``F_j`` such as ``"cos(theta)"``.
    multiplier
        A dimensionless expression ``F_0`` that multiplies the whole law.

    Examples
    --------
    >>> AdditivePowerLaw("speed", terms=2, power="infer").noise
    'laplace'
    """

    noise: str = "laplace"
    terms: int = 2
    signs: Sequence[Any] | None = None
    power: float | str = 1
    factors: Sequence[str | None] | None = None
    multiplier: str | None = None

    axis = "term"

    def __post_init__(self) -> None:
        self._store(terms=options.whole("terms", self.terms, 1, MOST_TERMS))
        super().__post_init__()
        if isinstance(self.power, str):
            check_choice("power", self.power, ("infer", "positive", "negative"))
        elif options.number("power", self.power) == 0:
            raise BayesdaError("A blending power of 0 is singular. Give another, or 'infer'.")
        else:
            self._store(power=float(self.power))
        if self.signs is not None:
            values = {1: 1, -1: -1, "+": 1, "-": -1}
            signs = _per_term("signs", self.signs, self.terms)
            if not all(isinstance(sign, str | int | float) and sign in values for sign in signs):
                raise BayesdaError(f"Each of signs must be 1 or -1, not {self.signs!r}.")
            self._store(signs=tuple(values[sign] for sign in signs))
        if self.factors is not None:
            self._store(factors=_per_term("factors", self.factors, self.terms))
        for text in self.blend.known.values():
            Expression(text)

    @property
    def size(self) -> int:
        return self.terms

    @property
    def blend(self) -> Blend:
        signs, factors = self.signs or (1,) * self.terms, self.factors or (None,) * self.terms
        return Blend(tuple(signs), tuple(factors), self.multiplier, self.power)

    def choose_mean(self, table: Table) -> tuple[Self, list[str]]:
        """Choose the sign of an inferred blending power, by fitting both."""
        if self.terms == 1 and isinstance(self.power, str):
            return replace(self, power=1), []
        if self.power != "infer":
            return self, []
        positive, negative = (replace(self, power=side) for side in ("positive", "negative"))
        margin = positive.bind(table).modes.heights[0] - negative.bind(table).modes.heights[0]
        chosen, other = (positive, negative) if margin > -0.5 else (negative, positive)
        doubt = (
            f"The blending power was taken as {chosen.power}, but the data do not settle its sign. "
            f"Fit power={other.power!r} too, and compare."
        )
        return chosen, [doubt] if abs(margin) < _CLEAR_NATS else []


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PowerLawMixture(LawSpec):
    """Rows that each follow one of several power laws, with no label to say which.

    It takes the options of `PowerLaw`, where `fixed` may be a list with one dict a component.
    Each component has its own noise level. `membership` gives each row's probabilities.

    Parameters
    ----------
    components
        The number of laws.
    switch
        Whether the Pi groups decide which law a row follows, as the Reynolds number does in a
        pipe. The components then come in the order of that group, and `crossovers` gives each
        transition.

    Examples
    --------
    >>> PowerLawMixture("friction", ["reynolds"], components=2).constraint
    'hard'
    """

    noise: str = "laplace"
    components: int = 2
    switch: bool = False

    axis = "component"

    def __post_init__(self) -> None:
        self._store(
            components=options.whole("components", self.components, 1, MOST_TERMS),
            switch=bool(self.switch),
        )
        super().__post_init__()

    @property
    def size(self) -> int:
        return self.components

    def mean(self, table: Table, noise: Noise) -> PowerTerms:
        if self.size == 1:
            return super().mean(table, noise)
        return (PowerSwitch if self.switch else PowerMixture)(self.freedom(table), noise)


def _per_term(option: str, values: Any, terms: int) -> tuple[Any, ...]:
    if not hasattr(values, "__len__") or len(values) != terms:
        raise BayesdaError(f"{option} needs one entry for each of {terms} terms, not {values!r}.")
    return tuple(values.tolist() if hasattr(values, "tolist") else values)


def _check_tolerance(tolerance: Any) -> Any:
    if isinstance(tolerance, Mapping):
        return {str(k): options.positive("tolerance", v) for k, v in tolerance.items()}
    if isinstance(tolerance, list | tuple):
        return tuple(options.positive("tolerance", value) for value in tolerance)
    return options.positive("tolerance", tolerance)


def _check_fixed(fixed: Any, terms: int) -> Any:
    if fixed is None:
        return None
    if isinstance(fixed, list | tuple):
        return tuple(_check_fixed(pins, 1) or {} for pins in _per_term("fixed", fixed, terms))
    if not isinstance(fixed, Mapping):
        raise BayesdaError("fixed must map predictors to exponents, as in {'diameter': 2}.")
    if not any(isinstance(value, list | tuple) for value in fixed.values()):
        return {k: options.number(f"The exponent of {k!r}", v) for k, v in fixed.items()} or None
    each = {
        k: _per_term(f"fixed[{k!r}]", v, terms) if isinstance(v, list | tuple) else (v,) * terms
        for k, v in fixed.items()
    }
    by_term = [{k: v[j] for k, v in each.items() if v[j] is not None} for j in range(terms)]
    return _check_fixed(by_term, terms)
