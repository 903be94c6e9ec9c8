"""Studies share plans and fill the cores unasked, and find the same numbers."""

import threading
from contextlib import nullcontext

import joblib
import numpy as np
import pytest

import fastnn as nn
from fastnn import analysis
from fastnn._compiler import native
from fastnn._train import sharing
from fastnn.analysis import _bias_variance

PROBLEM = nn.datasets.Sine(rows=40)
X, y = PROBLEM.sample(np.random.default_rng(0))


def bias_variance(mlp, **options):
    given = dict(sample=PROBLEM.sample, truth=PROBLEM.truth, rounds=8, progress=False)
    return analysis.bias_variance(mlp, PROBLEM.grid(), **given, **options).means


def cross_validate(mlp):
    return analysis.cross_validate(mlp, X, y, cv=8, progress=False).validation_scores.tolist()


@pytest.mark.parametrize("study", [bias_variance, cross_validate])
def test_a_study_compiles_each_shape_once(study, monkeypatch):
    compiled, compile_step = [], native.compile_step
    monkeypatch.setattr(native, "compile_step", lambda g: compiled.append(1) or compile_step(g))
    mlp = nn.MLPRegressor(hidden_layer_sizes=(6,), max_iter=15, early_stopping=True, batch_size=8)
    sharing._known.clear()
    shared, count = study(mlp), len(compiled)
    monkeypatch.setattr(sharing, "_key", lambda network, job: None)
    assert study(mlp) == shared
    assert count <= 3 and len(compiled) - count >= 2 * 8


@pytest.mark.parametrize(
    ("options", "config", "in_threads"),
    [({}, None, True), ({"n_jobs": 1}, None, False), ({}, {"n_jobs": 1}, False)],
)
def test_bias_variance_takes_threads_unless_told_otherwise(
    options, config, in_threads, monkeypatch
):
    mlp, seen, fit = (
        nn.MLPRegressor(hidden_layer_sizes=(6,), max_iter=5),
        set(),
        _bias_variance.fit_with_groups,
    )
    expected = bias_variance(mlp, n_jobs=1)
    monkeypatch.setattr(_bias_variance, "get_num_threads", lambda: 2)
    monkeypatch.setattr(
        _bias_variance, "fit_with_groups", lambda *x: seen.add(threading.get_ident()) or fit(*x)
    )
    with joblib.parallel_config(**config) if config else nullcontext():
        assert bias_variance(mlp, **options) == expected
    assert (threading.get_ident() not in seen) == in_threads
