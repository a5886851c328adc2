import re
import traceback

import pytest
import trustme

from distcrawl.core.errors import CrawlError
from distcrawl.store.base import FORMAT, StoreUnavailable
from distcrawl.store.redis import RedisStore
from tests.servers import RedisServer, free_port
from tests.store.samples import RECORD, add, beat, entry, settle, start, take, tally

SECRET = "hunter2"


async def crawls_a_page(store):
    await start(store)
    await add(store, entry(1))
    await settle(store, *await take(store))
    await beat(store)
    return (await tally(store)).pages == 1


async def refusal(url, params=None):
    """The line that `open` fails with, once it is sure that nothing shows the password."""
    store = RedisStore(url, "site", params or {})
    with pytest.raises(CrawlError) as caught:
        await store.open()
    await store.close()
    error = caught.value
    assert error.__context__ is None
    assert SECRET not in "".join([*traceback.format_exception(error), repr(vars(store))])
    assert "\n" not in str(error)
    return str(error)


async def test_the_url_gives_password_and_database(tmp_path, opened):
    with RedisServer(tmp_path, "--requirepass", "p@ss/word") as server:
        url = f"redis://:p%40ss%2Fword@127.0.0.1:{server.port}/3"
        store = await opened(RedisStore(url, "site", {"db": 5, "password": "other"}))
        assert await crawls_a_page(store)
        assert store.location == f"{server.url}/3"
        assert list(server.client().info("keyspace")) == ["db3"]


async def test_scrapy_redis_params_work_with_no_url(tmp_path, opened):
    with RedisServer(tmp_path, "--requirepass", SECRET) as server:
        params = {
            "host": "127.0.0.1",
            "port": str(server.port),
            "password": SECRET,
            "ssl": False,
            "ssl_cert_reqs": "required",
            "socket_timeout": 30,
            "retry_on_timeout": True,
            "encoding": "latin-1",
            "decode_responses": True,
            "redis_cls": "redis.StrictRedis",
        }
        assert await crawls_a_page(await opened(RedisStore(None, "site", params)))


async def test_a_unix_socket_works(tmp_path, opened, monkeypatch):
    monkeypatch.chdir(tmp_path)  # A socket's path must be short.
    with RedisServer(tmp_path, "--unixsocket", "redis.sock"):
        store = await opened(RedisStore(None, "site", {"unix_socket_path": "redis.sock"}))
        assert await crawls_a_page(store)


async def test_a_unix_url_works(tmp_path_factory, opened):
    folder = tmp_path_factory.mktemp("u")
    with RedisServer(folder, "--unixsocket", "s", "--requirepass", SECRET):
        store = await opened(RedisStore(f"unix://:{SECRET}@{folder}/s?db=1", "site", {"port": 1}))
        assert await crawls_a_page(store)
        assert store.location == f"unix://{folder}/s?db=1"


async def test_tls_works_and_checks_the_certificate(tmp_path, opened):
    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1")
    certificate.private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    files = ("--tls-cert-file", "server.pem", "--tls-key-file", "server.pem")
    with RedisServer(tmp_path, "--tls-port", port, "--tls-auth-clients", "no", *files) as server:
        url = f"rediss://127.0.0.1:{port}"
        assert re.search("not trusted .unable to get.*ssl_ca_certs=", await refusal(url))
        by_name = f"rediss://localhost:{port}?ssl_ca_certs={tmp_path}/ca.pem"
        assert "not valid for 'localhost'" in await refusal(by_name)
        store = await opened(RedisStore(f"{url}?ssl_ca_certs={tmp_path}/ca.pem", "site"))
        assert await crawls_a_page(store)
        server.client().config_set("tls-ca-cert-file", "ca.pem", "tls-auth-clients", "yes")
        assert "ssl_certfile" in await refusal(f"{url}?ssl_ca_certs={tmp_path}/ca.pem")


async def test_a_user_with_no_dangerous_commands_and_only_our_keys_can_crawl(server, opened):
    rules = f"on >{SECRET} ~distcrawl:* +@all -@dangerous -@admin"
    server.client().execute_command("ACL", "SETUSER", "crawler", *rules.split())
    store = await opened(RedisStore(f"redis://crawler:{SECRET}@127.0.0.1:{server.port}", "site"))
    assert await crawls_a_page(store)
    await store.delete(RECORD.buckets)
    assert server.client().keys() == []


