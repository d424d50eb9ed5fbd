"""Imports random PyTorch networks, and compares the predictions with PyTorch's own."""

import argparse
import pathlib
import random
import sys
import tempfile

import mlcore
import numpy as np
import torch
from safetensors.torch import save_file
from torch import nn

TOLERANCE = 1e-5
ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "sigmoid": nn.Sigmoid, "identity": nn.Identity}


def random_pair(dice: random.Random, inputs: int) -> tuple[nn.Sequential, mlcore.Model]:
    """One architecture, described to both sides."""
    theirs, ours, width = nn.Sequential(), mlcore.Model("network"), inputs
    for _ in range(dice.randint(1, 6)):
        units, bias = dice.randint(1, 300), dice.random() < 0.8
        activation = dice.choice(list(ACTIVATIONS))
        theirs.append(nn.Linear(width, units, bias))
        if dice.random() < 0.5:
            theirs.append(nn.BatchNorm1d(units))
            ours.add("dense", units=units, bias=bias).add("batch_norm", activation=activation)
        else:
            ours.add("dense", units=units, bias=bias, activation=activation)
        theirs.append(ACTIVATIONS[activation]())
        if dice.random() < 0.3:
            theirs.append(nn.Dropout(0.2))
            ours.add("dropout", rate=0.2)
        width = units
    return theirs, ours.build(inputs)


def difference(seed: int, path: pathlib.Path) -> float:
    """The largest, after PyTorch has trained a little so that no tensor is at its start."""
    dice = random.Random(seed)
    torch.manual_seed(seed)
    inputs = dice.randint(1, 800)
    theirs, ours = random_pair(dice, inputs)
    x = torch.randn(64, inputs)
    optimizer = torch.optim.Adam(theirs.parameters())
    for _ in range(20):
        optimizer.zero_grad()
        (theirs(x) - x[:, :1]).square().mean().backward()
        optimizer.step()
    save_file(theirs.state_dict(), path)
    ours.import_pytorch(path)
    wanted = theirs.eval()(x).detach().numpy()
    answers = [ours.predict(x.numpy()), np.stack([ours.predict(row[None]) for row in x.numpy()])]
    return max(float(np.abs(one.reshape(wanted.shape) - wanted).max()) for one in answers)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", type=int, default=100)
    count = parser.parse_args().networks
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, "state.safetensors")
        worst = np.max([difference(seed, path) for seed in range(count)])
    print(f"{count} networks; largest difference {worst:.1e}; allowed {TOLERANCE:.0e}")
    return not worst <= TOLERANCE


if __name__ == "__main__":
    sys.exit(main())
