"""Each slip is made in a right answer. The checker must name just those outputs, and the cause."""

import pytest
from exercise_answers import answer

from fastnn.exercises import check

NEXT = "\n        "  # a new line in a method
INPUTS, ADAM, BOTH = "leaving the inputs alone", "first step, later steps", "out, causal out"
STATISTICS = "out, running_mean, running_var, dgamma, dZ"
SPREAD, SCALE = "out, inference, dgamma, dZ", "self.M / (1 - self.p)"

# The wrong outputs, a phrase in what is said of the first, and the edits.
SLIPS = {
    "dense": [
        ("Z", "never added", " + self.b =>  "),
        ("Z", "W is transposed", "self.W.T => self.W"),
        ("Z", "ReLU", "return self.Z => return np.maximum(self.Z, 0)"),
        ("Z", "Entry", "return self.Z => return self.Z + (not training) * 1e-3"),
        ("dW", "dW is transposed", "dZ.T @ self.A => self.A.T @ dZ"),
        ("dW", "previous layer", "dZ.T @ self.A => dZ.T @ self.Z"),
        ("dW", "over the samples", "dZ.T @ self.A => dZ @ self.A.T"),
        ("dW", "never set", "self.dW = => dW ="),
        ("dW", "-1 times", "dZ.T @ self.A => -dZ.T @ self.A"),
        ("dW, db", "a mean", "@ self.A => @ self.A / len(dZ)", "dZ.sum => dZ.mean"),
        ("db", "wrong axis", "axis=0 => axis=1"),
        ("dA", "W is transposed", "dZ @ self.W => dZ @ self.W.T"),
        ("parameters", "W alone", "self.units)) => self.units), penalized=True)"),
        ("parameters", "at random", "W, penalized => 0 * W, penalized"),
        ("parameters", "optimizer's job", f"return dZ => self.b -= self.db{NEXT}return dZ"),
        (INPUTS, "input of forward", "self.A = A => self.A = A.copy()",
         f"return self.Z => A *= 2{NEXT}return self.Z"),
    ],
    "dropout": [
        ("A_d, dA", "1/(1 - p) is missing", f"{SCALE} => self.M"),
        ("dA", "1/(1 - p) is missing", f"dA_d * {SCALE} => dA_d * self.M"),
        ("dA", "mask is missing", "dA_d * self.M => dA_d"),
        ("dA", "inverted", "dA_d * self.M => dA_d * ~self.M"),
        ("dA", "new mask", "dA_d * self.M => dA_d * (self.rng.random(dA_d.shape) >= self.p)"),
        ("A_d, dA", "divided by p", "(1 - self.p) => self.p"),
        ("A_d, dA", "multiplied", "/ (1 => * (1"),
        ("A_d, dA", "twice", "(1 - self.p) => (1 - self.p) ** 2"),
        ("mask", "probability of keeping", ">= => <"),
        ("mask, A_d, dA", "probability of keeping", ">= => <", "(1 - self.p) => self.p"),
        ("mask", "Nothing is dropped", ">= self.p => >= 0"),
        ("mask", "With p = 0.3", "rng.random => rng.standard_normal"),
        ("mask", "share one mask", "(A.shape) => (A.shape[1])"),
        ("mask", "Whole rows", "(A.shape) => ((len(A), 1))"),
        ("mask", "Every step", "self.rng => np.random.default_rng(0)"),
        ("mask", "independent of A", "self.rng.random(A.shape) >= self.p => "
         "abs(A) >= np.quantile(abs(A), self.p + self.rng.random() * self.p / 999)"),
        ("mask", "fixed number", "random(A.shape) => random(A.shape).argsort() / A.shape[1]"),
        ("inference", "dropped in inference", "not training => False"),
        ("inference", "multiplied by 1 - p", "return A\n => return A * (1 - self.p)\n"),
        ("inference", "divided by 1 - p", "return A\n => return A / (1 - self.p)\n"),
        (INPUTS, "input of backward", f"return dA_d * self.M => dA_d *= self.M{NEXT}return dA_d"),
    ],
    "batch_norm": [
        (STATISTICS, "mean needs its 1/m", "Z.mean => Z.sum", "Z.var(axis=0) => "
         "((Z - mean) ** 2).mean(0)"),
        ("out, running_mean, dgamma, dZ", "mean needs its 1/m", "Z.mean => Z.sum"),
        ("out, running_var, dgamma, dZ", "variance needs", "Z.var(axis=0) => Z.var(0) * m"),
        ("out, running_var, dgamma, dZ", "unbiased", "var(axis=0) => var(0, ddof=1)"),
        (STATISTICS, "whole array", "axis=0 =>  "),
        (STATISTICS, "wrong axis", "axis=0 => axis=1, keepdims=True", "(mean - => (mean[:, 0] -",
         "(var * => (var[:, 0] *"),
        (STATISTICS, "wrong axis", "axis=0 => axis=1"),
        (SPREAD, "outside the root", "np.sqrt(var + self.eps) => (np.sqrt(var) + self.eps)"),
        (SPREAD, "ε is missing", " + self.eps =>  "),
        (SPREAD, "root is missing", "np.sqrt =>  "),
        (SPREAD, "eps=0.01", "+ self.eps => + 1e-5"),
        ("out, inference", "β is never", " + self.beta =>  "),
        ("dZ", "γ is missing", "self.gamma * self.r => self.r"),
        ("running_var", "unbiased", " * m / (m - 1) =>  "),
        ("running_mean, running_var", "swapped", "self.rate * => (1 - self.rate) *"),
        ("running_mean, running_var", "does not move", "self.rate * => 0 *"),
        ("inference, starting values", "batch's statistics", "if training => if True"),
        ("dbeta", "a mean", "self.dbeta = dbeta => self.dbeta = dout.mean(0)"),
        ("dbeta", "wrong axis", "self.dbeta = dbeta => self.dbeta = dout.sum(1)"),
        ("dgamma", "uses Z.", "self.dgamma = dgamma => self.dgamma = (dout * self.Z).sum(0)"),
        ("dZ", "μ is treated", " - dbeta =>  "),
        ("dZ", "σ² is treated", " - self.Z_norm * dgamma =>  "),
        ("dZ", "each row gets dμ / m", "- dbeta => - m * dbeta"),
        ("dZ", "1/m is missing", "self.r / m => self.r"),
        ("starting values", "must be 1", '"gamma", np.ones => "gamma", np.zeros'),
    ],
    "l2": [
        ("penalty, dW", "n is missing", "(2 * n) => 2", "lam / n => lam"),
        ("dW", "λ is missing", "lam / n => 1 / n"),
        ("penalty", "multiplied by n", "(2 * n) => 2 * n"),
        ("penalty", "1/2 is missing", "(2 * n) => n"),
        ("dW", "1/2 is missing", "lam / n => 2 * lam / n"),
        ("dW", "still there", "lam / n => lam / (2 * n)"),
        ("penalty", "bias is penalized", "np.sum(W**2) => (np.sum(W**2) + b @ b)"),
        ("db", "bias is penalized", "np.zeros_like(b) => lam / n * b"),
        ("penalty", "a mean", "np.sum => np.mean"),
        ("penalty", "the norm", "np.sum(W**2) => np.linalg.norm(W)"),
        ("penalty", "Square first", "np.sum(W**2) => np.sum(W) ** 2"),
        ("penalty", "shape is (4, 4)", "np.sum(W**2) => W**2"),
        ("dW", "This is L1", "n * W => n * np.sign(W)"),
        ("dW", "sign is wrong", "lam / n => -lam / n"),
        ("db", "It is None", "np.zeros_like(b) => None"),
        (INPUTS, "changes W in place", "lam / n * W => np.multiply(W, lam / n, out=W)"),
    ],
    "adam": [
        (ADAM, "W never changes", "W -= => W = W -"),
        ("later steps", "m is lost", "m[...] => m"),
        ("later steps", "v is lost", "m[...] => m", "v[...] => v"),
        (ADAM, "correction of m", " / (1 - b1**step) =>  ", " / (1 - b2**step) =>  "),
        (ADAM, "correction of v", " / (1 - b2**step) =>  "),
        ("later steps", "lack their power", "**step =>  "),
        (ADAM, "one step ahead", "**step => ** (step + 1)"),
        ("later steps", "are stored", f"W -= => m[...], v[...] = m_hat, v_hat{NEXT}W -="),
        (ADAM, "inside the root", "(v_hat) + self.eps => (v_hat + self.eps)"),
        (ADAM, "before v is corrected", "+ self.eps => + self.eps / (1 - b2**step) ** 0.5"),
        (ADAM, "ε is missing", " + self.eps =>  "),
        (ADAM, "root is missing", "np.sqrt =>  "),
        ("later steps", "swapped", "(b1, b2) => (b2, b1)"),
        (ADAM, "uphill", "W -= => W +="),
        ("later steps", "self.lr", "-= lr => -= self.lr"),
        ("a second parameter", "all parameters",
         f"(m, v), => step = self.t = getattr(self, 't', 0) + 1{NEXT}(m, v),"),
        (INPUTS, "changes dW", "dW**2 => np.square(dW, out=dW)"),
    ],
    "attention": [
        (BOTH, "not divided by √d", " / np.sqrt(d) =>  "),
        (BOTH, "divided by d,", "np.sqrt(d) => d"),
        (BOTH, "multiplied by √d", "/ np.sqrt(d) => * np.sqrt(d)"),
        (BOTH, "a third", "np.sqrt(d) => np.sqrt(x.shape[-1])"),
        (BOTH, "root of the length", "np.sqrt(d) => np.sqrt(time)"),
        (BOTH, "K Qᵀ", "Q @ K. => K @ Q."),
        (BOTH, "not transposed", "K.swapaxes(1, 2) => K"),
        (BOTH, "softmax is missing", "return P @ => return S @"),
        (BOTH, "over the keys", "axis=-1, keep => axis=1, keep"),
        (BOTH, "the batch", "axis=-1, keep => axis=0, keep"),
        (BOTH, "whole array", "axis=-1, keep => keep"),
        ("large scores", "overflows", " - S.max(axis=-1, keepdims=True) =>  "),
        ("large scores", "0/0", "S.max(axis=-1, keepdims=True) => S.max()"),
        ("large scores", "Entry", "S - S.max(axis=-1, keepdims=True) => S.clip(-50, 50)"),
        ("causal out", "mask is missing", "if self.causal => if False"),
        ("out", "even when", "if self.causal => if True"),
        ("causal out", "inverted", "S, -np.inf => -np.inf, S"),
        ("causal out", "inverted", "S, -np.inf => S - 1e9, S"),
        ("causal out", "transposed", "bool) => bool).T"),
        ("causal out", "see itself", "time, dtype => time, k=-1, dtype"),
        ("causal out", "see itself", "time, dtype => time, k=-1, dtype", "np.inf => 1e9"),
        ("causal out", "the next one", "time, dtype => time, k=1, dtype"),
        ("causal out", "exp(0)", "-np.inf => 0"),
        ("causal out", "after the softmax", "-np.inf => S",
         "return P => return (np.tril(P) if self.causal else P)"),
        ("dQ, dK", "gradient must be too", " / Q.shape[-1] ** 0.5 =>  "),
        ("dQ, dK", "whole row", "(dP * P).sum(-1, keepdims=True) => dP * P"),
        ("dV", "transpose is missing", "P.swapaxes(1, 2) => P"),
    ],
}  # fmt: skip


