"""Which of a page's blocks are its main content.

After the boilerplate is dropped, the page is read in one of three ways. A discussion is its posts.
An article is the element whose paragraphs hold most of the prose, with what belongs beside it.
Any other page, such as a listing, is all that is left.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from distcrawl.web.blocks import HEADINGS, Block, Region, linked_length, names
from distcrawl.web.genre import Genre
from distcrawl.web.text.boilerplate import comments_in, drop_boilerplate
from distcrawl.web.text.outline import Outline, is_link
from distcrawl.web.text.roles import BODY, CONTROLS, DETAIL, PICTURE

# Bytes of prose.
_LEAD = 70
_SHORT_ARTICLE = 200
_LONG_ARTICLE = 1_000
_LONGEST_CAPTION = 300
_LONGEST_TEASER = 500

_CONTAINERS = names("article body center div form main section table tbody td tr")
_PARTS_OF_TEXT = names("blockquote dd dl dt li ol p pre ul")
_LISTS = names("li ol ul")
_BOXES = names("div figure form section")
_DATA = names("dd dt li pre tr")
_SENTENCE_ENDS = tuple('.!?。！？"”»“)…;')
_YEAR = re.compile(r"\b(?:19|20)\d\d\b").search
_POST = re.compile(r"post|comment|message|reply|answer|topic|thread", re.IGNORECASE).search


class _Run(NamedTuple):
    """The paragraphs directly in one element."""

    prose: int
    path: tuple[Region, ...]  # From the root to that element.


def main_content(page: Outline, genre: Genre, *, is_main: bool) -> list[int]:
    """The indices of the blocks. `is_main` tells that the page calls the root its main content."""
    root = page.root
    if genre is not Genre.DISCUSSION and (comments := comments_in(page, root)):
        if page.all_prose - sum(map(page.prose_in, comments)) < _LEAD < page.all_prose:
            genre = Genre.DISCUSSION
        else:
            for region in comments:
                page.drop(region)
            page.recount()
    drop_boilerplate(page, root, in_article=is_main)
    page.recount()
    runs: list[_Run] = []
    _find_runs(page, (root,), runs, of_posts=genre is Genre.DISCUSSION)
    if runs and genre is Genre.DISCUSSION and (posts := _posts(page, runs)):
        return posts
    if runs and genre is not Genre.PRODUCT and (path := _path_to_article(page, runs, genre)):
        chosen = _article(page, path, is_main=is_main, is_declared=genre is Genre.ARTICLE)
    else:
        chosen = _whole_page(page)
    return chosen if is_main else _without_outer_links(page, chosen)


def _find_runs(page: Outline, path: tuple[Region, ...], runs: list[_Run], of_posts: bool) -> None:
    own = page.prose_in(path[-1])
    for child in path[-1].children:
        if child.tag in _PARTS_OF_TEXT:
            is_apart = of_posts and child.tag in _LISTS and bool(child.children)
        else:
            is_apart = child.end - child.start > 1 or of_posts or child.role & BODY > 0
        if is_apart and (prose := page.prose_in(child)):
            own -= prose
            _find_runs(page, (*path, child), runs, of_posts=of_posts)
    if own:
        runs.append(_Run(own, path))


def _posts(page: Outline, runs: list[_Run]) -> list[int]:
    """The headline, the opening prose, and the elements of the one kind that holds most prose."""
    kinds: defaultdict[tuple[str, str], list[_Run]] = defaultdict(list)
    for run in runs:
        if run.path[-1].classes and any(_POST(region.classes) for region in run.path[-5:]):
            kinds[run.path[-1].tag, run.path[-1].classes].append(run)
    prose = {
        kind: sum([run.prose for run in alike]) * min(len(alike), 2)
        for kind, alike in kinds.items()
    }
    if not prose:
        return []
    posts = list(_regions_of_kind(page.root, max(prose, key=prose.__getitem__)))
    if len(posts) < 2 or sum(map(page.prose_in, posts)) < 0.4 * page.all_prose:
        return []
    before = range(max(page.headline, 0), posts[0].start)
    opening = [index for index in before if index == page.headline or page.prose[index]]
    return opening + [index for post in posts for index in page.kept_in(post.start, post.end)]


def _regions_of_kind(parent: Region, kind: tuple[str, str]) -> Iterator[Region]:
    for region in parent.children:
        if (region.tag, region.classes) == kind:
            yield region
        else:
            yield from _regions_of_kind(region, kind)


def _path_to_article(page: Outline, runs: list[_Run], genre: Genre) -> tuple[Region, ...]:
    """To the element that holds the longest run and those like it, if that is an article."""
    prose, path = max(runs, key=lambda run: run.prose * _likelihood(page, run.path))
    best, depth = path[-1], len(path)
    for run in runs:  # Pictures and advertisements split a text into like elements.
        other = run.path[-1]
        if other is not best and _are_alike(other, best) and abs(len(run.path) - len(path)) <= 2:
            shared = sum([one is two for one, two in zip(path, run.path, strict=False)])
            are_siblings = shared + 1 == len(path) == len(run.path)
            if (best.classes or are_siblings) and not _is_teaser(page, other):
                depth, prose = min(depth, shared), prose + run.prose
    for outer in range(depth - 1, max(depth - 4, 0), -1):
        if path[outer].role & BODY:
            if page.prose_in(path[outer]) < 2 * page.prose_in(path[depth - 1]):
                depth = outer + 1
            break
    while depth > 1 and _goes_on_outside(page, path[depth - 1], path[depth - 2]):
        depth -= 1
    body = path[depth - 1]
    length, kept = page.prose_in(body), page.kept_after_headline(body)
    if length < _SHORT_ARTICLE or page.kept_links_in(body) > 0.4 * kept:
        return ()
    is_most = kept > 0.6 * page.kept_after_headline(page.root)
    if genre is Genre.ARTICLE:
        is_named = any(region.role & BODY for region in path[-3:])
        is_article = prose * 4 > page.all_prose and (is_most or is_named or length > _LONG_ARTICLE)
    else:
        is_article = prose > 0.6 * page.all_prose and is_most
    return path[:depth] if is_article else ()


def _likelihood(page: Outline, path: tuple[Region, ...]) -> float:
    """A run before the headline, or in an author's biography, is seldom the article."""
    is_detail = any(one.role & DETAIL and not page.has_headline(one) for one in path[-2:])
    return 0.3 if is_detail or path[-1].end <= page.headline else 1


