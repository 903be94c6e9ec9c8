"""Ctrl-C, forks, workers, limits on threads and leaks: what needs a process of its own."""

import importlib.util
import multiprocessing
import os
import sys

import joblib
import pytest
from model_helpers import fitted, labelled, run_python, state
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

import fastnn as nn
from fastnn._native.builds import build_for

linux = pytest.mark.skipif(sys.platform != "linux", reason="uses fork, or Linux's accounts")
several_threads = pytest.mark.skipif(
    not build_for("float32").OPENMP or joblib.cpu_count() < 2, reason="needs OpenMP and two cores"
)
# `train` is large enough to ask for two threads.
PRELUDE = """
import os, signal, sys, time
import numpy as np
import fastnn as nn
X = np.random.default_rng(0).normal(size=(512, 256))
def new_model():
    return nn.models.mlp([256, 256], 256, batch_norm=True, seed=0)
def train():
    model = new_model()
    model.fit(X, X, loss="mse", batch_size=256)
    return model.predict(X).tobytes()
"""


def run(code, before="", **variables):
    environment = {k: v for k, v in os.environ.items() if k != "OMP_NUM_THREADS"} | variables
    return run_python(before + PRELUDE + code, env=environment)


def test_ctrl_c_is_heard_soon_and_leaves_a_model_that_resumes(tmp_path):
    # Counted in CPU time, which a busy machine does not stretch.
    delays = run(f"""
import threading
nn.set_num_threads(1)
signal.signal(signal.SIGINT, signal.default_int_handler)
def press_ctrl_c():
    global pressed
    due = time.process_time() + 0.3
    while (pressed := time.process_time()) < due:
        time.sleep(0.01)
    signal.raise_signal(signal.SIGINT)
long = np.broadcast_to(X[0].astype("f4"), (100_000, 256))
for rows, epochs, batch_size in ((X, 10**9, 64), (long, 10**3, 16)):
    model = new_model()
    threading.Thread(target=press_ctrl_c).start()
    try:
        model.fit(rows, rows, loss="mse", epochs=epochs, batch_size=batch_size)
    except KeyboardInterrupt:
        print(time.process_time() - pressed)
    assert model.steps > 0 and model.history.epochs == model.steps // (len(rows) // batch_size)
    model.save({str(tmp_path / "model.safetensors")!r})
    loaded = nn.load({str(tmp_path / "model.safetensors")!r})
    assert model.fit(X, X) == loaded.fit(X, X)
    assert np.array_equal(model.predict(X), loaded.predict(X))
""")
    assert len(delays.split()) == 2 and max(map(float, delays.split())) < 0.2


USE_OPENMP = "import numpy, sklearn.cluster as c; c.KMeans(2, n_init=1).fit(numpy.eye(600))\n"
if importlib.util.find_spec("torch"):
    USE_OPENMP += "import torch; torch.set_num_threads(2); torch.ones(10**6).exp().sum()\n"
FORK = """
import os, signal
if os.fork() == 0:
    signal.alarm(200)
    exec({!r})
    os._exit(0)
assert os.wait()[1] == 0
"""
SAME_BITS = "assert train() == expected\n"


@linux
def test_fit_fork_and_fit_then_other_users_of_openmp():
    code = "expected = train()\n" + FORK.format(SAME_BITS) + USE_OPENMP + SAME_BITS
    assert run(code + "print('finished')") == "finished"


@linux
def test_other_users_of_openmp_then_a_fork_before_and_after_the_import():
    before = USE_OPENMP + FORK.format(PRELUDE + "train()")
    code = FORK.format("train()") + "expected = train()\n" + FORK.format(SAME_BITS)
    assert run(code + "print('finished')", before) == "finished"


def test_a_spawned_process_gets_the_same_bits():
    X, y = labelled()
    model = fitted(X, y)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        resumed = pool.apply_async(fitted, (X, y, model)).get(timeout=300)
    assert_array_equal(state(resumed), state(fitted(X, y, model)))


