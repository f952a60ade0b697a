"""Records from plain XML."""

from __future__ import annotations

import re
from html.entities import html5
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

import xmltodict

from em_dagster.core.errors import InputError
from em_dagster.core.limits import MAX_DEPTH
from em_dagster.reading.documents import Numbered, has_id, records_in

Element = dict[str, Any]  # attributes and children by name; a name that repeats has a list
TEXT = "#text"  # xmltodict's key for the text of an element that also has attributes or children
NO_DATA = re.compile(r"@xmlns(:.*)?|@xsi:.*|@i:(nil|type)|@xml:(lang|space|base)|xsd?:schema")
ENTITY = re.compile(r"<!\[CDATA\[.*?(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)|&([^#\s&;<][^\s&;<]*;)", re.DOTALL)


def xml_records(path: Path, text: str) -> Numbered:
    """Return an XML file's records. The element that repeats is the record, and its attributes and children columns."""
    try:
        document = xmltodict.parse(ENTITY.sub(_as_characters, text), postprocessor=_member)
    except (ExpatError, ValueError) as error:
        raise InputError(f"{path} cannot be read as XML: {error}. Mend it, and spell out any entities.") from None
    except RecursionError:
        raise InputError(f"{path}: nested more than {MAX_DEPTH} levels deep. Flatten it.") from None
    root = next(iter((document or {}).values()), None)
    if not isinstance(root, dict):
        return []
    if "Workbook" in document and "Worksheet" in root:
        raise InputError(f"{path} is a workbook in Excel's XML format. Save it as xlsx or CSV.")
    records, single = records_in(path, root), _single_record(root)
    if records is None or _is_list_of(single, records):
        records = [single]
    return [(row, _with_text_as_value(record)) for row, record in enumerate(_ungrouped(records), 1)]


def _as_characters(found: re.Match[str]) -> str:
    """Replace an HTML entity by numeric references. A parser that does not fetch the DTD would drop it."""
    if found[1] and found[1] not in html5:
        raise ValueError(f"it uses the entity {found[0][:80]}")
    return "".join(f"&#{ord(character)};" for character in html5[found[1]]) if found[1] else found[0]


def _member(parents: list[tuple[str, Element | None]], key: str, value: Any) -> tuple[str, Any] | None:
    """Return an attribute's or element's name without prefix, and its value. None if it only describes the markup."""
    if len(parents) > MAX_DEPTH:
        raise RecursionError
    if NO_DATA.fullmatch(key):
        return None
    if key == "field" and isinstance(value, dict) and value.keys() - {TEXT} == {"name"}:  # as MySQL and Solr write
        return str(value["name"]), value.get(TEXT)
    name = key.lstrip("@").rpartition(":")[2]
    taken = key.startswith("@") and name in (parents[-1][1] or ())  # by another attribute, as id is for ref:id
    return key[1:] if taken else name, value


def _single_record(element: Element) -> Element:
    """Return the record of a file that has only one: inside any wrappers, and beside any notes on the export."""
    if has_id(element) and len(element) > 2:  # more than an export's id and its content
        return element
    below = [_single_record(value) for value in element.values() if isinstance(value, dict)]
    wider = [inner for inner in below if len(element) == 1 or (has_id(inner) and len(inner) > len(element))]
    return wider[0] if len(wider) == 1 else element


def _is_list_of(record: Element, items: list[Any]) -> bool:
    """Whether the repeating `items` are a short list inside one record, such as its phones."""
    if not has_id(record) or not any(value is items for value in record.values()) or any(map(has_id, items)):
        return False
    plain = sum(isinstance(value, str) for value in record.values())
    return plain > max([len(items), *(len(item) for item in items if isinstance(item, dict))])


def _ungrouped(records: list[Any]) -> list[Any]:
    """Return the records, or their members if each is only a group or a page of elements of one name."""
    if not all(isinstance(record, dict) and len(record) == 1 for record in records):
        return records
    held = [value for record in records for value in record.values()]
    members = [member for value in held for member in (value if isinstance(value, list) else [value])]
    alike = len({name for record in records for name in record}) == 1
    return members if alike and all(map(has_id, members)) else records


def _with_text_as_value(value: Any, nested: bool = False) -> Any:
    """Make an element's text its value: <phone type="home">5</phone> fills the columns phone and phone.type."""
    if isinstance(value, list):
        return [_with_text_as_value(item, nested) for item in value]
    if not isinstance(value, dict):
        return value
    members = {key: _with_text_as_value(inner, nested=True) for key, inner in value.items() if key != TEXT}
    if TEXT not in value:
        return members
    if nested:
        return [value[TEXT], members]
    return members | {"text": [members["text"], value[TEXT]] if "text" in members else value[TEXT]}
