"""Attention, recurrence and Conv1D against PyTorch's own layers, in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastnn as nn

torch = pytest.importorskip("torch")
tn = torch.nn

BATCH, TIME, WIDTH = 3, 7, 6
LENGTHS = np.array([7, 2, 5])
KEEP = np.arange(TIME) < LENGTHS[:, None]


class Masked(nn.Module):
    def __init__(self, layer):
        self.layer = layer

    def forward(self, batch):
        return self.layer(batch["x"], mask=batch["keep"])


def built(layer, backend, masked, rng):
    """With random weights, as zeros and ones would hide a slip."""
    model = nn.Sequential([Masked(layer) if masked else layer], dtype="float64", backend=backend)
    model.build({"x": (TIME, WIDTH), "keep": (TIME,)} if masked else (TIME, WIDTH))
    for part in model._network.all_layers:
        for array in part.parameters.values():
            array[...] = rng.normal(0, 0.4, array.shape)
    return model


def assert_agree(model, pairs, twin, masked, rng):
    """`pairs` has each of the twin's parameters, with the layers and name of its parts here."""
    for parameter, layers, name in pairs:
        parameter.data = torch.tensor(np.concatenate([getattr(x, name) for x in layers]))
    X = rng.normal(size=(BATCH, TIME, WIDTH))
    x, given = torch.tensor(X, requires_grad=True), {"x": X, "keep": KEEP} if masked else X
    expected = twin(x)
    upstream = rng.normal(size=expected.shape)
    expected.backward(torch.tensor(upstream))

    close = dict(rtol=1e-10, atol=1e-11)
    assert_allclose(model.predict(given), expected.detach(), **close)
    assert_allclose(model.layers[0](given), expected.detach(), **close)
    assert_allclose(model.forward(given, training=True), expected.detach(), **close)
    dX = model.backward(upstream)
    assert_allclose(dX["x"] if masked else dX, x.grad, **close)
    for parameter, layers, name in pairs:
        found = np.concatenate([getattr(layer, f"d{name}") for layer in layers])
        assert_allclose(found, parameter.grad, **close)


def dense_pairs(twin, layer):
    return [(twin.weight, [layer], "W"), (twin.bias, [layer], "b")]


def attention_pairs(twin, layer):
    inputs = [layer.query, layer.key, layer.value]
    joined = [(twin.in_proj_weight, inputs, "W"), (twin.in_proj_bias, inputs, "b")]
    return joined + dense_pairs(twin.out_proj, layer.output)


def hidden(causal, masked):
    future = torch.ones(TIME, TIME, dtype=bool).triu(1)
    return future if causal else None, torch.tensor(~KEEP) if masked else None


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("causal", [False, True])
def test_attention(causal, masked, backend, rng):
    layer = nn.MultiHeadAttention(2, causal=causal)
    model, twin = (
        built(layer, backend, masked, rng),
        tn.MultiheadAttention(WIDTH, 2, batch_first=True),
    )
    future, padding = hidden(causal, masked)

    def attend(x):
        return twin(x, x, x, attn_mask=future, key_padding_mask=padding)[0]

    assert_agree(model, attention_pairs(twin, layer), attend, masked, rng)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("causal", [False, True])
def test_the_transformer_block(causal, masked, backend, rng):
    layer = nn.TransformerBlock(3, causal=causal, expansion=2)
    model = built(layer, backend, masked, rng)
    twin = tn.TransformerEncoderLayer(
        WIDTH, 3, 2 * WIDTH, 0, "gelu", batch_first=True, norm_first=True
    )
    pairs = attention_pairs(twin.self_attn, layer.attention)
    pairs += dense_pairs(twin.linear1, layer.up) + dense_pairs(twin.linear2, layer.down)
    for theirs, ours in ((twin.norm1, layer.norm1), (twin.norm2, layer.norm2)):
        pairs += [(theirs.weight, [ours], "gamma"), (theirs.bias, [ours], "beta")]
    assert_agree(model, pairs, lambda x: twin(x, *hidden(causal, masked)), masked, rng)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("every", [False, True])
