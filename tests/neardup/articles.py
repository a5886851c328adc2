"""Made-up articles in two languages, and sites to show them in."""

import random

from distcrawl.cli.demo.sites import corpus
from distcrawl.ops.dedup import Document, DocumentReader


def article(seed, paragraphs=8, language="en"):
    rng = random.Random(seed)

    def clause():
        if language == "zh":
            return "".join(chr(0x4E00 + rng.randrange(2000)) for _ in range(rng.randint(7, 14)))
        return " ".join(rng.choices(corpus(), k=rng.randint(6, 11)))

    form = "{}，{}。" if language == "zh" else "{}, {}. "
    return [
        "".join(form.format(clause(), clause()) for _ in range(3)).strip()
        for _ in range(paragraphs)
    ]


def html(paragraphs, title="An article", links=(), beside=""):
    body = "".join(f"<p>{paragraph}</p>" for paragraph in paragraphs)
    menu = "".join(f'<a href="{link}">more</a>' for link in links)
    return f"<!doctype html><title>{title}</title><nav>{menu}</nav><div>{body}</div>{beside}"


def document(url, markup):
    return Document(url, markup.encode(), "text/html; charset=utf-8")


def sign(detector, url, paragraphs, **options):
    return sign_markup(detector, url, html(paragraphs, **options))


def sign_markup(detector, url, markup):
    return detector.sign(url, DocumentReader().read(document(url, markup)))
