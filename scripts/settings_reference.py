"""Writes docs/settings.md: `python -m scripts.settings_reference`.

Defaults come from the code, and tests/test_docs.py fails when the page or a meaning is missing.
"""

from pathlib import Path

from scrapy.settings import Settings

from distcrawl.cluster.config import (
    ARGUMENTS,
    AUDIT_ARGUMENTS,
    GNUTELLA_ARGUMENTS,
    SETTINGS,
    CrawlConfig,
)

PAGE = Path(__file__).resolve().parent.parent / "docs" / "settings.md"

ARGUMENT_MEANINGS = {
    "seeds": "A text, CSV, JSON or JSON Lines file, or URLs separated by white space",
    "crawl": "The crawl's name, so that one Redis holds many; by default the spider's",
    "scope": "`host`, `path`, `domain`, `server` or `any`, which is the default of `gnutella`",
    "max_pages": "Pages and duplicates, for the whole cluster",
    "max_pages_per_host": "The same for each host",
    "max_depth": "Links from a seed, which has depth 0",
    "allow": "A regular expression that a link's URL must match",
    "deny": "One that it must not match",
    "browse": "Only for `gnutella`: `1` also lists each peer's files",
    "external": "Only for `audit`: `1` is `--external`",
}

MEANINGS = {
    "DOWNLOAD_DELAY": "Least seconds between requests to a host; a longer `Crawl-delay` wins",
    "CONCURRENT_REQUESTS_PER_DOMAIN": "Most requests in flight to a host",
    "POLITENESS_IP_DELAY": "Least seconds between requests to an IP address; none is the delay / 4",
    "ROBOTSTXT_OBEY": "Ask for robots.txt, and obey it",
    "SITEMAPS_ENABLED": "Read the sitemaps that robots.txt names",
    "ALLOW_PRIVATE_ADDRESSES": "Fetch from loopback, private and link-local addresses",
    "URLLENGTH_LIMIT": "A longer URL is a failure; 0 for no limit",
    "TRAP_PATH_REPEATS": "Times that a segment may stand in a path; 0 for no limit",
    "TRAP_QUERY_GROWTH": "Hops in a row on which a query may grow; 0 for no limit",
    "TRAP_REPEATED_PAGES": "Pages with no new text that a host may give; 0 for no limit",
    "TRAP_FILTER_VIEWS": "Filter views in a row that may show nothing new; 0 for no limit",
    "SKIP_FALSE_PAGES": "Set aside soft 404s, bot checks, script shells and files labelled as HTML",
    "SKIP_INTERSTITIALS": "Keep a login gate once, and treat a forwarding page as a redirect",
    "MERGE_URL_VARIANTS": "Keep a page under its canonical URL, and with no session token",
    "FOLLOW_HEAD_LINKS": "Follow `<link>` to next and previous pages and to translations",
    "WITHHOLD_PREFERENCE_COOKIES": "Send a language or view cookie only where a site insists",
    "SKIP_ACTION_LINKS": "Request no link that acts, such as add-to-cart or log-out",
    "NEARDUP_ENABLED": "Detect reprints",
    "NEARDUP_DROP": "False keeps them, with `duplicate_of` and `similarity`",
    "NEARDUP_ALGORITHM": "`bloom`, `keywords` or `minhash`",
    "NEARDUP_THRESHOLD": "The least similarity of a duplicate; none is the algorithm's own",
    "JOBDIR": "The node's folder; by default one under `crawls/`",
    "REDIS_URL": "The shared store, by default `$DISTCRAWL_REDIS_URL`; none is SQLite in JOBDIR",
    "CLUSTER_LEASE": "Seconds of silence after which the node's hosts go to others",
    "CLUSTER_RECEIPTS": "Log in Redis what the node fetches, for `refetch`; not with `RESULTS_URL`",
    "CLUSTER_WEIGHT": "The node's share of the hosts, against the others'",
    "CLUSTER_SHARE_PAGES": "Whether it lends and borrows the pages of a large site",
    "CLUSTER_BUCKETS": "Buckets of hosts; fixed by the node that creates the crawl",
    "CONCURRENT_REQUESTS": "Most requests in flight",
    "USER_AGENT": "Add a way to reach you. The robots.txt token stays `distcrawl`",
    "ROBOTSTXT_USER_AGENT": "Another token for robots.txt",
    "DOWNLOAD_DELAY_JITTER": "Up to this share of the delay is added to it",
    "DOWNLOAD_TIMEOUT": "Seconds for a whole response",
    "DOWNLOAD_MAXSIZE": "Bytes of a body, also after decompression",
    "DOWNLOAD_VERIFY_CERTIFICATES": "False accepts any certificate",
    "RETRY_TIMES": "Further attempts at a URL that fails while its host answers",
    "REDIRECT_MAX_TIMES": "The longest chain of redirects",
    "DNS_OVERRIDES": 'Names with their addresses, as `{"a.test": "127.0.0.1"}`',
    "DNS_TIMEOUT": "Seconds for a look-up",
    "STRIP_PARAMETERS": "Query parameters to remove; `*` stands for any text",
    "FILE_TYPES": "Other content types that become records, as `application/pdf,image/*`",
    "TEXT_FORMAT": "`plain` or `markdown`, for a record's `text`",
    "CONTENT_SELECTOR": "A CSS selector: where the main text is",
    "EXCLUDE_SELECTOR": "A CSS selector: what to leave out of the text",
    "FIELDS": 'More fields, by CSS or XPath, as `{"price": ".price::text"}`',
    "RECORD_LINKS": "For `export --links`: `anchors`, `all` (images and scripts too) or `none`",
    "WARC_ENABLED": "Keep requests and responses in `JOBDIR/warc`",
    "WARC_FILE_SIZE": "Bytes after which the next WARC file begins",
    "RESULTS_URL": "`s3://bucket/prefix` or `file:///folder`: where all nodes put their results",
    "RESULTS_BATCH_PAGES": "Pages after which a node uploads to `RESULTS_URL`",
    "RESULTS_BATCH_SECONDS": "Seconds after which it uploads fewer",
    "RENDER_PATTERN": "A regular expression: these URLs are rendered in Chromium",
    "RENDER_BROWSER": "The browser's path; none finds it on PATH",
    "RENDER_TABS": "Pages rendered at once",
    "RENDER_TIMEOUT": "Seconds for rendering a page",
    "GNUTELLA_REVERSE_DNS": "Look up each peer's name",
    "GNUTELLA_REVISIT_DELAY": "Seconds before a peer is greeted again after a crash; none is 300",
    "SCHEDULER_FLUSH_ON_START": "Start the crawl anew, unless other nodes are running it",
    "STOP_GRACE": "Seconds that a stop waits for requests in flight",
    "PROGRESS_INTERVAL": "Seconds between progress lines; 0 for no progress",
    "LOG_LEVEL": "Of `JOBDIR/crawl.log`",
}


