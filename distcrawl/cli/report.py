"""`distcrawl report` and `distcrawl graph`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from distcrawl.core.errors import CrawlError

_folders = click.argument("folders", nargs=-1, required=True, type=click.Path(path_type=Path))


@click.command()
@_folders
@click.option(
    "-o",
    "--output",
    default="report.html",
    show_default=True,
    metavar="FILE",
    help="Where to write it; - is standard output.",
)
def report(folders: tuple[Path, ...], output: str) -> None:
    """Write a crawl's report as one HTML file. The nodes may be running.

    It has fetched and queued over time, rates, statuses, the largest hosts, broken links and
    groups of duplicates; for Gnutella, agents, roles, degrees, files and a picture of the network.
    Give every node's folder, or the one of `distcrawl up`.

    \b
    distcrawl report job
    distcrawl report job1 job2 -o news.html
    """
    from distcrawl.ops.report.facts import gather
    from distcrawl.ops.report.history import recorded_samples
    from distcrawl.ops.report.page import render
    from distcrawl.ops.report.topology import is_of_gnutella, read_topology
    from distcrawl.store.results.export import journals_in

    with _explaining_errors():
        name = ", ".join(click.format_filename(each.resolve().name) for each in folders)
        if is_of_gnutella(folders):
            from distcrawl.ops.report.peerpage import render_peers

            samples = recorded_samples(journals_in(folders))
            page = render_peers(name, read_topology(folders, _warn), samples)
        else:
            page = render(name, gather(folders, _warn))
        _write(output, page, folders)


@click.command()
@_folders
@click.option("-o", "--output", default="-", metavar="FILE", help="[default: standard output]")
@click.option(
    "--min-pages",
    type=click.IntRange(min=1),
    default=1,
    metavar="N",
    help="Draw only links that so many pages have.",
)
@click.option(
    "--format",
    "format_name",
    type=click.Choice(["dot", "graphml"]),
    help="[default: graphml for FILE.graphml, else dot]",
)
def graph(folders: tuple[Path, ...], output: str, min_pages: int, format_name: str | None) -> None:
    """Write the links between hosts, or between Gnutella peers, as Graphviz DOT or GraphML.

    An arrow's label counts the pages that link to its target. A dashed host was not crawled.

    \b
    distcrawl graph job | dot -Tsvg > hosts.svg
    distcrawl graph job1 job2 --min-pages 10 -o hosts.dot
    distcrawl graph job -o peers.graphml
    """
    from distcrawl.node.sidefiles import HOST_LINKS, rows_beside
    from distcrawl.ops.report.graphs import dot, hosts_graphml, peers_dot, peers_graphml
    from distcrawl.ops.report.topology import is_of_gnutella, read_topology
    from distcrawl.store.results.export import journals_in

    is_xml = (format_name or Path(output).suffix[1:].lower()) == "graphml"
    with _explaining_errors():
        journals = journals_in(folders)
        if is_of_gnutella(folders):
            if min_pages > 1:
                raise CrawlError("A link between peers has no pages. Leave out --min-pages.")
            lines = (peers_graphml if is_xml else peers_dot)(read_topology(folders, _warn))
        else:
            if not any(rows_beside(journals, HOST_LINKS)):
                _warn("Warning: no links are recorded. Only the `site` spider notes them.")
            lines = (hosts_graphml if is_xml else dot)(rows_beside(journals, HOST_LINKS), min_pages)
        _write(output, "".join(f"{line}\n" for line in lines), folders)


def _warn(line: str) -> None:
    click.echo(line, err=True)


def _write(output: str, text: str, folders: tuple[Path, ...]) -> None:
    from distcrawl.store.results.export import journals_in
    from distcrawl.store.results.formats import replacing
    from distcrawl.store.results.ownfiles import refuse_to_overwrite

    if output == "-":
        click.echo(text.encode(), nl=False)
        return
    refuse_to_overwrite(Path(output), [journal.parent for journal in journals_in(folders)])
    with replacing(Path(output)) as file:
        file.write(text.encode())
    click.echo(f"Wrote {click.format_filename(output)}.", err=True)


@contextmanager
def _explaining_errors() -> Iterator[None]:
    import sqlite3

    try:
        yield
    except BrokenPipeError:
        raise  # click ends quietly, as `| head` expects.
    except (OSError, sqlite3.Error) as error:
        raise CrawlError(f"Could not finish: {error}. Mend that, and run it again.") from None
