"""`envdoctor check`: examine a live environment, and judge it.

Imports are most of a check's run time. So the model and the findings are imported only once the
child processes are running, and what one option needs only when it is given.
"""

from __future__ import annotations

import contextlib
import os
from importlib import import_module
from typing import TYPE_CHECKING, Callable, Iterable, Sequence

from envdoctor.commands.errors import UsageError
from envdoctor.commands.matrix import load_matrix
from envdoctor.commands.settings import Settings, absolute_folder, settings_for
from envdoctor.commands.timeouts import DEFAULT_TIMEOUT, LONGEST_TIMEOUT
from envdoctor.host.files import describe_error
from envdoctor.model.fact import known
from envdoctor.probes import THIS_PYTHON
from envdoctor.probes.collect import collect

if TYPE_CHECKING:
    from envdoctor.model.snapshot import Request, Snapshot
    from envdoctor.report import Report


def check(
    python: str | os.PathLike[str] | None = None,
    *,
    build: str | os.PathLike[str] | None = None,
    deep: bool = False,
    imports: str | os.PathLike[str] | None = None,
    require_gpu: bool = False,
    ignore: Iterable[str] = (),
    timeout: float = DEFAULT_TIMEOUT,
) -> Report:
    """Diagnose an environment, without importing torch into this process or changing anything.

    python: the interpreter to examine, or its environment's folder; by default this one.
    build: a package's name, URL or folder; also judge whether it would build here.
    deep: also import torch and the ML stack in a child process, and compute on each GPU.
    imports: a script, a notebook or a folder; also name each of its imports that will fail.
    require_gpu: make it an error if no GPU can be used.
    ignore: ids of findings to leave out.
    timeout: the seconds that the driver, the interpreter and the compilers get to answer.

    The [tool.envdoctor] table of the working folder's project applies. A broken environment gives
    findings, never an exception. An unknown id in `ignore`, an impossible `build`, `imports` or
    `timeout`, or a faulty table raises ValueError.
    """
    settings = settings_for(require_gpu=require_gpu or None, ignore=ignore)
    snapshot = examine(python, settings, timeout, build=build, deep=deep, imports=imports)
    return judge(snapshot, settings)


def examine(
    python: str | os.PathLike[str] | None,
    settings: Settings,
    timeout: float = DEFAULT_TIMEOUT,
    *,
    build: str | os.PathLike[str] | None = None,
    deep: bool = False,
    imports: str | os.PathLike[str] | None = None,
    script_folder: str | None = os.curdir,
    may_import: bool = True,
    tries: Sequence[str] = (),
) -> Snapshot:
    """Return the facts of one interpreter and of this machine.

    script_folder: what will come first on that interpreter's path.
    may_import: whether a child may import torch where its files cannot show that it loads.
    tries: the packages that a child imports after torch, and any dotted modules of theirs.
    """
    if not 0 < timeout <= LONGEST_TIMEOUT:
        raise UsageError(f"the timeout must be above 0 and at most {LONGEST_TIMEOUT:g} seconds")
    folder = None
    if script_folder and python != THIS_PYTHON:  # A running script has it on its path already.
        folder = absolute_folder(script_folder)
    request = None if build is None else _build_request(os.fspath(build))
    code = None if imports is None else _code_path(os.fspath(imports))
    with _trial_progress(deep) as progress:
        snapshot = collect(
            None if python is None else os.fspath(python),
            timeout,
            meanwhile=_prepare_to_judge,
            first=load_matrix,
            build=request,
            deep=progress,
            needs=settings.needs,
            folder=folder,
            may_import=may_import,
            code=code,
            tries=tries,
        )
    return snapshot._replace(require_gpu=settings.require_gpu)


def judge(snapshot: Snapshot, settings: Settings) -> Report:
    """Return the report on an examined environment."""
    from envdoctor.commands.diagnose import diagnose
    from envdoctor.commands.installer_settings import under_installer_settings
    from envdoctor.report import Report

    matrix = load_matrix()
    return Report(*under_installer_settings(diagnose(snapshot, matrix, settings.ignore), matrix))


def for_notebook(snapshot: Snapshot) -> Snapshot:
    """Return the snapshot with the installer whose commands are lines for a notebook's cell."""
    python = snapshot.python.get()
    if python is None or python.pip is None or python.uv_project:
        return snapshot
    in_notebook = python._replace(installer="notebook")
    return snapshot._replace(python=known(in_notebook, snapshot.python.source))


def _prepare_to_judge(known_so_far: Snapshot) -> None:
    """Import what judging and showing need, and the planner once it is clear that a plan is due."""
    import_module("envdoctor.commands.diagnose")
    import_module("envdoctor.report")
    if any(extension.faults for extension in known_so_far.extensions.get() or ()):
        import_module("envdoctor.plan.planner")


def _build_request(text: str) -> Request:
    """Return the source build that --build names, or raise UsageError."""
    from envdoctor.probes.python.sources import requested

    try:
        request = requested(text)
    except ValueError as error:
        raise UsageError(str(error)) from error
    matrix = load_matrix()
    meant = matrix.extensions.meant_by(request.name)
    is_bare_name = request.source.place == request.name
    if meant and is_bare_name and not matrix.names.is_distribution(request.name):
        raise UsageError(
            f"--build {request.name}: did you mean {meant}? If that is really its name, give it "
            f"with a version, such as '{request.name}>=0'"
        )
    return request


def _code_path(given: str) -> str:
    """Return the absolute path that --imports names, or raise UsageError."""
    path = os.path.expanduser(given)
    try:
        os.stat(path)
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {given}: {describe_error(error)}") from error
    return os.path.realpath(path)  # Python also imports from the folder behind a script's link.


def _trial_progress(deep: bool) -> contextlib.AbstractContextManager[Callable[[str], None] | None]:
    """Return a context that gives the function which shows each step of --deep, or else None."""
    if not deep:
        return contextlib.nullcontext()
    from envdoctor.output.progress import status

    return status("Trying")
