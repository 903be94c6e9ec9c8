"""Uses the notebook tools as a student would. `.ci/check-browser` runs this."""

import hashlib
import time

import pytest
from browser import notebook, wait_for
from selenium.webdriver import ActionChains
from selenium.webdriver.support.select import Select

METRIC = "<img src=x onerror=alert(1)> in $ per $"
OPEN = "import fastnn as nn\nplayground = nn.playground()\nplayground"
FINGERPRINT = """import hashlib
X, _ = nn.datasets.Moons().sample(0)
print("fingerprint", hashlib.sha256(playground.model.predict(X)).hexdigest())"""
FIT = f"""import time
import fastnn as nn

def slow(y, out):
    time.sleep(0.01)
    return abs(y - out).mean()

nn.models.mlp([8], 1).fit(
    *nn.datasets.Sine().sample(0), loss="mse", epochs=100_000, validation_split=0.2,
    metrics={{{METRIC!r}: slow}}, callbacks=[nn.LiveCurves()],
)"""
COUNT_REQUESTS = """window.requests = 0;
jupyterapp.shell.currentWidget.sessionContext.session.kernel.anyMessage.connect((_, sent) => {
    window.requests += sent.direction === "send" && sent.msg.header.msg_type === "comm_msg";
});"""


@pytest.fixture(scope="module")
def session():
    with notebook(OPEN, FINGERPRINT, FIT) as lab:
        lab.script(COUNT_REQUESTS)
        yield lab


@pytest.fixture
def lab(session):
    session.command("notebook:clear-all-cell-outputs")
    wait_for(lambda: not session.all(".fnn-playground"))
    session.run_cell(0)
    wait_for(lambda: session.text(".fnn-epochs") == "0")
    yield session
    # A request to any other host would fail, and show here.
    assert [line for line in session.browser.get_log("browser") if line["level"] == "SEVERE"] == []


def epochs(lab):
    return int(lab.text(".fnn-epochs").replace(",", ""))


def train_on(lab, more):
    goal = epochs(lab) + more
    wait_for(lambda: epochs(lab) >= goal)


def is_at_rest(lab):
    before = lab.script("return requests")
    time.sleep(0.5)
    return lab.script("return requests") == before


def test_it_learns_as_one_watches_and_its_code_gives_the_same_model(lab):
    lab.control("step").click()
    wait_for(lambda: epochs(lab) == 1)
    untrained = lab.script("return document.querySelector('.fnn-colours').toDataURL()")
    lab.control("batch_norm").click()
    lab.slide("dropout", 1)
    wait_for(lambda: "nn.BatchNorm(), nn.ReLU(), nn.Dropout(0.05)" in lab.text(".fnn-code"))
    lab.control("play").click()
    train_on(lab, 10)
    lab.slide("l2", 1)
    wait_for(lambda: lab.text(".fnn-code").count("\nmodel.fit(") == 2)
    Select(lab.control("speed")).select_by_visible_text("fast")
    wait_for(lambda: float(lab.text(".fnn-validation").rstrip("%")) > 90)
    lab.control("play").click()
    wait_for(lambda: is_at_rest(lab))
    assert lab.script("return document.querySelector('.fnn-colours').toDataURL()") != untrained

    names = {}
    exec(lab.text(".fnn-code"), names)
    assert lab.text(".fnn-validation") == "{:.1%}".format(
        names["model"].evaluate(names["X_val"], names["y_val"])["accuracy"]
    )
    X, _ = names["nn"].datasets.Moons().sample(0)
    lab.run_cell(1)
    printed = lab.find("[data-mime-type='application/vnd.jupyter.stdout']")
    assert hashlib.sha256(names["model"].predict(X)).hexdigest() in printed.get_property(
        "innerText"
    )


def test_pointing_at_a_unit_enlarges_it(lab):
    ActionChains(lab.browser).move_to_element(lab.find("[aria-label='Layer 2, unit 3']")).perform()
    wait_for(lambda: lab.text(".fnn-shown") == "Layer 2, unit 3")


def test_divergence_is_explained_and_training_can_start_again(lab):
    Select(lab.control("optimizer")).select_by_visible_text("sgd")
    lab.slide("rate", 10)
    lab.slide("l2", 10)
    lab.slide("batch_size", -4)
    lab.slide("rows", -5)
    lab.control("play").click()
    wait_for(lambda: "diverged" in lab.text(".fnn-message"))
    wait_for(lambda: is_at_rest(lab))
    lab.slide("rate", -6)
    lab.control("play").click()
    wait_for(lambda: lab.text(".fnn-message") == "")
    train_on(lab, 5)
    lab.control("reset").click()
    wait_for(lambda: epochs(lab) == 0)


def test_it_rests_when_out_of_sight_or_closed(lab):
    lab.control("play").click()
    train_on(lab, 3)
    lab.command("launcher:create")
    wait_for(lambda: is_at_rest(lab), 10)
    lab.command("docmanager:open", path="check.ipynb")
    train_on(lab, 5)
    lab.command("notebook:clear-all-cell-outputs")
    wait_for(lambda: is_at_rest(lab), 10)


def test_live_curves_grow_and_a_name_stays_text(lab):
    def points():
        curve = "document.querySelector('[aria-label=\"loss by epoch\"] polyline')"
        return lab.script(f"return {curve}?.points.length") or 0

    lab.command("notebook:clear-all-cell-outputs")
    lab.run_cell(2)
    first = wait_for(points)
    wait_for(lambda: points() > first)
    lab.command("notebook:interrupt-kernel")
    lab.find("[data-mime-type='application/vnd.jupyter.stderr']")
    assert lab.text(".jp-RenderedHTML svg:nth-of-type(2) text") == METRIC
    assert lab.all(".jp-RenderedHTML img, .jp-RenderedHTML mjx-container") == []


def test_after_a_restart_of_the_kernel_it_says_what_to_do(lab):
    restart = "jupyterapp.shell.currentWidget.sessionContext.restartKernel().then(arguments[0])"
    lab.browser.execute_async_script(restart)
    lab.control("play").click()
    wait_for(lambda: "run this one again" in lab.text(".fnn-message"))
    lab.browser.get_log("browser")  # drops Jupyter's own complaint about the lost kernel
