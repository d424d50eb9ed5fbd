"""Times mlcore and its peers in turn on the same rows, and prints the ratios."""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

THREADS = 2

# Without the cache size, in KB, OpenBLAS 0.3.34's AVX2 kernels crash on some AVX-512 processors.
AVX2_KERNELS = {"OPENBLAS_CORETYPE": "Haswell", "OPENBLAS_L2_SIZE": "512"}

# Each workload is defined by what it asks of `mlcore-bench speed`, which describes it to the peers.
STANDARD = {
    name: name for name in "mlp-tiny mlp-fashion mlp-sgd1 mlp-wide cnn lstm least-squares".split()
}
UNTUNED = {
    "mlp-odd": "--layers 107-75-150-33 --batch 50",
    "mlp-deep": "--layers 50-90-90-90-90-7 --batch 100",
    "mlp-flat": "--layers 300-500-20 --batch 200",
    "least-squares-narrow": "--rows 3000000 --columns 13",
    "least-squares-wide": "--rows 50000 --columns 437",
}
WORKLOADS = STANDARD | UNTUNED


@dataclass(frozen=True)
class Peer:
    solver: str  # a name that worker.py knows
    environment: str
    forces_avx2: bool = False


NETWORK_PEERS = [
    Peer("jax", "openblas"),
    Peer("jax-copy", "openblas"),
    Peer("pytorch", "openblas"),
    Peer("pytorch", "mkl"),
]
# JAX's convolutions are many times slower inside a scan.
IMAGE_PEERS = [
    Peer("jax-steps", "openblas"),
    Peer("pytorch-twin", "openblas"),
    Peer("pytorch-twin", "mkl"),
]
SEQUENCE_PEERS = [Peer("jax", "openblas"), *IMAGE_PEERS]
LEAST_SQUARES_PEERS = [
    Peer("numpy", "openblas"),
    Peer("numpy", "openblas", forces_avx2=True),
    Peer("numpy", "mkl"),
    Peer("scikit-learn", "openblas"),
]


@dataclass
class Score:
    name: str = ""
    loss: float = 0.0
    seconds: list[float] = field(default_factory=list)

    def add(self, answer: dict[str, Any]) -> None:
        self.name, self.loss = answer["contestant"], answer["loss"]
        self.seconds.append(answer["seconds"])


def variables(avx2: bool) -> dict[str, str]:
    """A contestant's environment: two threads, and OpenBLAS's own choice of kernel or AVX2."""
    result = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}
    result |= {f"{library}_NUM_THREADS": str(THREADS) for library in ("OMP", "OPENBLAS", "MKL")}
    return result | (AVX2_KERNELS if avx2 else {})


def run_mlcore(options: argparse.Namespace, name: str, folder: Path, *more: str) -> dict[str, Any]:
    """One timed fit after one to warm up, as each peer gets."""
    command = [options.bench, "speed", *WORKLOADS[name].split(), "--repeats", "1", *more]
    command += ["--threads", str(THREADS), "--output", folder]
    subprocess.run(command, env=variables(options.avx2), stdout=subprocess.DEVNULL, check=True)
    report = json.loads((folder / "speed.json").read_text())
    answer: dict[str, Any] = report["workloads"][0]
    return answer | {"contestant": f"mlcore {report['version']}, OpenBLAS {report['blas_kernel']}"}


def ask(worker: "subprocess.Popen[str]") -> dict[str, Any]:
    assert worker.stdin and worker.stdout
    print(file=worker.stdin, flush=True)
    line = worker.stdout.readline()
    if not line:
        raise subprocess.CalledProcessError(worker.wait(), worker.args)
    answer: dict[str, Any] = json.loads(line)
    return answer


