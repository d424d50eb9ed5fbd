"""Times convolutional and recurrent networks beside PyTorch: a fit, one row, and many rows."""

import argparse
import json
import pickle
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy as np

import mlcore
from compare import THREADS, pin_to_cores
from workload import Job, parse, seconds_of

TASKS = {"fit": "fit", "one": "one row", "many": f"{Job.MANY_ROWS} rows"}
CLASSES = 10

Round = dict[str, Any]  # the seconds of each task, the loss and the contestant


@dataclass(frozen=True)
class Case:
    shape: tuple[int, ...]
    network: str  # less its last layer, which is dense
    batch_size: int
    batches: int
    is_ragged: bool = False  # lengths are spread evenly from a quarter of the steps to all
    loss: str = "cross_entropy"


def conv(filters: int, size: Any, more: str = "padding=same", kind: str = "conv2d") -> str:
    return f"{kind} filters={filters} size={size} {more} activation=relu"


def normed(filters: int, more: str = "") -> str:
    bare = f"conv2d filters={filters} size=3 padding=1 bias=false {more}"
    return f"{bare}; batch_norm activation=relu"


def conv1d(filters: int, size: int, more: str = "") -> str:
    return conv(filters, size, more, "conv1d")


HIDDEN, BOTH = "dense units=128 activation=relu", "bidirectional=true"
MAX, MEAN = "global_max_pool", "global_average_pool"
CASES = {
    "cnn": Case((28, 28, 1), f"{conv(32, 3)}; max_pool; {conv(64, 3)}; max_pool; {HIDDEN}", 64, 16),
    "conv2d-odd": Case(
        (31, 45, 3), f"{conv(20, 5, '')}; max_pool; {conv(50, '3,5', '')}; max_pool size=3", 50, 12
    ),
    "conv2d-stride": Case(
        (48, 48, 3),
        f"{conv(24, 5, 'stride=2')}; {conv(48, 3, 'stride=2')}; {conv(64, 3, 'stride=2')}",
        32,
        24,
    ),
    "conv2d-norm": Case(
        (32, 32, 3), f"{normed(16)}; {normed(32, 'stride=2')}; {normed(32)}; {MEAN}", 64, 10
    ),
    "conv1d": Case((128, 9), f"{conv1d(64, 5)}; max_pool; {conv1d(64, 5)}; {MEAN}", 64, 24),
    "conv1d-dilated": Case(
        (200, 1), "; ".join([*(conv1d(24, 3, f"dilation={n}") for n in (1, 2, 4)), MEAN]), 32, 48
    ),
    "conv1d-text": Case((60,), f"embedding tokens=5000 size=50; {conv1d(100, 3)}; {MAX}", 50, 40),
    "rnn": Case((50, 16), "rnn units=64", 32, 48),
    "rnn-wide": Case((30, 40), "rnn units=200", 50, 24),
    "lstm": Case((28, 28), "lstm units=128", 64, 32),
    "lstm-small": Case((100, 3), "lstm units=32", 32, 48),
    "lstm-odd": Case((37, 19), "lstm units=75", 50, 32),
    "lstm-stacked": Case((30, 32), "lstm units=256 output=all; lstm units=256", 32, 10),
    "lstm-both": Case((40, 24), f"lstm units=64 {BOTH}", 32, 32),
    "lstm-ragged": Case((60, 20), "lstm units=100", 64, 20, True),
    "gru": Case((28, 28), "gru units=128", 64, 20),
    "gru-odd": Case((45, 13), "gru units=50", 25, 24),
    "gru-both-stacked-ragged": Case(
        (40, 16), f"gru units=48 {BOTH} output=all; gru units=48 {BOTH}", 32, 10, True
    ),
    "tagger": Case(
        (30,), f"embedding tokens=10000 size=64; lstm units=100 {BOTH} output=all", 32, 24, True
    ),
    "ctc": Case((80, 28), f"lstm units=64 {BOTH} output=all", 32, 16, True, "ctc"),
    "ctc-conv1d": Case(
        (120, 20),
        f"{conv1d(64, 5, 'padding=same')}; {conv1d(64, 3, 'stride=2')}",
        32,
        24,
        loss="ctc",
    ),
}


