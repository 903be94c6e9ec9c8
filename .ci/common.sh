# Shared by the checks that install fastnn as a user would, away from the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
checkout=$PWD
tools=$(realpath --canonicalize-missing "${VENV:-.venv}")/bin
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PYTHONPATH FASTNN_ISA FASTNN_BUILDS

# The least that can be imported on this type of CPU, and that with the usual fast build.
plainest=default usual=default
if [[ $(uname -m) == x86_64 ]]; then
    plainest=baseline usual=baseline,avx2
fi

# Prints the path of this version of Python, or of the usual one if it is not installed.
find_python() {
    local candidate
    for candidate in "python$1" "${PYENV_ROOT:-${HOME:-}/.pyenv}/versions/$1".*/bin/python; do
        if "$candidate" -c 'import ensurepip' 2> /dev/null; then
            "$candidate" -c 'import sys; print(sys.executable)'
            return
        fi
    done
    echo "SKIPPED: Python $1 is not installed, so this check uses the usual Python." >&2
    echo "$tools/python"
}

# install_clean PYTHON PIP_ARGUMENTS...: leaves the shell outside the checkout, in a new environment.
install_clean() {
    "$1" -m venv "$scratch/env"
    cd "$scratch"
    PATH=$scratch/env/bin:$PATH
    python -m pip install --quiet --no-compile "${@:2}"
    python -c 'import fastnn; fastnn.show_config()' | tee config.txt
}

# The demo must run, and reach 97% on the test images.
run_demo() {
    python -m fastnn demo > demo.txt 2> progress.txt || { cat progress.txt; return 1; }
    tail -n 5 demo.txt
    grep -Eq '^test accuracy: +(9[7-9]|100)\.' demo.txt
}

# Tests the installed fastnn, on a copy of the tests as cibuildwheel does. Takes pytest's arguments.
run_tests() {
    cp -r "$checkout"/{pyproject.toml,tests,.ci} .
    python -m pytest -q "$@"
}

# build_wheel PLATFORM: puts a wheel in $scratch/dist, made with the CC and flags that are exported.
build_wheel() {
    rm -rf "$scratch/dist"
    # Without isolation, or pip would fetch the other platform's Cython.
    _PYTHON_HOST_PLATFORM=$1 LDSHARED="$CC -shared" \
        "$tools/python" -m build --no-isolation --outdir "$scratch/dist" "$checkout" \
        > "$scratch/build.log" 2>&1 || { cat "$scratch/build.log"; return 1; }
    "$tools/abi3audit" --strict "$scratch"/dist/*.whl
}

# cross_install FOLDER PIP_ARGUMENTS...: installs for another platform's Python 3.11, with pytest.
cross_install() {
    "$tools/python" "$checkout/.ci/requirements.py" test > "$scratch/test.txt"
    rm -rf "$1"
    "$tools/python" -m pip install --quiet --only-binary :all: --python-version 3.11 \
        --target "$@" -r "$scratch/test.txt"
}

# conda_install FOLDER MICROMAMBA_ARGUMENTS...: unless an earlier run has left the folder.
conda_install() {
    [[ -d $1 ]] && return
    micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$@" ||
        { rm -rf "$1"; echo "This check needs micromamba and conda-forge." >&2; return 1; }
}

# debian_install FOLDER RELEASE MMDEBSTRAP_OPTIONS...: likewise.
debian_install() {
    [[ -d $1 ]] && return
    mkdir -p "$(dirname "$1")"
    mmdebstrap --quiet "${@:3}" "$2" "$1" || { rm -rf --one-file-system "$1"; return 1; }
}
