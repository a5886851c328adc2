import pytest

from distcrawl.core.errors import CrawlError
from distcrawl.web.scope import SCOPES, Scope


@pytest.mark.parametrize(
    ("url", "kinds"),
    [
        ("https://a.test:8443/docs/deep/page", "host path domain any"),
        ("http://www.a.test/docs/", "host path domain any"),
        ("http://a.test/docs-old/", "host domain any"),
        ("http://a.test/?/docs/", "host domain any"),
        ("http://blog.a.test/docs/", "domain any"),
        ("http://nota.test/docs/", "any"),
        ("http://a.test.evil.test/docs/", "any"),
        ("http://a.test@b.test/docs/", "any"),
        ("http://127.0.0.1:9/x", "host path domain any"),
        ("http://127.0.0.2/", "any"),
    ],
)
def test_each_kind_of_scope_holds_what_it_promises(url, kinds):
    scopes = [Scope(kind) for kind in SCOPES if kind != "server"]  # Only DNS can judge that one.
    for scope in scopes:
        scope.add("http://www.a.test/docs/index.html?from=/a/b/")
        scope.add("http://127.0.0.1/")
    assert [scope.kind for scope in scopes if url in scope] == kinds.split()


def test_an_unknown_scope_is_refused_with_the_choices():
    with pytest.raises(CrawlError, match="host, path, domain, server, any"):
        Scope("hosts")
