"""Run the benchmarks named, or all, and print one table: python -m benchmarks [NAME ...]"""

import importlib
import subprocess
import sys

from benchmarks.figures import Figure

NAMES = (
    "hop", "backfill", "http_updates", "footprint", "many_assets", "long_history", "pages",
    "watchers", "lineage", "postgres", "dask", "least_work", "never_late", "growth", "memory",
    "reloads", "airflow_hop", "dagster_hop", "dbt", "flow",
)  # fmt: skip


def number(value: float) -> str:
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.5g}" if 99 < value <= 100 else f"{value:.3g}"


def row(figure: Figure) -> str:
    goal = ""
    if figure.goal is not None:
        goal = f"{'≥' if figure.higher_is_better else '≤'} {number(figure.goal)}"
        goal += "" if figure.met else " (missed)"
    return f"| {figure.workload} | {number(figure.value)} {figure.unit} | {goal} |"


def print_rows(name: str) -> None:
    print(*map(row, importlib.import_module(f"benchmarks.{name}").measure()), sep="\n")


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(NAMES):
        sys.exit(f"No benchmark is called {min(unknown)}. There are: {', '.join(NAMES)}.")
    print("| Workload | Measured | Goal |\n|---|---|---|", flush=True)
    for name in sys.argv[1:] or NAMES:
        # A process each, so that none inherits another's memory or imports.
        code = f"from benchmarks.__main__ import print_rows; print_rows({name!r})"
        subprocess.run([sys.executable, "-c", code], check=True)
