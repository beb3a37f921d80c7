"""Small modules that stand in, inside the new environment, for those that torch has removed.

A new GPU can need a torch that lacks torch._six, say. Neither torch nor the project's files can
give way then, but the few names that such a module had are easily defined again. So is such a name
in a module that is still there, or one that has only been made private. One that was made public
is not restored unless it is known, since such a function has often changed.
"""

from __future__ import annotations

from envdoctor.commands.setup.solving import Solution
from envdoctor.commands.setup.steps import Steps
from envdoctor.installers import shell
from envdoctor.knowledge.names import Answer, Names
from envdoctor.model.diagnosis import Step
from envdoctor.model.needs import ThirdPartyImport

_WRITE_FILE = (
    "import sys; del sys.path[0]; import sysconfig, os; file, *lines = sys.argv[1:]; "
    "out = open(os.path.join(sysconfig.get_path('platlib'), file), 'x'); "
    "print(*lines, sep=chr(10), file=out); out.close()"
)
# It writes a new file, as uv links the old one to its cache.
_APPEND_TO_MODULE = (
    "import sys; del sys.path[0]; import sysconfig, pathlib; module, line = sys.argv[1:]; "
    "stem = pathlib.Path(sysconfig.get_path('platlib'), *module.split('.')); "
    "file = stem / '__init__.py' if stem.is_dir() else stem.with_suffix('.py'); "
    "draft = file.with_suffix('.new'); "
    "draft.write_bytes(bytes([10]).join([file.read_bytes(), line.encode(), bytes()])); "
    "draft.replace(file)"
)


def replacement(each: ThirdPartyImport, solution: Solution) -> str | None:
    """Return the line of code that does what an import of a removed name did."""
    matrix = solution.terms.project.matrix
    version = solution.versions.get(matrix.names.provider(each.module) or "", "")
    return matrix.stack.replacement(each.wanted) or _renamed(each, version, matrix.names)


def covering_step(each: ThirdPartyImport, solution: Solution) -> Step | None:
    """Return the step after which one of the project's imports works, if it may need one."""
    if _is_removed(each.module, solution):
        is_known = not each.is_attribute and replacement(each, solution)
        return step_for(each.module, solution) if is_known else None
    module, _, name = each.wanted.rpartition(".")
    return alias_step(module, name, solution) if each.name else None


def alias_step(module: str, name: str, solution: Solution) -> Step | None:
    """Return the step that defines a removed name of torch's again, in its module."""
    line = _alias(module, name, solution)
    if line is None:
        return None
    steps = Steps(solution)
    command = shell.line(steps.machine, steps.python, "-c", _APPEND_TO_MODULE, module, line)
    return shell.runnable_step(f"Add this line to {module}: {line}", command)


def step_for(module: str, solution: Solution) -> Step | None:
    """Return the step that writes a module's stand-in; None if none of its names is known."""
    project, steps = solution.terms.project, Steps(solution)
    if not _is_removed(module, solution):
        return None
    used = (replacement(each, solution) for each in project.imports if each.module == module)
    lines = list(
        dict.fromkeys([*project.matrix.stack.replacements_in(module), *filter(None, used)])
    )
    if not lines:
        return None
    file = module.replace(".", "/") + ".py"
    text = f"Add the removed {file} to the environment, with these lines: {'; '.join(lines)}"
    command = shell.line(steps.machine, steps.python, "-c", _WRITE_FILE, file, *lines)
    return shell.runnable_step(text, command)


def _alias(module: str, name: str, solution: Solution) -> str | None:
    """Return the line that restores a name in a module of torch's that is still there."""
    project = solution.terms.project
    names, provider = project.matrix.names, project.matrix.names.provider(module)
    version = solution.versions.get(provider or "", "")
    if not project.is_of_torch(provider) or names.has(version, module) is not Answer.YES:
        return None
    answer = names.has(version, module, name)
    line = project.matrix.stack.replacement(f"{module}.{name}")
    is_listed = line in project.matrix.stack.replacements_in(module)  # It may predate the history.
    if answer is Answer.YES or not (is_listed or names.versions_with(module, name)):
        return None
    if answer is Answer.NO and names.has(version, module, f"_{name}") is Answer.YES:
        return f"{name} = _{name}"
    return line


def _is_removed(module: str, solution: Solution) -> bool:
    """Whether the chosen torch, or a companion, lacks a module but has the package around it."""
    project = solution.terms.project
    names, provider = project.matrix.names, project.matrix.names.provider(module)
    version, parent = solution.versions.get(provider or "", ""), module.rpartition(".")[0]
    return (
        project.is_of_torch(provider)
        and names.has(version, module) is Answer.NO
        and names.has(version, parent) is Answer.YES
        and bool(names.versions_with(module))
    )


def _renamed(each: ThirdPartyImport, version: str, names: Names) -> str | None:
    """Return the import of a name that has only gained an underscore, or moved up."""
    if each.name is None or each.is_attribute:
        return None
    parent, _, last = each.module.rpartition(".")
    modules = [each.module, f"{parent}._{last}", parent] if parent else [each.module]
    for name in (each.name, f"_{each.name}"):
        for module in modules:
            if names.has(version, module, name) is Answer.YES:
                alias = "" if name == each.name else f" as {each.name}"
                return f"from {module} import {name}{alias}"
    return None
