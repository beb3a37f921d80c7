"""Which of CUDA's headers a source build includes, and where they are."""

from __future__ import annotations

import os
from typing import Collection, Sequence

from envdoctor.host.files import list_folder, read_optional
from envdoctor.knowledge.rows import CudaHeaders
from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.patterns import Pattern

INCLUDE = Pattern(
    r'(?m)^[ \t]*#[ \t]*include[ \t]*[<"]([\w./-]+)[>"]',
    matches={"#include <cusparse.h>": "cusparse.h", '# include "ATen/ATen.h"': "ATen/ATen.h"},
    misses=["// #include <cusparse.h>"],
)
SOURCE_SUFFIXES = (".cu", ".cuh", ".cpp", ".cc", ".cxx", ".h", ".hpp")
_MOST_FOLDERS = 2000
_MOST_SOURCES = 1000
_COMPILERS_OWN_FOLDERS = ("/usr/local/include", "/usr/include")
_SEARCH_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "CUDA_INC_PATH")


class Needs(NamedTuple):
    """The headers of CUDA that a build includes."""

    headers: Sequence[str]
    from_its_source: bool
    """Whether the project's own files show that. Otherwise it is what most extensions include."""


def needs(project: str | None, torch: str, table: CudaHeaders, added_code: str = "") -> Needs:
    """Return what a project's folder includes, itself or through the headers of this torch.

    `added_code` is what the plan's edits will put into its sources.
    """
    own = _includes_in_project(project) if project else None
    seen = {*table.always, *(own or table.usual), *INCLUDE.findall(added_code)}
    waiting = list(seen)
    while waiting:
        name = waiting.pop()
        if name.startswith(tuple(table.followed)):
            further = set(INCLUDE.findall(read_optional(f"{torch}/include/{name}"))) - seen
            seen |= further
            waiting += further
    return Needs([name for name in (*table.libraries, *table.core) if name in seen], bool(own))


def _includes_in_project(project: str) -> set[str] | None:
    """Return all that a project's C++ and CUDA files include; None if it is too large to read."""
    paths = []
    for count, (folder, subfolders, names) in enumerate(os.walk(project)):
        subfolders[:] = [name for name in subfolders if name[0] != "." and name != "site-packages"]
        paths += [os.path.join(folder, name) for name in names if name.endswith(SOURCE_SUFFIXES)]
        if count > _MOST_FOLDERS or len(paths) > _MOST_SOURCES:
            return None
    files = filter(os.path.isfile, paths)
    return {name for path in files for name in INCLUDE.findall(read_optional(path))}


def folders_of(home: str) -> list[str]:
    """Return the folders in which a build with this toolkit looks for CUDA's headers."""
    targets = os.path.join(home, "targets")  # conda's toolkit has them only there.
    roots = [home, *(os.path.join(targets, name) for name in list_folder(targets))]
    folders = [os.path.join(root, "include") for root in roots]
    for variable in _SEARCH_VARIABLES:
        folders += filter(None, os.environ.get(variable, "").split(os.pathsep))
    return folders


def lacking(headers: Sequence[str], home: str) -> tuple[str, ...]:
    """Return those of the headers that a build with this toolkit would not find."""
    folders = [*folders_of(home), *_COMPILERS_OWN_FOLDERS]
    folders += [os.path.join(folder, "cccl") for folder in folders]  # From CUDA 13, for Thrust.
    return tuple(name for name in headers if not _holding(folders, name))


def in_wheels(
    site: str, cuda_major: int, installed: Collection[str], table: CudaHeaders
) -> tuple[str, ...]:
    """Return the folders of NVIDIA's wheels that hold the libraries' headers, if they hold all.

    `installed` are the names of the distributions. Up to CUDA 12, the wheels of every major share
    one folder for each library, so only their names tell the major.
    """
    root = os.path.join(site, "nvidia")
    names = [name for name in list_folder(root) if name == f"cu{cuda_major}"] or [
        name for name in list_folder(root) if f"nvidia-{name}-cu{cuda_major}" in installed
    ]
    folders = [os.path.join(root, name, "include") for name in names]
    holders = [_holding(folders, header) for header in table.libraries]
    return tuple(dict.fromkeys(each[0] for each in holders)) if all(holders) else ()


def _holding(folders: Sequence[str], header: str) -> list[str]:
    """Return the folders that have a header."""
    return [folder for folder in folders if os.path.isfile(os.path.join(folder, header))]
