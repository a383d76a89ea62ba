"""An analysis as one self-contained HTML page."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any

import bayesda

if TYPE_CHECKING:
    from matplotlib.figure import Figure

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


def render(
    *,
    title: str,
    source: str,
    finding: str,
    law: str,
    cautions: Sequence[str],
    plots: Sequence[Plot],
    sections: Sequence[tuple[str, str]],
    command: str,
) -> str:
    """Return the page. Every argument is plain text, and `sections` are headings with text."""
    parts = [
        "<!doctype html>",
        '<html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head><body>",
        f'<h1>{escape(title)}</h1><p class="source">{escape(source)}</p>',
        f'<p class="finding">{escape(finding)}</p>',
        *([f'<pre class="law">{escape(law)}</pre>'] if law else []),
        *(f'<p class="warning">Warning: {escape(caution)}</p>' for caution in cautions),
        *map(_figure, plots),
        *(f"<h2>{escape(heading)}</h2><pre>{escape(text)}</pre>" for heading, text in sections),
        f"<footer>Made by bayesda {bayesda.__version__}: <code>{escape(command)}</code></footer>",
        "</body></html>\n",
    ]
    return "\n".join(parts)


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