@contextmanager
def started(
    options: argparse.Namespace, peer: Peer, folder: Path
) -> Iterator["subprocess.Popen[str]"]:
    """A peer's process, after a first fit in which it compiles and warms up."""
    python = options.environments / peer.environment / "bin" / "python"
    with subprocess.Popen(
        [python, "-B", Path(__file__).with_name("worker.py"), peer.solver, folder],
        env=variables(options.avx2 or peer.forces_avx2),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as worker:
        ask(worker)
        yield worker


def peers_for(options: argparse.Namespace, workload: dict[str, Any]) -> list[Peer]:
    can_force_avx2 = platform.machine() == "x86_64" and not options.avx2
    rank = len(workload["front"][0]) if workload["front"] else 1
    networks = (NETWORK_PEERS, SEQUENCE_PEERS, IMAGE_PEERS)[rank - 1]
    return [
        peer
        for peer in (networks if workload["layers"] else LEAST_SQUARES_PEERS)
        if (options.environments / peer.environment).is_dir()
        and (can_force_avx2 or not peer.forces_avx2)
    ]


def race(options: argparse.Namespace, name: str) -> tuple[Score, list[Score]]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mlcore-peers-")))
        workload = run_mlcore(options, name, folder, "--save-data")
        shape = "-".join(map(str, workload["layers"])) or f"{workload['columns']} columns"
        if workload["front"]:
            shape = "x".join(map(str, workload["front"][0]))
        print(f"\n{name}: {shape}, {workload['rows']} {workload['data']} rows", end="; ")
        print(f"mlcore takes {workload['peak_megabytes']:.1f} MB beyond them", flush=True)
        peers = peers_for(options, workload)
        workers = [stack.enter_context(started(options, peer, folder)) for peer in peers]
        ours, theirs = Score(), [Score() for _ in workers]
        for _ in range(options.rounds):
            ours.add(run_mlcore(options, name, folder))
            for worker, score in zip(workers, theirs):
                score.add(ask(worker))
    return ours, theirs


def ratios(ours: Score, peer: Score) -> list[float]:
    """Round by round, so that a slow spell of the machine touches both sides of a ratio."""
    return [theirs / mine for mine, theirs in zip(ours.seconds, peer.seconds)]


def spread(values: list[float], digits: int) -> str:
    return f"{median(values):.{digits}f} ({min(values):.{digits}f}-{max(values):.{digits}f})"


def show(ours: Score, theirs: list[Score]) -> None:
    row = "  {:<46}{:>24}{:>11}{:>24}".format
    print(row("", "seconds (range)", "loss", "mlcore's lead (range)"))
    for score in (ours, *theirs):
        lead = "" if score is ours else spread(ratios(ours, score), 2)
        print(row(score.name, spread(score.seconds, 4), f"{score.loss:#.5g}", lead), flush=True)


def summarize(leads: dict[str, list[float]]) -> None:
    print("\nmlcore's lead over the fastest peer: median (range)")
    for name, values in leads.items():
        print(f"  {name:<42}{spread(values, 2)}")
    for title, group in (("standard", STANDARD), ("untuned", UNTUNED)):
        medians = [median(values) for name, values in leads.items() if name in group]
        if len(medians) > 1:
            print(f"  {'geometric mean, ' + title:<42}{geometric_mean(medians):.2f}")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/peers/run", description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", metavar="WORKLOAD", help=f"{', '.join(WORKLOADS)} (all)"
    )
    parser.add_argument("--rounds", type=int, default=5, help="timed fits by each contestant (5)")
    parser.add_argument("--avx2", action="store_true", help="keep OpenBLAS on its AVX2 kernels")
    parser.add_argument("--bench", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--environments", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    for name in options.workloads:
        if name not in WORKLOADS:
            parser.error(f"unknown workload {name!r}; expected one of: {' '.join(WORKLOADS)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def pin_to_cores() -> None:
    """JAX has no setting for its threads: like mlcore, it takes every core that it may use."""
    if sys.platform == "linux":
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])


def main() -> None:
    options = parse_options()
    pin_to_cores()
    leads = {}
    for name in options.workloads or WORKLOADS:
        ours, theirs = race(options, name)
        show(ours, theirs)
        leads[name] = ratios(ours, min(theirs, key=lambda score: median(score.seconds)))
    summarize(leads)


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"bench/peers/run: {error}")
