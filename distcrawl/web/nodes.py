"""A page's tree and its nodes: those of the compiled index, or else selectolax's own.

The reader uses only what both have. Their `css` takes the forms of selectors.py, and `select` any.
"""

from typing import TYPE_CHECKING

from selectolax.lexbor import LexborHTMLParser, LexborNode

from distcrawl.web import IS_COMPILED

__all__ = ["Attributes", "Node", "Tree", "parser_of", "select", "tree_of"]

if TYPE_CHECKING or not IS_COMPILED:
    Node = LexborNode
    Tree = LexborHTMLParser
    Attributes = dict[str, str | None]

    def tree_of(parser: LexborHTMLParser) -> Tree:
        return parser

    def parser_of(tree: Tree) -> LexborHTMLParser:
        return tree

    def select(tree: Tree, selector: str) -> list[Node]:
        return tree.css(selector)

else:
    from distcrawl.web.nodeindex import Attributes, Node, Tree

    tree_of = Tree

    def parser_of(tree):
        return tree.parser

    def select(tree, selector):
        return tree.indexed(tree.parser.css(selector))
