"""Lengths, other numbers of steps, and stepping."""

import numpy as np
import pytest

from mlcore import Error, Model, Predictor, cross_validate

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(24, 6, 3))
LENGTHS = RANDOM.integers(2, 7, 24)
Y = np.arange(24) % 3


def padded(steps, filler):
    x = np.full((len(X), steps, 3), filler)
    x[:, :6] = np.where(np.arange(6)[:, None] < LENGTHS[:, None, None], X, filler)
    return x


def network(output="last", **options):
    model = Model("network", epochs=2, **options).add("standardize")
    return model.add("gru", units=4, output=output).add("dense")


def test_padding_changes_nothing():
    def results(x):
        model = network().fit(x, Y, lengths=LENGTHS).partial_fit(x, Y, lengths=LENGTHS)
        return (
            model.predict_proba(x, lengths=LENGTHS),
            model.score(x, Y, lengths=LENGTHS),
            model.forward(x, lengths=LENGTHS),
            model.input_gradient(x, lengths=LENGTHS)[:, :6],
            model.activations(x, "gru1", lengths=LENGTHS),
        )

    for got, wanted in zip(results(padded(40, np.nan)), results(padded(6, 0.0))):
        np.testing.assert_allclose(got, wanted, atol=1e-6)
    cross_validate(network(), padded(9, np.nan), Y, lengths=LENGTHS, folds=2)


def test_a_bad_length_names_the_row_and_the_layer():
    with pytest.raises(Error, match="row 0 has length 0, but layer gru1"):
        network().fit(X, Y, lengths=np.arange(24) % 6)


def test_results_follow_the_steps_of_x():
    model = network("all").fit(X, np.arange(24 * 6).reshape(24, 6) % 3)
    longer = np.concatenate([X, X], axis=1)
    for call in model.predict_proba, model.forward, lambda x: model.activations(x, "gru1"):
        assert call(longer).shape[:2] == (24, 12)
        np.testing.assert_allclose(call(longer)[:, :6], call(X), atol=1e-6)
    np.testing.assert_allclose(model.transform(longer)[:, 18:], model.transform(X))


def test_a_predictor_steps_until_it_is_reset():
    model = network("all").fit(X, np.arange(24 * 6).reshape(24, 6) % 3)
    predictor = Predictor(model, stepping=True)
    for row in X[:2]:
        steps = [predictor.predict_proba(step[None]) for step in row[:2]]
        steps.append(predictor.predict_proba(row[None, 2:]))
        np.testing.assert_allclose(np.hstack(steps), model.predict_proba(row[None]), atol=1e-6)
        predictor.reset()


@pytest.mark.parametrize("dtype", [bool, object])
def test_the_columns_of_flat_targets_are_not_taken_for_steps(dtype):
    y = np.arange(24 * 7).reshape(24, 7) % 3 // 2
    model = network(loss="binary_cross_entropy")
    wanted = model.fit(X, y, lengths=LENGTHS).predict_scores(X)
    got = model.fit(X, y.astype(dtype), lengths=LENGTHS).predict_scores(X)
    np.testing.assert_array_equal(got, wanted)


def test_validation_rows_cannot_lose_their_lengths_in_a_tuple():
    with pytest.raises(Error, match="a tuple has no lengths"):
        network().fit(X, Y, lengths=LENGTHS, validation=(X, Y, LENGTHS))


def test_a_sum_takes_the_input_at_its_transformed_width():
    def residual(units):
        model = Model("network", epochs=1).add("polynomial", degree=2)
        model.add("gru", units=units, output="all").add("add", from_="input")
        return model.add("gru", units=2).add("dense")

    assert residual(9).fit(X, Y).predict(X).shape == (24,)
    with pytest.raises(Error, match="gru1 has 3 outputs, but input has 9"):
        residual(3).fit(X, Y)


def test_float64_fits_more_tokens_than_float32_tells_apart():
    model = Model("network", precision="float64").add("embedding", tokens=2**24 + 1, size=1)
    with pytest.raises(Error, match="y is .rows., but"):  # which spares making the table
        model.fit([[2**24, 0], [1, 2]], [0, 1])


def test_a_predictor_names_the_layer_that_flattens_after_others_are_folded_away():
    model = Model("network", epochs=1).add("gru", units=2, output="all").add("dropout")
    predictor = Predictor(model.add("flatten").add("dense").fit(X, Y))
    with pytest.raises(Error, match="flattens them at flatten1"):
        predictor.predict(X[:, :3])


def test_text_labels_count_at_the_steps_that_a_convolution_adds():
    y = np.arange(24 * 8).reshape(24, 8) % 3
    model = Model("network", epochs=1).add("conv1d", size=3, padding=2)
    wanted = model.fit(X, y, lengths=LENGTHS).predict_scores(X)
    got = model.fit(X, np.array(list("abc"))[y], lengths=LENGTHS).predict_scores(X)
    np.testing.assert_array_equal(got, wanted)


def test_a_list_of_uneven_sequences_is_told_about_lengths():
    with pytest.raises(Error, match="give their `lengths`"):
        network().fit([row[:length] for row, length in zip(X, LENGTHS)], Y)


def test_text_that_was_taken_for_padding_is_never_learnt_as_another_label():
    model = Model("network", epochs=1).add("conv1d", size=3, padding=2)
    with pytest.raises(Error, match="class -1"):
        model.fit(np.ones((2, 2)), [["a", "b", "c", "a"], ["b", "a", "a", "b"]], lengths=[2, 2])
