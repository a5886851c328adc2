"""The commands that change a crawl."""

import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

import click

from distcrawl.core.errors import CrawlError
from distcrawl.core.notices import printable
from distcrawl.ops.target import folder_argument, on_crawl, target_options

if TYPE_CHECKING:
    from distcrawl.cluster.crawl import Crawl


def _order(target: dict[str, Any], name: str, *arguments: Any) -> None:
    """Runs the function of that name in control.control, and says who has confirmed it."""
    from distcrawl.ops.control import steering

    give: Callable[..., Awaitable[steering.Receipt]] = getattr(steering, name)
    receipt = on_crawl(target, lambda crawl: give(crawl, *arguments))
    click.echo(printable(receipt.summary))
    if receipt.confirmed:
        click.echo(printable(f"Confirmed by {', '.join(receipt.confirmed)}."))
    if receipt.silent:
        names = ", ".join(receipt.silent)
        click.echo(printable(f"Not confirmed by {names}, which will follow on reading the log."))
    if not (receipt.confirmed or receipt.silent):
        click.echo("No node is running." + " It holds for the next." * (name != "stop"))


@click.command()
@folder_argument
@target_options
def pause(**target: Any) -> None:
    """Send no more requests, on any node, until `resume`.

    \b
    distcrawl pause --job job
    """
    _order(target, "pause")


@click.command()
@folder_argument
@target_options
def resume(**target: Any) -> None:
    """End a pause. A stopped crawl is resumed by its own command instead.

    \b
    distcrawl resume --redis redis://server
    """
    _order(target, "resume")


@click.command()
@folder_argument
@target_options
def stop(**target: Any) -> None:
    """Make every node commit and exit, as Ctrl-C would.

    \b
    distcrawl stop --redis redis://server --crawl news
    """
    _order(target, "stop")


@click.command()
@click.argument("node")
@target_options
def drain(node: str, **target: Any) -> None:
    """Make one node hand its hosts over and exit. Part of its name will do.

    \b
    distcrawl drain pc7 --redis redis://server
    """
    _order(target, "drain", node)


@click.command()
@click.argument("seeds", nargs=-1, required=True, metavar="URL... | FILE")
@target_options
def add(seeds: tuple[str, ...], **target: Any) -> None:
    """Add seeds, which widen the scope too.

    \b
    distcrawl add https://a.org/ https://b.org/ --job job
    distcrawl add more-seeds.csv --redis redis://server
    """
    from distcrawl.ops.control.urls import notation_of
    from distcrawl.web.seeds import Notation, read_list
    from distcrawl.web.urls import origin_of, target_of

    async def read_notation(crawl: "Crawl") -> Notation:
        return notation_of(crawl)

    def warn(line: str) -> None:
        click.echo(f"Warning: {printable(line)}", err=True)

    notation = on_crawl(target, read_notation)
    urls = [url for source in seeds for url in read_list(source, notation, warn)]
    _order(target, "add_seeds", [origin_of(url) + target_of(url) for url in urls])


@click.command("set")
@click.argument("pairs", nargs=-1, required=True, metavar="NAME=VALUE...")
@click.option("--host", help="For this host only. The value `default` ends that.")
@target_options
def set_(pairs: tuple[str, ...], host: str | None, **target: Any) -> None:
    """Change the crawl's delay, concurrency, limits, allow or deny.

    \b
    distcrawl set delay=2 max_pages=100000 --job job
    distcrawl set deny='/cart|/login' --redis redis://server
    distcrawl set delay=0.2 concurrency=4 --host my.site --job job
    """
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise CrawlError(f"{wrong[0]} has no value. Give NAME=VALUE, such as delay=2.")
    _order(target, "set_values", dict(pair.split("=", 1) for pair in pairs), host)


@click.command()
@click.argument("host")
@target_options
def block(host: str, **target: Any) -> None:
    """Send nothing more to a host. Its URLs are kept for `unblock`.

    \b
    distcrawl block www.a.org --job job
    """
    _order(target, "block", host)


@click.command()
@click.argument("host")
@target_options
def unblock(host: str, **target: Any) -> None:
    """Crawl a blocked host again.

    \b
    distcrawl unblock www.a.org --job job
    """
    _order(target, "unblock", host)


@click.command()
@click.argument("url")
@target_options
def forget(url: str, **target: Any) -> None:
    """Let a visited URL be fetched again, once it is linked to or added.

    \b
    distcrawl forget https://a.org/news --job job
    """
    _order(target, "forget", url)


@click.command()
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@target_options
def delete(yes: bool, **target: Any) -> None:
    """Remove a stopped crawl from its store. The nodes' results stay.

    \b
    distcrawl delete --redis redis://server --crawl old --yes
    """

    async def remove(crawl: "Crawl") -> str:
        store = crawl.store
        what = f"the crawl {crawl.name} from {store.location}"
        if sys.stdin.isatty() and not yes:
            click.confirm(printable(f"Delete {what}, for good?"), abort=True)
        if (await store.list_members()).members:
            raise CrawlError(f"The crawl {crawl.name} is running. Run `distcrawl stop` first.")
        await store.delete(crawl.record.buckets)
        return f"Deleted {what}. Its results stay in the nodes' folders."

    if not (yes or sys.stdin.isatty() or target["crawl"]):
        raise CrawlError("Deleting cannot be undone. Name the crawl with --crawl, or add --yes.")
    click.echo(printable(on_crawl(target, remove)))


COMMANDS = (pause, resume, stop, drain, add, set_, block, unblock, forget, delete)
