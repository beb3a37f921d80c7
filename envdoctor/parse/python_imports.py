"""Skim a Python file for its imports, many times faster than `python_source` reads it.

A skim takes every import that begins at the margin, even one inside a string. So it only tells
where to look: whatever it leads to has to be confirmed by a real reading.
"""

from __future__ import annotations

from typing import Iterable, Iterator, Optional, Tuple

from envdoctor.model.patterns import Pattern

Import = Tuple[str, Optional[str]]
"""An absolute module, and the name that is taken from it, if any."""

_IMPORT = Pattern(
    r"\n(?:from +(\.*)([\w.]*) +import *(\([^)]*|[^\n#;\\]*(?:\\\r?\n[^\n#;\\]*)*)"
    r"|import +([^\n#;]*))",
    matches={
        "\nfrom ..a import (b,\n  c)": ("..", "a", "(b,\n  c", None),
        "\nimport a.b as c, d  # Why.": (None, None, None, "a.b as c, d  "),
    },
    misses=["\n    import a", "\nimported = 1"],
)
_COMMENT = Pattern(r"#[^\n]*", matches={"a,  # noqa\nb": "# noqa"})
_STAR_IMPORT = Pattern(
    r"from (\.*)([\w.]*) import \*", matches={"    from ..a.b import *": ("..", "a.b")}
)
_ATTRIBUTES = {
    "numpy": Pattern(r"np\.(\w+)", matches={"TYPES = (np.float_,)": "float_"}),
    "torch": Pattern(r"torch\.(\w+)", matches={"SIZES = {torch.uint16: 2}": "uint16"}),
}
HAVE_MANY_ATTRIBUTES = tuple(_ATTRIBUTES)
_ATTRIBUTE_AT_MARGIN = Pattern(
    r"\n(?![ \n])(?:class \w+\(|@|\w+ = )?([a-z]\w*)\.(\w+)",
    matches={"\ntorchaudio.set_audio_backend('sox')": ("torchaudio", "set_audio_backend")},
    misses=["\n    a.b()", "\nimport a.b"],
)
_TRY = Pattern(
    r"\ntry:((?:\n[ \t].*|\n(?=\n))+)\nexcept.*((?:\n[ \t].*|\n(?=\n))+)",
    matches={"\ntry:\n  import a\nexcept E:\n  raise\nb": ("\n  import a", "\n  raise")},
)
_PATH_EDIT = Pattern(
    r"(?m)^[^#\n]*sys\.path(?:\.(?:insert|append|extend)\(|(?:\[.*\])? *\+?=(?!=))",
    matches=["    sys.path.insert(0, here)", "sys.path[:0] = [here]", "sys.path += [here]"],
    misses=["# It is on sys.path.", "if here in sys.path:", "a = 1  # sys.path.append(here)"],
)
_LONGEST_NAME = 100
_NAME = Pattern(r"\w+", matches={"a_1.b": "a_1"}, tested_with="match")
_AT_MARGIN = Pattern(r"\n[\w@]", matches=["    pass\nA = 1"], misses=["\n) -> None:\n    pass"])
_NO_USE = Pattern(
    r"[\w.]$|[#`\"']|>>>|^\s*(?:from|import) ",
    matches=["my_", "a = 1  # See ", "    from "],
    misses=["    KIND: ", "class A("],
)
_NEW_ANNOTATIONS = {
    "GenericAlias": Pattern(
        r"[:>] (?:\w+\[)?(?:dict|list|set|tuple|type)\[", matches=["def f(a: list[int]):"]
    ),
    "UnionType": Pattern(r" \| (?:None|str|int|float)\b", matches=["def f() -> int | None:"]),
}
NEW_TYPES = tuple(_NEW_ANNOTATIONS)
_OLD_DESCRIPTORS = ("_descriptor.FieldDescriptor(", "_descriptor.EnumValueDescriptor(")
_FOLDER_IMPORT = Pattern(
    r"\n\w+ = \[\s*importlib\.import_module\(f['\"][\w.]+\.\{\w+\}['\"]\)\s+for \w+ in \w+\s*\]",
    matches=["\n_all = [importlib.import_module(f'a.data.{name}') for name in names]"],
    misses=["\n    _all = [importlib.import_module(f'a.{name}') for name in names]"],
)
_STAR_OF_OWN_FOLDER = "\nfrom . import *"
_FILE_ENDING = Pattern(
    r"\.endswith\(['\"](\w+\.py)['\"]\)",
    matches={"if v.endswith('_arch.py')]": "_arch.py"},
    misses=["if v.endswith('.py')]"],
)


def skim(text: str, package: str) -> list[Import]:
    """Return what a file seems to import at its top level. `package` is the one that holds it."""
    imports: list[Import] = []
    for dots, module, names, modules in _IMPORT.findall("\n" + text):
        if modules:
            imports += [(each, None) for each in _listed(modules)]
            continue
        if dots:
            module = _absolute(module, len(dots), package)
        if module:
            imports += [(module, None if name == "*" else name) for name in _listed(names)]
    return imports


