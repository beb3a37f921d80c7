"""The requirements in a wheel's METADATA and an egg's requires.txt.

The requirements of an extra are read apart from the others, as few extras are known to be in use.
"""

from __future__ import annotations

from functools import lru_cache

from envdoctor.model.patterns import Pattern
from envdoctor.model.versions import normal_name

_LONGEST_FIRST_LINE = 64
_REQUIRES_DIST = Pattern(
    r"\nRequires-Dist: *(?![^\n;]*;[^\n]*extra)([^\n]*)",
    matches={"Name: a\nRequires-Dist: six (>=1.5)\n": "six (>=1.5)"},
    misses=["License: a\n        Requires-Dist: six", "\nRequires-Dist: six; extra == 'dev'"],
)
_REQUIRED_BY_EXTRA = Pattern(
    r"""\nRequires-Dist: *([^\n;]*); *(?:([^\n]*) and )?extra *== *['"]([\w.-]+)['"] *(?=\n|$)""",
    matches={
        "\nRequires-Dist: six; extra == 'dev'": ("six", None, "dev"),
        '\nRequires-Dist: a>1; os_name == "nt" and extra == "b"': ("a>1", 'os_name == "nt"', "b"),
    },
    misses=["\nRequires-Dist: six"],
)
_NAME_OR_VERSION = Pattern(
    r"(?m)^(Name|Version): *(\S+)",
    matches={"Version: 0.6": ("Version", "0.6")},
    misses=["Metadata-Version: 2.1"],
)
_NAME = r"([A-Za-z0-9][\w.-]*)"
_EXTRAS = r"(?:\[[^\]]*\])?"
_URL_OR_SPECIFIER = r"(?:@ *(\S+)(?!\S)|\(? *([<>=!~][^;()]*)?\)?)"
_REQUIREMENT = Pattern(
    rf"{_NAME} *{_EXTRAS} *{_URL_OR_SPECIFIER} *(?:;(.*))?",
    matches={
        "fsspec[http] (<=2024.9, >=2023.1)": ("fsspec", None, "<=2024.9, >=2023.1", None),
        "tomli>=1; python_version<'3.11'": ("tomli", None, ">=1", " python_version<'3.11'"),
        "clip @ file:///a;b ; os_name=='nt'": ("clip", "file:///a;b", None, " os_name=='nt'"),
    },
    misses=["two words", ">=1"],
    tested_with="fullmatch",
)


def has_name(header: str) -> bool:
    """Whether the header of a METADATA file has the field that no sound one lacks."""
    return "\nName:" in header or "\nname:" in f"\n{header}".lower()


def format_version(header: str) -> str:
    """Return the Metadata-Version that a METADATA file begins with; empty if it does not."""
    field, _, rest = header[:_LONGEST_FIRST_LINE].partition(":")
    return rest.partition("\n")[0].strip() if field == "Metadata-Version" else ""


def name_and_version(text: str) -> tuple[str, str] | None:
    """Return the normalised name and the version in a METADATA or PKG-INFO file, if it has both."""
    # The first two are the header's; the description can have such lines too.
    fields = dict(_NAME_OR_VERSION.findall(text)[:2])
    return (normal_name(fields["Name"]), fields["Version"]) if len(fields) == 2 else None


def requirements_of_wheel(header: str) -> list[str]:
    """Return the requirement lines in the header of a METADATA file."""
    return _REQUIRES_DIST.findall(header)


def requirements_of_extra(header: str, extra: str) -> list[str]:
    """Return the lines that an extra adds, each with what else its marker says."""
    last_word = extra.rpartition("-")[2]
    endings = (f'{last_word}"', f"{last_word}'")
    likely = "".join(f"\n{line}" for line in header.split("\n") if line.lower().endswith(endings))
    return [
        f"{requirement} ; {marker}" if marker else requirement
        for requirement, marker, name in _REQUIRED_BY_EXTRA.findall(likely)
        if normal_name(name) == extra
    ]


def extras_in(line: str) -> list[str]:
    """Return the normalised extras that a requirement line asks for."""
    listed = line.partition(";")[0].partition("[")[2].partition("]")[0]
    return [normal_name(extra.strip()) for extra in listed.split(",") if extra.strip()]


def requirements_of_egg(text: str) -> list[str]:
    """Return the lines of a requires.txt, each with the marker of its `[extra:marker]` section."""
    lines = []
    extra = marker = ""
    for line in map(str.strip, text.splitlines()):
        if line.startswith("["):
            extra, _, marker = line[1:-1].partition(":")
        elif line and not extra and not line.startswith("#"):
            lines.append(f"{line} ; {marker}" if marker else line)
    return lines


@lru_cache(maxsize=4096)
def split_requirement(line: str) -> tuple[str, str]:
    """Return a line's normalised name joined to its specifier or its URL, and its marker.

    Extras are dropped. Raises ValueError for a line that is no requirement.
    """
    match = _REQUIREMENT.fullmatch(line.strip())
    if match is None:
        raise ValueError(f"not a requirement: {line}")
    name, url, specifier, marker = match.groups("")
    wanted = f" @ {url}" if url else "".join(specifier.split())
    return normal_name(name) + wanted, marker.strip()
