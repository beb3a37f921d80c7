"""Replace or build extensions, for the torch that the plan leaves."""

from __future__ import annotations

from functools import partial
from typing import Callable, Sequence

from envdoctor.findings import libraries
from envdoctor.findings.base import Blame
from envdoctor.findings.catalogue import blame_of
from envdoctor.installers import conda, pip, shell
from envdoctor.installers.environment import spell
from envdoctor.installers.install import Action, Install
from envdoctor.knowledge.extensions import ExtensionRow, Wheel
from envdoctor.knowledge.matrix import Matrix
from envdoctor.model.binaries import Source, SourceKind
from envdoctor.model.diagnosis import Alternative, Finding, Step
from envdoctor.model.fact import Unavailable
from envdoctor.model.snapshot import Request, Snapshot
from envdoctor.model.versions import public
from envdoctor.model.wants import Want
from envdoctor.plan import source_edits, sources, wheels
from envdoctor.plan.change import adding_companions
from envdoctor.plan.installs import actions_for
from envdoctor.plan.recipe import NoRecipe, recipe_for
from envdoctor.plan.tools import left_to_the_user
from envdoctor.queries import building

# pip would otherwise take the wheel that it cached from the last build, or the installed package.
_FRESH_BUILD = Install("", (), no_build_isolation=True, no_cache=True)
_REBUILD = _FRESH_BUILD._replace(reinstall=True, no_deps=True)


def is_mended_by_rebuilding(finding: Finding) -> bool:
    """Whether a finding goes once its extension is built here, for this torch and libstdc++."""
    is_about_extension = blame_of(finding) == Blame.EXTENSION
    return is_about_extension or libraries.LIBSTDCXX_TOO_OLD.matches(finding)


