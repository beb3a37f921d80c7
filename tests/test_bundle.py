"""envdoctor.pyz, with the dependencies of a check taken from this Python in place of an index.

tests/real/test_bundle.py builds the real one, and runs every command from it.
"""

import os
import re
import subprocess
import sys
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest
from packaging.version import Version

from envdoctor import resources
from envdoctor.probes.machine import capacity
from maintenance import bundle
from tests.conftest import CHECKOUT
from tests.support.driver import RTX_4090
from tests.support.index import LocalIndex
from tests.support.standins import NEVER_IMPORT

STANDARD_MODULES = ("json", "signal", "argparse", "subprocess", "ctypes", "__future__", "ast")


def sources_of(module):
    spec = find_spec(module)
    if spec is None:
        return
    origin = Path(spec.origin)
    is_package = bool(spec.submodule_search_locations)
    site = origin.parents[1] if is_package else origin.parent
    for file in origin.parent.rglob("*.py") if is_package else [origin]:
        yield f"{resources.BUNDLED_DEPENDENCIES}/{file.relative_to(site)}", file.read_bytes()


@pytest.fixture(scope="module")
def pyz(tmp_path_factory):
    target = tmp_path_factory.mktemp("a folder") / "envdoctor.pyz"
    modules = ("pynvml", "packaging", "pyparsing", "charset_normalizer")
    bundle.write([*bundle.own_files(), *(f for name in modules for f in sources_of(name))], target)
    return target


@pytest.fixture
def work(tmp_path):
    folder = tmp_path / "work"
    folder.mkdir()
    return folder


def run_isolated(env, pyz, code):
    start = f"import sys; sys.path.insert(0, {str(pyz)!r}); from envdoctor import isolation\n"
    start += "del sys.path[0]; isolation.isolate()\n"
    done = subprocess.run([env.python, "-c", start + code], capture_output=True, text=True, cwd="/")
    assert done.stderr == ""
    return done.stdout.split()


def test_it_examines_the_python_that_runs_it_and_takes_nothing_from_there(
    pyz, env, simulate, doctor, work, monkeypatch
):
    simulate([RTX_4090], 580)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    env.write("pynvml.py", NEVER_IMPORT)
    env.package("packaging", "19.0")
    (work / "pynvml.py").write_text(NEVER_IMPORT)
    monkeypatch.setenv("PYTHONPATH", str(work))
    before = set(env.prefix.rglob("*"))
    result = doctor("--json", "--no-redact", command=(env.python, pyz), cwd=work)
    snapshot = result.report["snapshot"]
    assert (result.code, result.report["verdict"]) == (0, "healthy")
    assert snapshot["python"]["value"]["executable"] == str(env.python)
    assert snapshot["gpus"]["source"] == "NVML"
    assert set(env.prefix.rglob("*")) == before
    installed = doctor("--json", "--no-redact", "--python", env.python).report["snapshot"]
    assert (snapshot["torch"], snapshot["packages"]) == (installed["torch"], installed["packages"])
    assert "envdoctor.pyz" not in result.out


def test_no_import_reaches_the_environment_by_any_road(pyz, env):
    env.write("packaging/__init__.py", "whose = 'theirs'")
    env.write("optional.py")
    env.write("early.py")
    env.write("start.pth", "import packaging, early")
    code = """import packaging
from importlib.util import find_spec
print(hasattr(packaging, "whose"), find_spec("optional"), find_spec("early"))"""
    assert run_isolated(env, pyz, code) == ["False", "None", "None"]


def test_a_users_module_gets_the_users_dependencies(pyz, env):
    env.write("packaging/__init__.py", "whose = 'theirs'")
    env.write("library.py", "from packaging import whose")
    code = """import packaging as before
print(isolation.import_users_module("library").whose)
import packaging.version
print(packaging is before)"""
    assert run_isolated(env, pyz, code) == ["theirs", "True"]


