"""Whatever is done to a good file, its reader gives a result or an InputError."""

import os
import random
from contextlib import suppress

import pandas as pd
import pytest

from em_dagster import InputError
from em_dagster.config.job import load_job
from em_dagster.config.matching import Reading
from em_dagster.reading.labels import read_labels
from em_dagster.reading.sources import read_source
from em_dagster.text.terms import terms_within
from tests.worlds import EXAMPLES

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 40))
PIECES = [
    *"\"',;\t|\r\n{}[]:<>&*!#@.-=\\ \0",
    "\\ud800",
    "\ufeff",
    "é",
    "中",
    "id",
    "null",
    "1e999",
    "31/02/99",
    "[]",
    "_:b",
]
LABELS = "left_id,right_id,label\n001,002,1\n003,004,no\n"
SAMPLES = {
    "a.csv": (EXAMPLES / "suppliers/crm.csv").read_text()[:400].rpartition("\n")[0],
    "a.json": '{"rows": [{"id": 1, "name": {"given": "Ada"}, "tags": ["x", 2.5]}, {"id": 2, "born": "13/02/2001"}]}',
    "a.jsonl": '{"name": "Ada", "paid": "1.234,50"}\n{"name": null, "tags": [{"a": true}]}\n',
    "columns.json": '{"name": {"0": "Ada", "1": "Bo"}, "town": {"0": "Hull", "1": null}}',
    "a.txt": "id\tname\n1\tAda\n2\tBo\n",
    "triples.tsv": 's\tp\to\na\tlabel\t"Ada"@en\na\tknows\tb\nb\ttype\t<urn:c>\n',
    "a.ttl": '@prefix : <urn:x:> . :a a :T; :name "Ada"@en; :at [ :town "Hull"; :by :b ] . :b :list ("x" :a) .',
    "labels.csv": LABELS,
    "labels.json": '[{"left_id": "001", "right_id": "002", "label": 1}, {"left_id": "003", "right_id": "004"}]',
    "labels.nt": "<urn:a> <http://www.w3.org/2002/07/owl#sameAs> <urn:b> .\n",
    "job.yaml": "left: a.csv\nright: {url: 'sqlite:///b', table: t}\nout: o\nignore: [x]\nschedule: '0 2 * * *'",
}


def mangled(text, rng):
    for _ in range(rng.randint(1, 4)):
        start, end = (at := rng.randint(0, len(text))), at + rng.choice([0, 0, 1, 5, 30])
        text = text[:start] + rng.choice([rng.choice(PIECES), "", text[start:end] * 2]) + text[end:]
    return text.encode(rng.choice(["utf-8"] * 8 + ["utf-16", "cp1252"]), "ignore")


@pytest.mark.parametrize("name", SAMPLES)
def test_a_mangled_file_gives_a_result_or_an_input_error(name, write):
    records = read_source(
        pd.DataFrame({"id": ["001", "002", "003", "004", "urn:a", "urn:b"], "n": "a"}), "left", Reading()
    )

    def read(path):
        if name.startswith("labels"):
            return read_labels(path, records, records), read_labels(path, records, None)
        return load_job(path) if name == "job.yaml" else terms_within(read_source(path, "left", Reading()))

    assert read(write(name, SAMPLES[name]))
    for seed in range(ROUNDS):
        with suppress(InputError):
            assert read(write(f"{seed}/{name}", mangled(SAMPLES[name], random.Random(seed))))