async def test_a_user_who_may_not_use_our_keys_is_told_the_rules(server):
    server.client().execute_command("ACL", "SETUSER", "other", "on", f">{SECRET}", "~x:*", "+@all")
    assert "~distcrawl:*" in await refusal(f"redis://other:{SECRET}@127.0.0.1:{server.port}")


@pytest.mark.parametrize("login", ["", f":{SECRET}@", f"nobody:{SECRET}@"])
async def test_a_wrong_or_missing_password_is_named(tmp_path, login):
    with RedisServer(tmp_path, "--requirepass", "right") as server:
        assert "password" in await refusal(f"redis://{login}127.0.0.1:{server.port}")


async def test_a_server_that_quotes_the_password_back_does_not_leak_it(tmp_path):
    with RedisServer(tmp_path, "--rename-command", "AUTH", "") as server:
        assert "unknown command" in await refusal(f"redis://:{SECRET}@127.0.0.1:{server.port}")


async def test_an_unreachable_server_is_named():
    address = f"127.0.0.1:{free_port()}"
    assert f"{address}/0 cannot be reached" in await refusal(f"redis://:{SECRET}@{address}")


@pytest.mark.parametrize(
    "url",
    [
        f":{SECRET}@127.0.0.1",
        f"http://:{SECRET}@127.0.0.1",
        f"redis://user:{SECRET}",
        f"redis://:{SECRET}/x@127.0.0.1",
        f"redis://:x@{SECRET}/y@127.0.0.1",
        f"redis://:x@{SECRET}#y@127.0.0.1",
        f"redis://:x@{SECRET}?y@127.0.0.1",
        f"redis://:[{SECRET}]@127.0.0.1:port",
        f"redis://:{SECRET}@127.0.0.1/db",
        f"redis://127.0.0.1?password=x&{SECRET}=y",
        f"unix://:x/{SECRET}@/redis.sock",
        f"redis+sentinel://:{SECRET}@127.0.0.1:1",
        f"redis+sentinel://:{SECRET}@127.0.0.1:1,/service",
        f"redis+sentinel://:x@{SECRET}/y@127.0.0.1:1/service",
    ],
)
async def test_a_malformed_url_is_refused_without_being_quoted(url):
    assert "REDIS_URL is malformed" in await refusal(url)


async def test_a_database_that_does_not_exist_is_named(common_redis):
    assert "DB index is out of range" in await refusal(f"{common_redis.url}/99")


async def test_a_server_that_hides_hello_is_judged_by_info(tmp_path, opened):
    with RedisServer(tmp_path, "--rename-command", "HELLO", "") as server:
        assert await crawls_a_page(await opened(RedisStore(server.url, "site")))
        server.client().replicaof("127.0.0.1", free_port())
        assert "read-only replica" in await refusal(server.url)
        server.client().execute_command("ACL", "SETUSER", "default", "-info")
        assert "withholds both HELLO and INFO" in await refusal(server.url)


async def test_a_newer_format_is_refused(server, opened):
    await start(await opened(RedisStore(server.url, "site")))
    server.client().hset("distcrawl:{site/control}:crawl", "format", FORMAT + 1)
    assert "Upgrade distcrawl" in await refusal(server.url)


@pytest.mark.parametrize(
    ("config", "named"),
    [
        (["--maxmemory-policy", "allkeys-lru"], ["maxmemory-policy"]),
        (["--maxmemory-policy", "volatile-lru"], []),
        (["--appendonly", "no"], ["appendonly"]),
        (["--appendonly", "no", "--save", "60 1"], []),
        (["--appendonly", "no", "--rename-command", "CONFIG", ""], ["unknown whether snapshots"]),
        (["--rename-command", "CONFIG", ""], []),
        (["--rename-command", "INFO", ""], ["withholds INFO"]),
    ],
)
async def test_a_risky_set_up_gets_a_warning_that_names_the_setting(tmp_path, config, named):
    with RedisServer(tmp_path, *config) as server:
        store = RedisStore(server.url, "site")
        warnings = await store.open()
        await store.close()
    assert all(name in warning for name, warning in zip(named, warnings, strict=True))


async def test_a_closed_store_does_not_connect_again(server, opened):
    store = await opened(RedisStore(server.url, "site"))
    await store.close()
    with pytest.raises(StoreUnavailable):
        await store.describe()
