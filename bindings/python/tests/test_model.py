"""A model's verbs, against closed forms."""

import copy
import pickle

import numpy as np
import pytest

import mlcore
from mlcore import Dataset, Error, Model, Status, Stream

RANDOM = np.random.default_rng(1)
X = RANDOM.normal(size=(200, 3))
Y = X @ [1, -2, 3] + 4 + RANDOM.normal(size=200)
LABELS = np.argmax(X, axis=1)
DESIGN = np.column_stack([X, np.ones(200)])


def network(**options):
    model = Model("network", **options).add("standardize").add("dense", units=8, activation="relu")
    return model.add("dropout", rate=0.1).add("dense")


def same(first, second):
    a, b = first.tensors(), second.tensors()
    return a.keys() == b.keys() and all(np.array_equal(a[name], b[name]) for name in a)


def test_weighted_least_squares():
    roots = np.sqrt(np.arange(200) % 3)
    weights, intercepts = Model("linear").fit(X, Y, roots**2).coefficients()
    expected = np.linalg.lstsq(DESIGN * roots[:, None], Y * roots, rcond=None)[0]
    assert np.allclose(np.append(weights, intercepts), expected)


def test_uncertainty():
    model = Model("linear").fit(X, Y)
    misses = Y - model.predict(X)
    variances = np.diag(np.linalg.inv(DESIGN.T @ DESIGN)) * (misses @ misses) / 196
    assert np.allclose(np.append(*model.standard_errors()), np.sqrt(variances))
    assert np.allclose(model.row_losses(X, Y), misses**2 / 2)
    lower, upper = model.calibrate(X, Y).predict_interval(X, 0.8)
    assert np.mean((lower <= Y) & (Y <= upper)) == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize(
    "kind, y, shapes",
    [
        ("linear", Y, [(), None, ()]),
        ("linear", X[:, :2], [(2,), None, (2,)]),
        ("logistic", LABELS, [(), (3,), (3,)]),
        ("logistic", LABELS > 0, [(), (2,), ()]),
        ("logistic", X > 0, [(3,), (3,), (3,)]),
        ("gaussian", LABELS, [(), (3,), (3,)]),
        ("kmeans", None, [(), None, (8,)]),
    ],
)
def test_one_row_many_rows_and_a_dataset_agree(kind, y, shapes):
    model = Model(kind).fit(X, y)
    for verb, shape in zip([model.predict, model.predict_proba, model.predict_scores], shapes):
        if shape is not None:
            singles = np.concatenate([verb(X[i : i + 1]) for i in range(5)])  # noqa: E203
            assert singles.shape == (5, *shape)
            assert np.allclose(singles, verb(X[:5])) and np.allclose(singles, verb(Dataset(X[:5])))


def test_predictions_follow_each_change_but_a_predictor_does_not():
    model, row = Model("linear", optimizer="sgd").build(3), np.ones((1, 3))
    predictor = mlcore.Predictor(model)
    assert model.predict(row) == 0
    assert model.set_tensor("weights", [1, 2, 3]).set_tensor("intercept", 1).predict(row) == 7
    assert model.partial_fit(X, Y).predict(row) != 7
    with pytest.raises(Error, match="row 0"):
        model.predict(row * np.nan)
    del model
    assert predictor.predict(row) == 0


def test_a_model_without_weights_says_so():
    model = network()
    assert model.classes is None and model.tensors() == {} and model.report["stop"] == "none"
    for verb in model.predict, model.transform, model.forward, model.score:
        with pytest.raises(Error) as caught:
            verb(X)
        assert caught.value.status == Status.STATE


def test_the_callback_sees_the_fit_and_can_cancel_it(capsys):
    model, seen = network(), []

    def callback(progress):
        seen.append((progress.loss, progress.validation_loss, model.score(X, Y, metric="loss")))
        assert np.allclose(model.predict(X), model.clone().predict(X), atol=1e-5)
        with pytest.raises(Error, match="own callback"):
            model.fit(X, Y)
        return progress.epoch == 3

    report = model.fit(X, Y, validation=(X, Y), callback=callback, progress=True).report
    losses, validated, scored = zip(*seen)
    assert report["stop"] == "cancelled" and report["history"]["loss"].tolist() == list(losses)
    assert np.allclose(validated, scored)
    assert "epoch 3/" in capsys.readouterr().err


