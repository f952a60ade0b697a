"""Deduplicates people with Splink, set up as its tutorial and its example for historical-50k advise.

python benchmarks/with_splink.py people|contacts|historical ROWS.csv OUT        in an environment that has Splink
"""

import sys
from pathlib import Path

import splink.comparison_library as cl
from splink import DuckDBAPI, Linker, SettingsCreator, block_on

CUT = 0.9


def frequent(column: str) -> cl.ExactMatch:
    return cl.ExactMatch(column).configure(term_frequency_adjustments=True)


def people() -> tuple[list, list, list]:
    """The comparisons, the blocking rules for predicting, and those for training."""
    comparisons = [
        cl.NameComparison("given"),
        cl.NameComparison("family"),
        cl.LevenshteinAtThresholds("born", 1),
        cl.LevenshteinAtThresholds("street", [1, 2]),
        cl.LevenshteinAtThresholds("town", 1).configure(term_frequency_adjustments=True),
        cl.LevenshteinAtThresholds("postcode", 1),
    ]
    rules = [("born", other) for other in ("given", "family", "street", "town")]
    rules += [("postcode", other) for other in ("given", "family", "born", "street", "town")]
    rules += [("street", "given"), ("street", "family"), ("street", "town"), ("given", "family", "town")]
    return comparisons, rules, [("born", "postcode"), ("street", "family")]


def contacts() -> tuple[list, list, list]:
    comparisons = [
        cl.NameComparison("name"),
        cl.LevenshteinAtThresholds("email", 1),
        cl.LevenshteinAtThresholds("phone", 1),
        cl.LevenshteinAtThresholds("city", 1).configure(term_frequency_adjustments=True),
        cl.LevenshteinAtThresholds("company", 1).configure(term_frequency_adjustments=True),
    ]
    rules = [("email",), ("phone",), ("name", "city"), ("name", "company"), ("city", "company")]
    return comparisons, rules, [("email",), ("phone",)]


def historical() -> tuple[list, list, list]:
    comparisons = [
        cl.NameComparison("first_name"),
        cl.NameComparison("surname"),
        cl.DateOfBirthComparison("dob", input_is_string=True),
        cl.PostcodeComparison("postcode_fake"),
        frequent("birth_place"),
        frequent("occupation"),
    ]
    area = "substr(postcode_fake, 1, 3)"
    rules = [(key, name) for key in ("dob", area) for name in ("first_name", "surname")]
    rules += [
        ("postcode_fake",),
        ("first_name", "birth_place"),
        ("surname", "birth_place"),
        ("dob", "birth_place"),
        ("dob", area),
        ("substr(first_name, 1, 3)", "substr(surname, 1, 4)"),
    ]
    rules += [("substr(first_name, 1, 2)", "substr(surname, 1, 2)", "substr(dob, 1, 4)")]
    return comparisons, rules, [("first_name", "surname"), ("dob",)]


def main(kind: str, rows: str, out: str) -> None:
    comparisons, rules, training = {"people": people, "contacts": contacts, "historical": historical}[kind]()
    blocks = [block_on(*rule) for rule in rules]
    settings = SettingsCreator(
        "dedupe_only", comparisons, blocks, unique_id_column_name="id", retain_matching_columns=False
    )
    database = DuckDBAPI()
    table = database.duckdb_con.read_csv(rows, all_varchar=True).to_arrow_table()
    linker = Linker(database.register(table), settings, log_level="ERROR")
    linker.training.estimate_probability_two_random_records_match(blocks[:2], recall=0.7)
    linker.training.estimate_u_using_random_sampling(max_pairs=5e6, seed=0)
    for rule in training:
        linker.training.estimate_parameters_using_expectation_maximisation(block_on(*rule), True)
    pairs = linker.inference.predict(threshold_match_probability=0.2)
    clusters = linker.clustering.cluster_pairwise_predictions_at_threshold(pairs, CUT)
    Path(out).mkdir(exist_ok=True)
    clusters.as_duckdbpyrelation().select("id, cluster_id").write_csv(f"{out}/clusters.csv")


if __name__ == "__main__":
    main(*sys.argv[1:])
