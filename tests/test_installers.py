"""How each installer spells an Install, and which of the steps `fix` may run."""

import shlex

import pytest

from envdoctor.installers import pip, projects, shell
from envdoctor.installers.environment import spell
from envdoctor.installers.install import Install
from envdoctor.model.diagnosis import Program
from envdoctor.model.wants import ManagedProject
from tests.support.machines import INDEX, PIP
from tests.support.snapshots import MATRIX, snapshot

CU126 = f"{INDEX}/cu126"
TORCH = Install("Install it.", ("torch==2.8.0+cu126",))
BUILD = Install(
    "Build it.",
    ("/src/my ops",),
    held=("torch==2.8.0",),
    no_build_isolation=True,
    editable=True,
    variables={"MAX_JOBS": "4"},
)
UV = {"installer": "uv", "pip": None}


@pytest.mark.parametrize(
    ("options", "for_pip", "for_uv"),
    [
        ({"index_url": CU126}, f"{{}} --index-url {CU126}", f"{{}} --default-index {CU126}"),
        (
            {"extra_index_url": CU126},
            f"{{}} --extra-index-url {CU126}",
            f"{{}} --extra-index-url {CU126} --index-strategy unsafe-best-match",
        ),
        (
            {"reinstall": True, "no_deps": True, "overwrite": True},
            "--force-reinstall --no-deps --ignore-installed {}",
            "--force-reinstall --no-deps {}",
        ),
    ],
)
def test_pip_and_uv_each_get_their_own_words(options, for_pip, for_uv):
    install, requirement = TORCH._replace(**options), TORCH.requirements[0]
    assert pip.step(install, snapshot()).command == f"{PIP} {for_pip.format(requirement)}"
    by_uv = f"uv pip install --python python {for_uv.format(requirement)}"
    assert pip.step(install, snapshot(**UV)).command == by_uv


def test_fix_runs_the_very_command_that_is_shown():
    step = pip.step(BUILD, snapshot())
    assert step.command == f"MAX_JOBS=4 {PIP} --no-build-isolation -e '/src/my ops' torch==2.8.0"
    _variable, *words = shlex.split(step.command)
    assert step.program == Program(tuple(words), (("MAX_JOBS", "4"),))


@pytest.mark.parametrize(("install", "start"), [(TORCH, "%pip install"), (BUILD, "!MAX_JOBS=4 ")])
def test_a_notebooks_command_is_left_to_the_notebook(install, start):
    step = pip.step(install, snapshot(installer="notebook"))
    assert step.command.startswith(start)
    assert step.program is None


def test_folders_are_deleted_by_fix_except_through_powershell():
    assert shell.removal_step(snapshot(), "Delete.", "a b").program == Program(("rm", "-r", "a b"))
    step = shell.removal_step(snapshot(platform="windows-x86_64"), "Delete.", "a b")
    assert (step.command, step.program) == ('Remove-Item -Recurse -LiteralPath "a b"', None)


@pytest.mark.parametrize(
    ("install", "command"),
    [
        (TORCH._replace(index_url=CU126), "uv add"),
        (TORCH._replace(reinstall=True, no_deps=True), "uv sync"),
        (TORCH._replace(only_binary="torch"), "uv pip"),
        (Install("Install it.", ("https://example.com/ops-1.0-py3-none-any.whl",)), "uv pip"),
        (BUILD, "uv pip"),
    ],
)
def test_a_uv_project_records_an_install_where_it_can(install, command, tmp_path):
    *_, step = spell([install], snapshot(uv_project=str(tmp_path), **UV), MATRIX)
    assert " ".join(step.program.words[:2]) == command
    assert ("the next `uv sync` undoes this" in step.text) == (command == "uv pip")


def test_a_project_is_synced_with_a_uv_that_is_off_the_path():
    machine = snapshot(uv_off_the_path="/cache/bin/uv", **UV)
    step = projects.sync_step(ManagedProject("uv", "/src/project"), machine)
    assert step.command == "/cache/bin/uv sync --project /src/project"
