"""The files of the packages beside torch: gone, half written, another's, or for another NumPy."""

from __future__ import annotations

from typing import Iterator

from envdoctor.findings.base import FindingType
from envdoctor.findings.companions import NUMPY_ABI
from envdoctor.findings.install import INSTALL_DAMAGED
from envdoctor.findings.shared import first_few, runnable_install, torch_pins
from envdoctor.installers import shell
from envdoctor.knowledge.matrix import Matrix
from envdoctor.knowledge.numpy_releases import is_numpy_2
from envdoctor.model.diagnosis import ERROR, WARNING, Finding, Step
from envdoctor.model.file_faults import FileFault, FileFaultKind
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.versions import public


def _faults(snapshot: Snapshot, *kinds: FileFaultKind) -> list[FileFault]:
    """Return the faults of these kinds, less those of a version that a plan has replaced."""
    faults = []
    for fault in snapshot.file_faults:
        now = snapshot.package(fault.package) or snapshot.distribution(fault.package)
        # After an interruption, the half-written files state the version that pip was installing.
        is_current = (
            now is None or now.version == fault.version or fault.kind == FileFaultKind.INTERRUPTED
        )
        if fault.kind in kinds and is_current:
            faults.append(fault)
    return faults


def _users_in_the_stack(name: str, snapshot: Snapshot) -> list[str]:
    """Return the installed packages of the ML stack, torch too, that require a package."""
    return [
        each.name
        for each in snapshot.distributions.get() or ()
        if each.name in ("torch", *snapshot.ml_stack)
        and any(needed.name == name for needed in each.dependencies)
    ]


@INSTALL_DAMAGED.from_facts
def _damage_seen(snapshot: Snapshot, matrix: Matrix) -> Iterator[Finding]:
    """Report each package that is not whole, and note what installers have left behind."""
    for fault in _faults(snapshot, FileFaultKind.INTERRUPTED):
        remove = shell.removal_step(snapshot, "Delete what that left.", *fault.paths)
        yield INSTALL_DAMAGED.error(
            f"pip was interrupted while it replaced {fault.label}.",
            evidence=first_few(fault.paths),
            remedy=[remove, _reinstall(fault, snapshot)],
            package=fault.package,
        )
    for fault in _faults(snapshot, FileFaultKind.GONE, FileFaultKind.INCOMPLETE):
        stops_it = fault.kind == FileFaultKind.GONE and not snapshot.imported(fault.package)
        yield INSTALL_DAMAGED.finding(
            ERROR if stops_it else WARNING,
            f"Files of {fault.label} are gone or cut short.",
            ["Fails: its import." if stops_it else "May fail: whatever uses those files."],
            evidence=first_few(fault.paths),
            remedy=[_reinstall(fault, snapshot)],
            package=fault.package,
        )
    for fault in _faults(snapshot, FileFaultKind.ANOTHER_PYTHON):
        yield INSTALL_DAMAGED.warning(
            f"{fault.label} was built for Python {fault.other}, not for this one.",
            ["Fails: loading its compiled code."],
            evidence=fault.paths,
            remedy=[_reinstall(fault, snapshot)],
            package=fault.package,
        )
    for fault in _faults(snapshot, FileFaultKind.UNFINISHED):
        yield INSTALL_DAMAGED.warning(
            f"The install of {fault.label} did not finish: its record lists no files.",
            evidence=fault.paths,
            remedy=[_reinstall(fault, snapshot)],
            package=fault.package,
        )
    for fault in _faults(snapshot, FileFaultKind.HALF_WRITTEN):
        name = fault.package
        yield INSTALL_DAMAGED.error(
            f"The install of {name} did not finish: it has no record, and lacks {fault.other}.",
            ["Fails: its import."],
            evidence=fault.paths,
            remedy=[
                runnable_install(snapshot, f"Install {name}.", name, held=torch_pins(snapshot))
            ],
            package=name,
        )
    for fault in _faults(snapshot, FileFaultKind.TWO_RECORDS):
        title = f"{fault.package} has several records, so pip may take it for another version."
        yield INSTALL_DAMAGED.note(title, evidence=fault.paths, package=fault.package)
    for fault in _faults(snapshot, FileFaultKind.LEFTOVER):
        title = "pip has left folders behind that nothing uses. They can be deleted."
        yield INSTALL_DAMAGED.note(title, evidence=first_few(fault.paths))


def _reinstall(fault: FileFault, snapshot: Snapshot) -> Step:
    """Return the step that puts the same release of a package back, and changes no other."""
    name, distribution = fault.package, snapshot.distribution(fault.package)
    if fault.installer == "conda":
        return Step(f"Have conda put {name} back: `conda install --force-reinstall` its package.")
    if (distribution and not distribution.from_index) or "+" in fault.version:
        return Step(f"Install {name} again from where it came, with --force-reinstall --no-deps.")
    has_no_list = fault.kind == FileFaultKind.UNFINISHED
    return runnable_install(
        snapshot,
        f"Install {fault.label} again.",
        f"{name}=={fault.version}",
        reinstall=not has_no_list,
        overwrite=has_no_list,
        no_deps=True,
    )


PACKAGE_SHADOWED = FindingType(
    "package-shadowed",
    """An import finds another package's files, or a file of yours, in place of a package's own.

    Two packages can own the same module, and the one that was installed last wins. Variants such as
    the OpenCVs get a note, as either works, until uninstalling one deletes the other's files too. A
    file such as datasets.py beside your script hides the installed package from every other package
    as well. That is an error where a script beside it needs the installed one. It is a note where
    yours is a program, or is what your scripts mean, and the ML stack does not need the other.
    Otherwise it is a warning.
    """,
    topic="files that hide a package",
)

