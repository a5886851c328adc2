"""How often each algorithm drops a page that is an edit of a kept one, by kind of edit.

    python -m benchmarks.neardup_edits FOLDER

The articles are the `unique` pages of the labelled stream that benchmarks.neardup reads.
"""

import html
import random
import re
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path

from benchmarks.neardup import read_stream
from benchmarks.table import markdown
from distcrawl.ops.dedup import Document, DocumentReader
from distcrawl.web.neardup import ALGORITHMS
from distcrawl.web.neardup.detector import Detector

Text = list[str]  # Paragraphs.
Edit = Callable[[Text, Text], Text]  # Of an article, with an unrelated one to draw on.

WORD = re.compile(r"[A-Za-z]+|[\u4e00-\u9fff]")
SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])")
ADVERT = "Sponsored: sign up today, and the first month of our newsletter costs you nothing."

chance = random.Random(0)


def each(change: Callable[[str], str]) -> Edit:
    return lambda text, _: [change(paragraph) for paragraph in text]


def words(share: float, change: Callable[[str], str]) -> Edit:
    def maybe(word: re.Match[str]) -> str:
        return change(word[0]) if chance.random() < share else word[0]

    return each(lambda paragraph: WORD.sub(maybe, paragraph))


def some_sentences(paragraph: str) -> str:
    return " ".join(one for one in SENTENCE_END.split(paragraph) if chance.random() > 0.2)


def opening(text: Text, length: float) -> Text:
    return "\n".join(text)[: int(length)].split("\n")


def size(text: Text) -> int:
    return sum(map(len, text))


COPIES: dict[str, Edit] = {
    "paragraphs shuffled": lambda text, _: chance.sample(text, len(text)),
    "a sentence a paragraph": lambda text, _: SENTENCE_END.split(" ".join(text)),
    "all in one paragraph": lambda text, _: [" ".join(text)],
    "lines broken at 72": each(lambda paragraph: "<br>".join(textwrap.wrap(paragraph, 72))),
    "adverts between": lambda text, _: [one for own in text for one in (own, ADVERT)],
    "a quarter added": lambda text, other: opening(other, size(text) / 4) + text,
    "20% of sentences cut": each(some_sentences),
    "capitals": words(1, str.upper),
    "zero-width spaces": words(0.5, lambda word: f"{word}\u200b"),
    "10% of words linked": words(0.1, lambda word: f'<a href="/tag">{word}</a>'),
    "5% of words misspelt": words(0.05, lambda word: word[:-1] + chr(ord(word[-1]) + 1)),
    "10% of words cut": words(0.1, lambda word: ""),
    "20% of words cut": words(0.2, lambda word: ""),
    "commas cut": each(lambda paragraph: re.sub("[,，]", "", paragraph)),
}
OTHERS: dict[str, Edit] = {
    "its first third": lambda text, _: opening(text, size(text) / 3),
    "40% quoted, 60% new": lambda text, other: (
        opening(text, 0.4 * size(text)) + opening(other, 0.6 * size(text))
    ),
    "all of it, and as much again": lambda text, other: text + opening(other, size(text)),
}


def as_document(url: str, text: Text) -> Document:
    markup = f"<title>{url}</title><main><p>{'<p>'.join(text)}</main>"
    return Document(url, markup.encode(), "text/html; charset=utf-8")


def main(folder: Path) -> None:
    reader = DocumentReader()
    articles: dict[str, list[Text]] = {"en": [], "zh": []}
    for document, label in zip(*read_stream(folder), strict=True):
        blocks = reader.read(document).blocks if label["kind"] == "unique" else []
        text = [html.escape(block.text, quote=False) for block in blocks if block.tag == "p"]
        if len("".join(text).encode()) > 1000:
            articles[label["lang"]].append(text)
    rows = []
    for name, edit in (COPIES | OTHERS).items():
        row = {"Edit": name, "Should be": "dropped" if name in COPIES else "kept"}
        for language, texts in articles.items():
            dropped = dict.fromkeys(ALGORITHMS, 0)
            for text in texts:
                other = max((one for one in texts if one is not text), key=size)
                pair = as_document("original", text), as_document("edit", edit(text, other))
                for algorithm in ALGORITHMS:
                    detector = Detector(algorithm)
                    kept, new = (detector.sign(one.url, reader.read(one)) for one in pair)
                    indexed_under = kept.lsh_keys[: kept.places]
                    if not new.skip_reason and set(indexed_under) & set(new.lsh_keys):
                        dropped[algorithm] += new.compare(kept.record).mismatch is None
            row |= {f"{one} {language}": f"{n / len(texts):.0%}" for one, n in dropped.items()}
        rows.append(row)
    print(markdown(rows))
    print(", ".join(f"{len(texts)} articles in {name}" for name, texts in articles.items()))


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