def test_joblib_workers_share_the_cores():
    assert run("""
import joblib
def work():
    return train(), nn.get_num_threads()
results = joblib.Parallel(2)(joblib.delayed(work)() for _ in range(2))
share = max(1, joblib.cpu_count() // 2)
print(all(bits == train() and count <= share for bits, count in results))
""").endswith("True")


ONE_CORE = "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
COUNT_THREADS = """
before = len(os.listdir("/proc/self/task"))
train()
print(nn.get_num_threads(), len(os.listdir("/proc/self/task")) - before)
"""


@linux
@several_threads
@pytest.mark.parametrize(
    "code, variables, expected",
    [
        ("nn.set_num_threads(2)", {}, "2 1"),
        ("nn.set_num_threads(1)", {}, "1 0"),
        ("nn.set_num_threads(2)", {"OMP_NUM_THREADS": "1"}, "1 0"),
        ("import threadpoolctl; threadpoolctl.threadpool_limits(1, 'openmp')", {}, "1 0"),
        (ONE_CORE, {}, "1 0"),
        (ONE_CORE + "nn.set_num_threads(8)", {}, "1 0"),
        (ONE_CORE + "nn.set_num_threads(8)", {"OMP_NUM_THREADS": "1"}, "1 0"),
        (ONE_CORE + "nn.set_num_threads(8)", {"OMP_NUM_THREADS": "4"}, "1 0"),
        ("nn._compiler.threads.container_quota = lambda: 1", {}, "1 0"),
    ],
)
def test_limits_decide_how_many_threads_really_start(code, variables, expected):
    assert run(code + COUNT_THREADS, **variables) == expected


def test_threadpoolctls_limit_ends_with_its_block():
    before = nn.get_num_threads()
    with threadpool_limits(1):
        assert nn.get_num_threads() == 1
    assert nn.get_num_threads() == before


@linux
@several_threads
def test_no_thread_keeps_a_changed_floating_point_mode():
    printed = run("""
import ctypes
train()
library = next(line.split()[-1] for line in open("/proc/self/maps") if "omp" in line.split("/")[-1]
               and line.split("/")[-1].startswith("lib"))
@ctypes.CFUNCTYPE(None, ctypes.c_void_p)
def report(_):
    os.write(1, b"kept " if sys.float_info.min / 2 > 0 else b"flushed ")
ctypes.CDLL(library).GOMP_parallel(report, None, 2, 0)  # the same two threads again
""")
    assert printed == "kept kept"


@linux
def test_ten_thousand_models_leak_nothing():
    growth = run("""
import gc, resource
X = X[:4, :2]
def cycles(count):
    for seed in range(count):
        model = nn.Sequential([nn.Dense(2)], seed=seed)
        model.fit(X, X, loss="mse")
        if seed % 10 == 0:
            model.predict(X)
    gc.collect()
    return np.array([sys.getallocatedblocks(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss])
before = cycles(500)
print(*cycles(10_000) - before)
""")
    blocks, kilobytes = map(int, growth.split())
    assert blocks < 500 and kilobytes < 2000


def test_a_discarded_model_frees_its_memory_at_once():
    assert (
        run("""
import gc, tracemalloc
train()
gc.disable()
tracemalloc.start()
train()
print(tracemalloc.get_traced_memory()[0] < 256 * 256 * 4)
""")
        == "True"
    )


def test_importing_fastnn_leaves_the_heavy_libraries_alone():
    heavy = {"sklearn", "scipy", "matplotlib", "tqdm", "safetensors"}
    assert run(f"train(); print({heavy} & set(sys.modules))") == "set()"


def test_a_small_fit_does_not_wait_to_learn_the_containers_limits():
    code = 'nn.models.mlp([8], 2).fit(X[:, :2], X[:, :2], loss="mse")\n'
    assert run(code + "print('proclimits' in sys.modules)") == "False"
