#!/bin/sh
# Install redis-server, if it is missing, with the first package manager that can.
set -eu

from_homebrew() {
    command -v brew >/dev/null || return 1
    echo "Installing redis with Homebrew..."
    brew install --quiet redis
}

from_conda_forge() {
    conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
    echo "Installing redis-server from conda-forge into .venv/redis..."
    "$conda" create --quiet --yes --prefix "$PWD/.venv/redis" \
        --override-channels --channel conda-forge redis-server >/dev/null &&
        ln -sf ../redis/bin/redis-server ../redis/bin/redis-cli .venv/bin/
}

command -v redis-server >/dev/null && exit 0
echo "redis-server is needed, and is not on the PATH."
sh scripts/apt-install.sh redis-server || from_homebrew || from_conda_forge || {
    echo "Could not install redis-server. Install Redis 7 or later, then run this again." >&2
    exit 1
}
