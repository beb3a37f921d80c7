"""What `setup` takes a project to need."""

import pytest

from tests.setup_command.runs import DRY, YES
from tests.support.dated_index import commit


def test_only_a_mapped_import_is_added_and_a_dry_run_builds_and_visits_nothing(
    index, setup, tmp_path
):
    ran = tmp_path / "ran"
    for name in ("pyyaml", "mystery", "six"):
        index.wheel(name, "1.0", "2020-01-01")
    index.wheel("antlr", "1.0", "2019-01-01")
    index.source("antlr", "2.0", "2020-01-01", "six", ran=ran)
    lines = f"--extra-index-url {index.root}/theirs\nantlr\nclip @ git+{index.root}/clip.git\n"
    files = {"a.py": "import yaml, mystery", "setup.py": f"open({str(ran)!r}, 'w')"}
    run = setup(lines, *DRY, files=files)
    assert run.packages == {"antlr": "2.0", "six": "1.0", "pyyaml": "1.0"}
    assert run.finding("package-missing")["evidence"] == ["a.py line 1: mystery"]
    listed = {each["what"] for each in run.report["resolved"]["addresses"]}
    assert listed == {f"{index.root}/theirs", f"git+{index.root}/clip.git"}
    assert not ran.exists()
    assert [path for path in index.asked if "theirs" in path or "clip" in path] == []


def test_lines_that_name_no_package_do_not_stop_the_rest(index, setup):
    index.wheel("six", "1.0", "2020-01-01")
    run = setup("python>=3.6\nos\npkg-resources==0.0.0\nsix\n", *DRY)
    assert (run.code, run.packages) == (0, {"six": "1.0"})
    assert [each["severity"] for each in run.report["findings"]] == ["note"] * 3


def test_a_project_that_cannot_be_read_is_not_called_healthy(index, setup):
    index.wheel("six", "1.0", "2020-01-01")
    assert setup("six\n", *DRY, files={"a.py": "print 'old'"}).report["verdict"] == "unknown"
    assert setup(None, *YES).report["verdict"] == "unknown"


def test_a_plain_folder_of_the_projects_gets_an_install_and_no_build(index, setup, folder):
    files = {"tools/setup.py": "from setuptools import setup\nsetup(name='tools')"}
    commands = setup("tools @ file:tools\n", *DRY, files=files).report["plan"]["commands"]
    assert commands[-1].endswith(f" --no-deps '{folder}/tools'")


def test_a_submodule_that_was_not_cloned_is_fetched_before_its_build(index, setup, folder):
    (folder / "submodules/knn").mkdir(parents=True)
    run = setup("./submodules/knn\n", *DRY, files={".gitmodules": "path = submodules/knn"})
    fetch, build = run.report["plan"]["commands"][-2:]
    assert fetch.endswith("submodule update --init --recursive")
    assert build.endswith(f"--build '{folder}/submodules/knn'")


def test_a_much_used_package_is_found_by_its_module_and_a_namesake_is_not(index, setup):
    for name in ("six", "connected-components-3d", "cc3d", "likelihood"):
        index.wheel(name, "1.0", "2020-01-01")
    run = setup("six\n", *DRY, files={"a.py": "import cc3d, likelihood"})
    assert run.packages == {"six": "1.0", "connected-components-3d": "1.0"}
    assert run.finding("package-missing")["evidence"] == ["a.py line 1: likelihood"]


def test_a_subfolders_files_say_what_only_its_own_code_means(index, setup):
    for name in ("six", "pyyaml", "rare-api", "unused"):
        index.wheel(name, "1.0", "2020-01-01")
        index.wheel(name, "2.0", "2021-01-01")
    files = {
        "main.py": "import yaml",
        "eval/run.py": "import yaml, rare",
        "eval/requirements.txt": "pyyaml==1.0\nunused\n",
        "eval/README.md": "Run `pip install rare-api==1.0`.",
    }
    run = setup("six\n", *DRY, files=files)
    assert run.packages == {"six": "2.0", "pyyaml": "2.0", "rare-api": "1.0"}
    assert "eval/README.md line 1; imported in eval/run.py line 1" in run.out


def test_a_missing_module_may_be_in_a_submodule_that_was_not_cloned(index, setup, folder):
    index.wheel("six", "1.0", "2020-01-01")
    files = {".gitmodules": '[submodule "a"]\n\tpath = libs/a\n', "a.py": "import mystery"}
    assert "submodule update --init" in setup("six\n", *DRY, files=files).out
    (folder / "libs/a/data").mkdir(parents=True)
    assert "submodule update" not in setup(None, *DRY).out


