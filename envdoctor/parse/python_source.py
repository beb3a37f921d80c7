"""Read from a module's source, without running it, what it defines and what it needs."""

from __future__ import annotations

import ast
import sys
from importlib.util import decode_source
from typing import Callable, FrozenSet, Iterable, Iterator, NamedTuple, Optional, Tuple, TypeVar

from envdoctor.model.patterns import Pattern
from envdoctor.parse import python_dynamics
from envdoctor.parse.python_definitions import evaluated_by
from envdoctor.parse.python_getattr import names_served_by
from envdoctor.parse.python_nodes import absolute_module, dotted_name, key_of, string_of, strings_in
from envdoctor.parse.python_outline import parse_outline, parse_without_functions

_GLOBAL_STATEMENT = Pattern(
    r"global[ \t]+(\w+(?:[ \t]*,[\s\\]*\w+)*)[ \t]*(?:[\n#;]|$)",
    matches={"    global a, b\n": "a, b"},
    misses=["the global state of it\n"],
)
_NAMED_EXPRESSION = Pattern(r"\b(\w+) *:=", matches={"if (found := f()):": "found"})
_NAME = Pattern(r"\w+", matches={"a_1, b": "a_1"})
T = TypeVar("T")
_BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")
_HAS_OPERANDS = (
    *(ast.Call, ast.keyword, ast.Starred, ast.Attribute, ast.Subscript, ast.BinOp, ast.UnaryOp),
    *(ast.Tuple, ast.List, ast.Set, ast.Dict),
)
"""Expressions that always evaluate all their parts, unlike `a or b` or a lambda."""


class InvalidSource(ValueError):
    """The file is not Python that this interpreter can parse. The message gives the reason."""

    @property
    def explanation(self) -> str:
        """The reason as a clause. It names this Python, as a later one may take the file."""
        return f"Python {sys.version_info.major}.{sys.version_info.minor} cannot parse it: {self}"


class Need(NamedTuple):
    """Something that must exist for a module to be imported."""

    module: str
    """Absolute, unless a relative import reaches above the top package: it then keeps its dots."""
    name: Optional[str]
    """None for `import module` and `from module import *`. An attribute may be dotted."""
    line: int
    is_attribute: bool = False
    """True for `module.name` in an expression, which imports nothing."""


class Star(NamedTuple):
    """A `from module import *`."""

    module: str
    is_certain: bool
    """False where only type checkers see it, or a lazy table may list the module's names."""


class ModuleSource(NamedTuple):
    """What one file says. `python_exports` adds what its star imports bring."""

    needs: Tuple[Need, ...] = ()
    names: FrozenSet[str] = frozenset()
    """Bound at the top level, perhaps under a condition; without its own imported submodules."""
    uncertain: FrozenSet[str] = frozenset()
    """Deleted again, only annotated, set by a function, or seen only by type checkers."""
    stars: Tuple[Star, ...] = ()
    listed: Optional[FrozenSet[str]] = None
    """The literal names in `__all__`; None where it has no `__all__`."""
    lists_more: bool = False
    """Whether `__all__` is also computed."""
    is_lazy: bool = False
    open_names: bool = False
    """Whether it may have any other name too."""
    open_submodules: bool = False
    """Whether it may have submodules that have no file."""
    made_names: FrozenSet[str] = frozenset()
    """`fnmatch` patterns for the dotted names that it may set in other modules."""
    made_modules: FrozenSet[str] = frozenset()
    """`fnmatch` patterns for the modules that it may put into `sys.modules`."""


OPAQUE = ModuleSource(open_names=True, open_submodules=True)
"""Stands for a module that is compiled or cannot be read."""


def read_source(source: bytes | str, module: str, is_package: bool = False) -> ModuleSource:
    """Read the source of `module`; `is_package` says that it is an `__init__.py`.

    Raises InvalidSource. A mistake inside the body of a function or class may go unnoticed.
    """
    return _reading(source, _Reader(module, is_package).read)


def read_needs(source: bytes | str, module: str, is_package: bool = False) -> tuple[Need, ...]:
    """Return only the needs of `module`, sooner than `read_source`. Raises InvalidSource.

    They include a name that one of the module's own functions may set in another module.
    """
    return _reading(source, _Reader(module, is_package).read_needs)


def read_all_needs(source: bytes | str, module: str) -> tuple[Need, ...]:
    """Return those of `read_needs` with those of annotations and of classes' bodies. It is slower.

    Raises InvalidSource.
    """
    return _reading(source, _Reader(module, is_package=False).read_all_needs)


