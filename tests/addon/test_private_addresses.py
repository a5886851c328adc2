"""A private start request opens nothing to the public pages of the same crawl."""

from tests.nodes import export
from tests.sites import page, redirect


def test_only_a_private_page_leads_to_private_pages_and_files(project, serve, tmp_path):
    inside, site = serve({"*": page()}), serve()

    def links(visit):
        image = f'<img src="{inside.url(f"/{visit.host}.png")}">'
        moved = site.url("/moved", "public.test")
        return page(inside.url(f"/{visit.host}"), inside.url("/both"), moved) + image

    site.routes = {"/": links, "/moved": redirect(inside.url("/by-redirect"))}
    urls = f"{site.url('/', 'public.test')} {site.url()}"
    values = {"DNS_OVERRIDES": {"public.test": "127.0.0.1"}, "FILES_STORE": tmp_path / "files"}
    project("files", urls=urls, **values).wait()
    assert "/moved" in site.paths()
    assert sorted(inside.paths()) == ["/127.0.0.1", "/127.0.0.1.png", "/both", "/robots.txt"]


def test_the_guard_holds_for_ftp(project, serve):
    inside = serve({"*": page()})
    site = serve({"/": page(inside.url().replace("http", "ftp"))})
    values = {"urls": site.url("/", "public.test"), "DNS_OVERRIDES": {"public.test": "127.0.0.1"}}
    (failure,) = export(project("links", **values).wait().job, "--failures")
    assert failure["reason"].startswith("refused: 127.0.0.1")