_HIDDEN = (
    *(FileFaultKind.HIDDEN, FileFaultKind.REPLACED),
    *(FileFaultKind.HIDDEN_FROM_ITSELF, FileFaultKind.HIDDEN_FROM_A_SCRIPT),
)


@PACKAGE_SHADOWED.from_facts
def _shadow_seen(snapshot: Snapshot, matrix: Matrix) -> Iterator[Finding]:
    """Report each package whose module is hidden or written over."""
    for fault in _faults(snapshot, *_HIDDEN):
        yield _hidden(fault, snapshot)
    for fault in _faults(snapshot, FileFaultKind.OVERWRITTEN):
        yield _overwritten(fault, snapshot)
    pairs = ((fault.package, fault.other) for fault in _faults(snapshot, FileFaultKind.SHARED))
    for package, other in dict.fromkeys(pairs):  # Two packages may share several modules.
        yield PACKAGE_SHADOWED.note(
            f"{package} and {other} share their files. If you uninstall one, reinstall the other.",
            package=package,
        )


def _hidden(fault: FileFault, snapshot: Snapshot) -> Finding:
    """Return the finding for a file of the user's, which may well be meant to have that name."""
    title = f"A file or folder of yours hides the installed {fault.label}."
    rename = [Step("Rename it, and change the imports that mean it.")]
    if fault.kind == FileFaultKind.HIDDEN_FROM_ITSELF:
        fails = f"Fails: that file's own import of {fault.package}, which finds the file again."
        return PACKAGE_SHADOWED.error(title, [fails], fault.paths, rename, package=fault.package)
    if fault.kind == FileFaultKind.HIDDEN_FROM_A_SCRIPT:
        fails = f"Fails: {fault.other}, which uses a name that only the installed package has."
        return PACKAGE_SHADOWED.error(title, [fails], fault.paths, rename, package=fault.package)
    users = _users_in_the_stack(fault.package, snapshot)
    if not users and fault.kind == FileFaultKind.REPLACED:
        return PACKAGE_SHADOWED.note(title, evidence=fault.paths, package=fault.package)
    if not users:
        fails = f"Fails: any use of the installed {fault.package} from that folder."
        return PACKAGE_SHADOWED.warning(title, [fails], fault.paths, rename, package=fault.package)
    may_fail = f"May fail: {', '.join(users)}, which will import yours in its place."
    return PACKAGE_SHADOWED.warning(title, [may_fail], fault.paths, rename, package=users[0])


def _overwritten(fault: FileFault, snapshot: Snapshot) -> Finding:
    """Return the finding for a module that an unrelated package has written over."""
    title = f"{fault.other} has written its own module over that of {fault.label}."
    if not (fault.package in snapshot.ml_stack or _users_in_the_stack(fault.package, snapshot)):
        return PACKAGE_SHADOWED.note(title, evidence=fault.paths, package=fault.package)
    remedy = [_uninstall(fault.other or "", snapshot), _reinstall(fault, snapshot)]
    may_fail = f"May fail: whatever imports {fault.package}."
    return PACKAGE_SHADOWED.warning(title, [may_fail], fault.paths, remedy, package=fault.package)


def _uninstall(name: str, snapshot: Snapshot) -> Step:
    """Return the step that uninstalls a package. It is left to the user, who may need that one."""
    from envdoctor.installers import pip
    from envdoctor.installers.install import Uninstall

    uninstall = Uninstall(f"Uninstall {name}: the two cannot share an environment.", (name,))
    return pip.uninstall_step(uninstall, snapshot)._replace(program=None, call=None, blocks=True)


@NUMPY_ABI.from_facts
def _numpy_1_builds_seen(snapshot: Snapshot, matrix: Matrix) -> Iterator[Finding]:
    """Report each compiled package that was built for NumPy 1, beside NumPy 2."""
    numpy = snapshot.package("numpy")
    if numpy is None or not is_numpy_2(numpy.version):
        return
    for fault in _faults(snapshot, FileFaultKind.NUMPY_1, FileFaultKind.OLD_PYBIND11):
        name = fault.package
        title = f"{fault.label} was built for NumPy 1, but {numpy.version} is installed."
        if fault.kind == FileFaultKind.OLD_PYBIND11:
            effect = "It imports, but its pybind11 can misread arrays. A later release is safer."
            yield NUMPY_ABI.note(title, [effect], fault.paths, package=name)
        else:
            fails = (
                'Fails: loading its compiled code ("_ARRAY_API not found", "dtype size changed").'
            )
            remedy = [_get_build_for_numpy_2(fault, snapshot)]
            yield NUMPY_ABI.error(title, [fails], fault.paths, remedy, package=name)


def _get_build_for_numpy_2(fault: FileFault, snapshot: Snapshot) -> Step:
    """Return the step that replaces a package, as going back to NumPy 1 would break newer ones."""
    name, distribution = fault.package, snapshot.distribution(fault.package)
    if fault.installer == "conda":
        return Step(f"Have conda update {name} to a build for NumPy 2.")
    if snapshot.extension(name) or (distribution and not distribution.from_index):
        return Step(f"Build {name} again beside this NumPy, or take a later release of it.")
    text = f"Upgrade {name} to a release that is built for NumPy 2."
    held = ("numpy>=2", *torch_pins(snapshot))
    return runnable_install(snapshot, text, f"{name}>{public(fault.version)}", held=held)
