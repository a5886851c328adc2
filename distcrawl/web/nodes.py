"""A page's tree and its nodes, which here are selectolax's own.

Where the package is compiled, nodes.pyx takes this module's place, so the reader may use only what
both have. Their `css` takes the forms of selectors.py, and `select` takes any.
"""

from selectolax.lexbor import LexborHTMLParser, LexborNode

Node = LexborNode
Tree = LexborHTMLParser
Attributes = dict[str, str | None]


def tree_of(parser: LexborHTMLParser) -> Tree:
    return parser


def parser_of(tree: Tree) -> LexborHTMLParser:
    return tree


def select(tree: Tree, selector: str) -> list[Node]:
    return tree.css(selector)
