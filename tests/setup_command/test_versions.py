"""The date, the Python and the versions that `setup` chooses."""

import platform
import random
import sys
from types import SimpleNamespace

import pytest

from envdoctor import explain
from envdoctor.commands.setup import pythons
from envdoctor.model.versions import satisfies
from tests.setup_command.runs import DRY, PYTHON, YES, untracked
from tests.support.dated_index import commit


def test_the_date_is_the_dependency_files_and_a_new_major_release_is_left_out(
    torches, setup, folder
):
    torches.wheel("einops", "0.7.0", "2023-10-01")
    torches.wheel("einops", "0.9.0", "2025-01-01")
    commit(folder, "2024-06-27", {"requirements.txt": "einops\nnumpy\n"})
    commit(folder, "2026-01-01", {"README.md": "Hello"})
    run = setup(None, *DRY)
    assert run.report["resolved"]["as_of"] == "2024-06-27"
    assert (run.code, run.packages) == (0, {"einops": "0.7.0", "numpy": "1.26.4"})
    assert untracked(folder) == []
    assert explain(run.out).resolved.packages == run.packages
    assert setup(None, *DRY, "--as-of", "2025-02-01").packages["einops"] == "0.9.0"


def test_the_history_of_names_bounds_what_packages_and_the_project_import(index, setup):
    index.wheel("diffusers", "0.25.1", "2024-01-17", "huggingface-hub")
    for version, day in (("0.25.2", "2024-10-09"), ("0.26.0", "2024-10-18")):
        index.wheel("huggingface-hub", version, day)
    for version, day in (("1.23.5", "2022-11-20"), ("1.26.4", "2024-02-05")):
        index.wheel("numpy", version, day)
    code = {"a.py": "from numpy import float\n"}
    run = setup("diffusers==0.25.1\n", *DRY, day="2024-12-01", files=code)
    assert (run.packages["huggingface-hub"], run.packages["numpy"]) == ("0.25.2", "1.23.5")


def test_the_python_is_one_for_which_the_pins_have_wheels_or_else_the_pin_moves(index, setup):
    index.wheel("av", "8.0", "2020-01-01", tag="cp38-cp38-manylinux1_x86_64")
    for version in ("9.0", "10.0"):
        index.wheel("av", version, "2022-01-01", tag="cp310-cp310-manylinux1_x86_64")
    run = setup("av==8.0\n", "--dry-run", "--json", "--platform", "linux", day="2022-06-01")
    assert (run.report["resolved"]["python"], run.packages) == ("3.8", {"av": "8.0"})
    run = setup(None, *DRY, "--platform", "linux")
    assert run.packages == {"av": "9.0"}
    assert "has no wheel for Python 3.10" in run.report["plan"]["changes"][0]


def test_one_of_two_packages_with_the_same_files_is_kept(index, setup):
    index.wheel("opencv-python", "4.0", "2020-01-01")
    index.wheel("opencv-python-headless", "4.5", "2020-01-01")
    index.wheel("augment", "1.0", "2020-01-01", "opencv-python-headless")
    assert set(setup("opencv-python\naugment\n", *DRY).packages) == {"opencv-python", "augment"}


def test_an_index_without_dates_is_named(index, setup):
    index.gives_dates = False
    index.wheel("six", "1.0", "2026-01-01")
    run = setup("six\n", *DRY)
    assert run.packages == {"six": "1.0"}
    assert "the index gives no dates" in run.report["resolved"]["dated_by"]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("nowhere\n", "line 1 asks for nowhere, which no package index has"),
        ("six==99\n", "line 1 asks for six==99, and there is no such release"),
        ("user==1.0\nsix==1.0\n", "user==1.0 requires six>=2, but requirements.txt line 2"),
        ("six>=2\nsix<2\n", "six>=2 (requirements.txt line 1) and six<2 (requirements.txt line 2)"),
        ("torch==99\n", "line 1 asks for torch==99"),
    ],
)
def test_no_solution_names_its_cause_and_makes_nothing(lines, cause, index, setup, folder):
    index.wheel("six", "1.0", "2020-01-01")
    index.wheel("six", "2.0", "2020-01-01")
    index.wheel("user", "1.0", "2020-01-01", "six>=2")
    run = setup(lines, *YES)
    assert (run.code, untracked(folder)) == (1, [])
    assert cause in run.finding("no-solution")["title"]


