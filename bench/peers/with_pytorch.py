"""A network in PyTorch: fused optimizers, and batches indexed from memory with no DataLoader."""

from typing import Any

import torch
from torch.nn.functional import cross_entropy, linear, relu

from twin_timing import Trainer, build_name
from workload import Job, Solver, Workload

OPTIMIZERS: dict[str, Any] = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}


def mean_loss(layers: list[tuple[Any, Any]], x: Any, y: Any) -> Any:
    for weights, bias in layers[:-1]:
        x = relu(linear(x, weights, bias), inplace=True)
    return cross_entropy(linear(x, *layers[-1]), y)


def network(work: Workload) -> Solver:
    torch.set_flush_denormal(True)  # subnormal moments slow Adam down
    x, y = torch.from_numpy(work.x), torch.from_numpy(work.y).long()

    def fit() -> list[tuple[Any, Any]]:
        torch.manual_seed(0)
        layers = [
            (torch.from_numpy(weights).T.contiguous(), torch.from_numpy(bias))
            for weights, bias in work.first_parameters()
        ]
        parameters = [tensor.requires_grad_() for layer in layers for tensor in layer]
        optimizer = OPTIMIZERS[work.optimizer](parameters, lr=work.learning_rate, fused=True)
        for _ in range(work.epochs):
            for batch in torch.randperm(len(x)).split(work.batch_size):
                optimizer.zero_grad()
                mean_loss(layers, x.index_select(0, batch), y.index_select(0, batch)).backward()
                optimizer.step()
        return layers

    def loss(layers: list[tuple[Any, Any]]) -> float:
        with torch.no_grad():
            return float(mean_loss(layers, x, y))

    return Solver(build_name(), fit, loss)


def twin_network(work: Workload) -> Solver:
    """For images and sequences, which are trained by Adam for one epoch."""
    trainer = Trainer.fastest(Job(work.network(), work.x, work.y, None, work.batch_size))
    return Solver(f"{build_name()}, {trainer.style.name}", trainer.fit, trainer.loss)
