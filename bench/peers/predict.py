"""Times prediction beside ONNX Runtime and FANN, start-up, and what calling from Python costs."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import onnxruntime

import from_python
import mlcore
from compare import AVX2_KERNELS, STANDARD, THREADS, Score, pin_to_cores, ratios, spread
from workload import Workload

NETWORKS = ["mlp-tiny", "mlp-fashion", "107-75-150-33"]
FITS = ["mlp-tiny", "mlp-fashion", "mlp-sgd1", "least-squares"]

# The lines of the summary: what was measured, and the outcome.
Results = Iterator[tuple[str, str]]


def speed(program: Path, name: str, folder: Path, *more: str) -> dict[str, Any]:
    """What the `speed` command reports of a workload, or of a network of those widths."""
    chosen = [name] if name in STANDARD else ["--layers", name]
    command = [str(program), "speed", *chosen, "--threads", str(THREADS), "--output", str(folder)]
    subprocess.run([*command, *more], stdout=subprocess.DEVNULL, check=True)
    report: dict[str, Any] = json.loads((folder / "speed.json").read_text())
    return report


def workload(options: argparse.Namespace, name: str, folder: Path) -> Workload:
    speed(options.build / "mlcore-bench-peers", name, folder, "--repeats", "1", "--save-data")
    return Workload.load(folder)


def show(title: str, scores: list[Score]) -> str:
    """Prints mlcore's time, then each peer's. Returns the lead over the fastest peer."""
    ours, *theirs = scores
    row = "  {:<28}{:>34}{:>9}{:>26}".format
    print(f"\n{title}\n" + row("", "microseconds a call (range)", "error", "mlcore's lead (range)"))
    for score in scores:
        times = spread([1e6 * each for each in score.seconds], 2 * (ours.seconds[0] < 1e-3))
        lead = "" if score is ours else spread(ratios(ours, score), 2)
        print(row(score.name, times, f"{score.loss:.0e}", lead), flush=True)
    fastest = min(theirs, key=lambda score: median(score.seconds))
    return f"{spread(ratios(ours, fastest), 2)} times as fast as {fastest.name}"


def predict_from_c(options: argparse.Namespace, folder: Path) -> Results:
    for name in options.workloads or NETWORKS:
        settings = ["--predict", options.batch, "--repeats", str(options.rounds)]
        report = speed(options.build / "mlcore-bench-peers", name, folder, *settings)
        races: dict[str, list[Score]] = {}
        for entry in report["workloads"]:
            races.setdefault(f"{name} from C, {entry['batch_size']} a call", []).append(
                Score(entry["contestant"], entry["error"], entry["turns"])
            )
        for title, scores in races.items():
            yield title, show(f"{title}, of {entry['data']} rows", scores)


def predict_from_python(options: argparse.Namespace, folder: Path) -> Results:
    for name in options.workloads or NETWORKS:
        work = workload(options, name, folder)
        model = from_python.fit(work)
        for size in options.batch.split(","):
            batch = len(work.x) if size == "all" else min(int(size), len(work.x))
            title = f"{name} from Python, {batch} a call"
            scores = from_python.race_predictions(model, work.x, batch, options.rounds)
            yield title, show(title, scores)


def start_up(options: argparse.Namespace, folder: Path) -> Results:
    for name in options.workloads or ["mlp-fashion"]:
        work = workload(options, name, folder)
        model, row = from_python.fit(work), work.x[:1]
        model.save(folder / "model")
        row.tofile(folder / "row")
        command = [options.build / "mlcore-start-up", options.build / "libmlcore.so"]
        command += [folder / "model", folder / "row"]
        runs = [json.loads(subprocess.check_output(command)) for _ in range(3 * options.rounds)]
        if {run.pop("label") for run in runs} != set(model.predict(row)):
            sys.exit(f"{name} predicts another label once it is loaded")
        print(f"\n{name}, start-up in {len(runs)} new processes: milliseconds (range)")
        steps = {step: spread([1e3 * run[step] for run in runs], 2) for step in runs[0]}
        for step, milliseconds in steps.items():
            print(f"  {step:<28}{milliseconds}")
        yield f"{name}, start-up", f"{steps['in all']} ms"


def excess(shares: list[float]) -> str:
    """By how much the median is above 1, with the order statistics that hold it 95% of the time."""
    rank = max(0, int((len(shares) - 1.96 * len(shares) ** 0.5) / 2) - 1)
    low, high = sorted(shares)[rank], sorted(shares)[-1 - rank]
    return f"{median(shares) - 1:+.1%} (95% interval: {low - 1:+.1%} to {high - 1:+.1%})"


def fit_from_python(options: argparse.Namespace, folder: Path) -> Results:
    module = options.build / "libfit-from-c.so"
    for name in options.workloads or FITS:
        scores = from_python.race_fits(workload(options, name, folder), module, 6 * options.rounds)
        print(f"\n{name}, {6 * options.rounds} fits on each side: seconds (range), loss")
        for score in scores:
            print(f"  {score.name:<28}{spread(score.seconds, 4)}  {score.loss:#.5g}", flush=True)
        yield f"{name}, fit from Python", f"{excess(ratios(*scores))} of the time from C"


PARTS = {
    "c": predict_from_c,
    "start-up": start_up,
    "python": predict_from_python,
    "fit": fit_from_python,
}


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
    if not re.fullmatch(r"(all|[1-9]\d*)(,(all|[1-9]\d*))*", options.batch):
        parser.error("--batch takes sizes such as 1,32,all")
    if "least-squares" in options.workloads and options.only != ["fit"]:
        parser.error("least-squares needs --only fit")
    return options


def main() -> None:
    options = parse_options()
    if options.avx2 and "OPENBLAS_CORETYPE" not in os.environ:  # which OpenBLAS reads as it loads
        os.execve(sys.executable, sys.orig_argv, os.environ | AVX2_KERNELS)
    pin_to_cores()
    info = mlcore.info()
    print(
        f"mlcore {info.version}, OpenBLAS kernel {info.blas_kernel}, {info.instruction_set} loops; "
        f"ONNX Runtime {onnxruntime.__version__}; {THREADS} threads"
    )
    summary: dict[str, str] = {}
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
