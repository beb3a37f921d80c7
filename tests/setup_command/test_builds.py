"""Source archives and addresses under `setup`."""

import platform
import shlex
import subprocess
import sys

import pytest

from envdoctor import cli
from envdoctor.commands.setup import dates, pythons, resolver
from tests.setup_command.runs import DRY, PYTHON, YES, untracked
from tests.support.dated_index import commit, source_files


def test_a_package_that_often_lacks_a_wheel_is_built_only_if_it_does(index, setup, tmp_path):
    index.wheel("user", "1.0", "2020-01-01", "rare", "fire", "future")
    index.source("rare", "1.0", "2020-01-01", ran=tmp_path / "ran")
    index.source("future", "1.0", "2020-01-01", "six", ran=tmp_path / "ran")
    for name in ("fire", "six"):
        index.wheel(name, "1.0", "2020-01-01")
    run = setup("user\n", *DRY)
    assert set(run.packages) == {"user", "rare", "fire", "future", "six"}
    builds = [step["text"].split()[1] for step in run.report["plan"]["steps"][2:]]
    assert builds == ["future", "rare"]


def test_a_source_that_a_package_pins_is_built_though_later_ones_have_wheels(
    index, setup, tmp_path
):
    for version in ("4.9", "4.13"):
        index.source("antlr4-python3-runtime", version, "2020-01-01", ran=tmp_path / "ran")
    index.wheel("antlr4-python3-runtime", "4.13", "2020-01-01")
    index.source("other", "1.0", "2020-01-01", ran=tmp_path / "ran")
    index.wheel("omegaconf", "2.3.0", "2022-12-08", "antlr4-python3-runtime==4.9")
    index.wheel("omegaconf", "2.4.0.dev3", "2024-02-29")
    assert setup("omegaconf\nother\n", *DRY).packages["omegaconf"] == "2.3.0"


def test_a_build_gets_the_tool_that_it_misses_and_a_failed_one_spares_the_rest(
    index, setup, tmp_path
):
    index.wheel("pyyaml", "6.0", "2020-01-01", files={"yaml.py": ""})
    index.source("mended", "1.0", "2020-01-01", ran=tmp_path / "ran", tool="yaml")
    index.source("lost", "1.0", "2020-01-01", ran=tmp_path / "ran", tool="mystery")
    run = setup("mended\nlost\n", *YES, files={"main.py": "import mended, lost"})
    assert (run.code, set(run.packages)) == (1, {"mended", "pyyaml"})
    assert run.finding("build-needed")["package"] == "lost"


def test_an_editable_git_line_is_a_checkout_of_its_revision(index, setup, folder, tmp_path):
    backend = """
import os, zipfile
def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    assert config_settings == {"editable_mode": "compat"}
    name = "remote-1.0-py3-none-any.whl"
    with zipfile.ZipFile(os.path.join(wheel_directory, name), "w") as wheel:
        wheel.writestr("remote.pth", os.getcwd())
        info = "remote-1.0.dist-info/"
        wheel.writestr(info + "METADATA", "Metadata-Version: 2.1\\nName: remote\\nVersion: 1.0\\n")
        wheel.writestr(info + "WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr(info + "RECORD", "")
    return name
"""
    table = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    files = {"pyproject.toml": table, "backend.py": backend, "remote.py": "old = 1"}
    remote = commit(tmp_path / "remote", "2020-01-01", files)
    first = subprocess.check_output(("git", "rev-parse", "HEAD"), cwd=remote, text=True).strip()
    commit(remote, "2021-01-01", {"remote.py": "raise ImportError"})
    address = f"git+{remote.as_uri()}"
    line, code = f"-e {address}@{first[:8]}#egg=remote\n", {"main.py": "from remote import old"}
    assert "git clone" in setup(line, *DRY, files=code).report["plan"]["commands"][1]
    run = setup(None, *YES)
    assert (run.code, run.report["verdict"]) == (0, "healthy")
    assert (folder / ".venv/src/remote/remote.py").read_text() == "old = 1"
    lock = (folder / "envdoctor-lock.txt").read_text()
    assert f"-e {address}@{first}#egg=remote" in lock
    assert ".venv" not in lock


def test_a_package_that_could_not_be_fetched_is_to_be_fetched_again(index, setup):
    index.wheel("setuptools", "60.0", "2021-12-20")
    index.wheel("wheel", "0.37", "2021-12-20")
    address = f"git+{index.root}/clip.git"
    (step,) = setup(f"clip @ {address}\n", *YES, "--no-redact").finding("build-needed")["remedy"]
    assert "pip install" in step["command"]
    assert address in step["command"]


