"""How the site spider and its pipelines end a fetch that gives no record."""

from distcrawl.core.reasons import Code, Reason
from distcrawl.frontier.codec import link_request
from distcrawl.frontier.fetch import Event, Fetch
from distcrawl.frontier.recrawl import revisit_of
from distcrawl.node.node import Node
from distcrawl.store.results.journal import Kind


def set_aside(node: Node, fetch: Fetch, event: Event, reason: str) -> None:
    """In a recrawl, the page is then gone."""
    fetch.report(event, Reason(Code.OTHER, reason))
    if revisit := revisit_of(fetch.request):
        node.frontier.recrawl.gone(fetch.request, revisit, reason)


def redirect(
    node: Node, fetch: Fetch, url: str, target: str, reason: str, *, though_seen: bool = False
) -> None:
    """Queues `target` in the place of a page, as a redirect does."""
    meta, limit = fetch.request.meta, node.crawl.config.max_redirects
    chain = [*meta.get("redirect_urls", ()), url]
    if len(chain) > limit:
        set_aside(node, fetch, Event.FAIL, f"more than {limit} redirects (REDIRECT_MAX_TIMES)")
        return
    depth, priority = meta["depth"], max(fetch.request.priority, 0) + 1
    request = link_request(target, depth, meta["referer"], priority, network=fetch.network)
    request.meta["redirect_urls"], request.dont_filter = chain, though_seen
    node.frontier.enqueue([request])
    set_aside(node, fetch, Event.PASS_ON, f"redirects to {target}")
    record = {"url": url, "target": target, "referer": meta["referer"], "reason": reason}
    node.results.journal.record(Kind.REDIRECT, record)
