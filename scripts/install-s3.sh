#!/bin/sh
# Install rclone 1.65 or later, whose `serve s3` is the tests' S3 server.
set -eu

has_server() {
    hash -r
    rclone serve --help 2>/dev/null | grep -q '^ *s3 '
}

from_conda_forge() {
    conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
    echo "Installing rclone from conda-forge into .venv/rclone..."
    "$conda" create --quiet --yes --prefix "$PWD/.venv/rclone" \
        --override-channels --channel conda-forge 'rclone>=1.65' >/dev/null &&
        ln -sf ../rclone/bin/rclone .venv/bin/
}

from_homebrew() {
    command -v brew >/dev/null || return 1
    echo "Installing rclone with Homebrew..."
    brew install --quiet rclone
}

has_server && exit 0
echo "The tests of RESULTS_URL need rclone 1.65 or later, and it is not on the PATH."
# Debian's comes last, since that of Debian 12 is too old.
{ from_conda_forge || from_homebrew || sh scripts/apt-install.sh rclone; } && has_server ||
    echo "Could not install it, so those tests are skipped, or fail in CI. Install it to run them." >&2
