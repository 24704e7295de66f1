"""Draws docs/performance.png from the benchmarks' output in docs/data. Needs matplotlib."""

import json
from pathlib import Path

import matplotlib

matplotlib.use("Agg")
from matplotlib import pyplot
from matplotlib.axes import Axes

DOCS: Path = Path(__file__).resolve().parent.parent / "docs"
OURS: str = "#c2410c"
PEERS: str = "#64748b"

# A contender's name, and its lower quartile, median and upper quartile in nanoseconds.
Point = tuple[str, float, float, float]


def duration(nanoseconds: float) -> str:
    for unit, size in (("ms", 1e6), ("µs", 1e3)):
        if nanoseconds >= size:
            return f"{nanoseconds / size:.3g} {unit}"
    return f"{nanoseconds:.3g} ns"


def panel(axes: Axes, title: str, points: list[Point]) -> None:
    for row, (name, low, median, high) in enumerate(points):
        colour: str = OURS if name == "Leasehold" else PEERS
        axes.plot([low, high], [row, row], color=colour, linewidth=2)
        axes.plot(median, row, "o", color=colour)
        axes.annotate(duration(median), (high, row), (7, -3), textcoords="offset points", color=colour)
    axes.set_yticks(range(len(points)), [point[0] for point in points])
    axes.set_ylim(len(points) - 0.5, -0.5)
    axes.set_xscale("log")
    lowest: float = min(point[1] for point in points)
    highest: float = max(point[3] for point in points)
    axes.set_xlim(lowest / 1.5, highest * max(2.0, (highest / lowest) ** 0.3))
    axes.set_xticks([])
    axes.minorticks_off()
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    axes.grid(axis="y", alpha=0.25)


def main() -> None:
    gpu: dict = json.loads((DOCS / "data/gpu.json").read_text())
    cpu: dict[str, float] = json.loads((DOCS / "data/cpu.json").read_text())
    works: list[str] = [
        "32x32 GEMM, 1 thread",
        "32x32 GEMM, 16 threads",
        "new thread, one GEMM, exit",
        "new thread, beside a cache",
        "64x64x65536 GEMM over 16 streams",
    ]
    core: dict[str, str] = {
        "Leasehold": "warm_lease",
        "bare atomics": "bare_atomics",
        "thread_local crate": "thread_local_crate",
        "ArrayQueue": "array_queue",
        "Mutex<HashMap>": "mutex_map",
    }
    pyplot.rcParams["font.size"] = 9
    figure, grid = pyplot.subplots(3, 2, figsize=(9, 6.2), layout="constrained")
    for axes, work in zip(grid.flat, works):
        rows: list[dict] = [row for row in gpu["rows"] if row["work"] == work]
        panel(axes, work, [(row["contender"], row["low"], row["median"], row["high"]) for row in rows])
    medians: dict[str, float] = {name: cpu[f"{key}_2_threads_ns"] for name, key in core.items()}
    panel(grid.flat[-1], "the core alone on a CPU, 2 threads", [(n, m, m, m) for n, m in medians.items()])
    figure.suptitle(f"Median time an operation, on log scales; left is faster ({gpu['device']})")
    figure.savefig(DOCS / "performance.png", dpi=110)


if __name__ == "__main__":
    main()
