"""--deep: run deep_child.py, and start it again past each step that kills it."""

from __future__ import annotations

import json
import os
import tempfile
from typing import Any, Callable, Iterator, Mapping, Sequence

from envdoctor import resources
from envdoctor.host.files import describe_error
from envdoctor.host.processes import Child, Children, Ending, Outcome, last_line
from envdoctor.knowledge import matrix
from envdoctor.model.binaries import Extension
from envdoctor.model.fact import Fact, failed, known
from envdoctor.model.snapshot import Snapshot, Trial, TrialOutcome, TrialStep
from envdoctor.model.sources import IMPORT_ONLY
from envdoctor.probes.python.imports.starts import main_modules
from envdoctor.probes.python.interpreter import Interpreter
from envdoctor.probes.pytorch.extension_libraries import PYTHON_TAG

_GPU_STEPS = (TrialStep.MATMUL, TrialStep.CONVOLUTION, TrialStep.FFT, TrialStep.NVRTC)
_MOST_STARTS = 100


def run(
    snapshot: Snapshot,
    examined: Interpreter,
    patience: float,
    progress: Callable[[str], None] | None,
    tries: Sequence[str] = (),
) -> Fact[tuple[Trial, ...]]:
    """Import and run torch in the examined Python, and return how each step went.

    `patience` is the deadline of each step. Without `progress`, torch is only imported, and after
    it the packages that `tries` names.
    """
    if not snapshot.torch.known:
        return snapshot.torch.without_value()
    extensions = snapshot.extensions.get() or ()
    linked = {folder: module for module, folder in examined.editables.items()}
    packages = [_describe_for_child(extension, linked) for extension in extensions]
    packages += _other_packages(snapshot, tries)
    if progress is None:
        packages = [package for package in packages if package["name"] in tries]
    job = {
        "path": examined.path,
        "import_only": progress is None,
        "expects_gpu": snapshot.torch_backend == "cuda" and bool(snapshot.visible.get()),
        "extensions": packages,
    }
    trials: list[Trial] = []
    try:
        _run_job(snapshot.python.value.executable, job, patience, trials, progress)
    except (OSError, RuntimeError) as error:
        if not trials:
            return failed(f"--deep could not run: {describe_error(error)}")
        trials.append(_skipped(TrialStep.START, "the later steps", describe_error(error)))
    if progress is None:
        return known(tuple(trials), IMPORT_ONLY)
    trials += _steps_not_reached(trials, extensions)
    imports_first = sorted(trials, key=lambda trial: trial.step != TrialStep.IMPORT)
    return known(tuple(imports_first), "--deep")


def _describe_for_child(extension: Extension, linked: Mapping[str, str]) -> dict[str, Any]:
    """Return an extension's top-level modules and its libraries, as the child's job lists them.

    `linked` has the module of each folder of an editable install, whose name may be another.
    """
    modules = []
    files = []
    for library in extension.libraries:
        stem, _, _ = library.file.partition(".")
        first, *rest = stem.split("/")
        parts = [*linked.get(os.path.join(extension.location, first), first).split("."), *rest]
        is_module = PYTHON_TAG.search(library.file) and all(map(str.isidentifier, parts))
        top = parts[0]
        if top.isidentifier() and (is_module or len(parts) > 1) and top not in modules:
            modules.append(top)
        files.append(
            {
                "path": os.path.join(extension.location, library.file),
                "module": ".".join(parts) if is_module else None,
                "doubted": bool(library.faults.get()) or library.faults.failed,
            }
        )
    return {"name": extension.name, "modules": modules, "files": files}


