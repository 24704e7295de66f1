"""Draws the README's picture from the sweep in a run of the GPU benchmark. Needs matplotlib."""

import argparse
import json
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib

matplotlib.use("Agg")
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, NullLocator

DOCS: Path = Path(__file__).resolve().parent.parent / "docs"

# One policy and its peers, at one number of threads.
Point = dict[str, Any]


class Line(NamedTuple):
    contender: str
    # The value of CUBLAS_WORKSPACE_CONFIG, if it was set.
    workspace: str | None
    label: str
    colour: str
    style: str
    width: float


# Leasehold is drawn first and widest, so that a peer with the same figures still shows.
LINES: list[Line] = [
    Line("default", None, "Leasehold", "#ea580c", "-", 3.2),
    Line("default", ":32768:1", "Leasehold, with CUBLAS_WORKSPACE_CONFIG=:32768:1", "#9a3412", "-", 1.4),
    Line("mutex", None, "One handle behind a mutex", "#2563eb", "--", 1.4),
    Line("each", None, "A handle for each thread, as in a thread_local!", "#334155", ":", 1.6),
]
COLUMNS: dict[str, str] = {"one": "All threads on one stream", "each": "A stream for each thread"}


def series(points: list[Point], line: Line, figure: str) -> dict[int, float]:
    """One line's figure at each number of threads."""
    return dict(sorted(
        (point["threads"], figures[figure])
        for point in points if point.get("workspace") == line.workspace
        for figures in [point["leasehold"], *point["peers"]] if figures["contender"] == line.contender
    ))


def draw(axes: Axes, points: list[Point], figure: str) -> None:
    for line in LINES:
        if values := series(points, line, figure):
            axes.plot(list(values), list(values.values()), line.style, color=line.colour, label=line.label,
                      linewidth=line.width, marker="o", markersize=line.width + 1.4)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:.0f}")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.grid(color="#e2e8f0", linewidth=0.6)
    axes.spines[["top", "right"]].set_visible(False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", nargs="?", type=Path, default=DOCS / "data/gpu.json")
    parser.add_argument("--output", type=Path, default=DOCS / "performance.png")
    arguments = parser.parse_args()
    run: dict[str, Any] = json.loads(arguments.run.read_text())
    points: list[Point] = [it for it in run["sweep"]
                           if (it["language"], it["work"], it["leasehold"]["contender"]) == ("rust", "loop", "default")]
    if not points:
        parser.error("the run has no sweep of the default policy in a Rust loop")

    pyplot.rcParams["font.size"] = 10
    picture, (speeds, memories) = pyplot.subplots(2, len(COLUMNS), figsize=(9, 5.4), sharex=True, sharey="row",
                                                  layout="constrained")
    for speed, memory, (streams, title) in zip(speeds, memories, COLUMNS.items()):
        column: list[Point] = [it for it in points if it["streams"] == streams]
        draw(speed, column, "rate")
        draw(memory, column, "mib")
        speed.set_title(title, loc="left", fontsize=11, fontweight="bold")
        memory.set_xlabel("Threads")
    speeds[0].set_ylim(bottom=0)
    speeds[0].yaxis.set_major_formatter(EngFormatter(sep=""))
    speeds[0].set_ylabel("GEMMs a second")
    memories[0].set_yscale("log", base=4)
    memories[0].yaxis.set_major_formatter("{x:,.0f}")
    memories[0].yaxis.set_minor_locator(NullLocator())
    memories[0].set_ylabel("Device MiB, log scale")

    lines = list({line.get_label(): line for axes in speeds for line in axes.lines}.values())
    picture.legend(handles=lines, loc="outside lower center", ncols=3 if len(lines) == 3 else 2, frameon=False)
    picture.suptitle(f"32×32 GEMMs from Rust, each in its own lease or lock ({run['device']})", fontsize=10)
    picture.savefig(arguments.output, dpi=120)


if __name__ == "__main__":
    main()
