"""The Chromium that browser tests drive."""

import os
import shutil

import pytest

NAMES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
# Keeps the browser from calling its maker's hosts.
QUIET_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*, EXCLUDE localhost",
]
# Chromium has no sandbox for root, or in most containers.
NO_SANDBOX = {"PLAYWRIGHT_LAUNCH_OPTIONS": {"chromium_sandbox": False}}


def find_chromium():
    return next(filter(None, map(shutil.which, NAMES)), None)


def chromium_path():
    """Skips the test where there is no browser, but CI must not pass by skipping."""
    if not (path := find_chromium()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed.")
    return path
