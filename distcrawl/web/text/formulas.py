"""Formulas and raised or lowered text, written on one line so that they keep their meaning."""

import re

from distcrawl.web.blocks import names, one_line
from distcrawl.web.nodes import Node

_DEEPEST = 40
_ONE_TERM = re.compile(r"[-+−–]?\w+(?:[.,]\d+)*|.|\([^()]*\)").fullmatch
_ORDINALS = names("st nd rd th er re e ère ème eme nde es o a os as º ª")
_ABBREVIATIONS = names("tm sm me mes lle lles gr er re ème ste th st nd rd")  # Such as Mme.
_PRICE = re.compile(r"[$£€] ?\d[\d,]*\Z").search
_TEX_STYLE = re.compile(r"\{\\(?:display|text)style (.*)\}", re.DOTALL).fullmatch
_LAYOUTS = {
    "mfrac": "{}/{}",
    "mroot": "{}^(1/{})",
    "msub": "{}_{}",
    "msubsup": "{}_{}^{}",
    "msup": "{}^{}",
    "munder": "{}_{}",
    "munderover": "{}_{}^{}",
}
_SEPARATORS = {"mtable": "; ", "mtr": ", ", "mfenced": ", "}
_UNSEEN = names("annotation annotation-xml mphantom script style")


def formula_of(math: Node) -> str:
    """A MathML element's TeX where it has that, and else its own symbols."""
    source = math.css_first('annotation[encoding*="tex" i]')
    tex = one_line(source.text() if source else math.attrs.sget("alttext"))
    if styled := _TEX_STYLE(tex):
        tex = styled[1].strip()
    return tex or one_line(_linear(math, 0))


def raised(before: str, text: str, *, is_link: bool) -> tuple[str, str]:
    """What to put around a superscript, so that 10 to the 6th does not read 106."""
    if _PRICE(before) and len(text) == 2 and text.isdigit() and not is_link:
        return ".", ""  # Cents.
    before = before[-1:]
    if not before or before.isspace() or not (text[:1].isalnum() or text[1:2].isalnum()):
        return "", ""
    if text[0] in "[(" and (is_link or text[0] == "["):
        return "", ""
    if is_link:  # A footnote's number.
        return "[", "]"
    if text.lower() in (_ORDINALS if before.isdigit() else _ABBREVIATIONS):
        return "", ""
    return ("^", "") if _ONE_TERM(text) else ("^(", ")")


def _linear(node: Node, depth: int) -> str:
    tag = node.tag or ""
    if tag in _UNSEEN:
        return ""
    children = [child for child in node.iter() if child.is_element_node]
    if not children or depth > _DEEPEST:
        return node.text().strip()
    terms = [_linear(child, depth + 1) for child in children]
    if tag in _LAYOUTS and _LAYOUTS[tag].count("{}") == len(terms):
        text = _LAYOUTS[tag].format(*[term if _ONE_TERM(term) else f"({term})" for term in terms])
        return f" {text} " if tag == "mfrac" else text
    text = _SEPARATORS.get(tag, "").join(terms).strip()
    return f"√({text})" if tag == "msqrt" else f"({text})" if tag in ("mtable", "mfenced") else text


def follows_formula(script: Node) -> bool:
    """Once MathJax has run, a formula's source stands after its MathML."""
    drawn = script.prev
    return drawn is not None and drawn.is_element_node and drawn.css_first("math") is not None
