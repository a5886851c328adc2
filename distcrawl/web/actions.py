"""Links that do something, such as add to a cart or log out, and are no page.

A manual has pages called /api/delete and /help/logout. So a verb counts only where a site puts its
commands: in a query, below a cart or an account, or in a link that is marked nofollow. A
command that changes something also names what it changes.
"""

import re
from functools import lru_cache

from distcrawl.web.phrases import COMMAND, says
from distcrawl.web.urls import target_of

_LOG_OUT = (
    r"log[-_]?(?:out|off)|sign[-_]?out|abmelden|ausloggen|d(?:e|%C3%A9)connexion|cerrar[-_]?sesion"
    r"|uitloggen|wyloguj|logga[-_]?ut|cikis-yap|kirjaudu-ulos"
)
# These also mean an approval, a cancellation or a way out.
_MAY_LOG_OUT = rf"{_LOG_OUT}|sign[-_]?off|odhlasit|cikis|vyhod|sair|esci|salir"
_LISTS = (
    r"(?:shopping[-_]?)?(?:cart|basket|bag)|wish[-_]?list|compare|favou?rites?|watchlist|warenkorb"
    r"|merkzettel|panier|carrito|cesta|carrello|carrinho|winkelwagen|koszyka?|kosik|korzina|sepete?"
)
_CHANGE = (
    r"add|remove|delete|del|hinzufuegen|entfernen|ajouter|supprimer"
    r"|agregar|anadir|eliminar|aggiungi|rimuovi|adicionar|remover|toevoegen|dodaj|usun|ekle"
)
_CHANGE_LIST = (
    rf"(?:{_CHANGE}|in)[-_]?(?:(?:to|from|2|den|au|al|ao|do|aan)[-_]?)?(?:{_LISTS})"
    rf"|(?:{_LISTS})[-_.]?(?:{_CHANGE})"
)
_VERBS = (
    rf"{_CHANGE_LIST}|{_CHANGE}|(?:add|remove|delete)[-_]?(?:item|product)|destroy"
    r"|(?:up|down)?vote|(?:un)?(?:like|follow)|unsubscribe|unwatch|mark[-_]?read"
)
_END = r"(?:\.\w{2,4})?(?:[/?;]|$)"
_ACCOUNT = r"(?:my-?)?accounts?|users?|members?|customer|auth|sessions?|konto|ucet|hesap|uye"
_TOP = rf"[a-z]{{2}}(?:-[a-z]{{2}})?|index\.php|{_ACCOUNT}"
_COMMAND = r"[?&](?:action|act|aktion|accion|do|op|cmd|task)=(?:\w+\.)?"
_SCRIPT = r"\.(?!html?|pdf|md)\w{2,4}"


def _search(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE | re.ASCII)


_IN_PATH = _search(
    rf"(?:/(?:{_TOP}))*/(?:{_LOG_OUT})(?:{_SCRIPT})?/?(?:[?;]|$)",
    rf"(?:/(?:{_TOP}))*/(?:(?:{_ACCOUNT})/(?:{_MAY_LOG_OUT})|(?:{_MAY_LOG_OUT}){_SCRIPT})/?(?:[?;]|$)",
    rf"(?:/(?:{_TOP}|shop|store|checkout))*"
    rf"/(?:(?:{_LISTS})/(?:index/)?(?:{_CHANGE})|{_CHANGE_LIST})(?:\.\w{{2,4}})?[/?;].",
).match
_IN_QUERY = _search(
    rf"[?&](?:{_CHANGE_LIST}|remove_item|_wpnonce|sesskey|(?:{_LOG_OUT})(?==(?:1|true|yes)|&|$))"
    r"(?:[=&]|$)",
    rf"{_COMMAND}(?:{_MAY_LOG_OUT}|{_CHANGE_LIST})(?:&|$)",
    rf"[?&]mode=(?:{_LOG_OUT})(?:&|$)",
    rf"[?&]route=\w+/(?:{_LOG_OUT}|(?:{_LISTS})/(?:{_CHANGE}))(?:&|$)",
).search
_VERB_IN_QUERY = _search(rf"{_COMMAND}(?:{_VERBS})(?:&|$)").search
_OBJECT = _search(
    rf"[/=]\d+(?:[/?&]|$)|[?&](?:\w*id|sku|item|product|title|user)=|/(?:{_LISTS})\b"
).search
_ANYWHERE = _search(
    rf"/(?:{_MAY_LOG_OUT}|{_CHANGE_LIST}){_END}",
    rf"/(?:{_VERBS})(?:\.\w{{2,4}})?/?(?:\?|\d+(?:[/?]|$))",
    rf"/(?:\d+|{_LISTS})/(?:{_VERBS}){_END}|/comments?/\d+/report{_END}",
    rf"[?&](?:{_MAY_LOG_OUT}|{_VERBS}|_?csrf\w*|nonce)(?:[=&]|$)",
    rf"/(?:{_LISTS})/(?:update|change|clear|empty){_END}|/flag/|[?&]buy[-_]?now=",
    rf"(?:=(?:{_LOG_OUT}|{_CHANGE_LIST})|{_COMMAND}(?:{_VERBS}))(?:&|$)",
).search
_LONGEST = 1_000


def acts(url: str) -> bool:
    """By a normalised URL alone."""
    target = target_of(url)[:_LONGEST]
    if _IN_PATH(target):
        return True
    return "?" in target and bool(_IN_QUERY(target) or (_VERB_IN_QUERY(target) and _OBJECT(target)))


def acts_if_nofollow(href: str, label: str) -> bool:
    return _names_action(href[:_LONGEST]) or _is_command(label[:_LONGEST])


@lru_cache(maxsize=4096)  # A site repeats most of its links, and nearly all of their labels.
def _names_action(href: str) -> bool:
    return bool(_ANYWHERE("/" + href))


@lru_cache(maxsize=4096)
def _is_command(label: str) -> bool:
    return says(COMMAND, label.strip())
