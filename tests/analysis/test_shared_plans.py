"""Studies share plans unasked, and find the same numbers."""

import numpy as np
import pytest

import fastnn as nn
from fastnn import analysis
from fastnn._compiler import native
from fastnn._train import sharing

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