def _are_alike(one: Region, other: Region) -> bool:
    return one.classes == other.classes and one.tag == other.tag


def _is_teaser(page: Outline, region: Region) -> bool:
    first = page.blocks[region.start : min(region.end, region.start + 3)]
    has_linked_title = any(block.tag in HEADINGS and is_link(block) for block in first)
    return has_linked_title and page.prose_in(region) < _LONGEST_TEASER


def _goes_on_outside(page: Outline, inner: Region, outer: Region) -> bool:
    """Whether the outer element has more of the same text: a like section, or paragraphs."""
    start = inner.end if page.headline >= 0 else outer.start
    loose = page.prose_before[outer.end] - page.prose_before[start]
    is_section = page.blocks[inner.start].tag in HEADINGS
    for other in outer.children:
        if other.start >= start:
            loose -= page.prose_in(other)
        if other is not inner and _are_alike(other, inner) and page.kept[other.start]:
            if is_section and page.blocks[other.start].tag == page.blocks[inner.start].tag:
                return True
            if page.prose_in(other) and (other.classes or other.tag != "div"):
                return True
    return loose > 0


def _article(
    page: Outline, path: tuple[Region, ...], *, is_main: bool, is_declared: bool
) -> list[int]:
    """The body, with the headline and what belongs to it in the element that holds them both."""
    blocks, body = page.blocks, path[-1]
    headline = page.headline if page.headline < body.end else -1
    whole = next(region for region in reversed(path) if headline < 0 or region.start <= headline)
    is_story = _is_story(page, body, body.start if headline < 0 else headline, is_declared)
    _drop_details(page, whole, body, is_story=is_story)

    def belongs(index: int, *, is_text: bool) -> bool:
        return _is_data(page, index) or (is_text and not is_link(blocks[index]))

    inside, after = page.kept_in(body.start, body.end), page.kept_in(body.end, whole.end)
    if is_story:
        inside = [index for index in inside if index == headline or not _is_pointer(blocks[index])]
    if 0 <= headline < body.start:
        between = page.kept_in(headline + 1, body.start)
        lead = [i for i in between if belongs(i, is_text=not is_story or _is_lead(page, i))]
        chosen = [headline, *lead, *inside]
    else:
        chosen = _from_headline(page, inside, 0.1)
    # Short lines at the very end of the page are its footer, unless they have a heading.
    is_open = is_main or whole is not page.root
    for index in after:
        is_open = is_open or blocks[index].tag in HEADINGS
        if belongs(index, is_text=not is_story and (is_open or page.prose[index] > 0)):
            chosen.append(index)
    return _without_bare_headings(page, chosen)


