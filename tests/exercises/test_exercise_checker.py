"""Right answers pass in any style, and the rest get feedback that a student can act on."""

import subprocess
import sys
from html import escape

import numpy as np
import pytest
from exercise_answers import SOURCES, answer, defined_by

import fastnn as nn
from fastnn.exercises import check, task

STYLES = [
    *((name,) for name in SOURCES),
    ("dense", "A @ self.W.T => np.einsum('mi,oi->mo', A, self.W)", "self.dW = => self.dW +="),
    ("dense", ", training =>  ", "self.db = => self.db[:] ="),
    ("dense", "return self.Z => return self.Z.astype('float32')"),
    ("dropout", "self.rng.random(A.shape) >= self.p => np.random.binomial(1, 1 - self.p, A.shape)"),
    ("dropout", "A * self.M => np.where(self.M, A, 0)", "self, p => self, rate", "= p => = rate"),
    ("batch_norm", "Z.var(axis=0) => (Z**2).mean(0) - mean**2"),
    ("batch_norm", ", eps=1e-5, update_rate=0.1 =>  ", "= eps, update_rate => = 1e-5, 0.1"),
    ("l2", "np.zeros_like(b) => 0", "np.sum(W**2) => float(np.linalg.norm(W)) ** 2"),
    ("adam", "(m, v), => (v, m),"),
    ("adam", "m[...] = => m = moments[0] ="),
    ("adam", "betas=(0.9, 0.999) => b1=0.9, b2=0.999", "= betas, => = (b1, b2),"),
    ("attention", "-np.inf => S - 1e9"),
    ("attention", "-np.inf => -1e4"),
]


@pytest.mark.parametrize("style", STYLES, ids=str)
def test_a_right_answer_passes(style):
    feedback = check(style[0], answer(*style))
    assert feedback, feedback
    assert str(feedback).startswith(f"{style[0]}: all right")


@pytest.mark.parametrize(
    ("name", "built_in"),
    [
        ("Dense", nn.Dense),
        ("Drop-out", nn.Dropout(0.5)),
        ("batch norm", nn.BatchNorm),
        ("ADAM", nn.Adam()),
    ],
)
def test_the_compiled_layers_pass_under_any_spelling(name, built_in):
    assert check(name, built_in)


@pytest.mark.parametrize("name", ["dense", "dropout", "batch_norm", "attention"])
def test_a_module_passes_without_a_backward(name):
    feedback = check(name, answer(name, module=True))
    assert feedback, feedback


def test_an_exception_in_a_module_is_shown_with_the_students_line():
    error = check("attention", answer("attention", "P @ V => P @ V[:, :2]", module=True)).error
    assert error.startswith("Answer.forward stopped at line 15:\n    return P @ V[:, :2]\n")


def test_pytorchs_attention_passes_as_a_function():
    torch = pytest.importorskip("torch")

    def attention(Q, K, V, causal):
        attend = torch.nn.functional.scaled_dot_product_attention
        return attend(*map(torch.tensor, (Q, K, V)), is_causal=causal).numpy()

    assert check("self-attention", attention)
    assert (
        "causal out" in check("attention", lambda Q, K, V, causal: attention(Q, K, V, False)).wrong
    )


def test_an_instance_stands_for_its_class_and_is_left_alone():
    layer = answer("dense")(3)
    W = nn.Sequential([layer], seed=0).build((2,)).layers[0].W.copy()
    assert check("dense", layer)
    np.testing.assert_array_equal(layer.W, W)
    assert not check("dropout", answer("dropout", ">= => <")(0.5))  # right for this p alone


@pytest.mark.parametrize("name", SOURCES)
def test_a_skeleton_runs_and_asks_to_be_filled_in(name):
    feedback = check(name, defined_by(task(name).skeleton))
    assert not feedback and feedback.error.endswith("is not written yet.")
    assert task(name).statement in str(task(name)) and task(name).skeleton in str(task(name))


def test_forward_is_judged_before_backward_is_written():
    unfinished = answer("dense", "self.dW = dZ.T @ self.A => raise NotImplementedError")
    feedback = check("dense", unfinished)
    assert not feedback and feedback.right == ["Z"]
    assert feedback.error == "Answer.backward is not written yet."


@pytest.mark.parametrize(
    ("name", "edit", "place"),
    [
        ("dense", "dZ.sum(axis=0) => np.sum(dZ, axis=2)", "Answer.backward stopped at line 18"),
        ("dense", "self.A = A => self.A = a", "Answer.forward stopped at line 12"),
        ("l2", "np.sum(W**2) => np.sum(W**2, 5)", "Answer stopped at line 3"),
    ],
)
def test_an_exception_is_shown_with_the_students_line(name, edit, place):
    first, line, message = check(name, answer(name, edit)).error.splitlines()
    assert first == f"{place}:" and edit.split(" => ")[1] in line and "Error: " in message


@pytest.mark.parametrize(
    ("name", "given", "phrase"),
    [
        ("dense", nn.reference.dense_forward, "nn.Layer, but it is the function dense_forward"),
        ("dense", dict, "the class dict"),
        ("dense", None, "it is None"),
        ("dense", nn.ReLU, "arguments (units)"),
        ("dense", answer("dense", '"b" => "bias"', "self.b\n => self.bias\n"), "array self.b."),
        ("dense", answer("dense", "self.units)) => (1, self.units)))"), "should have (4,)"),
        ("dense", answer("dense", "return dZ @ self.W => pass"), "backward returned None"),
        ("batch_norm", answer("batch_norm", "running_var => var"), "self.running_var"),
        ("l2", nn.L2(0.1), "must be a function"),
        ("l2", lambda W: 0, "(W, b, lam, n)"),
        ("l2", lambda W, b, lam, n: 0, "three things"),
        ("adam", nn.reference.adam_update, "nn.Optimizer"),
        ("adam", answer("adam", "W -= => return W -"), "in place"),
        ("attention", lambda Q, K, V: V, "(Q, K, V, causal)"),
        ("attention", nn.ReLU, "(causal)"),
    ],
)
def test_a_wrong_form_is_named(name, given, phrase):
    feedback = check(name, given)
    assert not feedback and phrase in " ".join(feedback.error.split())


@pytest.mark.parametrize("name", ["convolution", nn.Dense])
def test_an_unknown_exercise_lists_the_known_ones(name):
    with pytest.raises(ValueError, match="dense, dropout, batch_norm, l2, adam, attention"):
        check(name, "dense")


def test_a_reason_is_given_once():
    text = str(check("dropout", answer("dropout", " / (1 - self.p) =>  ")))
    assert text.count("is missing") == 1 and "The same slip as in A_d." in text


def test_text_stays_text_in_html():
    markup = "<img src=x>&"
    raising = check("l2", answer("l2", f"penalty = => raise ValueError('{markup}') #"))
    returning = check("l2", lambda W, b, lam, n: (markup, W, b))
    for feedback in raising, returning:
        assert escape(markup) in feedback._repr_html_() and "<img" not in feedback._repr_html_()
    assert escape('add_parameter("W"') in task("dense")._repr_html_()


def test_the_package_is_imported_on_first_use():
    code = (
        "import sys, fastnn; assert 'fastnn.exercises' not in sys.modules; fastnn.exercises.check"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
