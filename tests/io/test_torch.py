"""Conversion to and from PyTorch, compared in float64."""

import copy
import threading

import numpy as np
import pytest
from io_modules import Centred
from io_networks import NETWORKS, Noisy, Standardizing, data_for, far_from_zero, trained

import fastnn as nn

torch = pytest.importorskip("torch")
tn = torch.nn


def as_tensor(X):
    return torch.from_numpy(np.ascontiguousarray(X.transpose(0, 3, 1, 2) if X.ndim == 4 else X))


def assert_same_output(model, module, X, atol=1e-12):
    theirs = module(as_tensor(X)).detach().numpy()
    theirs = theirs.transpose(0, 2, 3, 1) if theirs.ndim == 4 else theirs
    np.testing.assert_allclose(model.predict(X), theirs, rtol=0, atol=atol, strict=True)


@pytest.mark.parametrize(("dtype", "atol"), [("float32", 1e-5), ("float64", 1e-12)])
@pytest.mark.parametrize("name", NETWORKS)
def test_there_and_back(name, dtype, atol):
    model, X, _ = trained(name, dtype=dtype)
    module = model.to_torch()
    assert_same_output(model, module, X, atol)
    back = nn.from_torch(module, model.input_shape)
    np.testing.assert_array_equal(back.predict(X), model.predict(X))
    assert [layer.trainable for layer in back.layers] == [x.trainable for x in model.layers]


def test_plain_networks_become_pytorchs_own_modules_with_their_own_memory():
    model, X, _ = trained("conv")
    before, stream = model.predict(X), torch.get_rng_state()
    module = model.to_torch()
    assert torch.equal(torch.get_rng_state(), stream)
    assert all(type(part).__module__.startswith("torch.nn") for part in module)
    for tensor in module.state_dict().values():
        tensor.zero_()
    np.testing.assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize("last", [[], [nn.Flatten()]])
def test_a_network_that_ends_in_images(last):
    model = nn.Sequential([nn.Conv2D(3, 2), *last], dtype="float64").build((5, 4, 2))
    assert_same_output(model, model.to_torch(), data_for((5, 4, 2))[0])


# fmt: off
MODULES = {
    "dense": ((6,), lambda: [
        tn.Linear(6, 5, bias=False), tn.BatchNorm1d(5, eps=0.1, momentum=0.3), tn.ReLU(True),
        tn.Sequential(tn.Identity(), tn.LayerNorm(5), tn.LeakyReLU(0.3)), tn.Linear(5, 3),
    ]),
    "lenet": ((12, 10, 3), lambda: [
        tn.Conv2d(3, 4, 3, padding="same"), tn.BatchNorm2d(4), tn.SiLU(), tn.MaxPool2d(2),
        tn.Conv2d(4, 5, (3, 2), stride=(2, 1), padding=(1, 0)), tn.AvgPool2d(2, 1, 1), tn.Flatten(),
        tn.BatchNorm1d(100), tn.GELU(), tn.Linear(100, 3),
    ]),
    "pixels": ((4, 5, 3), lambda: [tn.Flatten(), tn.Linear(60, 3)]),
    "adaptive": ((6, 4, 2), lambda: [
        tn.ZeroPad2d(1), tn.Conv2d(2, 4, 3), tn.AdaptiveAvgPool2d((2, None)), tn.Tanh(),
        tn.AdaptiveAvgPool2d(1), tn.Flatten(), tn.Linear(4, 3),
    ]),
}
# fmt: on


@pytest.mark.parametrize("name", MODULES)
def test_a_converted_module_predicts_and_trains_alike(name):
    shape, modules = MODULES[name]
    torch.manual_seed(0)
    module, (X, y) = tn.Sequential(*modules()).double(), data_for(shape)
    module(as_tensor(X))  # moves the running statistics
    model = nn.from_torch(module, shape if len(shape) > 1 else None)
    assert_same_output(model, module.eval(), X)

    model.fit(X, y, loss="cross_entropy", optimizer=nn.SGD(0.1), batch_size=None)
    tn.functional.cross_entropy(module.train()(as_tensor(X)), torch.from_numpy(y)).backward()
    for parameter in module.parameters():
        parameter.data -= 0.1 * parameter.grad
    assert_same_output(model, module.eval(), X)