def read_statements(source: bytes) -> tuple[str, list[ast.stmt]]:
    """Return a file's text and statements, less its functions' bodies. Raises InvalidSource."""
    return _reading(source, lambda text: (text, parse_without_functions(text).body))


def names_set_from_within(text: str) -> set[str]:
    """Return the names that a file sets by `global`, by `nonlocal` or within an expression."""
    lists = _GLOBAL_STATEMENT.findall(text.replace("nonlocal ", "global "))
    lists += _NAMED_EXPRESSION.findall(text) if ":=" in text else ()
    return {name for names in lists for name in _NAME.findall(names)}


def _reading(source: bytes | str, read: Callable[[str], T]) -> T:
    """Give a source's text to a reader, and raise InvalidSource if it cannot be parsed."""
    try:
        return read(decode_source(source) if isinstance(source, bytes) else source)
    except SyntaxError as error:
        place = f"line {error.lineno}: " if error.lineno else ""
        raise InvalidSource(f"{place}{error.msg}") from error
    except (ValueError, LookupError) as error:
        raise InvalidSource(str(error)) from error
    except (RecursionError, MemoryError) as error:
        raise InvalidSource("it is nested too deeply") from error


class _Reader:
    """Follows a module's top-level statements in order."""

    def __init__(self, module: str, is_package: bool) -> None:
        self._module = module
        self._package = module if is_package else module.rpartition(".")[0]
        self._needs: list[Need] = []
        self._names: set[str] = set()
        self._uncertain: set[str] = set()
        self._typing_names: set[str] = set()
        self._stars: list[Star] = []
        self._listed: set[str] | None = None
        self._lists_more = False
        self._origins: dict[str, str] = {}
        """The dotted name that each imported name stands for."""
        self._aliases: dict[str, tuple[str, str]] = {}
        """The module and the name behind each name that certainly still holds its import."""
        self._tables: set[str] = set()
        self._simple_statements: list[ast.stmt] = []
        self._lazy_call: ast.Call | None = None
        self._reads_whole_definitions = False
        self._served: set[str] | None = None
        """The names that the module's `__getattr__` answers, where it spells them all out."""
        self._dynamics = python_dynamics.Dynamics(module, self._package, self._origins)

    def read(self, text: str) -> ModuleSource:
        """Parse the module's text, and return what it defines and needs."""
        signs = python_dynamics.signs(text)
        tree, outline = parse_outline(text, keep=signs)
        self._visit(tree.body, always_runs=True)
        dynamics = self._dynamics
        if any(sign in outline for sign in (*signs, *python_dynamics.SIGNS_AT_TOP)):
            dynamics.scan(tree)
        self._uncertain |= names_set_from_within(text)

        is_lazy = self._read_lazy_table()
        is_replaced = dynamics.replaces_itself and not is_lazy
        has_getattr = "__getattr__" in self._names and not is_lazy and self._served is None
        uncertain = self._uncertain.union(self._typing_names, self._served or ())
        return ModuleSource(
            needs=tuple(need for need in self._needs if not self._provides(need)),
            names=frozenset(self._names),
            uncertain=frozenset(uncertain.union(self._listed or ()) - self._names),
            stars=tuple(self._stars),
            listed=None if self._listed is None else frozenset(self._listed),
            lists_more=self._lists_more,
            is_lazy=is_lazy,
            open_names=dynamics.open_names or is_replaced or has_getattr,
            open_submodules=dynamics.open_submodules or is_replaced,
            made_names=frozenset(dynamics.made_names),
            made_modules=frozenset(dynamics.made_modules()),
        )

    def read_needs(self, text: str) -> tuple[Need, ...]:
        """Parse the module's text without any function's body, and return what it needs."""
        tree, _ = parse_outline(text)
        self._visit(tree.body, always_runs=True)
        return tuple(need for need in self._needs if not self._provides(need))

    def read_all_needs(self, text: str) -> tuple[Need, ...]:
        """Parse the module's text with its classes' bodies, and return what it needs."""
        self._reads_whole_definitions = True
        self._visit(parse_without_functions(text).body, always_runs=True)
        return tuple(need for need in self._needs if not self._provides(need))

    def _provides(self, need: Need) -> bool:
        """Return whether the module itself sets the name that it needs of another."""
        path = f"{need.module}.{need.name}."
        return any(path.startswith(f"{made}.") for made in self._dynamics.made_names)

    def _read_lazy_table(self) -> bool:
        """Add the names that a lazy module serves. Returns whether it is one, and tells them."""
        if self._lazy_call is None:
            return False
        served = set(self._typing_names)
        stars = [Star(star.module, is_certain=True) for star in self._stars]
        for statement in self._simple_statements:
            if any(getattr(node, "id", None) in self._tables for node in ast.walk(statement)):
                served.update(filter(str.isidentifier, strings_in(statement)))
                stars += [Star(each, is_certain=False) for each in self._given_to_dir(statement)]
        if not served and not self._stars:
            return False
        if self._dynamics.replaces_itself:
            self._uncertain |= self._names
            self._names = self._names & strings_in(self._lazy_call)
        self._names |= served
        self._stars = stars
        return True

    def _given_to_dir(self, statement: ast.stmt) -> list[str]:
        """Return the imported modules whose names a statement lists with `dir(module)`."""
        calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
        listed = [call.args[0] for call in calls if dotted_name(call.func) == "dir" and call.args]
        return [self._origins[name] for name in map(dotted_name, listed) if name in self._origins]

    def _visit(self, statements: Iterable[ast.AST], always_runs: bool) -> None:
        """Follow a block's statements. Only a block that `always_runs` adds to the needs."""
        for node in statements:
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                self._import(node, always_runs)
            elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
                self._definition(node, always_runs)
            elif isinstance(node, (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr)):
                self._simple_statement(node, always_runs)
            elif isinstance(node, ast.Delete):
                deleted = set(map(dotted_name, node.targets)) & self._names
                self._names -= deleted
                self._uncertain |= deleted
            elif isinstance(node, ast.If) and dotted_name(node.test).endswith("TYPE_CHECKING"):
                self._typing_block(node.body)
                self._visit(node.orelse, always_runs=False)
            elif isinstance(node, ast.Try) and always_runs:
                self._try(node)
            else:
                self._other_statement(node)

    def _try(self, node: ast.Try) -> None:
        """Follow a `try` that always runs. If every handler raises, it excuses nothing."""
        excuses = not all(isinstance(each.body[-1], ast.Raise) for each in node.handlers)
        self._visit(node.body, always_runs=not excuses)
        self._visit(node.handlers, always_runs=False)
        self._visit(node.orelse, always_runs=not excuses)
        self._visit(node.finalbody, always_runs=True)

    def _typing_block(self, statements: list[ast.stmt]) -> None:
        """Follow the body of `if TYPE_CHECKING`, and keep its names apart from the real ones."""
        names, stars = self._names, self._stars
        self._names, self._stars = set(), []
        self._visit(statements, always_runs=False)
        self._typing_names |= self._names
        self._names = names
        self._stars = stars + [Star(star.module, is_certain=False) for star in self._stars]

    def _other_statement(self, node: ast.AST) -> None:
        """Bind what `for`, `with` and `type` bind, and enter the blocks of a compound statement."""
        targets = [getattr(node, "target", None), getattr(node, "name", None)]
        targets += [item.optional_vars for item in getattr(node, "items", ())]
        for target in targets:
            if isinstance(target, ast.AST):
                self._bind_target(target)
        for block in _BLOCKS:
            self._visit(getattr(node, block, ()), always_runs=False)

    def _import(self, node: ast.Import | ast.ImportFrom, always_runs: bool) -> None:
        """Record the names that an import binds and, if it always runs, what it needs."""
        for alias in node.names:
            name = None
            if isinstance(node, ast.Import):
                module = alias.name
                origin = module if alias.asname else module.partition(".")[0]
                self._bind_import(alias.asname or origin, origin, "", always_runs)
            elif alias.name == "*":
                module = absolute_module(node, self._package)
                self._stars.append(Star(module, is_certain=True))
                self._aliases.clear()
            else:
                module, name = absolute_module(node, self._package), alias.name
                self._bind_import(alias.asname or name, module, name, always_runs)
            if always_runs:
                self._needs.append(Need(module, name, node.lineno))

    def _bind_import(self, local: str, module: str, name: str, always_runs: bool) -> None:
        """Record that `local` stands for a module, or for a name in it."""
        origin = self._origins[local] = f"{module}.{name}" if name else module
        if origin != f"{self._module}.{local}":
            self._bind(local)
        if always_runs:
            self._aliases[local] = (module, name)

    def _bind(self, name: str) -> None:
        """Record that the module has this name, and that it no longer holds an earlier import."""
        self._names.add(name)
        self._aliases.pop(name, None)
        if name == "__getattr__":
            self._served = None

    def _bind_target(self, target: ast.AST) -> None:
        """Bind each name in an assignment's target, or note that it patches another module."""
        if isinstance(target, ast.Name):
            self._bind(target.id)
        elif isinstance(target, (ast.Tuple, ast.List)):
            for element in target.elts:
                self._bind_target(element)
        elif isinstance(target, ast.Starred):
            self._bind_target(target.value)
        else:
            self._dynamics.note_patch(target)

    def _definition(
        self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, always_runs: bool
    ) -> None:
        """Bind a function or class, and note what its decorators, bases and defaults need."""
        if always_runs and self._reads_whole_definitions:
            has_lazy_annotations = self._origins.get("annotations") == "__future__.annotations"
            self._needs += self._attributes(evaluated_by(node, not has_lazy_annotations))
        elif always_runs:
            evaluated = node.bases if isinstance(node, ast.ClassDef) else node.args.defaults
            self._needs += self._attributes([*node.decorator_list, *evaluated])
        self._bind(node.name)
        if always_runs and node.name == "__getattr__" and isinstance(node, ast.FunctionDef):
            self._served = names_served_by(node, self._module)

    def _simple_statement(
        self, node: ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Expr, always_runs: bool
    ) -> None:
        """Follow an assignment or an expression: its names, `__all__` and any lazy table."""
        value = node.value
        targets: list[ast.expr] = []
        if not isinstance(node, ast.Expr):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        if value is None:
            self._uncertain.update(each.id for each in targets if isinstance(each, ast.Name))
            return
        self._simple_statements.append(node)
        if always_runs and self._aliases:
            self._needs += self._attributes([value])
        if isinstance(value, ast.Call) and not targets:
            self._bare_call(value)
        for target in targets:
            self._bind_target(target)
            if dotted_name(target) == "__all__":
                self._list(value)
            elif isinstance(target, ast.Name) and isinstance(value, ast.Dict):
                self._tables.add(target.id)
            elif isinstance(value, ast.Call) and self._makes_lazy(target, value):
                self._lazy_call = value

    def _makes_lazy(self, target: ast.AST, call: ast.Call) -> bool:
        """Return whether an assignment has one of the two usual forms of a lazy module.

        They are `sys.modules[__name__] = LazyModule(...)` and
        `__getattr__, __dir__, __all__ = attach(__name__, table)`.
        """
        if isinstance(target, ast.Subscript):
            is_own_entry = dotted_name(key_of(target)) == "__name__"
            return is_own_entry and dotted_name(call.func).endswith("LazyModule")
        if isinstance(target, ast.Tuple) and "__getattr__" in map(dotted_name, target.elts):
            arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
            return not self._tables.isdisjoint(map(dotted_name, arguments))
        return False

    def _bare_call(self, call: ast.Call) -> None:
        """Follow a call that stands alone, which may patch a module or add to `__all__`."""
        self._dynamics.note_patch(call)
        if dotted_name(call.func).startswith("__all__.") and call.args:
            self._list(call.args[0])
        elif "__name__" in map(dotted_name, call.args):
            self._dynamics.open_names = True  # As in `register_old_names(__name__, ...)`.

    def _list(self, value: ast.AST) -> None:
        """Add a list, a tuple or one name to `__all__`."""
        elements = value.elts if isinstance(value, (ast.List, ast.Tuple)) else [value]
        names = [string_of(element) for element in elements]
        self._lists_more |= None in names
        self._listed = (self._listed or set()).union(filter(None, names))

    def _attributes(self, expressions: Iterable[ast.AST]) -> Iterator[Need]:
        """Yield each `imported.attribute` that evaluating the expressions certainly reaches."""
        pending = list(expressions)
        while pending:
            node = pending.pop()
            if isinstance(node, ast.Attribute) and dotted_name(node):
                first, _, rest = dotted_name(node).partition(".")
                if first in self._aliases:
                    module, name = self._aliases[first]
                    path = f"{name}.{rest}" if name else rest
                    yield Need(module, path, node.lineno, is_attribute=True)
            elif isinstance(node, _HAS_OPERANDS):
                pending.extend(ast.iter_child_nodes(node))
