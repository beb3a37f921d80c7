"""setup.py and setup.cfg. The script is never run: its literals are followed through its names."""

from __future__ import annotations

import ast
import configparser
import warnings
from typing import Iterator, NamedTuple, Optional, Sequence

from envdoctor.manifests.requirements import Line
from envdoctor.parse.python_nodes import dotted_name, key_of, string_of
from envdoctor.parse.text import Unreadable

_TORCHS_EXTENSIONS = ("CUDAExtension", "CppExtension")
_OTHER_EXTENSIONS = ("Extension", "cythonize", "Pybind11Extension", "CMakeExtension")
_REQUIREMENTS_FILES = (".txt", ".in")
_COPIES_ITS_ARGUMENT = ("list", "tuple", "set", "sorted")


class Compiles(NamedTuple):
    """What a setup.py shows of its extension modules."""

    line: int
    uses_torch: bool
    uses_cuda: bool
    uses_cython: bool
    modules: list[str]
    """The names of those that it spells out."""


class Packaging(NamedTuple):
    """What a setup.py or a setup.cfg declares. A file of requirements is a line `-r FILE`."""

    name: Optional[str]
    requires: Optional[list[Line]]
    """None where they are computed in a way that cannot be followed."""
    extras: list[Line]
    build_requires: list[Line]
    requires_python: str
    compiles: Optional[Compiles] = None


def read_script(text: str, file: str) -> Packaging:
    """Return what a setup.py declares. Raises Unreadable if it is not Python."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Old scripts are full of invalid escapes.
            return _Script(ast.parse(text), file).packaging()
    except (SyntaxError, ValueError) as error:
        raise Unreadable(f"is not valid Python ({error})") from error
    except (RecursionError, MemoryError) as error:
        raise Unreadable("is nested too deeply") from error


def read_config(text: str, file: str) -> Packaging:
    """Return what a setup.cfg declares. Raises Unreadable if its syntax is wrong."""
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(text)
    except configparser.Error as error:
        raise Unreadable("is not a valid configuration file") from error
    numbers = {line.strip(): n for n, line in reversed(list(enumerate(text.splitlines(), 1)))}

    def lines(value: str) -> list[Line]:
        """Return a value's requirements, or the files that `file:` names."""
        entries = list(filter(None, map(str.strip, value.splitlines())))
        if value.strip().startswith("file:"):
            entries = [f"-r {name.strip()}" for name in value.partition(":")[2].split(",")]
        return [Line(f"{file} line {numbers[e]}" if e in numbers else file, e) for e in entries]

    section = "options.extras_require"
    extras = parser.items(section) if parser.has_section(section) else []
    return Packaging(
        name=parser.get("metadata", "name", fallback=None),
        requires=lines(parser.get("options", "install_requires", fallback="")),
        extras=[line for _, value in extras for line in lines(value)],
        build_requires=lines(parser.get("options", "setup_requires", fallback="")),
        requires_python=parser.get("options", "python_requires", fallback=""),
    )


