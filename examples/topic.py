"""A topic crawler: the most promising link is fetched first.

    distcrawl crawl topic.py -a seeds=https://example.org/ -a topic="tide moon" -a max_pages=200

A link is judged by its own words, its URL and the page that holds it.
`python -m benchmarks.topic` compares it with breadth-first order.
"""

import re
from functools import lru_cache

from scrapy.http import Response

from distcrawl import Link, Record, SiteSpider


@lru_cache(maxsize=16)  # A page's text is asked about once for each of its links.
def relevance(text: str, topic: str) -> float:
    """From 0 to 1, which is reached where one word in twenty begins with a word of the topic."""
    words, stems = re.findall(r"[^\W_]+", text.lower()), tuple(topic.lower().split())
    return min(20 * sum(word.startswith(stems) for word in words) / (len(words) or 1), 1.0)


class TopicSpider(SiteSpider):
    name = "topic"
    topic = ""  # A class attribute can be set with -a.

    def link_priority(self, link: Link) -> int:
        own = relevance(f"{link.text} {link.url}", self.topic)
        # Rounded down, or a passing mention would put all the links of an index first.
        return int(20 * own + 10 * relevance(link.page_text, self.topic))

    def process_record(self, record: Record, response: Response) -> Record:
        return record | {"relevance": round(relevance(record["text"], self.topic), 2)}