def test_the_guard_loads_from_the_archive(pyz, env, doctor, work):
    env.write("torch/__init__.py")
    job = "import sys, torch; print('_envdoctor_guarding.scope' in sys.modules)"
    job += "; import importlib.util as u; print(u.find_spec('envdoctor'), u.find_spec('pynvml'))"
    words = ("run", "--guard", "--", env.python, "-c", job)
    result = doctor(*words, command=(env.python, pyz), cwd=work)
    assert result.out.split() == ["True", "None", "None"], result.err


def test_shipped_files_are_read_and_listed_as_in_a_folder(pyz, env):
    code = """from envdoctor import resources
print(len(resources.read("matrix/torch.json")), *resources.names_in("matrix/schema"))"""
    size, *names = run_isolated(env, pyz, code)
    assert int(size) == len(resources.read("matrix/torch.json"))
    assert names == resources.names_in("matrix/schema")


def test_it_runs_by_a_relative_path(pyz, env, doctor, work):
    result = doctor("--json", command=(env.python, os.path.relpath(pyz, work)), cwd=work)
    assert result.report["snapshot"]["torch"]["state"] == "known"


def test_advice_names_the_file(pyz, env, doctor, work):
    result = doctor("--cluster", command=(env.python, pyz), cwd=work)
    assert "srun python envdoctor.pyz check --cluster" in result.err


@pytest.mark.parametrize("how", ["module", "bundle"])
def test_no_file_of_the_working_folder_runs_and_a_torch_py_is_seen(
    how, pyz, env, doctor, work, monkeypatch
):
    for name in (*STANDARD_MODULES, "pynvml", "packaging", "torch"):
        (work / f"{name}.py").write_text(NEVER_IMPORT)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join((str(CHECKOUT), str(env.site))))
    commands = {"module": (sys.executable, "-m", "envdoctor"), "bundle": (env.python, pyz)}
    result = doctor("--json", "--ignore", "package-shadowed", command=commands[how], cwd=work)
    assert (result.loud, result.err) == (["torch-shadowed"], "")


def test_without_psutil_only_the_ram_is_lost(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "psutil", None)
    with monkeypatch.context() as windows:
        windows.setattr(sys, "platform", "win32")
        found = capacity.read(str(tmp_path))
    assert found.ram.failed
    assert "psutil" in found.ram.source
    assert found.disk_free.known


def test_a_wheel_gives_its_sources_and_licence_but_no_compiled_code(tmp_path):
    wheel = tmp_path / "a-1.0-cp37-cp37m-manylinux2014_x86_64.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name in ("a/", "a/__init__.py", "a/_fast.abi3.so", "a-1.0.dist-info/LICENSE"):
            archive.writestr(name, "")
    names = [name for name, _ in bundle.files_of(wheel)]
    assert names == ["dependencies/a/__init__.py", "dependencies/a-1.0.dist-info/LICENSE"]


def test_a_failed_download_gives_pips_reason_and_keeps_the_last_bundle(
    tmp_path, monkeypatch, capsys
):
    target = tmp_path / "envdoctor.pyz"
    target.write_text("the last one")
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    with LocalIndex() as empty:
        monkeypatch.setenv("PIP_INDEX_URL", empty.url)
        assert bundle.main(["-o", str(target)]) == 1
    assert "No matching distribution found for" in capsys.readouterr().err
    assert target.read_text() == "the last one"


def pins(path):
    return dict(re.findall(r"(?m)^([\w-]+)==(\S+)", path.read_text()))


def test_each_dependency_has_a_pin_in_the_bundle_and_its_floor_in_ci():
    listed = (CHECKOUT / "pyproject.toml").read_text().split("dependencies = [")[1].split("\n]")[0]
    floors = dict(re.findall(r'"([\w-]+)>=([\d.]+)', listed))
    assert len(floors) == listed.count("\n")
    bundled, tested = pins(bundle.PINS), pins(CHECKOUT / ".ci/floors.txt")
    for name, floor in floors.items():
        assert Version(tested[name]) == Version(floor), name
        assert name == "psutil" or Version(bundled[name]) >= Version(floor), name