def make_job(case: Case) -> Job:
    """Each step or pixel is noise plus the pattern of a class, or a token that tells the class."""
    random, rows, steps = np.random.default_rng(0), case.batch_size * case.batches, case.shape[0]
    layers = parse(case.network)
    lengths = random.integers(steps // 4, steps + 1, rows) if case.is_ragged else None
    if case.loss == "ctc":  # a label lasts for 8 steps, and class 0 is the blank
        y = random.integers(1, CLASSES, (rows, steps // 8))
        shown = y.repeat(8, axis=1)
        if lengths is not None:
            y[np.arange(steps // 8) >= lengths[:, None] // 8] = -1
    elif layers[-1][1].get("output") == "all":
        shown = y = random.integers(CLASSES, size=(rows, steps))
    else:
        y = random.integers(CLASSES, size=rows)
        shown = y.reshape(rows, *[1] * max(len(case.shape) - 1, 1))
    if layers[0][0] == "embedding":
        x = shown + CLASSES * random.integers(layers[0][1]["tokens"] // CLASSES, size=(rows, steps))
    else:
        patterns = random.standard_normal((CLASSES, case.shape[-1]), np.float32)
        x = patterns[shown] + random.standard_normal((rows, *case.shape), np.float32)
    network = f"{case.network}; dense units={CLASSES}"
    return Job(network, x, y, lengths, case.batch_size, case.loss)


def our_round(job: Job, seed: int) -> Round:
    def rows(part: slice) -> dict[str, Any]:
        return {"x": job.x[part]} | ({} if job.lengths is None else {"lengths": job.lengths[part]})

    started = time.perf_counter()
    model = mlcore.Model(
        "network",
        loss=job.loss,
        optimizer="adam",
        learning_rate=0.001,
        batch_size=job.batch_size,
        epochs=1,
        seed=seed,
        threads=THREADS,
    )
    for kind, options in parse(job.network):
        model.add(kind, **options)
    more: Any = {"target_lengths": (job.y >= 0).sum(1)} if job.loss == "ctc" else {}
    data = mlcore.Dataset(y=job.y, **rows(slice(None)), **more)
    model.fit(data)
    seconds = time.perf_counter() - started
    singles, many = [rows(slice(i, i + 1)) for i in range(Job.SINGLE_ROWS)], rows(
        slice(Job.MANY_ROWS)
    )
    model.predict_scores(**many)
    return {
        "fit": seconds,
        "one": seconds_of(lambda: [model.predict_scores(**one) for one in singles], Job.STINT),
        "many": seconds_of(lambda: model.predict_scores(**many), Job.STINT),
        "loss": model.score(data, metric="loss"),
    }


def ask(worker: "subprocess.Popen[str]", line: object = None) -> Round:
    assert worker.stdin and worker.stdout
    if line is not None:
        print(line, file=worker.stdin, flush=True)
    answer: Round = json.loads(worker.stdout.readline() or sys.exit("PyTorch's process failed"))
    return answer


def race(name: str, workers: list[Any], folder: Path, rounds: int) -> dict[str, float]:
    """Prints a line, and returns mlcore's lead in each task over the build that is best at it."""
    job, path = make_job(CASES[name]), folder / "job.pickle"
    our_round(job, 0)
    path.write_bytes(pickle.dumps(job))
    for worker in workers:
        ask(worker, path)
    turns = [[our_round(job, i), *(ask(worker, "") for worker in workers)] for i in range(rounds)]
    ours, *builds = zip(*turns)
    leads, line = {}, f"{name:<24}"
    for task in TASKS:
        best = min(builds, key=lambda build: float(median(turn[task] for turn in build)))
        leads[task] = median(theirs[task] / mine[task] for mine, theirs in zip(ours, best))
        scale = 1000 / (Job.SINGLE_ROWS if task == "one" else 1)
        times = [scale * median(turn[task] for turn in side) for side in (ours, best)]
        line += f"{times[0]:>9.3g}{times[1]:>7.3g}{leads[task]:>6.2f}x"
        if task == "fit":
            losses = [median(turn["loss"] for turn in side) for side in (ours, best)]
            note = f"{losses[0]:>8.3f}{losses[1]:>7.3f}  {best[0]['contestant']}"
    print(line + note, flush=True)
    return leads


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/peers/run layers", description=__doc__)
    parser.add_argument(
        "jobs", nargs="*", metavar="JOB", help=f"a regular expression for {', '.join(CASES)} (all)"
    )
    parser.add_argument("--rounds", type=int, default=3, help="turns of each contestant (3)")
    parser.add_argument("--build", choices=("openblas", "mkl"), help="only this one of PyTorch's")
    parser.add_argument("--environments", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.jobs = [name for name in CASES if re.fullmatch("|".join(options.jobs) or ".*", name)]
    if not options.jobs or options.rounds < 1:
        parser.error(f"expected at least one round of some of: {' '.join(CASES)}")
    return options


def main() -> None:
    options = parse_options()
    pin_to_cores()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mlcore-peers-")))
        script, pipe = Path(__file__).with_name("twin_timing.py"), subprocess.PIPE
        workers = [
            stack.enter_context(
                subprocess.Popen([python, "-B", script], stdin=pipe, stdout=pipe, text=True)
            )
            for python in sorted(options.environments.glob(f"{options.build or '*'}/bin/python"))
        ]
        for worker in workers:
            ask(worker)
        print("Milliseconds of mlcore and of PyTorch, and mlcore's lead")
        print(" " * 24 + "".join(f"{title:>23}" for title in TASKS.values()) + f"{'losses':>15}")
        leads = [race(name, workers, folder, options.rounds) for name in options.jobs]
    means = [geometric_mean(lead[task] for lead in leads) for task in TASKS]
    print(f"{'geometric mean':<24}" + "".join(f"{mean:>22.2f}x" for mean in means))


if __name__ == "__main__":
    main()