class Rebuilds:
    """Collects the actions that give extensions a build for one torch, and what to say of them."""

    def __init__(self, snapshot: Snapshot, findings: Sequence[Finding], matrix: Matrix) -> None:
        self._snapshot, self._findings, self._matrix = snapshot, findings, matrix
        self.actions: list[Action] = []
        self.changes: list[str] = []
        self.replaced: list[str] = []
        """The installed extensions that get another version."""
        self.notes: list[str] = []
        self.alternatives: list[Alternative] = []
        self._planned: set[str] = set()

    def plan_all(self, wants: Sequence[Want], request: Request | None) -> None:
        """Plan the wanted extensions, then the broken ones, then the one that --build names."""
        table = self._matrix.extensions
        asked_for = {table[want.name].name for want in wants}
        if request:
            asked_for.add(table[request.name].name)
        for want in wants:
            self._record(table[want.name].name, partial(self._wanted_actions, want))
        broken = {f.package for f in self._findings if is_mended_by_rebuilding(f)}
        for extension in self._snapshot.extensions.get() or ():
            if extension.name in broken - asked_for:
                self._record(extension.name, partial(self._rebuild_actions, extension.name))
        if request:
            self._record(request.name, partial(self._rebuild_actions, request.name, request.source))

    def clears(self, finding: Finding) -> bool:
        """Whether the planned actions clear a finding."""
        if is_mended_by_rebuilding(finding):
            return finding.package in self._planned
        request = self._snapshot.build
        is_about_settings = blame_of(finding) == Blame.BUILD and finding.package is None
        return is_about_settings and request is not None and request.name in self._planned

    def can_install(self, want: Want, only_prebuilt: bool) -> bool:
        """Whether there is a way to install a wanted extension."""
        try:
            return bool(self._wanted_actions(want, only_prebuilt))
        except (NoRecipe, Unavailable):
            return False

    def _record(self, name: str, make_actions: Callable[[], list[Action]]) -> None:
        """Add an extension's actions to the plan, or a note that says why it has none."""
        try:
            actions = make_actions()
        except NoRecipe as reason:
            self.notes.append(str(reason))
        except Unavailable as unavailable:
            self.notes.append(f"No command for {name} can be chosen: {unavailable}.")
        else:
            actions = [*self._companion_installs(name), *actions]
            self.actions += [action for action in actions if action not in self.actions]
            self._planned.update((name, self._matrix.extensions[name].name))

    def _companion_installs(self, name: str) -> list[Action]:
        """Return the installs of the companions that an extension needs and does not declare."""
        snapshot, matrix = self._snapshot, self._matrix
        lacking = [
            each for each in matrix.extensions[name].companions if not snapshot.package(each)
        ]
        if not lacking or snapshot.told:  # A text need not list all that is installed.
            return []
        names, torch = " and ".join(lacking), snapshot.package("torch")
        text = f"Install {names}, which {name} needs and does not declare."
        if torch and torch.installer == "conda":
            return [conda.companions_step(text, lacking, snapshot)]
        change = adding_companions(lacking, snapshot, matrix)
        if change is None:
            self.notes.append(f"{name} also needs {names}: take it from where torch came from.")
            return []
        return [action._replace(text=text) for action in actions_for(change, snapshot, matrix)]

    def _wanted_actions(self, want: Want, only_prebuilt: bool = False) -> list[Action]:
        """Return the actions that install a wanted extension, prebuilt if it can be."""
        snapshot, matrix = self._snapshot, self._matrix
        project = matrix.extensions[want.name]
        self._require_a_fit_gpu(project)
        if want.url and want.url.startswith("git+"):
            if project.sources and project.source_for(snapshot) is None:
                raise NoRecipe(f"{project.name} is not known to build with this torch.")
            return self._build_actions(project, Source(SourceKind.URL, want.url))
        wheel = wheels.listed_wheel(project, want, self._findings, snapshot, matrix)
        wheel = wheel or wheels.pypi_wheel(project, want, snapshot, matrix)
        if wheel:
            return [self._take_wheel(project, wheel)]
        if only_prebuilt or self._pins_another_torch(project, want):
            raise NoRecipe(f"No {want} fits this torch.")
        source = sources.wanted_source(project, want, self._known_source(project), snapshot, matrix)
        if project.compiles_at_run_time:
            text = f"Install {project.name}. {project.note}"
            return [Install(text, (source.place,), held=wheels.held_pins(snapshot))]
        return self._build_actions(project, source)

    def _rebuild_actions(self, name: str, requested: Source | None = None) -> list[Action]:
        """Return the actions that replace a broken extension, or build the requested source."""
        snapshot, matrix = self._snapshot, self._matrix
        project = matrix.extensions[name]
        self._require_a_fit_gpu(project)
        source = self._stated_source(project, requested)
        if source:
            return self._build_actions(project, source)
        wheel = wheels.listed_wheel(project, None, self._findings, snapshot, matrix)
        if wheel and (requested is None or project.only_wheels):
            return [self._take_wheel(project, wheel)]
        if wheel:
            install = wheels.wheel_install(wheel, snapshot.extension(project.name), snapshot)
            steps = tuple(spell([install], snapshot, matrix))
            self.alternatives.append(Alternative("Or take the prebuilt wheel", steps))
        source = self._known_source(project) if project.known else requested
        return self._build_actions(project, source)

    def _stated_source(self, project: ExtensionRow, requested: Source | None) -> Source | None:
        """Return the source that the user names, else the extension's own, else a companion's."""
        installed = self._snapshot.extension(project.name)
        own = installed.source if installed else None
        if requested and not sources.is_bare_name(requested):
            if own and own.place == requested.place and own.kind != SourceKind.FOLDER:
                return own  # An editable install stays one.
            if requested.kind == SourceKind.EDITABLE:
                can_link = building.can_install_editable(project, self._snapshot, self._matrix)
                return requested if can_link else requested._replace(kind=SourceKind.IN_PLACE)
            if requested.kind == SourceKind.NAME and project.known:
                return sources.on_index_or_tag(project, requested)
            return requested
        if own is None and project.name in self._matrix.companions:
            return sources.companion_source(project.name, self._snapshot, self._matrix)
        return own

    def _pins_another_torch(self, project: ExtensionRow, want: Want) -> bool:
        """Whether the project's releases pin torch, and none of the wanted ones pins this torch."""
        if not (want.specifier and self._matrix.extensions.torch_pins(project.name, "")):
            return False
        return not wheels.releases_for_torch(project, want, self._snapshot, self._matrix)

    def _require_a_fit_gpu(self, project: ExtensionRow) -> None:
        """Raise NoRecipe if the GPUs are too old for a project, or torch cannot use them."""
        gpus = building.usable_gpus(self._snapshot, self._matrix)
        if gpus and all(project.is_too_old(gpu.capability.value) for gpu in gpus):
            raise NoRecipe(f"No build of {project.name} runs on this GPU: do without it.")
        if project.needs_cuda and self._snapshot.torch.value.backend in ("cpu", "macos"):
            raise NoRecipe(f"{project.name} needs a torch for the GPU.")

    def _take_wheel(self, project: ExtensionRow, wheel: Wheel) -> Install:
        """Return the install of a wheel, and note the change of version that it brings."""
        install = wheels.wheel_install(
            wheel, self._snapshot.extension(project.name), self._snapshot
        )
        self._note_version(project, wheel.version)
        return install

    def _known_source(self, project: ExtensionRow) -> Source:
        """Return the matrix's source of a project, and note the version that it brings."""
        source = sources.known_source(project, self._snapshot, self._matrix)
        self._note_version(project, sources.pinned_version(source))
        return source

    def _note_version(self, project: ExtensionRow, version: str) -> None:
        """Add a line to the changes if another version of a project is installed."""
        installed = self._snapshot.extension(project.name)
        if installed and version and version != public(installed.version or ""):
            self.changes.append(f"{installed.label} -> {version}")
            self.replaced.append(project.name)

    def _build_actions(self, project: ExtensionRow, source: Source | None) -> list[Action]:
        """Return the actions of a source build. Without a source they only prepare one."""
        snapshot, matrix = self._snapshot, self._matrix
        needs_git = source is not None and source.place.startswith("git+")
        recipe = recipe_for(project, snapshot, matrix, self._is_built_for_cuda(project), needs_git)
        # Tools are of no use until the user has found the source.
        actions: list[Action] = list(
            recipe.steps if source else map(left_to_the_user, recipe.steps)
        )
        self.notes += [note for note in recipe.notes if note not in self.notes]
        for bound in building.unmet_for_tensorboard(project, snapshot, matrix):
            requirement = bound.name + bound.versions
            project = project._replace(run_requires=(*project.run_requires, requirement))
            self.notes.append(f"For {project.name}, this torch needs {requirement}: {bound.why}.")
        unmet = building.unmet_requirements(project, snapshot, matrix)
        if source and sources.is_tagged_release(source):
            unmet += project.tags_require
        if unmet:
            actions.append(Install("Install what the build needs.", tuple(unmet)))
        if project.note and snapshot.build and snapshot.extension(project.name) is None:
            self.notes.append(f"{project.name}: {project.note}")
        if source is None:
            return [*actions, _step_without_source(project, recipe.variables, snapshot)]
        older = sources.older_commit(project, source, snapshot)
        if older:
            self.notes.append(
                f"The newest {project.name} may not build with this torch and Python. "
                f"If it fails, add @{older} to its URL."
            )
        if source.is_a_folder:
            actions += source_edits.steps_for(source.place, snapshot, matrix)
        if source.leftovers:
            text = "Delete the last build's objects, which would be reused."
            actions.append(shell.removal_step(snapshot, text, *source.leftovers))
        return [*actions, _compile_action(project, source, recipe.variables, snapshot)]

    def _is_built_for_cuda(self, project: ExtensionRow) -> bool:
        """Whether a build needs CUDA: all do, except an unknown extension with no sign of CUDA."""
        installed = self._snapshot.extension(project.name)
        if project.known or project.name in self._matrix.companions or installed is None:
            return True
        return not installed.cuda.absent or bool(installed.has_cuda_option)


