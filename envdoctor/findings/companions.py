"""The packages that have to fit torch: torchvision, torchaudio, triton and NumPy."""

from __future__ import annotations

from typing import Iterator

from envdoctor.findings.base import Blame, FindingType
from envdoctor.findings.shared import suggested_install
from envdoctor.knowledge.complete import official_build
from envdoctor.knowledge.matrix import Matrix
from envdoctor.knowledge.numpy_releases import NUMPY_1, is_numpy_2
from envdoctor.knowledge.rows import Companion
from envdoctor.model import versions
from envdoctor.model.diagnosis import ERROR, Finding, Step
from envdoctor.model.snapshot import Package, Snapshot, Torch
from envdoctor.model.symptom import Symptom
from envdoctor.model.versions import major_number, minor, numbers, public, release_of, satisfies
from envdoctor.queries import hardware

_WHAT_FAILS = {
    "torchvision": 'its import or its operators ("operator torchvision::nms does not exist")',
    "torchaudio": "its import",
}

COMPANION_MISMATCH = FindingType(
    "companion-mismatch",
    """torchvision, torchaudio or triton does not belong to this torch.

    torchvision and torchaudio are compiled against one torch release and one CUDA. pip checks the
    release at best, never the CUDA, so a CUDA torchvision installs beside a CPU torch and then
    cannot be imported. A package's own metadata outranks the matrix, and nightly and vendor builds
    are not held to the table. A wrong patch release is a warning, since it often works; so is a
    wrong triton, which only torch.compile uses.
    """,
    topic="torchvision, torchaudio and triton",
    blames=Blame.PACKAGE,
)


@COMPANION_MISMATCH.from_facts
def _mismatch_seen(snapshot: Snapshot, matrix: Matrix) -> Iterator[Finding]:
    """Report the worst mismatch of each compiled companion, and then a wrong triton."""
    torch = snapshot.torch.value
    for companion in matrix.companions.values():
        package = snapshot.package(companion.name)
        if package is None or numbers(package.version) < numbers(companion.compiled_since):
            continue
        mismatches = [
            *_wrong_variant(package, companion, snapshot),
            *_wrong_release(package, torch, matrix),
            *_does_not_load(package, snapshot),
        ]
        errors = [finding for finding in mismatches if finding.severity == ERROR]
        if errors:
            yield errors[0]
        elif mismatches:
            yield mismatches[0]
    yield from _wrong_triton(snapshot, matrix)


@COMPANION_MISMATCH.from_symptom
def _mismatch_logged(symptom: Symptom, snapshot: Snapshot, matrix: Matrix) -> Finding:
    """Name the companion if the text does, and say how to get the one for this torch."""
    name = symptom.package_or("A companion of torch")
    step = _get_fitting_companion(name, snapshot, matrix)
    return COMPANION_MISMATCH.error(f"{name} does not belong to this torch.", remedy=[step])


def _get_fitting_companion(name: str, snapshot: Snapshot, matrix: Matrix) -> Step:
    """Return the step that installs a companion for this torch; with a command where it can."""
    if snapshot.within("jetson"):
        return Step(
            "Keep NVIDIA's torch, which PyPI's cannot replace. Install NVIDIA's wheel of the "
            "companion for it, or build that from source; give pip --no-deps. See "
            f"{matrix.platforms.pages['jetson']}"
        )
    build = official_build(snapshot, matrix) if snapshot.torch.known else None
    if build and build.index == "index-url" and not build.torchaudio and name in matrix.companions:
        version = matrix.releases[build.torch].companion(name)
        if version:
            return suggested_install(
                snapshot,
                f"Install the {name} of torch {build.label}.",
                f"{name}=={version}+{build.variant}",
                index_url=f"{matrix.indexes.root}/{build.variant}",
                reinstall=True,
                no_deps=True,
            )
    return Step(
        "Uninstall torch and its companions, and install them in one command, from one index."
    )


def _both_versions(package: Package, torch: Torch) -> list[str]:
    """Return the lines of evidence that name torch's version and the companion's."""
    return [f"torch {torch.version}", package.label]


