"""``--by COLUMN``: one analysis for each category, and their parameters side by side."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesda.cli.console import held_warnings
from bayesda.data.table import Table
from bayesda.display.report import Report
from bayesda.errors import BayesdaError
from bayesda.results.summary import paragraphs

_MOST_CATEGORIES = 50
_WIDTH = 100


def side_by_side(study: Callable[[Table], Report], table: Table, by: str) -> Report:
    """Analyse each category's rows. One that cannot be fitted is listed with its reason."""
    table = table.complete([by])
    labels = table.labels(by)
    levels = [str(level) for level in pd.unique(labels)]
    if len(levels) > _MOST_CATEGORIES:
        raise BayesdaError(
            f"--by takes a column of at most {_MOST_CATEGORIES} categories, and {by!r} has "
            f"{len(levels):,} values. Choose another column, or select rows with --where."
        )
    parts, failures = {}, {}
    for level in levels:
        try:
            with held_warnings() as held:
                part = parts[level] = study(table.take(labels == level))
            part.cautions = list(dict.fromkeys([*held, *part.cautions]))
        except BayesdaError as error:
            failures[level] = str(error)
    if not parts:
        raise BayesdaError(f"No {by} could be fitted. For {levels[0]!r}: {failures[levels[0]]}")

    finding = f"Separate fits for {len(parts)} of the {len(levels)} values of {by}."
    whole = Report(f"{next(iter(parts.values())).title}, by {by}", finding)
    whole.facts = {"by": by, "fits": {}, "failed": failures}
    whole.law = "\n".join(f"{level}: {part.law}" for level, part in parts.items() if part.law)
    whole.sections["Side by side"] = f"{finding}\n\n{_parameters(parts)}"
    for level, part in parts.items():
        name = f"{by} = {level}"
        law = [f"  {line}" for line in part.law.splitlines()]
        whole.sections[name] = paragraphs([f"{name}. {part.finding}", *law])
        whole.facts["fits"][level] = {"finding": part.finding} | part.facts
        whole.cautions += [f"{name}: {caution}" for caution in part.cautions]
        whole.plots += [replace(p, caption=f"{name}. {p.caption}") for p in part.plots[:1]]
    whole.cautions += [f"{by} = {level} was not fitted. {why}" for level, why in failures.items()]
    if whole.cautions:
        whole.sections["Warnings"] = paragraphs(f"WARNING: {line}" for line in whole.cautions)
    return whole


def _parameters(parts: dict[str, Report]) -> str:
    """Lay out each parameter's mean ± sd, with a column for each category."""
    columns = {
        level: {"rows": f"{part.facts['rows']:,}"}
        | {key: part.facts[key] for key in ("family", "constraint") if key in part.facts}
        | {name: _estimate(row) for name, row in part.facts["parameters"].items()}
        for level, part in parts.items()
    }
    text = pd.DataFrame(columns).fillna("").to_string(line_width=_WIDTH)
    return "\n".join(f"  {line}".rstrip(" \\") for line in text.splitlines())


def _estimate(row: dict[str, Any]) -> str:
    mean, sd = row["mean"], row["sd"]
    if mean is None or sd is None or "only by the prior" in row["remark"]:
        return "unknown"
    if sd <= 1e-12 * abs(mean) or row["remark"] in ("pinned", "fixed by the units"):
        return f"{round(mean, 12):z.6g}"
    digits = int(np.clip(np.log10(abs(mean) / sd + 1e-9) + 2.3, 2, 8))
    return f"{mean:.{digits}g} ± {sd:.2g}"