@pytest.mark.parametrize("seed", range(3))
def test_whatever_is_not_as_it_was_required_is_named(seed, index, setup):
    """Five packages of three releases each require each other at random, and three are pinned."""
    chance, names, required = random.Random(seed), "abcde", {}

    bounds = [
        "",
        *(sign + version for sign in (">=", "<=", "==") for version in ("1.0", "2.0", "3.0")),
    ]
    for position, name in enumerate(names):
        for version in (1, 2, 3):
            others = [other for other in names[position + 1 :] if chance.random() < 0.4]
            needs = required[name, f"{version}.0"] = {
                other: chance.choice(bounds) for other in others
            }
            index.wheel(
                name, f"{version}.0", f"{2017 + version}-01-01", *map("".join, needs.items())
            )
    pins = {name: f"{chance.randint(1, 3)}.0" for name in chance.sample(names, 3)}
    run = setup("".join(f"{n}=={v}\n" for n, v in pins.items()), *DRY, day="2019-06-01")
    assert run.report["resolved"], run.report["findings"]
    changed = {change[0] for change in run.report["plan"]["changes"]}
    assert changed == {name for name in pins if run.packages[name] != pins[name]}
    named = " ".join(line for each in run.report["findings"] for line in each["evidence"])
    for name, version in run.packages.items():
        for other, specifier in required[name, version].items():
            is_met = satisfies(run.packages[other], specifier)
            assert is_met or f"{name}=={version} requires {other}" in named


def test_a_package_is_not_taken_years_back_for_a_newer_requirement(index, setup):
    index.wheel("first", "1.0", "2024-01-01", "fsspec")
    index.wheel("fsspec", "1.0", "2024-01-01")
    index.wheel("fsspec", "2.0", "2024-02-01")
    index.wheel("second", "1.0", "2020-01-01", "fsspec")
    index.wheel("second", "2.0", "2024-01-01", "fsspec<2")
    assert setup("first==1.0\nsecond\n", *DRY).packages["second"] == "2.0"


def test_an_added_package_that_has_no_solution_is_dropped_and_named(index, setup):
    index.wheel("six", "1.0", "2020-01-01")
    index.wheel("scann", "1.0", "2020-01-01", "six>=2")
    index.wheel("mxnet", "1.0", "2020-01-01")
    run = setup("six==1.0\n", *DRY, files={"side.py": "import scann, mxnet"})
    assert run.packages == {"six": "1.0", "mxnet": "1.0"}
    left_out = run.finding("package-missing")
    assert (left_out["title"][:17], left_out["severity"]) == ("scann is left out", "warning")


def test_a_placeholder_gives_way_to_the_package_that_has_its_module(index, setup, tmp_path):
    index.source("sklearn", "0.0.post12", "2023-12-01", ran=tmp_path / "ran")
    index.wheel("scikit-learn", "1.5.0", "2024-05-21")
    run = setup("sklearn\n", *DRY, files={"a.py": "import sklearn"})
    assert run.packages == {"scikit-learn": "1.5.0"}


@pytest.fixture
def clashing(index):
    index.wheel("codec", "1.0", "2023-01-01", "wire<4")
    index.wheel("wire", "3.0", "2022-01-01")
    index.wheel("wire", "5.0", "2024-01-01")
    return index


@pytest.mark.parametrize("direct", [[], ["wire==5.0"]])
def test_the_projects_own_override_holds(direct, clashing, setup, folder):
    table = f"[project]\nname = 'a'\ndependencies = {['codec==1.0', *direct]}\n"
    table += "[tool.uv]\noverride-dependencies = ['wire>=5']\n"
    commit(folder, "2024-07-01", {"pyproject.toml": table})
    run = setup(None, *DRY)
    assert (run.code, run.packages) == (0, {"codec": "1.0", "wire": "5.0"})
    assert "wire<4" in run.finding("requirement-conflict")["evidence"][0]


def test_a_frozen_list_gives_way_where_a_written_one_has_no_solution(clashing, setup):
    lines = "codec==1.0\nwire==5.0\nin-house==0.1\n"
    assert setup(lines, *DRY).finding("no-solution")
    for number in range(25):
        clashing.wheel(f"part{number}", "1.0", "2023-01-01")
        lines += f"part{number}==1.0\n"
    run = setup(lines, *DRY)
    assert (run.packages["codec"], run.packages["wire"]) == ("1.0", "3.0")
    assert "wire==5.0" in run.report["plan"]["changes"][0]
    assert "in-house is left out" in run.finding("package-missing")["title"]


