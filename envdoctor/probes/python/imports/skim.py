"""Skim the top-level imports of installed packages for a sign that one will fail.

A skim takes a tenth of a replay's time, and proves nothing. It only tells what to replay.
"""

from __future__ import annotations

from collections import deque
from itertools import islice
from typing import Collection, Iterable, Iterator

from envdoctor.host.files import read_optional
from envdoctor.model.versions import numbers
from envdoctor.parse import python_imports
from envdoctor.parse.python_imports import Import
from envdoctor.probes.python.imports.modules import Module, top_of
from envdoctor.probes.python.imports.providers import Lack, Providers
from envdoctor.probes.python.imports.starts import Budget, Start

_SKIMMED_CHARACTERS = 1 << 14  # Imports stand at the head of a file.


class Skim:
    """One skim from many starts, which take turns so that no large package uses up the budget."""

    def __init__(self, providers: Providers) -> None:
        self._providers = providers
        self._modules = providers.modules
        self.reached: set[str] = set()
        self._judged: dict[Import, Lack | None] = {}
        self._used: dict[Import, None] = {}
        self._types_to_come = [t for t in python_imports.NEW_TYPES if providers.lack("types", t)]
        self.doubted: dict[Start, None] = {}
        """The starts that show a sign of failing, in the order in which they did."""
        self.unfinished: list[str] = []
        """The starts that still had files to read when the budget was spent."""

    def follow(self, starts: Iterable[Start], budget: Budget) -> None:
        """Read the files of their own packages that the starts lead to, the nearest first."""
        waiting = iter(starts)
        queues = ((each, deque(self._files_run_by([(each.module, None)]))) for each in waiting)
        turns = list(islice(((start, queue) for start, queue in queues if queue), budget.in_all))
        files_left = budget.in_all
        for _ in range(budget.for_each):
            turns = [(start, queue) for start, queue in turns if queue]
            if not (turns and files_left):
                break
            for start, queue in turns[:files_left]:
                files_left -= 1
                queue += self._read(queue.popleft(), start)
                if start in self.doubted:
                    queue.clear()
        self.unfinished += [start.module for start, queue in turns if queue]
        self.unfinished += [start.module for start in waiting if start.module not in self.reached]
        self.reached -= {module.name for _, queue in turns for module in queue}

    def modules_used(self, tops: Collection[str]) -> list[str]:
        """Return the modules of these packages that the files so far import from outside."""
        return list(
            dict.fromkeys(
                f"{module}.{name}" if name in self._modules.submodules(module) else module
                for module, name in self._used
                if top_of(module) in tops and self._modules.find(module)
            )
        )

    def judge(self, start: Start, imports: Iterable[Import]) -> None:
        """Doubt a start if one of the imports that it reaches seems to fail."""
        for wanted in imports:
            self._used[wanted] = None
            lack = self._lack(wanted)
            if lack and start.minds(lack, self._providers.owner(start.module), self._providers):
                self.doubted[start] = None

    def judge_generated_code(self, start: Start, file: str) -> None:
        """Doubt a start if a `_pb2` file of its package is too old or too new for protobuf."""
        text, protobuf = read_optional(file), self._providers.distributions["protobuf"]
        is_too_new = numbers(python_imports.protobuf_version(text)) > numbers(protobuf.version)
        is_old = python_imports.has_old_descriptors(text)
        if is_too_new or (is_old and self._providers.lack_for_old_generated_code()):
            self.doubted[start] = None

    def _lack(self, wanted: Import) -> Lack | None:
        """Return what an import seems not to find."""
        if wanted not in self._judged:
            is_doubtful = self._providers.may_lack(*wanted)
            self._judged[wanted] = self._providers.lack(*wanted) if is_doubtful else None
        return self._judged[wanted]

    def _lacks_any(self, imports: list[Import]) -> bool:
        """Whether one of these imports seems to fail."""
        return any(map(self._lack, imports))

    def _read(self, module: Module, start: Start) -> list[Module]:
        """Judge what one file takes from other packages, and return the files that it runs."""
        text, own = self._modules.text(module), top_of(module.name)
        head = text[:_SKIMMED_CHARACTERS]
        imports = python_imports.skim(head, module.package)
        for tried, instead in python_imports.skim_attempts(head, module.package):
            if not instead or all(map(self._lacks_any, (tried, instead))):
                imports += tried
        imports += [(module.name, name) for name in self._modules.registered(module)]
        foreign = {name for name in {name for name, _ in imports} if top_of(name) != own}
        others = [each for each in imports if each[0] in foreign]
        self.judge(start, others)
        for each in python_imports.HAVE_MANY_ATTRIBUTES:
            refused = self._providers.refused(each) if (each, None) in others else None
            used = python_imports.attributes_used(each, refused, text) if refused else ()
            self.judge(start, ((each, name) for name in used))
        if any(python_imports.seems_to_make(each, text) for each in self._types_to_come):
            self.doubted[start] = None
        whole = {name for name, taken in others if not taken and self._providers.is_installed(name)}
        if any(self._providers.lack_of_attribute(*each) for each in self._attributes(whole, text)):
            self.doubted[start] = None
        return list(self._files_run_by([each for each in imports if each[0] not in foreign]))

    def _attributes(self, modules: set[str], text: str) -> Iterator[tuple[str, str]]:
        """Yield the attributes of these modules that a file seems to use while it is imported.

        Files are full of those of torch or NumPy, so there only the margin is searched.
        """
        tracked = set(filter(self._providers.names.provider, modules))
        if tracked:
            yield from (e for e in python_imports.attributes_at_margin(text) if e[0] in tracked)
        for module in modules - tracked:
            for name in python_imports.attributes_outside_functions(module, text):
                yield module, name

    def _files_run_by(self, imports: list[Import]) -> Iterator[Module]:
        """Yield each source file that these imports run, and that none has led to yet."""
        submodules = {name: self._modules.submodules(name) for name in {m for m, _ in imports}}
        run = [
            f"{module}.{name}" if name in submodules[module] else module for module, name in imports
        ]
        for last in dict.fromkeys(run):
            parts = [] if last in self.reached else last.split(".")
            for end in range(len(parts)):
                each = ".".join(parts[: end + 1])
                found = None if each in self.reached else self._modules.find(each)
                self.reached.add(each)
                if found and found.has_source:
                    yield found
