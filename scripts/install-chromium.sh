#!/bin/sh
# Install Chromium, if there is no such browser. Without one, the tests that need it are skipped.
set -eu

.venv/bin/python -c 'from tests.browser import find_chromium; raise SystemExit(not find_chromium())' &&
    exit 0
echo "The browser tests need Chromium, and it is not on the PATH."
sh scripts/apt-install.sh chromium ||
    echo "Could not install it, so those tests are skipped. Install Chromium or Chrome to run them." >&2
