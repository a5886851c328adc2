"""The line numbers that highlighters put beside code, which are no part of it."""

import re

from distcrawl.web.blocks import Block
from distcrawl.web.dom import next_element
from distcrawl.web.nodes import Node

_NUMBERS = re.compile(r"[\d\s.:|]*").fullmatch


def is_gutter(node: Node, *, in_code: bool) -> bool:
    """Whether it has only numbers, and stands in code or before it."""
    code = next_element(node)
    if not in_code and (code is None or code.css_first("pre,code,[class*=code]") is None):
        return False
    return _NUMBERS(node.text()) is not None


def numbers_lines(first: Block, second: Block) -> bool:
    """Whether a table of two blocks is code with its line numbers beside it."""
    numbers = first.text.split()
    is_code = first.tag == second.tag == "pre" and len(numbers) == second.text.count("\n") + 1
    return is_code and all(number == str(at) for at, number in enumerate(numbers, 1))
