"""A result laid out for its reader: as text, as JSON, or as one self-contained HTML page."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from html import escape
from typing import TYPE_CHECKING, Any

import bayesda
from bayesda.dimensions.groups import varying_groups

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bayesda.results.fit import Fit

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; background: #fff;
  max-width: 60rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word; }
h1 { font-size: 1.6rem; margin-bottom: 0.2rem; }
h2 { font-size: 1.15rem; margin-top: 2rem; border-bottom: 1px solid #ddd; }
pre { font: 13.5px/1.4 ui-monospace, Menlo, Consolas, monospace; white-space: pre-wrap; }
figure { margin: 1.5rem 0; break-inside: avoid; }
img { max-width: 100%; }
figcaption, footer, .source { color: #555; font-size: 0.9rem; }
footer { margin-top: 2rem; }
.finding { font-size: 1.2rem; }
.law, .warning { padding: 0.7rem 1rem; border-left: 4px solid #0072b2; background: #f1f7fb; }
.law { font-size: 15px; }
.warning { border-color: #d55e00; background: #fdf3ea; }
@media print { pre { font-size: 8.5pt; } }
"""
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


@dataclass(frozen=True)
class Plot:
    """A captioned plot, not yet drawn. `draw` fills a blank figure, whose `size` is in inches."""

    caption: str
    draw: Callable[[Figure], Any]
    size: tuple[float, float] = (7.0, 4.4)


@dataclass
class Report:
    """What a study has to say, all in plain text.

    Attributes
    ----------
    finding, law
        The outcome in a sentence or two, and the equation if there is one. They head the page.
    lead
        What the text starts with, if the finding cannot wait.
    brief
        Text by heading that follows the lead. Only the page shows these headings.
    sections
        The details, by heading. The text shows the headings if there is a lead.
    facts, fit
        The JSON output, and the fit to save.
    """

    title: str
    finding: str = ""
    law: str = ""
    lead: str = ""
    brief: dict[str, str] = field(default_factory=dict)
    sections: dict[str, str] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    plots: list[Plot] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    fit: Fit | None = None

    def add_fit(self, fit: Fit, ci_prob: float, *, whole: bool = True) -> None:
        """Add the summary, the warnings and the plots of a regression.

        A summary that is not `whole` leaves the law and the warnings to the lead.
        """
        from bayesda.results.summary import summarise  # It loads PyMC, which --help must not.

        summary = summarise(fit, fit.description, fit.problems, ci_prob, whole=whole)
        self.sections["The fit"], self.fit = str(summary), fit
        self.facts = summary.to_dict() | self.facts
        self.cautions += fit.problems
        self.plots += [
            Plot(
                "The data, the fitted law, and the band in which a new measurement should fall.",
                lambda figure: bayesda.plot_fit(fit, ax=figure.subplots()),
            ),
            Plot(
                "Predictive check. Left: the data beside data sets simulated from the fit. Right: "
                "each row's miss, which should show no trend and no funnel.",
                lambda figure: bayesda.plot_predictive_check(fit, figure=figure),
                (9, 3.8),
            ),
        ]
        groups = varying_groups(fit.data, fit.problem.response, fit.problem.columns)
        if len(groups) > 1:
            caption = "The group that matters most, coloured by the next. Any others are typical."
            self.plots.append(Plot(caption, partial(_draw_leading, fit), (7, 5)))
        if groups:
            self.plots.append(
                Plot(
                    "Each row's miss against each group. A trend means that the shape is wrong.",
                    lambda figure: bayesda.plot_residuals(fit, figure=figure),
                    (9, 3.2 * ((len(groups) + 2) // 3)),
                )
            )

    def add_ranking(self, caption: str, ranking: Any) -> None:
        """Add the plot of a `Comparison`."""
        self.plots.append(
            Plot(
                f"{caption} Bars are two standard errors, and the star marks the one to use.",
                lambda figure: bayesda.plot_comparison(ranking, ax=figure.subplots()),
                (7, 1.5 + 0.32 * len(ranking.table)),
            )
        )

    def __str__(self) -> str:
        details = [
            f"{heading}\n{'-' * len(heading)}\n{text}" if self.lead else text
            for heading, text in self.sections.items()
        ]
        return "\n\n".join(filter(None, [self.lead, *self.brief.values(), *details]))

    def page(self, source: str, command: str) -> str:
        """Return the HTML page, which says what data and what command it came from."""
        title, version = escape(self.title), bayesda.__version__
        parts = [
            "<!doctype html>",
            '<html lang="en"><head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            f"<title>{title}</title><style>{_STYLE}</style></head><body>",
            f'<h1>{title}</h1><p class="source">Data: {escape(source)}</p>',
            f'<p class="finding">{escape(self.finding)}</p>',
            *([f'<pre class="law">{escape(self.law)}</pre>'] if self.law else []),
            *(f'<p class="warning">Warning: {escape(caution)}</p>' for caution in self.cautions),
            *map(_section, self.brief.items()),
            *map(_figure, self.plots),
            *map(_section, self.sections.items()),
            f"<footer>Made by bayesda {version}: <code>{escape(command)}</code></footer>",
            "</body></html>\n",
        ]
        return "\n".join(parts)


def _section(item: tuple[str, str]) -> str:
    return "<h2>{}</h2><pre>{}</pre>".format(*map(escape, item))


def _draw_leading(fit: Fit, figure: Figure) -> None:
    from bayesda.display.charts import leading_groups  # Matplotlib is slow to import.

    first, second, *_ = leading_groups(fit)
    bayesda.plot_fit(fit, against=first, colour=second, ax=figure.subplots())


def _figure(plot: Plot) -> str:
    """Embed a plot as SVG whose text stays text, so that the browser finds fonts for any script."""
    import matplotlib
    from matplotlib.figure import Figure

    figure, image = Figure(plot.size, layout="constrained"), io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "bayesda"}):
        plot.draw(figure)
        with warnings.catch_warnings(action="ignore"):  # Of glyphs that Matplotlib's font lacks.
            figure.savefig(image, format="svg", dpi=150, metadata={"Date": None})
    caption, data = escape(plot.caption), base64.b64encode(image.getvalue()).decode()
    return (
        f'<figure><img alt="{caption}" src="data:image/svg+xml;base64,{data}">'
        f"<figcaption>{caption}</figcaption></figure>"
    )
