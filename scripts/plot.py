"""Draws speed and memory against threads from the GPU benchmark's sweep. Needs matplotlib."""

import argparse
import json
from pathlib import Path
from typing import NamedTuple

import matplotlib

matplotlib.use("Agg")
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, NullLocator

DOCS: Path = Path(__file__).resolve().parent.parent / "docs"


class Line(NamedTuple):
    label: str
    colour: str
    style: str


# The peers are dashed. Each has the colour of the policy with as many handles, if there is one.
LINES: dict[str, Line] = {
    "default": Line("Leasehold", "#c2410c", "-"),
    "cap4": Line("Leasehold, cap(4)", "#0f766e", "-"),
    "shared": Line("Leasehold, shared()", "#4338ca", "-"),
    "each": Line("a handle for each thread", "#475569", "--"),
    "mutex4": Line("4 handles behind mutexes", "#0f766e", "--"),
    "mutex": Line("1 handle behind a mutex", "#4338ca", "--"),
}
COLUMNS: dict[tuple[str, str], str] = {
    ("loop", "each"): "Loop, a stream each",
    ("loop", "one"): "Loop, one stream",
    ("requests", "each"): "Requests, a stream each",
    ("requests", "one"): "Requests, one stream",
}
LANGUAGES: dict[str, str] = {"rust": "Rust", "cpp": "C++"}


def series(points: list[dict], contender: str, figure: str) -> dict[int, float]:
    """One contender's figure at each thread count. Of two measurements, the first is used."""
    values: dict[int, float] = {}
    for point in points:
        for figures in [point["leasehold"], *point["peers"]]:
            if figures["contender"] == contender:
                values.setdefault(point["threads"], figures[figure])
    return dict(sorted(values.items()))


def draw(axes: Axes, points: list[dict], figure: str) -> None:
    for contender, line in LINES.items():
        if values := series(points, contender, figure):
            width: float = 2.2 if contender == "default" else 1.1
            axes.plot(list(values), list(values.values()), line.style, color=line.colour, label=line.label,
                      linewidth=width, marker="o", markersize=2.5)
    axes.set_xscale("log", base=2)
    axes.set_xticks([1, 4, 16, 64, 256], ["1", "4", "16", "64", "256"])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.grid(color="#e2e8f0", linewidth=0.6)
    axes.spines[["top", "right"]].set_visible(False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", type=Path, default=sorted(DOCS.glob("data/gpu*.json")))
    parser.add_argument("--output", type=Path, default=DOCS / "performance.png")
    arguments = parser.parse_args()
    runs: list[dict] = [json.loads(path.read_text()) for path in arguments.runs]
    points: list[dict] = [point for run in runs for point in run.get("sweep", [])]
    if not points:
        parser.error("none of the files has a sweep")

    languages: list[str] = [name for name in LANGUAGES if any(point["language"] == name for point in points)]
    rows: list[tuple[str, str]] = [(name, figure) for figure in ["rate", "mib"] for name in languages]
    pyplot.rcParams["font.size"] = 9
    picture, grid = pyplot.subplots(len(rows), len(COLUMNS), figsize=(11, 2.2 * len(rows) + 1.2), sharex=True,
                                    sharey="row", layout="constrained")
    for panels, (language, figure) in zip(grid, rows):
        for axes, column in zip(panels, COLUMNS):
            draw(axes, [it for it in points if (it["language"], it["work"], it["streams"]) == (language, *column)], figure)
        if figure == "rate":
            panels[0].set_ylim(bottom=0)
            panels[0].yaxis.set_major_formatter(EngFormatter(sep=""))
            panels[0].set_ylabel(f"{LANGUAGES[language]}: GEMMs a second")
        else:
            panels[0].set_yscale("log", base=4)
            panels[0].yaxis.set_major_formatter("{x:,.0f}")
            panels[0].set_ylabel(f"{LANGUAGES[language]}: device MiB")
    for top, bottom, title in zip(grid[0], grid[-1], COLUMNS.values()):
        top.set_title(title, loc="left", fontsize=10, fontweight="bold")
        bottom.set_xlabel("threads")

    legend: dict = {line.get_label(): line for axes in grid.flat for line in axes.lines}
    picture.legend(handles=list(legend.values()), loc="outside lower center", ncols=2, frameon=False)
    devices: str = " and ".join(sorted({run["device"] for run in runs if run.get("sweep")}))
    picture.suptitle(f"32×32 GEMMs, each in its own lease or lock ({devices})")
    picture.savefig(arguments.output, dpi=110)


if __name__ == "__main__":
    main()