def _is_story(page: Outline, body: Region, headline: int, is_declared: bool) -> bool:
    """Whether an article is news or a blog's post. In a manual, links and short lines are text."""
    if is_declared:
        return all(block.tag != "pre" for block in page.blocks_in(body))
    top = page.blocks[max(headline - 3, 0) : max(headline, body.start) + 4]
    return (
        page.prose_in(body) > max(_LONG_ARTICLE, 0.8 * page.length_of(body))
        and any(len(block.text) < 120 and _YEAR(block.text) for block in top)
        and all(block.tag not in ("pre", "dt", "tr") for block in page.blocks_in(body))
    )


def _drop_details(page: Outline, parent: Region, body: Region, is_story: bool) -> None:
    """Drop bylines and tags around the body, and from a story also what is set into its text."""
    most = page.prose_in(body)
    for region in parent.children:
        is_inside = body.start <= region.start < body.end
        if is_inside and not is_story:
            continue
        if (
            page.prose_in(region) * 3 < most
            and not page.has_headline(region)
            and (region.role & DETAIL or (is_story and _is_insert(page, region, body)))
        ):
            page.drop(region)
        elif region.children:
            _drop_details(page, region, body, is_story=is_story)


def _is_insert(page: Outline, region: Region, body: Region) -> bool:
    """Whether it is a picture with its caption, or a small box of links or controls."""
    if region.tag not in _BOXES:
        return False
    length = page.length_of(region)
    if region.role & PICTURE and region.end - region.start <= 3 and length < _LONGEST_CAPTION:
        tags = {block.tag for block in page.blocks_in(region)}
        if tags.isdisjoint(HEADINGS | _DATA) and not _are_alike(region, body):
            return True
    return (
        bool(region.classes)
        and body.start <= region.start < body.end
        and page.prose_in(region) * 8 < page.prose_in(body)
        and (region.role & CONTROLS > 0 or page.linked_in(region) * 4 > length)
    )


def _is_pointer(block: Block) -> bool:
    """Whether it is a line in a story that only links to another."""
    is_kept = block.tag in HEADINGS or block.tag == "tr" or block.text.startswith(("http", "www"))
    return not is_kept and is_link(block)


def _is_lead(page: Outline, index: int) -> bool:
    is_sentence = page.blocks[index].text.endswith(_SENTENCE_ENDS)
    return page.prose[index] >= (_LEAD if is_sentence else 2 * _LEAD)


