import pytest

from distcrawl.web.limits import PageRefused, check_markup

REOPENED = "<p>" + "".join(f"<b id={n}>" for n in range(1_500)) + "<p>x" * 1_500
CROWDED = "<a " + " ".join(f"a{n}" for n in range(30_000)) + ">"
FILLER = "<p class=a>text</p><svg><title>icon</title><path d='M0 0'/></svg>" * 2_000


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
        check_markup(start + html)


@pytest.mark.parametrize("start", ["", "<svg/>", "<svg><style></style></svg>"])
def test_markup_in_a_script_is_only_text(start):
    assert check_markup(f"{start}<script>{REOPENED}{CROWDED}</script>") is None


def test_one_crowded_element_is_found_among_ordinary_ones():
    check_markup(FILLER)
    with pytest.raises(PageRefused, match="attributes"):
        check_markup(FILLER + "<a " + " ".join(f'a{n}=">"' for n in range(3_000)) + ">")
