import pytest

from distcrawl.web.limits import PageRefused, check_markup

REOPENED = "<p>" + "".join(f"<b id={n}>" for n in range(1_500)) + "<p>x" * 1_500
CROWDED = "<a " + " ".join(f"a{n}" for n in range(30_000)) + ">"
FILLER = "<p class=a>text</p><svg><title>icon</title><path d='M0 0'/></svg>" * 900


@pytest.mark.parametrize(
    "start", ["<svg><style>", "<SVG><g><script>", "<math><xmp>", "<svg><![CDATA[><!--]]>"]
)
@pytest.mark.parametrize(
    ("html", "reason"),
    [(REOPENED, "reopened"), (CROWDED, "attributes")],
    ids=["reopened", "crowded"],
)
def test_svg_and_mathml_hide_no_markup_from_the_limits(start, html, reason):
    with pytest.raises(PageRefused, match=reason):
        check_markup((start + html).encode())


@pytest.mark.parametrize("start", ["", "<svg/>", "<svg><style></style></svg>"])
def test_markup_in_a_script_is_only_text(start):
    assert check_markup(f"{start}<script>{REOPENED}{CROWDED}</script>".encode()) is None


@pytest.mark.parametrize("value", ['=">"', "='>'", "= \n'\"x\">'", "=\"'x'>\"", ""])
def test_one_crowded_element_is_found_among_ordinary_ones(value):
    check_markup(FILLER.encode())
    crowded = "<a " + " ".join(f"a{n}{value}" for n in range(9_000)) + ">"
    with pytest.raises(PageRefused, match="attributes"):
        check_markup((FILLER + crowded + FILLER).encode())


@pytest.mark.parametrize(("tag", "reason"), [("br", "different names"), ("BODY", "attributes")])
def test_attributes_that_are_spread_over_many_tags_are_counted_together(tag, reason):
    count = 600 if tag == "br" else 200
    tags = [f"<{tag} " + " ".join(f"a{n}-{m}" for m in range(100)) + ">" for n in range(count)]
    with pytest.raises(PageRefused, match=reason):
        check_markup("".join(tags).encode())
