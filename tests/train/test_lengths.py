"""Sequences of another length, language models, and drawing from them."""

import numpy as np
import pytest
from model_helpers import state, threads
from numpy.testing import assert_allclose, assert_array_equal

import fastnn as nn
from fastnn.models import generate, gpt


def small_gpt(**options):
    return gpt(11, context=8, width=12, depth=2, heads=3, seed=0, **options)


def counting(rows=64, length=8):
    text = (np.arange(rows)[:, None] + np.arange(length + 1)) % 11
    return text[:, :-1], text[:, 1:]


@pytest.fixture(scope="module")
def counter():
    model = small_gpt()
    model.fit(*counting(), loss="cross_entropy", optimizer=nn.Adam(0.01), epochs=60, batch_size=16)
    return model


SEQUENCE_MODELS = {
    "lstm": lambda: [nn.Embedding(11, 4), nn.LSTM(5, return_sequences=True), nn.Dense(11)],
    "attention": lambda: [nn.Embedding(11, 4), nn.TransformerBlock(2, causal=True), nn.Dense(11)],
    "convolution": lambda: [nn.Embedding(11, 4), nn.Conv1D(11, 3, padding="causal")],
    "bigrams": lambda: [nn.Embedding(11, 11)],
}


@pytest.mark.parametrize("name", SEQUENCE_MODELS)
def test_a_causal_model_takes_any_length(name, backend):
    model = nn.Sequential(SEQUENCE_MODELS[name](), seed=0, dtype="float64", backend=backend)
    X, y = counting(10, 13)
    history = model.fit(X[:, :8], y[:, :8], loss="cross_entropy", validation_data=(X, y))
    whole = model.predict(X)
    assert history["val_loss"][0] == pytest.approx(nn.CrossEntropy()(whole, y)[0])
    for length in (1, 8, 5):
        assert_allclose(model.predict(X[:, :length]), whole[:, :length], atol=1e-12)
        assert_allclose(model.forward(X[:, :length]), whole[:, :length], atol=1e-12)
    assert model.predict_classes(X).shape == X.shape
    assert_allclose(model.predict_proba(X).sum(axis=-1), 1)
    assert model.fit(X, y, batch_size=None)["loss"][0] == pytest.approx(history["val_loss"][0])
    assert model.input_shape == (8,)


class TwoColumns(nn.Module):
    def __init__(self):
        self.table = nn.Embedding(11, 3)

    def forward(self, x):
        return self.table(x[:, 0]) * self.table(x[:, 1])


@pytest.mark.parametrize(
    ("layers", "shape", "other", "message"),
    [
        ([TwoColumns()], (2,), (3,), "3 columns, but the model expects 2"),
        ([nn.Embedding(11, 2), nn.Flatten(), nn.Dense(2)], (4,), (5,), "cannot take this length"),
        ([nn.LSTM(2)], (4, 3), (4, 2), r"rows of shape \(4, 2\), but the model expects \(4, 3\)"),
        ([nn.Conv1D(2, 1)], (4, 3), (3, 4), r"X.swapaxes\(1, 2\)"),
        (small_gpt().layers, (8,), (9,), "up to its context of 8"),
    ],
)
def test_what_is_no_mere_length_is_refused(layers, shape, other, message):
    model = nn.Sequential(layers).build(shape)
    with pytest.raises(ValueError, match=message):
        model.predict(np.ones((2, *other)))
    assert len(model.predict(np.ones((2, *shape)))) == 2


def test_a_handwritten_layer_takes_any_length(rng):
    class Doubled(nn.Layer):
        def forward(self, x):
            return np.concatenate([x, x], axis=1)

    model = nn.Sequential([Doubled(), nn.GRU(2)]).build((4, 3))
    X = rng.normal(size=(2, 6, 3))
    assert_allclose(model.predict(X), model.layers[1](np.tile(X, (1, 2, 1))), atol=1e-6)


def test_a_gpt_has_tied_embeddings_and_perhaps_no_biases():
    block = 12 * 12 * 12 + 2 * 12
    arrays = [x.parameters.values() for x in small_gpt(bias=False)._network.all_layers]
    assert sum(array.size for part in arrays for array in part) == (11 + 8 + 1) * 12 + 2 * block


def test_a_gpt_trains_alike_on_both_backends_and_any_number_of_threads():
    def trained(backend, count):
        model = small_gpt(dropout=0.1, dtype="float64", backend=backend)
        with threads(count):
            model.fit(*counting(70), loss="cross_entropy", optimizer=nn.Adam(0.01, clip_norm=1))
        return state(model)

    assert_array_equal(trained("native", -3), trained("native", 1))
    assert_allclose(trained("numpy", 1), trained("native", 1), atol=1e-8)


