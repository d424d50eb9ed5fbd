"""Imports random PyTorch networks, and compares outputs, losses and gradients with PyTorch's own.

A difference is the largest in an array, over the largest magnitude in PyTorch's array. A tensor's
gradient is measured against the largest in its layer, since a bias before batch_norm has none.
A network is left out in float32 if PyTorch's own rounding there takes half of the tolerance.
"""

import argparse
import math
import random
import re
import sys
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch.nn.functional import cross_entropy, ctc_loss, mse_loss

import mlcore
from exact_twin import ExactTwin
from random_networks import FAMILIES, Network
from twin import RECURRENT

TOLERANCES = {"float32": 1e-5, "float64": 1e-12}
CHECKS = ("prediction", "forward", "input", "tensors", "loss", "step")

# So large that a step's gradient is not lost in the rounding of the weights.
RATE = 2.0**16

Differences = Iterator[tuple[str, float]]


def difference(ours: Any, theirs: Any, scale: float = 0) -> float:
    largest = float(np.abs(np.ravel(ours) - np.ravel(theirs)).max())
    return largest / (scale or float(np.abs(theirs).max()) or 1)


def joined(rows: Any, like: list[Any]) -> Any:
    """The values of the rows, each cut to the length of PyTorch's."""
    pieces = [row[: len(own)] for row, own in zip(rows, like, strict=True)]
    return np.concatenate([np.ravel(torch.as_tensor(piece).detach()) for piece in pieces])


def weighted_sum(rows: list[Any], weights: Any) -> Any:
    return sum((row * own[: len(row)]).sum() for row, own in zip(rows, weights))