@pytest.mark.parametrize("answer, epochs", [(True, 1), (np.float32(1) < 2, 1), (17, 3), ("x", 3)])
def test_only_true_cancels(answer, epochs):
    assert network().set(epochs=3).fit(X, Y, callback=lambda _: answer).report["epochs"] == epochs


def test_exceptions_get_out_of_callbacks_and_streams():
    def chunks():
        yield X, Y
        raise KeyError

    model = network()
    with pytest.raises(ZeroDivisionError):
        model.fit(X, Y, callback=lambda _: 1 / 0)
    with pytest.raises(KeyError):
        model.fit(Stream(chunks))
    with pytest.raises(Error, match="own callback"):
        model.score(Stream(lambda: [model.fit(X, Y)]), metric="loss")
    with pytest.raises(Error, match="read many times"):
        Stream(chunks())
    assert np.isfinite(model.predict(X)).all()


def test_a_stream_fits_like_its_rows():
    stream = Stream(lambda: ((X[i::4].tolist(), Y[i::4].tolist()) for i in range(4)))
    model = Model("linear").fit(stream, validation=stream)
    assert np.allclose(model.predict(X), Model("linear").fit(X, Y).predict(X))
    assert model.score(stream, metric="loss") == pytest.approx(model.report["validation_loss"])


def test_windows():
    rows = Dataset.windows(np.arange(10.0), length=3, segments=["a"] * 5 + ["b"] * 5)
    assert rows.rows.tolist() == [0, 1, 5, 6] and rows.targets.tolist() == [3, 4, 8, 9]
    assert np.allclose(Model("linear").fit(rows).predict(rows.subset([3, 0])), [9, 3])
    assert Dataset.windows(X, length=2, span=2).targets.shape == (197, 6)


def test_the_own_loop_gives_the_gradients_of_a_product():
    model = Model("network", optimizer="sgd", learning_rate=0.5, precision="float64")
    weights = model.add("dense", units=2).build(3).tensors()["dense1.weights"]
    output = model.forward(X)
    assert np.allclose(output, X @ weights)
    assert np.allclose(model.backward(output, input_gradient=True), output @ weights.T)
    assert np.allclose(model.gradient("dense1.weights"), X.T @ output)
    model.step()
    assert np.allclose(model.tensors()["dense1.weights"], weights - 0.5 * X.T @ output)


def through_a_file(model, path):
    model.save(path, checkpoint=True)
    return mlcore.load(path)


@pytest.mark.parametrize("fits", [0, 2])
def test_every_copy_goes_on_to_the_same_bits(fits, tmp_path):
    model = network(l2=0.1)
    for _ in range(fits):
        model.partial_fit(X, LABELS).predict(X)
    copies = [model.clone(), copy.copy(model), copy.deepcopy(model)]
    copies += [pickle.loads(pickle.dumps(model)), through_a_file(model, tmp_path / "é")]
    model.partial_fit(X, LABELS)
    for other in copies:
        assert not same(model, other) and same(model, other.partial_fit(X, LABELS))


def test_bad_paths_and_files(tmp_path):
    model = Model("linear").fit(X, Y)
    with pytest.raises(Error, match="NUL"):
        model.save(f"{tmp_path}/a\0b")
    with pytest.raises(Error, match="absent"):
        mlcore.load(tmp_path / "absent")
    with pytest.raises(Error) as caught:
        mlcore.from_bytes(memoryview(model.to_bytes())[:-1])
    assert caught.value.status == Status.FILE and not list(tmp_path.iterdir())


def test_importing_from_pytorch(tmp_path):
    header = b'{"head.weight":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]}}'
    weight = np.arange(6, dtype="<f4").reshape(2, 3)
    path = tmp_path / "state.safetensors"
    path.write_bytes(len(header).to_bytes(8, "little") + header + weight.tobytes())
    model = Model("network").add("dense", units=2, bias=False).build(3)
    model.import_pytorch(path, {"dense1": "head"})
    assert np.allclose(model.predict(X), X @ weight.T, atol=1e-5)
