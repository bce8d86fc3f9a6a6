"""A wheel of the code that this process runs, for participants to install with pip.

It is packed from the imported packages, so it needs no build tool and no network, and it is the
same for an installed wheel and for an editable checkout. The format is described at
https://packaging.python.org/en/latest/specifications/binary-distribution-format/
"""

import base64
import hashlib
import io
import re
import zipfile
from dataclasses import dataclass
from functools import cache
from importlib.metadata import Distribution, distribution
from importlib.util import find_spec
from pathlib import Path

PACKAGES = ("kion_kit", "kion_scorer", "kion_baselines", "kion_server", "kion_cli")

# Anyone can download the wheel, and a checkout may hold logs, keys and editors' backups. So the
# files to include are named, and not the files to leave out.
_PACKAGE_FILE = re.compile(
    r"(\w+/)+(\w+\.py|py\.typed"
    r"|(templates(/\w+)*|static|languages|recipes|report|notebooks)/[\w-]+"
    r"\.(html|css|js|svg|po|cfg|toml|jinja))"
)
_COPIED_FIELDS = ("Summary", "Requires-Python", "Requires-Dist", "Provides-Extra")
_WHEEL_FILE = "Wheel-Version: 1.0\nGenerator: kion-kit\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


@dataclass(frozen=True)
class Wheel:
    version: str
    content: bytes

    @property
    def file_name(self) -> str:
        return f"kion_kit-{self.version}-py3-none-any.whl"


@cache
def running_wheel() -> Wheel:
    """Packed once, so that later edits to a checkout do not reach it."""
    files: dict[str, bytes] = {}
    for name in PACKAGES:
        spec = find_spec(name)
        assert spec and spec.origin
        files |= package_files(Path(spec.origin).parent)
    return build_wheel(files, distribution("kion-kit"))


def package_files(package: Path) -> dict[str, bytes]:
    """The package's code by its path in a wheel, without links that lead out of the package."""
    # Some installers link every file to their own cache.
    real_folder = (package / "__init__.py").resolve().parent
    paths = {path.relative_to(package.parent).as_posix(): path for path in package.rglob("*")}
    return {
        name: path.read_bytes()
        for name, path in sorted(paths.items())
        if _PACKAGE_FILE.fullmatch(name) and path.resolve().is_relative_to(real_folder)
    }


def build_wheel(files: dict[str, bytes], installed: Distribution) -> Wheel:
    """The same files give the same bytes, so every replica offers the same wheel."""
    fields = [
        f"{name}: {value}\n"
        for name in _COPIED_FIELDS
        for value in installed.metadata.get_all(name, [])
    ]
    # pip skips a version that is installed already, so the version ends in a hash of the content.
    content_hash = hashlib.sha256("".join([_record(files), *fields]).encode()).hexdigest()
    version = f"{installed.version.partition('+')[0]}+h{content_hash[:10]}"
    info = f"kion_kit-{version}.dist-info"
    header = f"Metadata-Version: 2.1\nName: kion-kit\nVersion: {version}\n"
    members = files | {
        f"{info}/METADATA": "".join([header, *fields]).encode(),
        f"{info}/WHEEL": _WHEEL_FILE.encode(),
        f"{info}/entry_points.txt": (installed.read_text("entry_points.txt") or "").encode(),
    }
    members[f"{info}/RECORD"] = f"{_record(members)}{info}/RECORD,,\n".encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in members.items():
            # A bare ZipInfo has a fixed date.
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o100644 << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)
    return Wheel(version, packed.getvalue())


def _record(files: dict[str, bytes]) -> str:
    """Each file's path, hash and size, as a wheel's RECORD lists them."""
    lines = []
    for name, content in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
        lines.append(f"{name},sha256={digest.decode()},{len(content)}\n")
    return "".join(lines)
