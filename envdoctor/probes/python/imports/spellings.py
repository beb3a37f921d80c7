"""Search all the files from which a module could have a name: sources, stubs and binaries.

NumPy, SciPy and torch take names from compiled code, so their sources alone rule none out.
"""

from __future__ import annotations

import os

from envdoctor.host.files import read_bytes
from envdoctor.model.patterns import Pattern
from envdoctor.parse import python_imports
from envdoctor.probes.python.imports.modules import Module, Modules, top_of

_MOST_MODULES = 120
_MOST_BYTES = 32 << 20
_ADDS_A_VARIABLE = Pattern(
    r"__all__(?:\.append\(|\.extend\(| *\+= *)\[?\w",
    matches=["        __all__.append(name)", "__all__ += [name]"],
    misses=["__all__.extend(['a', 'b'])"],
)
"""It also shows a function that adds to `__all__`, whose body the parser passes over."""


def is_spelled_for(module: Module, name: str, modules: Modules) -> bool:
    """Whether a module, or one that it takes all names from, may have a name by its files.

    Names that are made at run time are ruled out only at a package's top, and only by stubs.
    """
    waiting, has_stubs, makes_names = [module.name], False, False
    for each in waiting:
        found, stub = modules.find(each), _stub_of(each, module.site)
        is_foreign = top_of(each) != top_of(module.name)
        if is_foreign or len(waiting) > _MOST_MODULES or has_word(stub, name):
            return True
        has_stubs |= bool(stub)
        if found is None or not found.has_source:
            if _may_hold(found, name) if found else not stub:
                return True
            continue
        text, source = modules.text(found), modules.source(each)
        if source is None or found.file in modules.unread:
            return True
        lists_more = source.lists_more or _ADDS_A_VARIABLE.search(text)
        if found != module and source.listed is not None and not lists_more:
            # A decorator may add to `__all__` what the module itself defines.
            if name in source.listed or f"def {name}(" in text or f"class {name}" in text:
                return True
            continue
        if has_word(text, name):
            return True
        stars = python_imports.starred_modules(text, found.package)
        only_wraps = found != module and bool(stars) and "__getattr__" not in text
        makes_names |= source.is_lazy or (source.open_names and not only_wraps)
        waiting += [star for star in dict.fromkeys(stars) if star not in waiting]
    return makes_names and not (has_stubs and "." not in module.name)


def has_word(text: str, word: str) -> bool:
    """Whether a word stands in a text, and not only in longer names or as an attribute."""
    start = text.find(word)
    while start >= 0:
        end = start + len(word)
        before, after = text[max(start - 1, 0) : start], text[end : end + 1]
        if before != "." and not any(each.isalnum() or each == "_" for each in before + after):
            return True
        start = text.find(word, end)
    return False


def _stub_of(module: str, site: str) -> str:
    """Return the text of a module's `.pyi` file; empty if it has none."""
    stem = os.path.join(site, *module.split("."))
    content = read_bytes(f"{stem}.pyi") or read_bytes(os.path.join(stem, "__init__.pyi"))
    return content.decode("latin-1")


def _may_hold(compiled: Module, name: str) -> bool:
    """Whether a name stands in a compiled module, or not all of that could be read."""
    content = read_bytes(compiled.file or "", _MOST_BYTES)
    return len(content) in (0, _MOST_BYTES) or name.encode() in content
