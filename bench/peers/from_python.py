"""What the Python package costs: its predictions beside ONNX Runtime's, its fits beside C's."""

import ctypes
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

import mlcore
from compare import THREADS, Score
from workload import Workload

# As in ../prediction.c and with_onnxruntime.c.
CYCLED_ROWS, SLICE_ROWS, STINT_SECONDS, SETTLING_SECONDS = 1024, 1000, 0.02, 0.005
NUMPY_SETTLING_SECONDS = 0.25  # its OpenBLAS's threads spin for so long after a product

# The share of labels that may differ from float64's, through near ties.
TOLERANCE = 1e-3

Layers = list[tuple[Any, Any]]  # weights [inputs, outputs] and bias


def options_of(work: Workload) -> dict[str, Any]:
    names = ("optimizer", "learning_rate", "batch_size", "epochs")
    descent = {"loss": "cross_entropy"} | {name: getattr(work, name) for name in names}
    return (descent if work.layers else {}) | {"threads": THREADS}


def fit(work: Workload) -> mlcore.Model:
    model = mlcore.Model("network" if work.layers else "linear", **options_of(work))
    for units in work.layers[1:-1]:
        model.add("dense", units=units, activation="relu")
    if work.layers:
        model.add("dense", units=work.layers[-1])
    return model.fit(work.x, work.y)


def layers_of(model: mlcore.Model) -> Layers:
    tensors, names = model.tensors(), [step["name"] for step in model.description["steps"]]
    return [(tensors[f"{name}.weights"], tensors[f"{name}.bias"]) for name in names]


def exact_labels(layers: Layers, x: Any) -> Any:
    for weights, bias in layers:
        sums = x @ weights.astype(float) + bias
        x = np.maximum(sums, 0)
    return sums.argmax(axis=1)


def onnx_of(layers: Layers, batch: int) -> Any:
    """The bytes of a graph from "x0" to "scores"."""
    nodes, constants = [], []
    for i, tensors in enumerate(layers):
        names, is_last = [f"weights{i}", f"bias{i}"], i + 1 == len(layers)
        constants += list(map(numpy_helper.from_array, tensors, names))
        nodes.append(
            helper.make_node("Gemm", [f"x{i}", *names], ["scores" if is_last else f"z{i}"])
        )
        if not is_last:
            nodes.append(helper.make_node("Relu", [f"z{i}"], [f"x{i + 1}"]))
    x = helper.make_tensor_value_info("x0", TensorProto.FLOAT, [batch, len(layers[0][0])])
    scores = helper.make_tensor_value_info("scores", TensorProto.FLOAT, [batch, len(layers[-1][1])])
    graph = helper.make_graph(nodes, "network", [x], [scores], constants)
    return helper.make_model_gen_version(
        graph, opset_imports=[helper.make_opsetid("", 21)]
    ).SerializeToString()


def stint(one_pass: Callable[[], list[Any]]) -> tuple[float, Any]:
    """The seconds of a pass, after one to warm up, and its answers."""
    one_pass()
    passes, started = 0, time.perf_counter()
    while (seconds := time.perf_counter() - started) < STINT_SECONDS:
        answers = one_pass()
        passes += 1
    return seconds / passes, np.concatenate(answers)


def mlcore_turn(model: mlcore.Model, batches: list[Any]) -> tuple[float, Any]:
    return stint(lambda: [model.predict(x) for x in batches])


def onnxruntime_turn(layers: Layers, batches: list[Any], threads: int) -> tuple[float, Any]:
    """The session's spinning threads end with the turn. Choosing the labels is off its clock."""
    options, wanted = onnxruntime.SessionOptions(), ["scores"]
    options.intra_op_num_threads = threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = onnxruntime.InferenceSession(onnx_of(layers, len(batches[0])), options)
    seconds, scores = stint(lambda: [session.run(wanted, {"x0": x})[0] for x in batches])
    return seconds, scores.argmax(axis=1)


def race_predictions(model: mlcore.Model, rows: Any, batch: int, rounds: int) -> list[Score]:
    """Each contestant's seconds for a batch, and as its loss the share of wrong labels."""
    calls = max(1, min(CYCLED_ROWS, len(rows)) // batch)
    x, layers = rows[: calls * batch], layers_of(model)
    batches, exact = np.split(x, calls), exact_labels(layers, x)
    turns = {
        "mlcore": partial(mlcore_turn, model, batches),
        "ONNX Runtime, one thread": partial(onnxruntime_turn, layers, batches, 1),
        "ONNX Runtime": partial(onnxruntime_turn, layers, batches, THREADS),
    }
    if batch > SLICE_ROWS and batch % SLICE_ROWS == 0:
        slices = np.split(x, batch // SLICE_ROWS)
        turns["ONNX Runtime, in slices"] = partial(onnxruntime_turn, layers, slices, THREADS)
    time.sleep(NUMPY_SETTLING_SECONDS)
    scores = [Score(name) for name in turns]
    for score in scores * rounds:
        time.sleep(SETTLING_SECONDS)
        seconds, labels = turns[score.name]()
        score.seconds.append(seconds / calls)
        score.loss = float(np.mean(labels != exact))
        if score.loss > TOLERANCE:
            raise SystemExit(f"{score.name} gets {score.loss:.1%} of the labels wrong")
    return scores


def race_fits(work: Workload, module: Path, pairs: int) -> tuple[Score, Score]:
    """From C and from Python. Each side goes first in half of the pairs."""
    timed_fit = ctypes.CDLL(str(module)).timed_fit
    timed_fit.restype = ctypes.c_double
    arguments = (
        "-".join(map(str, work.layers)).encode(),
        " ".join(f"{key}={value}" for key, value in options_of(work).items()).encode(),
        work.x.ctypes,
        work.y.ctypes,
        *map(ctypes.c_int64, work.x.shape),
    )
    loss = ctypes.c_double()
    timed_fit(*arguments, ctypes.byref(loss))
    in_c = Score("C", loss.value)
    in_python = Score("Python", fit(work).score(work.x, work.y, metric="loss"))
    if in_python.loss != in_c.loss:
        raise SystemExit(f"the loss is {in_python.loss} from Python, but {in_c.loss} from C")
    for turn in range(2 * pairs):
        if turn % 4 in (0, 3):
            in_c.seconds.append(timed_fit(*arguments, None))
        else:
            started = time.perf_counter()
            models = [fit(work)]
            in_python.seconds.append(time.perf_counter() - started)
            models.clear()  # off the clock, as in C
    return in_c, in_python
