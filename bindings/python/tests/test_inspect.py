"""Looking inside a model."""

import numpy as np
import pytest

import mlcore

random = np.random.default_rng(0)


def test_a_summary_is_a_dict_that_shows_as_a_table():
    model = mlcore.Model("network").add("standardize").add("dense", units=300).build(4)
    assert model.summary()["steps"][1]["shape"] == [300]
    assert str(model.summary()).splitlines() == [
        "name          type         shape  parameters  fixed",
        "input                      [4]",
        "standardize1  standardize  [4]                    8",
        "dense1        dense        [300]       1,500",
        "total                                  1,500",
    ]


def test_activations_and_gradients_follow_the_lengths():
    model = mlcore.Model("network", precision="float64").add("conv1d", filters=3, size=1)
    model.add("global_max_pool").build((4, 2))
    x, lengths, w = (
        random.normal(size=(2, 4, 2)),
        np.array([4, 1]),
        model.tensors()["conv1d1.weights"][0],
    )
    counts = (np.arange(4) < lengths[:, None])[..., None]
    np.testing.assert_allclose(model.activations(x, "conv1d1", lengths=lengths), x @ w * counts)
    gradient = model.input_gradient(x, layer="conv1d1", unit=2, lengths=lengths)
    np.testing.assert_allclose(gradient, counts * w[:, 2] / lengths[:, None, None])


def test_maximize_takes_examples_bounds_and_a_start():
    x = random.normal(size=(20, 3))
    model = mlcore.Model("linear").fit(x, x @ [2, -3, 0.01] + 1)
    best, score = model.maximize(x, l1=1)
    assert best.tolist() == [x[:, 0].max(), x[:, 1].min(), 0]
    assert score == pytest.approx(model.predict([best])[0])
    start = np.zeros(3)
    assert model.maximize(lower=-1, upper=np.float32(2), start=start)[0].tolist() == [2, -1, 2]
    assert not start.any()
    with pytest.raises(mlcore.Error, match="unit='cat'"):
        model.maximize(x, unit="cat")
    with pytest.raises(mlcore.Error, match="no layer hidden; expected one of: linear"):
        model.activations(x, "hidden")


def test_maximize_refuses_a_start_with_its_channels_first():
    model = mlcore.Model("network").add("conv2d", filters=2).build((5, 5, 3))
    with pytest.raises(mlcore.Error, match="length 3 along axis 1, but the model takes 5"):
        model.maximize(lower=0, upper=1, start=np.zeros((3, 5, 5)))
