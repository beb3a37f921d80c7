"""Users' text stays text in each shell. PowerShell and cmd take part where they are found."""

import json
import os
import random
import shutil
import subprocess
import sys

import pytest

from envdoctor.commands.diagnose import diagnose
from envdoctor.installers import pip, shell
from envdoctor.installers.install import Install
from envdoctor.model.identity import Identity
from envdoctor.model.snapshot import Shell
from envdoctor.output.redact import for_sharing
from envdoctor.plan.recipe import recipe_for
from envdoctor.probes.machine.system import windows_shell
from tests.support.snapshots import MATRIX, fact, snapshot

PIECES = [*"ab1 '\"$`%&|<>^();,=!#@{}[]*~\\-.", "%PATH%", "$HOME", "{1+1}", "%2B"]
SHOW = "import json,os,sys;print(json.dumps([os.environ['V'],*sys.argv[1:]]))"


def on_windows(name=None, **options):
    base = snapshot(platform="windows-x86_64", **options)
    return base._replace(platform=fact(base.platform.value._replace(shell=name)))


def samples(count):
    chance = random.Random(13)
    texts = ["".join(chance.choices(PIECES, k=chance.randint(1, 6))) for _ in range(count * 4)]
    return [texts[at : at + 4] for at in range(0, len(texts), 4)]


def lines_for(target, python, cases):
    return [shell.run(target, {"V": value}, python, "-c", SHOW, *words) for value, *words in cases]


def received(command, **options):
    out = subprocess.run(command, capture_output=True, text=True, **options).stdout
    return [json.loads(line[line.index('["') :]) for line in out.splitlines() if '["' in line]


def test_text_stays_text_in_sh():
    cases = samples(15)
    assert received(["sh", "-c", "\n".join(lines_for(snapshot(), sys.executable, cases))]) == cases


@pytest.mark.skipif(not shutil.which("pwsh"), reason="needs PowerShell")
def test_text_stays_text_in_powershell(tmp_path):
    # Outside Windows, PowerShell itself expands wildcards and the tilde.
    cases = [case for case in samples(80) if not set("*~[") & set("".join(case))]
    (tmp_path / "a.ps1").write_text("\n".join(lines_for(on_windows(), sys.executable, cases)))
    assert received(["pwsh", "-NoProfile", "-File", str(tmp_path / "a.ps1")]) == cases


@pytest.mark.parametrize("program", ["sh", "pwsh"])
def test_a_line_that_enters_a_folder_returns_from_it(program, tmp_path):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    target, folders = snapshot() if program == "sh" else on_windows(), ["a b", "c"]
    make = shell.line(target, sys.executable, "-c", "import os; os.mkdir('made')")
    for folder in folders:
        (tmp_path / folder).mkdir()
    lines = [shell.within(target, folder, make) for folder in folders]
    subprocess.run([program, "-c", "\n".join(lines)], cwd=tmp_path, check=True)
    assert all((tmp_path / folder / "made").is_dir() for folder in folders)


@pytest.mark.skipif("WINDOWS_PYTHON" not in os.environ, reason="needs Wine and a Windows Python")
def test_text_stays_text_in_cmd(tmp_path):
    # A batch file drops the percent signs that a prompt keeps, and Wine's prompt takes no pipe.
    cases = [case for case in samples(60) if "%" not in "".join(case)]
    lines = lines_for(on_windows(Shell.CMD), os.environ["WINDOWS_PYTHON"], cases)
    (tmp_path / "a.bat").write_text("\r\n".join(["@echo off", *lines, ""]))
    assert received(["wine", "cmd", "/c", "a.bat"], cwd=tmp_path) == cases


def test_text_stays_text_in_ipython(tmp_path):
    pytest.importorskip("IPython")
    cases, notebook = samples(15), snapshot(installer="notebook")
    (tmp_path / "pip.py").write_text(SHOW)
    lines = lines_for(notebook, sys.executable, cases)
    for target in (notebook, on_windows(installer="notebook")):
        lines.append(pip.step(Install("", ("numpy<2",)), target).command)
    assert lines[-1] == '%pip install "numpy<2"'
    (tmp_path / "a.ipy").write_text("\n".join(lines))
    variables = {**os.environ, "V": "v", "IPYTHONDIR": str(tmp_path)}
    ipython = [sys.executable, "-m", "IPython", "a.ipy"]
    expected = [*cases, *[["v", "install", "numpy<2"]] * 2]
    assert received(ipython, cwd=tmp_path, env=variables) == expected


@pytest.mark.parametrize("name", [None, Shell.CMD, Shell.POWERSHELL])
def test_one_spelling_serves_both_shells(name):
    target = on_windows(name, torch="2.1.2+cu121", packages=["numpy 2.1.0"])
    plan = diagnose(target, MATRIX).plan
    assert (plan.commands, plan.notes) == (('python -m pip install "numpy<2"',), ())


@pytest.mark.parametrize(
    ("name", "start", "says"),
    [(None, '& "C:', "are for PowerShell"), (Shell.CMD, '"C:', "are for cmd")],
)
def test_the_shell_is_named_where_it_matters(name, start, says):
    target = on_windows(name, torch=None)
    python = target.python.value._replace(executable=r"C:\Users\Ann O'Lee\python.exe")
    found = diagnose(target._replace(python=fact(python)), MATRIX)
    assert found.plan.commands[0].startswith(start)
    assert says in found.plan.notes[-1]
    assert for_sharing(found, Identity()).plan.commands[0].startswith("python -m pip")


@pytest.mark.parametrize(
    ("prompt", "modules", "name"),
    [
        (True, r"C:\Windows\Modules", Shell.CMD),
        (False, r"C:\Users\ann\Documents\PowerShell\Modules", Shell.POWERSHELL),
        (True, r"C:\Users\ann\Documents\PowerShell\Modules", None),
    ],
)
def test_the_shell_is_told_from_its_traces(prompt, modules, name, monkeypatch):
    variables = {"USERPROFILE": r"C:\Users\ann", "PSMODULEPATH": modules}
    monkeypatch.setattr(os, "environ", {**variables, "PROMPT": "$P$G"} if prompt else variables)
    assert windows_shell() == name


@pytest.mark.parametrize(("variables", "value"), [({"VSCMD_ARG_TGT_ARCH": "x64"}, "1"), ({}, None)])
def test_only_the_developer_prompt_gets_distutils_use_sdk(variables, value):
    target = diagnose(on_windows(variables=variables), MATRIX).snapshot
    recipe = recipe_for(MATRIX.extensions["detectron2"], target, MATRIX, for_cuda=False)
    assert recipe.variables.get("DISTUTILS_USE_SDK") == value
