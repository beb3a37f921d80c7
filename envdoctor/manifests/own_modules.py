"""Tell a project's own modules from those of its packages."""

from __future__ import annotations

import posixpath
from typing import Iterable, Sequence

from envdoctor.knowledge.names import Names
from envdoctor.model.patterns import Pattern

_MODULE_ENDINGS = (".py", ".pyx", ".so", ".pyd")
_CHANGE_OF_THE_PATH = Pattern(
    r"(?m)^[ \t]*sys\.path\.(?:append|insert|extend)\((.*)",
    matches={"sys.path.append('core')": "'core')"},
    misses=["# sys.path.append('core')"],
)
_STRING = Pattern(r"""['"]([^'"]*)['"]""", matches={"join(root, 'lib')": "lib"})


class OwnModules:
    """The modules that a project's files are, or that its builds make."""

    def __init__(self, files: Sequence[str], built: Iterable[str], names: Names) -> None:
        """`files` are relative to the project, with forward slashes. `built`: its extensions."""
        self._names = names
        code = [file for file in files if file.endswith(_MODULE_ENDINGS)]
        self._modules = {_without_ending(file) for file in code}
        self._packages = {posixpath.dirname(f) for f in code if f.endswith("/__init__.py")}
        self._paths = {path for module in self._modules for path in _with_parents(module)}
        self._paths_by_name: dict[str, list[str]] = {}
        for path in self._paths:
            self._paths_by_name.setdefault(posixpath.basename(path), []).append(path)
        protocols = [posixpath.basename(_without_ending(f)) for f in files if f.endswith(".proto")]
        self._made = {name + ending for name in protocols for ending in ("_pb2", "_pb2_grpc")}
        self._made.update(name for name in built if "." not in name)
        self._added_roots: set[str] = set()
        self.has_code = bool(code)

    @property
    def names(self) -> frozenset[str]:
        """The undotted name of every module, folder and build."""
        return frozenset((*self._paths_by_name, *self._made))

    def note_roots(self, code: str) -> None:
        """Remember the project's folders that some code puts on `sys.path` by their names."""
        for arguments in _CHANGE_OF_THE_PATH.findall(code):
            parts = "/".join(_STRING.findall(arguments)).split("/")
            ending = "/".join(part for part in parts if part.strip(".") and "{" not in part)
            self._added_roots.update(p for p in self._paths if f"/{p}".endswith(f"/{ending}"))

    def has(self, module: str, name: str | None, file: str) -> bool:
        """Whether a file's import means a module of the project.

        Projects reach their files in many ways. So the less a module is known as a package's, the
        more freely it is taken for a file of the same name.
        """
        top = module.partition(".")[0]
        if top in self._made:
            return True
        if self._names.distributions(f"{module}.{name}" if name else module):
            return any(self._is_under(root, module, name, file) for root in self._roots(file))
        if top in self._paths_by_name and self._names.surveyed(top):
            return self._could_be_on_the_path(top, file)
        return top in self._paths_by_name

    def packages_near(self, module: str, file: str) -> set[str]:
        """Return the packages in the folders above a file that have this module, or are it."""
        path, (top, *_) = module.replace(".", "/"), module.split(".")
        folders = _with_parents(posixpath.dirname(file))
        having = (folder for folder in folders if f"{folder}/{path}" in self._paths)
        return {f"{folder}/{top}" for folder in having} & self._packages

    def on_the_path(self, top: str, file: str, is_a_script: bool) -> set[str]:
        """Return the paths of the other modules and packages of a name that a file may find.

        A script that is run by its path also finds those beside it, even inside a package.
        """
        roots = self._roots(file)
        if is_a_script:
            roots.append(posixpath.dirname(file))
        paths = {posixpath.join(root, top) for root in roots} - {_without_ending(file)}
        return (paths & self._modules) | (paths & self._packages)

    def _is_under(self, root: str, module: str, name: str | None, file: str) -> bool:
        """Whether a folder holds what a file imports."""
        path = posixpath.join(root, module.partition(".")[0])
        if path in self._packages or (path in self._modules and f"{path}.py" != file):
            return True
        # A folder without __init__.py, such as `datasets`, counts only for what it holds.
        parts = f"{module}.{name or ''}".split(".")
        held = {posixpath.join(root, *parts[:end]) for end in range(2, len(parts) + 1)}
        return bool(held & self._modules or held & self._packages)

    def _could_be_on_the_path(self, top: str, file: str) -> bool:
        """Whether another file or a folder of this name lies in no package, or near a file."""
        near = {*self._roots(file), *_with_parents(file)}
        others = (path for path in self._paths_by_name[top] if f"{path}.py" != file)
        folders = map(posixpath.dirname, others)
        return any(folder in near or folder not in self._packages for folder in folders)

    def _roots(self, file: str) -> list[str]:
        """Return the folders that may come first on the path when a file runs."""
        folder = posixpath.dirname(file)
        while folder in self._packages:
            folder = posixpath.dirname(folder)
        above = (each for each in _with_parents(folder) if each not in self._packages)
        return [folder, *above, "", "src", *self._added_roots]


def _with_parents(path: str) -> list[str]:
    """Return `a` and `a/b` for a/b."""
    parts = path.split("/")
    return ["/".join(parts[: depth + 1]) for depth in range(len(parts))]


def _without_ending(file: str) -> str:
    """Return `pkg/_C` for pkg/_C.cpython-311.so."""
    folder, name = posixpath.split(file)
    return posixpath.join(folder, name.partition(".")[0])
