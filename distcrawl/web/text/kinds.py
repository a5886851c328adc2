"""How the walk treats an element, by its tag alone."""

from distcrawl.web.blocks import HEADINGS, names

INLINE_TAG, BLOCK_TAG, STRUCTURE, SPECIAL, UNSEEN = range(5)
PREFORMATTED = names("listing plaintext pre xmp")
CONTAINERS = names("blockquote dir li menu ol ul")
_BLOCKS = (
    HEADINGS
    | CONTAINERS
    | names(
        "address article aside body caption center dd details dialog div dl dt fieldset figcaption"
        " figure footer form header hgroup hr legend main nav option p search section summary tbody"
        " tfoot thead"
    )
)
_NEVER_SEEN = names(
    "-comment audio canvas datalist desc iframe link meta noembed noframes rp rt source style"
    " template title video wbr"
)
KINDS = {
    **dict.fromkeys(_BLOCKS, BLOCK_TAG),
    **dict.fromkeys(PREFORMATTED | names("noscript table td th tr"), STRUCTURE),
    **dict.fromkeys(names("br button img input math script"), SPECIAL),
    **dict.fromkeys(_NEVER_SEEN | names("select svg textarea"), UNSEEN),
}
MARKED_KINDS = KINDS | dict.fromkeys(CONTAINERS, STRUCTURE)
ALL_KINDS = MARKED_KINDS | dict.fromkeys(names("button select svg textarea"), BLOCK_TAG)
