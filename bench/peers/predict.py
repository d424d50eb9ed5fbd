"""Times prediction beside ONNX Runtime and FANN, start-up, and what calling from Python costs."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from compare import STANDARD, THREADS, Score, ratios, spread, variables

NETWORKS = ["mlp-tiny", "mlp-fashion", "107-75-150-33"]


def speed(program: Path, name: str, folder: Path, *more: str) -> dict[str, Any]:
    """What the `speed` command reports of a workload, or of a network of those widths."""
    chosen = [name] if name in STANDARD else ["--layers", name]
    command = [str(program), "speed", *chosen, "--threads", str(THREADS), "--output", str(folder)]
    subprocess.run([*command, *more], stdout=subprocess.DEVNULL, check=True)
    report: dict[str, Any] = json.loads((folder / "speed.json").read_text())
    return report


def show(title: str, scores: list[Score]) -> list[float]:
    """Prints mlcore's time, then each peer's. Returns the leads over the fastest peer."""
    ours, *theirs = scores
    row = "  {:<28}{:>34}{:>9}{:>26}".format
    print(f"\n{title}\n" + row("", "microseconds a call (range)", "error", "mlcore's lead (range)"))
    for score in scores:
        times = spread([1e6 * each for each in score.seconds], 2 * (ours.seconds[0] < 1e-3))
        lead = "" if score is ours else spread(ratios(ours, score), 2)
        print(row(score.name, times, f"{score.loss:.0e}", lead), flush=True)
    return ratios(ours, min(theirs, key=lambda score: median(score.seconds)))


def from_c(options: argparse.Namespace, folder: Path) -> dict[str, str]:
    summary = {}
    for name in options.workloads or NETWORKS:
        settings = ["--predict", options.batch, "--repeats", str(options.rounds)]
        report = speed(options.build / "mlcore-bench-peers", name, folder, *settings)
        races: dict[str, list[Score]] = {}
        for entry in report["workloads"]:
            races.setdefault(f"{name} from C, {entry['batch_size']} a call", []).append(
                Score(entry["contestant"], entry["error"], entry["turns"])
            )
        kernels = f"OpenBLAS {report['blas_kernel']}, {report['instruction_set']} loops"
        for title, scores in races.items():
            leads = show(f"{title}: {entry['data']} rows; {kernels}", scores)
            summary[title] = f"{spread(leads, 2)} times as fast as the fastest peer"
    return summary


PARTS = {"c": from_c}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/peers/run predict", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help="a name, or widths as in 107-75-150-33")
    add("--only", action="append", choices=PARTS, help="the parts to run (all)")
    add("--batch", default="1,32,all", help="rows in a call (%(default)s)")
    add("--rounds", type=int, default=7, help="turns of each contestant (%(default)s)")
    add("--avx2", action="store_true", help="keep OpenBLAS on its AVX2 kernels")
    add("--build", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def main() -> None:
    options = parse_options()
    os.environ.update(variables(options.avx2))
    if sys.platform == "linux":
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])
    summary = {}
    with tempfile.TemporaryDirectory(prefix="mlcore-peers-") as folder:
        for part in options.only or PARTS:
            summary |= PARTS[part](options, Path(folder))
    print("\nmlcore: median (range)")
    for title, result in summary.items():
        print(f"  {title:<44}{result}")


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"bench/peers/run: {error}")