def test_a_version_that_only_conda_can_spell_binds_nothing(index, setup, folder):
    index.wheel("tzdata", "2024.1", "2024-02-01")
    commit(folder, "2024-07-01", {"environment.yml": "dependencies:\n- tzdata=2024a=h0c5_0\n"})
    assert setup(None, *DRY).packages == {"tzdata": "2024.1"}


def test_a_name_that_has_left_the_index_gives_way_to_one_with_its_module(index, setup):
    index.wheel("av", "13.1", "2024-02-01")
    run = setup("pyav>=13\n", *DRY)
    assert run.packages == {"av": "13.1"}
    assert "-> av, which has the same module" in run.report["plan"]["changes"][0]


def test_a_readmes_no_deps_holds(clashing, setup):
    files = {"README.md": "    pip install codec --no-deps\n", "main.py": "import codec"}
    assert setup("wire==5.0\n", *DRY, files=files).packages == {"codec": "1.0", "wire": "5.0"}


def test_a_new_major_that_is_needed_comes_with_its_patches(index, setup):
    for version, day in (("1.10.9", "2023-06-07"), ("2.0", "2023-06-30"), ("2.3.0", "2023-08-23")):
        index.wheel("pydantic", version, day)
    index.wheel("trainer", "1.0", "2023-08-01", "pydantic>=2")
    assert setup("trainer\n", *DRY, day="2023-08-31").packages["pydantic"] == "2.3.0"


def test_a_release_that_excludes_a_pythons_first_patch_is_taken(index, setup):
    index.wheel("ffmpeg-kit", "1.0", "2020-01-01")
    index.wheel("ffmpeg-kit", "2.0", "2024-01-01", python=">=3.10.1")
    assert setup("ffmpeg-kit\n", *DRY).packages == {"ffmpeg-kit": "2.0"}


def test_a_release_for_a_later_patch_than_the_installed_one_is_not_taken(index, setup):
    index.wheel("ffmpeg-kit", "1.0", "2020-01-01")
    index.wheel("ffmpeg-kit", "2.0", "2024-01-01", python=f">={PYTHON}.{sys.version_info[2] + 1}")
    assert setup("ffmpeg-kit\n", *YES).packages == {"ffmpeg-kit": "1.0"}


def test_a_pre_release_gives_way_to_its_final_release(index, setup):
    index.wheel("lib", "1.0", "2024-01-01", tag="cp27-cp27m-manylinux1_x86_64")
    index.wheel("lib", "1.1rc0", "2024-06-01")
    index.wheel("lib", "1.1", "2024-08-01")
    index.wheel("lib", "1.2", "2024-12-01")
    assert setup("lib\n", *DRY).packages == {"lib": "1.1"}
    assert setup("lib==1.1rc0\n", *DRY).packages == {"lib": "1.1rc0"}


@pytest.mark.parametrize(("day", "python"), [("2021-12-07", "3.9"), ("2023-07-01", "3.10")])
def test_a_python_that_was_new_at_the_date_gives_way(day, python):
    everything = ["3.9", "3.10", "3.11"]
    resolver = SimpleNamespace(newest=lambda wanted, question: {})
    assert pythons.choose(everything, {}, day, None, everything, resolver) == python


def test_a_subfolders_pin_gives_way_before_an_imported_package_and_is_named(index, setup):
    index.wheel("six", "1.0", "2020-01-01")
    index.wheel("scikit-image", "0.20.0", "2023-03-01", "pillow>=9")
    index.wheel("scikit-image", "0.15.0", "2019-03-01", tag="cp27-cp27m-win32")
    index.wheel("pillow", "8.0.0", "2020-10-01")
    index.wheel("pillow", "9.2.0", "2022-07-01")
    files = {"main.py": "import six", "eval/score.py": "import skimage, PIL"}
    files["eval/requirements.txt"] = "scikit-image==0.15.0\npillow==8.0.0\n"
    run = setup("six\n", *DRY, files=files)
    assert run.packages == {"six": "1.0", "scikit-image": "0.20.0", "pillow": "9.2.0"}
    changed = [each.split()[0] for each in run.report["plan"]["changes"]]
    assert changed == ["scikit-image==0.15.0", "pillow==8.0.0"]