class Trial:
    """One network on both sides, and some rows."""

    def __init__(self, network: Network, precision: str, path: Path) -> None:
        self.network, self.precision, self.path = network, precision, path
        dice, first = network.dice, network.layers[0][1]
        shape = (dice.randint(8, 40), *network.shape)
        self.x = torch.randint(first["tokens"], shape) if "tokens" in first else torch.randn(shape)
        self.lengths, self.ragged = None, dict[str, Any]()
        if network.shortest:
            self.lengths = [dice.randint(network.shortest, shape[1]) for _ in self.x]
            self.ragged = {"lengths": np.array(self.lengths)}
        self.twin = ExactTwin(network.layers, self.x)
        for name, tensor in self.twin.modules.state_dict().items():
            if tensor.ndim == 1 and ("weight" in name or "running" in name):
                tensor.uniform_(0.5, 1.5)  # batch_norm's, whose defaults would hide a mistake
        self.output_shape = self.twin(self.x).shape
        self.is_sensitive = (
            precision == "float32" and self.own_rounding() > TOLERANCES[precision] / 2
        )
        self.outputs = self.twin.rows(self.x, self.lengths)  # raises if a window does not fit
        self.threads = dice.randint(1, 3)
        self.model = self.imported(self.twin.modules.state_dict())

    def own_rounding(self) -> float:
        """How far PyTorch's gradients are from those that it gives in float64."""
        given, modules, gradients = torch.randn(self.output_shape), self.twin.modules, []
        for real in (torch.float64, given.dtype):
            modules.to(real)
            rows = self.twin.rows(
                self.x.to(real) if self.x.is_floating_point() else self.x, self.lengths
            )
            modules.zero_grad()
            weighted_sum(rows, given).backward()
            gradients.append(
                [torch.cat([t.grad.flatten() for t in one.parameters()]).numpy() for one in modules]
            )
        return max(map(difference, *gradients))

    def imported(self, state: dict[str, Any]) -> mlcore.Model:
        model = mlcore.Model("network", precision=self.precision, loss=self.network.loss)
        model.set(optimizer="sgd", learning_rate=RATE, batch_size="all", threads=self.threads)
        for kind, options in self.network.layers:
            model.add(
                kind, **{k: v for k, v in options.items() if k != "bias" or kind not in RECURRENT}
            )
        save_file(state, self.path)
        return model.build(self.network.shape).import_pytorch(self.path)

    def compare_gradients(self, ours: dict[str, Any], total: Any) -> float:
        """PyTorch's are imported as if they were weights, which puts them in mlcore's layout."""
        parameters = dict(self.twin.modules.named_parameters())
        state = {name: torch.zeros_like(t) for name, t in self.twin.modules.state_dict().items()}
        gradients = torch.autograd.grad(total, list(parameters.values()), retain_graph=True)
        for name, gradient in zip(parameters, gradients):
            module = self.twin.modules[int(name.split(".")[0])]
            if "bias_hh" not in name or isinstance(module, torch.nn.GRU):  # the others are summed
                state[name] = gradient.contiguous().clone()
        theirs, scales = self.imported(state).tensors(), defaultdict[str, float](float)
        for name in ours:
            layer = name.split(".")[0]
            scales[layer] = max(scales[layer], float(np.abs(theirs[name]).max()))
        return max(difference(ours[n], theirs[n], scales[n.split(".")[0]]) for n in ours)

    def trained(self) -> dict[str, Any]:
        """Leaves out running statistics, and biases that PyTorch's module does not have."""
        return {
            name: tensor
            for name, tensor in self.model.tensors().items()
            if not name.endswith(("mean", "variance")) and (tensor.any() or "shift" in name)
        }

    def predictions(self) -> Differences:
        self.twin.modules.eval()
        wanted, x = self.twin.rows(self.x, self.lengths), self.x.numpy()
        self.twin.modules.train()
        alone = [
            self.model.predict_scores(
                x[i, None], **{k: v[i, None] for k, v in self.ragged.items()}
            )[0]
            for i in range(len(x))
        ]
        for ours in (self.model.predict_scores(x, **self.ragged), alone):
            yield "prediction", difference(joined(ours, wanted), joined(wanted, wanted))

    def own_loop(self) -> Differences:
        """With a random gradient of the outputs."""
        has_gradient = self.x.is_floating_point()
        x, model = self.x.clone().requires_grad_(has_gradient), self.model.clone()
        wanted, ours = self.twin.rows(x, self.lengths), model.forward(self.x.numpy(), **self.ragged)
        yield "forward", difference(joined(ours, wanted), joined(wanted, wanted))
        given = torch.randn(ours.shape)
        total = weighted_sum(wanted, given)
        gradient = model.backward(given.numpy(), input_gradient=has_gradient)
        if has_gradient:
            yield "input", difference(
                gradient, torch.autograd.grad(total, x, retain_graph=True)[0].numpy()
            )
        gradients = {name: model.gradient(name) for name in self.trained()}
        yield "tensors", self.compare_gradients(gradients, total)

    def targets(self) -> list[Any]:
        classes, dice = self.outputs[0].shape[-1], self.network.dice
        if self.network.loss == "ctc":  # of such a length, any labels fit
            sizes = [
                dice.randint(i == 0, (len(row) + 1) // 2) for i, row in enumerate(self.outputs)
            ]
            return [torch.randint(1, classes, (size,)) for size in sizes]
        if self.network.loss == "mse":
            return [torch.randn(row.shape) for row in self.outputs]
        return [torch.randint(classes, row.shape[:-1]) for row in self.outputs]

    def row_loss(self, output: Any, target: Any) -> Any:
        if self.network.loss == "ctc":
            return ctc_loss(output.log_softmax(1), target, (len(output),), (len(target),))
        return (mse_loss if self.network.loss == "mse" else cross_entropy)(output, target)

    def dataset(self, targets: list[Any]) -> mlcore.Dataset:
        x, classes = self.x.numpy(), self.outputs[0].shape[-1]
        if self.network.loss == "ctc":
            lists = [target.tolist() for target in targets]
            return mlcore.Dataset(x, lists, classes=range(1, classes), **self.ragged)
        shape = self.output_shape
        y = np.zeros(shape) if self.network.loss == "mse" else np.zeros(shape[:-1], int)
        for i, target in enumerate(targets):
            y[(i, *map(slice, target.shape))] = target
        return mlcore.Dataset(x, y, **self.ragged)

    def descent(self) -> Differences:
        """One step of a fit, which takes other paths through the library than the loop above."""
        targets = self.targets()
        model, rows = self.model.clone(), self.dataset(targets)
        total = sum(map(self.row_loss, self.outputs, targets)) / len(targets)
        after = model.partial_fit(rows).tensors()
        yield "loss", difference(model.report["history"]["loss"][-1], total.item())
        steps = {name: (tensor - after[name]) / RATE for name, tensor in self.trained().items()}
        yield "step", self.compare_gradients(steps, total)

    def differences(self) -> Differences:
        for comparison in (self.predictions, self.own_loop, self.descent):
            try:
                yield from comparison()
            except mlcore.Error as error:
                yield f"{comparison.__name__} ({error})", math.nan


def draw(family: str, seed: int, precision: str, path: Path) -> Trial:
    """Again and again, until PyTorch finds that every window fits its input."""
    dice = random.Random(f"{family} {seed}")
    torch.manual_seed(seed)
    while True:
        try:
            return Trial(FAMILIES[family](Network(dice)), precision, path)
        except RuntimeError as error:
            if not re.search("too small|greater than actual input|Invalid computed", str(error)):
                raise


def check(family: str, seeds: range, precision: str, path: Path) -> bool:
    torch.set_default_dtype(getattr(torch, precision))
    worst, left_out = defaultdict[str, float](float), 0
    for seed in seeds:
        trial = draw(family, seed, precision, path)
        left_out += trial.is_sensitive
        for name, value in () if trial.is_sensitive else trial.differences():
            worst[name] = np.maximum(worst[name], value)
            if not value <= TOLERANCES[precision]:
                print(f"  seed {seed}: {name} differs by {value:.1e}: {trial.network}")
    cells = "".join(f"{worst[name]:>12.1e}" if name in worst else f"{'':>12}" for name in CHECKS)
    print(f"{family:<14}{precision}{cells}{left_out:>12}", flush=True)
    return all(value <= TOLERANCES[precision] for value in worst.values())


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/peers/run imports", description=__doc__)
    parser.add_argument(
        "families",
        nargs="*",
        metavar="FAMILY",
        help=f"a regular expression for {', '.join(FAMILIES)} (all)",
    )
    parser.add_argument("--networks", type=int, default=20, help="of each family (20)")
    parser.add_argument("--seed", type=int, default=0, help="that of the first (0)")
    options = parser.parse_args()
    families = [name for name in FAMILIES if re.fullmatch("|".join(options.families) or ".*", name)]
    if not families or options.networks < 1:
        parser.error(f"expected at least one network of some of: {' '.join(FAMILIES)}")
    seeds = range(options.seed, options.seed + options.networks)
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "Using padding='same' with even kernel")
    print(" " * 21 + "".join(f"{name:>12}" for name in (*CHECKS, "left out")))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "state.safetensors")
        passed = [
            check(one, seeds, precision, path) for one in families for precision in TOLERANCES
        ]
    print(f"{passed.count(False)} of {len(passed)} lines exceed {TOLERANCES}")
    return not all(passed)


if __name__ == "__main__":
    sys.exit(main())
