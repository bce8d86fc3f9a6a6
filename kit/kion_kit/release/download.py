"""The real Kion data (Petrov, Safilo, Tikhonovich and Ignatov, 2022), fetched once."""

import hashlib
import os
import zipfile
from pathlib import Path

from kion_kit.errors import KionError
from kion_kit.parsing.formats.unpack import zip_members
from kion_kit.support.files import cache_folder, staged
from kion_kit.support.progress import progress

NAME = "kion"
BASE_URL = "https://github.com/irsafilo/KION_DATASET/raw/f69775be31fa5779907cf0a92ddedb70037fb5ae/"
ARCHIVE = "data_original.zip"
BLOB_IDS = {
    ARCHIVE: "a9cc66b9a24efed690472577b7fece61877520c4",
    "sample_submission.csv": "832376b393e2c9c1421b746f7febb7d85f0a24d3",
}
MAX_BYTES = 1 << 30


def locate(source: str | Path) -> Path:
    """`source` as a path. `kion` is the real data, unless something here has that name."""
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path's own raises on `~nobody`)
    return kion_folder() if str(source) == NAME and not path.exists() else path


def kion_folder() -> Path:
    """The three tables and the official sample submission. `KION_DATA_URL` names a mirror."""
    folder = cache_folder() / f"kion-{BLOB_IDS[ARCHIVE][:8]}"
    if folder.exists():
        return folder
    base = os.environ.get("KION_DATA_URL", BASE_URL).rstrip("/")
    with staged(folder) as draft:
        draft.mkdir()
        for name, expected in BLOB_IDS.items():
            _fetch(f"{base}/{name}", draft / name)
            if blob_id(draft / name) != expected:
                raise KionError(f"{base}/{name} is not the published file: its checksum differs.")
        with zipfile.ZipFile(draft / ARCHIVE) as archive:
            for member in zip_members(archive):
                member.filename = Path(member.filename).name
                archive.extract(member, draft)
        (draft / ARCHIVE).unlink()
    return folder


def blob_id(path: Path) -> str:
    """The id that git gives this content."""
    header = f"blob {path.stat().st_size}\0".encode()
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha1(header)).hexdigest()


def _fetch(url: str, path: Path) -> None:
    import httpx

    try:
        with httpx.stream("GET", url, follow_redirects=True, timeout=30) as response:
            response.raise_for_status()
            size = int(response.headers.get("content-length", 0)) or None
            with path.open("wb") as file, progress(f"Downloading {path.name}", size) as advance:
                for chunk in response.iter_bytes():
                    advance(file.write(chunk))
                    if file.tell() > MAX_BYTES:
                        raise KionError(f"{url} is far larger than the published file.")
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        reason = str(error).partition("\n")[0] or type(error).__name__
        raise KionError(
            f"Could not download {url} ({reason}). Try again, or fetch "
            f"{' and '.join(BLOB_IDS)} yourself, unzip the first, and name their folder."
        ) from error
