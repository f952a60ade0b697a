"""Every field type by its name."""

from __future__ import annotations

from em_dagster.fields.addresses import Address, Premises
from em_dagster.fields.amounts import Amount, EventAmount
from em_dagster.fields.base import FieldType
from em_dagster.fields.coordinates import Coordinates
from em_dagster.fields.dates import BirthDate, Date, EventDate, Year
from em_dagster.fields.identifiers import Email, Identifier, Phone, Url
from em_dagster.fields.organisations import Organisation
from em_dagster.fields.people import Aside, FamilyName, GivenName, MiddleName, Sex, Suffix
from em_dagster.fields.products import Brand, Colour, Model, Pack, Product, Size
from em_dagster.fields.references import Authors, Pages, Title
from em_dagster.fields.text import Category, Edition, Text

TYPES: dict[str, type[FieldType]] = {
    "given_name": GivenName,
    "middle_name": MiddleName,
    "family_name": FamilyName,
    "name_suffix": Suffix,
    "name_aside": Aside,
    "sex": Sex,
    "birth_date": BirthDate,
    "organisation": Organisation,
    "address": Address,
    "premises": Premises,
    "coordinates": Coordinates,
    "phone": Phone,
    "email": Email,
    "url": Url,
    "identifier": Identifier,
    "date": Date,
    "year": Year,
    "amount": Amount,
    "event_date": EventDate,
    "event_amount": EventAmount,
    "product": Product,
    "brand": Brand,
    "model": Model,
    "size": Size,
    "colour": Colour,
    "pack": Pack,
    "title": Title,
    "authors": Authors,
    "pages": Pages,
    "edition": Edition,
    "text": Text,
    "category": Category,
}
