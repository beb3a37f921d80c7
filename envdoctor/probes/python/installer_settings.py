"""Read the settings of pip and uv from their files and variables, in the order that they do.

https://pip.pypa.io/en/stable/topics/configuration/
https://docs.astral.sh/uv/concepts/configuration-files/
"""

from __future__ import annotations

import configparser
import os
import sys
from typing import Iterator

from envdoctor.host.files import read_optional
from envdoctor.model.installer_settings import Constraint, Installer, InstallerSettings, Setting
from envdoctor.model.patterns import Pattern
from envdoctor.model.versions import normal_name

_SYNONYMS = {
    "pypi-url": "index-url",
    "default-index": "index-url",
    "index": "extra-index-url",
    "require-venv": "require-virtualenv",
    "no-dependencies": "no-deps",
}
_CONSTRAINT = Pattern(
    r"([A-Za-z0-9][\w.-]*)\s*(?:@\s*[^\s;]+|([<>=!~][^;#\\]*?))\s*(?:\\|--hash.*|#.*)?",
    matches={"numpy==1.26.4  # tested": ("numpy", "==1.26.4"), "a @ file:///a": ("a", None)},
    misses=["# numpy<2", "numpy<2; os_name == 'nt'"],
    tested_with="fullmatch",
)
_INCLUDED_FILE = Pattern(
    r"(?:-[cr]\s*|--(?:constraint|requirement)[ =]+)(\S+)",
    matches={"-c base.txt": "base.txt"},
    misses=["--pre"],
    tested_with="match",
)


def read(installer: Installer, prefix: str, in_working_folder: bool = True) -> InstallerSettings:
    """Return the settings with which an installer would work on the environment at `prefix`.

    Unless it is started `in_working_folder`, a uv.toml there does not count.
    """
    broken: list[str] = []
    if installer == Installer.PIP:
        found = [*_from_pip_files(prefix, broken), *_from_variables("PIP_")]
    else:
        found = [*_from_uv_files(installer, in_working_folder), *_from_variables("UV_")]
    options = {setting.option: setting for setting in found if setting.value}
    named = options["constraint"].value.split() if "constraint" in options else []
    paths = [path for path in named if "://" not in path and path != os.devnull]
    constraints = tuple(each for path in paths for each in _constraints_in(path, set()))
    return InstallerSettings(
        options, constraints, not all(map(os.path.exists, paths)), tuple(broken)
    )


def _option(key: str) -> str:
    """Return the one name of an option that has several spellings."""
    name = key.lower().replace("_", "-").lstrip("-")
    return _SYNONYMS.get(name, name)


def _from_variables(start: str) -> Iterator[Setting]:
    """Yield a setting for each environment variable with this start."""
    for name, value in os.environ.items():
        if name.startswith(start):
            yield Setting(_option(name[len(start) :]), value, variable=name)


def _from_pip_files(prefix: str, broken: list[str]) -> list[Setting]:
    """Return the settings of pip's files, the weakest first. [install] beats any [global]."""
    sections: dict[str, dict[str, Setting]] = {"global": {}, "install": {}}
    for path in filter(os.path.isfile, pip_files(prefix)):
        parser = configparser.RawConfigParser()
        try:
            parser.read(path)  # In the locale's encoding, as pip reads it.
        except (configparser.Error, UnicodeDecodeError):
            broken.append(path)
            continue
        for section in filter(parser.has_section, sections):
            for key, value in parser.items(section):
                sections[section][_option(key)] = Setting(_option(key), value, file=path)
    return [setting for settings in sections.values() for setting in settings.values()]


def pip_files(prefix: str, system: str = sys.platform) -> list[str]:
    """Return the paths of pip's configuration files, the weakest first."""
    chosen, home = os.environ.get("PIP_CONFIG_FILE"), os.path.expanduser("~")
    if chosen == os.devnull:
        return []
    name, legacy = "pip.conf", ".pip"
    if system == "win32":
        name, legacy = "pip.ini", "pip"
        shared, own = [os.environ.get("PROGRAMDATA", "")], os.environ.get("APPDATA", "")
    elif system == "darwin":
        shared, own = ["/Library/Application Support"], f"{home}/Library/Application Support"
        if not os.path.isdir(f"{own}/pip"):
            own = f"{home}/.config"
    else:
        shared, own = _xdg_folders()
    folders = [os.path.join(folder, "pip") for folder in shared]
    if system not in ("win32", "darwin"):
        folders.append("/etc")
    if not (chosen and os.path.exists(chosen)):
        folders += [os.path.join(home, legacy), os.path.join(own, "pip")]
    paths = [os.path.join(folder, name) for folder in (*folders, prefix) if folder]
    return [*paths, chosen] if chosen else paths


def _xdg_folders() -> tuple[list[str], str]:
    """Return the system's folders of configuration, and the user's."""
    shared = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
    return shared, os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")


def uv_files(in_working_folder: bool) -> list[str]:
    """Return uv.toml of the system, the user and the working folder, the weakest first."""
    if os.environ.get("UV_CONFIG_FILE"):
        return [os.environ["UV_CONFIG_FILE"]]
    if os.environ.get("UV_NO_CONFIG", "").lower() in ("1", "true", "yes", "on"):
        return []
    shared, own = _xdg_folders()
    shared.append("/etc")
    if sys.platform == "win32":
        shared, own = [os.environ.get("PROGRAMDATA", "")], os.environ.get("APPDATA", "")
    paths = (os.path.join(folder, "uv", "uv.toml") for folder in shared)
    first = next(filter(os.path.isfile, paths), "")
    files = [first, os.path.join(own, "uv", "uv.toml")]
    return [*files, "uv.toml"] if in_working_folder else files


def _from_uv_files(installer: Installer, in_working_folder: bool) -> Iterator[Setting]:
    """Yield the settings of uv's files, the weakest first. Only `uv pip` reads the table [pip]."""
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    for path in filter(os.path.isfile, uv_files(in_working_folder)):
        try:
            table = tomllib.loads(read_optional(path))
        except (ValueError, RecursionError):
            continue  # uv names the line.
        if installer == Installer.UV_PIP and isinstance(table.get("pip"), dict):
            table.update(table["pip"])
        for key, value in table.items():
            if key != "index":  # Its tables say whom each index is for.
                yield Setting(_option(key), str(value), file=os.path.abspath(path))


def _constraints_in(path: str, seen: set[str]) -> Iterator[Constraint]:
    """Yield the constraints without a marker in a file, and in those that it includes."""
    if os.path.realpath(path) in seen or not os.path.isfile(path):
        return
    seen.add(os.path.realpath(path))
    for line in map(str.strip, read_optional(path).splitlines()):
        included, constraint = _INCLUDED_FILE.match(line), _CONSTRAINT.fullmatch(line)
        if included:
            yield from _constraints_in(os.path.join(os.path.dirname(path), included[1]), seen)
        elif constraint:
            yield Constraint(normal_name(constraint[1]), constraint[2])
