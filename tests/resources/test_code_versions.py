import ast
import io
import shutil
import subprocess
import sys
import tokenize

import pytest

from em_dagster.resources.code_versions import without_remarks
from tests.worlds import EXAMPLES

ROOT = EXAMPLES.parent


def without_remarks_by_the_parser(source):
    documented = [
        node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
    ]
    docstrings = {node.body[0].lineno for node in documented if ast.get_docstring(node)}
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    return "".join(each.string for each in tokens if each.type != tokenize.COMMENT and each.start[0] not in docstrings)


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="whose tokenizer rewrites the braces of an f-string")
def test_exactly_the_comments_and_docstrings_are_left_out():
    for path in [path for name in ("em_dagster", "assets", "resources") for path in (ROOT / name).rglob("*.py")]:
        ours, theirs = (strip(path.read_text()) for strip in (without_remarks, without_remarks_by_the_parser))
        assert "".join(ours.split()) == "".join(theirs.split()), path


@pytest.fixture
def versions_after(tmp_path):
    """The code versions of training and of the report, in a copy of the package with a line added to one file."""
    skipped = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "em_dagster", tmp_path / "em_dagster", ignore=skipped)
    shutil.copytree(ROOT / "resources", tmp_path / "em_dagster/resources", ignore=skipped)
    code = "from em_dagster.resources.code_versions import *\n"
    code += "print(training_version(), code_version('em_dagster.stages.report'))"

    def versions_after(file="linker.py", line=""):
        with (tmp_path / "em_dagster" / file).open("a") as source:
            source.write(line)
        return subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()

    return versions_after


@pytest.mark.parametrize(
    ("file", "line", "changed"),
    [
        ("scoring/em.py", "# a remark\n", [False, False]),
        ("reporting/summary.py", "MORE = 1\n", [False, True]),
        ("fields/people.py", "MORE = 1\n", [True, True]),
    ],
)
def test_an_edit_changes_only_the_versions_of_the_stages_that_can_run_it(versions_after, file, line, changed):
    assert [a != b for a, b in zip(versions_after(), versions_after(file, line), strict=True)] == changed
