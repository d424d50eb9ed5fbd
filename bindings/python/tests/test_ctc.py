"""Lists of sequences in and out of a network with loss=ctc."""

from __future__ import annotations

import pickle
from typing import Any

import numpy as np
import pytest

import mlcore

SOUND = np.array([[1, 1, 0, -1, 0, 0], [-1, 0, -1, -1, 0, 1], [0, 1, 0, 1, 1, 0], [0] * 6], float)
STEPS = [4, 6, 5, 2]
HEARD = [["high", "low"], ["low", "low", "high"], ["high", "high"], []]


def reader() -> mlcore.Model:
    model = mlcore.Model("network", loss="ctc", learning_rate=0.05, epochs=200)
    return model.add("conv1d", filters=16, size=3, padding="same", activation="tanh").add("dense")


@pytest.mark.parametrize("heard", [HEARD, [[9, -2], [-2, -2, 9], [9, 9], []]])
def test_lists_come_back_as_they_went_in(heard: list[list[Any]]) -> None:
    model = pickle.loads(pickle.dumps(reader().fit(SOUND, heard, lengths=STEPS)))
    assert model.decode(SOUND, lengths=STEPS) == heard == model.decode(SOUND, lengths=STEPS, beam=3)
    assert model.score(SOUND, heard, lengths=STEPS) == 0
    assert model.score(SOUND[:1], [[]], metric="edit_distance", beam=2) == 2
    assert model.predict_proba(SOUND).shape == (4, 6, 3)
    scores = mlcore.Predictor(model).predict_scores(SOUND)
    assert mlcore.decode(scores, lengths=STEPS, classes=model.classes) == heard
    assert model.decode(SOUND[:0]) == []
    with pytest.raises(mlcore.Error, match="decode"):
        model.predict(SOUND)


def test_lists_arrays_and_streams_give_the_same_loss() -> None:
    lists: list[list[int]] = [[1, 2], [2, 2, 1], [1, 1], []]
    rows = mlcore.Dataset(SOUND, lists)
    model = reader().build_for(rows)
    padded = np.array([row + [-1] * (3 - len(row)) for row in lists])
    same = mlcore.Dataset(SOUND, padded, target_lengths=[2, 3, 2, 0])
    assert model.row_losses(rows).tolist() == model.row_losses(same).tolist()
    stream = mlcore.Stream([(SOUND[:2], lists[:2]), (SOUND[2:], lists[2:])])
    assert model.score(stream, metric="loss") == pytest.approx(model.row_losses(rows).mean())
    assert [row.tolist() for row in same.subset([3, 0]).targets] == [[], [1, 2]]


def test_text_may_be_padded_with_anything_or_have_one_label_a_row() -> None:
    padded = np.array([[None, None], ["b", "a"], ["a", None], ["a", 0]], object)
    model = reader().build_for(mlcore.Dataset(SOUND, padded, target_lengths=[0, 2, 1, 1]))
    assert model.description["class_names"] == ["a", "b"]
    assert reader().build_for(SOUND, [["a"], ["b"], ["c"], ["a"]]).description["outputs"] == 4


def test_metrics_take_lists() -> None:
    assert mlcore.metric("label_error_rate", HEARD, [[], [], [], []]) == 1
    assert mlcore.metric("edit_distance", ["kitten", "a"], ["sitting", ""], [3, 1]) == 2.5
    assert mlcore.metric("edit_distance", np.array([[1, 2, 3]]), [[2, 3]]) == 1


def test_slips_are_named() -> None:
    with pytest.raises(mlcore.Error, match=r"list\(word\)"):
        reader().fit(SOUND, ["hl", "llh", "hh", ""])
    with pytest.raises(mlcore.Error, match="only loss=ctc"):
        mlcore.Model("network").add("dense").fit(SOUND, HEARD)
    with pytest.raises(mlcore.Error, match="row 1 needs 4 steps"):
        reader().fit(SOUND, HEARD, lengths=[3] * 4)


def test_the_chunks_of_a_stream_need_not_have_as_many_labels() -> None:
    rows = mlcore.Stream(lambda: [(SOUND[[i]], [HEARD[i]]) for i in (0, 1, 3)])
    model = reader().set(epochs=1).fit(rows)
    wanted = model.score(SOUND[[0, 1, 3]], [HEARD[i] for i in (0, 1, 3)], metric="loss")
    assert model.score(rows, metric="loss") == pytest.approx(wanted, rel=1e-5)