def _wrong_variant(package: Package, companion: Companion, snapshot: Snapshot) -> Iterator[Finding]:
    """Report a companion that was built for another CUDA or kind of device than torch."""
    torch = snapshot.torch.value
    variant, torch_variant = package.variant, torch.variant.get()
    if variant is None or torch_variant is None or torch_variant in (variant, "macos"):
        return
    if variant == "cpu":
        if package.name == "torchvision" and hardware.has_nvidia_gpu(snapshot):
            yield COMPANION_MISMATCH.warning(
                "torchvision is a CPU-only build, beside a torch for the GPU.",
                details=["Fails: its operators, such as nms and roi_align, on GPU tensors."],
                evidence=_both_versions(package, torch),
                package=package.name,
            )
    elif not _variants_fit(variant, torch_variant, _checks_cuda_minor(package, companion)):
        yield COMPANION_MISMATCH.error(
            f"{package.name} was built for {_variant_in_words(variant)}, "
            f"and torch for {_variant_in_words(torch_variant)}.",
            details=[f"Fails: {_WHAT_FAILS[package.name]}."],
            evidence=_both_versions(package, torch),
            package=package.name,
        )


def _checks_cuda_minor(package: Package, companion: Companion) -> bool:
    """Whether this release of a companion refuses a torch for another minor of its CUDA."""
    since, until = companion.checks_cuda_since, companion.ignores_cuda_minor_since
    return numbers(since) <= numbers(package.version) < numbers(until)


def _variants_fit(variant: str, torch_variant: str, checks_cuda_minor: bool) -> bool:
    """Whether a companion for a GPU loads beside a torch of another variant."""
    cuda, torch_cuda = versions.variant_cuda(variant), versions.variant_cuda(torch_variant)
    if cuda and torch_cuda:
        return major_number(cuda) == major_number(torch_cuda) and not checks_cuda_minor
    return variant == "xpu" or versions.backend(variant) == versions.backend(torch_variant)


def _variant_in_words(variant: str) -> str:
    """Return `CUDA 12.1` for cu121, `the CPU` for cpu, and any other variant as it is."""
    cuda = versions.variant_cuda(variant)
    if cuda:
        return f"CUDA {cuda}"
    return "the CPU" if variant == "cpu" else variant


def _wrong_release(package: Package, torch: Torch, matrix: Matrix) -> Iterator[Finding]:
    """Report a companion of another torch release: by its own metadata, or else by the matrix."""
    torch_release, release = release_of(torch.version), release_of(package.version)
    if torch_release is None or release is None:
        return
    if package.requires_torch.known:
        wanted = package.requires_torch.value
        if satisfies(torch_release, wanted) is not False:
            return
        built_for = [wanted.lstrip("=<>~")]
        source = f"{package.requires_torch.source}: torch{wanted}"
    else:
        built_for = _other_owners(package.name, release, torch_release, matrix)
        if not built_for:
            return
        source = f"the matrix: it belongs to torch {built_for[0]}"
    title = f"{package.name} {release} was built for another torch than {torch_release}."
    what, evidence = _WHAT_FAILS[package.name], [*_both_versions(package, torch), source]
    if minor(torch_release) in map(minor, built_for):
        yield COMPANION_MISMATCH.warning(
            title, details=[f"May fail: {what}."], evidence=evidence, package=package.name
        )
    else:
        yield COMPANION_MISMATCH.error(
            title, details=[f"Fails: {what}."], evidence=evidence, package=package.name
        )


def _other_owners(name: str, release: str, torch_release: str, matrix: Matrix) -> list[str]:
    """Return the torch releases that a companion belongs to; none if it may fit this torch."""
    row = matrix.releases.get(torch_release)
    if row is None or row.companion(name) == release:
        return []
    accepted = row.also_accepts(name)
    if accepted and satisfies(release, accepted):
        return []
    return [other.torch for other in matrix.releases.values() if other.companion(name) == release]