def test_the_plan_after_a_failed_fetch_brings_the_packages_requirements(
    index, setup, folder, tmp_path
):
    index.wheel("setuptools", "60.0", "2021-12-20")
    index.wheel("wheel", "0.37", "2021-12-20")
    index.wheel("tqdm", "4.0", "2020-01-01")
    remote, code = tmp_path / "remote", {"main.py": "import remote"}
    run = setup(f"remote @ git+{remote.as_uri()}\n", *YES, "--no-redact", files=code)
    fetch, complete, _ = map(shlex.split, run.report["plan"]["commands"])
    files = source_files(
        "remote", "1.0", tmp_path / "ran", ["tqdm"], files={"remote/__init__.py": "import tqdm"}
    )
    commit(remote, "2020-01-01", files)
    subprocess.run(fetch, check=True)
    assert cli.main([*complete[1:], "--yes"]) == 0
    subprocess.run([folder / ".venv/bin/python", "-c", "import remote, tqdm"], check=True)


@pytest.mark.parametrize(("tool", "verdict"), [("wheel-stub", "unknown"), ("wheel", "healthy")])
def test_a_dry_run_does_not_vouch_for_a_stub(tool, verdict, index, setup, tmp_path):
    index.source("libs", "1.0", "2020-01-01", ran=tmp_path / "ran", build_requires=[tool])
    report = setup("libs\n", *DRY).report
    assert report["verdict"] == verdict
    assert ("downloads it" in report["plan"]["steps"][-1]["text"]) == (verdict == "unknown")


def test_a_stub_that_fails_is_to_be_run_again_and_not_compiled(index, setup, tmp_path):
    index.wheel("wheel-stub", "1.0", "2020-01-01")
    build = {"build_requires": ["wheel-stub"], "tool": "mystery"}
    index.source("libs", "1.0", "2020-01-01", ran=tmp_path / "ran", **build)
    (step,) = setup("libs\n", *YES).finding("build-needed")["remedy"]
    assert "pip install" in step["command"]
    assert "libs==1.0" in step["command"]


@pytest.mark.parametrize(("tool", "version"), [("os", "0.3"), ("os; 1 / 0", None)])
def test_a_source_that_does_not_build_gives_way_to_a_later_one_that_does(
    tool, version, index, setup, tmp_path
):
    index.source("vocoder", "0.2", "2020-01-01", ran=tmp_path / "ran", tool="os; 1 / 0")
    index.source("vocoder", "0.3", "2023-01-01", ran=tmp_path / "ran", tool=tool)
    run = setup("vocoder==0.2\n", *YES, files={"main.py": "import vocoder"})
    assert run.packages.get("vocoder") == version
    assert (run.code, len(run.report["plan"]["changes"])) == ((0, 1) if version else (1, 0))


def test_an_old_source_is_built_with_the_tools_of_its_own_time(index, setup, tmp_path):
    born = dates.later(dates.of_python(PYTHON), 200)
    index.wheel("maker", "1.0", born)
    index.wheel("maker", "2.0", dates.later(born, 40), files={"maker.py": "1 / 0"})
    build = {"ran": tmp_path / "ran", "tool": "maker", "build_requires": ["maker"]}
    index.source("arcade", "0.21", dates.later(born, 10), **build)
    index.wheel("arcade", "0.26", dates.later(born, 50))
    day = dates.later(born, 60)
    run = setup("arcade==0.21\n", *YES, day=day, files={"main.py": "import arcade"})
    assert (run.report["verdict"], run.packages["arcade"]) == ("healthy", "0.21")


def test_a_build_that_cannot_download_is_to_be_run_again_and_not_compiled(index, setup, tmp_path):
    fails = "os; raise OSError('<urlopen error [Errno -2] Name or service not known>')"
    index.source("lexicon", "1.0", "2023-01-01", ran=tmp_path / "ran", tool=fails)
    (step,) = setup("lexicon\n", *YES).finding("build-needed")["remedy"]
    assert "--no-deps lexicon==1.0" in step["command"]


def test_a_build_that_misses_wheel_gets_it(index, setup, tmp_path):
    index.wheel("wheel", "0.37.0", "2021-08-01")
    index.wheel("setuptools", "58.0", "2021-08-01")
    tool = (
        "importlib.util as util\n"
        "if not util.find_spec('wheel'): raise SystemExit(\"error: invalid command 'bdist_wheel'\")"
    )
    index.source("old", "1.0", "2019-01-01", ran=tmp_path / "ran", tool=tool)
    run = setup("old\n", *YES, files={"main.py": "import old"})
    assert (run.report["verdict"], run.packages["old"]) == ("healthy", "1.0")


