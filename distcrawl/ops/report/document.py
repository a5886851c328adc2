"""One HTML document with its style and scripts inside, which may run or load nothing else."""

import base64
import hashlib
from collections.abc import Sequence
from html import escape
from importlib.resources import files


def static(name: str, package: str = __package__) -> str:
    return files(package).joinpath("static", name).read_text(encoding="utf-8")


def document(title: str, body: str, *, styles: Sequence[str], scripts: Sequence[str]) -> str:
    """`body` is markup. The scripts are joined into one module, and so share their names."""
    style, script = "".join(styles), "".join(scripts)
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'"
    )
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="referrer" content="no-referrer">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<link rel="icon" href="data:,">\n<title>{escape(title)}</title>\n'
        f'<style>{style}</style>\n{body}<script type="module">{script}</script>\n</html>\n'
    )


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
