"""Draws docs/performance.png from the GPU benchmark's output in docs/data. Needs matplotlib."""

import json
from pathlib import Path
from typing import NamedTuple

import matplotlib

matplotlib.use("Agg")
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

DOCS: Path = Path(__file__).resolve().parent.parent / "docs"
OURS: str = "#c2410c"
PEERS: str = "#64748b"
CONTENDERS: list[str] = ["Leasehold", "Leasehold cap(4)", "mutex", "thread_local!", "PyTorch"]


class Panel(NamedTuple):
    title: str
    work: str
    unit: str
    # Which figure of the benchmark's rows it shows.
    figure: str
    axis: str
    # The contender that stands for Leasehold. Every panel shows `leasehold::cublas(&stream)`.
    ours: str = "Leasehold"


PANELS: list[Panel] = [
    Panel("Memory after a burst of 512 threads", "burst, 512 threads, 1 GEMM", "MiB", "max",
          "MiB of device memory; less is better"),
    Panel("Throughput of 16 threads, a stream each", "crowd, 16 threads, 3 s, a stream each", "GEMMs/s", "median",
          "32×32 GEMMs a second; more is better"),
    Panel("Throughput of 16 threads, 100 MiB free", "100 MiB free, 16 threads, 800 GEMMs", "GEMMs/s", "median",
          "32×32 GEMMs a second; more is better"),
    Panel("Getting a handle, 1 thread", "look-up, 1 thread", "ns", "median", "nanoseconds; less is better",
          ours="cublas()"),
]


def draw(axes: Axes, panel: Panel, rows: list[dict]) -> None:
    values: dict[str, float] = {
        row["contender"]: row[panel.figure] for row in rows if (row["work"], row.get("unit")) == (panel.work, panel.unit)
    }
    values["Leasehold"] = values[panel.ours]
    names: list[str] = [name for name in CONTENDERS if name in values]
    colours: list[str] = [OURS if name.startswith("Leasehold") else PEERS for name in names]
    bars = axes.barh(names, [values[name] for name in names], height=0.6, color=colours)
    axes.bar_label(bars, fmt="{:,.0f}", padding=4)
    axes.invert_yaxis()
    axes.margins(x=0.2)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set_xlabel(panel.axis)
    axes.set_title(panel.title, loc="left", fontsize=10, fontweight="bold")
    axes.spines[["top", "right"]].set_visible(False)


def main() -> None:
    run: dict = json.loads((DOCS / "data/gpu.json").read_text())
    pyplot.rcParams["font.size"] = 9
    figure, grid = pyplot.subplots(2, 2, figsize=(9.5, 5), layout="constrained")
    for axes, panel in zip(grid.flat, PANELS):
        draw(axes, panel, run["rows"])
    figure.suptitle(f"Leasehold beside hand-written caches, from one run on an {run['device']}")
    figure.savefig(DOCS / "performance.png", dpi=110)


if __name__ == "__main__":
    main()