@pytest.mark.parametrize(("code", "python"), [("import cv2", "3.11"), ("", "3.12")])
def test_an_imported_package_with_no_release_for_the_python_leads_to_an_older_one(
    code, python, index, setup, monkeypatch
):
    present = {each: pythons.InstalledPython(f"{each}.9", "python") for each in ("3.11", "3.12")}
    monkeypatch.setattr(pythons, "installed", lambda listing: present)
    index.wheel("six", "1.0", "2020-01-01")
    index.wheel("opencv-python", "4.5", "2023-01-01", tag=f"cp311-cp311-linux_{platform.machine()}")
    files = {"main.py": code, "old/unused.py": "import cv2"}
    run = setup("six\n", "--dry-run", "--json", day="2026-01-01", files=files)
    assert run.report["resolved"]["python"] == python
    assert ("opencv-python" in run.packages) is bool(code)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("requirements.txt", "-r deps/base.txt\n"),
        ("environment.yml", "dependencies:\n  - pip:\n    - -r deps/base.txt\n"),
        (
            "pyproject.toml",
            '[project]\nname = "p"\ndynamic = ["dependencies"]\n'
            '[tool.setuptools.dynamic]\ndependencies = {file = ["deps/base.txt"]}\n',
        ),
        ("setup.cfg", "[options]\ninstall_requires = file: deps/base.txt\n"),
    ],
)
def test_the_date_is_that_of_an_included_file_if_it_is_later(file, text, index, setup, folder):
    index.wheel("tqdm", "4.0", "2020-01-01")
    index.wheel("tqdm", "4.1", "2022-01-01")
    commit(folder, "2021-01-01", {file: text, "deps/base.txt": "tqdm\n"})
    assert setup(None, *DRY).packages["tqdm"] == "4.0"
    commit(folder, "2023-01-01", {"deps/base.txt": "tqdm>=4\n"})
    run = setup(None, *DRY)
    assert run.packages["tqdm"] == "4.1"
    assert "the last commit of deps/base.txt" in run.out


@pytest.mark.parametrize("specifier", ["==0.24.1", "<0.25", "~=0.24.0"])
def test_a_release_with_invalid_metadata_gives_way_to_the_next_valid_one(specifier, index, setup):
    index.wheel("pytz", "2019.1", "2019-01-01")
    for version, needed in (("0.24.1", "2011k"), ("0.24.2", "2011k"), ("0.25.0", "2017.2")):
        index.wheel("pandas", version, "2019-03-01", f"pytz>={needed}")
    index.wheel("pandas", "1.0.0", "2020-01-01", "pytz")
    run = setup(f"pandas{specifier}\n", *DRY)
    assert run.packages["pandas"] == "0.25.0"
    assert "invalid metadata" in run.report["plan"]["changes"][0]


def test_an_imported_pin_with_no_release_for_the_python_leads_to_a_later_one(
    index, setup, monkeypatch
):
    present = {each: pythons.InstalledPython(f"{each}.9", "python") for each in ("3.8", "3.9")}
    monkeypatch.setattr(pythons, "installed", lambda listing: present)
    old, new = (f"cp{each}-cp{each}-linux_{platform.machine()}" for each in (38, 39))
    for name in ("h5py", "lxml"):
        index.wheel(name, "1.0", "2020-01-01", tag=old)
        index.wheel(name, "1.1", "2021-01-01", tag=new)
    index.wheel("opencv-python", "4.4", "2020-01-01", tag=old)
    index.wheel("opencv-python", "4.5", "2021-01-01", tag=new)
    pins, code = "h5py==1.0\nlxml==1.0\nopencv-python==4.5\n", {"main.py": "import cv2"}
    run = setup(pins, "--dry-run", "--json", day="2022-01-01", files=code)
    assert (run.report["resolved"]["python"], run.packages["opencv-python"]) == ("3.9", "4.5")


def test_the_date_gives_way_where_all_its_releases_have_invalid_metadata(index, setup):
    index.wheel("pytz", "2019.1", "2019-01-01")
    index.wheel("seaborn", "0.9.0", "2019-01-01", "pandas")
    index.wheel("pandas", "0.24.1", "2019-02-01", "pytz>=2011k")
    index.wheel("pandas", "0.24.2", "2019-03-01", "pytz>=2011k")
    index.wheel("pandas", "0.25.0", "2019-07-01", "pytz")
    assert setup("seaborn\n", *DRY, day="2019-05-01").packages["pandas"] == "0.25.0"
