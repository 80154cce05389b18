"""Draws cost against the length of the story."""

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, StrMethodFormatter

OURS = "Punchcard"
_OUR_COLOUR = "#0b6bcb"
_PEER_COLOURS = ("#c2571a", "#6b6b6b")


def draw(curves, file):
    """``curves`` holds CPU milliseconds by workload, builder and number of messages."""
    figure = Figure(figsize=(4.8 * len(curves), 4.4), layout="constrained")
    panels = figure.subplots(1, len(curves), sharey=True, squeeze=False)[0]
    for panel, (workload, builders) in zip(panels, curves.items(), strict=True):
        _panel(panel, workload, builders)
    panels[0].set_ylabel("CPU milliseconds")
    # Text stays text, and the same figures give the same file.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": OURS}):
        figure.savefig(file, metadata={"Date": None})


def _panel(panel, workload, builders):
    colours = iter(_PEER_COLOURS)
    for builder, points in builders.items():
        lengths, costs = zip(*sorted(points.items()), strict=True)
        colour = _OUR_COLOUR if builder == OURS else next(colours)
        panel.loglog(lengths, costs, marker="o", markersize=4, color=colour, label=builder)
        label = f"{costs[-1]:,.{int(costs[-1] < 10)}f} ms"
        place = {"xytext": (0, 6), "textcoords": "offset points", "ha": "center"}
        panel.annotate(label, (lengths[-1], costs[-1]), color=colour, fontsize=9, **place)
    panel.set_title(workload, loc="left", fontsize=11)
    panel.set_xlabel("Messages in the story")
    panel.margins(0.1)
    panel.grid(color="#e6e6e6")
    panel.spines[["top", "right"]].set_visible(False)
    panel.legend(frameon=False, fontsize=9, loc="upper left", bbox_to_anchor=(0, -0.16))
    for axis in (panel.xaxis, panel.yaxis):
        axis.set_major_formatter(StrMethodFormatter("{x:,g}"))
        axis.set_minor_locator(NullLocator())
