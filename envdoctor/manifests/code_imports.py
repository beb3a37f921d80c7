"""What a project's code imports from outside itself and the standard library."""

from __future__ import annotations

import os
import pkgutil
import posixpath
import sys
from typing import Iterable, Iterator, Sequence

from envdoctor import resources
from envdoctor.host.files import describe_error, read_bytes
from envdoctor.knowledge.matrix import Matrix
from envdoctor.manifests.main_code import MainCode
from envdoctor.manifests.own_modules import OwnModules
from envdoctor.model.needs import ThirdPartyImport
from envdoctor.model.patterns import Pattern
from envdoctor.parse import notebook_code
from envdoctor.parse.python_source import Need, read_all_needs

_LONGEST_FILE = 16 << 20
_EXAMPLE = Pattern(
    r"(?i)(?:^|/)(?:examples?|demos?|notebooks?|tutorials?|benchmarks?)/",
    matches=["demo/app.py", "pkg/examples/a.py"],
    misses=["demo.py"],
)
_ASIDE = Pattern(
    r"(?i)(?:^|/)(?:(?:tests?|testing|docs?|documentation)/"
    r"|(?:test_\w*|\w*_test|conftest|setup|noxfile)\.py$)",
    matches=["tests/a.py", "pkg/docs/conf.py", "documentation/a.py", "ops/setup.py", "test_io.py"],
    misses=["test.py", "demo.py", "latest/a.py"],
)
_DEFINED = Pattern(
    r"(?m)^(?:class|def) +(\w+)", matches={"class Logger:": "Logger"}, misses=["  def log(self):"]
)


