"""A job's metrics as a few lines of text."""

from __future__ import annotations

from typing import Any

from em_dagster.evaluation.audit import Audit

LISTED = 15  # fields that the summary lists


def summary(metrics: dict[str, Any], with_fields: bool = True) -> str:
    counts = metrics["counts"]
    if "records" in counts:
        largest = f"the largest has {counts['largest_cluster']:,}, cut at {metrics['cut']:.2f}"
        lines = [f"{counts['records']:,} records in {counts['clusters']:,} clusters ({largest})."]
    else:
        lines = [
            f"{counts['matches']:,} matches between {counts['left']:,} left and {counts['right']:,} right records "
            f"({metrics['cardinality']}, cut at {metrics['cut']:.2f})."
        ]
    if skipped := counts["skipped_lines"]:
        lines.append(
            f"{skipped:,} {'line above a header was' if skipped == 1 else 'lines above a header were'} passed over."
        )
    if (model := metrics["model"])["reused"]:
        fresh = model["fresh_left"] + model["fresh_right"] * ("records" not in counts)
        lines.append(f"The registered model was reused, for {fresh:,} new or changed records.")
    for title, key in (
        ("Estimated", "estimated"),
        ("On held-out labels", "validation"),
        ("Against the truth", "measured"),
    ):
        figures = metrics.get(key, {})
        known = [f"{name} {figures[name]:.3f}" for name in ("precision", "recall") if figures.get(name) is not None]
        if known and (counts["matches"] or key != "estimated"):
            lines.append(f"{title}: {', '.join(known)}.")
    if audit := metrics.get("audit"):
        lines.append(str(Audit(**audit)))
    if tuning := metrics.get("fine_tune"):
        lines.append(
            f"The {'tuned' if tuning['used'] else 'pretrained'} encoder was used: validation MRR "
            f"{tuning['tuned_mrr']:.3f} tuned on {tuning['trained_on']}, {tuning['pretrained_mrr']:.3f} pretrained."
        )
    if judge := metrics.get("judge"):
        lines += _judge_lines(judge, counts["hard_cases"])
    if counts["unknown_labels"]:
        first = ", ".join(metrics["unknown_labels"][0])
        lines.append(
            f"{counts['unknown_labels']:,} labels name an id that no record has, and were not used; one is {first}."
        )
    if counts["unknown_truth"]:
        lines.append(
            f"{counts['unknown_truth']:,} pairs of the truth name an id that no record has, and were not scored."
        )
    return "\n".join([*lines, *metrics["warnings"], *(_field_lines(metrics) if with_fields else [])])


def _field_lines(metrics: dict[str, Any]) -> list[str]:
    lines = [f"Taken for {metrics['subject']}. Match weights where a field agrees, and where it differs:"] * bool(
        metrics["fields"]
    )
    for field in metrics["fields"][:LISTED]:
        weights = " ".join(
            "    -" if field[key] is None else f"{field[key]:+5.1f}"
            for key in ("weight_if_same", "weight_if_different")
        )
        lines.append(f"  {weights}  {field['type'].replace('_', ' ')} ({field['role']}): {_names(field['columns'])}")
    if len(metrics["fields"]) > LISTED:
        lines.append(f"  and {len(metrics['fields']) - LISTED} more in fields.csv")
    return lines + [f"Passed over as noise: {_names(metrics['noise'])}."] * bool(metrics["noise"])


def _names(columns: list[str]) -> str:
    """Return the column names joined by commas, without control characters."""
    return ", ".join("".join(char if char.isprintable() else " " for char in name) for name in columns)


def _judge_lines(judge: dict[str, Any], hard: int) -> list[str]:
    shown = []
    if trial := judge.get("trial"):
        cases = f"{trial['right_after']} of {trial['cases']} trial cases"
        shown.append(f"{cases} were right with it, and {trial['right_before']} without")
    if floor := judge.get("floor"):
        shown.append(f"it got {floor['right']} of {floor['cases']} certain cases right")
    outcome = f"decided {judge['cases']:,} of {hard:,} hard cases" if judge["applied"] else "was not applied"
    usage = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in judge["usage"].items())
    lines = [f"The judge {outcome}: {'; '.join(shown) if hard else 'there was no hard case'}.", f"Judge: {usage}."]
    cut = "Replies ended at reply_tokens before they gave an answer. Raise it: a reasoning model needs thousands."
    return lines + [cut] * ("cut_short" in judge["usage"])
