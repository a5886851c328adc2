"""One site whose pages form a tree, and what its server saw."""

import random

from tests.sites import Answer, page

BRANCHES = 10
WORDS = [a + b + c + d for a in "bdfgklmnprst" for b in "aeiou" for c in "lmnrst" for d in "aeiou"]


def prose(seed, sentences=8):
    rng = random.Random(seed)
    return " ".join(" ".join(rng.choices(WORDS, k=12)).capitalize() + "." for _ in range(sentences))


def tree_page(number, pages):
    children = range(BRANCHES * number + 1, min(BRANCHES * (number + 1) + 1, pages))
    return page(*(f"/p/{n}" for n in children), title=f"Page {number}", text=prose(number))


def tree(pages, latency=0.0):
    """Routes for a `Site`, from /p/0 on."""
    return {f"/p/{n}": Answer(tree_page(n, pages), delay=latency) for n in range(pages)}


def most_at_once(visits):
    ends = [(visit.answered, -1) for visit in visits]
    most = now = 0
    for _, step in sorted([(visit.arrived, 1) for visit in visits] + ends):
        most = max(most, now := now + step)
    return most