class Doubled(tn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def hooked():
    module = tn.Linear(4, 4)
    module.register_forward_hook(lambda module, x, out: -out)
    return module


def half_frozen():
    module = tn.Linear(4, 4)
    module.bias.requires_grad = False
    return module


IMAGE = (6, 6, 2)


@pytest.mark.parametrize(
    ("modules", "shape", "message"),
    [
        ([tn.Conv2d(2, 2, 3)], None, "give input_shape"),
        ([tn.Conv2d(3, 2, 3)], (3, 8, 8), r"must be \(height, width, channels\)"),
        ([tn.Conv2d(2, 2, 1)], (2, 8, 8), "for 2 columns or channels"),
        ([tn.Conv2d(2, 2, 3)], (36,), "needs images"),
        ([tn.Conv2d(2, 2, 3, groups=2)], IMAGE, "groups=2"),
        ([tn.Conv2d(2, 2, 3, dilation=2)], IMAGE, "no dilation"),
        ([tn.Conv2d(2, 2, 3, padding=1, padding_mode="reflect")], IMAGE, "no padding_mode"),
        ([tn.MaxPool2d(4, ceil_mode=True)], IMAGE, "no ceil_mode"),
        ([tn.AvgPool2d(3, 1, 1, count_include_pad=False)], IMAGE, "no count_include_pad"),
        ([tn.ZeroPad2d(1), tn.MaxPool2d(2)], IMAGE, "cannot pad like"),
        ([tn.ZeroPad2d((1, 0, 0, 0)), tn.Conv2d(2, 2, 3)], IMAGE, "neither even"),
        ([tn.ZeroPad2d(1), tn.ReLU()], IMAGE, "only just before"),
        ([tn.AdaptiveAvgPool2d(4)], IMAGE, "of one size"),
        ([tn.LayerNorm(6)], IMAGE, "over a row"),
        ([tn.Linear(6, 2)], IMAGE, "needs flat rows"),
        ([tn.Flatten()], IMAGE, "no Linear follows"),
        ([tn.Flatten(0)], IMAGE, "no start_dim"),
        ([tn.Dropout2d()], IMAGE, "no layer like Dropout2d"),
        ([tn.BatchNorm1d(4)], (4, 4), "only for flat rows"),
        ([tn.BatchNorm1d(4, affine=False)], (4,), "no affine"),
        ([tn.BatchNorm1d(4, momentum=None)], None, "no momentum"),
        ([tn.LayerNorm(4, bias=False)], None, "its bias"),
        ([tn.GELU("tanh")], (4,), "no approximate"),
        ([tn.Linear(4, 4), tn.Softmax(1)], None, "leave out Softmax"),
        ([tn.Linear(4, 4)] * 2, None, "used twice"),
        ([Doubled(4, 4)], (4,), "no layer like Doubled"),
        ([tn.TransformerEncoderLayer(4, 1, 4)], None, "no layer like Transformer"),
        ([hooked()], None, "hook"),
        ([half_frozen()], None, "only some"),
    ],
)
def test_what_does_not_convert_is_refused(modules, shape, message):
    with pytest.raises(ValueError, match=message):
        nn.from_torch(tn.Sequential(*modules), shape)


def test_other_refusals():
    with pytest.raises(TypeError, match="not OrderedDict"):
        nn.from_torch(tn.Linear(2, 2).state_dict())
    with pytest.raises(ValueError, match="Noisy is written in NumPy"):
        nn.Sequential([Noisy()]).build(3).to_torch()
    with pytest.raises(ValueError, match=r"rows of shape \(4, 3\)"):
        nn.Sequential([nn.BatchNorm()]).build((4, 3)).to_torch()


def calling(around):
    class Own(tn.Sequential):
        def __call__(self, x):
            return around(self, super().__call__, x)

    torch.manual_seed(0)
    return Own(tn.Linear(4, 5), tn.BatchNorm1d(5), tn.Dropout(), tn.Tanh(), tn.Linear(5, 3))


CHANGES = {
    "scaled input": lambda module, call, x: call(x / 255),
    "slightly scaled output": lambda module, call, x: call(x) * 1.00001,
    "wide clamp": lambda module, call, x: call(x.clamp(-1000, 1000)),
    "fewer columns": lambda module, call, x: call(x)[:, :1],
    "noise in training": lambda module, call, x: call(x + module.training * torch.randn_like(x)),
    "NaN": lambda module, call, x: call(x) * np.nan,
    "two outputs": lambda module, call, x: (call(x), x),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_call_that_changes_the_output_is_refused(name):
    module, stream = calling(CHANGES[name]), torch.get_rng_state()
    with pytest.raises(ValueError, match="cannot convert.* Own"):
        nn.from_torch(module)
    with pytest.raises(ValueError, match="cannot convert"):
        nn.from_torch(tn.Sequential(tn.Identity(), module))
    assert torch.equal(torch.get_rng_state(), stream)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_a_harmless_call_converts_and_the_module_is_left_alone(dtype):
    module = calling(lambda module, call, x: call(x.contiguous())).to(dtype)
    module[1].eval()
    before = copy.deepcopy(module.state_dict())
    module.last, module.lock = module[0].weight.sum(), threading.Lock()  # neither can be copied
    stream = torch.get_rng_state()
    model = nn.from_torch(module)
    assert torch.equal(torch.get_rng_state(), stream)
    assert [part.training for part in module] == [True, False, True, True, True]
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert model.layers[2].p == 0.5 and not model.layers[1].running_mean.any()
    assert_same_output(nn.from_torch(module.double()), module.eval(), data_for((4,))[0])


def test_global_hooks_are_refused_only_if_they_change_the_output():
    module, hooks = tn.Sequential(tn.Linear(4, 3), tn.ReLU()).double(), tn.modules.module
    with hooks.register_module_forward_hook(lambda module, x, out: None):
        model = nn.from_torch(module)
        assert_same_output(model, model.to_torch(), data_for((4,))[0])
    for register, hook in (
        (hooks.register_module_forward_hook, lambda module, x, out: out + 1),
        (hooks.register_module_forward_pre_hook, lambda module, x: 2 * x[0]),
    ):
        for convert in (lambda: nn.from_torch(module), model.to_torch):
            with register(hook), pytest.raises(ValueError, match="global hook"):
                convert()


@pytest.mark.parametrize("branching", [nn.Residual, lambda branch: nn.Concat([branch, []])])
@pytest.mark.parametrize("activation", [nn.ReLU, nn.LeakyReLU, nn.SiLU, nn.Dropout])
def test_in_place_is_refused_only_where_another_branch_would_see_it(branching, activation):
    branch = [activation(), nn.Dense(4), activation()]
    module = nn.Sequential([branching(branch)], seed=0, dtype="float64").build(4).to_torch()
    module[0][0][2].inplace = True
    assert_same_output(nn.from_torch(module, (4,)), module, data_for((4,))[0])
    module[0][0][0].inplace = True
    with pytest.raises(ValueError, match="inplace="):
        nn.from_torch(module, (4,))


def test_a_network_that_blows_up_rounding_still_converts():
    layers = [layer for _ in range(150) for layer in (nn.Dense(16), nn.BatchNorm(), nn.Tanh())]
    model = nn.Sequential(layers, seed=0).build(16)
    for layer in model.layers[::3]:
        layer.W = 4 * layer.W
    back = nn.from_torch(model.to_torch())
    np.testing.assert_array_equal(back.predict(np.eye(16)), model.predict(np.eye(16)))


@pytest.mark.parametrize("shape", [(3,), (4, 2, 3)])
def test_batch_norm_on_columns_far_from_zero(shape):
    model, X = far_from_zero(shape)
    module = model.to_torch()
    assert_same_output(model, module, X, atol=1e-5)
    np.testing.assert_array_equal(nn.from_torch(module, shape).predict(X), model.predict(X))

    plain = (tn.BatchNorm1d if len(shape) == 1 else tn.BatchNorm2d)(3).double()
    plain.load_state_dict(module[0].state_dict())
    rows = as_tensor(X.astype(float) + 4)
    torch.testing.assert_close(module.double().train()(rows), plain(rows), rtol=0, atol=1e-5)
    torch.testing.assert_close(module[0].running_mean, plain.running_mean, rtol=1e-14, atol=0)


def test_a_subclass_whose_predict_does_more_is_refused():
    with pytest.raises(ValueError, match="its own predict does more"):
        Standardizing([nn.Dense(2)], scale=255).build(3).to_torch()


@pytest.mark.parametrize(
    ("shape", "layers"),
    [
        ((6,), [nn.Dense(24), nn.Softplus(), nn.Reshape((3, 4, 2)), nn.Conv2D(3, 2), nn.ELU(0.5)]),
        ((4, 3, 2), [nn.Dense(5), nn.Reshape((-1, 4)), nn.Dense(3), nn.LayerNorm()]),
        ((4, 3, 2), [nn.Flatten(), nn.Reshape((2, 12)), nn.Dense(3)]),
    ],
)
def test_dense_layers_and_reshaping_on_any_rank(shape, layers):
    model = nn.Sequential(layers, seed=0, dtype="float64").build(shape)
    X = 20 * np.random.default_rng(0).normal(size=(5, *shape))
    assert_same_output(model, module := model.to_torch(), X)
    np.testing.assert_array_equal(nn.from_torch(module, shape).predict(X), model.predict(X))


def test_an_embedding_there_and_back():
    parts = (
        tn.Embedding(7, 4),
        tn.Flatten(),
        tn.Unflatten(1, (2, 6)),
        tn.Linear(6, 2),
        tn.Softplus(),
    )
    module, ids = tn.Sequential(*parts).double(), torch.tensor([[0, 6, 2], [3, 3, 1]])
    model = nn.from_torch(module, (3,))
    np.testing.assert_allclose(model.predict(ids.numpy()), module(ids).detach(), rtol=1e-12)
    assert torch.equal(model.to_torch()(ids), module(ids))
    with pytest.raises(ValueError, match="no padding_idx=0"):
        nn.from_torch(tn.Embedding(7, 4, padding_idx=0), (3,))
    with pytest.raises(ValueError, match="only as the first layer"):
        nn.Sequential([nn.ReLU(), nn.Embedding(7, 4)]).build(3).to_torch()


def test_a_module_is_refused_by_name():
    with pytest.raises(ValueError, match="layers.1 to PyTorch: Centred is a module"):
        nn.Sequential([nn.ReLU(), Centred()]).build(3).to_torch()
