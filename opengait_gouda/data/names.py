"""Names of folders and files, as people type and read them."""

from __future__ import annotations

import re
import unicodedata

_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")  # How Python shows a byte of a file's name that is not UTF-8.


def natural(name: str) -> tuple[list[str | int], str]:
    """A sort key under which 2.png comes before 10.png."""
    return [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"(\d+)", name))], name


def readable(name: str) -> str:
    """A name that can be printed and saved, even if an old archive spelt it in Latin-1."""
    return _UNDECODED_BYTE.sub(lambda found: chr(ord(found[0]) & 0xFF), name)


def plain_name(name: str) -> str:
    """The form in which names are compared: without what a spreadsheet or a file system may add or drop."""
    path = unicodedata.normalize("NFC", readable(name)).replace("\\", "/")
    return "/".join(folder.strip() for folder in path.split("/")).removeprefix("./").rstrip("/")


def series(name: str) -> str:
    """What the names of one numbered series share: f9.png and f10.png are both f#.png."""
    return re.sub(r"\d+", "#", name)
