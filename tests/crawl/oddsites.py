"""Small sites that answer with false pages, or with one page at several URLs, and look-alikes.

Each case is a site with the paths of exactly those pages that a crawl of it must give.
"""

import itertools
import random
import secrets
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.sites import Answer, redirect

SYLLABLES = [c + v for c in "bdfgklmnprstvz" for v in "aeiou"]


def prose(key, paragraphs=3):
    pick = random.Random(key).choices
    sentences = (
        " ".join("".join(pick(SYLLABLES, k=3)) for _ in range(8)) for _ in itertools.count()
    )
    return "".join(
        f"<p>{'. '.join(itertools.islice(sentences, 5))}.</p>" for _ in range(paragraphs)
    )


def links(*hrefs, more=""):
    return "".join(f'<li><a href="{href}" {more}>More</a></li>' for href in hrefs)


def html(title, body, head=""):
    menu = '<nav><a href="/">Start</a></nav>'
    return f"<!doctype html><title>{title}</title>{head}{menu}<main><h1>{title}</h1>{body}</main>"


def article(key, *hrefs, head=""):
    return html(f"On {key}", prose(key) + links(*hrefs), head)


def canonical(href):
    return f'<link rel="canonical" href="{href}">'


def query(visit):
    return dict(parse_qsl(urlsplit(visit.path).query))


def cookie(visit):
    return visit.headers.get("Cookie", "")


@dataclass
class Case:
    routes: dict
    pages: list | None  # Besides "/". None where `check` decides.
    aside: dict = field(default_factory=dict)  # By path: a part of the reason.
    unasked: str = "(?!)"
    check: object = None  # Takes the records by path, and the paths that were requested.


CASES = {}


def case(name, start, routes, pages, **more):
    """`start` is what the home page links to."""
    CASES[name] = Case({"/": article(name, *start)} | routes, pages, **more)


def soft_404(name, answer, *missing, real=None):
    real = real or {}
    aside = dict.fromkeys(missing, "soft 404")
    case(name, [*missing, *real], real | {"*": answer}, list(real), aside=aside)


soft_404("missing-ja", html("エラー", "<p>お探しのページは見つかりませんでした。</p>"), "/a/b.html")
soft_404(
    "missing-echo",
    lambda v: html("Hoppla", f"<p>{v.path} gibt es leider nicht. Nr. {secrets.token_hex(8)}9</p>"),
    *("/alt", "/team/weg"),
    real={"/kurz": html("Zeiten", "<p>Montags gibt es nicht viel zu tun, da ist Ruhetag.</p>")},
)
soft_404(
    "missing-unknown-language",
    lambda v: html("Wps", f"<p>Mae'n ddrwg gennym, does dim tudalen yn {v.path} bellach.</p>"),
    *("/un", "/dau", "/tri/pedwar"),
    real={"/oriau": html("Oriau", "<p>Ar agor o ddydd Llun i ddydd Gwener.</p>")},
)
soft_404(
    "missing-twice",
    html("Barkatu", "<p>Helbide horretan ez dago ezer. Itzuli hasierara.</p>"),
    *("/bat", "/bi"),
)
soft_404(
    "missing-with-suggestions",
    lambda v: html("Page introuvable", "<p>Essayez ceci.</p>" + prose(secrets.token_hex())),
    "/perdu",
    real={"/aide": html("Page introuvable : que faire ?", prose("aide"))},
)
soft_404("missing-is-home", article("missing-is-home", "/x", "/y/z"), "/x", "/y/z")
_NO_PART = html("Shop", "<p>Produto não encontrado.</p>")
case(
    "missing-id",
    ["/p?id=1", "/p?id=2"],
    {
        "/p?id=1": article("part"),
        "*": lambda v: _NO_PART if "/p?" in v.path else Answer(status=404),
    },
    ["/p?id=1"],
    aside={"/p?id=2": "soft 404"},
)
_ANSWER = html("Why is my file not found?", "<p>Check the spelling of its name, and try again.</p>")
_NO_POST = html("Ai", "<p>Hemen ez dago ezer. Saiatu beste helbide batekin, mesedez.</p>")
case(
    "missing-in-one-folder",
    ["/blog/bat", "/blog/bi"],
    {"*": lambda v: _NO_POST if "/blog/" in v.path else Answer(status=404)},
    [],
    aside=dict.fromkeys(["/blog/bat", "/blog/bi"], "soft 404"),
)
case(
    "ignored-slug",
    ["/q/7/why"],
    {"*": lambda v: _ANSWER if v.path.startswith("/q/7/") else Answer(status=404)},
    ["/q/7/why"],
)
case(
    "probe-forbidden",
    ["/lost"],
    {
        "/robots.txt": "User-agent: *\nAllow: /$\nAllow: /lost\nDisallow: /",
        "*": html("Not found", "<p>Nothing is known of this address here.</p>"),
    },
    ["/lost"],
    unasked="^/[0-9a-f]{12}",
)

