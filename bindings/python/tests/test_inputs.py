"""Arrays, frames, sparse matrices, labels and option values."""

import decimal
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import mlcore
from mlcore import Dataset, Error, Model, Stream, _arrays

X = np.random.default_rng(0).integers(0, 9, (60, 3)).astype(float)
Y = X @ [1, -2, 3] + 4
ANIMALS = np.array(["sea lion", "cat", "émeu"])[np.argmax(X, axis=1)]
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


def in_records(x):
    records = np.zeros(x.shape, [("value", "f8"), ("other", "f4")])
    records["value"] = x
    return records["value"]


def with_duplicates(x):
    indices, starts = np.tile([2, 1, 0], 2 * len(x)), np.arange(len(x) + 1) * 6
    return scipy.sparse.csr_matrix((np.tile(x[:, ::-1] / 2, 2).ravel(), indices, starts))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "i8", "u1", "?"])
def test_arrays_are_viewed_in_place(dtype, tmp_path):
    x = X.astype(dtype)
    np.save(tmp_path / "x.npy", x)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    for array in x, np.asfortranarray(x), x[::-2, ::2], np.broadcast_to(x[0], (5, 3)), mapped:
        assert _arrays.view(_arrays.numeric(array, "x")).data == array.ctypes.data
        expected = array.astype(float).mean(axis=0)
        model = Model("linear").add("standardize").build_for(array)
        assert np.allclose(model.tensors()["standardize1.mean"], expected)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, pd.DataFrame])
