"""The report's charts, as SVG: no script, so they print and survive a mail client."""

import io
from collections.abc import Callable, Mapping, Sequence
from datetime import date, timedelta
from functools import wraps

import matplotlib as mpl
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, DayLocator
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

BLUE, AMBER, RED, GREY = "#2f6690", "#d98e04", "#b23a48", "#8d99a6"
_STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "legend.frameon": False,
}


def _chart(width: float, height: float) -> Callable[[Callable[..., None]], Callable[..., Markup]]:
    def decorate(draw: Callable[..., None]) -> Callable[..., Markup]:
        @wraps(draw)
        def drawn(*data: object) -> Markup:
            with mpl.rc_context(_STYLE):  # type: ignore[arg-type]
                figure, svg = Figure(figsize=(width, height), layout="constrained"), io.StringIO()
                draw(figure.subplots(), *data)
                figure.savefig(
                    svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
                )
            # Matplotlib escapes the text that it draws.
            return Markup(svg.getvalue()[svg.getvalue().index("<svg") :])

        return drawn

    return decorate


@_chart(9, 2.6)
def flow(axes: Axes, fates: Mapping[str, int]) -> None:
    """From all that was received to each fate. A thin ribbon is widened, so that it can be seen."""
    total = sum(fates.values())
    x = np.linspace(0, 1, 60)
    ease = x * x * (3 - 2 * x)
    left = right = 0.0
    for fate, count in fates.items():
        width, color = max(count / total, 0.012), {"booked": BLUE, "open": AMBER}.get(fate, GREY)
        top = left + (right - left) * ease
        axes.fill_between(x, top, top + width, color=color, alpha=0.75, linewidth=0)
        axes.text(1.01, right + width / 2, f"{count:,} {fate}", va="center")
        left, right = left + width, right + width + 0.13
    axes.text(-0.01, left / 2, f"{total:,}\nreceived", ha="right", va="center", weight="bold")
    axes.set(xlim=(-0.13, 1.2), ylim=(right, -0.05))
    axes.set_axis_off()


@_chart(4.5, 2.3)
def daily(axes: Axes, days: Sequence[date], values: Sequence[float], title: str, color: str) -> None:
    axes.bar(np.array(days), values, color=color, width=0.8 if len(days) < 90 else 1, linewidth=0)
    ticks = DayLocator() if days[-1] - days[0] < timedelta(7) else AutoDateLocator(minticks=3, maxticks=7)
    axes.xaxis.set(major_locator=ticks, major_formatter=ConciseDateFormatter(ticks))
    axes.yaxis.set(major_locator=MaxNLocator(5, integer=True), major_formatter=StrMethodFormatter("{x:,.0f}"))
    axes.set_title(title, loc="left")


@_chart(9, 2.4)
def backlog(axes: Axes, causes: Sequence[str], by_age: Mapping[str, Sequence[int]]) -> None:
    start = np.zeros(len(causes))
    for (age, counts), color in zip(by_age.items(), (BLUE, AMBER, RED), strict=True):
        axes.barh(causes, counts, left=start, label=age, color=color, height=0.7)
        start += counts
    axes.invert_yaxis()
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_xlabel("records held")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


@_chart(9, 2.3)
def latency(axes: Axes, stages: Mapping[str, Sequence[float]], objective_seconds: float) -> None:
    """A bar per file, oldest first."""
    files = np.arange(len(next(iter(stages.values())))) + 1
    start = np.zeros(len(files))
    for (stage, seconds), color in zip(stages.items(), (BLUE, AMBER, GREY), strict=True):
        axes.bar(files, seconds, bottom=start, label=stage, color=color, linewidth=0)
        start += seconds
    axes.axhline(
        objective_seconds, color=RED, linestyle="--", label=f"objective: scored in {objective_seconds:g} s"
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="latest files, oldest first", ylabel="seconds")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