_CHECKS = {
    "/header": Answer("<title>.</title><p>Hetkinen", headers={"cf-mitigated": "challenge"}),
    "/ru": "<title>Проверка браузера</title><p>Подтвердите, что вы не робот.</p>"
    '<form action="/passed"><div class="smart-captcha"></div></form>',
    "/cookie": '<p>Hold on<script>document.cookie = "k=" + 6 * 7; location.reload()</script>',
    "/refresh": Answer(
        '<meta http-equiv="refresh" content="0; url=/passed"><p>Checking your browser</p>',
        headers={"Cache-Control": "no-store"},
    ),
    "/slider": '<title>访问验证</title><p>请拖动滑块</p><script src="/a.js"></script>',
    "/frame": '<iframe src="/_Incapsula_Resource?n=1"></iframe>',
    "/work": '<p>You are not a bot?<img src=a.png><script id="challenge">f()</script>',
    "/stage": '<div id="captcha-box">Arhoswch</div><script src="/v/captcha.js"></script>',
}
_NO_CHECKS = {
    "/lang": "<p>Oil.<script>function f() {document.cookie = 'l=de'; location.reload()}</script>",
    "/day": Answer(
        '<p class="challenge">Construye un robot.</p><script>f()</script>',
        headers={"Cache-Control": "no-store"},
    ),
    "/write": "<h1>Write to us</h1><p>Show that you are not a robot.</p><form><textarea></textarea>"
    '<div class="h-captcha"></div></form><script src="/captcha.js"></script>',
    "/puzzle": html("Daily challenge", '<p id="challenge">What has keys, and no locks?</p>'),
    "/song": html("Are you human?", "<p>A song of three minutes.</p><script>play()</script>"),
}
case(
    "bot-checks",
    [*_CHECKS, *_NO_CHECKS],
    _CHECKS | _NO_CHECKS,
    list(_NO_CHECKS),
    aside=dict.fromkeys(_CHECKS, "bot check"),
    unasked="passed",
)

_APP = '<script src="/app.js"></script>'
_SHELLS = {
    "/ltd": f'<div id="root"></div><div>© Acme</div>{_APP}',
    "/element": f"<title>Shop</title><shop-root></shop-root>{_APP}",
    "/spinner": f'<div id="app"><img src="/spin.gif"><p>読み込み中</p></div>{_APP}',
    "/framed": f'<header><h1>Acme</h1></header><div id="__next"></div><footer>Ltd</footer>{_APP}',
    "/asks": f'<div id="root"></div><p>Bitte schalten Sie JavaScript ein.</p>{_APP}',
}
_NO_SHELLS = {
    "/hero": f'<header><h1>Piano lessons</h1></header><div id="modal-root"></div>{_APP}',
    "/plan": f"<svg><text>Hall and stairs</text></svg>{_APP}",
    "/film": f'<title>Film</title><video src="/a.mp4"></video>{_APP}',
    "/sold": f'<div id="app"><p>Sold out.</p></div>{_APP}',
    "/menu": f"<title>Contents</title><nav>{links('/film')}</nav>{_APP}",
    "/wait": f"<h1>Loading docks</h1><p>Four of them.</p>{_APP}",
}
case(
    "shells",
    [*_SHELLS, *_NO_SHELLS],
    _SHELLS | _NO_SHELLS,
    list(_NO_SHELLS),
    aside=dict.fromkeys(_SHELLS, "RENDER_PATTERN"),
)

_NOISE = random.Random(0).randbytes(2000)
_FILES = {"/png": b"\x89PNG\r\n\x1a\n" + _NOISE, "/noise": _NOISE, "/json": b'{"a": [1, 2]}'}
_TEXTS = {
    "/wide": Answer(article("wide").encode("utf-16-le"), headers={"Content-Type": "text/html"}),
    "/bare": "[1] A footnote with no markup at all.",
}
case(
    "files",
    [*_FILES, *_TEXTS],
    {path: Answer(body) for path, body in _FILES.items()} | _TEXTS,
    list(_TEXTS),
    aside=dict.fromkeys(_FILES, "labelled as HTML"),
)

