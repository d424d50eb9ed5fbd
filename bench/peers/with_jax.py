"""A network in JAX, with the whole epoch as one compiled scan."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from workload import Solver, Workload

# Adam's constants, as PyTorch and mlcore have them.
BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


def mean_loss(layers: Any, x: Any, y: Any) -> Any:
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


def first_state(work: Workload) -> Any:
    layers = work.first_parameters()
    if work.optimizer == "sgd":
        return jax.device_put((layers,))
    mean, square = (jax.tree.map(np.zeros_like, layers) for _ in range(2))
    return jax.device_put((layers, mean, square, np.float32(0)))


def network(work: Workload, copies: bool = False) -> Solver:
    """Gathers each batch as it is needed or, with `copies`, the whole shuffled epoch first."""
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

    compiled_epoch = jax.jit(epoch, donate_argnums=0)

    def fit() -> Any:
        # NumPy shuffles, since JAX would sort to do so.
        state, random = first_state(work), np.random.default_rng(0)
        for _ in range(work.epochs):
            state = compiled_epoch(state, *rows, random.permutation(len(work.x)).astype(np.int32))
        return jax.block_until_ready(state[0])

    name = f"JAX {jax.__version__}, {'shuffled copy' if copies else 'gathered batches'}"
    return Solver(name, fit, lambda layers: float(mean_loss(layers, *rows)))


def network_on_copy(work: Workload) -> Solver:
    return network(work, copies=True)
