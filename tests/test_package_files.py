"""The files of packages beside torch: gone, half written, another's, or built for NumPy 1."""

import shutil
from importlib.machinery import EXTENSION_SUFFIXES

import pytest

from tests.support import compiled

FOR_NUMPY_1 = "numpy.core._multiarray_umath module compiled against ABI version"
FOR_NUMPY_2 = f"numpy._core._multiarray_umath {FOR_NUMPY_1}"
OLD_PYBIND11 = "pybind11 numpy support requires numpy.core.multiarray"


def install(env, name, version, files, requires=None):
    """Write a distribution's files and an exact RECORD. The text of a .so is compiled into it."""
    for file, text in files.items():
        path = env.write(file, text)
        if file.endswith(".so"):
            compiled.library(path, text=text)
    env.record(name, version, requires=requires)
    lines = [f"{file},sha256=0,{(env.site / file).stat().st_size}\r\n" for file in files]
    env.write(f"{name}-{version}.dist-info/RECORD", "".join(lines))


@pytest.fixture
def check(env, doctor):
    """Return the id and severity of each finding about files, and the plan's commands."""

    def run(**options):
        report = doctor("--python", env.python, "--json", **options).report
        found = [(f["id"], f["severity"]) for f in report["findings"]]
        ids = ("install-damaged", "package-shadowed", "package-missing", "numpy-abi")
        return [each for each in found if each[0] in ids], report["plan"]["commands"]

    return run


def reinstall(pin):
    return f"python -m pip install --force-reinstall --no-deps {pin}"


@pytest.mark.parametrize(
    ("text", "severity"), [(FOR_NUMPY_1, "error"), (OLD_PYBIND11, "note"), (FOR_NUMPY_2, None)]
)
def test_the_binary_tells_which_numpy_a_package_was_built_for(text, severity, env, check):
    install(env, "fast", "1.0", {"fast/__init__.py": "", "fast/a.so": "", "fast/b.so": text})
    found, commands = check()
    assert found == ([("numpy-abi", severity)] if severity else [])
    assert ["fast>1.0" in command for command in commands] == [True] * (severity == "error")


def test_the_bounds_of_an_old_build_do_not_undo_its_upgrade(env, check):
    files = {"numba/__init__.py": "", "numba/a.so": FOR_NUMPY_1}
    install(env, "numba", "0.58.1", files, requires="numpy<1.27")
    found, [command] = check()
    assert found == [("numpy-abi", "error")]
    assert "numba>0.58.1" in command


def test_beside_numpy_1_an_old_build_is_sound(env, check):
    shutil.rmtree(env.site / "numpy-2.4.6.dist-info")
    env.package("numpy", "1.26.4")
    install(env, "fast", "1.0", {"fast/__init__.py": "", "fast/a.so": FOR_NUMPY_1})
    assert check() == ([], [])


PEFT = {
    "peft/__init__.py": "from . import core\n",
    "peft/core.py": "def run(a, b):\n    pass\n",
    "peft/extra/rare.py": "x = 1\n",
    "peft/tests/test_it.py": "x = 1\n",
    "peft/benchmarks/speed.py": "x = 1\n",
    "tests/__init__.py": "x = 1\n",
}


@pytest.mark.parametrize(
    ("file", "content", "severity"),
    [
        ("peft/__init__.py", None, "error"),
        ("peft/core.py", None, "error"),
        ("peft/core.py", "", "error"),
        ("peft/core.py", "def run(a,", "error"),
        ("peft/core.py", "run = None", None),
        ("peft/extra/rare.py", None, "warning"),
        ("peft/tests/test_it.py", None, None),
        ("peft/benchmarks/speed.py", None, None),
        ("tests/__init__.py", None, None),
    ],
)
def test_a_lost_file_is_an_error_only_if_the_import_needs_it(file, content, severity, env, check):
    install(env, "peft", "0.22.0", PEFT)
    (env.site / file).unlink()
    if content is not None:
        env.write(file, content)
    expected = ([("install-damaged", severity)], [reinstall("peft==0.22.0")])
    assert check() == (expected if severity else ([], []))


def test_a_lost_folder_is_noticed_at_any_depth(env, check):
    files = {"peft/__init__.py": "import peft.a.b.c\n"}
    files.update({f"peft/{folder}/__init__.py": "#" for folder in ("a", "a/b", "a/b/c")})
    install(env, "peft", "0.22.0", files)
    assert check() == ([], [])
    shutil.rmtree(env.site / "peft/a/b/c")
    assert check() == ([("install-damaged", "error")], [reinstall("peft==0.22.0")])


FOR_THIS_PYTHON = f"peft/_c{EXTENSION_SUFFIXES[0]}"


@pytest.mark.parametrize(
    "beside", ["peft/other.py", "peft/_c.py", "peft/_c.abi3.so", FOR_THIS_PYTHON]
)
def test_a_module_for_another_python_counts_if_nothing_stands_in(beside, env, check):
    files = {"peft/__init__.py": "#", "peft/_c.cpython-36m-x86_64-linux-gnu.so": "", beside: ""}
    install(env, "peft", "0.22.0", files)
    expected = [("install-damaged", "warning")], [reinstall("peft==0.22.0")]
    assert check() == (expected if beside == "peft/other.py" else ([], []))