def _does_not_load(package: Package, snapshot: Snapshot) -> Iterator[Finding]:
    """Report a companion whose files lack a library or a symbol, unless it was seen to import."""
    extension = snapshot.extension(package.name)
    if extension is None or snapshot.imported(package.name):
        return
    faults = [fault for fault in extension.faults if not fault.in_cxx_runtime]
    if faults:
        yield COMPANION_MISMATCH.error(
            f"{package.name}'s compiled code does not load with this torch.",
            details=[f"Fails: {_WHAT_FAILS[package.name]}."],
            evidence=[*_both_versions(package, snapshot.torch.value), str(faults[0])],
            package=package.name,
        )


def _wrong_triton(snapshot: Snapshot, matrix: Matrix) -> Iterator[Finding]:
    """Warn of a triton of another minor version than an official Linux build of torch pins."""
    if snapshot.told:  # Only torch.compile uses it, and its failure would be in the text.
        return
    triton = snapshot.package("triton")
    if triton is None or triton.installer == "conda" or not hardware.has_nvidia_gpu(snapshot):
        return
    build = official_build(snapshot, matrix)
    if build is None or build.cuda is None or not build.platform.startswith("linux"):
        return
    wanted = matrix.releases[build.torch].triton
    if wanted and minor(wanted.lstrip("=~")) != minor(triton.version):
        yield COMPANION_MISMATCH.warning(
            f"triton {public(triton.version)} is not the one that torch {build.torch} pins.",
            details=["May fail: torch.compile."],
            evidence=[f"the matrix: triton{wanted}"],
            package="triton",
        )


NUMPY_ABI = FindingType(
    "numpy-abi",
    """NumPy 2 is installed beside a torch or another package that was compiled for NumPy 1.

    torch then imports with a warning, and every conversion between tensors and arrays raises
    "Numpy is not available". These wheels do not declare the limit, so pip installs NumPy 2 beside
    them. Either NumPy 1 or a later torch repairs it. Any other package, such as an old OpenCV, then
    fails to import, which its binary shows; it is upgraded, as NumPy 1 would break newer packages.
    One that reaches NumPy only through an old pybind11 still imports, and gets a note.
    """,
    topic="NumPy against torch",
    blames=Blame.PACKAGE,
)


@NUMPY_ABI.from_facts
def _numpy_abi_seen(snapshot: Snapshot, matrix: Matrix) -> Iterator[Finding]:
    """Report NumPy 2 beside a torch that cannot use it."""
    torch, numpy = snapshot.torch.value, snapshot.package("numpy")
    if numpy and is_numpy_2(numpy.version) and not torch.numpy2.value:
        yield NUMPY_ABI.error(
            f"torch {public(torch.version)} needs NumPy 1, but {numpy.version} is installed.",
            details=['Fails: Tensor.numpy() and torch.from_numpy() ("Numpy is not available").'],
            evidence=[f"{torch.numpy2.source}: built for NumPy 1", f"numpy {numpy.version}"],
            package="numpy",
        )


@NUMPY_ABI.from_symptom
def _numpy_abi_logged(symptom: Symptom, snapshot: Snapshot, matrix: Matrix) -> Finding:
    """Advise the NumPy that the failing package was most likely built for."""
    step = _step_to_another_numpy(snapshot, matrix)
    return NUMPY_ABI.error("A compiled package was built for another NumPy.", remedy=[step])


def _step_to_another_numpy(snapshot: Snapshot, matrix: Matrix) -> Step:
    """Return the step to NumPy 1 or, where that is installed already, to a later release of it."""
    numpy = snapshot.package("numpy")
    if numpy is None or is_numpy_2(numpy.version):
        text = "Go back to NumPy 1, or upgrade the package that fails."
        return suggested_install(snapshot, text, NUMPY_1)
    series = (minor(each.version) for each in matrix.names.releases("numpy"))
    if any(numbers(each) > numbers(numpy.version)[:2] and not is_numpy_2(each) for each in series):
        text = f"Upgrade NumPy, as the failing package may need one after {numpy.version}."
        return suggested_install(snapshot, text, f"{NUMPY_1},>{public(numpy.version)}")
    return Step(
        "Restart Python if NumPy was changed while it ran. Otherwise install a release of the "
        f"failing package that was built for NumPy {minor(numpy.version)}."
    )