_STUBS = {
    "/s/1": '<meta http-equiv=refresh content="5;url=/t/1"><p>Symudodd <a href="/t/1">yma</a>.',
    "/s/2": Answer("<p>Un instant", headers={"Refresh": "0; url=/t/2"}),
    "/s/3": "<script>/* old */ location.replace('/s/4' + location.hash)</script>",
    "/s/4": "<body onload=\"top.location='/t/4'\">",
    "/s/5": '<script>const to = "\\/t\\/5"; setTimeout(() => { location.href = to }, 900)</script>',
}
_STUBS["/s/6"] = "<p>稍候<script>setTimeout(\"location.href='/t/6'\", 3000)</script>"
_STUBS["/s/7"] = '<meta http-equiv=refresh content="3;url=/t/7"><p>Sivu on siirretty.'
_NO_STUBS = {
    "/slide": "<meta http-equiv=refresh content='8;url=/t/1'><img src=1.jpg><a href=/t/1>Next</a>",
    "/old": html("Map", "<p>Rooms 1 to 9.</p><script>if (old) location = '/never'</script>"),
    "/button": html("Go", "<p>Press it.</p><script>function go() { location = '/never' }</script>"),
}
_TARGETS = {f"/t/{n}": article(f"target {n}") for n in (1, 2, 4, 5, 6, 7)}
case(
    "stubs",
    ["/s/1", "/s/2", "/s/3", "/s/5", "/s/6", "/s/7", "/away", *_NO_STUBS],
    _STUBS | _NO_STUBS | _TARGETS | {"/away": "<script>location='http://away.test/'</script>"},
    [*_NO_STUBS, *_TARGETS],
    aside={"/away": "outside scope"},
    unasked="never",
)


def _gate(visit):
    if visit.path.startswith("/club/"):
        return redirect("/login?" + urlencode({"ReturnUrl": visit.path}))
    if visit.path.startswith("/news/"):
        return redirect("/toestemming?" + urlencode({"u": visit.path}))
    if visit.path.startswith("/login"):
        return html(f"Sign in to read issue {visit.path[-1]}", "<form><input type=password></form>")
    asked = f"<p>Mogen wij meten? Daarna gaat u naar {query(visit).get('u')}.</p>"
    return html("Uw keuze", asked + "<form><button>Ja</button></form>")


def _one_of_each_gate(pages, asked):
    assert sorted(path.partition("?")[0] for path in pages) == ["/", "/login", "/toestemming"]


_GATED = [f"/{folder}/{n}" for folder in ("club", "news") for n in range(4)]
case("gates", _GATED, {"*": _gate}, None, check=_one_of_each_gate)


def _consent(visit):
    """Its page takes any token, and its form has a new one each time."""
    if visit.path.startswith("/news/"):
        return redirect(f"/evaste/{secrets.token_hex(12)}0a")
    if not visit.path.startswith("/evaste/"):
        return Answer(status=404)
    form = f"<form><input type=hidden value={secrets.token_hex()}><button>OK</button></form>"
    return html("Ennen kuin jatkat", f"<p>Käytämme evästeitä tällä sivustolla.</p>{form}")


def _one_consent_page(pages, asked):
    assert sorted(path[:8] for path in pages) == ["/", "/evaste/"]


case("gate-with-token", _GATED[4:], {"*": _consent}, None, check=_one_consent_page)


def _age_or_terms(visit):
    """One has the address in its path. The other is long, and quotes it."""
    if visit.path.startswith("/club/"):
        return redirect("/eta" + visit.path)
    if visit.path.startswith("/news/"):
        return redirect("/avis?" + urlencode({"continue": visit.path}))
    if visit.path.startswith("/eta/"):
        return html("Età", f'<p>Hai 18 anni?</p><form action="{visit.path}"></form>')
    if visit.path.startswith("/avis?"):
        return html("Avis", f"<p>Avant {query(visit)['continue']} :</p>{prose('avis', 5)}")
    return Answer(status=404)


def _one_of_both(pages, asked):
    assert sorted(path[:5] for path in pages) == ["/", "/avis", "/eta/"]


