"""The subfolders that a project installs as packages."""

import shlex
import subprocess
import sys

import pytest

from envdoctor.manifests.folder import read_folder
from tests.setup_command.runs import DRY, UV, YES
from tests.support.dated_index import commit

BACKEND = """
import os, zipfile
def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    if config_settings == {"editable_mode": "compat"}:
        open("linked whole", "w").close()
    return build_wheel(wheel_directory)
def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    open("built", "w").close()
    name, info = "transformers-4.0-py3-none-any.whl", "transformers-4.0.dist-info/"
    metadata = "Metadata-Version: 2.1\\nName: transformers\\nVersion: 4.0\\nRequires-Dist: six<2\\n"
    with zipfile.ZipFile(os.path.join(wheel_directory, name), "w") as wheel:
        wheel.writestr("fork.pth", os.path.abspath("src"))
        wheel.writestr(info + "METADATA", metadata)
        wheel.writestr(info + "WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr(info + "RECORD", "")
    return name
"""
PYPROJECT = """
[project]
name = "transformers"
dynamic = ["version", "dependencies"]
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
"""
SCRIPT = "from setuptools import setup\nsetup(name='Some_Tools')"


def fork_in(subfolder):
    files = {"pyproject.toml": PYPROJECT, "backend.py": BACKEND}
    files["src/transformers/__init__.py"] = "import six\nOnlyInTheFork = 1"
    files = {f"{subfolder}/{name}": text for name, text in files.items()}
    return {**files, "train.py": "from transformers import OnlyInTheFork"}


@pytest.fixture
def upstream(index):
    index.wheel("transformers", "4.30.0", "2023-06-08")
    index.wheel("user", "1.0", "2020-01-01", "transformers")
    index.wheel("six", "1.0", "2019-01-01")
    for name in ("six", "setuptools", "wheel"):
        index.wheel(name, "60.0", "2020-01-01")


def test_a_fork_that_the_readme_installs_replaces_the_indexs_package(upstream, setup, folder):
    files = {**fork_in("our fork"), "README.md": "pip install -e 'our fork/'"}
    run = setup("transformers==4.30.0\nuser\n", *YES, files=files)
    assert (run.report["verdict"], run.packages["transformers"]) == ("healthy", "4.0")
    assert run.packages["six"] == "1.0"
    assert "\n-e file:our%20fork\n" in (folder / "envdoctor-lock.txt").read_text()


@pytest.mark.parametrize("line", ["-e fork", "./fork"])
def test_the_lock_file_installs_the_folder_in_another_copy_of_the_project(
    line, upstream, setup, folder, tmp_path
):
    setup(line, *YES, files=fork_in("fork"))
    moved, again = folder.rename(tmp_path / "moved"), tmp_path / "again"
    linked = moved / "fork/linked whole"
    assert linked.exists() == line.startswith("-e")
    if linked.exists():
        linked.unlink()
    subprocess.run([UV, "venv", "--python", sys.executable, again], check=True)
    lock = (moved / "envdoctor-lock.txt").read_text().replace("THIS_FILE", "envdoctor-lock.txt")
    for command in (each for each in lock.splitlines() if each.startswith("#   uv ")):
        subprocess.run([UV, *shlex.split(command)[2:], "--python", again], cwd=moved, check=True)
    subprocess.run([again / "bin/python", "train.py"], cwd=moved, check=True)
    assert linked.exists() == line.startswith("-e")


def test_a_dry_run_lists_the_folders_build_and_does_not_run_it(upstream, setup, folder):
    run = setup("-e ./fork\n", *DRY, files=fork_in("fork"))
    assert f"--no-deps -e '{folder}/fork'" in run.report["plan"]["commands"][-1]
    assert run.report["verdict"] == "unknown"
    assert not (folder / "fork/built").exists()


def test_a_folders_bound_holds_for_a_package_that_is_there_already(upstream, setup):
    assert setup("six\n-e fork\n", *YES, files=fork_in("fork")).packages["six"] == "1.0"


def test_a_folders_bound_does_not_move_a_pin_of_the_projects(upstream, setup):
    run = setup("six==60.0\n-e fork\n", *YES, files=fork_in("fork"))
    assert run.packages["six"] == "60.0"
    (unmet,) = run.finding("requirement-conflict")["evidence"]
    assert unmet == "transformers 4.0 requires six<2; taken: 60.0"


@pytest.mark.parametrize("line", ["from toolbox.nets import Net", "from toolbox import Net"])
def test_the_very_module_and_name_are_taken_from_a_folder(line, upstream, setup):
    files = {**fork_in("fork"), "fork/src/toolbox/__init__.py": "", "train.py": line}
    assert setup("./fork\n", *YES, files=files).code == 1


def test_a_folder_that_rules_out_the_python_is_installed_by_pip_too(upstream, setup, folder):
    files = fork_in("fork")
    files["fork/backend.py"] = BACKEND.replace("Requires-Dist: six<2", "Requires-Python: <3.7")
    assert setup("./fork\n", *YES, files=files).code == 0
    assert " --ignore-requires-python -r " in (folder / "envdoctor-lock.txt").read_text()


