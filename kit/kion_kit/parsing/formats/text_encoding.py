"""Which encoding `--encoding` gives to each file. Nothing is guessed."""

import codecs
from pathlib import PurePosixPath

from kion_kit.errors import KionError
from kion_kit.options import ReadingOptions
from kion_kit.parsing.formats.archives import SourceFile

UTF_8 = "utf-8-sig"
"""UTF-8, with or without a byte order mark."""


def encoding_of(file: SourceFile, options: ReadingOptions) -> str:
    """The option lists `FILE=ENCODING` for single files, and a bare encoding for the others."""
    entries = [entry.strip().rpartition("=") for entry in (options.encoding or "").split(",")]
    own = [name for pattern, _, name in entries if pattern and file.matches(pattern)]
    general = [name for pattern, _, name in entries if name and not pattern]
    name = ["utf-8", *general, *own][-1]
    try:
        "a".encode(name)
    except (LookupError, ValueError) as error:
        raise KionError(f"--encoding: {name!r} is not an encoding.") from error
    return UTF_8 if file.sheet or codecs.lookup(name).name == "utf-8" else name


def encoding_advice(file: SourceFile, options: ReadingOptions) -> str:
    """The message for a file that is not in the encoding that it was read with."""
    tried = encoding_of(file, options).replace(UTF_8, "UTF-8")
    name = repr(PurePosixPath(file.name).name)[1:-1]
    option = f'"{name}=cp1251"' if " " in name else f"{name}=cp1251"
    if file.is_alone and not (options.users or options.items):
        option = "cp1251"
    return (
        f"{file} is not {tried} text. Name this file's encoding, as in --encoding {option}. "
        "Russian Windows uses cp1251, Western Windows cp1252, and Excel's Unicode Text utf-16."
    )
