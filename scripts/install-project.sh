#!/bin/sh
# Make .venv if there is none, and install the project in it, with the extra named by $1 if any.
set -eu

fail() {
    echo "$1" >&2
    exit 1
}

is_new_enough() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
}

find_python() {
    if [ -n "${PYTHON:-}" ]; then
        set -- "$PYTHON"
    else
        set -- python3 python3.14 python3.13 python3.12 python3.11
    fi
    for candidate; do
        is_new_enough "$candidate" && echo "$candidate" && return
    done
    found=$("$1" --version 2>/dev/null) || found="missing"
    fail "distcrawl needs Python 3.11 or later, and $1 is $found. Install one, or name it: make PYTHON=/path/to/python3 ..."
}

has_venv() {
    "$1" -c 'import ensurepip, venv' 2>/dev/null
}

make_venv() {
    python=$(find_python)
    if ! has_venv "$python"; then
        package=$("$python" -c 'import sys; print("python3.%d-venv" % sys.version_info[1])')
        echo "$python lacks its venv module."
        sh scripts/apt-install.sh "$package" || true
        has_venv "$python" ||
            fail "Install it, then run this again. On Debian or Ubuntu: sudo apt-get install $package"
    fi
    "$python" -m venv .venv
}

if [ ! -e .venv/bin/pip ]; then
    make_venv
elif ! is_new_enough .venv/bin/python; then
    fail "The Python in .venv is gone, or older than 3.11. Delete .venv, then run this again."
fi

echo "Installing distcrawl${1:+ and its $1 packages} into .venv, and compiling its page reader..."
.venv/bin/python -m pip install --quiet --disable-pip-version-check --editable ".${1:+[$1]}"
.venv/bin/python -m compileall -q distcrawl middlewares pipelines
.venv/bin/python -c '
from distcrawl.web import WHY_NOT_COMPILED as why
if why:
    print(f"The page reader is not compiled, so it is slower: {why}.")'
