"""Work out the value of an expression, and whether evaluating it fails."""

from __future__ import annotations

import ast
import builtins
import contextlib
import operator
from typing import TYPE_CHECKING, Any, Callable, Sequence

from packaging.version import Version

from envdoctor.parse.python_nodes import dotted_name, key_of, string_of
from envdoctor.probes.python.imports.providers import Lack
from envdoctor.probes.python.imports.replay import calls, generics, library
from envdoctor.probes.python.imports.replay.values import (
    ANY_NAME,
    UNKNOWN,
    Class,
    Failure,
    Function,
    Instance,
    Reference,
    Scope,
    is_plain,
)

if TYPE_CHECKING:
    from envdoctor.probes.python.imports.replay.importer import Importer

_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
_CONTAINERS = (tuple, list, set, dict)
_NAMESPACES = ("globals", "locals", "vars")
MOST_ROUNDS = 64
"""The longest loop that is replayed."""


class Evaluator:
    """Evaluates expressions in one scope. Any of its methods may raise Failure."""

    def __init__(self, importer: Importer, scope: Scope) -> None:
        self.importer, self.scope = importer, scope
        self.module = scope.source.module

    def evaluate(self, node: ast.AST) -> Any:
        """Return an expression's value, which may be a Reference that is yet to be looked up."""
        method = _BY_TYPE.get(type(node).__name__)
        value = method(self, node) if method else UNKNOWN
        if value is UNKNOWN:
            self.importer.guesses += 1
        return value

    def value(self, node: ast.AST) -> Any:
        """Return an expression's value, looked up as far as it can be."""
        return self.importer.resolve(self.evaluate(node))

    def truth(self, node: ast.AST) -> bool | None:
        """Return whether a condition holds; None if that is unknown."""
        return _truth_of(self.value(node))

    def bind(self, target: ast.AST, value: Any) -> None:
        """Assign a value to a name, to several, or to a part of something."""
        if isinstance(target, ast.Name):
            is_filled_later = isinstance(value, _CONTAINERS) and not value
            is_mutable = isinstance(value, (list, set, dict))
            may_change = is_mutable and self.scope.source.changes_contents_of(target.id)
            self.scope.names[target.id] = UNKNOWN if is_filled_later or may_change else value
        elif isinstance(target, (ast.Tuple, ast.List)):
            fits = isinstance(value, (tuple, list)) and len(value) == len(target.elts)
            for position, each in enumerate(target.elts):
                self.bind(each, value[position] if fits else UNKNOWN)
        elif isinstance(target, ast.Starred):
            self.bind(target.value, UNKNOWN)
        elif isinstance(target, ast.Attribute):
            self.note_patch(target.value, target.attr)
            owner = self.evaluate(target.value)
            if isinstance(owner, Reference):
                self.importer.patched.add(f"{owner.path}.{target.attr}")
            elif isinstance(owner, Class):
                owner.is_plain = False
        elif isinstance(target, ast.Subscript):
            self.forget_contents(target.value)
            self.forget_names_set_by_text(target)

    def forget_names_set_by_text(self, node: ast.AST) -> None:
        """Make unknown the names that a node may set without spelling them as targets."""
        if isinstance(node, ast.Call) and dotted_name(node.func) == "setattr" and node.args[1:]:
            self.note_patch(node.args[0], string_of(node.args[1]) or ANY_NAME)
        elif _is_a_call_of(node, "exec"):
            self._forget_the_modules_values()
        namespace = _written_mapping(node)
        if isinstance(namespace, ast.Attribute) and namespace.attr == "__dict__":
            self.note_patch(namespace.value, ANY_NAME)
        elif isinstance(namespace, ast.Call) and dotted_name(namespace.func) in _NAMESPACES:
            if namespace.args:
                self.note_patch(namespace.args[0], ANY_NAME)
            else:
                self._forget_the_modules_values()

    def note_patch(self, owner: ast.AST, name: str) -> None:
        """Note that the code may set an attribute of something imported, or of its own module."""
        if isinstance(owner, ast.Subscript) and dotted_name(key_of(owner)) == "__name__":
            self._forget_the_modules_values()
        first, *rest = dotted_name(owner).split(".")
        scope = self._scope_with(first)
        if scope and isinstance(scope.names[first], Reference):
            self.importer.patched.add(".".join([scope.names[first].path, *rest, name]))

    def refuse_arguments(self, scope: Scope, name: str, error: str, node: ast.expr) -> None:
        """Raise Failure for arguments that a name does not take, if it is another package's."""
        home, providers = scope.source.module.name, self.importer.providers
        owner = providers.owner(home)
        if owner and owner != providers.owner(self.module.name):
            lack = Lack(home, name, owner.name, owner.version, error=error)
            raise Failure("TypeError", lack, self.module, node.lineno)

    def _forget_the_modules_values(self) -> None:
        """Make unknown all that the module has bound, but for its imports."""
        scope = self.scope
        while scope.outer:
            scope = scope.outer
        for name, value in scope.names.items():
            if not (isinstance(value, Reference) or name.startswith("__")):
                scope.names[name] = UNKNOWN

    def forget_contents(self, node: ast.AST) -> None:
        """Make unknown the list, set or dictionary that a name stands for, as it may change."""
        if isinstance(node, ast.Name):
            scope = self._scope_with(node.id)
            if scope and isinstance(scope.names[node.id], (list, set, dict)):
                scope.names[node.id] = UNKNOWN

    def _scope_with(self, name: str) -> Scope | None:
        """Return the nearest scope that binds a name."""
        scope: Scope | None = self.scope
        while scope and name not in scope.names:
            scope = scope.outer
        return scope

    def _name(self, node: ast.Name) -> Any:
        """Look a name up in the scopes, then in the star imports, then among the built-ins."""
        source = self.scope.source
        if node.id in source.changing:
            return UNKNOWN
        scope = self._scope_with(node.id)
        if scope:
            return scope.names[node.id]
        built_in = Reference("builtins", node.id) if hasattr(builtins, node.id) else UNKNOWN
        return self.importer.starred(source, node.id) or built_in

    def _literal(self, node: ast.expr) -> Any:
        """Return a literal's value. Python 3.7 has a type of node for each kind."""
        return node.value if isinstance(node, ast.Constant) else ast.literal_eval(node)

    def _attribute(self, node: ast.Attribute) -> Any:
        """Evaluate `owner.name`."""
        return self._attribute_of(self.evaluate(node.value), node)

    def _attribute_of(self, owner: Any, node: ast.Attribute) -> Any:
        """Return an attribute of a value."""
        if isinstance(owner, Reference):
            return self.importer.attribute(owner, node.attr, self.module, node.lineno)
        if isinstance(owner, Instance):
            return owner.attributes.get(node.attr, UNKNOWN)
        return library.attribute_of(owner, node.attr)

    def _items(self, nodes: Sequence[ast.AST]) -> list[Any] | None:
        """Return the values of a display or of a call's arguments; None if their count is open."""
        values, is_counted = [], True
        for node in nodes:
            if not isinstance(node, ast.Starred):
                values.append(self.evaluate(node))
                continue
            unpacked = self.evaluate(node.value)
            if isinstance(unpacked, (tuple, list)) and len(unpacked) <= MOST_ROUNDS:
                values += unpacked
            else:
                is_counted = False
        return values if is_counted else None

    def _sequence(self, node: ast.Tuple | ast.List | ast.Set) -> Any:
        """Evaluate the display of a tuple, a list or a set."""
        items = self._items(node.elts)
        if items is None:
            return UNKNOWN
        items = self._as_parts(items, node.elts)
        if isinstance(node, ast.Set):
            return library.computed(set, items)
        return items if isinstance(node, ast.List) else tuple(items)

    def _dictionary(self, node: ast.Dict) -> Any:
        """Evaluate the display of a dictionary."""
        keys = [self.evaluate(key) if key else UNKNOWN for key in node.keys]
        values = self._as_parts([self.evaluate(value) for value in node.values], node.values)
        return dict(zip(keys, values)) if is_plain(keys) else UNKNOWN

    def _as_parts(self, values: list[Any], nodes: Sequence[ast.AST]) -> list[Any]:
        """Return a container's values. One that could change under another name is unknown."""
        for node in nodes:
            self.forget_contents(node)
        return [UNKNOWN if isinstance(each, (list, set, dict)) else each for each in values]

    def _comprehension(self, node: ast.ListComp | ast.GeneratorExp) -> Any:
        """Evaluate a comprehension with one loop over known items."""
        loop, *others = node.generators
        items = self.value(loop.iter)
        if others or not isinstance(items, (tuple, list)) or len(items) > MOST_ROUNDS:
            return UNKNOWN
        inner = Evaluator(self.importer, Scope(self.scope.source, self.scope))
        results = []
        for item in items:
            self.importer.count_a_step()
            inner.bind(loop.target, item)
            for test in loop.ifs:
                holds = inner.truth(test)
                if holds is None:
                    return UNKNOWN
                if not holds:
                    break
            else:
                results.append(inner.value(node.elt))
        return results

    def _generator(self, node: ast.GeneratorExp) -> Any:
        """Evaluate a generator as a list. What fails in it may never be reached."""
        with self.importer.attempt(), contextlib.suppress(Failure):
            return self._comprehension(node)
        return UNKNOWN

    def _text(self, node: ast.JoinedStr) -> Any:
        """Evaluate an f-string."""
        parts = [self.value(each) for each in node.values]
        return library.computed("".join, parts)

    def _field(self, node: ast.FormattedValue) -> Any:
        """Evaluate a field of an f-string."""
        value = self.value(node.value)
        is_formatted = node.format_spec or node.conversion != -1
        return UNKNOWN if is_formatted else library.computed(str, value)

    def _subscript(self, node: ast.Subscript) -> Any:
        """Evaluate `container[key]`."""
        container, key = self.evaluate(node.value), key_of(node)
        if isinstance(key, ast.Slice):
            ends = [self.value(end) if end else None for end in (key.lower, key.upper, key.step)]
            container = self.importer.resolve(container)
            return library.computed(lambda whole, *each: whole[slice(*each)], container, *ends)
        index, container = self.evaluate(key), self.importer.resolve(container)
        if getattr(container, "path", "") in library.GENERIC_CLASSES:
            self._need_of_python("GenericAlias", f"{container.name}[...]", node)
        if isinstance(container, (Class, Reference)):
            self.importer.guesses += 1
            return generics.subscripted(self, node, container, index)
        if isinstance(container, dict) and isinstance(index, str):
            return container.get(index, UNKNOWN)
        return library.computed(operator.getitem, container, index)

    def _operation(self, node: ast.BinOp) -> Any:
        """Evaluate both operands, and their sum."""
        left, right = self.evaluate(node.left), self.evaluate(node.right)
        if isinstance(node.op, ast.BitOr) and _is_a_union(left, right):
            self._need_of_python("UnionType", "a union of types with |", node)
        if not isinstance(node.op, ast.Add):
            return UNKNOWN
        return library.computed(operator.add, *map(self.importer.resolve, (left, right)))

    def _need_of_python(self, made: str, form: str, node: ast.expr) -> None:
        """Raise Failure if this Python is too old for a form that makes one of `types`."""
        providers = self.importer.providers
        lack = providers.lack("types", made)
        if lack:
            error = f"{form} needs Python {providers.names.addition(f'types.{made}')}"
            raise Failure("TypeError", lack._replace(error=error), self.module, node.lineno)

    def _negation(self, node: ast.UnaryOp) -> Any:
        """Evaluate `not a` or `-a`."""
        if isinstance(node.op, ast.Not):
            holds = self.truth(node.operand)
            return UNKNOWN if holds is None else not holds
        operand = self.evaluate(node.operand)
        return library.computed(operator.neg, operand) if isinstance(node.op, ast.USub) else UNKNOWN

    def _junction(self, node: ast.BoolOp) -> Any:
        """Evaluate `and` or `or`, as far as each operand is known."""
        for operand in node.values[:-1]:
            value = self.value(operand)
            holds = _truth_of(value)
            if holds is None:
                return UNKNOWN
            if holds == isinstance(node.op, ast.Or):
                return value
        return self.evaluate(node.values[-1])

    def _choice(self, node: ast.IfExp) -> Any:
        """Evaluate `a if condition else b`."""
        holds = self.truth(node.test)
        if holds is None:
            return UNKNOWN
        return self.evaluate(node.body if holds else node.orelse)

    def _comparison(self, node: ast.Compare) -> Any:
        """Evaluate a comparison, or a chain of them."""
        left = self.value(node.left)
        for sign, operand in zip(node.ops, node.comparators):
            right = self.value(operand)
            result = _compared(left, sign, right)
            if result is not True:
                return result
            left = right
        return True

    def _named(self, node: Any) -> Any:
        """Evaluate `name := value`. The name stays unknown."""
        return self.evaluate(node.value)

    def _call(self, node: ast.Call) -> Any:
        """Evaluate a call."""
        callee, owner = node.func, UNKNOWN
        self.forget_names_set_by_text(node)
        if isinstance(callee, ast.Attribute):
            owner = self.evaluate(callee.value)
            if isinstance(owner, Reference) and not self.importer.is_module(owner):
                owner = self.importer.resolve(owner)
            function = self._attribute_of(owner, callee)
        else:
            function = self.evaluate(callee)
        positional = self._items(node.args)
        named = self._named_arguments(node.keywords)
        if isinstance(callee, ast.Attribute) and isinstance(owner, (str, *_CONTAINERS)):
            return self._method(callee, owner, None if named else positional)
        result = calls.call(self, node, function, positional, named)
        if getattr(function, "path", "") not in library.PURE:
            for argument in (*node.args, *(each.value for each in node.keywords)):
                self.forget_contents(argument)
        return result

    def _named_arguments(self, keywords: Sequence[ast.keyword]) -> calls.Named:
        """Return the values of a call's named arguments, with those of a known `**dictionary`."""
        named: calls.Named = {}
        for each in keywords:
            value = self.evaluate(each.value)
            is_spelled = isinstance(value, dict) and all(isinstance(key, str) for key in value)
            named.update(value if each.arg is None and is_spelled else {each.arg: value})
        return named

    def _method(self, callee: ast.Attribute, owner: Any, arguments: list[Any] | None) -> Any:
        """Evaluate the call of a method of a text or a container."""
        result = UNKNOWN
        if arguments is not None:
            arguments = [self.importer.resolve(each) for each in arguments]
            result = library.method_result(owner, callee.attr, arguments)
        if result is UNKNOWN:
            self.forget_contents(callee.value)
        return result