def test_an_upgrade_leaves_out_what_only_the_old_release_misses(env, check):
    install(env, "huggingface_hub", "2.8.0", {"huggingface_hub/__init__.py": "#"})
    files = {"diffusers/__init__.py": "from huggingface_hub import cached_download\n"}
    files["diffusers/utils/__init__.py"] = "#"
    files["diffusers/utils/dynamic_modules_utils.py"] = files["diffusers/__init__.py"]
    install(env, "diffusers", "0.25.1", files, requires="aiofiles<24")
    commands = " ".join(check()[1])
    assert "diffusers==" in commands
    assert "aiofiles" not in commands
    install(env, "peft", "0.22.0", PEFT, requires="aiofiles")
    assert "aiofiles" in " ".join(check()[1])


def test_two_opencvs_work_until_one_is_uninstalled(env, check):
    install(
        env, "opencv_python", "4.8.1", {"cv2/__init__.py": "#", "cv2/cv2.so": FOR_NUMPY_1 * 999}
    )
    files = {"cv2/__init__.py": "import os", "cv2/cv2.so": FOR_NUMPY_2}
    install(env, "opencv_python_headless", "4.12.0", files)
    assert check() == ([("package-shadowed", "note")], [])
    shutil.rmtree(env.site / "cv2")
    shutil.rmtree(env.site / "opencv_python-4.8.1.dist-info")
    expected = [("install-damaged", "error")], [reinstall("opencv-python-headless==4.12.0")]
    assert check() == expected


def test_a_namespace_is_shared_on_purpose_and_a_module_is_not(env, check):
    install(env, "protobuf", "7.0", {"google/__init__.py": "# A licence.\n"})
    install(env, "other", "1.0", {"google/__init__.py": "import pkgutil\n"})
    assert check() == ([], [])
    install(env, "datasets", "5.2.0", {"datasets/__init__.py": "import os, sys\n"})
    install(env, "intruder", "1.0", {"datasets/__init__.py": "import os\n"})
    found, commands = check()
    assert found == [("package-shadowed", "warning")]
    assert commands == ["python -m pip uninstall -y intruder", reinstall("datasets==5.2.0")]


def test_what_a_killed_pip_leaves(env, check):
    install(env, "peft", "0.22.0", PEFT, requires="regex")
    install(env, "regex", "2026.1", {"regex/__init__.py": "#"})
    for name in ("regex", "regex-2026.1.dist-info"):
        (env.site / name).rename(env.site / f"~{name[1:]}")
    env.write("regex/half.py")
    found, (remove, put_back) = check()
    assert found == [("install-damaged", "error")]
    removed = [word.strip("'").rpartition("/")[2] for word in remove.split()[2:]]
    assert (removed, put_back) == (
        ["regex", "~egex", "~egex-2026.1.dist-info"],
        reinstall("regex==2026.1"),
    )
    install(env, "regex", "2026.2", {"regex/__init__.py": "#"})
    assert check() == ([("install-damaged", "note")], [])


def test_a_half_written_numpy_states_another_version(env, check):
    env.record("numpy", "2.4.6", files=["numpy/__init__.py"])
    for name in ("numpy", "numpy-2.4.6.dist-info"):
        (env.site / name).rename(env.site / f"~{name[1:]}")
    env.write("numpy/__init__.py")
    env.write("numpy/version.py", "__version__ = '2.3.0'\n")
    found, commands = check()
    assert (found, commands[1:]) == ([("install-damaged", "error")], [reinstall("numpy==2.4.6")])


def test_a_record_that_was_never_finished(env, check):
    env.write("half-1.0.dist-info/METADATA", "Name: half\nVersion: 1.0\n")
    command = "python -m pip install --no-deps --ignore-installed half==1.0"
    assert check() == ([("install-damaged", "warning")], [command])


@pytest.mark.parametrize(
    ("code", "script", "required", "severity"),
    [
        ("", "", None, "warning"),
        ("def mine(): pass", "from datasets import mine", None, "note"),
        ("def mine(): pass", "from datasets import mine", "datasets", "warning"),
        ("def mine(): pass", "import datasets\ndatasets.load('a')", None, "error"),
        ("import datasets", "", None, "error"),
        ("if __name__ == '__main__': pass", "", None, "note"),
        ("if __name__ == '__main__': pass", "import datasets\ndatasets.load('a')", None, "error"),
    ],
)
def test_a_users_file_that_hides_a_package(
    code, script, required, severity, env, check, tmp_path, monkeypatch
):
    install(env, "datasets", "5.2.0", {"datasets/__init__.py": "def load(): pass"})
    (tmp_path / "train.py").write_text(script)
    install(env, "trl", "1.0", {"trl/__init__.py": "#"}, requires=required)
    (tmp_path / "datasets.py").write_text(code)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert check() == ([("package-shadowed", severity)], [])


def test_a_deep_file_that_is_deleted_after_the_install_is_noticed(env, check):
    files = {"tool/__init__.py": "from . import a", "tool/a.py": "import tool.b.c.d.e"}
    install(env, "tool", "1.0", {**files, "tool/b/c/d/e.py": "#"})
    assert check() == ([], [])
    shutil.rmtree(env.site / "tool/b")
    assert check() == ([("install-damaged", "error")], [reinstall("tool==1.0")])


def test_a_package_without_a_record_is_a_fault_only_if_it_is_not_whole(env, check):
    env.write("sklearn/__init__.py", "from .base import clone")
    found, (command,) = check()
    assert found == [("install-damaged", "error")]
    assert "install scikit-learn" in command
    env.write("sklearn/base.py", "clone = 1")
    assert check() == ([], [])