class CodeImports:
    """Reads the imports that each file of a project runs whenever it is loaded."""

    def __init__(
        self, folder: str, files: Sequence[str], built: Iterable[str], matrix: Matrix
    ) -> None:
        """`files` are relative to the folder, with forward slashes. `built`: its extensions."""
        self._folder, self._names, self._stack = folder, matrix.names, matrix.stack
        self._standard = standard_modules()
        self._own = OwnModules(files, built, matrix.names)
        self.own_modules = self._own.names
        self.problems: list[str] = []
        self._needs: dict[str, list[Need]] = {}
        """Every import of each file that is not aside, and of each example."""
        every = [(file, each) for file in files for each in self._read(file)]
        every = [(file, e) for file, e in every if not self._own.has(e.module, e.name, file)]
        neighbours = {(file, e.module) for file, e in every if self._is_of_a_neighbour(e, file)}
        every = [(file, each) for file, each in every if (file, each.module) not in neighbours]
        examples = set(filter(_EXAMPLE.search, self._needs))
        main = MainCode(folder, files, self._own_needs(), examples)
        self._main_files = main.files
        of_copies = self._of_copies([pair for pair in every if pair[0] not in main.files])
        every = [(file, each) for file, each in every if each not in of_copies]
        counted = self._needs.keys() - (examples - main.files - main.linked_examples)
        others = {file: main.other_project_of(file) for file, _ in every if file in counted}
        self.other_projects = sorted(set(filter(None, others.values())))
        self.scripts = {
            file: file in main.files
            for file in sorted(counted)
            if file.endswith(".py") and not main.other_project_of(file)
        }
        """The Python files whose imports count, each with whether it is of the main code."""
        self.imports = [
            each._replace(
                is_aside=file not in counted or bool(others[file]), is_main=file in main.files
            )
            for file, each in every
        ]

    def may_load_from(self, folder: str) -> bool:
        """Whether a folder holds main code, or lies in none of the other projects."""
        is_of_another = any(f"{folder}/".startswith(f"{each}/") for each in self.other_projects)
        return not is_of_another or any(file.startswith(f"{folder}/") for file in self._main_files)

    def imports_of(self, package: str) -> Iterator[ThirdPartyImport]:
        """Yield the imports from one of the project's packages that need it installed.

        `package` is its path. Without an install, a script finds only what lies beside it.
        """
        parent, top = posixpath.split(package)
        for file, is_main in self.scripts.items():
            if posixpath.dirname(file) == parent or file.startswith(f"{package}/"):
                continue
            needs = [need for need in self._needs[file] if need.module.partition(".")[0] == top]
            if needs and not self._finds_a_namesake(file, package):
                for module, name, line, is_attribute in needs:
                    yield ThirdPartyImport(
                        module, name, file, line, None, is_attribute, is_main=is_main
                    )

    def _finds_a_namesake(self, file: str, package: str) -> bool:
        """Whether a file finds another module of a package's name before any installed one."""
        is_a_script = b"__main__" in read_bytes(os.path.join(self._folder, file))
        found = self._own.on_the_path(posixpath.basename(package), file, is_a_script)
        return bool(found - {package})

    def _is_of_a_neighbour(self, imported: ThirdPartyImport, file: str) -> bool:
        """Whether a script inside a package takes a name that the file beside it defines.

        Run by its path, it finds that file before an installed package of the same name.
        """
        beside = posixpath.join(posixpath.dirname(file), f"{imported.module}.py")
        if beside == file or beside not in self._needs or not imported.name:
            return False
        script, neighbour = (
            read_bytes(os.path.join(self._folder, each)) for each in (file, beside)
        )
        return b"__main__" in script and imported.name in _DEFINED.findall(
            neighbour.decode(errors="replace")
        )

    def _of_copies(self, imports: list[tuple[str, ThirdPartyImport]]) -> set[ThirdPartyImport]:
        """Return the imports with which a copy of another project means its own packages.

        Its folder is no longer on the path. An import of one of their submodules shows such a copy.
        """
        near = {each: self._own.packages_near(each.module, file) for file, each in imports}
        copied = {package for each in near if "." in each.module for package in near[each]}
        return {each for each, packages in near.items() if packages & copied}

    def _own_needs(self) -> dict[str, list[Need]]:
        """Return what each file imports from the project itself."""

        def is_own(need: Need, file: str) -> bool:
            """Whether an import is relative, or means a module of the project."""
            if need.module.startswith("."):
                return True
            return not self._is_standard(need.module) and self._own.has(*need[:2], file)

        return {
            file: [need for need in needs if not need.is_attribute and is_own(need, file)]
            for file, needs in self._needs.items()
        }

    def _read(self, file: str) -> Iterator[ThirdPartyImport]:
        """Yield the absolute imports of a script or a notebook, other than the standard ones."""
        is_notebook = file.endswith(".ipynb")
        if not (is_notebook or file.endswith(".py")):
            return
        content = read_bytes(os.path.join(self._folder, file), _LONGEST_FILE)
        is_aside = bool(_ASIDE.search(file) or (is_notebook and self._own.has_code))
        is_example = bool(_EXAMPLE.search(file))
        try:
            pieces = [(file, content)]
            if is_notebook:
                cells = notebook_code.cells(content)
                pieces = [(f"{file}, cell {cell.number}", cell.code.encode()) for cell in cells]
            # As the needs of a top-level script, relative imports keep their dots.
            needs = [
                (place, need) for place, code in pieces for need in read_all_needs(code, "main")
            ]
        except ValueError as error:
            if not (is_aside or is_example):
                self.problems.append(f"{file}: its imports cannot be read: {describe_error(error)}")
            return
        is_aside |= any(self._stack.is_hosted(f"{need.module}.{need.name}") for _, need in needs)
        if not is_aside:
            self._needs[file] = [need for _, need in needs]
        for _, code in pieces:
            if b"sys.path" in code and not (is_aside or is_example):
                self._own.note_roots(code.decode(errors="replace"))
        for place, (module, name, line, is_attribute) in needs:
            if module.startswith(".") or self._is_standard(module):
                continue
            known = self._names.distributions(f"{module}.{name}" if name else module)
            usual = known[0] if known else None
            yield ThirdPartyImport(module, name, place, line, usual, is_attribute)

    def _is_standard(self, module: str) -> bool:
        """Whether a module is of the standard library, or once was."""
        top = module.partition(".")[0]
        return top in self._standard or self._names.removal(top) is not None


def standard_modules() -> set[str]:
    """Return the top-level modules of this Python's standard library."""
    if sys.version_info >= (3, 10):
        return {*sys.stdlib_module_names, "__main__"}
    found = (module.name for module in pkgutil.iter_modules(resources.standard_library()))
    return {*found, *sys.builtin_module_names, "__main__"}
