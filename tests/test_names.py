"""The history of names: built from small wheels on loopback, and as it is shipped."""

import gzip
import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envdoctor.knowledge.name_tables import release_set
from envdoctor.knowledge.names import (
    Answer,
    Clash,
    ImportNeed,
    Names,
    Nearest,
    Release,
    Removal,
    Span,
    from_folder,
)
from maintenance.names import FOLDER, PACKAGES, modules, stdlib, survey
from maintenance.names.__main__ import configured_index, main
from maintenance.names.tables import index_table, ranges
from tests.support.index import LocalIndex

YES, NO, UNKNOWN = Answer.YES, Answer.NO, Answer.UNKNOWN
SHIPPED = from_folder(str(FOLDER))

HUB = {
    "hub/__init__.py": "from . import nn\nfrom .score import score\nfrom .api import *",
    "hub/api.py": "def fetch(): ...",
    "hub/nn.py": "class Linear: ...",
    "hub/score.py": "def score(): ...",
    "hub/_native.cpython-311-x86_64-linux-gnu.so": "",
    "hub/broken.py": "print 'old'",
    "hub/assets/icons/a.png": "",
    "hub/compat.py": "import sys, hub\nsys.modules['hub.legacy'] = hub\nhub.nn.Patched = 1",
}
OLD_HUB = {**HUB, "hub/api.py": "def fetch(): ...\ndef cached(): ...", "hub/old.py": ""}
NEW_HUB = {**HUB, "hub/nn.py": "class Linear: ...\nclass Norm: ..."}


def app(source):
    return {
        "app/__init__.py": "raise SystemExit('never run')\nfrom . import core",
        "app/core.py": source,
        "app/optional.py": "from hub import never",
    }


