import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from em_dagster import InputError
from em_dagster.storage.home import Home
from em_dagster.studies import files
from em_dagster.studies.plan import set_folder


@pytest.fixture
def served(write, monkeypatch):
    """The one file of a made-up set, on a mirror on loopback."""
    path = write("mirror/owner/repo/commit/data.csv", "id\n1\n")
    row = {"file": "set/data.csv", "sha256": hashlib.sha256(b"id\n1\n").hexdigest()}
    monkeypatch.setattr(files, "pinned", lambda _: [row | {"address": "owner/repo/commit/data.csv"}])
    monkeypatch.delenv(files.DATA_VARIABLE, raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=path.parents[3])) as server:
        monkeypatch.setenv(files.MIRROR_VARIABLE, f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield path
        server.shutdown()


def test_a_file_is_downloaded_once(served):
    assert (files.fetched("set", Home.find()) / "data.csv").read_text() == "id\n1\n"
    served.unlink()
    assert (files.fetched("set", Home.find()) / "data.csv").exists()


@pytest.mark.parametrize("content", ["id\n2\n", None])
def test_a_changed_or_missing_file_is_refused_and_not_kept(served, content):
    served.write_text(content) if content else served.unlink()
    with pytest.raises(InputError, match="could not be downloaded whole"):
        files.fetched("set", Home.find())
    assert not list(Home.find().folder("data").rglob("*.csv"))


def test_a_set_with_no_source_says_where_to_get_it_and_where_to_put_it(tmp_path, monkeypatch):
    monkeypatch.setenv(files.DATA_VARIABLE, str(tmp_path))
    with pytest.raises(InputError, match=f"megagonlabs/machamp, and put its files in {tmp_path}/machamp/semi-rel"):
        set_folder("D2", Home.find())