def test_fitting_and_predicting_copy_no_rows(form):
    x, y = form(np.random.default_rng(0).random((2000, 100), "f4")), np.arange(2000.0)
    tracemalloc.start()
    Model("linear").fit(x, y).predict(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * 100 * 4 / 8


FORMS = [
    *(X.astype(t) for t in ["f2", "g", ">f8", ">i4", "i1", "i2", "u2", "u4", "u8", "O"]),
    *(scipy.sparse.coo_matrix(X).asformat(f) for f in ["csr", "csc", "coo", "lil", "dok", "bsr"]),
    *(form(X) for form in [unaligned, in_records, with_duplicates, np.ma.array, memoryview]),
    *(FRAME.astype({"a": t}) for t in ["f8", "i2", "Int64", "Float32", "O", "category"]),
    X.tolist(),
    [[decimal.Decimal(value) for value in row] for row in X.tolist()],
]


@pytest.mark.parametrize("x", FORMS, ids=lambda x: type(x).__name__)
def test_any_form_of_x_gives_the_same_model(x):
    model = Model("linear").fit(x, Y.tolist())
    assert np.allclose(model.coefficients()[0][:, 0], [1, -2, 3], atol=1e-6)
    assert np.allclose(model.predict(x), Y, atol=1e-5)


@pytest.mark.parametrize(
    "x",
    [
        np.ma.array([1, 99, 3], mask=[0, 1, 0]),
        [1, None, 3],
        pd.Series([1, None, 3], dtype="Int64"),
        pd.Series([1, pd.NA, 3]),
        pd.DataFrame({"a": pd.array([1, None, 3], "Float32")}),
    ],
)
def test_missing_values_become_nan(x):
    assert Model("linear").add("impute").build_for(x).transform(x).tolist() == [[1], [2], [3]]
    with pytest.raises(Error, match="row 1"):
        Model("linear").fit(x, [1, 2, 3])


@pytest.mark.parametrize(
    "x, message",
    [
        (np.array([1, 2**63], "u8"), "beyond int64"),
        ([1, 2**70], "beyond int64"),
        (np.array([1j, 2]), "complex"),
        (np.array([1, "2"], object), "'2' at row 1"),
        (np.array(["1", "2"]), "text"),
        (np.array([1, 2], "datetime64[s]"), "datetime"),
        (pd.DataFrame({"a": [1, 2], "town": ["x", "y"]}), "column 'town'"),
        ([[1, 2], [3]], "not an array"),
        (3.0, "1 to 6 axes"),
        (None, "1 to 6 axes"),
        (np.zeros((2,) * 7), "1 to 6 axes"),
        (np.zeros((0, 3)), "no rows"),
    ],
)
def test_unusable_x_is_refused(x, message):
    with pytest.raises(Error, match=message):
        Model("kmeans", clusters=1).fit(x)


def test_a_vector_is_a_column_and_no_rows_give_no_predictions():
    assert np.allclose(Model("linear").fit([1, 2, 3], [2, 4, 6]).predict([5]), [10])
    model = Model("logistic").fit(X, ANIMALS)
    with pytest.raises(Error, match=r"for one row pass x\[None\]"):
        model.predict(X[0])
    for empty in X[:0], [], FRAME[:0], scipy.sparse.csr_matrix((0, 3)):
        assert model.predict(empty).shape == (0,) and model.predict_proba(empty).shape == (0, 3)


def test_columns_are_matched_by_name():
    model = mlcore.from_bytes(Model("linear").fit(FRAME, Y).to_bytes())
    shuffled = FRAME[["c", "a", "b"]]
    assert model.column_names == ["a", "b", "c"]
    for x in shuffled, shuffled.assign(note="text"), Dataset(shuffled), X:
        assert np.allclose(model.predict(x), Y)
    assert model.score(shuffled, Y) == pytest.approx(1)
    assert model.fit(FRAME, Y, validation=(shuffled, Y)).report["validation_loss"] < 1e-12
    with pytest.raises(Error, match="lacks the column 'b'"):
        model.predict(FRAME.rename(columns={"b": "d"}))
    with pytest.raises(Error, match="more than one column 'a'"):
        model.predict(FRAME[["a", "b", "c", "a"]])


@pytest.mark.parametrize(
    "y",
    [
        ANIMALS,
        ANIMALS.tolist(),
        pd.Series(ANIMALS, dtype="category"),
        pd.Series(ANIMALS, dtype="string"),
        pd.DataFrame({"y": ANIMALS}),
        ANIMALS == "cat",
        pd.Series(ANIMALS == "cat", dtype="boolean"),
        np.where(ANIMALS == "cat", "true", "false"),
        pd.Series(np.where(ANIMALS == "cat", 2**60 + 1, -7), dtype="Int64"),
    ],
)
def test_labels_come_back_as_they_were_given(y):
    expected = np.array(np.asarray(y).ravel().tolist())
    model = mlcore.from_bytes(Model("logistic", l2=1e-3).fit(X, y).to_bytes())
    assert model.classes.tolist() == sorted(set(expected))
    for predicted in model.predict(X), np.concatenate([model.predict(row[None]) for row in X]):
        assert predicted.dtype == expected.dtype and np.mean(predicted == expected) > 0.9
    assert model.score(X, y) == np.mean(model.predict(X) == expected)


def test_a_shuffled_index_is_refused():
    y = pd.Series(Y)
    model, shuffled = Model("linear").fit(FRAME, y), y.sample(frac=1, random_state=0)
    for call in model.fit, model.score, lambda _, z: mlcore.metric("r2", y, z):
        with pytest.raises(Error, match="in another order"):
            call(FRAME, shuffled)
    with pytest.raises(Error, match="sample_weight has the index of x"):
        model.fit(FRAME, y, shuffled.abs())
    assert model.score(FRAME.loc[shuffled.index], shuffled) == pytest.approx(1)
    assert model.score(FRAME[9:].reset_index(drop=True), y[9:]) == pytest.approx(1)
    assert model.score(pd.concat([FRAME, FRAME]), pd.Series([*Y, *Y])) == pytest.approx(1)


def test_rows_with_names_are_matched_by_name():
    model, other = Model("linear").fit(FRAME, Y), FRAME[["c", "a", "b"]].assign(note="text")
    assert np.allclose(model.predict([other.iloc[0], FRAME.iloc[1]]), Y[:2])
    assert np.allclose(model.predict([FRAME.iloc[0, ::-1], X[1]]), Y[:2])
    assert model.score(other.to_dict("records"), Y) == pytest.approx(1)
    with pytest.raises(Error, match="lacks the column 'b'"):
        model.predict([{"a": 1, "c": 2}])


def test_later_rows_are_coded_by_the_models_names():
    codes, some = np.unique(ANIMALS, return_inverse=True)[1], ANIMALS != "cat"

    def results(y, classes, weights):
        model = Model("logistic", optimizer="sgd", epochs=3, class_weight=weights)
        model.partial_fit(X[some], y[some], classes=classes).partial_fit(X, y)
        first = pickle.loads(pickle.dumps(model)).partial_fit(X[some], y[some]).predict_proba(X)
        stream = Stream([(X[some], y[some]), (X, y)], classes=classes)
        model.fit(stream, validation=(X[some], y[some]))
        recall = model.fit(X[some], y[some]).score(
            X[some], y[some], metric="recall", positive=classes[0]
        )
        return first.tolist(), model.report["loss"], recall, model.score(X, y)

    named = results(ANIMALS, ["sea lion", "cat", "émeu"], {"émeu": 3})
    assert named == results(codes, [1, 0, 2], {2: 3})


def test_labels_that_do_not_suit_are_refused():
    model = Model("logistic", optimizer="sgd").partial_fit(X, ANIMALS)
    for attempt, message in [
        (lambda: model.partial_fit(X[:1], ["dog"]), "'dog', which is not among"),
        (lambda: model.partial_fit(X[:1], [0]), "the classes are text"),
        (lambda: model.fit(X, ANIMALS, validation=(X[:1], ["dog"])), "'dog'"),
        (lambda: model.fit(X[:3], ["a", None, "b"]), "None at row 1"),
        (lambda: model.fit(X[:3], ["a", "b", 1]), "1 at row 2"),
        (lambda: model.fit(X[:2], [0, 1]).partial_fit(X[:1], ["a"]), "the classes are numbers"),
        (lambda: model.set(class_weight={"dog": 2}).fit(X, ANIMALS), "no class 'dog'"),
        (lambda: Model("logistic").fit(X[:2], ["a", "a"]), "one class, a"),
        (lambda: Model("linear").fit(X, ANIMALS), "predicts quantities"),
    ]:
        with pytest.raises(Error, match=message):
            attempt()


def test_common_slips_are_told_their_remedy():
    with pytest.raises(Error, match='only one class, "cat": declare'):
        Model("naive_bayes").partial_fit(X[:2], ["cat", "cat"])
    with pytest.raises(Error, match="validation_fraction=0.2"):
        Model("linear").fit(X, Y, validation=0.2)
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(mlcore.Optimizer("adam", 3))


def test_clusters_are_scored_on_rows_with_labels():
    rows = Dataset(X, ANIMALS)
    model = Model("kmeans", clusters=3).fit(rows).partial_fit(rows)
    assert model.score(rows) == model.score(X)
    assert np.array_equal(model.row_losses(rows), model.row_losses(X))


def test_intervals_are_named_by_their_text():
    y = pd.cut(pd.Series(X[:, 0]), [-1, 4, 9])
    assert Model("logistic").fit(X, y).predict(X).tolist() == y.astype(str).tolist()


def test_bools_are_quantities_to_a_regressor():
    assert np.allclose(Model("linear").fit([0, 1], [False, True]).predict([0.5]), 0.5)


def test_a_built_model_learns_its_names_from_the_first_partial_fit():
    model = Model("network").add("dense", units=3).build(3).partial_fit(FRAME, ANIMALS)
    assert model.column_names == ["a", "b", "c"] and set(model.classes) == set(ANIMALS)


def test_class_weights_follow_their_names_into_a_refit():
    model = mlcore.from_bytes(
        Model("logistic", class_weight={"émeu": 9}).fit(X, ANIMALS).to_bytes()
    )
    some = ANIMALS != "cat"
    expected = Model("logistic", class_weight={True: 9}).fit(X[some], ANIMALS[some] == "émeu")
    assert np.array_equal(
        model.fit(X[some], ANIMALS[some]).predict_proba(X), expected.predict_proba(X)
    )


def test_option_values():
    model = Model("network", epochs=1e3, l2=np.float32(0.5), seed=np.uint8(3), shuffle=np.False_)
    assert model.options == {"epochs": 1000, "l2": 0.5, "seed": 3, "shuffle": False}
    model.set(l2=None, class_weight={0: 1, np.int64(1): 2.5}).add("one_hot", columns=[0, 2])
    model.add("dense", units=2, name="a").add("dense", units=2).add("add", from_=["a", "dense2"])
    assert "l2" not in model.options and model.options["class_weight"] == {0: 1, 1: 2.5}
    assert eval(repr(model.set({"a.units": 5}))).options == model.options
    assert eval(repr(model)).description["steps"][3] == model.description["steps"][3]


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": "sgd l2=1"},
        {"optimizer": "sgd\tl2=1"},
        {"optimizer": "sgd\0"},
        {"optimizer": ""},
        {"l2=1 seed": 1},
        {"class_weight": {0: "1,1:5"}},
        {"class_weight": ["0:1 l2=1"]},
        {"l2": object()},
        {"l2": 1j},
        {"l2": float("nan")},
        {"epochs": 1.5},
    ],
)
def test_a_value_is_one_value(options):
    with pytest.raises(Error):
        Model("logistic", **options)
