"""What users stored with a release opens whole, predicts what it did and trains on as it would."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import stored_cases as cases

import fastnn as nn

FOLDERS = [Path(__file__).parents[1] / "data" / "release_1"]

pytestmark = [
    pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
]


def unpickled(folder, name):
    return pickle.loads((folder / f"{name}.pickle").read_bytes())


def assert_as_recorded(folder, name, results, dtype):
    rounding = 1e-9 if dtype == np.float64 else 2e-5
    with np.load(folder / "expected.npz") as expected:
        assert {f"{name}.{key}" for key in results} == {k for k in expected if f"{name}." in k}
        for key, values in results.items():
            recorded = expected[f"{name}.{key}"]
            np.testing.assert_allclose(values, recorded, rounding, rounding, err_msg=key)


@pytest.mark.parametrize("name", cases.MODELS)
@pytest.mark.parametrize("form", ["file", "pickle", "file written again"])
def test_a_model(folder, name, form, tmp_path):
    if form == "pickle":
        model = unpickled(folder, name)
    else:
        model = nn.load(folder / f"{name}.safetensors", custom=cases.CUSTOM)
    if form == "file written again":
        model.save(tmp_path / "again.safetensors")
        model = nn.load(tmp_path / "again.safetensors", custom=cases.CUSTOM)
    assert_as_recorded(folder, name, cases.model_results(name, model), model.dtype)


@pytest.mark.parametrize("name", cases.MLPS)
@pytest.mark.parametrize("pickled_again", [False, True])
def test_an_mlp(folder, name, pickled_again):
    mlp = unpickled(folder, name)
    mlp = pickle.loads(pickle.dumps(mlp)) if pickled_again else mlp
    assert_as_recorded(folder, name, cases.mlp_results(name, mlp), mlp.model_.dtype)


@pytest.mark.parametrize("name", cases.TABULAR)
@pytest.mark.parametrize("form", ["pickle", "pickled again", "saved"])
def test_a_tabular_estimator(folder, name, form, tmp_path):
    pytest.importorskip("pandas")
    estimator = unpickled(folder, name)
    if form == "pickled again":
        estimator = pickle.loads(pickle.dumps(estimator))
    if form == "saved":
        estimator.save(tmp_path / "table.safetensors")
        estimator = nn.load(tmp_path / "table.safetensors")
    assert estimator.get_params().keys() == type(estimator)().get_params().keys()
    assert_as_recorded(folder, name, cases.tabular_results(name, estimator), np.float32)
    assert estimator.column_kinds_["seen"] == "date" and estimator.histories_[0].epochs == 3
