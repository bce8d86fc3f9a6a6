"""The wheel that the server offers."""

import email
import io
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import PathDistribution, distribution
from pathlib import Path

import pytest

from kion_server.guide.wheel import build_wheel, package_files, running_wheel

ROOT = Path(__file__).parents[3]
INSTALLED = distribution("kion-kit")


def members(wheel):
    with zipfile.ZipFile(io.BytesIO(wheel.content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_it_holds_every_file_of_the_packages_and_their_requirements():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    folders = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    expected = {
        path.relative_to((ROOT / folder).parent).as_posix(): path.read_bytes()
        for folder in folders
        for path in (ROOT / folder).rglob("[!.]*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    files = members(wheel := running_wheel())
    info = f"kion_kit-{wheel.version}.dist-info"
    metadata = email.message_from_bytes(files.pop(f"{info}/METADATA"))
    assert metadata.get_all("Requires-Dist") == INSTALLED.requires
    assert b"kion = kion_cli.main:run" in files.pop(f"{info}/entry_points.txt")
    assert files.keys() - expected.keys() == {f"{info}/WHEEL", f"{info}/RECORD"}
    assert [name for name in expected if files.get(name) != expected[name]] == []


def test_other_files_in_a_checkout_stay_on_the_server(tmp_path):
    code = ["__init__.py", "web/app.py", "web/templates/course/home.html"]
    others = [".env", "app.py~", "key.pem", "notes.toml", "__pycache__/app.cpython-311.pyc"]
    others += ["contest/hidden/labels.parquet", "contest/report.html", ".idea/scratch.py"]
    package = tmp_path / "package"
    for name in code + others:
        (package / name).parent.mkdir(parents=True, exist_ok=True)
        (package / name).write_text(name)
    (tmp_path / "passwords.py").write_text("secret")
    (package / "link.py").symlink_to(tmp_path / "passwords.py")
    assert package_files(package) == {f"package/{name}": name.encode() for name in code}


def test_the_version_follows_the_code_and_survives_being_served_again(tmp_path):
    old, new = ({"kion_kit/__init__.py": text} for text in (b"old", b"new"))
    wheel = build_wheel(new, INSTALLED)
    assert wheel.version.startswith(INSTALLED.version + "+")
    assert wheel.version != build_wheel(old, INSTALLED).version
    zipfile.ZipFile(io.BytesIO(wheel.content)).extractall(tmp_path)
    assert build_wheel(new, PathDistribution(next(tmp_path.glob("*.dist-info")))) == wheel


@pytest.mark.slow
def test_pip_replaces_an_older_build_and_a_server_installed_so_offers_the_same_wheel(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    python = [tmp_path / "venv" / "bin" / "python", "-I"]
    pip = [*python, "-m", "pip", "install", "--no-deps"]
    for wheel in (build_wheel({"kion_kit/outdated.py": b""}, INSTALLED), running_wheel()):
        (tmp_path / wheel.file_name).write_bytes(wheel.content)
        subprocess.run([*pip, "--no-compile", tmp_path / wheel.file_name], check=True)
    (package,) = tmp_path.glob("venv/lib/*/site-packages/kion_kit")
    assert package_files(package) == package_files(ROOT / "kit" / "kion_kit")
    code = "from kion_server.guide.wheel import running_wheel; print(running_wheel().version)"
    assert subprocess.check_output([*python, "-c", code], text=True).strip() == wheel.version
