"""Dates as pages write them. One that could be read in two ways is not read."""

import re
from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

# English, German, French, Spanish, Portuguese, Italian, Dutch, the Nordic languages, Polish, Czech,
# Romanian, Turkish, Indonesian, Russian and Ukrainian, in the case that a date has.
_MONTH_NAMES = (
    "jan january januar jänner janvier janv enero ene janeiro gennaio gen januari stycznia styczeń"
    " sty ledna ianuarie ocak января янв січня tammikuuta",
    "feb february februar février fevrier févr fév febrero fevereiro fev febbraio februari lutego"
    " luty lut února februarie şubat февраля фев лютого helmikuuta",
    "mar march märz mär mrz maerz mars marzo março maart mrt marts marca marzec března martie mart"
    " maret марта мар березня maaliskuuta",
    "apr april avril avr abril abr aprile kwietnia kwiecień kwi dubna aprilie nisan апреля апр"
    " квітня huhtikuuta",
    "may mai mayo maio maggio mag mei maj maja května mayıs мая травня toukokuuta",
    "jun june juni juin junio junho giugno giu czerwca czerwiec cze června iunie haziran июня"
    " червня kesäkuuta",
    "jul july juli juillet juil julio julho luglio lug lipca lipiec lip července iulie temmuz июля"
    " липня heinäkuuta",
    "aug august août aout agosto ago augustus augusti sierpnia sierpień sie srpna ağustos agustus"
    " августа авг серпня elokuuta",
    "sep sept september septembre septiembre setembro set settembre września wrzesień wrz září"
    " septembrie eylül сентября сен вересня syyskuuta",
    "oct october okt oktober octobre octubre outubro out ottobre ott października październik paź"
    " října octombrie ekim октября окт жовтня lokakuuta",
    "nov november novembre noviembre novembro listopada listopad lis listopadu noiembrie kasım"
    " ноября ноя листопада marraskuuta",
    "dec december dez dezember décembre decembre déc diciembre dic dezembro dicembre desember des"
    " grudnia grudzień gru prosince decembrie aralık декабря дек грудня joulukuuta",
)
_MONTHS = {name: n for n, line in enumerate(_MONTH_NAMES, 1) for name in line.split()}
_YEAR, _DAY = r"(?:19|20)\d\d", r"\d\d?"
_NAME = r"[^\W\d_]{3,12}"
_YEAR_FIRST = rf"(?P<y1>{_YEAR}) ?[-/.年년] ?(?P<m1>{_DAY}) ?[-/.月월] ?(?P<d1>{_DAY})"
_YEAR_LAST = (  # The year has two digits only in 31.12.99.
    rf"(?P<a>{_DAY})(?P<mark>[-/.]) ?(?P<b>{_DAY})(?P=mark) ?"
    rf"(?P<y2>{_YEAR}|(?<=\d\d\.\d\d\.)\d\d(?!\.\d))"
)
_DAY_AND_NAME = (
    rf"(?P<d3>{_DAY})(?:st|nd|rd|th|er|º)?[-. ]{{0,2}}(?:de |of )?(?P<m3>{_NAME})[-., ]{{1,3}}"
    rf"(?:del? )?(?P<y3>{_YEAR})"
)
_NAME_AND_DAY = rf"\b(?P<m4>{_NAME})\.? (?P<d4>{_DAY})(?:st|nd|rd|th)?[, ]{{1,3}}(?P<y4>{_YEAR})"
_DATE = re.compile(
    rf"(?<!\d)(?<!\d\.)(?:{_YEAR_FIRST}|{_YEAR_LAST}|{_DAY_AND_NAME}|{_NAME_AND_DAY})(?!\d)"
)
_ISO = re.compile(rf"({_YEAR})-(\d\d)-(\d\d)(?:T|$)").match  # The usual form, for speed.
_COMPACT = re.compile(rf"(?:D:)?({_YEAR})(\d\d)(\d\d)(?!\d\d$)").match
_WITH_TIME = re.compile(
    rf"\w{{3}} (\w{{3}} {_DAY}) [\d:]{{8}} (?:\S+ )?({_YEAR})"
)  # As Unix writes.
_HAS_DIGITS = re.compile(r"\d\d").search
_UNSET = ("1970-01-01", "1969-12-31", "1900-01-01")


class Found(NamedTuple):
    day: str  # YYYY-MM-DD.
    start: int
    end: int


def read_date(text: str, day_first: bool | None = None) -> str | None:
    """The date of a value that is meant to be one, in its own time zone."""
    if plain := _ISO(text) or _COMPACT(text):
        return _checked(int(plain[1]), int(plain[2]), int(plain[3]))
    found = next(dates_in(_WITH_TIME.sub(r"\1 \2", text[:100]), day_first), None)
    return found.day if found else None


def dates_in(text: str, day_first: bool | None) -> Iterator[Found]:
    """`day_first` settles 03/04/2020, if the page's language does."""
    for match in _DATE.finditer(text) if _HAS_DIGITS(text) else ():
        if day := _day_of(match, day_first):
            yield Found(day, *match.span())


def _day_of(match: re.Match[str], day_first: bool | None) -> str | None:
    if match["y1"]:
        return _checked(int(match["y1"]), int(match["m1"]), int(match["d1"]))
    if match["y2"]:
        day, month, year = int(match["a"]), int(match["b"]), int(match["y2"])
        if match["mark"] != "." and day <= 12 and day != month:
            if month <= 12 and day_first is None:
                return None
            if month > 12 or not day_first:
                day, month = month, day
        return _checked(year if year > 99 else year + (2000 if year < 70 else 1900), month, day)
    name = (match["m3"] or match["m4"]).lower()
    year, day = int(match["y3"] or match["y4"]), int(match["d3"] or match["d4"])
    return _checked(year, _MONTHS.get(name, 0), day)


def _checked(year: int, month: int, day: int) -> str | None:
    try:
        text = date(year, month, day).isoformat()
    except ValueError:
        return None
    return None if text in _UNSET else text