case("gates-of-other-forms", _GATED, {"*": _age_or_terms}, None, check=_one_of_both)
_BOX = "<form><input type=password></form>"
_BESIDE_A_LOGIN = {
    **{f"/hotels?destination={town}": html(f"Hotels in {town}", _BOX) for town in ("rome", "oslo")},
    **{f"/picture/{n}": html("Gallery", f"{_BOX}<img src=/{n}.jpg>") for n in (1, 2)},
}
case("login-box", _BESIDE_A_LOGIN, _BESIDE_A_LOGIN, list(_BESIDE_A_LOGIN))
_BAKERY = html(
    "Bäckerei", "<p>Wir backen seit 1920 Brot und Kuchen in der Altstadt.</p>" + links("/de/alt")
)
case(
    "folder-stands-in",
    ["/de/"],
    {"/de/": _BAKERY, "*": lambda v: _BAKERY if "/de/" in v.path else Answer(status=404)},
    ["/de/"],
)

for order, start in (("variant", ["/a?x=1", "/amp", "/list"]), ("original", ["/a", "/list"])):
    _text = prose(order, 4)
    _story = html("Tides", _text, canonical("/a"))
    case(
        f"canonical-{order}-first",
        start,
        {
            "/list": article(f"list {order}", "/a?x=1", "/amp", "/a", "/header?y=2"),
            "/a": _story,
            "/a?x=1": _story,
            "/amp": html("Tides", _text + "<p>See the full site.</p>", canonical("/a?x=1")),
            "*": Answer(html("Hours", f"<p>{order}</p>"), headers={"Link": "</h>; rel=canonical"}),
        },
        ["/list", "/a", "/h"],
    )
case(
    "canonical-after-a-copy",
    ["/print", "/list"],
    {
        "/print": article("weirs"),
        "/list": article("list of weirs", "/weirs"),
        "/weirs": article("weirs", head=canonical("/weirs")),
    },
    ["/list", "/weirs"],
)
_WRONG = {
    "/photo/2": html("Album", "<img src=2.jpg>", canonical("/photo/1")),
    "/to-home": article("to-home", head=canonical("/")),
    "/to-gone": article("to-gone", head=canonical("/gone")),
    "/to-away": article("to-away", head=canonical("http://away.test/")),
    "/to-hidden": article("hidden", head=canonical("/hidden")),
    "/to-tagged": article("tagged", head=canonical("/tagged")),
    "/to-back": article("back", head=canonical("/back")),
    "/size?n=2": html("Bolt", "<p>It is 20 mm long.</p>", canonical("/size")),
}
case(
    "canonical-wrong",
    _WRONG,
    _WRONG
    | {
        "/hidden": article("hidden", head='<meta name="robots" content="noindex">'),
        "/photo/1": html("Album", "<img src=1.jpg>", canonical("/photo/1")),
        "/tagged": Answer(article("tagged"), headers={"X-Robots-Tag": "noindex"}),
        "/back": redirect("/to-back", 301),
        "/size": html("Bolt", "<p>It is 10 mm long.</p>", canonical("/size")),
    },
    list(_WRONG),
)


def _one_of_the_circle(pages, asked):
    assert pages.keys() - {"/"} in ({"/a"}, {"/b"})


_CIRCLE = {
    "/a": article("circle", head=canonical("/b")),
    "/b": article("circle", head=canonical("/a")),
}
case("canonical-circle", _CIRCLE, _CIRCLE, None, check=_one_of_the_circle)


def board(name, with_token, *, insists=False):
    """Every answer has a new token in its links."""

    def answer(visit):
        token = secrets.token_hex(12) + "0a"
        if insists and visit.path != "/" and len(visit.path) < 20:
            return redirect(with_token(visit.path, token))
        topic = next((n for n in range(5) if f"topic{n}" in visit.path), "board")
        return article(f"{name} {topic}", *[with_token(f"/topic{n}", token) for n in range(5)])

    def is_cheap(pages, asked):
        assert len(asked) < 100, len(asked)

    CASES[name] = Case({"*": answer}, [f"/topic{n}" for n in range(5)], check=is_cheap)


board("session-query", lambda path, token: f"{path}?besuch={token}")
board("session-parameter", lambda path, token: f"{path};sid={token}")
board("session-folder", lambda path, token: f"/(S({token})){path}")
board("session-insists", lambda path, token: f"{path}?k={token}", insists=True)
_REVISIONS = {
    f"/doc{n}?rev={f'{n}{r}a' * 8}": article(f"doc {n} {r}") for n in (1, 2, 3) for r in (1, 2)
}
case("revisions", _REVISIONS, _REVISIONS, list(_REVISIONS))

