"""The commands and their options. Nothing heavy is imported here, so that help is instant."""

from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence
from typing import Any, NoReturn

import bayesda
from bayesda.cli import values

_EXAMPLES = "trees, trinity, waves, pipe_flow, cars_stopping, poisons or wool"
_CENSORED = "a column that is 1 where the value is only a lower limit"
_NOISES = ("normal", "laplace", "student")
_ANSWERS = tuple(values.ANSWERS)
_USAGE_ERROR = 2


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(_USAGE_ERROR, f"bayesda: error: {message}. See '{self.prog} --help'.\n")


class _Options:
    """A titled group of a command's options."""

    def __init__(self, parser: ArgumentParser, title: str) -> None:
        self.group = parser.add_argument_group(title)

    def one(self, flag: str, form: str | Sequence[str], text: str, **more: Any) -> None:
        """Add an option. Its `form` is a placeholder, or the choices."""
        more["metavar" if isinstance(form, str) else "choices"] = form
        default = "" if more.get("default") in (None, []) else " (default: %(default)s)"
        self.group.add_argument(flag, help=text + default, **more)

    def each(self, flag: str, form: str, text: str, kind: Any = values.pair) -> None:
        """Add an option that may be repeated."""
        self.one(flag, form, f"{text}; may be repeated", type=kind, action="append", default=[])

    def names(self, flag: str, text: str) -> None:
        """Add an option that takes several names."""
        self.one(flag, "NAME", text, nargs="+", action="extend")

    def switch(self, flag: str, text: str) -> None:
        """Add an option that takes no value."""
        self.group.add_argument(flag, action="store_true", help=text)


def parse(words: Sequence[str]) -> Namespace:
    """Return the arguments, or exit with the help or a one-line error."""
    parser = _Parser(
        prog="bayesda",
        description="Bayesian dimensional analysis: from a table with units to a law that holds\n"
        "in any units. Headers carry the units, as in 'time [ms]'.",
        epilog="Try:\n  bayesda fit --example trinity --response radius",
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"bayesda {bayesda.__version__}")
    group = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    commands = {}
    for name, (add_options, text, example) in _COMMANDS.items():
        commands[name] = group.add_parser(
            name,
            help=text,
            description=f"{text[0].upper()}{text[1:]}.",
            usage=f"%(prog)s {'FIT.nc [FILE] [NAME=VALUE ...]' if '.nc' in example else 'FILE'}"
            " [options]",
            epilog=f"Example:\n  bayesda {name} {example}",
            formatter_class=RawDescriptionHelpFormatter,
            prog=f"bayesda {name}",
        )
        add_options(commands[name])
    if words and words[0] in commands:  # So that options may stand between a command's inputs.
        return commands[words[0]].parse_intermixed_args(words[1:], Namespace(command=words[0]))
    return parser.parse_args(words or ["--help"])


def _reading(parser: ArgumentParser) -> _Options:
    add = _Options(parser, "reading")
    add.each("--unit", "NAME=UNIT", "a column's unit, in place of the header's")
    add.each(
        "--constant",
        "NAME=QUANTITY",
        "a constant, as in 'g=9.81 m/s^2', or for one category 'rho=998 kg/m^3 for fluid=water'",
    )
    add.one("--decimal", "MARK", "the decimal mark, '.' or ',', where it is in doubt")
    add.one("--sheet", "NAME", "the sheet of a workbook")
    add.one("--header", "LINE", "the line that holds the names, from 1", type=values.count)
    add.one("--unit-row", "LINE", "the line that holds the units; 0 for none", type=values.whole)
    return add


def _analysis(parser: ArgumentParser, *, regression: bool = True) -> None:
    """Add what every analysis has: reading, sampling and output."""
    parser.add_argument(
        "file", nargs="?", metavar="FILE", help="a CSV, xlsx, Parquet, JSON or netCDF file, or -"
    )
    add = _reading(parser)
    add.one("--example", "NAME", f"bundled data in place of FILE: {_EXAMPLES}")
    add.each("--derive", "NAME=EXPRESSION", "a new column, as in 'dT=T_wall - T_fluid'")
    add.each("--where", "CONDITION", "keep only the rows where, say, 'Re > 4000'", str)
    add.each("--dimension", "WORD", "take a word such as 'sheep' as a new base dimension", str)
    add.one("--by", "COLUMN", "analyse each category apart, and show the results side by side")

    add = _Options(parser, "sampling")
    add.one("--sampler", ("auto", "exact", "population", "nuts"), "the sampler", default="auto")
    add.one("--draws", "N", "draws in each chain", type=values.count, default=1000)
    add.one("--chains", "N", "chains", type=values.count, default=4)
    _seed(add)

    add = _Options(parser, "output")
    add.switch("--json", "print JSON in place of text")
    add.one("--save", "FILE.nc", "save the fit, for predict and suggest")
    add.one("--report", "FILE.html", "write one self-contained page, with plots")
    _ci_prob(add)
    if regression:
        add.one("--equation", ("text", "latex", "python", "spreadsheet"), "also write the law so")
        add.each("--equation-unit", "NAME=UNIT", "also write the law with NAME in this unit")
        add.one("--digits", "N", "also write the law to this many digits", type=values.count)
        add = _Options(parser, "comparison")
        add.each("--baseline", "EXPRESSION", "a given formula to rank the fit against", str)
        add.one("--leave-out", "COLUMN", "give the errors on each category, refitted without it")
        add.one("--folds", "N", "give the errors on N random folds, likewise", type=values.count)
        _criterion(add)


