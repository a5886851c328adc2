#!/bin/sh
# Install one Debian package, through sudo when not root. Fails where that cannot be done.
set -eu

command -v apt-get >/dev/null || exit 1
sudo=
if [ "$(id -u)" -ne 0 ]; then
    command -v sudo >/dev/null || exit 1
    sudo=sudo
fi

echo "Installing $1 with ${sudo:+sudo }apt-get..."
$sudo apt-get update -qq || true # One stale source need not stop the install.
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$1" >/dev/null
