"""Try a project's third-party imports in a child, without running its scripts."""

from __future__ import annotations

import json
import os
import tempfile
from typing import Any, Callable, Iterator, NamedTuple, Optional, Sequence

from envdoctor import resources
from envdoctor.host.processes import Children
from envdoctor.model.needs import ThirdPartyImport
from envdoctor.model.patterns import Pattern

_SECONDS_FOR_AN_IMPORT = 300
_MOST_CRASHES = 10
_MARK = "envdoctor "
_OFFLINE = {"HF_HUB_OFFLINE": "1", "MPLBACKEND": "agg", "NO_ALBUMENTATIONS_UPDATE": "1"}
_IN_SITE_PACKAGES = Pattern(
    r"(?:^(?=\w+/)|site-packages/)(.*)",  # Cython's frames have relative paths.
    matches={"/a/site-packages/basicsr/utils.py": "basicsr/utils.py", "h5py/h5.pyx": "h5py/h5.pyx"},
    misses=["/usr/lib/python3.9/abc.py", "C:/Python39/Lib/abc.py", "<string>"],
)
_NO_LIBRARY = Pattern(
    "cannot open shared object file",
    matches=["libGL.so.1: cannot open shared object file: No such file or directory"],
)
_NUMPY_TOO_OLD = Pattern(
    r"multiarray(?:_umath)? failed to import|compiled against API version|ndarray size changed",
    matches=["ImportError: numpy.core.multiarray failed to import"],
    misses=["Numba needs NumPy 1.21 or less"],
)
_LACKING = Pattern(
    r"No module named '(?P<missing>[\w.]+)'"
    r"|cannot import name '(?P<name>\w+)' from '(?P<module>[\w.]+)'"
    r"|(?<!initialized )module '(?P<owner>[\w.]+)' has no attribute '(?P<attribute>\w+)'",
    matches=[
        "No module named 'torch._six'",
        "cannot import name 'escape' from 'jinja2'",
        "module 'numpy' has no attribute 'int'",
    ],
)
_LACKS_WHEEL = Pattern(
    "invalid command 'bdist_wheel'", matches=["error: invalid command 'bdist_wheel'"]
)
"""How a setuptools before 70.1 says that the package `wheel` is not there."""


class Failure(NamedTuple):
    """One of the project's imports that failed."""

    imported: ThirdPartyImport
    error: str
    traceback: str = ""
    frames: Sequence[tuple[str, int]] = ()
    """The installed files that it went through, relative to site-packages, with their lines."""
    needs_network: bool = False
    is_raised_by_python: bool = False
    """The error comes from a file of the standard library."""

    @property
    def lacks_a_library(self) -> bool:
        """Whether a shared library was not found. A package may raise an error of its own then."""
        return any(map(_NO_LIBRARY.search, (self.error, self.traceback)))

    @property
    def may_need_a_later_numpy(self) -> bool:
        """Whether a compiled module has failed as it does beside a NumPy that is too old."""
        return bool(_NUMPY_TOO_OLD.search(self.error))

    @property
    def lacking(self) -> Optional[tuple[str, Optional[str]]]:
        """The module, or the module and the name in it, that was not found."""
        return lacking_in(self.error)


def lacking_in(text: str) -> tuple[str, str | None] | None:
    """Return the module, or the module and the name in it, that an error says is not there."""
    match = _LACKING.search(text)
    if match is None:
        return ("wheel", None) if _LACKS_WHEEL.search(text) else None
    module = match["missing"] or match["module"] or match["owner"]
    return module, match["name"] or match["attribute"]


def run(
    python: str, imports: Sequence[ThirdPartyImport], show_step: Callable[[str], None]
) -> list[Failure]:
    """Return the imports that fail. Of several that are alike, the first stands for all."""
    first: dict[tuple[str, str | None], ThirdPartyImport] = {}
    for each in imports:
        first.setdefault((each.module, each.name), each)
    # An attribute may be a submodule that some other file has imported by then.
    waiting = sorted(first.values(), key=lambda each: each.is_attribute)
    failures: list[Failure] = []
    for _ in range(_MOST_CRASHES):
        if waiting:
            failures += _in_one_child(python, waiting, show_step)
    return failures + [
        Failure(each, "It was not tried, after so many crashes.") for each in waiting
    ]


def _in_one_child(
    python: str, waiting: list[ThirdPartyImport], show_step: Callable[[str], None]
) -> Iterator[Failure]:
    """Try imports and take them off `waiting`, until none is left or the child dies."""
    script = resources.script("commands/setup/trial_child.py")
    with tempfile.TemporaryDirectory() as folder, Children(_SECONDS_FOR_AN_IMPORT) as children:
        job = os.path.join(folder, "job.json")
        with open(job, "w", encoding="utf-8") as file:
            json.dump([(each.module, each.name, each.is_attribute) for each in waiting], file)
        child = children.start(python, "-I", "-c", script, job, variables=_OFFLINE)
        show_step(waiting[0].module)
        for line in (line for line in child.lines() if line.startswith(_MARK)):
            imported, result = waiting.pop(0), json.loads(line[len(_MARK) :])
            if result:
                yield _failure(imported, result)
            if waiting:
                show_step(waiting[0].module)
        outcome = child.wait()
    if waiting:
        fatal = waiting[0]
        waiting[:] = [each for each in waiting if each.module != fatal.module]
        yield Failure(fatal, f"Python {outcome.problem or 'ended early'}", outcome.stderr[-8000:])


def _failure(imported: ThirdPartyImport, result: Any) -> Failure:
    """Return the failure that the child describes."""
    frames = [
        (file, line)
        for path, line in result["frames"]
        for file in _IN_SITE_PACKAGES.findall(path.replace(os.sep, "/"))
    ]
    error, traceback = result["error"], result["traceback"]
    return Failure(imported, error, traceback, frames, result["needs_network"], result["by_python"])
