"""The few forms of CSS selector that the page reader's own rules use, parsed for the node index."""

import re
from typing import NamedTuple

_STEP = re.compile(
    r"(?P<relation>[>+]?)(?P<tag>[a-z][a-z\d]*)?"
    r'(?:\[(?P<name>[a-z-]+)(?:(?P<operator>[~*]?=)"?(?P<value>[\w+-]+)"?(?P<flag> i)?)?\])?'
).match


class Step(NamedTuple):
    """What one element must be. An empty part asks for nothing."""

    tag: str
    name: str  # Of an attribute.
    operator: str  # =, ~= or *=
    value: str
    ignores_case: bool
    relation: str  # To `before`: > for its child, or + for its next sibling.
    before: "Step | None"


def parse_selectors(text: str) -> list[Step]:
    """The last step of each selector in a list. Raises ValueError for any other form."""
    return [_parse(selector) for selector in text.split(",")]


def _parse(selector: str) -> Step:
    step, at = None, 0
    while step is None or at < len(selector):
        found = _STEP(selector, at)
        if (
            not found
            or not (found["tag"] or found["name"])
            or bool(found["relation"]) != bool(step)
        ):
            raise ValueError(f"the node index cannot match {selector!r}: use nodes.select")
        relation, tag, name, operator, value, flag = found.groups("")
        step, at = Step(tag, name, operator, value, bool(flag), relation, step), found.end()
    return step
