"""Small networks of random shapes and options, in families that each stress one kind of layer."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from workload import Layer


@dataclass
class Network:
    """Each method draws and appends some layers."""

    dice: random.Random = field(repr=False)
    shape: tuple[int, ...] = ()
    layers: list[Layer] = field(default_factory=list)
    shortest: int = 0  # the least length of a ragged row, or 0 if rows are whole
    loss: str = "mse"

    def add(self, kind: str, **options: Any) -> "Network":
        self.layers.append((kind, {k: v for k, v in options.items() if v is not None}))
        return self

    def maybe(self, chance: float = 0.5) -> bool:
        return self.dice.random() < chance

    def width(self) -> int:
        return self.dice.randint(2, self.dice.choice((5, 20, 80)))

    def activation(self) -> str | None:
        return self.dice.choice(("relu", "relu", "tanh", "sigmoid", None))

    def extent(self, least: int, most: int) -> Any:
        """Of a window: for an image, often a pair."""
        pair = self.dice.randint(least, most), self.dice.randint(least, most)
        return pair if len(self.shape) == 3 and self.maybe() else pair[0]

    def flat(self) -> "Network":
        self.shape = (self.dice.randint(2, 800),)
        return self

    def image(self) -> "Network":
        channels = self.dice.choice((1, 3, self.width()))
        self.shape = (self.dice.randint(14, 30), self.dice.randint(14, 30), channels)
        return self

    def sequence(self, least: int = 1) -> "Network":
        self.shape = (self.dice.randint(least, 40), self.dice.choice((1, self.width())))
        self.shortest = least if self.maybe() else 0
        return self

    def tokens(self) -> "Network":
        self.shape = self.sequence(14).shape[:1]
        return self.add("embedding", tokens=self.dice.randint(2, 300), size=self.width())

    def dense(self) -> "Network":
        units, bias = self.width(), self.maybe(0.8)
        return self.add("dense", units=units, bias=bias, activation=self.activation())

    def norm(self) -> "Network":
        """With too few inputs, it would all but cancel the gradient of the layer before."""
        if len(self.shape) > 1:
            self.shape = (*self.shape[:-1], max(self.shape[-1], 3))
        return self.add("batch_norm", activation=self.activation())

    def conv(self) -> "Network":
        is_image = len(self.shape) == 3
        paddings = ["valid", "same", self.extent(0, 3), *([] if is_image else ["causal"])]
        return self.add(
            "conv2d" if is_image else "conv1d",
            filters=self.width(),
            size=self.extent(1, 5),
            stride=self.extent(1, 3) if self.maybe(0.4) else None,
            dilation=self.extent(1, 3) if self.maybe(0.3) else None,
            padding=self.dice.choice(paddings),
            bias=self.maybe(0.8),
            activation=self.activation(),
        )

    def pool(self, kind: str) -> "Network":
        if self.maybe(0.4):
            return self.add(kind)
        padding = self.dice.choice((None, "same", 1))
        counts = self.maybe() if padding and kind == "average_pool" else None
        stride = self.extent(1, 3) if self.maybe() else None
        size = self.extent(2, 4)
        return self.add(kind, size=size, stride=stride, padding=padding, count_padding=counts)

    def recurrent(self, kind: str = "", output: str = "", truncates: bool = False) -> "Network":
        """One to three levels, which PyTorch has as one module if they are alike."""
        kind = kind or self.dice.choice(("rnn", "lstm", "gru"))
        options: dict[str, Any] = {}
        for level in reversed(range(self.dice.choice((1, 1, 2, 3)))):
            if not options or self.maybe(0.3):
                options = {
                    "units": self.width(),
                    "bidirectional": self.maybe(),
                    "activation": "relu" if kind == "rnn" and self.maybe() else None,
                    "truncate": self.dice.randint(1, 12) if truncates else None,
                    "bias": False if self.maybe(0.1) else None,  # for PyTorch alone
                }
            last = output or self.dice.choice(("last", "all"))
            self.add(kind, output="all" if level else last, **options)
        return self

    def grid(self) -> "Network":
        return (self.image() if self.maybe() else self.sequence(14)).conv()

    def steps(self) -> "Network":
        if self.maybe(0.3):
            return self.sequence(14).conv()
        return (self.tokens() if self.maybe(0.3) else self.sequence()).recurrent(output="all")

    def head(self, loss: str = "") -> "Network":
        self.loss = loss or self.dice.choice(("mse", "cross_entropy"))
        return self.add("dense", units=self.dice.randint(3, 20))

    def reduce(self) -> "Network":
        return self.add(self.dice.choice(("global_max_pool", "global_average_pool")))


FAMILIES: dict[str, Callable[[Network], Network]] = {
    "dense": lambda n: n.flat().dense().norm().dense().head(),
    "conv2d": lambda n: n.image().conv().conv().head(),
    "conv2d-alone": lambda n: n.image().conv(),
    "conv1d": lambda n: n.sequence(14).conv().conv(),
    "max_pool": lambda n: n.grid().pool("max_pool").conv().add("flatten").head(),
    "average_pool": lambda n: n.grid().pool("average_pool").add("flatten").head(),
    "global-pools": lambda n: n.grid().reduce().head(),
    "batch_norm": lambda n: n.grid().norm().conv().reduce().head(),
    "flatten": lambda n: n.steps().add("flatten").norm().head(),
    "embedding": lambda n: n.tokens().conv().reduce().head(),
    "rnn": lambda n: n.sequence().recurrent("rnn").head(),
    "lstm": lambda n: n.sequence().recurrent("lstm").head(),
    "gru": lambda n: n.sequence().recurrent("gru").head(),
    "truncated": lambda n: n.sequence().recurrent(truncates=True).head(),
    "per-step": lambda n: n.steps().head(),
    "ctc": lambda n: n.steps().head("ctc"),
}
