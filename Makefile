# Every target sets up what it needs in a local virtual environment. See docs/install.md.

PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin

.PHONY: build demo playground lessons notebooks test bench lint sanitize wheel docs clean
.PRECIOUS: $(VENV)/has-%

# setup.py recompiles only what is out of date. Its own folder keeps these builds out of wheels.
build: $(VENV)/has-basics
	@echo "Compiling the kernels that are out of date; this can take a minute or two."
	"$(BIN)/python" setup.py --quiet build_ext --inplace --build-lib build/inplace

demo: export FASTNN_BUILDS ?= native
demo: build
	"$(BIN)/python" -m fastnn demo

playground: build $(VENV)/has-notebook
	"$(BIN)/python" -m jupyterlab --notebook-dir . $(JUPYTER_ARGS) notebooks/playground.ipynb

lessons: build $(VENV)/has-notebook
	"$(BIN)/python" -m jupyterlab --notebook-dir . $(JUPYTER_ARGS) notebooks/01_bias_and_variance.ipynb

notebooks: build $(VENV)/has-lessons
	"$(BIN)/python" docs/write_notebooks.py
	"$(BIN)/python" docs/write_worksheet.py

test: export FASTNN_BUILDS ?= default,portable512
test: build $(VENV)/has-test $(VENV)/has-lessons
	"$(BIN)/python" -m pytest $(PYTEST_ARGS)

bench: build $(VENV)/has-test
	"$(BIN)/python" -m pytest bench/test_native_against_numpy.py $(PYTEST_ARGS)

lint: $(VENV)/has-lint
	"$(BIN)/python" -m ruff check .
	"$(BIN)/python" -m ruff format --check .
	PATH="$(BIN):$$PATH" cython-lint fastnn/_native/*.pyx fastnn/_native/*.pxi
	"$(BIN)/python" -m mypy
	"$(BIN)/lint-imports" --no-cache

sanitize: $(VENV)/has-test
	PATH="$(BIN):$$PATH" bash .ci/sanitize $(PYTEST_ARGS)

# `build` makes the wheel from the sdist, so nothing stale in the checkout gets in.
wheel: $(VENV)/has-wheel
	rm -rf dist wheelhouse
	"$(BIN)/python" -m build
	PATH="$(BIN):$$PATH" auditwheel repair --wheel-dir wheelhouse dist/*.whl

# From scratch, because Sphinx warns only about the pages that it reads again.
docs: build $(VENV)/has-plot $(VENV)/has-docs
	rm -rf build/docs
	"$(BIN)/python" -m sphinx --quiet --fail-on-warning --conf-dir docs . build/docs
	@echo "Open build/docs/README.html"

clean:
	rm -rf build dist wheelhouse *.egg-info fastnn/_native/*.so fastnn/_native/*.pyd

# The .pth file lets this environment import the checkout from any folder.
$(VENV)/has-basics: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("fastnn needs Python 3.11 or newer: try make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	"$(BIN)/python" .ci/requirements.py > $@.txt
	"$(BIN)/python" -m pip install --quiet -r $@.txt
	pwd > "$$("$(BIN)/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/fastnn.pth"
	touch $@

$(VENV)/has-%: $(VENV)/has-basics
	"$(BIN)/python" .ci/requirements.py $* > $@.txt
	"$(BIN)/python" -m pip install --quiet -r $@.txt
	touch $@