def test_generation_goes_on_counting_past_the_context(counter):
    assert_array_equal(generate(counter, [3], 20, temperature=0), np.arange(3, 24) % 11)
    assert_array_equal(
        generate(counter, [[0, 1], [9, 10]], 2, top_k=1), [[0, 1, 2, 3], [9, 10, 0, 1]]
    )


def test_tokens_are_drawn_from_the_softmax():
    model = nn.Sequential([nn.Embedding(3, 3)]).build((4,))
    model.layers[0].W = np.log([[0.1, 0.3, 0.6]] * 3)

    def shares(**options):
        drawn = generate(model, np.zeros((4000, 1), int), 2, seed=0, **options)
        return np.bincount(drawn[:, 1:].ravel(), minlength=3) / 8000

    assert_allclose(shares(), [0.1, 0.3, 0.6], atol=0.02)
    assert_allclose(shares(temperature=0.5), np.array([1, 9, 36]) / 46, atol=0.02)
    assert_allclose(shares(top_k=2), [0, 1 / 3, 2 / 3], atol=0.02)
    assert_array_equal(shares(), shares())


@pytest.mark.parametrize(
    ("tokens", "message"),
    [([], "at least one id"), ("ab", "at least one id"), ([0.5], "whole"), ([np.inf], "whole")],
)
def test_a_bad_prompt_is_refused(counter, tokens, message):
    with pytest.raises(ValueError, match=message):
        generate(counter, tokens, 1)


def test_weights_on_long_sequences_do_not_lift_the_accuracy_above_one(rng):
    lengths = rng.integers(1, 6, size=40)
    X = rng.integers(3, size=(40, 5))
    y = np.where(np.arange(5) < lengths[:, None], X, -1)
    model = nn.Sequential([nn.Embedding(3, 3)]).build((5,))
    model.layers[0].W = np.eye(3)  # right at each position, and with the same loss
    history = model.fit(
        X,
        y,
        loss=nn.CrossEntropy(ignore_index=-1),
        optimizer=nn.SGD(0.0),
        batch_size=40,
        sample_weight=lengths**2,
        metrics="accuracy",
        validation_split=0.25,
    )
    assert_allclose(history["accuracy"] + history["val_accuracy"], 1, rtol=1e-6)
    assert_allclose(history["loss"] + history["val_loss"], np.log(np.e + 2) - 1, rtol=1e-6)


def test_targets_that_are_all_ignored_are_refused():
    X, _ = counting(4)
    with pytest.raises(ValueError, match="all of y is the ignore_index"):
        small_gpt().fit(X, np.full_like(X, -1), loss=nn.CrossEntropy(ignore_index=-1))


def test_a_table_beside_a_sequence_keeps_its_width():
    class Both(nn.Module):
        def __init__(self):
            self.read = nn.GRU(2)

        def forward(self, x):
            return self.read(x["series"][..., None]) + x["table"][:, -2:]

    model = nn.Sequential([Both()]).build({"series": (5,), "table": (3,)})
    assert model.predict({"series": np.ones((2, 7)), "table": np.ones((2, 3))}).shape == (2, 2)
    with pytest.raises(ValueError, match=r"X\['table'\] has rows of shape \(4,\)"):
        model.predict({"series": np.ones((2, 5)), "table": np.ones((2, 4))})


def test_a_row_loss_does_not_cross_rows_with_as_many_positions():
    loss = nn.RowLoss(lambda out, y: ((out - y) ** 2).mean(axis=(1, 2)))
    with pytest.raises(ValueError, match="rows of one along the positions of the other"):
        nn.Sequential([nn.Dense(1)]).fit(
            np.ones((8, 4, 2)), np.ones((8, 4)), loss=loss, batch_size=4
        )


def test_generation_needs_a_model_with_a_logit_for_each_token(counter):
    with pytest.raises(ValueError, match="needs a built model"):
        generate(counter.layers[0], [1], 1)
    with pytest.raises(ValueError, match="needs logits"):
        generate(nn.Sequential([nn.Embedding(2, 1)]).build((3,)), [1], 1)


def test_labels_of_another_length_are_told_the_right_shape():
    X, y = counting(4)
    with pytest.raises(ValueError, match=r"a label for each position .* \(4, 8\)"):
        small_gpt().fit(X, y[:, 1:], loss="cross_entropy")


def test_a_fraction_is_no_id():
    with pytest.raises(IndexError, match="0.5 is no id .* whole numbers from 0 to 2"):
        nn.Sequential([nn.Embedding(3, 2)]).predict([[0.5]])