@pytest.mark.parametrize(
    ("name", "outputs", "phrase", "edits"),
    [
        pytest.param(name, outputs, phrase, edits, id=f"{name}: {phrase}")
        for name, slips in SLIPS.items()
        for outputs, phrase, *edits in slips
    ],
)
def test_a_slip_is_found_and_explained(name, outputs, phrase, edits):
    feedback, outputs = check(name, answer(name, *edits)), outputs.split(", ")
    assert not feedback
    assert set(feedback.wrong) == set(outputs), feedback
    assert phrase in feedback.wrong[outputs[0]], feedback


@pytest.mark.parametrize(
    ("name", "output", "phrase", "edit"),
    [
        ("dense", "Z", "W is transposed", "self.W.T => self.W"),
        ("dropout", "mask", "probability of keeping", ">= => <"),
        ("batch_norm", "running_var", "unbiased", " * m / (m - 1) =>  "),
        ("attention", "out", "not divided by √d", " / np.sqrt(d) =>  "),
        ("attention", "causal out", "see itself", "time, dtype => time, k=-1, dtype"),
        ("attention", "large scores", "overflows", " - S.max(axis=-1, keepdims=True) =>  "),
        ("attention", "dV", "all zeros", "P @ V => P @ nn.functional.stop_gradient(V)"),
    ],
)
def test_a_slip_in_a_module_is_explained_too(name, output, phrase, edit):
    feedback = check(name, answer(name, edit, module=True))
    assert not feedback and phrase in feedback.wrong.get(output, ""), feedback


def test_two_slips_in_one_output_are_both_named():
    edits = "var(axis=0) => var(0, ddof=1)", "np.sqrt(var + self.eps) => (var**0.5 + self.eps)"
    said = check("batch_norm", answer("batch_norm", *edits)).wrong["out"]
    assert "unbiased" in said and "outside the root" in said


def test_gradients_are_not_called_right_while_attention_is_wrong():
    assert check("attention", answer("attention", " / np.sqrt(d) =>  ")).right == []


def test_an_unknown_slip_gets_numbers_and_no_guess():
    said = check("dense", answer("dense", "+ self.b => + self.b**2")).wrong["Z"]
    assert said.startswith("Entry [")
