"""Where an add-on spider's pages may lead: to this PC's files, and to other intranet names."""

import threading

from tests.addon.items import items
from tests.nodes import export, exported_urls
from tests.sites import Answer, page

FAKE_DNS = {"EXTENSIONS": {"tests.plugins.EveryNameIsLoopback": 0}}
REFUSAL = "a page from the network may not lead to a file"


def gallery(*sources):
    return page() + "".join(f'<img src="{source}">' for source in sources)


def local_page(path, text):
    path.write_text(text)
    return path.as_uri()


def test_a_web_pages_link_to_a_file_is_a_listed_failure(project, serve, tmp_path):
    file = local_page(tmp_path / "own.html", page())
    site = serve({"/": page(file)})
    job = project("links", urls=site.url()).wait().job
    assert exported_urls(job) == [site.url()]
    (failure,) = export(job, "--failures")
    assert failure["url"] == file
    assert REFUSAL in failure["reason"]


def test_a_pipeline_gets_no_file_for_a_web_page(project, serve, tmp_path):
    site = serve({"/": gallery(local_page(tmp_path / "own.html", page()), "/a"), "/a": "file"})
    node = project("files", urls=site.url(), FILES_STORE=tmp_path / "files")
    assert node.process.wait(120) == 0
    (item,) = items(node)
    assert [file["url"] for file in item["files"]] == [site.url("/a")]
    assert [file.read_text() for file in (tmp_path / "files" / "full").iterdir()] == ["file"]
    (failure,) = export(node.job, "--failures")
    assert REFUSAL in failure["reason"]


def test_a_file_that_starts_the_crawl_leads_to_other_files(project, tmp_path):
    image = local_page(tmp_path / "image.txt", "pixels")
    linked = local_page(tmp_path / "linked.html", gallery("image.txt"))
    start = local_page(tmp_path / "start.html", page("linked.html"))
    node = project("files", urls=start, FILES_STORE=tmp_path / "files").wait()
    files = {item["url"]: [file["url"] for file in item["files"]] for item in items(node)}
    assert files == {start: [], linked: [image]}
    assert export(node.job, "--failures") == []


def test_a_private_page_gets_its_files_from_another_intranet_name(project, serve, tmp_path):
    site = serve({"*": "file"})
    site.routes["/"] = gallery(site.url("/a", "intranet.test"))
    node = project("files", urls=site.url(), FILES_STORE=tmp_path / "files", **FAKE_DNS).wait()
    assert [len(item["files"]) for item in items(node)] == [1]
    assert site.paths("intranet.test") == ["/robots.txt", "/a"]


def test_it_gets_them_from_names_that_another_node_owns(project, serve, redis_server, tmp_path):
    names, both_are_in = [f"h{number}.test" for number in range(16)], threading.Event()
    site = serve({"*": "file"})
    html = gallery(*(site.url("/a", name) for name in names))

    def door(visit):
        """Leads on until both are in. A request that was held would hold up the handover."""
        after = f"/door{len(site.visits)}"
        site.routes[after] = html if both_are_in.is_set() else door
        return Answer(page(after), delay=0.1)

    site.routes["/"] = door
    values = {"REDIS_URL": redis_server.url, "FILES_STORE": tmp_path / "files", **FAKE_DNS}
    # Each node's requests bear its own header, and only a host's owner asks for its robots.txt.
    pair = [
        project("files", job, urls=site.url(), DEFAULT_REQUEST_HEADERS={"X-Node": job}, **values)
        for job in "ab"
    ]

    redis_server.wait_until_shared(2)
    both_are_in.set()
    for node in pair:
        node.wait()
    assert sum(len(item["files"]) for item in items(*pair)) == len(names)
    assert all(site.paths(name) == ["/robots.txt", "/a"] for name in names)
    assert any(len({v.headers["X-Node"] for v in site.visits if v.host == n}) == 2 for n in names)