def _other_packages(snapshot: Snapshot, tries: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Yield, like extensions without libraries, the ML stack, `tries` and what may fail."""
    failures = snapshot.imports.value.failures if snapshot.imports.known else ()
    importers = (each.pair.importer for each in failures)
    parts = [each for each in tries if "." in each]
    packages = [each for each in tries if each not in parts]
    for name in dict.fromkeys([*snapshot.ml_stack, *packages, *importers]):
        distribution = snapshot.distribution(name or "")
        if distribution and name != "torch" and not snapshot.extension(distribution.name):
            modules = main_modules(distribution, matrix.load()) if distribution.modules else []
            modules = modules + [part for part in parts if part.partition(".")[0] in modules]
            if modules:
                yield {"name": name, "modules": modules, "files": []}


def _run_job(
    python: str,
    job: dict[str, Any],
    patience: float,
    trials: list[Trial],
    progress: Callable[[str], None] | None,
) -> None:
    """Start one child after another until the job is done, adding their results to `trials`."""
    script = resources.script("probes/pytorch/deep_child.py")
    with tempfile.TemporaryDirectory() as folder, Children(patience) as children:
        job_file = os.path.join(folder, "job.json")
        for _ in range(_MOST_STARTS):
            done = [(trial.step, trial.subject, trial.outcome) for trial in trials]
            with open(job_file, "w") as stream:
                json.dump({**job, "done": done}, stream)
            child = children.start(python, "-B", "-c", script, job_file)
            if _follow(child, trials, progress):
                return


def _follow(child: Child, trials: list[Trial], progress: Callable[[str], None] | None) -> bool:
    """Add one child's results to `trials`, and return whether all steps are done.

    Raises RuntimeError if the child ends between two steps.
    """
    running: tuple[TrialStep, str] | None = None
    for line in child.lines():
        # A sitecustomize can print anything before the child takes its output over.
        try:
            words = json.loads(line)
        except ValueError:
            continue
        if words in (["end"], ["again"]):
            child.stop()
            return bool(words == ["end"])
        if not isinstance(words, list) or not words or words[0] not in list(TrialStep):
            continue
        if len(words) == 2:
            step, subject = words
            running = (TrialStep(step), subject)
            if progress:
                progress(f"{step} {subject}")
        elif len(words) == 5:
            step, subject, result, detail, duration = words
            running = None
            trials.append(Trial(TrialStep(step), subject, TrialOutcome(result), detail, duration))
    outcome = child.wait()
    if running is None:
        raise RuntimeError(_how_it_ended(outcome))
    trials += _cut_short(*running, outcome)
    return False


def _how_it_ended(outcome: Outcome) -> str:
    """Return a sentence on how the child ended before its job was done."""
    return f"Python {outcome.problem or 'ended early'}"


def _cut_short(step: TrialStep, subject: str, outcome: Outcome) -> list[Trial]:
    """Return the trial during which the child died or hung, and those that a hung GPU is spared."""
    detail = _how_it_ended(outcome)
    if outcome.ending != Ending.TIMED_OUT:
        last_words = last_line(outcome.stderr)
        if outcome.ending == Ending.CRASHED and last_words:
            detail += f": {last_words}"
        return [Trial(step, subject, TrialOutcome.CRASHED, detail)]
    trials = [Trial(step, subject, TrialOutcome.HUNG, detail)]
    if step in _GPU_STEPS and subject != "cpu":
        later_steps = _GPU_STEPS[_GPU_STEPS.index(step) + 1 :]
        trials += [_skipped(later, subject, f"the {step} hung") for later in later_steps]
    return trials


def _steps_not_reached(trials: list[Trial], extensions: tuple[Extension, ...]) -> list[Trial]:
    """Return, as skipped, the steps that could not run because torch or CUDA did not start."""
    by_step = {(trial.step, trial.subject): trial for trial in trials}
    if by_step[TrialStep.IMPORT, "torch"].outcome != TrialOutcome.PASSED:
        reason = "torch does not import"
        imports = [_skipped(TrialStep.IMPORT, extension.name, reason) for extension in extensions]
        return imports + [_skipped(step, "every device", reason) for step in _GPU_STEPS]
    start = by_step.get((TrialStep.START, "cuda"))
    if start is None or start.outcome == TrialOutcome.PASSED:
        return []
    reason = "CUDA does not start" if start.broke else start.detail
    return [_skipped(step, "cuda", reason) for step in (*_GPU_STEPS, TrialStep.COPY)]


def _skipped(step: TrialStep, subject: str, reason: str) -> Trial:
    """Return the trial of a step that was not run."""
    return Trial(step, subject, TrialOutcome.SKIPPED, reason)
