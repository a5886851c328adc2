import gzip

from tests.nodes import environment, export, exported_urls
from tests.sites import Answer, page


def test_a_certificate_must_be_trusted_and_name_the_host(nodes, serve, tls, tmp_path):
    secure = serve({"*": page("/a")}, tls=tls)
    values = {
        "seeds": [secure.url("/", "a.test"), secure.url("/", "b.test")],
        "DNS_OVERRIDES": {"a.test": "127.0.0.1", "b.test": "127.0.0.1"},
    }
    assert "DOWNLOAD_VERIFY_CERTIFICATES" in nodes.crawl("strict", code=1, **values).output
    trusting = {"env": environment(SSL_CERT_FILE=str(tmp_path / "ca.pem"))}
    node = nodes.crawl("trusting", options=trusting, **values)
    assert exported_urls(node.job) == [secure.url(path, "a.test") for path in ("/", "/a")]
    assert len(export(nodes.crawl("lax", DOWNLOAD_VERIFY_CERTIFICATES=False, **values).job)) == 4


def test_a_compressed_page_is_read_and_a_bomb_is_a_failure(nodes, serve):
    def packed(text):
        return Answer(gzip.compress(text.encode()), headers={"Content-Encoding": "gzip"})

    site = serve({"/": packed(page("/bomb", title="Packed")), "/bomb": packed(" " * 10_000_000)})
    node = nodes.crawl(seeds=[site.url()], DOWNLOAD_MAXSIZE=100_000)
    assert [record["title"] for record in export(node.job)] == ["Packed"]
    assert "DOWNLOAD_MAXSIZE" in export(node.job, "--failures")[0]["reason"]


def test_a_proxy_from_the_environment_is_used(nodes, serve):
    target = serve()
    proxy = serve({"*": page("/a"), target.url("/robots.txt"): Answer(status=404)})
    node = nodes.crawl(seeds=[target.url()], options={"env": environment(http_proxy=proxy.url(""))})
    assert proxy.paths() == [target.url(path) for path in ("/robots.txt", "/", "/a")]
    assert not target.visits
    assert len(export(node.job)) == 2


def test_a_kept_connection_that_the_server_drops_costs_no_retry(nodes, serve):
    answers = iter([b"", page()])
    site = serve({"/": lambda visit: next(answers)})
    assert exported_urls(nodes.crawl(seeds=[site.url()], RETRY_TIMES=0).job) == [site.url()]


def test_a_tunnel_that_the_proxy_refuses_is_tried_again(nodes, serve):
    proxy = serve({"*": Answer(status=502)})
    options = {"env": environment(https_proxy=proxy.url(""))}
    seeds = [f"https://127.0.0.1:{proxy.port}/"]
    node = nodes.crawl(seeds=seeds, options=options, ROBOTSTXT_OBEY=False, code=1)
    assert len(proxy.visits) == 3
    assert "tunnel" in node.output