@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
def test_recurrence(kind, every, masked, backend, rng):
    layer = getattr(nn, kind)(5, return_sequences=every)
    model, twin = built(layer, backend, masked, rng), getattr(tn, kind)(WIDTH, 5, batch_first=True)
    pairs = [(twin.weight_ih_l0, [layer.input], "W"), (twin.bias_ih_l0, [layer.input], "b")]
    pairs += [(twin.weight_hh_l0, [layer.hidden], "W"), (twin.bias_hh_l0, [layer.hidden], "b")]

    def run(x):
        lengths = LENGTHS if masked else [TIME] * BATCH
        outputs, state = twin(tn.utils.rnn.pack_padded_sequence(x, lengths, True, False))
        last = state[0] if kind == "LSTM" else state
        return tn.utils.rnn.pad_packed_sequence(outputs, True)[0] if every else last[0]

    assert_agree(model, pairs, run, masked, rng)


@pytest.mark.parametrize(
    ("size", "options", "zeros"),
    [
        (3, {}, (1, 1)),
        (4, {"stride": 2}, (1, 2)),
        (1, {"padding": "valid"}, (0, 0)),
        (2, {"padding": "causal", "dilation": 3}, (3, 0)),
        (3, {"padding": 2, "stride": 3}, (2, 2)),
    ],
)
@pytest.mark.parametrize("masked", [False, True])
def test_convolution_along_time(size, options, zeros, masked, backend, rng):
    layer = nn.Conv1D(4, size, **options)
    model = built(layer, backend, masked, rng)
    W, b = tn.Parameter(), tn.Parameter()

    def convolve(x):
        x = tn.functional.pad((x * torch.tensor(KEEP[..., None]) if masked else x).mT, zeros)
        return tn.functional.conv1d(x, W.mT, b, layer.stride, 0, layer.dilation).mT

    assert_agree(model, [(W, [layer], "W"), (b, [layer], "b")], convolve, masked, rng)


def test_a_query_with_nothing_to_see_attends_to_nothing(backend, rng):
    layer = nn.MultiHeadAttention(2, causal=True)
    model = built(layer, backend, True, rng)
    batch = {"x": rng.normal(size=(BATCH, TIME, WIDTH)), "keep": KEEP[:, ::-1]}
    out = model.forward(batch, training=True)
    assert_allclose(out[1, :5], np.tile(layer.output.b, (5, 1)))
    assert np.isfinite(model.backward(np.ones_like(out))["x"]).all()


def test_attention_to_another_sequence(rng):
    class Cross(nn.Module):
        def __init__(self):
            self.layer = nn.MultiHeadAttention(2)

        def forward(self, x):
            return self.layer(x[:, :2], x[:, 2:])

    model, twin = (
        built(Cross(), "native", False, rng),
        tn.MultiheadAttention(WIDTH, 2, batch_first=True),
    )
    pairs = attention_pairs(twin, model.layers[0].layer)
    assert_agree(model, pairs, lambda x: twin(x[:, :2], x[:, 2:], x[:, 2:])[0], False, rng)


@pytest.mark.parametrize("ignored", [None, -100, 0])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", [(), (TIME,), (2, 3)])
def test_cross_entropy_over_positions(shape, weighted, ignored, backend, rng):
    X, y = rng.normal(size=(9, *shape, WIDTH)), rng.integers(5, size=(9, *shape))
    y = y if ignored is None else np.where(rng.random(y.shape) < 0.3, ignored, y)
    weights = rng.uniform(0.5, 2, 9) if weighted else None
    loss = nn.CrossEntropy(ignore_index=ignored, label_smoothing=0.1)
    model = nn.Sequential([nn.Dense(5)], dtype="float64", backend=backend).build(X.shape[1:])
    W = torch.tensor(model.layers[0].W.copy(), requires_grad=True)

    logits, labels = (torch.tensor(X) @ W.T).reshape(-1, 5), torch.tensor(y.ravel())
    options = dict(ignore_index=-1 if ignored is None else ignored, label_smoothing=0.1)
    terms = tn.functional.cross_entropy(logits, labels, reduction="none", **options).reshape(9, -1)
    by_position = np.ones(9) if weights is None else weights
    by_position = np.broadcast_to(by_position, y.T.shape).T[y != ignored]
    scale = weights / by_position.mean() if weighted else np.ones(9)
    expected = (terms.sum(1) * torch.tensor(scale)).sum() / (y != ignored).sum()
    expected.backward()

    scores = model.evaluate(X, y, loss=loss, sample_weight=weights)
    assert scores["loss"] == pytest.approx(expected.item(), 1e-12)
    is_right = (model.predict(X).argmax(-1) == y)[y != ignored]
    assert scores["accuracy"] == pytest.approx(np.average(is_right, weights=by_position))
    assert loss(model.predict(X), y, scale)[0] == pytest.approx(expected.item(), 1e-12)
    history = model.fit(X, y, loss=loss, optimizer=nn.SGD(1.0), sample_weight=weights)
    assert history["loss"][0] == pytest.approx(expected.item(), 1e-12)
    assert_allclose(model.layers[0].W, (W - W.grad).detach(), atol=1e-12)


