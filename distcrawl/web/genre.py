"""Whether a page says that it is an article, a product or a discussion.

The main text differs by genre: comments are boilerplate under an article, and are all there is to
a discussion.
"""

import re
from enum import Enum

from distcrawl.web.metadata.declared import Declared, kinds_of


class Genre(Enum):
    UNKNOWN = 0
    ARTICLE = 1
    PRODUCT = 2
    DISCUSSION = 3


_DISCUSSION_URL = re.compile(
    r"/(?:/(?:forums?|community|discuss\w*|boards?|bbs)\.|topic/\d|(?:show|view)(?:thread|topic)"
    r"|(?:forums?|threads?|t|discussions?|questions|comments)/)"
).search
_ARTICLE_URL = re.compile(r"/(?:20\d\d|news|blog|artikel|articles?)/.").search
_DISCUSSION_TYPE = re.compile(r"DiscussionForumPosting|QAPage").search
_ARTICLE_TYPE = re.compile(r"(?<!Tech)Article|BlogPosting").search


def genre_of(declared: Declared, url: str) -> Genre:
    """By its type in Open Graph or JSON-LD, and by its URL."""
    types = " ".join(map(kinds_of, declared.things))
    open_graph = declared.first("og:type").lower()
    if _DISCUSSION_URL(url) or _DISCUSSION_TYPE(types):
        return Genre.DISCUSSION
    if "product" in open_graph:
        return Genre.PRODUCT
    if open_graph in ("article", "blog") or _ARTICLE_TYPE(types) or _ARTICLE_URL(url):
        return Genre.ARTICLE
    return Genre.UNKNOWN
