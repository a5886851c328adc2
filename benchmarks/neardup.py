"""Near-duplicate detection on a labelled stream of pages, beside the usual methods.

    python -m benchmarks.neardup FOLDER [METHOD...]

FOLDER has pages.jsonl.xz (`url`, `html`) and labels.jsonl (`url`, `cluster`, `lang`), in one order.
A flag is right when it names an earlier page of the same cluster.
"""

import asyncio
import gc
import json
import re
import sys
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from hashlib import md5
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import trafilatura
from datasketch import MinHash, MinHashLSH
from selectolax.lexbor import LexborHTMLParser
from xxhash import xxh3_64_digest

from benchmarks.table import markdown
from distcrawl.ops.dedup import Document, DocumentReader, find_duplicates
from distcrawl.ops.inputs import documents_in
from distcrawl.web.neardup import ALGORITHMS
from distcrawl.web.neardup.detector import Detector
from distcrawl.web.neardup.tree import site_of

Label = dict[str, Any]
Answers = Iterator[str | None]  # For each page, the earlier one that it copies.

TURN = 50  # Pages. Methods take turns, so that a busy spell falls on all alike.
SIMHASH_DISTANCE = 3
TOKEN = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")


def whole_text(document: Document) -> str:
    tree = LexborHTMLParser(document.body.decode())
    tree.strip_tags(["script", "style"])
    return " ".join(tree.text(separator=" ").split())


def shingles(text: str) -> set[bytes]:
    tokens = TOKEN.findall(text.lower())
    return {" ".join(tokens[start : start + 3]).encode() for start in range(len(tokens) - 2)}


def by_md5(documents: Sequence[Document]) -> Answers:
    seen: dict[bytes, str] = {}
    for document in documents:
        first = seen.setdefault(md5(whole_text(document).encode()).digest(), document.url)
        yield None if first == document.url else first


def by_simhash(documents: Sequence[Document]) -> Answers:
    seen: dict[int, str] = {}
    for document in documents:
        hashes = b"".join(map(xxh3_64_digest, shingles(whole_text(document))))
        bits = np.unpackbits(np.frombuffer(hashes, np.uint8)).reshape(-1, 64)
        own = int.from_bytes(np.packbits(2 * bits.sum(axis=0) > len(bits)).tobytes())
        near = (url for other, url in seen.items() if (own ^ other).bit_count() <= SIMHASH_DISTANCE)
        yield next(near, None)
        seen.setdefault(own, document.url)


def by_trafilatura_and_minhash(documents: Sequence[Document]) -> Answers:
    index, empty, threshold = MinHashLSH(threshold=0.45), MinHash(), 0.45
    seen: dict[str, MinHash] = {}
    for document in documents:
        found = shingles(trafilatura.extract(document.body.decode(), include_comments=False) or "")
        own = seen[document.url] = empty.copy()
        own.update_batch(found)
        scores = [(own.jaccard(seen[url]), url) for url in index.query(own) if found]
        similarity, url = max(scores, default=(0, None))
        yield url if similarity >= threshold else None
        index.insert(document.url, own)


def by_parsing_alone(documents: Sequence[Document]) -> Answers:
    reader = DocumentReader()
    for document in documents:
        reader.read(document)
        yield None


def by_tree(algorithm: str, documents: Sequence[Document]) -> Answers:
    results = find_duplicates(documents, Detector(algorithm), print)

    async def next_answers() -> list[str | None]:
        turn = [await anext(results, None) for _ in range(TURN)]
        return [verdict.original if verdict else None for _, verdict in filter(None, turn)]

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        while answers := runner.run(next_answers()):
            yield from answers


METHODS: dict[str, Callable[[Sequence[Document]], Answers]] = {
    **{algorithm: partial(by_tree, algorithm) for algorithm in ALGORITHMS},
    "trafilatura+minhash": by_trafilatura_and_minhash,
    "simhash": by_simhash,
    "md5": by_md5,
    "parsing": by_parsing_alone,
}


def is_held_out(label: Label) -> bool:
    """A third of the hosts, whose scores had no part in choosing the rules and thresholds."""
    return zlib.crc32(site_of(label["url"]).encode()) % 3 == 0


def scores(labels: Sequence[Label], answers: Sequence[str | None]) -> dict[str, str]:
    earlier: defaultdict[int, set[str]] = defaultdict(set)
    outcomes = []  # Each label, and whether the page is a duplicate, flagged, and rightly so.
    for label, answer in zip(labels, answers, strict=True):
        mates = earlier[label["cluster"]]
        outcomes.append((label, (bool(mates), answer is not None, answer in mates)))
        mates.add(label["url"])

    def counts(chosen: Callable[[Label], bool]) -> list[int]:
        return [sum(row[n] for label, row in outcomes if chosen(label)) for n in range(3)]

    def f1(chosen: Callable[[Label], bool]) -> str:
        duplicates, flagged, right = counts(chosen)
        return f"{2 * right / (duplicates + flagged):.3f}"

    duplicates, flagged, right = counts(lambda label: True)
    return {
        "F1": f1(lambda label: True),
        "Precision": f"{right / flagged:.3f}" if flagged else "-",
        "Recall": f"{right / duplicates:.3f}",
        "F1 English": f1(lambda label: label["lang"] == "en"),
        "F1 Chinese": f1(lambda label: label["lang"] == "zh"),
        "F1 held out": f1(is_held_out),
    }


def read_stream(folder: Path) -> tuple[list[Document], list[Label]]:
    with (folder / "pages.jsonl.xz").open("rb") as file:
        documents = list(documents_in(file, file.name))
    with (folder / "labels.jsonl").open(encoding="utf-8") as lines:
        return documents, list(map(json.loads, lines))


def main(folder: Path, methods: Sequence[str]) -> None:
    documents, labels = read_stream(folder)
    gc.freeze()  # Or each method would pay for looking through the others' modules.
    running = {method: METHODS[method](documents) for method in methods}
    answers: dict[str, list[str | None]] = {method: [] for method in methods}
    seconds = dict.fromkeys(methods, 0.0)
    for _ in range(0, len(documents) + TURN, TURN):
        for method in running:
            started = time.process_time()
            answers[method] += islice(running[method], TURN)
            seconds[method] += time.process_time() - started
    costs = {method: f"{1000 * seconds[method] / len(documents):.2f}" for method in methods}
    rows = [{"Method": m, **scores(labels, answers[m]), "CPU ms/page": costs[m]} for m in methods]
    print(markdown(rows))


if __name__ == "__main__":
    if len(sys.argv) < 2 or not METHODS.keys() >= set(sys.argv[2:]):
        sys.exit(f"{__doc__}\nThe methods are {', '.join(METHODS)}.")
    main(Path(sys.argv[1]), sys.argv[2:] or list(METHODS))
