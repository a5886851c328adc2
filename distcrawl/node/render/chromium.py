"""Finding Chromium, and starting it in its sandbox, with no network of its own."""

import shutil
import subprocess
import tempfile
from functools import cache
from importlib.util import find_spec
from typing import Any

from scrapy.settings import BaseSettings

from distcrawl.core.errors import CrawlError

NAMES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
# What is not answered by the crawler, such as a WebSocket or a pop-up, reaches no address.
NO_NETWORK = (
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--disable-quic",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
)
TRIAL_SECONDS = 3.0  # A Chromium that cannot make its sandbox ends at once.


def launch_options(settings: BaseSettings) -> dict[str, Any]:
    if not find_spec("scrapy_playwright"):
        raise CrawlError(
            "Rendering needs scrapy-playwright. In distcrawl's folder, run: pip install '.[render]'"
        )
    options = settings.getdict("PLAYWRIGHT_LAUNCH_OPTIONS")
    options.setdefault("chromium_sandbox", True)
    named = settings["RENDER_BROWSER"] or options.get("executable_path")
    if not (path := next(filter(None, map(shutil.which, [named] if named else NAMES)), None)):
        raise CrawlError(
            f"Rendering needs a browser, and there is no {named or 'chromium on PATH'}. "
            "Install Chromium, or give its path: -s RENDER_BROWSER=/path/to/chrome"
        )
    options.pop("proxy", None)  # The crawler's own proxy settings apply.
    arguments = [*options.get("args", ()), *NO_NETWORK]
    is_remote = settings["PLAYWRIGHT_CDP_URL"] or settings["PLAYWRIGHT_CONNECT_URL"]
    if options["chromium_sandbox"] and not is_remote and _lacks_sandbox(path, *arguments):
        raise CrawlError(
            "Chromium cannot start its sandbox, as for root or where user namespaces are off. "
            "Run as an ordinary user who may make them. Or, if you trust the pages' scripts, turn "
            """the sandbox off: -s PLAYWRIGHT_LAUNCH_OPTIONS='{"chromium_sandbox": false}'"""
        )
    return options | {"executable_path": path, "args": arguments, "handle_sigint": False}


@cache
def _lacks_sandbox(*command: str) -> bool:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        trial = [*command, "--headless", f"--user-data-dir={profile}", "--dump-dom", "about:blank"]
        try:
            result = subprocess.run(trial, capture_output=True, timeout=TRIAL_SECONDS)
        except (subprocess.TimeoutExpired, OSError):  # The real start tells of other faults.
            return False
    return result.returncode != 0 and b"sandbox" in result.stderr.lower()
