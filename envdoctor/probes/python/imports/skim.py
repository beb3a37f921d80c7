"""Skim the top-level imports of installed packages for a sign that one will fail.

A skim takes a tenth of a replay's time, and proves nothing. It only tells what to replay.
"""

from __future__ import annotations

from collections import deque
from typing import Iterable, Iterator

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
        self.doubted: dict[Start, None] = {}
        """The starts that show a sign of failing, in the order in which they did."""
        self.unfinished: list[str] = []
        """The starts that still had files to read when the budget was spent."""

    def follow(self, starts: Iterable[Start], budget: Budget) -> None:
        """Read the files of their own packages that the starts lead to, the nearest first."""
        turns = [(each, deque(self._files_run_by([(each.module, None)]))) for each in starts]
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
        self.reached -= {module.name for _, queue in turns for module in queue}

    def judge(self, start: Start, imports: Iterable[Import]) -> None:
        """Doubt a start if one of the imports that it reaches seems to fail."""
        for wanted in imports:
            if wanted not in self._judged:
                is_doubtful = self._providers.may_lack(*wanted)
                self._judged[wanted] = self._providers.lack(*wanted) if is_doubtful else None
            lack = self._judged[wanted]
            if lack and start.minds(lack, self._providers.owner(start.module), self._providers):
                self.doubted[start] = None

    def judge_generated_code(self, start: Start, file: str) -> None:
        """Doubt a start if a `_pb2` file of its package is too old or too new for protobuf."""
        text, protobuf = read_optional(file), self._providers.distributions["protobuf"]
        is_too_new = numbers(python_imports.protobuf_version(text)) > numbers(protobuf.version)
        is_old = python_imports.has_old_descriptors(text)
        if is_too_new or (is_old and self._providers.lack_for_old_generated_code()):
            self.doubted[start] = None

    def _read(self, module: Module, start: Start) -> list[Module]:
        """Judge what one file takes from other packages, and return the files that it runs."""
        text, own = self._modules.text(module), top_of(module.name)
        imports = python_imports.skim(text[:_SKIMMED_CHARACTERS], module.package)
        imports += [(module.name, name) for name in self._modules.registered(module)]
        foreign = {name for name in {name for name, _ in imports} if top_of(name) != own}
        others = [each for each in imports if each[0] in foreign]
        self.judge(start, others)
        if ("numpy", None) in others:
            refused = python_imports.numpy_attributes(text) & self._providers.refused("numpy")
            self.judge(start, (("numpy", name) for name in refused))
        whole = {
            name for name, taken in others if not taken and self._providers.names.provider(name)
        }
        for module_and_name in python_imports.attributes_at_margin(text) if whole else ():
            if module_and_name[0] in whole and self._providers.lack_of_attribute(*module_and_name):
                self.doubted[start] = None
        return list(self._files_run_by([each for each in imports if each[0] not in foreign]))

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