def test_a_submodules_folder_is_not_taken_for_the_package_of_its_name(index, setup):
    index.wheel("dependencies", "7.0", "2023-01-01")
    index.wheel("six", "1.16", "2023-01-01")
    files = {
        ".gitmodules": '[submodule "net"]\n\tpath = dependencies/net\n',
        "main.py": "from dependencies.net.src import model",
    }
    run = setup("six\n", *DRY, files=files)
    assert run.packages == {"six": "1.16"}
    assert any("submodule update" in line for line in run.report["plan"]["commands"])


def test_a_scripts_requirements_may_lie_beside_it(index, setup, folder):
    index.wheel("einops", "0.6.0", "2023-01-01")
    index.wheel("einops", "0.7.0", "2023-10-01")
    script = "pip install -r requirements.txt\n"
    commit(folder, "2024-07-01", {"env/install.sh": script, "env/requirements.txt": "einops<0.7"})
    assert setup(None, *DRY).packages == {"einops": "0.6.0"}
    elsewhere = f"git clone https://example.org/other\ncd other\n{script}"
    commit(folder, "2024-07-01", {"env/install.sh": elsewhere, "main.py": "import einops"})
    assert setup(None, *DRY).packages == {"einops": "0.7.0"}


def test_a_subfolder_with_all_the_code_has_the_main_dependency_file(index, setup, folder):
    index.wheel("einops", "0.3.0", "2020-09-01")
    index.wheel("einops", "0.8.0", "2024-04-01")
    index.wheel("unimported", "1.0", "2020-09-01")
    inner = {"net/requirements.txt": "einops\nunimported\n", "net/train.py": "import einops"}
    commit(folder, "2021-01-01", inner)
    commit(folder, "2025-01-01", {"README.md": "Hello"})
    run = setup(None, *DRY)
    assert run.packages == {"einops": "0.3.0", "unimported": "1.0"}
    assert "net/requirements.txt line 2" in run.out
    commit(folder, "2025-01-01", {"lib/__init__.py": "import einops"})
    assert setup(None, *DRY).packages == {"einops": "0.8.0"}


@pytest.mark.parametrize(
    ("name", "packages"), [("Logger", {}), ("program", {"tensorboard": "2.0"})]
)
def test_a_script_in_a_package_may_import_the_file_beside_it(name, packages, index, setup):
    index.wheel("six", "1.0", "2020-01-01")
    index.wheel("tensorboard", "2.0", "2020-01-01")
    files = {"net/__init__.py": "", "net/tensorboard.py": "class Logger: pass"}
    files["net/train.py"] = f"from tensorboard import {name}\nif __name__ == '__main__': pass"
    assert setup("six\n", *DRY, files=files).packages == {"six": "1.0", **packages}


def test_examples_count_if_the_readme_links_their_folder_and_are_else_named(index, setup):
    index.wheel("six", "1.0", "2020-01-01")
    index.wheel("tqdm", "4.0", "2020-01-01")
    files = {
        "main.py": "import six",
        "demo/cam/run.py": "import tqdm",
        "demo/app.py": "import flask",
    }
    run = setup("six\n", *YES, files={**files, "README.md": "Try [the demo](demo/cam)."})
    assert (run.report["verdict"], run.packages) == ("healthy", {"six": "1.0", "tqdm": "4.0"})
    assert "its tests, examples and the like, which also import flask" in run.report["not_checked"]


def test_a_readmes_commented_install_names_the_package_of_an_import(index, setup):
    for name, version in (
        ("six", "1.0"),
        ("asr-onnx", "1.0"),
        ("asr-onnx", "2.0"),
        ("idle", "1.0"),
    ):
        index.wheel(name, version, "2020-01-01")
    readme = "```python\n# pip3 install -U idle asr-onnx==1.0\nimport asr_onnx\n```\n"
    run = setup("six\n", *DRY, files={"README.md": readme, "main.py": "import asr_onnx"})
    assert run.packages == {"six": "1.0", "asr-onnx": "2.0"}