def test_a_folder_that_cannot_be_imported_is_not_healthy(upstream, setup):
    files = {**fork_in("fork"), "fork/src/toolbox.py": "1 / 0", "train.py": "import toolbox"}
    run = setup("-e fork\n", *YES, files=files)
    assert (run.code, run.finding("import-failed")["title"]) == (1, "Importing toolbox fails.")


def test_a_folder_without_a_package_is_named_as_such(upstream, setup):
    title = setup("six\n_vendor/\n", *DRY).finding("build-needed")["title"]
    assert title == "vendor is to come from _vendor/, which holds no package."


@pytest.mark.parametrize(
    ("projects", "folders", "allowed"),
    [
        ("", "<3.8", ""),
        ("", ">=3.6,<3.8", ">=3.6"),
        (">=3.8", ">=3.11", ">=3.8,>=3.11"),
        ("<3.10", "~=3.11", ">=3.11"),
    ],
)
def test_a_folder_gives_a_valid_name_and_its_oldest_python(projects, folders, allowed, folder):
    files = {
        "requirements.txt": "./a\n-e ../..",
        "setup.py": f"setup(python_requires={projects!r})",
    }
    files["a/setup.py"] = f"setup(name='My Tool', python_requires={folders!r})"
    needs = read_folder(str(commit(folder, "2024-01-01", files)))
    assert ([want.name for want in needs.wants], needs.requires_python) == (["my-tool"], allowed)


def folders_of(folder, readme, files):
    tools = {"libs/tools/setup.py": SCRIPT, "libs/tools/toolbox/__init__.py": ""}
    commit(folder, "2024-01-01", {**tools, "README.md": readme, **files})
    return [(want.name, want.url) for want in read_folder(str(folder)).wants if want.url]


@pytest.mark.parametrize(
    "readme",
    [
        "pip install -e libs/tools",
        "pip install ./libs/tools[train]",
        "cd libs\npip install -e tools",
        "cd libs/tools && python setup.py develop",
        "cd project\npip install -e libs/tools/",
        "git clone https://example.org/project.git\ncd project/libs/tools\npip install .",
    ],
)
def test_each_way_to_install_a_subfolder_gives_it_under_its_own_name(folder, readme):
    found = folders_of(folder, readme, {"train.py": "import toolbox"})
    assert found == [("some-tools", "libs/tools")]


@pytest.mark.parametrize(
    ("readme", "files"),
    [
        ("pip install -e libs/tools", {"train.py": "import numpy"}),
        ("pip install -e libs/tools", {"libs/tools/run.py": "import toolbox"}),
        ("pip install -e libs/tools", {"tests/test_a.py": "import toolbox"}),
        ("pip install -e libs/tools", {"train.py": "import toolbox", "toolbox.py": ""}),
        ("pip install -e libs/tools", {"a/run.py": "import toolbox", "a/toolbox/__init__.py": ""}),
        (
            "pip install -e libs/tools",
            {"a/run.py": "import toolbox\n'__main__'", "a/toolbox.py": "", "a/__init__.py": ""},
        ),
        ("You may also `pip install -e libs/tools`.", {"train.py": "import toolbox"}),
        ("pip install -e other/libs/tools", {"train.py": "import toolbox"}),
        (
            "pip install -e libs/tools",
            {"train.py": "import toolbox", "libs/tools/setup.py": "setup(x=CUDAExtension('a'))"},
        ),
    ],
)
def test_a_subfolder_that_is_unused_optional_or_compiled_is_not_asked_for(folder, readme, files):
    assert folders_of(folder, readme, files) == []


def test_a_module_in_a_package_does_not_hide_a_folders_from_its_neighbours(folder):
    files = {"a/net.py": "import toolbox", "a/toolbox.py": "", "a/__init__.py": ""}
    assert folders_of(folder, "pip install -e libs/tools", files) == [("some-tools", "libs/tools")]


def test_an_editable_folder_is_never_taken_for_the_indexs_package_of_its_name(folder):
    readme = "git clone https://example.org/kit.git\npip install -e kit"
    found = folders_of(folder, readme, {"train.py": "import kit"})
    assert found == [("kit", "git+https://example.org/kit.git")]


def test_a_folder_comes_with_the_others_that_the_steps_install(folder):
    files = {"train.py": "import deep", "b/setup.py": "", "b/python/deep/__init__.py": ""}
    found = folders_of(folder, "pip install ./libs/tools\npip install ./b", files)
    assert found == [("some-tools", "libs/tools"), ("b", "b")]


def test_the_projects_own_clone_is_not_taken_for_a_subfolder_of_its_name(folder):
    files = {"train.py": "import inner", "net/setup.py": "", "net/inner/__init__.py": ""}
    readme = "git clone https://example.org/net\ncd net\npip install -e ."
    assert folders_of(folder, readme, files) == []


def test_a_conda_files_paths_begin_in_its_own_folder(folder):
    files = {"scripts/a.yml": "dependencies:\n  - pip:\n    - -e ../libs/tools"}
    assert folders_of(folder, "", files) == [("some-tools", "libs/tools")]
