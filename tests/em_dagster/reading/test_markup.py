"""XML as other programs write it gives the plain file's records, or a message that names the cause."""

import re

import pytest

from em_dagster import InputError
from em_dagster.config.matching import Reading
from em_dagster.reading.sources import read_source
from tests.worlds import contents

ZOE = "<p><id>1</id><name>Zoë Müller</name><town>Köln</town></p>"
ADA = "<p><id>2</id><name>Ada Fern</name><town>Leeds</town></p>"
BOTH = f"<all>\n{ZOE}\n{ADA}\n</all>"
CLEAN = {"1": [("name", "Zoë Müller"), ("town", "Köln")], "2": [("name", "Ada Fern"), ("town", "Leeds")]}
SCHEMA = '<xs:schema><xs:element name="id"/><xs:element name="name"/></xs:schema>'


def read(path):
    return contents(read_source(path, "left", Reading()))


@pytest.mark.parametrize(
    ("declared", "saved"),
    [
        ("utf-8", "utf-8-sig"),
        ("utf-16", "utf-16"),
        ("windows-1252", "cp1252"),
        ("GB18030", "gb18030"),
        ("utf-16", "utf-8"),
        ("utf-8", "utf-16"),
    ],
)
def test_the_encoding_is_detected_whatever_is_declared(write, declared, saved):
    assert read(write("a.xml", f'<?xml version="1.0" encoding="{declared}"?>\r\n{BOTH}'.encode(saved))) == CLEAN


@pytest.mark.parametrize(
    "text",
    [
        re.sub("<(/?)", r"<\1n:", BOTH).replace("<n:all>", '<n:all xmlns:n="urn:x">'),
        BOTH.replace("<p>", '<p xmlns="urn:x">').replace("<id>", '<id xmlns="urn:y">'),
        BOTH.replace("<id>", '<id xsi:type="xsd:int">').replace("</p>", '<fax xsi:nil="true"/></p>'),
        BOTH.replace("<name>", '<name xml:lang="de">'),
        BOTH.replace("<all>", f"<all>{SCHEMA}"),
        BOTH.replace("Köln", "<!-- &what; --><![CDATA[Köln]]>"),
        '<!DOCTYPE all SYSTEM "all.dtd">' + BOTH.replace("ö", "&ouml;"),
        re.sub(r"<(id|name|town)>(.*?)</\1>", r'<field name="\1">\2</field>', BOTH),
        f"<all><page>{ZOE}</page><page>{ADA}</page></all>",
    ],
    ids=["prefixes", "namespaces", "xsi", "language", "schema", "cdata", "entity", "fields", "pages"],
)
def test_markup_is_no_data(write, text):
    assert read(write("a.xml", text)) == CLEAN


def test_an_elements_text_stays_in_its_column_when_it_has_attributes(write):
    text = '<all><p id="1" ref:id="9"><tel type="home">5</tel></p><p id="2"><tel>6</tel>new &lt;</p></all>'
    assert read(write("a.xml", text)) == {
        "1": [("ref:id", "9"), ("tel", "5"), ("tel.type", "home")],
        "2": [("tel", "6"), ("text", "new <")],
    }


@pytest.mark.parametrize(
    "around",
    ["{}", '<all id="9">{}</all>', "<x><made>1</made><all>{}</all></x>", "<all><by><n>x</n></by>{}</all>"],
)
def test_one_record_is_read_as_it_is_among_many(write, around):
    phones = ZOE.replace("</p>", "<tel><n>5</n></tel><tel><n>6</n></tel></p>")
    for record in (ZOE, phones):
        among_many = read(write("many.xml", f"<all>{record}{ADA}</all>"))
        assert read(write("one.xml", around.format(record))) == {"1": among_many["1"]}


def test_one_record_is_not_taken_for_the_wrapper_of_a_wider_one(write):
    text = '<all><p id="1" name="Fern"><firm id="7" name="Wren" town="Hull" vat="5"/></p></all>'
    assert list(read(write("a.xml", text))) == ["1"]


def test_an_export_with_an_id_is_no_record(write):
    assert len(read(write("a.xml", re.sub("<id>.</id>", "", f'<all id="9" made="today">{ZOE}{ADA}</all>')))) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE all SYSTEM "all.dtd">' + BOTH.replace("Ada", "&firm;"), "the entity &firm;"),
        (BOTH.replace("</all>", ZOE.replace("p>", "q>") + "</all>"), r"several lists of records \(p, q\)"),
        ("<Workbook><Worksheet><Table><Row/><Row/></Table></Worksheet></Workbook>", "Save it as xlsx"),
    ],
    ids=["entity", "kinds", "workbook"],
)
def test_xml_that_would_be_misread_is_refused_with_the_cause(write, text, message):
    with pytest.raises(InputError, match=message):
        read(write("a.xml", text))
