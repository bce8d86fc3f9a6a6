"""`kion` as a source, against a local server that holds a simulated copy in the real layout."""

import shutil
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import polars as pl
import pytest

from kion_kit import Release, write_submission
from kion_kit.errors import KionError
from kion_kit.release import download


@pytest.fixture
def mirror(simulated, tmp_path, monkeypatch):
    folder = tmp_path / "mirror"
    folder.mkdir()
    with zipfile.ZipFile(folder / "data_original.zip", "w") as archive:
        for table in simulated.glob("*.csv"):
            archive.write(table, f"data_original/{table.name}")
            archive.writestr(f"__MACOSX/data_original/._{table.name}", "metadata")
    sample = pl.DataFrame({"user_id": [11, 3, 10**7], "item_id": [[1, 2]] * 3})
    write_submission(sample, folder / "sample_submission.csv")
    ids = {name: download.blob_id(folder / name) for name in download.BLOB_IDS}
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setattr(download, "BLOB_IDS", ids)
        monkeypatch.setenv("KION_DATA_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("KION_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.chdir(tmp_path)
        yield folder
        server.shutdown()


def test_blob_ids_are_gits(save):
    assert download.blob_id(save("hello\n")) == "ce013625030ba8dba906f756967f9e9ca394464a"


def test_the_download_happens_once_and_is_a_release_of_one_week(mirror, kion):
    release = Release.load("kion")
    assert release.targets.to_list() == [3, 11, 10**7]
    assert (release.manifest.horizons, str(release.end.date())) == (1, "2021-08-23")
    shutil.rmtree(mirror)
    done = kion("split", "kion", "--out", "contest")
    assert "can still be looked up" in done.stderr
    contest = Release.load("contest")
    assert contest.manifest.horizons == 2
    assert contest.interactions.schema == release.interactions.schema


@pytest.mark.parametrize(
    ("spoil", "message"),
    [(lambda path: path.write_text("x"), "checksum"), (lambda path: path.unlink(), "404")],
)
def test_a_bad_download_is_not_kept(mirror, tmp_path, spoil, message):
    spoil(mirror / "sample_submission.csv")
    with pytest.raises(KionError, match=message):
        Release.load("kion")
    assert not list((tmp_path / "cache").iterdir())


def test_the_zip_unpacked_by_hand_is_a_release(mirror):
    shutil.unpack_archive(mirror / "data_original.zip", mirror)
    assert Release.load(mirror).users.columns == ["user_id", "age", "income", "sex", "kids_flg"]
    assert not Release.load(mirror).roster().hot[-1]