class _Script:
    """The syntax tree of a setup.py, with what each name in it is given."""

    def __init__(self, tree: ast.Module, file: str) -> None:
        self._tree, self._file = tree, file
        self._values: dict[str, list[ast.AST]] = {}
        """For a variable, its value and what is added to it; for a function, its definition."""
        self._note_values(tree.body, is_certain=True)

    def packaging(self) -> Packaging:
        """Return what the arguments of setup() say."""
        names = self._literals("name")
        pythons = self._literals("python_requires")
        requires: list[Line] | None = self._requirements("install_requires")
        given = self._argument("install_requires")
        if not requires and given and not isinstance(given, (ast.List, ast.Tuple)):
            requires = None
        return Packaging(
            name=names[0].text if names else None,
            requires=requires,
            extras=self._requirements("extras_require"),
            build_requires=self._requirements("setup_requires"),
            requires_python=pythons[0].text if pythons else "",
            compiles=self._compiles(),
        )

    def _note_values(self, statements: list[ast.stmt], is_certain: bool) -> None:
        """Record the values in a block. Under a condition, only a name's first one counts."""
        for statement in statements:
            for name, value in _assignments(statement):
                if name not in self._values:
                    self._values[name] = [value]
                elif is_certain and name in map(dotted_name, ast.walk(value)):
                    self._values[name].append(value)  # As in `names = names + ["torch"]`.
                elif is_certain:
                    self._values[name] = [value]
            for name, value in _additions(statement) if is_certain else ():
                self._values.setdefault(name, []).append(value)
            stays_certain = is_certain and not isinstance(statement, ast.If)
            for block in ("body", "orelse"):
                self._note_values(getattr(statement, block, []), stays_certain)
            if isinstance(statement, ast.With):  # What it assigns comes from the file it opens.
                for name, _ in (pair for each in statement.body for pair in _assignments(each)):
                    self._values[name].append(statement.items[0])

    def _argument(self, name: str) -> ast.AST | None:
        """Return an argument of setup(), which may also come from a dictionary."""
        calls = [node for node in ast.walk(self._tree) if isinstance(node, ast.Call)]
        for callee in ("setup", "dict"):
            for call in (each for each in calls if _callee(each) == callee):
                for keyword in call.keywords:
                    if keyword.arg == name:
                        return keyword.value
        tables = (node for node in ast.walk(self._tree) if isinstance(node, ast.Dict))
        return next(filter(None, (_entry(table, name) for table in tables)), None)

    def _literals(self, argument: str) -> list[Line]:
        """Return the lines of the strings that an argument is made of."""
        node = self._argument(argument)
        return list(self._strings(node, set())) if node else []

    def _requirements(self, argument: str) -> list[Line]:
        """Return an argument's requirements: its strings, and the files that it is read from."""
        node = self._argument(argument)
        if node is None:
            return []
        return [*self._strings(node, set()), *dict.fromkeys(self._files(node, set()))]

    def _resolved(self, node: ast.AST, seen: set[str]) -> list[ast.AST]:
        """Return the values of a name that has not been followed yet."""
        if not isinstance(node, ast.Name) or node.id in seen:
            return []
        seen.add(node.id)
        return self._values.get(node.id, [])

    def _strings(self, node: ast.AST, seen: set[str]) -> Iterator[Line]:
        """Yield the lines of the literal strings that an expression's value holds."""
        text = string_of(node)
        for line in (text or "").strip().splitlines():
            yield Line(f"{self._file} line {getattr(node, 'lineno', 1)}", line.strip())
        for part in self._parts(node, seen):
            yield from self._strings(part, seen)

    def _parts(self, node: ast.AST, seen: set[str]) -> Sequence[ast.AST]:
        """Return the expressions whose strings end up unchanged in this one's value."""
        if isinstance(node, (ast.List, ast.Tuple, ast.Set)):
            return [each for each in node.elts if not isinstance(each, ast.BinOp)]
        if isinstance(node, ast.Dict):
            return node.values
        if isinstance(node, ast.Starred):
            return [node.value]
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            return [each for each in (node.left, node.right) if string_of(each) is None]
        if isinstance(node, ast.Subscript):
            key, tables = string_of(key_of(node)), self._values.get(dotted_name(node.value), [])
            entries = (_entry(table, key) for table in tables if isinstance(table, ast.Dict))
            return list(filter(None, entries))
        if isinstance(node, ast.FunctionDef):
            return [s.value for s in node.body if isinstance(s, ast.Return) and s.value]
        if isinstance(node, ast.Call):
            if _callee(node) in _COPIES_ITS_ARGUMENT:
                return node.args
            if _callee(node) == "dict":
                return [keyword.value for keyword in node.keywords]
            if _callee(node) == "splitlines" and isinstance(node.func, ast.Attribute):
                return [node.func.value]
            return [node.func]
        return self._resolved(node, seen)

    def _files(self, node: ast.AST, seen: set[str]) -> Iterator[Line]:
        """Yield `-r FILE` for each file of requirements that an expression's code names."""
        if isinstance(node, ast.Call) and (node.args or node.keywords):
            arguments: list[ast.AST] = [*node.args, *node.keywords]
            if _callee(node) == "join":
                arguments = [_joined_path(node), *node.args[:-1]]
            named = [line for each in arguments for line in self._files(each, seen)]
            yield from named or self._files(node.func, seen)  # An argument replaces the default.
            return
        text = string_of(node) or ""
        if text.endswith(_REQUIREMENTS_FILES) and len(text.split()) == 1:
            yield Line(f"{self._file} line {getattr(node, 'lineno', 1)}", f"-r {text}")
        for part in (*ast.iter_child_nodes(node), *self._resolved(node, seen)):
            yield from self._files(part, seen)

    def _compiles(self) -> Compiles | None:
        """Return what the script shows of extension modules; None if it has none."""
        nodes = list(ast.walk(self._tree))
        lines: dict[str, int] = {}
        for node in nodes:
            if isinstance(node, (ast.Name, ast.Attribute)):
                lines.setdefault(dotted_name(node).rpartition(".")[2], node.lineno)
        used = [name for name in (*_TORCHS_EXTENSIONS, *_OTHER_EXTENSIONS) if name in lines]
        if not used:
            return None
        alone = {node.value for node in nodes if isinstance(node, ast.Expr)}  # As docstrings are.
        strings = list(filter(None, (string_of(node) for node in nodes if node not in alone)))
        return Compiles(
            lines[used[0]],
            uses_torch=used[0] in _TORCHS_EXTENSIONS,
            uses_cuda="CUDAExtension" in used or any("nvcc" in each.lower() for each in strings),
            uses_cython=any(each.endswith(".pyx") for each in strings),
            modules=list(self._extension_names()),
        )

    def _extension_names(self) -> Iterator[str]:
        """Yield the name in each call that makes an extension, such as `make_extension("a")`."""
        for call in ast.walk(self._tree):
            if isinstance(call, ast.Call) and _callee(call).lower().endswith(("extension", "_ext")):
                named = [each.value for each in call.keywords if each.arg == "name"]
                yield from filter(None, map(string_of, [*call.args[:1], *named]))