def test_paths_in_a_subfolders_main_file_start_in_that_folder(index, setup, folder):
    for tool in ("setuptools", "wheel"):
        index.wheel(tool, "60.0", "2020-01-01")
    script = "from setuptools import setup\nsetup(name='tools')"
    files = {"net/requirements.txt": "-e ./tools\n", "net/tools/setup.py": script}
    commit(folder, "2024-01-01", {**files, "net/train.py": ""})
    last = setup(None, *DRY).report["plan"]["commands"][-1]
    assert f" -e '{folder}/net/tools'" in last


def test_a_commented_install_changes_neither_the_main_file_nor_the_order_of_steps(torches, setup):
    steps = "pip install -r requirements.txt\n# pip install -r old.txt\npip install torch==2.3.1"
    files = {"README.md": steps, "old.txt": "torch==1.11.0\n", "main.py": "import torch"}
    run = setup("torch==1.13.1\n", *DRY, "--gpu", "A100", files=files)
    assert run.packages["torch"] == "2.3.1"
    files["README.md"] = "# pip install -r old.txt"
    assert setup("", *DRY, "--gpu", "T4", files=files).packages["torch"] == "2.3.1"


def test_one_name_may_be_a_package_in_one_file_and_the_projects_own_in_another(index, setup):
    index.wheel("datasets", "2.11.0", "2023-03-29", files={"datasets/__init__.py": "load = 1"})
    files = {"main.py": "from datasets import load", "vision/datasets.py": "build = 1"}
    files["vision/train.py"] = "from datasets import build"
    assert setup("datasets\n", *YES, files=files).report["verdict"] == "healthy"


def test_a_clone_inside_another_clone_keeps_its_own_address(index, setup):
    for tool in ("setuptools", "wheel"):
        index.wheel(tool, "60.0", "2020-01-01")
    steps = "git clone https://example.org/{0}.git\ncd {0}\npip install -e .\n"
    files = {"README.md": steps.format("outer") + steps.format("inner"), "a.py": "import inner"}
    commands = setup("wheel\n", *DRY, files=files).report["plan"]["commands"]
    assert commands[-1].endswith(" git+https://example.org/inner.git")


def test_a_path_that_only_the_top_has_starts_there(index, setup, folder):
    for tool in ("setuptools", "wheel"):
        index.wheel(tool, "60.0", "2020-01-01")
    files = {"net/requirements.txt": "-e ./tools\n", "tools/pyproject.toml": "[project]\nname='t'"}
    files["README.md"] = "pip install -r net/requirements.txt"
    commit(folder, "2024-01-01", {**files, "net/train.py": ""})
    last = setup(None, *DRY).report["plan"]["commands"][-1]
    assert f" -e '{folder}/tools'" in last


@pytest.mark.parametrize(
    ("steps", "place"),
    [
        ("git clone {url} blur", "blur"),
        ("git clone https://example.org/net\ncd net\ngit clone {url} blur", "blur"),
        ("cd net\ngit clone {url} blur", "net/blur"),
        ("cd ..\ngit clone {url} ../blur", None),
        ("git clone {url} /opt/blur", None),
    ],
)
def test_a_module_that_the_readme_clones_gets_that_command(steps, place, index, setup, folder):
    index.wheel("six", "1.0", "2020-01-01")
    url = "https://example.org/motion-blur"
    files = {"README.md": steps.format(url=url), "net/a.py": "", "main.py": "import blur"}
    (step,) = setup("six\n", *DRY, files=files).finding("package-missing")["remedy"]
    assert step["command"] == (place and f"git clone {url} '{folder}/{place}'")


def test_a_clone_keeps_its_submodules(index, setup):
    index.wheel("six", "1.0", "2020-01-01")
    readme = "git clone --recurse-submodules https://example.org/blur"
    files = {"README.md": readme, "main.py": "import blur"}
    (step,) = setup("six\n", *DRY, files=files).finding("package-missing")["remedy"]
    assert step["command"].startswith("git clone --recursive https://example.org/blur ")


@pytest.mark.parametrize(
    ("lines", "taken"),
    [
        ("pytorch<=1.13.1", "1.13.1"),
        ("pytorch<2\ntorch==2.3.1", "2.3.1"),
        ("pytorch==1.0.2", "2.3.1"),
    ],
)
def test_a_bound_for_pytorch_holds_for_torch(lines, taken, torches, setup):
    run = setup(lines, *DRY, "--gpu", "A100")
    assert run.packages["torch"] == taken
    assert run.finding("line-not-understood")
