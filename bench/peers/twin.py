"""A network of mlcore's layers, made of the modules that a user of PyTorch would choose."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from workload import Layer

RECURRENT = {"rnn": nn.RNN, "lstm": nn.LSTM, "gru": nn.GRU}
ACTIVATIONS = {"relu": torch.relu_, "tanh": torch.tanh, "sigmoid": torch.sigmoid}

Stage = Callable[[Any], Any]


@dataclass(frozen=True)
class Style:
    """One of the ways to run a network, of which any may be the fastest."""

    name: str = "plain"
    channels_last: bool = False  # in memory, and so in what is flattened
    packs: bool = False  # ragged rows; otherwise a reverse direction runs over the padding too


class Twin:
    """Takes and gives arrays in mlcore's layouts. `modules` holds its weights.

    Each layer is made for a sample of its input, which is passed on as the stages are added.
    Only recurrent layers heed lengths.
    """

    def __init__(self, layers: list[Layer], sample: Any, style: Style = Style()) -> None:
        self.modules, self.style = nn.ModuleList(), style
        self.stages: list[Stage] = []
        self.lengths: Any = None
        self._sample, self._is_turned = sample[:2], False
        for kind, options in stacked(layers):
            options = dict(options)
            activation = None if kind in RECURRENT else options.pop("activation", None)
            family = next((word for word in ("conv", "pool") if word in kind), kind)
            getattr(self, "_recurrent" if kind in RECURRENT else f"_{family}")(kind, **options)
            if activation:
                self._add(ACTIVATIONS[activation])
        self._turn(False)
        self.modules.train()

    def __call__(self, x: Any, lengths: Any = None) -> Any:
        self.lengths = lengths
        for stage in self.stages:
            x = stage(x)
        return x

    def _add(self, stage: Stage) -> None:
        self.stages.append(stage)
        with torch.no_grad():
            self._sample = stage(self._sample)

    def _own(self, module: Any) -> Any:
        self.modules.append(module.eval())
        return module

    def _turn(self, channels_first: bool) -> None:
        """Convolutions and pools want the channels before the grid, and the others after it."""
        if self._sample.ndim > 2 and channels_first != self._is_turned:
            if not channels_first:
                self._add(lambda x: x.movedim(1, -1))
            elif self.style.channels_last:
                self._add(lambda x: x.movedim(-1, 1))
            else:
                self._add(lambda x: x.movedim(-1, 1).contiguous())
        self._is_turned = channels_first

    def _conv(self, kind: str, filters: int, size: Any, **options: Any) -> None:
        self._turn(True)
        if options.get("padding") == "same" and self.style.channels_last and kind == "conv1d":
            options["padding"] = size // 2
        conv = nn.Conv1d if kind == "conv1d" else nn.Conv2d
        module = self._own(conv(self._sample.shape[1], filters, size, **options))
        if not self.style.channels_last:
            self._add(module)
        elif kind == "conv2d":
            self._add(module.to(memory_format=torch.channels_last))
        else:  # only an image can be channels-last
            rest = (1, *module.stride), (0, *module.padding), (1, *module.dilation)
            self._add(
                lambda x: functional.conv2d(
                    x.unsqueeze(2), module.weight.unsqueeze(2), module.bias, *rest
                ).squeeze(2)
            )

    def _pool(self, kind: str, size: Any = 2, **options: Any) -> None:
        self._turn(True)
        rank = self._sample.ndim - 2
        axes = tuple(range(2, 2 + rank))
        if kind == "global_max_pool":
            self._add(lambda x: x.flatten(2).max(2).values)
        elif kind == "global_average_pool":
            self._add(lambda x: x.mean(axes))
        elif kind == "average_pool":
            self._add((nn.AvgPool1d, nn.AvgPool2d)[rank - 1](size, **options))
        elif rank == 1 and self.style.channels_last:
            pool = nn.MaxPool2d((1, size))
            self._add(lambda x: pool(x.unsqueeze(2)).squeeze(2))
        else:
            self._add((nn.MaxPool1d, nn.MaxPool2d)[rank - 1](size, **options))

    def _batch_norm(self, _: str) -> None:
        self._turn(True)
        norm = nn.BatchNorm2d if self._sample.ndim == 4 else nn.BatchNorm1d
        self._add(self._own(norm(self._sample.shape[1])))

    def _flatten(self, _: str) -> None:
        if self.style.channels_last:
            self._turn(False)
        self._add(nn.Flatten())

    def _dense(self, _: str, units: int, bias: bool = True) -> None:
        if self._sample.ndim == 4:
            self._flatten("flatten")
        self._turn(False)
        self._add(self._own(nn.Linear(self._sample.shape[-1], units, bias)))

    def _embedding(self, _: str, tokens: int, size: int) -> None:
        self._add(self._own(nn.Embedding(tokens, size)))

    def _recurrent(self, kind: str, units: int, output: str = "last", **options: Any) -> None:
        self._turn(False)
        if "activation" in options:
            options["nonlinearity"] = options.pop("activation")
        module = RECURRENT[kind](self._sample.shape[2], units, batch_first=True, **options)
        self._add(Recurrence(self, self._own(module), output == "all"))


@dataclass(frozen=True)
class Recurrence:
    twin: Twin
    module: Any
    gives_all: bool

    def __call__(self, x: Any) -> Any:
        lengths, units = self.twin.lengths, self.module.hidden_size
        packs = lengths is not None and self.twin.style.packs
        if packs:
            x = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        steps, last = self.module(x)
        if self.gives_all:
            return pad_packed_sequence(steps, batch_first=True)[0] if packs else steps
        last = last[0] if isinstance(last, tuple) else last
        ahead = last[-1 - self.module.bidirectional]
        if lengths is not None and not packs:
            ahead = steps[torch.arange(len(steps)), lengths - 1, :units]
        return torch.cat((ahead, last[-1]), 1) if self.module.bidirectional else ahead


def stacked(layers: list[Layer]) -> list[Layer]:
    """Makes one module of recurrent layers that differ only in what they give."""
    result: list[Layer] = []
    for kind, options in layers:
        below = dict(result[-1][1]) if result and result[-1][0] == kind in RECURRENT else {}
        depth = below.pop("num_layers", 1)
        if below == options | {"output": "all"}:
            result[-1] = kind, options | {"num_layers": depth + 1}
        else:
            result.append((kind, options))
    return result