def project_settings() -> Settings:
    settings = Settings()
    settings.setmodule("distcrawl.settings")
    settings["REDIS_URL"] = None  # Not this PC's.
    return settings


def show(value: object) -> str:
    if value in (None, "", [], {}):
        return "none"
    if isinstance(value, list):
        return f"`{','.join(value[:3])}` and {len(value) - 3} more"
    return f"`{value:g}`" if isinstance(value, float) else f"`{value}`"


def table(rows: dict[str, tuple[object, str]]) -> str:
    lines = (f"| `{name}` | {show(default)} | {text} |" for name, (default, text) in rows.items())
    return "\n".join(["| Name | Default | Meaning |", "|---|---|---|", *lines])


def reference() -> str:
    settings, defaults = project_settings(), CrawlConfig().values()
    names = ["seeds", "crawl", *ARGUMENTS, *GNUTELLA_ARGUMENTS, *AUDIT_ARGUMENTS]
    arguments = {name: (defaults.get(name), ARGUMENT_MEANINGS[name]) for name in names}
    of_crawl = {name: (settings[name], MEANINGS[name]) for name in SETTINGS}
    of_node = {n: (settings[n], text) for n, text in MEANINGS.items() if n not in SETTINGS}
    return f"""# Arguments and settings

Generated by `python -m scripts.settings_reference`. Scrapy's other settings work as usual, but for
AutoThrottle and download slots, which are not used.

## Arguments of the spiders: `-a NAME=VALUE`

{table(arguments)}

## Settings of the crawl: `-s NAME=VALUE`

These and the arguments above are stored with the crawl. All nodes and recrawls follow them.

{table(of_crawl)}

`Accept` and `Accept-Language` in `DEFAULT_REQUEST_HEADERS` are stored too, and no other header is.
No language is sent unless you name one: `-s 'DEFAULT_REQUEST_HEADERS={{"Accept-Language": "zh"}}'`.

## Settings of a node

{table(of_node)}
"""


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
