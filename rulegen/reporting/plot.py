"""`--plot`: the pruning charts, drawn by Matplotlib as a PNG or PDF file."""

import io

from matplotlib.figure import Figure

from rulegen.ir.model import Model
from rulegen.reporting.charts import alpha_chart, pruning_chart

# Without these, two runs would differ in their dates and version stamps.
_NO_STAMPS: dict[str, dict[str, str | None]] = {
    "png": {"Software": None},
    "pdf": {"CreationDate": None, "Creator": None, "Producer": None},
}


def plot(model: Model, kind: str) -> bytes:
    """Training and held-out score against alpha and against size, with the choice marked."""
    figure = Figure(figsize=(10, 4), dpi=120, layout="constrained")
    by_alpha = alpha_chart(model) if model.origin.curve else None
    charts = [*filter(None, (by_alpha, pruning_chart(model, None)))]
    for axes, chart in zip(figure.subplots(1, len(charts), sharey=True, squeeze=False)[0], charts):
        for name, _, points in chart.series:
            axes.plot([each.x for each in points], [each.y for each in points], ".-", label=name)
        if chart.mark:
            axes.axvline(chart.mark[0], label=chart.mark[1], color="0.3", linestyle="--")
        axes.set(xlabel=chart.x.label, ylabel=chart.y.label)
        axes.set_xscale("log" if chart.x.logarithmic else "linear")
        axes.set_xticks(list(chart.x.ticks), chart.x.ticks.values())
        axes.set_yticks(list(chart.y.ticks), chart.y.ticks.values())
        axes.minorticks_off()
        axes.grid(alpha=0.3)
        axes.legend()
    picture = io.BytesIO()
    figure.savefig(picture, format=kind, metadata=_NO_STAMPS[kind])
    return picture.getvalue()
