"""Go through the statements of a module, a class's body or a function."""

from __future__ import annotations

import ast
from typing import Any, Callable, Iterable, Sequence

from envdoctor.knowledge.names import PYTHON
from envdoctor.parse.python_nodes import absolute_module, dotted_name, string_of
from envdoctor.probes.python.imports.providers import Lack
from envdoctor.probes.python.imports.replay import library
from envdoctor.probes.python.imports.replay.expressions import MOST_ROUNDS, Evaluator
from envdoctor.probes.python.imports.replay.values import (
    UNKNOWN,
    Class,
    Failure,
    Function,
    Instance,
    LostTrack,
    Reference,
    Scope,
)

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_ONLY_REPORT = ("logger.", "log.", "logging.info", "logging.debug", "warnings.warn")
_DEFERS_ANNOTATIONS, _WANTS_HASHABLE_DEFAULTS = (3, 14), (3, 11)


class Leave(Exception):
    """A `return`, `break` or `continue`."""

    def __init__(self, node: ast.stmt, value: Any = None) -> None:
        self.node, self.value = node, value


class Frame(Evaluator):
    """Replays statements in one scope. Any of its methods may raise Failure."""

    handling: Failure | None = None
    """The failure whose handler is under way."""
    is_a_call = False

    def run(self, block: Iterable[ast.stmt]) -> None:
        """Replay a block."""
        for node in block:
            self.importer.count_a_step()
            _BY_TYPE.get(type(node), Frame._pass_over_statement)(self, node)

    def pass_over(self, block: Sequence[ast.AST], is_a_loop: bool = False) -> None:
        """Make unknown all that a block would change, as it may or may not run.

        Raises LostTrack if it could leave the function, or a loop around it.
        """
        self.importer.guesses += 1
        leaving = (ast.Return,) if is_a_loop else (ast.Return, ast.Break, ast.Continue)
        waiting, may_leave = list(block), False
        while waiting:
            node = waiting.pop()
            may_leave |= isinstance(node, leaving)
            self._forget_what_is_set_by(node)
            self.forget_names_set_by_text(node)
            if isinstance(node, ast.Compare):  # A name that is only compared stays as it is.
                waiting += (n for n in ast.iter_child_nodes(node) if not isinstance(n, ast.Name))
            elif not isinstance(node, _DEFINITIONS):
                waiting += ast.iter_child_nodes(node)
        if may_leave:
            raise LostTrack

    def _forget_what_is_set_by(self, node: ast.AST) -> None:
        """Make unknown what one node binds or may change."""
        if isinstance(node, ast.Name):
            self.forget_contents(node)
            if not isinstance(node.ctx, ast.Load):
                self.scope.names[node.id] = UNKNOWN
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            self.note_patch(node.value, node.attr)
        elif isinstance(node, _DEFINITIONS):
            self.scope.names[node.name] = UNKNOWN
        elif type(node).__name__ in ("MatchAs", "MatchStar"):
            self.scope.names[getattr(node, "name", None) or "_"] = UNKNOWN
        elif isinstance(node, ast.alias):
            self.scope.names[node.asname or node.name.partition(".")[0]] = UNKNOWN
            if node.name == "*":
                self._take_star("")

    def _pass_over_statement(self, node: ast.stmt) -> None:
        """Pass over a statement of a kind that is not replayed."""
        if isinstance(node, ast.While):
            self._pass_over_loop(node)
        else:
            self.pass_over([node])

    def _pass_over_loop(self, node: ast.For | ast.While) -> None:
        """Pass over a loop. A `break` in its `else` leaves the loop around it."""
        self.pass_over([node], is_a_loop=True)
        self.pass_over(node.orelse)

    def _import(self, node: ast.Import) -> None:
        """Replay `import a.b as c`."""
        for alias in node.names:
            top = alias.name.partition(".")[0]
            self.scope.names[alias.asname or top] = UNKNOWN
            if self.importer.import_module(alias.name, self.module, node.lineno):
                bound = self.importer.module_named(alias.name) if alias.asname else Reference(top)
                self.scope.names[alias.asname or top] = bound

    def _import_from(self, node: ast.ImportFrom) -> None:
        """Replay `from a import b`."""
        module, place = absolute_module(node, self.module.package), (self.module, node.lineno)
        if module == "__future__":
            self.scope.source.defers_annotations |= any(a.name == "annotations" for a in node.names)
            return
        self.importer.guesses += module.startswith(".")  # It reaches above the top package.
        is_there = not module.startswith(".") and self.importer.import_module(module, *place)
        for alias in node.names:
            if alias.name == "*":
                self._take_star(module if is_there else "")
            else:
                value = (
                    self.importer.import_name(module, alias.name, *place) if is_there else UNKNOWN
                )
                self.scope.names[alias.asname or alias.name] = value

    def _take_star(self, module: str) -> None:
        """Note a star import, which may replace what is bound. An unknown module has no name."""
        self.scope.source.stars.append(module)
        for name, value in self.scope.names.items():
            if not (isinstance(value, Reference) or name.startswith("_")):
                self.scope.names[name] = UNKNOWN

    def _assign(self, node: ast.Assign) -> None:
        """Replay an assignment."""
        value = self.evaluate(node.value)
        if isinstance(node.value, ast.Name) and isinstance(value, (list, set, dict)):
            self.forget_contents(node.value)  # It may now be changed under either name.
            value = UNKNOWN
        elif len(node.targets) > 1 and isinstance(value, (list, set, dict)):
            value = UNKNOWN
        for target in node.targets:
            self.bind(target, value)

    def _annotated(self, node: ast.AnnAssign) -> None:
        """Replay an annotated assignment."""
        if node.value:
            self.bind(node.target, self.evaluate(node.value))
        if not self.is_a_call:
            self._evaluate_annotations([node.annotation])

    def _evaluate_annotations(self, annotations: Iterable[ast.expr | None]) -> None:
        """Evaluate annotations, where Python does so at once."""
        is_deferred = self.scope.source.defers_annotations or self.importer.is_only_looking
        if not is_deferred and self.importer.python < _DEFERS_ANNOTATIONS:
            for annotation in filter(None, annotations):
                self.evaluate(annotation)

    def _expression(self, node: ast.Expr) -> None:
        """Replay an expression that stands alone. One that only reports is taken to succeed."""
        function = dotted_name(getattr(node.value, "func", node))
        if function.lstrip("_").lower().startswith(_ONLY_REPORT):
            return
        if not self.importer.is_only_looking or self.is_a_call or self.importer.attempts:
            self.evaluate(node.value)
        elif isinstance(node.value, ast.Call):
            self.pass_over([node])

    def _function(self, node: ast.FunctionDef) -> None:
        """Replay the definition of a function."""
        decorators = self._decorators(node)
        spec = node.args
        in_order = [*getattr(spec, "posonlyargs", ()), *spec.args]
        pairs = [*zip(in_order[::-1], spec.defaults[::-1]), *zip(spec.kwonlyargs, spec.kw_defaults)]
        defaults = {each.arg: self.evaluate(default) for each, default in pairs if default}
        parameters = [*in_order, *spec.kwonlyargs]
        self._evaluate_annotations([*(each.annotation for each in parameters), node.returns])
        is_kept = all(each in library.KEEPS_A_FUNCTION for each in decorators)
        self.scope.names[node.name] = Function(node, self.scope, defaults) if is_kept else UNKNOWN

    def _decorators(self, node: ast.FunctionDef | ast.ClassDef) -> list[str]:
        """Evaluate a definition's decorators, and return the dotted names of those that count."""
        paths = []
        for each in node.decorator_list:
            if isinstance(each, ast.Call) and not self.importer.is_only_looking:
                self.evaluate(each)
            function = self.evaluate(each.func if isinstance(each, ast.Call) else each)
            if isinstance(each, ast.Call) or not _returns_its_argument(function):
                paths.append(function.path if isinstance(function, Reference) else "")
        return paths

    def _class(self, node: ast.ClassDef) -> None:
        """Replay the definition of a class, and its body."""
        decorators = self._decorators(node)
        bases = [self.evaluate(base) for base in node.bases]
        body = Frame(self.importer, Scope(self.scope.source, self.scope, is_a_class=True))
        body.run(node.body)
        is_plain = not (node.decorator_list or node.keywords or "__new__" in body.scope.names)
        is_plain &= not any(map(_may_change_its_subclasses, bases))
        made = self.scope.names[node.name] = Class(node.name, body.scope, bases, is_plain)
        if decorators == ["dataclasses.dataclass"]:
            has_options = bool(getattr(node.decorator_list[0], "keywords", None))
            made.is_unhashable = not has_options and "__hash__" not in body.scope.names
            self._check_fields(node, made)

    def _check_fields(self, node: ast.ClassDef, made: Class) -> None:
        """Raise Failure if a field of a dataclass has a default that this Python refuses."""
        if self.importer.python < _WANTS_HASHABLE_DEFAULTS:
            return
        for field in node.body:
            if isinstance(field, ast.AnnAssign) and "Var" not in ast.dump(field.annotation):
                name = dotted_name(field.target)
                default = made.scope.names.get(name)
                if isinstance(default, Instance) and default.of and default.of.is_unhashable:
                    error = f"mutable default for field {name} is not allowed"
                    python = self.importer.providers.python
                    lack = Lack("dataclasses", "dataclass", PYTHON, python, error=error)
                    raise Failure("ValueError", lack, self.module, field.lineno)

    def _if(self, node: ast.If) -> None:
        """Replay the branch that will run, if that is known."""
        if dotted_name(node.test).endswith("TYPE_CHECKING") or "TYPE_CHECKING" in map(
            dotted_name, getattr(node.test, "values", ())
        ):
            self.scope.source.typing_blocks.append(node.body)
        holds = self.truth(node.test)
        if holds is None:
            self.pass_over([*node.body, *node.orelse])
        else:
            self.run(node.body if holds else node.orelse)

    def _for(self, node: ast.For) -> None:
        """Replay a loop over known items."""
        items = self.value(node.iter)
        try:
            if not isinstance(items, (tuple, list)) or len(items) > MOST_ROUNDS:
                raise LostTrack
            for item in items:
                self.bind(node.target, item)
                try:
                    self.run(node.body)
                except Leave as leave:
                    if isinstance(leave.node, ast.Return):
                        raise
                    if isinstance(leave.node, ast.Break):
                        return
        except LostTrack:
            self._pass_over_loop(node)
        else:
            self.run(node.orelse)

    def _with(self, node: ast.With) -> None:
        """Replay a `with` that is known to let exceptions through."""
        managers = [getattr(each.context_expr, "func", each.context_expr) for each in node.items]
        if all(dotted_name(each).endswith("catch_warnings") for each in managers):
            self.run(node.body)
        else:
            self.pass_over([node])

    def _try(self, node: ast.Try) -> None:
        """Replay a `try`, whose `finally` runs on every way out."""
        try:
            self._try_and_handle(node)
        except (Failure, Leave):
            self.run(node.finalbody)
            raise
        self.run(node.finalbody)

    def _try_and_handle(self, node: ast.Try) -> None:
        """Replay all but the `finally`. Whatever is unknown in the body may have raised too."""
        guesses = self.importer.guesses
        excusing = [each for each in node.handlers if not isinstance(each.body[-1], ast.Raise)]
        try:
            with self.importer.attempt():
                self.run(node.body)
        except Failure as failure:
            is_sure = not excusing or guesses == self.importer.guesses
            self._handle(failure, node, is_sure)
        except Leave:
            if excusing and guesses != self.importer.guesses:
                raise LostTrack from None
            raise
        else:
            if excusing and guesses != self.importer.guesses:
                self.pass_over([*excusing, *node.orelse])
            else:
                self.run(node.orelse)

    def _handle(self, failure: Failure, node: ast.Try, is_sure: bool) -> None:
        """Replay the handler of a failure. `is_sure` if nothing else could have been raised."""
        takes = [self._takes(handler, failure) for handler in node.handlers]
        if not any(takes) and None not in takes and is_sure:
            raise failure
        if not is_sure:
            self.pass_over(node.body)
        if True not in takes or None in takes or not (is_sure or len(takes) == 1):
            self.pass_over(node.handlers)
            return
        handler, outer = node.handlers[takes.index(True)], self.handling
        if handler.name:
            self.scope.names[handler.name] = UNKNOWN
        self.handling = failure
        try:
            self._run_handler(handler, failure)
        finally:
            self.handling = outer

    def _run_handler(self, handler: ast.ExceptHandler, handled: Failure) -> None:
        """Replay a handler. If it falls back on a missing package, the first cause stays."""
        is_a_fallback = all(isinstance(each, (ast.Import, ast.ImportFrom)) for each in handler.body)
        if not (is_a_fallback and handled.lack and handled.lack.provider):
            self.run(handler.body)
            return
        try:
            with self.importer.attempt():
                self.run(handler.body)
        except Failure as failure:
            if failure.lack and failure.lack.provider is None:
                handled.kind = failure.kind
                raise handled from None
            raise

    def _takes(self, handler: ast.ExceptHandler, failure: Failure) -> bool | None:
        """Return whether a handler takes a failure; None if that is unknown."""
        if handler.type is None:
            return True
        classes = getattr(handler.type, "elts", [handler.type])
        names = [dotted_name(each).rpartition(".")[2] for each in classes]
        if any(library.catches(name, failure.kind or "Exception") for name in names):
            return True
        is_known = all(map(library.is_known_error, (failure.kind or "", *names)))
        return False if is_known else None

    def _raise(self, node: ast.Raise) -> None:
        """Replay a `raise`. In a handler, the cause stays that of the failure that is handled."""
        handled = self.handling
        kind = dotted_name(getattr(node.exc, "func", node.exc or node)).rpartition(".")[2]
        if handled and handled.lack:
            if node.exc:
                handled.kind = kind if isinstance(node.exc, ast.Call) else None
            raise handled
        arguments = getattr(node.exc, "args", None)
        self._refuse(kind or None, arguments[0] if arguments else None, node)

    def _assert(self, node: ast.Assert) -> None:
        """Replay an assertion."""
        holds = self.truth(node.test)
        if holds is None:
            self.importer.guesses += 1
        elif not holds:
            self._refuse("AssertionError", node.msg, node)

    def _refuse(self, kind: str | None, message: ast.expr | None, node: ast.stmt) -> None:
        """Raise the Failure for an exception that the code raises on purpose."""
        line = self.scope.source.text.split("\n")[node.lineno - 1]
        text = self.value(message) if message else line
        if message and not isinstance(text, str):
            text = " ... ".join(filter(None, map(string_of, ast.walk(message))))
        lack = self.importer.refusal(" ".join(text.split()), self.module)
        raise Failure(kind, lack, self.module, node.lineno)

    def _leave(self, node: ast.stmt) -> None:
        """Replay `return`, `break` or `continue`."""
        value = getattr(node, "value", None)
        raise Leave(node, self.evaluate(value) if value else None)

    def _nothing(self, node: ast.stmt) -> None:
        """Replay a statement that changes no value."""