def _step_without_source(
    project: ExtensionRow, variables: dict[str, str], snapshot: Snapshot
) -> Step:
    """Return the advice for an extension of which neither a wheel nor a source is known."""
    text = (
        f"Install the release of {project.name} that is made for this torch, or uninstall "
        "it. To build it from source instead, set these variables and give pip "
        f"{' '.join(pip.arguments(_REBUILD))}."
    )
    return Step(text, shell.export(snapshot, **variables) if variables else None)


def _compile_action(
    project: ExtensionRow, source: Source, variables: dict[str, str], snapshot: Snapshot
) -> Action:
    """Return the action that compiles an extension from its source."""
    if snapshot.extension(project.name):
        text, install = f"Rebuild {project.name} from source.", _REBUILD
    else:
        text, install = f"Build {project.name} from source.", _FRESH_BUILD
    if source.is_locked:  # Its own pins would undo what setup has chosen for the GPU.
        text += " Its requirements are not installed, as they could undo the project's lock file."
        install = install._replace(no_deps=True)
    if source.kind == SourceKind.IN_PLACE:
        words = (snapshot.python.value.executable, "setup.py", "build_ext", "--inplace", "-f")
        command = shell.within(snapshot, source.place, shell.run(snapshot, variables, *words))
        return shell.runnable_step(text, command)
    return install._replace(
        text=text,
        requirements=(source.place,),
        held=() if install.no_deps else wheels.held_pins(snapshot),
        no_binary=project.name if source.kind == SourceKind.NAME else None,
        editable=source.kind == SourceKind.EDITABLE,
        variables=variables,
    )
