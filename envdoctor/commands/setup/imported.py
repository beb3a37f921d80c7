"""The packages for the modules that a project imports and does not declare."""

from __future__ import annotations

from typing import Collection, Iterator

from envdoctor.commands.setup.project import Project
from envdoctor.commands.setup.terms import Terms
from envdoctor.manifests.code_imports import standard_modules
from envdoctor.model.needs import Extension, ThirdPartyImport, is_named_after
from envdoctor.model.versions import normal_name
from envdoctor.model.wants import Want

FOR_ANY_BUILD = ("setuptools", "wheel")


def unprovided(project: Project, packages: Collection[str]) -> Iterator[ThirdPartyImport]:
    """Yield the first import of each module that none of these packages seems to bring."""
    first: dict[str, ThirdPartyImport] = {}
    for each in project.imports:
        first.setdefault(each.distribution or each.module.partition(".")[0], each)
    for each in first.values():
        if not any(brings(package, each, project) for package in packages):
            yield each


def add_packages(terms: Terms, packages: Collection[str]) -> bool:
    """Ask for each imported module that these packages lack. Returns whether any was added."""
    before = len(terms.needs)
    for each in unprovided(terms.project, {*packages, *terms.needs}):
        want = want_for(each.wanted, f"imported in {each.place}", terms.project)
        if want:
            terms.add(want)
    return len(terms.needs) > before


def want_for(module: str, why: str, project: Project) -> Want | None:
    """Return the package that the project names elsewhere for a module, or else the matrix's.

    A module's own name could be anybody's package, so it is never taken for one.
    """
    names, top = project.matrix.names, normal_name(module.partition(".")[0])
    known = names.distributions(module)
    if not known and project.matrix.extensions[top].sources:
        known = (project.matrix.extensions[top].name,)
    if not (known or _is_in_an_absent_submodule(module, project)):
        known = names.surveyed(module)
    named = [each.want for each in project.needs.optional]
    if known and project.is_of_torch(known[0]):  # No other place has had a say in its choice.
        named = list(project.needs.further)
    for want in named:
        is_namesake = want.name == top or (not known and is_named_after(want.name, module))
        if want.name in known or (is_namesake and not want.conda):
            return want._replace(where=f"{want.where}; {why}")
    return Want(known[0], where=why) if known else None


def build_tools_of(extension: Extension, project: Project) -> Iterator[Want]:
    """Yield the packages without which the setup.py of a project's extension does not run."""
    why = f"for the build in {extension.where}"
    yield from (Want(name, where=why) for name in FOR_ANY_BUILD)
    if extension.uses_cython:  # setuptools calls it, so the script need not import it.
        yield Want("cython", where=why)
    for each in project.needs.imports:
        is_a_tool = each.file == extension.script and not project.is_of_torch(each.distribution)
        want = want_for(each.wanted, why, project) if is_a_tool else None
        if want:
            yield want


def parts_named_after(module: str, project: Project) -> Iterator[Want]:
    """Yield the project's optional packages that are named after a submodule and its package.

    Such a package adds the submodule, as PyQt6-WebEngine adds PyQt6.QtWebEngineWidgets.
    """
    top, _, below = module.lower().partition(".")
    for want in (each.want for each in project.needs.optional if not each.want.conda):
        first, *rest = want.name.split("-")
        if first == top and rest and all(word in below for word in rest):
            yield want


def _is_in_an_absent_submodule(module: str, project: Project) -> bool:
    """Whether a module's name is a path into a submodule that has not been cloned."""
    path = module.replace(".", "/")
    return any(f"{path}/".startswith(f"{each}/") for each in project.needs.absent_submodules)


def keep_one_of_each_module(terms: Terms, packages: Collection[str]) -> bool:
    """Of packages that write the same files, keep the first real one that the project declares.

    Returns whether one was taken out.
    """
    stack, before = terms.project.matrix.stack, len(terms.replaced)
    declared = _declared(terms.project)
    owners: dict[str, str] = {}
    # A longer name has more in it: opencv-contrib-python-headless, onnxruntime-gpu.
    for name in sorted(packages, key=lambda name: (name not in declared, -len(name))):
        owner = owners.setdefault(stack.module_of(name), name)
        real = stack.packages_of(name)
        if real and name not in real and name in terms.sources:  # A placeholder, as sklearn is.
            owner = real[0]
        if owner != name and owner in stack.packages_of(stack.module_of(name)):
            terms.replaced[name] = owner
            terms.add(Want(owner, where=f"it stands in for {name}"))
    return len(terms.replaced) > before


def is_no_package(name: str) -> bool:
    """Whether a name is Python's, a standard module's, or the one that Debian's pip freezes."""
    return name in ("python", "pkg-resources") or name in standard_modules()


def brings(package: str, imported: ThirdPartyImport, project: Project) -> bool:
    """Whether a package brings an import's module: by the matrix or, failing that, by its name."""
    names, top = project.matrix.names, normal_name(imported.module.partition(".")[0])
    known = names.distributions(imported.wanted)
    if package == top or package in (known or names.surveyed(imported.module)):
        return True
    if names.is_distribution(package) or (known and package not in _declared(project)):
        return False
    return is_named_after(package, imported.module)


def uses_of(package: str, project: Project) -> list[ThirdPartyImport]:
    """Return the project's imports of the modules that a package brings."""
    return [each for each in project.imports if brings(package, each, project)]


def is_of_the_main_code(package: str, project: Project) -> bool:
    """Whether the project's main code imports a module that a package brings."""
    return any(each.is_main for each in uses_of(package, project))


def _declared(project: Project) -> set[str]:
    """Return the names of the packages that the project declares."""
    return {want.name for want in project.needs.wants}