def skim_attempts(text: str, package: str) -> Iterator[tuple[list[Import], list[Import]]]:
    """Yield the imports of each top-level `try` that does not do without, and their fallbacks.

    There are no fallbacks where the handler raises.
    """
    for body, handler in _TRY.findall("\n" + text):
        indent = body[: len(body) - len(body.lstrip())].rpartition("\n")[2]
        tried, instead = (skim(e.replace(f"\n{indent}", "\n"), package) for e in (body, handler))
        if instead or f"\n{indent}raise" in handler:
            yield tried, instead


def starred_modules(text: str, package: str) -> list[str]:
    """Return the modules from which a file may import every name, under a condition or not."""
    stars = _STAR_IMPORT.findall(text)
    return [_absolute(module, len(dots), package) if dots else module for dots, module in stars]


def attributes_used(module: str, names: set[str], text: str) -> set[str]:
    """Return those of some attributes of one of HAVE_MANY_ATTRIBUTES that a file's code uses.

    One that only a comment or a quoted text mentions does not count.
    """
    pattern = _ATTRIBUTES[module]
    if names.isdisjoint(pattern.findall(text)):
        return set()
    uses = (use for use in pattern.finditer(text) if use[1] in names)
    return {use[1] for use in uses if not _is_only_mentioned(text, use.start())}


def attributes_at_margin(text: str) -> list[tuple[str, str]]:
    """Return each `owner.name` that begins a top-level statement, value, decorator or base."""
    return _ATTRIBUTE_AT_MARGIN.findall(text)


def attributes_outside_functions(module: str, text: str) -> set[str]:
    """Return the attributes of a module that a file seems to use while it is imported."""
    used, end = set(), 0
    for before in text.split(f"{module}.")[:-1]:
        start, end = end + len(before), end + len(before) + len(module) + 1
        line = text[text.rfind("\n", 0, start) + 1 : start]
        name = _NAME.match(text[end : end + _LONGEST_NAME])
        if name and not _NO_USE.search(line) and not _is_in_a_function(text, start):
            used.add(name[0])
    return used


def seems_to_make(new_type: str, text: str) -> bool:
    """Whether a file seems to evaluate an annotation that makes one of NEW_TYPES."""
    is_deferred = "from __future__ import annotations" in text
    return not is_deferred and _NEW_ANNOTATIONS[new_type].search(text) is not None


def edits_the_path(text: str) -> bool:
    """Whether a file has a line that changes `sys.path`."""
    return "sys.path" in text and _PATH_EDIT.search(text) is not None


def may_have_any_name(text: str) -> bool:
    """Whether a module seems to serve names that it does not spell out."""
    if text.count("globals()") > text.count("return globals()[") + text.count("_globals()"):
        return True
    _, has_getattr, rest = text.partition("\ndef __getattr__")
    body = rest.partition("\n\n\n")[0]
    looks_up = "getattr(" in body or "[name]" in body.replace("globals()[name]", "")
    return bool(has_getattr) and (looks_up or "raise AttributeError" not in body)


def has_old_descriptors(text: str) -> bool:
    """Whether a `_pb2` file makes its descriptors itself, as old ones do."""
    return "AddSerializedFile" not in text and any(each in text for each in _OLD_DESCRIPTORS)


def protobuf_version(text: str) -> str:
    """Return the version of protobuf that a `_pb2` file was generated for; empty if unknown."""
    return text.partition("# Protobuf Python Version: ")[2].partition("\n")[0]


def imports_its_folder(text: str) -> bool:
    """Whether an `__init__.py` imports modules whose names it computes, as a registry does."""
    if _STAR_OF_OWN_FOLDER in text:
        return "listdir(" in text and "__all__.append(" in text
    return "import_module(" in text and _FOLDER_IMPORT.search(text) is not None


def registered_modules(text: str, files: Iterable[str]) -> list[str]:
    """Return the modules in a folder that such an `__init__.py` picks by their ending."""
    if _STAR_OF_OWN_FOLDER in text:  # A file that it names is one that it leaves out.
        stems = [file[: -len(".py")] for file in files if file.endswith(".py") and file[0] != "_"]
        return [stem for stem in stems if stem not in text]
    endings = tuple(_FILE_ENDING.findall(text))
    return [file[: -len(".py")] for file in files if file.endswith(endings)]


def _is_only_mentioned(text: str, position: int) -> bool:
    """Whether the line before a position opens a comment or a quotation, and does not close it."""
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return "#" in line or any(line.count(quote) % 2 for quote in "\"'`")


def _is_in_a_function(text: str, position: int) -> bool:
    """Whether a `def` comes before a position, with no statement at the margin between them."""
    last = text.rfind("def ", 0, position)
    return last >= 0 and not _AT_MARGIN.search(text[last : position + 1])


def _listed(items: str) -> list[str]:
    """Return the names in a list such as `(a as b, c`, without their aliases."""
    if "#" in items:
        items = _COMMENT.sub("", items)
    words = [item.split() for item in items.lstrip("(").replace("\\", "").split(",")]
    return [each[0] for each in words if each]


def _absolute(module: str, level: int, package: str) -> str:
    """Return the module that a relative import means; empty if it reaches above the top."""
    parts = package.split(".") if package else []
    if level > len(parts):
        return ""
    return ".".join(filter(None, [*parts[: len(parts) - level + 1], module]))
