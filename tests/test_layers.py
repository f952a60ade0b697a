import re
import subprocess
import sys

from em_dagster import match
from tests.worlds import EXAMPLES, SMALL_MODEL, pairs, read


def imported_after(code):
    script = f"import sys\n{code}\nprint(*{{name.split('.')[0] for name in sys.modules}})"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )


def test_the_engine_imports_neither_dagster_nor_mlflow():
    package = EXAMPLES.parent / "em_dagster"
    modules = [path.relative_to(package.parent).with_suffix("").parts for path in package.rglob("[!_]*.py")]
    engine = [".".join(parts) for parts in modules if parts[1] not in ("cli", "definitions")]
    assert len(engine) > 30
    assert not imported_after(f"import {', '.join(engine)}") & {"dagster", "mlflow", "torch"}


def test_no_private_name_of_dagster_is_imported():
    sources = [
        path for name in ("em_dagster", "assets", "resources") for path in (EXAMPLES.parent / name).rglob("*.py")
    ]
    private = re.compile(r"^ *(from|import) dagster(_shared|\w*(\.\w+)*\._|.* import _)", re.MULTILINE)
    assert sources and not [path for path in sources if private.search(path.read_text())]


def test_help_imports_nothing_heavy():
    code = "from em_dagster.cli.main import main\nmain(['match', '--help'], standalone_mode=False)"
    assert not imported_after(code) & {"dagster", "pandas", "numpy", "pydantic"}


def test_on_macos_a_job_finds_the_same_pairs_without_loading_faiss_beside_pytorch(tmp_path):
    files = [str(EXAMPLES / "places" / name) for name in ("english.ttl", "german.ttl")]
    code = f"""
import em_dagster
from em_dagster.blocking import indexes
indexes.HAS_FAISS = False
em_dagster.match(*{files}, encoder={SMALL_MODEL!r}, segmenter={{"over": "embeddings"}}).write({str(tmp_path)!r})
"""
    assert "faiss" not in imported_after(code)
    assert pairs(read(tmp_path / "matches.csv")) == pairs(match(*files, encoder=SMALL_MODEL).matches) != set()
