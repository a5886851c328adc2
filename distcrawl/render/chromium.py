"""Finding Chromium, and starting it with no network of its own."""

import shutil
from importlib.util import find_spec
from typing import Any

from scrapy.settings import BaseSettings

from distcrawl.errors import CrawlError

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


def launch_options(settings: BaseSettings) -> dict[str, Any]:
    if not find_spec("scrapy_playwright"):
        raise CrawlError(
            "Rendering needs scrapy-playwright. In distcrawl's folder, run: pip install '.[render]'"
        )
    options = settings.getdict("PLAYWRIGHT_LAUNCH_OPTIONS")
    named = settings["RENDER_BROWSER"] or options.get("executable_path")
    if not (path := next(filter(None, map(shutil.which, [named] if named else NAMES)), None)):
        raise CrawlError(
            f"Rendering needs a browser, and there is no {named or 'chromium on PATH'}. "
            "Install Chromium, or give its path: -s RENDER_BROWSER=/path/to/chrome"
        )
    options.pop("proxy", None)  # The crawler's own proxy settings apply.
    arguments = [*options.get("args", ()), *NO_NETWORK]
    return options | {"executable_path": path, "args": arguments, "handle_sigint": False}