def _callee(call: ast.Call) -> str:
    """Return the last name of what is called: `join` for os.path.join()."""
    return call.func.attr if isinstance(call.func, ast.Attribute) else dotted_name(call.func)


def _entry(table: ast.Dict, key: str | None) -> ast.AST | None:
    """Return the value under a literal key."""
    pairs = zip(table.keys, table.values)
    return next((value for each, value in pairs if key and each and string_of(each) == key), None)


def _joined_path(call: ast.Call) -> ast.AST:
    """Return the literal parts of an os.path.join() as one string."""
    path = "/".join(filter(None, map(string_of, call.args)))
    return ast.increment_lineno(ast.parse(repr(path), mode="eval"), call.lineno - 1)


def _assignments(statement: ast.stmt) -> Iterator[tuple[str, ast.AST]]:
    """Yield each name that a statement binds, with its value."""
    if isinstance(statement, ast.Assign):
        yield from ((dotted_name(target), statement.value) for target in statement.targets)
    elif isinstance(statement, ast.AnnAssign) and statement.value:
        yield dotted_name(statement.target), statement.value
    elif isinstance(statement, ast.FunctionDef):
        yield statement.name, statement


def _additions(statement: ast.stmt) -> Iterator[tuple[str, ast.AST]]:
    """Yield the name of a list that a statement adds to, with what is added."""
    if isinstance(statement, ast.AugAssign):
        yield dotted_name(statement.target), statement.value
    elif isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        name, _, method = dotted_name(statement.value.func).rpartition(".")
        if method in ("append", "extend"):
            yield from ((name, argument) for argument in statement.value.args)
