"""Times a job's twin, in whichever style is the fastest for each task.

As a program it answers layers.py. Each line of its input names a pickled job, to tune for, or is
empty, for a round of timings.
"""

import json
import pickle
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.nn.functional import cross_entropy, ctc_loss

from twin import RECURRENT, Style, Twin
from worker import SETTLING_SECONDS
from workload import Job, parse, seconds_of

THREADS = torch.get_num_threads()
TRIAL_BATCHES = 3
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


class Trainer:
    def __init__(self, job: Job, style: Style) -> None:
        torch.set_flush_denormal(True)  # subnormal moments slow Adam down
        self.job, self.style = job, style
        self.x, self.y = torch.from_numpy(job.x), torch.from_numpy(job.y).long()
        self.lengths = None if job.lengths is None else torch.from_numpy(job.lengths)

    @staticmethod
    def fastest(job: Job) -> "Trainer":
        def trial(trainer: Trainer) -> float:
            twin = trainer.new_twin()
            step = trainer.stepper(twin)
            batches = torch.arange(TRIAL_BATCHES * job.batch_size).split(job.batch_size)
            return min(seconds_of(lambda: step(batch), 0) for batch in batches * 2)

        return min((Trainer(job, style) for style in styles_for(job)), key=trial)

    def new_twin(self) -> Twin:
        """Its dense and convolutional layers start by He's rule."""
        torch.manual_seed(0)
        twin = Twin(parse(self.job.network), self.x, self.style)
        for module in twin.modules:
            if isinstance(module, (torch.nn.Linear, torch.nn.Conv1d, torch.nn.Conv2d)):
                is_last = module is twin.modules[-1]
                (torch.nn.init.xavier_uniform_ if is_last else torch.nn.init.kaiming_uniform_)(
                    module.weight
                )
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
        return min(choices, key=lambda one: min(one.seconds(0), one.seconds(0)))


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
            loss = None
        else:
            started = time.perf_counter()
            twin = trainer.fit()
            answer["fit"] = time.perf_counter() - started
            answer |= {task: one.seconds(Job.STINT) for task, one in predictors.items()}
            answer["loss"] = loss = loss or trainer.loss(twin)
            answer["contestant"] = f"{build_name()}, {trainer.style.name}"
        time.sleep(SETTLING_SECONDS)
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    serve()