def test_a_failed_build_is_forgotten_once_the_package_comes_as_a_wheel(index, setup, tmp_path):
    index.source("vocoder", "0.2", "2020-01-01", ran=tmp_path / "ran", tool="os; 1 / 0")
    index.wheel("vocoder", "0.3", "2023-01-01")
    run = setup("vocoder==0.2\n", *YES, files={"main.py": "import vocoder"})
    assert (run.report["verdict"], run.packages["vocoder"]) == ("healthy", "0.3")


@pytest.mark.skipif(sys.version_info < (3, 9), reason="uv takes no Python before it")
def test_a_package_that_does_not_build_moves_to_a_python_with_its_wheel(
    index, setup, folder, tmp_path, monkeypatch
):
    older = f"3.{sys.version_info[1] - 1}"  # The running Python stands in for it too.
    present = {
        each: pythons.InstalledPython(f"{each}.9", sys.executable) for each in (older, PYTHON)
    }
    monkeypatch.setattr(pythons, "installed", lambda listing: present)
    tag = "cp{0}{1}-cp{0}{1}-linux_{2}".format(*sys.version_info[:2], platform.machine())
    index.source("codec", "1.0", "2019-01-01", ran=tmp_path / "ran", tool="os; 1 / 0")
    index.wheel("codec", "2.0", dates.today(), tag=tag)
    files = {"main.py": "import codec", ".python-version": older}
    run = setup("codec\n", "--yes", "--json", day=dates.of_python(older), files=files)
    assert f"codec does not build here, and has a wheel for Python {PYTHON}" in run.err
    assert (run.report["verdict"], run.packages) == ("healthy", {"codec": "2.0"})
    assert run.report["resolved"]["python"] == PYTHON
    assert untracked(folder) == ["envdoctor-lock.txt", ".venv/"]


@pytest.mark.parametrize(("file", "code"), [("main.py", 1), ("old/tool.py", 0)])
def test_imports_that_wait_for_a_build_are_not_blamed_on_versions(file, code, index, setup):
    index.wheel("setuptools", "70.0.0", "2024-05-21")  # Much older ones fail on Python 3.12.
    index.wheel("wheel", "0.43.0", "2024-03-11")
    index.wheel("mmdet", "3.3.0", "2024-01-01", files={"mmdet/__init__.py": "import apex"})
    files = {"run.py": "", "README.md": "", "old/fast.py": "import apex", file: "import mmdet"}
    run = setup("mmdet\n", *YES, files=files)
    titles = {each["title"]: each["id"] for each in run.report["findings"]}
    assert titles["Importing mmdet fails until apex is installed."] == "build-needed"
    assert not {"package-missing", "package-version-clash"} & {*titles.values()}
    assert run.code == code


def test_a_builds_warnings_are_not_given_as_the_cause_of_its_failure():
    output = (
        "error: Failed to build `av==7.0.1`\n  [stdout]\n  running config\n"
        "  Could not find libavformat with pkg-config.\n\n  [stderr]\n"
        "  warning: build_py: byte-compiling is disabled, skipping.\n\nhint: Build failures\n"
    )
    cause = "Failed to build `av==7.0.1`: Could not find libavformat with pkg-config."
    assert resolver.causes_in(output) == cause


def own_build_commands(setup, files, *words, day="2024-07-01"):
    run = setup("torch\n", *DRY, *words, files={"main.py": "import torch", **files}, day=day)
    return [step["command"] for step in run.finding("build-needed")["remedy"]]


@pytest.mark.parametrize(
    ("script", "module", "setuptools", "ways"),
    [
        ("setup.py", "net._C", "69.0", ["in place"]),
        ("setup.py", "net._C", "60.0", ["in place"]),
        ("ops/setup.py", "attention", "69.0", ["installed"]),
        ("ops/setup.py", "ops._C", "69.0", ["in place"]),
        ("ops/setup.py", "ops._C", "60.0", ["installed", "in place"]),
    ],
)
def test_an_extension_inside_a_package_is_built_in_place(
    script, module, setuptools, ways, torches, setup, folder
):
    torches.wheel("wheel", "0.40", "2023-01-01")
    if setuptools != "60.0":
        torches.wheel("setuptools", setuptools, "2023-11-01")
    files = {script: f"setup(ext_modules=[CUDAExtension({module!r}, ['a.cu'])])"}
    place = (folder / script).parent
    fix = f"envdoctor fix --python '{folder}/.venv/bin/python' --build"
    commands = {"installed": f"{fix} '{place}'", "in place": f"(cd '{place}' && {fix} .)"}
    assert own_build_commands(setup, files, "--gpu", "A100") == [commands[way] for way in ways]


