"""Two real sites behind nginx: does distcrawl's export hold every page that `wget -r` reaches?

Needs Debian's nginx, wget, python3.11-doc and postgresql-doc-15. Exits 1 if a page is missing.
"""

import contextlib
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from benchmarks import meter
from benchmarks.contestants import distcrawl, export
from benchmarks.peers.task import SEEDS
from benchmarks.table import markdown

PACKAGES = ("python3.11-doc", "postgresql-doc-15")
WGET_SAW_BROKEN_LINKS = 8
NGINX_CONF = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    types {{ text/html html; text/css css; text/plain txt; image/svg+xml svg; }}
    default_type application/octet-stream;
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    server {{ listen 127.0.0.1:{port}; root "{root}"; }}
}}
"""


@contextlib.contextmanager
def nginx(package: str, folder: Path) -> Iterator[str]:
    """Serve the package's pages, and give their origin."""
    root, port = Path("/usr/share/doc", package, "html"), meter.free_port()
    if not root.is_dir():
        raise meter.BenchmarkError(f"{root} is missing. Run: sudo apt-get install {package}")
    (folder / "nginx.conf").write_text(NGINX_CONF.format(port=port, root=root))
    command = [meter.program("nginx"), "-p", str(folder), "-c", "nginx.conf", "-e", "stderr"]
    with meter.serving(command, folder, port):
        yield f"http://127.0.0.1:{port}"


def reached_by_wget(seed: str, allowed: str, folder: Path) -> set[str]:
    """The paths of the HTML pages."""
    command = [meter.program("wget"), "--recursive", "--level=inf", "--quiet", "--no-proxy"]
    command += ["--no-host-directories", f"--directory-prefix={folder}"]
    status = subprocess.call([*command, f"--accept-regex={allowed}", seed])
    if status not in (0, WGET_SAW_BROKEN_LINKS):
        raise meter.BenchmarkError(f"wget exited with status {status} on {seed}.")
    return {f"/{page.relative_to(folder)}" for page in folder.rglob("*.html")}


def exported_paths(folder: Path, *flags: str) -> set[str]:
    """The paths of the HTML pages, as wget names their files."""
    paths = (unquote(urlsplit(record["url"]).path) for record in export(folder, *flags))
    files = (f"{path}index.html" if path.endswith("/") else path for path in paths)
    return {file for file in files if file.endswith(".html")}


def compare(package: str, folder: Path) -> tuple[dict[str, object], list[str]]:
    """A row of the table, and the pages that only wget reached."""
    with nginx(package, folder) as origin:
        # Both crawlers scope by host name, and other ports of this one are not ours to visit.
        seed, allowed = f"{origin}/index.html", f"^{re.escape(origin)}/"
        theirs = reached_by_wget(seed, allowed, folder / "wget")
        (folder / SEEDS).write_text(seed)
        with meter.metered() as usage:
            meter.run(distcrawl("-a", f"allow={allowed}").command, folder, usage)
    pages, duplicates = exported_paths(folder), exported_paths(folder, "--duplicates")
    ours = pages | duplicates
    row = {
        "Site": package,
        "wget": len(theirs),
        "distcrawl": len(ours),
        "As duplicates": len(duplicates),
        "Missing": len(theirs - ours),
        "CPU ms/page": f"{1000 * usage.cpu_seconds / max(len(ours), 1):.2f}",
    }
    return row, sorted(theirs - ours)


def main() -> int:
    rows, missing = [], []
    for package in PACKAGES:
        with tempfile.TemporaryDirectory() as folder:
            row, paths = compare(package, Path(folder))
        rows.append(row)
        missing += [f"Missing from {package}: {path}" for path in paths]
    print(markdown(rows), *missing, sep="\n")
    return 1 if missing else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except meter.BenchmarkError as error:
        sys.exit(str(error))
