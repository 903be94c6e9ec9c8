"""The sides of the benchmark of modules do the same work, and its ratios are rightly made."""

import os
import sys
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from unittest.mock import patch

import numpy as np
import pytest

pytest.importorskip("bench", reason="the benchmarks are only in a checkout")

import fastnn as nn
from bench import modules, shakespeare
from bench.module_cases import CASES
from bench.networks import NETWORKS
from bench.sides import MODULE_SIDES, installed, with_fastnn, with_written_norm
from bench.sides import fastnn_modules as ours
from bench.worker import Worker

# So short that a few steps reach every part of the schedule.
SHORT_RECIPE = CASES["gpt"].recipe._replace(warmup=2, steps=4)


@pytest.fixture(scope="module")
def workers():
    """Processes of their own, because the peers change settings that would reach other tests."""
    path = {"PYTHONPATH": os.pathsep.join(sys.path)}  # so that they find this file
    with Worker(1, path) as torch, Worker(1, path) as jax:
        yield {"torch": torch, "jax": jax}


def losses(side, case, noise):
    """Of five steps, with the side's random draws replaced by `noise`."""
    draw = {
        "fastnn": "examples.modules.autoencoder.normal_like",
        "torch": "torch.randn_like",
        "jax": "jax.random.normal",
    }
    fit = import_module(MODULE_SIDES[side]).trainer(case)
    with patch(draw[side], lambda like, *_: like.new_tensor(noise) if side == "torch" else noise):
        return [fit(1) for _ in range(5)]


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("side", ["torch", "jax"])
def test_the_sides_compute_the_same_losses(side, name, workers, rng):
    if not installed([side]):
        pytest.skip(f"{side} is not installed")
    # One batch an epoch, and the same noise for each row, so that no side's shuffle matters.
    case = replace(CASES[name], batch=4, steps=1, dtype="float64")
    case = ours.with_weights(replace(case, recipe=case.recipe and SHORT_RECIPE))
    noise = rng.standard_normal(16)
    theirs = workers[side].call(f"{__name__}:losses", side, case, noise)
    # optax computes a schedule in float32, and clips with no ε.
    tolerance = 1e-6 if case.recipe and side == "jax" else 1e-9
    np.testing.assert_allclose(theirs, losses("fastnn", case, noise), rtol=tolerance)


@pytest.mark.skipif(not find_spec("torch"), reason="torch is not installed")
def test_both_sides_of_the_recipe_reach_the_same_validation_loss(workers, rng):
    case = replace(CASES["gpt"], batch=2, dtype="float64", recipe=SHORT_RECIPE)
    job = shakespeare.prepare("".join(rng.choice(list("to be, or n"), 2_000)), case)
    _, expected = workers["torch"].call("bench.sides.torch_modules:follow_recipe", *job)
    assert ours.follow_recipe(*job)[1] == pytest.approx(expected, rel=1e-9)


def test_the_recipe_predicts_the_next_character_and_keeps_the_last_tenth_apart():
    text = "".join(map(chr, range(256, 256 + 2_000)))  # each id is then its own position
    _, (X, y), (X_val, y_val) = shakespeare.prepare(text, CASES["gpt"])
    assert X.shape == (24_000, 64) and (X.min(), y.max()) == (0, 1_799)
    np.testing.assert_array_equal(X_val.ravel(), 1_800 + np.arange(3 * 64))
    assert np.array_equal(y, X + 1) and np.array_equal(y_val, X_val + 1)


@pytest.mark.parametrize(("text", "message"), [(None, "No such file"), ("Exit.", "but has 5")])
def test_the_recipe_says_what_is_wrong_with_its_text(text, message, tmp_path, capsys):
    if text:
        (tmp_path / "play.txt").write_text(text)
    with pytest.raises(SystemExit, match="2"):
        shakespeare.main([str(tmp_path / "play.txt")])
    assert message in capsys.readouterr().err


def test_the_table_has_each_peer_at_its_best_over_fastnn_on_two_threads():
    def result(**times):
        return {side: {"us": {"1": one, "2": two}} for side, (one, two) in times.items()}

    results = {
        "gated": result(fastnn=(1, 2), torch=(4, 9), jax=(3, 2)),
        "siamese": result(fastnn=(2, 1), torch=(9, 8), jax=(4, 5)),
        "gpt": result(fastnn=(3, 2), torch=(2, 1), jax=(4, 4)),
    }
    assert modules.speeds(results).splitlines()[2:] == [
        "| `gated` | 1.00 | 2.00 | 4.00 | 2.00 | 2.00 | 1.00 |",
        "| `siamese` | 2.00 | 1.00 | 8.00 | 4.00 | 8.00 | 4.00 |",
        "| `gpt` | 3.00 | 2.00 | 1.00 | 4.00 | 0.500 | 2.00 |",
        "| Geometric mean of the examples |  |  |  |  | 4.00 | 2.00 |",
        "| Geometric mean of all |  |  |  |  | 2.00 | 2.00 |",
    ]


def test_a_peer_that_ran_only_some_networks_has_gaps_and_no_mean():
    us = {"us": {"1": 4, "2": 2}}
    results = {"gated": {"fastnn": us}, "gpt": {"fastnn": us, "compiled": {"us": {"1": 6}}}}
    assert modules.speeds(results).splitlines()[2:] == [
        "| `gated` | 4.00 | 2.00 | - | - |",
        "| `gpt` | 4.00 | 2.00 | 6.00 | 3.00 |",
        "| Geometric mean of the examples |  |  |  | - |",
        "| Geometric mean of all |  |  |  | - |",
    ]


def test_batch_norm_as_a_module_trains_like_the_built_in_one():
    network = replace(NETWORKS["tiny"], steps=3, dtype="float64")
    built_in, written = (
        with_fastnn.build(network, norm=norm).fit(*network.data(), loss="cross_entropy", epochs=2)
        for norm in (nn.BatchNorm, with_written_norm.WrittenBatchNorm)
    )
    np.testing.assert_allclose(written["loss"], built_in["loss"], rtol=1e-9)