def _is_a_union(left: Any, right: Any) -> bool:
    """Whether both operands are built-in classes or None. Other classes may define `|`."""
    paths = [getattr(each, "path", "") for each in (left, right) if each is not None]
    return bool(paths) and all(path in library.BUILT_IN_CLASSES for path in paths)


def _is_a_call_of(node: ast.AST, function: str) -> bool:
    """Whether a node calls the function of this name."""
    return isinstance(node, ast.Call) and dotted_name(node.func) == function


def _written_mapping(node: ast.AST) -> ast.AST | None:
    """Return the `mapping` of `mapping[key] = value` or of `mapping.update()`."""
    if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
        return node.value
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return node.func.value if node.func.attr == "update" else None
    return None


def _truth_of(value: Any) -> bool | None:
    """Return whether a value counts as true; None if that is unknown."""
    if _is_an_object(value):
        return True
    return bool(value) if is_plain(value) else None


def _is_an_object(value: Any) -> bool:
    """Whether a value is certainly a module, a function, a class or a module's spec."""
    if isinstance(value, Reference):
        return value.name is None
    return isinstance(value, (Function, Class)) or (isinstance(value, Instance) and not value.of)


def _compared(left: Any, sign: ast.cmpop, right: Any) -> Any:
    """Return the result of one comparison."""
    if isinstance(sign, (ast.Is, ast.IsNot)):
        is_known = _is_an_object(left) or is_plain(left)
        if is_known and (right is None or isinstance(right, bool)):
            return (left is right) == isinstance(sign, ast.Is)
        return UNKNOWN
    if isinstance(sign, (ast.In, ast.NotIn)) and isinstance(right, dict):
        right = tuple(right)
    elif isinstance(left, str) and isinstance(sign, (ast.Lt, ast.LtE, ast.Gt, ast.GtE)):
        # torch's version is a text that compares as a version, so both readings have to agree.
        versions = (library.computed(Version, each) for each in (left, right))
        as_versions = library.computed(_COMPARISONS[type(sign)], *versions)
        as_texts = library.computed(_COMPARISONS[type(sign)], left, right)
        return as_texts if as_texts is as_versions else UNKNOWN
    return library.computed(_COMPARISONS[type(sign)], left, right)


_BY_TYPE: dict[str, Callable[[Evaluator, Any], Any]] = {
    **dict.fromkeys(("Constant", "Str", "Num", "NameConstant"), Evaluator._literal),
    **dict.fromkeys(("Tuple", "List", "Set"), Evaluator._sequence),
    "ListComp": Evaluator._comprehension,
    "GeneratorExp": Evaluator._generator,
    "Name": Evaluator._name,
    "Attribute": Evaluator._attribute,
    "Dict": Evaluator._dictionary,
    "JoinedStr": Evaluator._text,
    "FormattedValue": Evaluator._field,
    "Subscript": Evaluator._subscript,
    "BinOp": Evaluator._operation,
    "UnaryOp": Evaluator._negation,
    "BoolOp": Evaluator._junction,
    "IfExp": Evaluator._choice,
    "Compare": Evaluator._comparison,
    "NamedExpr": Evaluator._named,
    "Call": Evaluator._call,
}