def _seed(add: _Options) -> None:
    add.one("--seed", "N", "the random seed", type=values.whole, default=0)


def _ci_prob(add: _Options) -> None:
    add.one(
        "--ci-prob", "P", "the probability in an interval", type=values.probability, default=0.95
    )


def _criterion(add: _Options) -> None:
    add.one("--criterion", ("loo", "waic"), "what models are ranked by", default="loo")


def _independent(add: _Options) -> None:
    add.one("--independent", _ANSWERS, "whether each row has an error of its own", default="auto")


def _priors(add: _Options) -> None:
    add.each("--prior", "NAME=PRIOR", "as in 'sigma=HalfNormal(sigma=0.1)'", values.prior)


def _variables(parser: ArgumentParser) -> _Options:
    add = _Options(parser, "the law")
    add.one("--response", "NAME", "the column to explain (required)", required=True)
    add.names("--predictors", "columns and constants (default: all but row numbers and flags)")
    add.names("--exclude", "columns to leave out of the default predictors")
    return add


def _fit(parser: ArgumentParser) -> None:
    add = _variables(parser)
    add.one(
        "--constraint",
        ("hard", "soft", "free"),
        "how the units bind the exponents (default: hard, or free if the data violate them)",
    )
    add.one(
        "--tolerance",
        "SD",
        "the slack of the soft constraint and of the check: one number, or as in length=0.1",
        type=values.tolerance,
        default=0.05,
    )
    add.one("--noise", ("auto", *_NOISES), "the noise (default: auto; laplace for several terms)")
    add.one("--noise-scale", ("auto", "log", "linear", "boxcox"), "its scale (default: auto)")
    add.switch("--curve", "multiply the law by a smooth function of the Pi groups")
    add.one("--censored", "COLUMN", _CENSORED)
    add.switch("--blunders", "allow for a few rows that are wrong by a large factor")
    add.each("--fixed", "NAME=EXPONENT", "pin an exponent: 2/5, or by term 1/2,free", values.pin)
    add.names("--linear", "dimensionless columns that enter as exp(slope * x)")
    add.each("--group", "COLUMN", "labels (rig, material) that each get a pooled factor", str)
    add.one("--group-exponents", _ANSWERS, "whether exponents vary by group", default="auto")
    add.each("--error", "NAME=ERROR", "a known standard error: a column, '0.2 mm' or 2%%")
    _independent(add)
    _priors(add)

    add = _Options(parser, "your own formula")
    add.one("--formula", "EXPRESSION", "the law, in place of a power law")
    add.names("--parameters", "its unknowns: E, E=kJ/mol, 'E=80 kJ/mol' (rough) or n=0..2")
    add.names("--by-group", "parameters that take a pooled value in each --group")

    add = _Options(parser, "sums and mixtures")
    add.one("--terms", "N|auto", "fit a sum of power laws", type=values.terms)
    add.one("--components", "N|auto", "fit a mixture of power laws", type=values.terms)
    add.switch("--switch", "fit a mixture whose regimes the Pi groups decide")
    add.one("--max-terms", "N", "the most that auto tries", type=values.count, default=4)
    add.one("--signs", "SIGNS", "each term's sign, as in +,-", type=values.signs)
    add.one("--power", "M", "the blend's power, or infer, positive or negative", type=values.power)
    add.each("--factor", "EXPRESSION", "a dimensionless factor of the next term, or 1", str)
    add.one("--multiplier", "EXPRESSION", "a dimensionless factor of the whole law")

    add = _Options(parser, "dimension check")
    add.one(
        "--check",
        ("brief", "full", "none"),
        "full adds hard, soft and free by LOO, and the likeliest simple exponents",
        default="brief",
    )
    add.switch("--sensitivity", "also fit a path of tolerances, from hard to free")
    _analysis(parser)


