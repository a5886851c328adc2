"""Why two pages do or do not match, for people to read."""

from collections.abc import Iterator

from distcrawl.web.neardup.clauses import terms
from distcrawl.web.neardup.detector import SignedPage, Verdict
from distcrawl.web.neardup.tree import TextTree

EXAMPLES = 3
EXAMPLE_LENGTH = 70

_ROW = "{:<12}{:>8}{:>8}{:>12}{:>8}"


def explain(kept: SignedPage, new: SignedPage) -> Iterator[str]:
    """The pages are called A and B."""
    for name, signed in (("A", kept), ("B", new)):
        yield f"{name}: {signed.url} ({len(signed.tree.text):,} bytes of its own text)"
    verdict = new.judge(kept.record) if kept.tree.clauses and new.tree.clauses else None
    yield ""
    yield from _table(kept, new, verdict.layers if verdict else {})
    yield from _examples("A", kept.tree, new.tree)
    yield from _examples("B", new.tree, kept.tree)
    yield ""
    if verdict:
        yield f"Similarity by {new.detector.name}: {verdict.similarity:.3f}"
    yield _conclusion(kept, new, verdict)


def _table(kept: SignedPage, new: SignedPage, layers: dict[str, float]) -> Iterator[str]:
    weights = new.detector.algorithm.weights
    total = sum(weights[name] for name in layers)
    yield _ROW.format("Layer", "In A", "In B", "Similarity", "Weight")
    for (name, in_kept), in_new in zip(_sizes(kept).items(), _sizes(new).values(), strict=True):
        if name in layers:
            share = f"{weights[name] / total:.0%}"
            yield _ROW.format(name, in_kept, in_new, f"{layers[name]:.2f}", share)
        elif name != "ends":
            yield _ROW.format(name, in_kept, in_new, "-", "-")


def _sizes(signed: SignedPage) -> dict[str, int]:
    tree = signed.tree
    return {
        "title": len(terms(tree.title)),
        "headings": len(tree.headings),
        "paragraphs": len(tree.paragraphs),
        "clauses": len(tree.clauses),
        "ends": 2 * len(tree.clauses),
    }


def _examples(name: str, tree: TextTree, other: TextTree) -> Iterator[str]:
    shared = {clause.translate(None, b" ") for clause in other.clauses}
    own = [clause for clause in tree.clauses if clause.translate(None, b" ") not in shared]
    if own:
        yield ""
        yield f"Clauses that only {name} has, word for word: {len(own):,}"
        for clause in own[:EXAMPLES]:
            yield f"  {clause.decode()[:EXAMPLE_LENGTH]}"


def _conclusion(kept: SignedPage, new: SignedPage, verdict: Verdict | None) -> str:
    if new.exemption:
        return f"B is kept: {new.exemption}."
    if kept.exemption or verdict is None:
        return f"B is kept, since nothing is compared with A: {kept.exemption}."
    if verdict.objection:
        return f"B is kept: {verdict.objection}."
    return f"B is a near-duplicate of A: the threshold is {new.detector.threshold:g}."
