"""The MLP estimators on tables and labels as people bring them."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from sklearn import config_context
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

import fastnn as nn

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).normal(size=(60, 3))
labels = (X[:, 0] > 0.5).astype(int)
SETTINGS = dict(hidden_layer_sizes=(6,), max_iter=5, learning_rate_init=0.05, random_state=0)


@pytest.fixture(
    params=["pandas.DataFrame", "polars.DataFrame", "pyarrow.table", "pyarrow.record_batch"]
)
def table(request):
    library, maker = request.param.split(".")
    make = getattr(pytest.importorskip(library), maker)
    return lambda order, values=X: make({name: values[:, "abc".index(name)] for name in order})


def test_inputs_in_another_order_are_refused(table):
    mlp = nn.MLPRegressor(**SETTINGS).fit(table("abc"), labels)
    plain = nn.MLPRegressor(**SETTINGS).fit(X, labels)
    np.testing.assert_array_equal(mlp.predict(table("abc")), plain.predict(X))
    with pytest.raises(ValueError, match="same order"):
        mlp.predict(table("cba"))
    with pytest.raises(ValueError, match="same order"):
        mlp.fit(table("abc"), labels, X_val=table("cba"), y_val=labels)


def test_numbered_columns_in_another_order_are_refused():
    frame = pytest.importorskip("pandas").DataFrame(X)
    mlp = nn.MLPRegressor(**SETTINGS).fit(frame, labels)
    np.testing.assert_array_equal(mlp.predict(frame), mlp.predict(X))
    with pytest.raises(ValueError, match="another order"):
        mlp.predict(frame[[2, 1, 0]])


@pytest.mark.parametrize(("kind", "y"), [(nn.MLPRegressor, X), (nn.MLPClassifier, 1 * (X > 0))])
def test_targets_are_matched_by_name(table, kind, y):
    plain = kind(**SETTINGS).fit(X, y, X_val=X, y_val=y).partial_fit(X, y)
    named = kind(**SETTINGS).fit(X, table("abc", y), X_val=X, y_val=table("cba", y))
    named.partial_fit(X, table("bca", y))
    assert named.validation_scores_ == plain.validation_scores_
    assert named.score(X, table("cab", y)) == named.score(X, y) == pytest.approx(plain.score(X, y))
    assert named.fit(X, table("cba", y[:, ::-1])).score(X, y) == kind(**SETTINGS).fit(X, y).score(
        X, y
    )


def test_validation_rows_that_missed_a_step_are_shown_the_routing():
    pipeline = make_pipeline(PCA(2), nn.MLPRegressor(**SETTINGS))
    with pytest.raises(ValueError, match="(?s)has 3 features.*transform_input"):
        pipeline.fit(X, labels, mlpregressor__X_val=X, mlpregressor__y_val=labels)


@pytest.mark.parametrize(
    ("library", "make"),
    [
        ("numpy", lambda _, y: y),
        ("numpy", lambda _, y: [np.nan if label is None else label for label in y]),
        ("pandas", lambda pd, y: pd.Series(y, dtype="string")),
        ("pandas", lambda pd, y: pd.array(y, dtype="string")),
        ("polars", lambda pl, y: pl.Series(y, dtype=pl.Categorical)),
        ("pyarrow", lambda pa, y: pa.array(y).dictionary_encode()),
        ("pyarrow", lambda pa, y: pa.chunked_array([y]).dictionary_encode()),
        ("pyarrow", lambda pa, y: pa.chunked_array([y]).dictionary_encode("encode")),
    ],
)
def test_a_missing_label_is_refused(library, make):
    library, names = pytest.importorskip(library), np.array(["nan", "None"])[labels].tolist()
    whole, holed = make(library, names), make(library, [*names[:7], None, *names[8:]])
    mlp = nn.MLPClassifier(**SETTINGS).fit(X, whole)
    assert mlp.classes_.tolist() == ["None", "nan"]
    for call in [
        lambda: mlp.fit(X, holed),
        lambda: mlp.fit(X, whole, X_val=X, y_val=holed),
        lambda: mlp.score(X, holed),
        lambda: nn.analysis.split(X, holed),
        lambda: nn.analysis.cross_validate(mlp, X, holed),
        lambda: nn.analysis.bias_variance(mlp, X, holed, X_train=X, y_train=whole),
    ]:
        with pytest.raises(ValueError, match="missing labels.* row 7"):
            call()


def test_sparse_labels_are_read_as_dense_ones():
    y = (X > 0).astype(int)
    fits = [nn.MLPClassifier(**SETTINGS).fit(X, given) for given in (y, scipy.sparse.csr_array(y))]
    np.testing.assert_array_equal(*(mlp.predict_proba(X) for mlp in fits))


def test_transformers_may_give_polars_tables():
    pytest.importorskip("polars")
    pipeline = make_pipeline(StandardScaler(), nn.MLPClassifier(early_stopping=True, **SETTINGS))
    expected = pipeline.fit(X, labels).predict_proba(X)
    with config_context(transform_output="polars"):
        np.testing.assert_array_equal(pipeline.fit(X, labels).predict_proba(X), expected)


@pytest.mark.parametrize("class_weight", [{"0": 1, "1": 4}, {"1": 4}, {1: 4}])
def test_class_weights_on_labels_that_look_like_numbers(class_weight):
    expected = nn.MLPClassifier(**SETTINGS).fit(X, labels, 1 + 3 * labels).predict_proba(X)
    mlp = nn.MLPClassifier(class_weight=class_weight, **SETTINGS).fit(X, labels.astype(str))
    np.testing.assert_allclose(mlp.predict_proba(X), expected)
    with pytest.raises(ValueError, match="names {'one'}"):
        mlp.set_params(class_weight={"one": 4}).fit(X, labels.astype(str))


def test_balanced_classes_count_the_sample_weights():
    copies = 1 + np.arange(60) % 3
    balance = compute_sample_weight("balanced", np.repeat(labels, copies))[np.cumsum(copies) - 1]
    expected = nn.MLPClassifier(**SETTINGS).fit(X, labels, copies * balance)
    mlp = nn.MLPClassifier(class_weight="balanced", **SETTINGS).fit(X, labels, copies)
    np.testing.assert_allclose(mlp.predict_proba(X), expected.predict_proba(X))


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_text_that_never_repeats_is_refused_but_a_small_alphabet_is_not():
    rows, names = np.zeros((1000, 1)), [f"ticket {i}" for i in range(1000)]
    mlp = nn.MLPClassifier(**SETTINGS)
    for call in [
        lambda: mlp.fit(rows, names),
        lambda: nn.analysis.cross_validate(mlp, rows, names, cv="loo"),
        lambda: nn.analysis.tune(mlp, rows, names, {"alpha": [1]}),
        lambda: nn.analysis.bias_variance(mlp, rows, names, X_train=rows, y_train=names),
    ]:
        with pytest.raises(ValueError, match="1,000 different labels in 1,000 rows"):
            call()
    with pytest.raises(ValueError, match="1000 classes.*stratify=False"):
        nn.analysis.split(rows, names)
    assert len(mlp.fit(rows[:26], names[:26]).classes_) == 26
    assert len(mlp.fit(rows, names[:500] * 2).classes_) == 500


def test_many_classes_are_predicted_in_chunks():
    mlp = nn.MLPClassifier(**SETTINGS).partial_fit(X, labels, classes=np.arange(10_000))
    rows = np.tile(X, (50, 1))  # their logits would take 240 MB
    tracemalloc.start()
    predicted, peak = mlp.predict(rows), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80e6
    np.testing.assert_array_equal(predicted[-600:], mlp.predict_proba(rows[:600]).argmax(axis=1))