def _boxcox(parser: ArgumentParser) -> None:
    add = _Options(parser, "the regression")
    add.one("--formula", "FORMULA", "as in 'time ~ poison + log(dose)'")
    add.one("--response", "NAME", "in place of --formula: regress this on the predictors")
    add.names("--predictors", "with --response (default: every other column)")
    add.one("--noise", ("auto", *_NOISES), "the noise, on the transformed scale", default="auto")
    add.one(
        "--shift",
        "SHIFT",
        "a number or quantity to add to the response first, or infer",
        type=values.amount,
        default=0,
    )
    add.one("--censored", "COLUMN", _CENSORED)
    add.one("--power", "POWER", "fix the power (default: infer it)", type=values.number)
    _independent(add)
    _priors(add)
    _analysis(parser)


def _distribution(parser: ArgumentParser) -> None:
    add = _Options(parser, "the distribution")
    add.one("--column", "NAME", "the column (default: the only numeric one)")
    add.names("--families", "the families to try (default: all that suit the data)")
    _criterion(add)
    _independent(add)
    supports = ("auto", "real", "positive", "fraction", "counts")
    add.one("--support", supports, "the range of the values", default="auto")
    add.one("--upper", "COLUMN", "upper ends: each value lies between --column and this")
    add.one(
        "--rounding",
        "STEP",
        "the step that values were rounded to, or 0",
        default="auto",
        type=values.amount,
    )
    for side in ("below", "above"):
        add.one(
            f"--censored-{side}",
            "LIMIT",
            f"values at or {side} this are only known to be so",
            type=values.amount,
        )
        add.one(
            f"--truncated-{side}",
            "LIMIT",
            f"values {side} this limit, or column of limits, were never recorded",
            type=values.amount,
        )
    add.one("--censored", "COLUMN", _CENSORED)
    add.one("--threshold", "LIMIT", "fit only the tail above this", type=values.amount)
    add.each("--quantile", "P", "report this quantile", values.probability)
    add.each("--exceedance", "LIMIT", "report the chance of exceeding this", str)
    _analysis(parser, regression=False)


def _discover(parser: ArgumentParser) -> None:
    add = _variables(parser)
    add.one("--constraint", ("auto", "hard", "free"), "hard: no units in constants", default="auto")
    add.one("--max-terms", "N", "the most terms in a sum", type=values.count, default=4)
    add.one("--budget", "SECONDS", "the longest search", type=values.number, default=20)
    add.one("--hypothesis", "EXPRESSION", "a published group or law to test as well")
    _analysis(parser)


def _saved_fit(parser: ArgumentParser, inputs: str) -> _Options:
    parser.add_argument("fit", metavar="FIT.nc", help="a fit that --save wrote")
    parser.add_argument("inputs", nargs="*", default=[], metavar="FILE, NAME=VALUE", help=inputs)
    _reading(parser)
    add = _Options(parser, "output")
    add.switch("--json", "write JSON in place of CSV")
    add.one("--output", "FILE", "write here, and not to standard output")
    return add


def _predict(parser: ArgumentParser) -> None:
    add = _saved_fit(parser, "a file of new rows, or values; repeat a name for several rows")
    _ci_prob(add)
    add.one("--kind", ("observation", "law"), "law leaves the noise out", default="observation")


def _suggest(parser: ArgumentParser) -> None:
    add = _Options(parser, "the runs")
    add.group.add_argument(
        "-n", "--runs", metavar="N", type=values.count, default=1, help="how many (default: 1)"
    )
    add.one("--goal", ("exponents", "constraint"), "what to learn about", default="exponents")
    add.switch("--repeat", "let a row of the file be chosen more than once")
    _seed(add)
    _saved_fit(parser, "a file of feasible runs, or values and ranges such as 'height=20..30 m'")


_COMMANDS = {
    "fit": (
        _fit,
        "fit a power law, a sum or a mixture, and check its dimensions",
        "--example trees --response volume --report trees.html",
    ),
    "predict": (
        _predict,
        "predict new rows from a saved fit, as CSV",
        "trees.nc diameter=40cm height=24m",
    ),
    "boxcox": (
        _boxcox,
        "fit a regression with the Box-Cox power inferred",
        "--example poisons --formula 'time ~ poison + treatment'",
    ),
    "distribution": (
        _distribution,
        "choose the distribution of a column",
        "--example cars_stopping --column distance --quantile 0.99",
    ),
    "discover": (
        _discover,
        "search for a simple, dimensionally valid law",
        "--example trees --response volume",
    ),
    "suggest": (
        _suggest,
        "choose the runs most worth measuring next, as CSV",
        "trees.nc diameter=8..30inch height=60..90ft -n 3",
    ),
}