@pytest.fixture
def index(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with LocalIndex() as index:
        index.add("hub-0.9-py3-none-any.whl", OLD_HUB, date="2019-12-31")
        index.add("hub-1.0-py3-none-any.whl", OLD_HUB)
        index.add("hub-1.1.0-py3-none-any.whl", OLD_HUB)
        index.add("hub-1.1.1-py3-none-any.whl", OLD_HUB, yanked=True)
        index.add("hub-1.1.2-py3-none-any.whl", HUB)
        index.add("hub-2.0.0-py3-none-any.whl", NEW_HUB)
        index.add("hub-2.0.0-cp39-cp39-win_amd64.whl", {**NEW_HUB, "hub/_windows.pyd": ""})
        index.add("hub-3.0.0rc1-py3-none-any.whl", NEW_HUB)
        index.add("app-1.0-py3-none-any.whl", app("from hub import cached"), ["hub (>=1.0)"])
        index.add("app-2.0-py3-none-any.whl", app("import imp\nfrom hub import fetch"))
        index.add("app-3.0-py3-none-any.whl", app("import hub\nclass A(hub.nn.Norm): ..."))
        yield index


@pytest.fixture
def rebuild(index, tmp_path):
    listed = {"since": "2020-01-01", "packages": {"app": ["app"], "hub": ["hub"]}}
    (tmp_path / "list.json").write_text(json.dumps(listed))

    def run(*arguments, folder="names", cache="cache"):
        (tmp_path / folder).mkdir(exist_ok=True)
        for name in ("python.json", "refused.json", "compiled.json"):
            (tmp_path / folder / name).write_bytes((FOLDER / name).read_bytes())
        places = {"--list": "list.json", "--folder": folder, "--cache": cache}
        options = [f"{option}={tmp_path / name}" for option, name in places.items()]
        return main(["--index", index.url, *options, *arguments])

    return run


@pytest.fixture
def names(rebuild, tmp_path):
    assert rebuild("--write") == 0
    return from_folder(str(tmp_path / "names"))


def test_a_name_is_present_absent_or_unknown(names):
    expected = {
        ("1.0.0+cpu", "hub", "cached"): YES,
        ("1.1.2", "hub", "cached"): NO,
        ("1.1.2", "hub", "nn"): YES,
        ("1.1.2", "hub", "__file__"): UNKNOWN,
        ("1.1.2", "hub.old", None): NO,
        ("1.1.2", "hub.old.deeper", "anything"): NO,
        ("1.1.2", "hub", "nn.Norm"): NO,
        ("2.0", "hub", "nn.Norm"): YES,
        ("2.0", "hub", "score.attribute_of_the_function"): UNKNOWN,
        ("2.0", "hub._native", None): YES,
        ("2.0", "hub._native", "anything"): UNKNOWN,
        ("2.0", "hub._native.inner", None): UNKNOWN,
        ("2.0", "hub._windows", None): UNKNOWN,
        ("1.0", "hub._windows", None): NO,
        ("2.0", "hub.broken", "anything"): UNKNOWN,
        ("2.0", "hub.assets", None): YES,
        ("2.0", "hub.assets.icons", None): UNKNOWN,
        ("2.0", "hub.legacy", "anything"): UNKNOWN,
        ("2.0", "hub.nn", "Patched"): UNKNOWN,
        ("0.9", "hub", "never"): UNKNOWN,
        ("2.0.1", "hub", "never"): UNKNOWN,
        ("2.0.0.dev0", "hub", "never"): UNKNOWN,
        ("2.0", "hubris", None): UNKNOWN,
    }
    assert {question: names.has(*question) for question in expected} == expected


def test_the_history_is_exact_within_a_minor(names):
    assert names.history("hub", "cached") == [Span(YES, "1.0", "1.1.1"), Span(NO, "1.1.2", "2.0.0")]
    assert names.versions_with("hub", "cached") == ["1.0", "1.1.0"]
    assert names.history("other") == names.versions_with("other") == names.releases("other") == []


def test_a_release_has_its_requirements_and_its_needs(names):
    assert names.releases("App")[0] == Release("1.0", "2030-01-10", False, "", ("hub>=1.0",))
    assert names.needs("app", "1.0") == [ImportNeed("hub", "cached", "app.core")]
    assert names.needs("app", "9.0") is None


def test_a_clash_is_mended_from_either_side(names):
    installed = {"App": "1.0", "hub": "2.0.0", "other": "1"}
    [clash] = names.clashes(installed)
    assert clash == Clash("app", "1.0", "hub", "2.0.0", (ImportNeed("hub", "cached", "app.core"),))
    assert names.mends(clash, "hub", installed) == Nearest("1.1.0", None)
    assert names.mends(clash, "app", installed) == Nearest(None, "2.0")
    assert names.mends(clash, "app", {**installed, "python": "3.12.1"}) == Nearest(None, "3.0")
    assert names.clashes({"app": "1.0", "hub": "2.1.0"}) == names.clashes({"app": "1.0"}) == []


def test_a_removal_from_python_clashes_unless_a_backport_is_installed(names):
    installed = {"app": "2.0", "python": "3.13.0"}
    [clash] = names.clashes(installed)
    assert (clash.provider, clash.needs[0].module) == ("python", "imp")
    assert names.mends(clash, "python", installed) == Nearest("3.11", None)
    assert names.clashes({**installed, "python": "3.11.9"}) == []
    assert names.clashes({**installed, "zombie_imp": "0.0.2"}) == []


def test_a_rebuild_gives_the_same_bytes_and_fetches_no_wheel_twice(rebuild, index, tmp_path):
    assert rebuild() == 1
    assert not list((tmp_path / "names").glob("*.gz"))
    assert rebuild("--write", folder="other", cache="fresh") == 0
    index.files.clear()
    assert rebuild("--write") == 0
    for path in (tmp_path / "other").iterdir():
        assert path.read_bytes() == (tmp_path / "names" / path.name).read_bytes()
    assert rebuild("hub") == 0


def test_only_the_sources_of_a_big_wheel_are_fetched(rebuild, index):
    members = {"hub/a.py": "a = 1", "hub/big.so": bytes(5_000_000), "hub/b.py": "b = 1"}
    index.add("hub-4.0-cp311-cp311-manylinux2014_x86_64.whl", members)
    assert rebuild("--write") == 0
    assert index.sent < 500_000


@pytest.mark.parametrize(
    ("fault", "message"), [("serves_json", "cannot list app"), ("serves_ranges", "cannot read app")]
)
def test_an_index_that_falls_short_is_named(fault, message, rebuild, index, tmp_path, capsys):
    setattr(index, fault, False)
    assert rebuild("--write") == 2
    assert message in capsys.readouterr().err
    assert not list((tmp_path / "names").glob("*.gz"))


def test_the_default_index_is_that_of_pip(monkeypatch):
    pytest.importorskip("pip")
    monkeypatch.setenv("PIP_INDEX_URL", "https://mirror.example/simple")
    assert configured_index() == "https://mirror.example/simple"


@settings(derandomize=True, database=None, deadline=None)
@given(st.integers(0, 2**500))
def test_a_set_of_releases_survives_being_written(releases):
    assert release_set(ranges(releases)) == releases


def test_a_wheel_gives_its_outermost_modules():
    paths = "cv/__init__.py cv/a/__init__.py ns/pb/__init__.py ns/pb/a.py six.py tests/__init__.py"
    assert modules.modules_of([*paths.split(), "x.libs/a.so", "nv/libz.so"]) == {
        "cv",
        "ns.pb",
        "six",
    }


def test_the_survey_maps_only_a_module_that_is_plainly_a_ranked_distributions():
    pairs = [("dm-tree", "tree"), ("Squat", "squat"), ("one", "cc3d"), ("big", "big")]
    pairs += [("big", "stray"), ("ns-a", "ns"), ("ns-b", "ns"), ("cuml-cu12", "cuml")]
    pairs += [("seq", "seq"), *((f"seq{n}", "seq") for n in range(9))]
    pairs += [("log", "log"), *((f"other{n}", "log") for n in range(9))]
    ranking = ["seq1", "dm-tree", "one", "big", "ns-a", "ns-b", "cuml-cu12", "seq", "log"]
    assert survey.choose(pairs, ranking) == {
        "big": ["big"],
        "cc3d": ["one"],
        "seq": ["seq", "seq1"],
        "tree": ["dm-tree"],
    }


def test_a_removal_is_what_no_later_python_has():
    found = {(3, 1): {"a", "a.f", "b", "b.f", "c"}, (3, 2): {"b"}, (3, 3): {"b", "c"}}
    assert stdlib.removals(found, {"a": ["old-a"]}) == [
        {"python": "3.2", "restored_by": (), "names": ["b.f"]},
        {"python": "3.2", "restored_by": ("old-a",), "names": ["a"]},
    ]


@pytest.mark.parametrize(
    ("module", "name", "without", "with_it"),
    [
        ("huggingface_hub", "cached_download", "0.26.0", "0.25.2"),
        ("diffusers", "Flux2Pipeline", "0.35.2", "0.36.0"),
        ("torchvision.transforms.functional_tensor", None, "0.17.0", "0.16.2"),
        ("pkg_resources", None, "82.0.0", "81.0.0"),
        ("transformers", "AdamW", "4.50.0", "4.49.0"),
        ("transformers", "Qwen3ForCausalLM", "4.50.3", "4.51.0"),
        ("torch._six", None, "2.0.0", "1.13.1"),
        ("torch", "nn.RMSNorm", "2.3.1", "2.4.0"),
    ],
)
def test_known_bounds(module, name, without, with_it):
    assert SHIPPED.has(without, module, name) is NO
    assert SHIPPED.has(with_it, module, name) is YES
    versions = SHIPPED.versions(SHIPPED.provider(module))
    assert abs(versions.index(without) - versions.index(with_it)) == 1


@pytest.mark.parametrize(
    ("version", "module", "name"),
    [
        ("2.4.1", "torch", "bfloat16"),
        ("1.26.4", "numpy", "Tester"),
        ("4.57.1", "transformers", "requires_backends"),
        ("2.4.6", "numpy.distutils.core", None),
        ("3.20.3", "google.protobuf.pyext._message", None),
        ("0.6.13", "timm.models.beit", "__all__"),
        ("2.2.0", "lightning.pytorch.plugins.precision.amp", "MixedPrecisionPlugin"),
        ("1.9.5", "pytorch_lightning.accelerators", "GPUAccelerator"),
        ("5.0.0", "transformers", "BertTokenizerFast"),
        ("5.0.0", "transformers.tokenization_utils_fast", None),
    ],
)
def test_what_is_made_at_run_time_is_never_absent(version, module, name):
    assert SHIPPED.has(version, module, name) is not NO


def test_a_stack_is_judged_from_the_index_alone():
    opened = []
    names = Names(lambda name: opened.append(name) or (FOLDER / name).read_bytes())
    installed = {"diffusers": "0.25.1", "huggingface_hub": "0.26.2", "torch": "2.4.1+cu121"}
    [clash] = names.clashes(installed)
    assert [need.name for need in clash.needs] == ["cached_download"]
    assert opened == ["index.gz"]
    assert names.mends(clash, "huggingface-hub", installed) == Nearest("0.25.2", None)
    assert names.mends(clash, "diffusers", installed).newer == "0.29.0"


def test_a_mend_may_leave_some_needs_unknown():
    installed = {"datasets": "5.2.0", "huggingface-hub": "0.25.2"}
    [clash] = SHIPPED.clashes(installed)
    assert SHIPPED.has("1.31.0", "huggingface_hub.utils", "httpx.RequestError") is UNKNOWN
    assert SHIPPED.mends(clash, "huggingface-hub", installed) == Nearest(None, "1.31.0")


def test_the_standard_library_and_the_map_of_modules():
    assert SHIPPED.removal("collections", "Mapping") == Removal("3.10", ())
    assert SHIPPED.removal("distutils.version", "LooseVersion").restored_by[0] == "setuptools"
    assert SHIPPED.removal("collections") is None
    assert SHIPPED.distributions("sklearn.metrics") == ("scikit-learn",)
    assert SHIPPED.distributions("google.protobuf.message") == ("protobuf",)
    assert SHIPPED.distributions("google") == SHIPPED.distributions("utils") == ()


@pytest.mark.filterwarnings("ignore")
def test_this_python_lacks_the_names_that_it_is_said_to_have_lost():
    rows = json.loads((FOLDER / "python.json").read_bytes())["removals"]
    for row in rows:
        if tuple(map(int, row["python"].split("."))) <= sys.version_info:
            for module, _, name in (each.rpartition(".") for each in row["names"]):
                assert not (module in sys.modules and hasattr(sys.modules[module], name)), name


def test_the_shipped_files_are_small_and_agree():
    packages = json.loads(PACKAGES.read_bytes())["packages"]
    assert sum(path.stat().st_size for path in FOLDER.iterdir()) < 3_000_000
    derived = index_table(packages, lambda name: (FOLDER / name).read_bytes())
    assert gzip.decompress(derived) == gzip.decompress((FOLDER / "index.gz").read_bytes())
