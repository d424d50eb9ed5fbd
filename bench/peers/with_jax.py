"""A network in JAX, with the whole epoch as one compiled scan, or step by step."""

import math
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from workload import Layer, Solver, Workload, by_hes_rule, parse

# Adam's constants, as PyTorch and mlcore have them.
BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
IMAGE_AXES = ("NHWC", "HWIO", "NHWC")


def convolve(x: Any, weights: Any, bias: Any) -> Any:
    """With same padding, ReLU and pooling by 2, which commute."""
    x = jax.lax.conv_general_dilated(x, weights, (1, 1), "SAME", None, None, IMAGE_AXES)
    rows, height, width, filters = x.shape
    return jax.nn.relu(x.reshape(rows, height // 2, 2, width // 2, 2, filters).max((2, 4)) + bias)


def lstm(x: Any, input_weights: Any, recurrent_weights: Any, bias: Any) -> Any:
    def step(state: Any, inputs: Any) -> tuple[Any, None]:
        i, f, g, o = jnp.split(inputs + state[0] @ recurrent_weights, 4, axis=1)
        cell = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        return (jax.nn.sigmoid(o) * jnp.tanh(cell), cell), None

    zeros = jnp.zeros((len(x), len(recurrent_weights)))
    return jax.lax.scan(step, (zeros, zeros), x.swapaxes(0, 1) @ input_weights + bias)[0][0]


def mean_loss(parameters: Any, x: Any, y: Any) -> Any:
    front, layers = parameters
    for tensors in front:
        x = lstm(x, *tensors) if x.ndim == 3 else convolve(x, *tensors)
    x = x.reshape(len(x), -1)
    for weights, bias in layers[:-1]:
        x = jax.nn.relu(x @ weights + bias)
    weights, bias = layers[-1]
    logits = x @ weights + bias
    return -jnp.sum(jax.nn.log_softmax(logits) * jax.nn.one_hot(y, logits.shape[1])) / len(y)


def sgd(rate: float, state: Any, gradient: Any) -> Any:
    return (jax.tree.map(lambda w, g: w - rate * g, state[0], gradient),)


def adam(rate: float, state: Any, gradient: Any) -> Any:
    layers, mean, square, steps = state
    steps += 1
    mean = jax.tree.map(lambda m, g: BETA1 * m + (1 - BETA1) * g, mean, gradient)
    square = jax.tree.map(lambda v, g: BETA2 * v + (1 - BETA2) * g * g, square, gradient)
    # Both bias corrections are folded into two scalars, to keep them out of the loop over weights.
    root = jnp.sqrt(1 - BETA2**steps)
    size, floor = rate * root / (1 - BETA1**steps), EPSILON * root
    layers = jax.tree.map(
        lambda w, m, v: w - size * m / (jnp.sqrt(v) + floor), layers, mean, square
    )
    return layers, mean, square, steps


def first_front(layers: list[Layer], shape: tuple[int, ...]) -> tuple[list[Any], int]:
    """The tensors of the layers of cnn or lstm, and the number of their outputs."""
    random, tensors = np.random.default_rng(0), list[Any]()
    for kind, options in layers:
        if kind == "conv2d":
            size, filters = options["size"], options["filters"]
            weights = by_hes_rule(random, size, size, shape[2], filters)
            tensors.append((weights, np.zeros(filters, np.float32)))
            shape = (shape[0] // 2, shape[1] // 2, filters)
        elif kind == "lstm":
            units = options["units"]
            both = by_hes_rule(random, shape[1] + units, 4 * units) / 2
            tensors.append((both[:-units], both[-units:], np.zeros(4 * units, np.float32)))
            shape = (units,)
    return tensors, math.prod(shape)


def first_state(work: Workload) -> Any:
    front, inputs = first_front(parse(work.network()), work.x.shape[1:])
    layers = front, replace(work, layers=[inputs, *work.layers[1:]]).first_parameters()
    if work.optimizer == "sgd":
        return jax.device_put((layers,))
    mean, square = (jax.tree.map(np.zeros_like, layers) for _ in range(2))
    return jax.device_put((layers, mean, square, np.float32(0)))


def network(work: Workload, copies: bool = False, scans: bool = True) -> Solver:
    """Gathers each batch as it is needed or, with `copies`, the whole shuffled epoch first.
    Without `scans` each step is a call of its own."""
    update = {"sgd": sgd, "adam": adam}[work.optimizer]
    rows = jax.device_put((work.x, work.y))
    in_whole_batches = len(work.x) // work.batch_size * work.batch_size

    def step(state: Any, x: Any, y: Any) -> tuple[Any, None]:
        return update(work.learning_rate, state, jax.grad(mean_loss)(state[0], x, y)), None

    def epoch(state: Any, x: Any, y: Any, order: Any) -> Any:
        batches = order[:in_whole_batches].reshape(-1, work.batch_size)
        if copies:
            state, _ = jax.lax.scan(lambda s, xy: step(s, *xy), state, (x[batches], y[batches]))
        else:
            state, _ = jax.lax.scan(lambda s, batch: step(s, x[batch], y[batch]), state, batches)
        rest = order[in_whole_batches:]
        return step(state, x[rest], y[rest])[0] if len(rest) else state

    compiled_step = jax.jit(lambda s, x, y, batch: step(s, x[batch], y[batch])[0], donate_argnums=0)

    def epoch_by_steps(state: Any, x: Any, y: Any, order: Any) -> Any:
        for batch in np.split(order, range(work.batch_size, len(order), work.batch_size)):
            state = compiled_step(state, x, y, batch)
        return state

    compiled_epoch = jax.jit(epoch, donate_argnums=0) if scans else epoch_by_steps

    def fit() -> Any:
        # NumPy shuffles, since JAX would sort to do so.
        state, random = first_state(work), np.random.default_rng(0)
        for _ in range(work.epochs):
            state = compiled_epoch(state, *rows, random.permutation(len(work.x)).astype(np.int32))
        return jax.block_until_ready(state[0])

    way = "shuffled copy" if copies else "gathered batches" if scans else "step by step"
    name = f"JAX {jax.__version__}, {way}"
    return Solver(name, fit, lambda layers: float(mean_loss(layers, *rows)))


def network_on_copy(work: Workload) -> Solver:
    return network(work, copies=True)


def network_by_steps(work: Workload) -> Solver:
    return network(work, scans=False)
