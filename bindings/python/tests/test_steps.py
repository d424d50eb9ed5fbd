"""Targets and predictions for each step."""

import pickle

import numpy as np
import pytest

from mlcore import Dataset, Error, Model

RANDOM = np.random.default_rng(1)
X = RANDOM.normal(size=(60, 6, 3))
LENGTHS = RANDOM.integers(1, 7, 60)
REAL = np.arange(6) < LENGTHS[:, None]
TAGS = np.where(REAL, np.array(["a", "b", "c"], object)[X.argmax(axis=2)], None)


def by_step(**options):
    return Model("network", learning_rate=0.1, **options).add("max_pool", size=1).add("dense")


def test_text_labels_for_each_step():
    model = pickle.loads(pickle.dumps(by_step(epochs=80).fit(X, TAGS, lengths=LENGTHS)))
    assert model.classes.tolist() == ["a", "b", "c"]
    tags = model.predict(X, lengths=LENGTHS)
    assert model.score(X, TAGS, lengths=LENGTHS) == np.mean((tags == TAGS)[REAL]) > 0.9
    assert np.array_equal(model.predict(X)[REAL], tags[REAL])
    assert model.predict(X[:1]).shape == (1, 6)

    chances = model.predict_proba(X, lengths=LENGTHS)
    np.testing.assert_allclose(chances.sum(axis=2), REAL, atol=1e-6)
    surprise = -np.log(np.take_along_axis(chances, X.argmax(axis=2)[..., None], 2)[..., 0] + ~REAL)
    losses = model.row_losses(X, TAGS, lengths=LENGTHS)
    np.testing.assert_allclose(losses, surprise.sum(axis=1) / LENGTHS, atol=1e-5)
    assert model.forward(X).shape == model.predict_scores(X).shape == (60, 6, 3)


@pytest.mark.parametrize("y", [X[..., 0], X[..., :2], (X[..., 0] > 0).astype(int)])
def test_predictions_have_the_shape_of_y(y):
    model = by_step(epochs=1).fit(X, y)
    assert model.predict(X).shape == model.predict(Dataset(X)).shape == y.shape
    assert model.predict(X[:, :4]).shape == y[:, :4].shape


def test_the_own_loop_works_in_the_units_of_the_targets():
    model = Model("network", epochs=1, precision="float64").add("standardize")
    model.add("gru", units=4, output="all").add("dense")
    model.fit(X, X[..., :2] * [100, 1] + 50, lengths=LENGTHS)
    output = model.forward(X, lengths=LENGTHS)
    np.testing.assert_allclose(output, model.predict(X, lengths=LENGTHS))
    slopes = model.backward(np.ones_like(output), input_gradient=True)
    rise = model.predict(X + 1e-6, lengths=LENGTHS) - model.predict(X - 1e-6, lengths=LENGTHS)
    np.testing.assert_allclose(slopes.sum(), rise.sum() / 2e-6, rtol=1e-6)


def test_a_flat_model_refuses_text_for_each_step():
    with pytest.raises(Error, match="named classes must be one column"):
        Model("network").add("dense").fit(X, np.where(REAL, TAGS, "a"))
