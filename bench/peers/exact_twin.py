"""A twin that also does what PyTorch has no option for: each ragged row runs alone, a window is
padded as mlcore's words say, and backpropagation through time is cut."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from twin import RECURRENT, Twin


def pad_window(x: Any, word: str, spans: list[int], strides: list[int], value: float) -> Any:
    """For one output at each stride. Same puts the odd position last, and causal puts all first."""
    sides: list[int] = []
    for inputs, span, stride in zip(x.shape[2:], spans, strides):
        total = max((inputs - 1) // stride * stride + span - inputs, 0)
        sides[:0] = (span - 1, 0) if word == "causal" else (total // 2, total - total // 2)
    return functional.pad(x, sides, value=value)


def run_in_pieces(module: Any, suffix: str, x: Any, steps: int) -> Any:
    """One direction of one level of a module. No gradient passes from piece to piece."""
    one = RECURRENT[type(module).__name__.lower()](
        x.shape[2],
        module.hidden_size,
        bias=module.bias,
        batch_first=True,
        **({"nonlinearity": module.nonlinearity} if isinstance(module, nn.RNN) else {}),
    )
    weights = {name: getattr(module, name[:-1] + suffix) for name, _ in one.named_parameters()}
    is_reverse, state, outputs = "reverse" in suffix, None, []
    pieces = x.split(steps, 1)
    for piece in [piece.flip(1) for piece in pieces[::-1]] if is_reverse else pieces:
        output, last = torch.func.functional_call(one, weights, (piece, state))
        state = tuple(part.detach() for part in last) if isinstance(last, tuple) else last.detach()
        outputs.append(output)
    return torch.cat(outputs, 1).flip(1) if is_reverse else torch.cat(outputs, 1)


class ExactTwin(Twin):
    def rows(self, x: Any, lengths: Any) -> list[Any]:
        """Each row's output, without padding."""
        if lengths is None:
            return list(self(x))
        rows = [row[None, :length] for row, length in zip(x, lengths)]
        for stage in self.stages:
            if isinstance(stage, nn.BatchNorm1d):
                axis = 2 if rows[0].ndim == 3 else 0
                sizes = [row.shape[axis] for row in rows]
                rows = [row.clone() for row in stage(torch.cat(rows, axis)).split(sizes, axis)]
            else:
                rows = [stage(row) for row in rows]
        return [row[0] for row in rows]

    def _each_axis(self, value: Any) -> list[int]:
        return list(value) if isinstance(value, tuple) else [value] * (self._sample.ndim - 2)

    def _conv(self, kind: str, filters: int, size: Any, **options: Any) -> None:
        word, strides = options.get("padding"), self._each_axis(options.get("stride", 1))
        if word == "causal" or word == "same" and max(strides) > 1:
            dilations = self._each_axis(options.get("dilation", 1))
            spans = [(n - 1) * d + 1 for n, d in zip(self._each_axis(size), dilations)]
            self._turn(True)
            self._add(lambda x: pad_window(x, str(word), spans, strides, 0))
            del options["padding"]
        super()._conv(kind, filters, size, **options)

    def _pool(self, kind: str, size: Any = 2, **options: Any) -> None:
        counts_padding = options.pop("count_padding", False)
        if options.get("padding") != "same":
            more = {"count_include_pad": counts_padding} if kind == "average_pool" else {}
            super()._pool(kind, size, **options, **more)
            return
        self._turn(True)
        sizes, strides = self._each_axis(size), self._each_axis(options.get("stride", size))

        def padded(name: str, value: float) -> Callable[[Any], Any]:
            pool = getattr(functional, f"{name}_pool{len(sizes)}d")
            return lambda x: pool(pad_window(x, "same", sizes, strides, value), sizes, strides)

        mean = padded("avg", 0)
        if kind == "max_pool":
            self._add(padded("max", -torch.inf))
        else:
            self._add(mean if counts_padding else lambda x: mean(x) / mean(torch.ones_like(x)))

    def _flatten(self, kind: str) -> None:
        if self._sample.ndim == 3:
            height, width = self._sample.shape[1:]
            self._add(lambda x: functional.pad(x, (0, width - x.shape[2], 0, height - x.shape[1])))
        super()._flatten(kind)

    def _recurrent(self, kind: str, units: int, output: str = "last", **options: Any) -> None:
        steps = options.pop("truncate", 0)
        super()._recurrent(kind, units, output, **options)
        module = self.modules[-1]

        def truncated(x: Any) -> Any:
            for level in range(module.num_layers):
                suffixes = [f"{level}", f"{level}_reverse"][: 1 + module.bidirectional]
                x = torch.cat([run_in_pieces(module, end, x, steps) for end in suffixes], 2)
            return x if output == "all" else torch.cat((x[:, -1, :units], x[:, 0, units:]), 1)

        if steps:
            self.stages[-1] = truncated