def _may_change_its_subclasses(base: Any) -> bool:
    """Whether a base class is known to have a say in how its subclasses are made or called."""
    return isinstance(base, Class) and (
        not base.is_plain or "__init_subclass__" in base.scope.names
    )


def _returns_its_argument(decorator: Any) -> bool:
    """Whether a decorator only marks or registers what it is given."""
    if not isinstance(decorator, Function) or len(decorator.node.args.args) != 1:
        return False
    *before, last = decorator.body or [ast.Pass()]
    is_returned = (
        dotted_name(getattr(last, "value", None) or last) == decorator.node.args.args[0].arg
    )
    only_calls = all(isinstance(each, ast.Expr) for each in before)
    return isinstance(last, ast.Return) and is_returned and only_calls


_BY_TYPE: dict[type, Callable[[Frame, Any], None]] = {
    **dict.fromkeys((ast.Return, ast.Break, ast.Continue), Frame._leave),
    **dict.fromkeys((ast.Pass, ast.Global), Frame._nothing),
    ast.Import: Frame._import,
    ast.ImportFrom: Frame._import_from,
    ast.Assign: Frame._assign,
    ast.AnnAssign: Frame._annotated,
    ast.Expr: Frame._expression,
    ast.FunctionDef: Frame._function,
    ast.ClassDef: Frame._class,
    ast.If: Frame._if,
    ast.For: Frame._for,
    ast.With: Frame._with,
    ast.Try: Frame._try,
    ast.Raise: Frame._raise,
    ast.Assert: Frame._assert,
}
