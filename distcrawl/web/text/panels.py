"""The hidden panels that a reader can open, as in tabs and accordions, and their titles."""

import re

from distcrawl.web.dom import next_element
from distcrawl.web.nodes import Attributes, Node

_COMMAND = re.compile(r"(?i)\b(?:more|less|show|hide|toggle|expand|menu|share|close|open)\b").search
_LONGEST_COMMAND = 16


class Panels(dict[str | int | None, str]):
    """Those that something opens, by id or mem_id, each with the title that it still needs."""

    def note_opener(self, attributes: Attributes) -> None:
        if not attributes.get("aria-haspopup"):
            self.setdefault(attributes["aria-controls"] or "", "")

    def note_button(self, button: Node, target: str | None, title: str) -> None:
        """A button that names no target opens what follows it."""
        if len(title) < _LONGEST_COMMAND and _COMMAND(title):
            title = ""
        if target:
            self[target.removeprefix("#")] = title
        elif panel := next_element(button) or next_element(button.parent):
            self[panel.mem_id] = title

    def can_open(self, node: Node, attributes: Attributes) -> bool:
        is_region = attributes.get("role") == "region" and "aria-labelledby" in attributes
        return is_region or attributes.get("id") in self or node.mem_id in self

    def take_title(self, node: Node, attributes: Attributes) -> str:
        """A panel of links alone, such as a menu, gets none."""
        title = self.get(attributes.get("id")) or self.get(node.mem_id)
        if not title or not (node.css_first("p") or not node.css_first("a")):
            return ""
        self[attributes.get("id") or node.mem_id] = ""
        return title