def _is_data(page: Outline, index: int) -> bool:
    """Whether a block is of a list, a table or code, or is the heading of one."""
    blocks, kept = page.blocks, page.kept
    index += blocks[index].tag in HEADINGS
    if index == len(blocks) or not kept[index] or (tag := blocks[index].tag) not in _DATA:
        return False
    if tag == "pre" or is_link(blocks[index]):
        return tag == "pre"
    near = [i for i in range(max(index - 2, 0), min(index + 3, len(blocks))) if kept[i]]
    items = sum([blocks[i].tag in _DATA and not is_link(blocks[i]) for i in near])
    has_title = any(blocks[i].tag in HEADINGS for i in near if i < index and i != page.headline)
    return items + has_title >= (3 if tag == "li" else 2)


def _without_bare_headings(page: Outline, chosen: list[int]) -> list[int]:
    """Less the headings of sections that were left out."""
    blocks, end = page.blocks, len(page.blocks)
    return [
        index
        for index, following in pairwise([*chosen, end])
        if following == index + 1
        or (tag := blocks[index].tag) not in HEADINGS
        or index == page.headline
        or (
            following < end
            and not (blocks[following].tag in HEADINGS and blocks[following].tag <= tag)
        )
    ]


def _whole_page(page: Outline) -> list[int]:
    """The innermost container with the headline and most of the text, less what it repeats."""
    region, length = page.root, page.kept_after_headline(page.root)
    while region.children and page.all_prose:
        inner = max(region.children, key=page.prose_in)
        if (
            inner.tag not in _CONTAINERS
            or page.prose_in(inner) < 0.75 * page.all_prose
            or page.has_headline(region) > page.has_headline(inner)
            or page.kept_after_headline(inner) * 2 < length
            or _goes_on_outside(page, inner, region)
        ):
            break
        region = inner
    _drop_copies(page, region, {})
    chosen = _from_headline(page, page.kept_in(region.start, region.end), 0.2)
    blocks = page.blocks
    links = Counter([blocks[index].text for index in chosen if is_link(blocks[index])])
    repeated = {text for text, count in links.items() if count > 2}  # Such as "Add to cart".
    return [index for index in chosen if blocks[index].text not in repeated] or chosen


def _drop_copies(page: Outline, parent: Region, seen: dict[object, int]) -> None:
    """Pages hold a section twice for two widths of screen, or to make a carousel go round."""
    for region in parent.children:
        start, end = region.start, region.end
        if end - start > 1 and page.kept[start]:
            if region.classes and end - start < 200 and page.length_of(region) > 40:
                key = hash(tuple(page.blocks_in(region)))
                if seen.setdefault(key, start) != start:
                    page.drop(region)
                    continue
            if region.children:
                _drop_copies(page, region, seen)


def _from_headline(page: Outline, chosen: list[int], most: float) -> list[int]:
    """Less what comes before the headline, unless that is more than this share of the prose."""
    if page.headline not in chosen:
        return chosen
    before = page.prose_before
    skipped = before[page.headline] - before[chosen[0]]
    if skipped >= most * (before[chosen[-1] + 1] - before[chosen[0]]):
        return chosen
    return chosen[chosen.index(page.headline) :]


def _without_outer_links(page: Outline, chosen: list[int]) -> list[int]:
    """Drop the menus that no markup identifies: runs of links before and after the text."""
    blocks = list(map(page.blocks.__getitem__, chosen))
    if page.all_prose <= linked_length(blocks):
        return chosen  # Links are its content.

    def is_menu(block: Block) -> bool:
        return is_link(block) and block.tag not in HEADINGS and block.tag not in ("dt", "pre")

    start, end = 0, len(blocks)
    while start < end and is_menu(blocks[start]):
        start += 1
    while start < end and is_menu(blocks[end - 1]):
        end -= 1
    is_section = start < end and blocks[end - 1].tag in HEADINGS  # Such as "See also".
    return chosen[start:] if is_section else chosen[start:end]