case(
    "head-links",
    ["/1"],
    {
        "/1": article("h1", head='<link rel="Next" href="2"><link rel=alternate href=/x>'),
        "/2": Answer(
            article("h2"),
            headers={"Link": '</x>; rel=preload, </es>; rel="alternate"; hreflang=es'},
        ),
        "/es": article("h3", head='<link rel="prev" href="/0"><link rel="search" href="/x">'),
        "/0": article("h0"),
    },
    ["/1", "/2", "/es", "/0"],
    unasked="/x",
)


def _has_no_variant(pages, asked):
    assert not [path for path, record in pages.items() if "variant" in record["title"]]


def setting(name, body):
    return Answer(body, headers={"Set-Cookie": f"{name}; Path=/"})


case(
    "preferences",
    ["/?valuta=sek", "/dense", "/fr/", "/1"],
    {
        "/?valuta=sek": redirect("/1", **{"Set-Cookie": "valuta=sek; Path=/"}),
        "/dense": redirect("/", **{"Set-Cookie": "m=compact; Path=/"}),
        "/fr/": setting("site_lang=2", article("fr")),
        "*": lambda v: article("variant" if cookie(v) else f"plain {v.path}", "/2"),
    },
    ["/fr/", "/1", "/2"],
    check=_has_no_variant,
)
case(
    "needed-cookies",
    ["/ok"],
    {
        "/ok": setting("consent=all", article("ok", "/land/se")),
        "/land/se": setting("country=se", article("se", "/1", "/2", "/3")),
        "/1": lambda v: article("n1") if "consent=all" in cookie(v) else Answer(status=403),
        "/2": lambda v: article("n2") if "country=se" in cookie(v) else Answer(status=403),
        "/3": lambda v: article("n3") if "; country=se" in f"; {cookie(v)}" else redirect("/"),
    },
    ["/ok", "/land/se", "/1", "/2", "/3"],
)

_ACTS = ["/de/abmelden", "/cart/add/7", "/index.php?action=logout", "/?add_to_wishlist=3"]
_SPEAKS = ["/docs/cart/add", "/help/logout", "/api/items/delete", "/?action=history", "/post/1"]
case(
    "actions",
    [*_ACTS, *_SPEAKS, "/marked"],
    {
        "/marked": html(
            "Marked",
            links("/post/1/upvote", "/terms", more="rel=nofollow")
            + links("/post/1", "/ymuno", more='data-method="delete"')
            + '<a rel=nofollow href="/k/3"> В корзину </a>',
        ),
        "*": lambda v: article(f"actions {v.path}"),
    },
    [*_SPEAKS, "/marked", "/terms"],
    aside=dict.fromkeys([*_ACTS, "/post/1/upvote", "/ymuno", "/k/3"], "acts"),
    unasked="abmelden|add/7|=logout|wishlist|upvote|ymuno|k/3",
)


def shop(name, url_of):
    """A view shows four products, and has no second page. So some need two filters."""
    filters = [f"{kind}{n}" for kind in "abcd" for n in range(4)]
    pick = random.Random(0).randrange
    products = {f"/item/{n}": {f"{kind}{pick(4)}" for kind in "abcd"} for n in range(24)}

    def answer(visit):
        if visit.path in products:
            return article(name + visit.path)
        chosen = {each for each in filters if each in visit.path}
        shown = [path for path, has in products.items() if chosen <= has][:4]
        more = [url_of(sorted({*chosen, each})) for each in filters if each not in chosen]
        cards = "".join(f'<p><a href="{path}">{path}</a> is in stock.</p>' for path in shown)
        heading = f"{len(shown)} for {' '.join(sorted(chosen))}"
        return html(heading, cards) + f"<aside>{links(*more)}</aside>"

    def left_the_maze(pages, asked):
        assert not products.keys() - pages.keys()
        assert len(asked) < 600, len(asked)  # Of 65,536 views.

    case(name, ["/shop"], {"*": answer}, None, check=left_the_maze)


shop("facets-query", lambda chosen: "/shop?f=" + ",".join(chosen))
shop("facets-path", lambda chosen: "/shop/" + "/".join(chosen))


def _table(visit):
    chosen = query(visit)
    more = [{**chosen, name: n} for name in "xy" for n in range(9) if name not in chosen]
    rain = random.Random(visit.path).sample(range(10), 5)
    hrefs = ["/rain?" + urlencode(sorted(each.items())) for each in more]
    return (
        html("Rain", f"<p>{rain} mm in {' '.join(map(' '.join, chosen.items()))}</p>")
        + f"<aside>{links(*hrefs)}</aside>"
    )


def _has_every_table(pages, asked):
    assert len(pages) == 2 + 18 + 81


case("tables", ["/rain"], {"*": _table}, None, check=_has_every_table)
