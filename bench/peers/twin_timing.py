"""Times a job's twin, in whichever style is the fastest for each task.

As a program it answers layers.py. Each line of its input names a pickled job, to tune for, or is
empty, for a round of timings.
"""

import ctypes
import json
import math
import pickle
import platform
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.nn.functional import cross_entropy, ctc_loss
from torch.nn.init import kaiming_uniform_, xavier_uniform_, zeros_

from twin import RECURRENT, Style, Twin
from worker import SETTLING_SECONDS
from workload import Job, parse, seconds_of

THREADS = torch.get_num_threads()
TRIALS, TRIAL_SECONDS = 2, 0.3  # the least that a choice is given
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
SLICES = (16, 64, 256)  # rows at a time: a prediction is faster while it stays in the cache


def build_name() -> str:
    blas = "MKL" if torch.backends.mkl.is_available() else "OpenBLAS"
    return f"PyTorch {torch.__version__}, {blas}"


def styles_for(job: Job) -> list[Style]:
    kinds = {kind for kind, _ in parse(job.network)}
    styles = [Style("channels-last", channels_last=True)] if kinds & {"conv1d", "conv2d"} else []
    if job.lengths is not None and kinds & set(RECURRENT):
        return [*styles, Style("padded"), Style("packed", packs=True)]
    return [*styles, Style()]


def quickest(calls: list[Callable[[], object]]) -> int:
    """They take turns, and each counts with its best time."""
    best, turns, started = [math.inf] * len(calls), 0, time.perf_counter()
    while turns < TRIALS or len(calls) > 1 and time.perf_counter() - started < TRIAL_SECONDS:
        best = [min(seconds, seconds_of(call, 0)) for seconds, call in zip(best, calls)]
        turns += 1
    return best.index(min(best))


def tune_process() -> None:
    torch.manual_seed(0)
    torch.set_flush_denormal(True)  # subnormal moments slow Adam down
    if platform.libc_ver()[0] == "glibc":  # which would give back each step's memory
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 1 << 30)
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 1 << 25)


class Trainer:
    def __init__(self, job: Job, style: Style) -> None:
        self.job, self.style = job, style
        self.x, self.y = torch.from_numpy(job.x), torch.from_numpy(job.y).long()
        self.lengths = None if job.lengths is None else torch.from_numpy(job.lengths)

    @staticmethod
    def fastest(job: Job) -> "Trainer":
        tune_process()
        trainers, batch = [Trainer(job, one) for one in styles_for(job)], torch.arange(
            job.batch_size
        )
        return trainers[quickest([partial(one.stepper(one.new_twin()), batch) for one in trainers])]

    def new_twin(self) -> Twin:
        """Its dense and convolutional layers start as mlcore's do."""
        twin = Twin(parse(self.job.network), self.x, self.style)
        for module in twin.modules:
            if isinstance(module, (torch.nn.Linear, torch.nn.Conv1d, torch.nn.Conv2d)):
                (xavier_uniform_ if module is twin.modules[-1] else kaiming_uniform_)(module.weight)
                if module.bias is not None:
                    zeros_(module.bias)
        return twin

    def inputs(self, batch: Any) -> tuple[Any, Any]:
        """Padded only as far as the longest of these rows."""
        if self.lengths is None:
            return self.x.index_select(0, batch), None
        lengths = self.lengths.index_select(0, batch)
        x = self.x[:, : int(lengths.max())].index_select(0, batch)
        return x, lengths if len(batch) > 1 else None

    def mean_loss(self, twin: Twin, batch: Any) -> Any:
        (x, lengths), y = self.inputs(batch), self.y.index_select(0, batch)
        logits = twin(x, lengths)
        if logits.ndim == 2:
            return cross_entropy(logits, y)
        steps = logits.shape[1]
        lengths = torch.full((len(x),), steps) if lengths is None else lengths
        if self.job.loss == "ctc":
            logs = logits.log_softmax(2).transpose(0, 1)
            return ctc_loss(logs, y.clamp(min=0), lengths, (y >= 0).sum(1))
        shares = (torch.arange(steps) < lengths[:, None]) / (lengths[:, None] * len(x))
        losses = cross_entropy(logits.flatten(0, 1), y[:, :steps].flatten(), reduction="none")
        return losses @ shares.flatten()

    def stepper(self, twin: Twin) -> Callable[[Any], None]:
        optimizer = torch.optim.Adam(twin.modules.parameters(), fused=True)

        def step(batch: Any) -> None:
            optimizer.zero_grad()
            self.mean_loss(twin, batch).backward()
            optimizer.step()

        return step

    def fit(self) -> Twin:
        twin = self.new_twin()
        step = self.stepper(twin)
        for batch in torch.randperm(len(self.x)).split(self.job.batch_size):
            step(batch)
        return twin

    def loss(self, twin: Twin) -> float:
        twin.modules.eval()
        with torch.inference_mode():
            batches = torch.arange(len(self.x)).split(self.job.batch_size)
            return sum(float(self.mean_loss(twin, one)) * len(one) for one in batches) / len(self.x)


@dataclass
class Predictor:
    """The logits of batches that were made beforehand."""

    twin: Twin
    batches: list[tuple[Any, Any]]
    threads: int

    def seconds(self, least: float) -> float:
        torch.set_num_threads(self.threads)
        with torch.inference_mode():
            seconds = seconds_of(lambda: [self.twin(*batch) for batch in self.batches], least)
        torch.set_num_threads(THREADS)
        return seconds

    @staticmethod
    def fastest(job: Job, rows: int, ways: list[tuple[int, int]]) -> "Predictor":
        """Of all styles, and of these pairs of rows at a time and threads."""
        choices = []
        for trainer in (Trainer(job, style) for style in styles_for(job)):
            twin = trainer.new_twin()
            twin.modules.eval()
            for size, threads in ways:
                batches = [trainer.inputs(batch) for batch in torch.arange(rows).split(size)]
                choices.append(Predictor(twin, batches, threads))
        return choices[quickest([partial(one.seconds, 0) for one in choices])]


def serve() -> None:
    print(json.dumps({}), flush=True)
    for line in sys.stdin:
        answer: dict[str, Any] = {}
        if line.strip():
            job = pickle.loads(Path(line.strip()).read_bytes())
            trainer = Trainer.fastest(job)
            predictors = {
                "one": Predictor.fastest(job, Job.SINGLE_ROWS, [(1, 1), (1, THREADS)]),
                "many": Predictor.fastest(job, Job.MANY_ROWS, [(n, THREADS) for n in SLICES]),
            }
        else:
            started = time.perf_counter()
            twin = trainer.fit()
            answer["fit"] = time.perf_counter() - started
            answer |= {task: one.seconds(Job.STINT) for task, one in predictors.items()}
            answer["loss"] = trainer.loss(twin)
            answer["contestant"] = f"{build_name()}, {trainer.style.name}"
        time.sleep(SETTLING_SECONDS)
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    serve()
