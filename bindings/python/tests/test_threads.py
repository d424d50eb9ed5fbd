"""Signals, threads and forks. The endless fits would run for days if they were not stopped."""

import contextlib
import itertools
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mlcore
from mlcore import Error, Model, Stream

X = np.random.default_rng(3).normal(size=(300, 4))
Y = X @ [1.0, 2, 3, 4]


def endless(**options):
    return Model("linear", optimizer="sgd", epochs=1e12, tolerance=0, **options)


@contextlib.contextmanager
def ctrl_c():
    """The timer's thread can run only if the GIL is released."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.03, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        yield
    timer.join()
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def test_ctrl_c_stops_a_fit_and_leaves_the_model_usable():
    stream = Stream([(X, Y)])
    for rows, options in [((X, Y), {}), ((X, Y), {"callback": lambda _: False}), ((stream,), {})]:
        model = endless()
        with ctrl_c():
            model.fit(*rows, **options)
        assert model.set(epochs=50).fit(X, Y).score(X, Y) > 0.9


def test_ctrl_c_stops_a_fit_within_an_epoch():
    rows = np.broadcast_to(X[0], (200_000, 4))
    model = Model("network", batch_size=1).add("dense", units=1000).add("dense", units=1000)
    with ctrl_c():
        model.add("dense").fit(rows, rows[:, 0])
    assert model.report["stop"] == "cancelled" and model.report["updates"] < len(rows)


def test_ctrl_c_stops_studies_and_minimisation():
    with ctrl_c():
        mlcore.search(endless(), {"l2": range(50)}, X, Y)
    with ctrl_c():
        mlcore.minimize(lambda x: (0, x * 0 + 1), np.zeros(10**4), "sgd", iterations=1e15)
    assert "mlcore" not in [thread.name for thread in threading.enumerate()]


def test_a_handler_that_does_not_raise_stops_nothing():
    heard, after = [], []

    def callback(_):
        after.extend(heard)
        return len(after) == 100

    before = signal.signal(signal.SIGINT, lambda *_: heard.append(1))
    threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGINT)).start()
    endless().fit(X, Y, callback=callback)
    signal.signal(signal.SIGINT, before)
    assert len(after) == 100


def test_a_handler_cannot_save_weights_that_are_not_in_place():
    model = endless()
    before = signal.signal(signal.SIGUSR1, lambda *_: model.to_bytes())

    def chunks():
        if next(passes) == 20:
            signal.raise_signal(signal.SIGUSR1)
        yield X, Y

    passes = itertools.count()
    with pytest.raises(Error, match="only its callback"):
        model.set(epochs=50).fit(Stream(chunks))
    signal.signal(signal.SIGUSR1, before)
    assert model.fit(X, Y, callback=lambda _: not model.to_bytes()).score(X, Y) > 0.9


def test_threads_predict_while_others_change_the_model():
    model = Model("linear").fit(X, Y)

    def predict(rows):
        for _ in range(200):
            for x in X[:rows], mlcore.Dataset(X[:rows]):
                assert np.allclose(np.abs(model.predict(x)), np.abs(Y[:rows]))

    def change(sign):
        for _ in range(100):
            model.set(threads=2).fit(X, sign * Y).clone().tensors()
        mlcore.cross_validate(model, X, Y)

    with ThreadPoolExecutor(6) as pool:
        jobs = [pool.submit(predict, rows) for rows in (1, 1, 1, 300)]
        for job in jobs + [pool.submit(change, sign) for sign in (1, -1)]:
            job.result()


def holds_in_a_child(condition):
    child = os.fork()
    if not child:
        try:
            signal.alarm(60)
            os._exit(0 if condition() else 1)
        finally:
            os._exit(2)
    return os.waitpid(child, 0)[1] == 0


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_fits_to_the_same_bits():
    x = np.random.default_rng(0).normal(size=(512, 256))
    model = Model("network", threads=4, epochs=1, batch_size=256).add("dense", units=256)
    expected = model.add("dense").fit(x, x[:, 0]).predict(x)
    assert holds_in_a_child(lambda: np.array_equal(model.fit(x, x[:, 0]).predict(x), expected))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_refuses_a_model_that_was_being_fitted():
    model, began, forked = endless(), threading.Event(), threading.Event()
    options = {"callback": lambda _: began.set() or forked.wait()}
    thread = threading.Thread(target=model.fit, args=(X, Y), kwargs=options)
    thread.start()
    began.wait()
    is_refused = holds_in_a_child(lambda: pytest.raises(Error, model.predict, X).match("forked"))
    forked.set()
    thread.join()
    assert is_refused and model.predict(X).shape == (300,)
