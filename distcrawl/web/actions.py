"""Links that do something, such as add to a cart or log out, and are no page.

A manual has pages called /api/delete and /help/logout. So a verb counts only where a site puts its
commands: in a query, below a cart or an account, or in a link that is marked nofollow.
"""

import re

from distcrawl.web.urls import target_of

_LOG_OUT = (
    r"(?:log|sign)[-_]?(?:out|off)|abmelden|ausloggen|d(?:e|%C3%A9)connexion|cerrar[-_]?sesion"
    r"|uitloggen|wyloguj|odhlasit|logga[-_]?ut|cikis(?:-yap)?|vyhod|kirjaudu-ulos"
)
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
    rf"{_LOG_OUT}|{_CHANGE_LIST}|{_CHANGE}|(?:add|remove|delete)[-_]?(?:item|product)|destroy"
    r"|(?:up|down)?vote|(?:un)?(?:like|follow)|unsubscribe|unwatch|mark[-_]?read"
)
_END = r"(?:\.\w{2,4})?(?:[/?;]|$)"
_ACCOUNT = (
    r"[a-z]{2}(?:-[a-z]{2})?|(?:my-?)?accounts?|users?|members?|customer|auth|sessions?|konto"
)


def _search(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_IN_PATH = _search(
    rf"(?:/(?:{_ACCOUNT}|index\.php))*/(?:{_LOG_OUT})(?:\.(?!html?)\w{{2,4}})?/?(?:[?;]|$)",
    rf"(?:/(?:{_ACCOUNT}|index\.php|shop|store|checkout))*"
    rf"/(?:(?:{_LISTS})/(?:index/)?(?:{_CHANGE})|{_CHANGE_LIST})(?!\.html?$){_END}",
).match
_IN_QUERY = _search(
    rf"[?&](?:{_CHANGE_LIST}|remove_item|_wpnonce|sesskey|(?:{_LOG_OUT})(?==(?:1|true|yes)|&|$))"
    r"(?:[=&]|$)",
    rf"[?&](?:action|act|aktion|accion|do|op|cmd|task)=(?:\w+\.)?(?:{_VERBS})(?:&|$)",
    rf"[?&]mode=(?:{_LOG_OUT})(?:&|$)",
    rf"[?&]route=\w+/(?:{_LOG_OUT}|(?:{_LISTS})/(?:{_CHANGE}))(?:&|$)",
).search
_ANYWHERE = _search(
    rf"/(?:{_LOG_OUT}|{_CHANGE_LIST}){_END}",
    rf"/(?:{_VERBS})(?:\.\w{{2,4}})?/?(?:\?|\d+(?:[/?]|$))",
    rf"/(?:\d+|{_LISTS})/(?:{_VERBS}){_END}",
    rf"[?&](?:{_VERBS}|_?csrf\w*|nonce)(?:[=&]|$)",
    rf"/(?:{_LISTS})/(?:update|change|clear|empty){_END}|/flag/|[?&]buy[-_]?now=",
    rf"=(?:{_LOG_OUT}|{_CHANGE_LIST})(?:&|$)",
).search
_LONGEST = 1_000


def acts(url: str) -> bool:
    """By a normalised URL alone."""
    target = target_of(url)[:_LONGEST]
    return bool(_IN_PATH(target) or ("?" in target and _IN_QUERY(target)))


def acts_if_nofollow(href: str) -> bool:
    return bool(_ANYWHERE("/" + href[:_LONGEST]))
