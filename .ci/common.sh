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