def test_a_build_in_a_subfolder_of_another_platform_finds_its_python(torches, setup):
    files = {"net/align/setup.py": "setup(ext_modules=cythonize('a.pyx'))"}
    (command,) = own_build_commands(setup, files, "--platform", "linux-aarch64")
    assert command == "(cd ./net/align && ../../.venv/bin/python setup.py build_ext --inplace)"


def test_an_extension_that_the_project_requires_is_built_once(torches, setup):
    files = {"knn/setup.py": "setup(ext_modules=[CUDAExtension('knn._C', ['a.cu'])])"}
    commands = setup("torch\n./knn\n", *DRY, files=files).report["plan"]["commands"]
    assert sum(" --build " in each for each in commands) == 1


def test_a_source_whose_wheel_uv_refuses_gives_way_to_a_later_one(index, setup, tmp_path):
    index.source("arena", "0.21", "2021-10-06", "six>=3.; extra == 'all'", ran=tmp_path / "ran")
    index.source("arena", "0.22", "2022-02-17", ran=tmp_path / "ran")
    run = setup("arena==0.21\n", *YES, files={"main.py": "import arena"})
    assert (run.code, run.packages) == (0, {"arena": "0.22"})


@pytest.mark.parametrize(
    ("init", "root"),
    [("", "../.."), ("from lib.box.core import a", "../.."), ("from .lib.box.core import a", ".")],
)
def test_cython_in_a_package_is_built_where_the_code_imports_it(init, root, torches, setup):
    files = {"lib/__init__.py": "", "lib/box/__init__.py": init}
    files["lib/box/setup.py"] = "setup(ext_modules=cythonize('core.pyx'))"
    (command,) = own_build_commands(setup, files)
    assert command.endswith(f" build_ext --build-lib {root})")


def test_a_script_that_leaves_cython_to_setuptools_gets_it(torches, setup):
    torches.wheel("cython", "3.0.0", "2023-07-17")
    files = {"setup.py": "setup(ext_modules=[Extension('net.fast', ['net/fast.pyx'])])"}
    assert "cython" in setup("torch\n", *DRY, files=files).packages


def test_plain_c_is_built_without_a_toolkit_and_then_installed(torches, setup):
    extension, data = "Extension('net.fast', ['f.c'])", "{'net': ['*.cu']}"
    files = {"setup.py": f"setup(name='net', ext_modules=[{extension}], package_data={data})"}
    build, install = own_build_commands(setup, files)
    assert build.endswith("setup.py build_ext --inplace)")
    assert "--no-deps --no-build-isolation" in install


def test_an_address_in_gits_own_protocol_is_cloned_by_git(index, setup):
    for tool in ("setuptools", "wheel"):
        index.wheel(tool, "60.0", "2020-01-01")
    commands = setup("git+git://example.org/tool#egg=tool\n", *DRY).report["plan"]["commands"]
    assert any(each.startswith("git clone -- git://example.org/tool ") for each in commands)
    assert not any("git+git:" in each for each in commands)


def test_several_own_extensions_share_one_finding(index, setup):
    for tool in ("setuptools", "wheel"):
        index.wheel(tool, "60.0", "2020-01-01")
    files = {f"{name}/setup.py": "setup(ext_modules=[Extension('k', ['k.c'])])" for name in "ab"}
    (finding,) = setup("wheel\n", *DRY, files=files).report["findings"]
    assert finding["evidence"] == ["a/setup.py line 1", "b/setup.py line 1"]
    assert len(finding["remedy"]) == 2


def test_a_build_that_only_another_files_package_awaits_is_a_note_and_moves_nothing(index, setup):
    index.wheel("setuptools", "70.0.0", "2024-05-21")
    index.wheel("wheel", "0.43.0", "2024-03-11")
    for version in ("3.2.0", "3.3.0"):
        index.wheel("mmdet", version, "2024-01-01", files={"mmdet/__init__.py": "import apex"})
    run = setup("mmdet==3.2.0\n", *YES, files={"run.py": "", "old/tool.py": "import mmdet"})
    assert (run.report["verdict"], run.finding("build-needed")["severity"]) == ("unknown", "note")
    assert "3.3.0" not in run.err