class Calling(nn.Module):
    def __init__(self, layer, call):
        self.layer, self.call = layer, call

    def forward(self, x):
        return self.call(self.layer, x)


PAST = np.tri(TIME, dtype=bool)


@pytest.mark.parametrize(
    "mask", [lambda x: PAST[None], lambda x: np.tril(np.ones_like(x @ x.swapaxes(1, 2)))]
)
def test_a_mask_for_each_query_can_make_attention_causal(mask, rng):
    module = Calling(nn.MultiHeadAttention(2), lambda f, x: f(x, mask=mask(x)))
    masked = nn.Sequential([module], dtype="float64")
    causal = built(nn.MultiHeadAttention(2, causal=True), "native", False, rng)
    masked.build((TIME, WIDTH))
    for name in "query", "key", "value", "output":
        ours, theirs = getattr(module.layer, name), getattr(causal.layers[0], name)
        ours.W, ours.b = theirs.W, theirs.b
    X = rng.normal(size=(BATCH, TIME, WIDTH))
    assert_allclose(masked.predict(X), causal.predict(X), atol=1e-12)
    assert not masked._learner.predictor().runners.as_one_batch


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f, x: f(x, mask=PAST), r"give mask\[None\]"),
        (lambda f, x: f(x, mask=np.where(PAST, 0, -np.inf)[None]), "not 0 and -inf"),
        (lambda f, x: f(x, mask=(x[..., 0] > 0)[:, None, None]), "mask must have shape"),
        (lambda f, x: f(x, mask=x[..., :1] > 0), "mask must have shape"),
        (lambda f, x: f(x, x[..., 0] > 0), "a mask goes by name"),
        (lambda f, x: f(x[:, -1:], x), "as many keys as queries"),
    ],
)
def test_attention_refuses_what_it_would_misread(call, message):
    model = nn.Sequential([Calling(nn.MultiHeadAttention(2, causal=True), call)])
    with pytest.raises(ValueError, match=message):
        model.predict(np.ones((TIME, TIME, WIDTH)))


EACH_KIND = [
    lambda: nn.RNN(WIDTH),
    lambda: nn.Conv1D(2, 3),
    lambda: nn.MultiHeadAttention(2),
    lambda: nn.TransformerBlock(2),
]


@pytest.mark.parametrize("make", EACH_KIND)
def test_one_sequence_is_not_taken_for_a_batch(make):
    model = nn.Sequential([make()]).build((WIDTH, WIDTH))
    with pytest.raises(ValueError, match=r"must have shape \(batch, time, width\)"):
        model.layers[0](np.ones((WIDTH, WIDTH)))


@pytest.mark.parametrize("make", EACH_KIND)
def test_a_misspelt_setting_is_refused(make):
    with pytest.raises(AttributeError, match="no setting 'casual'"):
        make().casual = True


def test_a_subclass_keeps_attributes_of_its_own():
    class Named(nn.GRU):
        pass

    layer = Named(2)
    layer.name = "reader"
    assert layer.name == "reader"


def test_a_mask_for_adding_to_the_scores_is_refused_when_it_comes_with_the_data(backend, rng):
    model = built(nn.MultiHeadAttention(2), backend, True, rng)
    with pytest.raises(ValueError, match="not 0 and -10000; give mask == 0"):
        model.predict({"x": np.ones((BATCH, TIME, WIDTH)), "keep": np.where(KEEP, 0, -1e4)})
