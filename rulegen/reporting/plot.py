"""The pruning curve as a picture."""

import io
import math

from matplotlib.figure import Figure

from rulegen.ir.model import Model

# Without these, two runs would differ in their dates and version stamps.
_NO_STAMPS: dict[str, dict[str, str | None]] = {
    "png": {"Software": None},
    "pdf": {"CreationDate": None, "Creator": None, "Producer": None},
}


def plot(model: Model, kind: str) -> bytes:
    """Training and held-out score against alpha and against size, with the choice marked."""
    curve, chosen_alpha = model.origin.curve, model.origin.alpha or 0.0
    alphas, sizes = [point.alpha for point in curve], [point.leaves for point in curve]
    figure = Figure(figsize=(10, 4), dpi=120, layout="constrained")
    by_alpha, by_size = figure.subplots(1, 2, sharey=True)
    lines = {"training": [point.training for point in curve]}
    if curve[0].held_out is not None:
        lines["held out"] = [point.held_out or 0.0 for point in curve]
    for name, scores in lines.items():
        by_alpha.plot(alphas, scores, marker=".", drawstyle="steps-post", label=name)
        by_size.plot(sizes, scores, marker=".", label=name)
    leaves = len(model.tree.leaves)
    mark = {"color": "0.3", "linestyle": "--", "linewidth": 1}
    by_alpha.axvline(chosen_alpha, label=f"chosen: alpha {chosen_alpha:.3g}", **mark)
    by_size.axvline(leaves, label=f"chosen: {leaves:,} leaves", **mark)
    least = min((alpha for alpha in alphas if alpha), default=1)
    by_alpha.set_xscale("symlog", linthresh=10 ** math.floor(math.log10(least)), linscale=0.4)
    by_alpha.set(xlabel="alpha", ylabel="RMSE" if model.task == "regression" else "accuracy")
    by_alpha.set_xlim(left=0)
    by_size.set(xlabel="leaves", xscale="log")
    by_size.xaxis.set_major_formatter("{x:,.0f}")
    for axes in (by_alpha, by_size):
        axes.grid(alpha=0.3)
        axes.legend()
    picture = io.BytesIO()
    figure.savefig(picture, format=kind, metadata=_NO_STAMPS[kind])
    return picture.getvalue()
