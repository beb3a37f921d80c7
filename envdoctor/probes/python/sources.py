"""Where an installed or requested package is built from."""

from __future__ import annotations

import json
import os
import re

from envdoctor.host.files import list_folder, raise_if_obstacle, read_text
from envdoctor.model.binaries import Source, SourceKind
from envdoctor.model.patterns import Pattern
from envdoctor.model.resolved import LOCK_STEM
from envdoctor.model.snapshot import Request
from envdoctor.model.versions import normal_name

_BUILD_FOLDER = Pattern(
    r"(lib|temp)\.\w+-", matches=["temp.linux-x86_64-3.9"], misses=["lib"], tested_with="match"
)
_URL = Pattern(
    r"[a-z+]+://\S+$",
    matches=["git+https://example.org/a.git"],
    misses=["flash-attn", "https://example.org/a b"],
    tested_with="match",
)
_SCHEME = Pattern(
    r"\w+[+:]", matches=["https://x", "git+ssh://x"], misses=["a @ https://x"], tested_with="match"
)
_REPOSITORY_PAGE = Pattern(
    r"https://(?:github|gitlab)\.com/[^/]+/[^/]+?/?(?:@.*)?$",
    matches=["https://github.com/NVIDIA/apex", "https://gitlab.com/a/b.git@v1"],
    misses=["https://github.com/NVIDIA/apex/archive/main.zip"],
    tested_with="match",
)
_AFTER_REPOSITORY = Pattern(
    r"(?:\.git)?[@#].*|\.git$|/(?:archive|releases)/.*",
    matches={"a/b.git@v1": ".git@v1", "a/b/archive/main.zip": "/archive/main.zip"},
    misses=["a/b.github.io"],
)
_AFTER_PROJECT_NAME = Pattern(
    r"-v?\d.*|\.(?:zip|tar\.gz)$",
    matches={"mmcv-2.2.0.tar.gz": "-2.2.0.tar.gz", "apex.zip": ".zip"},
    misses=["flash-attn"],
)
_SPACED_OPERATOR = Pattern(r" *([=<>!~,]) *", matches={"mmcv < 2": "<"})
_NAME = r"[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?"
_EXTRAS = r"\[[\w,-]+\]"
_BOUND = r"[=<>!~]=?[\w.*+!]+,?"
_REQUIREMENT = Pattern(
    rf"({_NAME})((?:{_EXTRAS})?(?:{_BOUND})*)",
    re.ASCII,
    matches={"mmcv[all]>=2,<3": ("mmcv", "[all]>=2,<3"), "flash_attn": ("flash_attn", "")},
    misses=["./mmcv", "mmcv 2"],
    tested_with="fullmatch",
)


def project(folder: str, kind: SourceKind) -> Source | None:
    """Return the project in this folder or, for a src layout, in the one above."""
    roots = [folder]
    if os.path.basename(folder) in ("src", "python"):
        roots.append(os.path.dirname(folder))
    marks = ["setup.py"]
    if kind != SourceKind.IN_PLACE:
        marks.append("pyproject.toml")
    for root in roots:
        if any(os.path.isfile(os.path.join(root, mark)) for mark in marks):
            build = os.path.join(root, "build")
            stale = filter(_BUILD_FOLDER.match, list_folder(build))
            return Source(kind, root, leftovers=tuple(os.path.join(build, name) for name in stale))
    return None


def recorded(dist_info: str) -> Source | None:
    """Return the source that a record's direct_url.json names (PEP 610). A wheel is no source."""
    try:
        data = json.loads(read_text(os.path.join(dist_info, "direct_url.json")))
        url = str(data["url"])
        subdirectory = str(data.get("subdirectory", ""))
        if "dir_info" in data:
            from urllib.parse import unquote, urlsplit

            folder = os.path.normpath(os.path.join(unquote(urlsplit(url).path), subdirectory))
            is_editable = data["dir_info"].get("editable")
            return project(folder, SourceKind.EDITABLE if is_editable else SourceKind.FOLDER)
        if "vcs_info" in data:
            url = f"{data['vcs_info']['vcs']}+{url}@{data['vcs_info']['commit_id']}"
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise_if_obstacle(error)
        return None
    if not _URL.match(url) or url.endswith(".whl"):
        return None
    if subdirectory:
        url += f"#subdirectory={subdirectory}"
    return Source(SourceKind.URL, url)


def requested(text: str) -> Request:
    """Return the build that --build names. Raises ValueError for what is no name, folder or URL."""
    request = _url_request(text.strip()) or _folder_request(text) or _name_request(text)
    if request is None:
        raise ValueError(
            f"--build takes a package's name, a URL, or a folder with a setup.py or "
            f"pyproject.toml, and {text!r} is none of these"
        )
    return request


def _url_request(text: str) -> Request | None:
    """Return the build for a URL or for `name @ URL`; None for any other text."""
    if _SCHEME.match(text):
        name, url = "", text
    else:
        name, _, url = text.partition("@")
    url = url.strip()
    if not _URL.match(url):
        return None
    name = name.strip() or _project_name_in(url)
    if _REPOSITORY_PAGE.match(url):
        url = f"git+{url}"
    return Request(normal_name(name), Source(SourceKind.URL, url))


def _project_name_in(url: str) -> str:
    """Return the name of the repository or the archive that a URL points to, less its version."""
    *_, path = url.split("/", 3)
    _, _, last_part = _AFTER_REPOSITORY.sub("", path).rstrip("/").rpartition("/")
    return _AFTER_PROJECT_NAME.sub("", last_part)


def _folder_request(text: str) -> Request | None:
    """Return the build for the path of a project's folder; None for any other text."""
    if not text:
        return None
    source = project(os.path.abspath(os.path.expanduser(text)), SourceKind.FOLDER)
    if source is None:
        return None
    if _hides_an_installed_copy(source.place):
        source = source._replace(kind=SourceKind.EDITABLE)
    source = source._replace(is_locked=_is_in_a_locked_project(source.place))
    return Request(normal_name(os.path.basename(source.place)), source)


def _is_in_a_locked_project(folder: str) -> bool:
    """Whether setup's lock file lies in a folder, or above it within the same repository."""
    while not os.path.isfile(os.path.join(folder, f"{LOCK_STEM}.txt")):
        parent = os.path.dirname(folder)
        if parent == folder or os.path.exists(os.path.join(folder, ".git")):
            return False
        folder = parent
    return True


def _hides_an_installed_copy(folder: str) -> bool:
    """Whether this is the working folder, and has a package, which Python then imports first."""
    places = [folder, *(os.path.join(folder, name) for name in list_folder(folder))]
    has_a_package = any(os.path.isfile(os.path.join(place, "__init__.py")) for place in places)
    return has_a_package and os.path.samefile(folder, os.curdir)


def _name_request(text: str) -> Request | None:
    """Return the build for a requirement such as `mmcv>=2`; None for any other text."""
    match = _REQUIREMENT.fullmatch(_SPACED_OPERATOR.sub(r"\1", text))
    if match is None:
        return None
    name, extras_and_bounds = normal_name(match[1]), match[2]
    return Request(name, Source(SourceKind.NAME, name + extras_and_bounds))
