"""Word lists from libraries, folded as cells are. Each is loaded on first use."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache
from importlib import import_module

from em_dagster.text.normal_forms import folded

NAME_LOCALES = (
    "en en_US en_GB en_IE en_IN en_NG en_PK de_DE de_AT fr_FR fr_BE es_ES es_MX it_IT nl_NL pt_BR pt_PT pl_PL sv_SE "
    "da_DK no_NO fi_FI cs_CZ hu_HU ro_RO hr_HR tr_TR ru_RU el_GR"
)
MONTH_LOCALES = "en de de_AT fr es it nl pt pl sv da nb cs ro hu fi tr ru"


def _from_faker(provider: str, locales: str, *lists: str) -> frozenset[str]:
    providers = [import_module(f"faker.providers.{provider}.{locale}").Provider for locale in locales.split()]
    return _folded(word for each in providers for name in lists for word in getattr(each, name, ()))


def _folded(words: Iterable[str]) -> frozenset[str]:
    return frozenset(word.lower() if word.isascii() else folded(word) for word in words)


@cache
def nicknames() -> dict[str, set[str]]:
    """Return the nicknames of each English given name."""
    from nicknames import NickNamer

    return dict(NickNamer().nickname_lookup)


@cache
def given_names() -> frozenset[str]:
    return _from_faker("person", NAME_LOCALES, "first_names").union(nicknames(), *nicknames().values())


@cache
def sexes() -> dict[str, str]:
    """Return f or m for each given name that is only ever one of the two."""
    female, male = (_from_faker("person", NAME_LOCALES, f"first_names_{sex}") for sex in ("female", "male"))
    return dict.fromkeys(female - male, "f") | dict.fromkeys(male - female, "m")


@cache
def family_names() -> frozenset[str]:
    return _from_faker("person", NAME_LOCALES, "last_names", "unisex_last_names", "last_names_male")


@cache
def legal_forms() -> frozenset[str]:
    """Return companies' legal forms without dots and spaces, such as gmbh and plc."""
    from cleanco.termdata import terms_by_type

    return frozenset(re.sub(r"\W", "", form) for forms in terms_by_type.values() for form in _folded(forms))


@cache
def months() -> dict[str, int]:
    """Return the number of each month name, whole or short. English wins where languages clash."""
    from babel.dates import get_month_names

    return {"sept": 9} | {
        folded(name).rstrip("."): number
        for locale in reversed(MONTH_LOCALES.split())
        for width in ("wide", "abbreviated")
        for context in ("format", "stand-alone")
        for number, name in get_month_names(width, context, locale).items()
    }


@cache
def calling_codes() -> list[str]:
    from phonenumbers import COUNTRY_CODE_TO_REGION_CODE

    return [*map(str, COUNTRY_CODE_TO_REGION_CODE)]
