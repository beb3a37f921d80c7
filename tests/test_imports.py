"""The imports of installed packages: each prediction is held against the real import."""

import json
import random
import sys

import pytest

import envdoctor
from envdoctor.commands.diagnose import diagnose
from envdoctor.model.distributions import Installed
from envdoctor.model.imports import FailedImport, Imports, Pair
from envdoctor.parse.python_imports import skim
from envdoctor.probes.python.imports import starts
from envdoctor.queries.imports import failing_imports
from tests.support.libraries import follow, install, places, really_failing
from tests.support.snapshots import MATRIX, fact, loud, snapshot
from tests.support.standins import Environment

DIFFUSERS = {
    "diffusers/__init__.py": "from .utils import dynamic_modules_utils\n",
    "diffusers/utils/__init__.py": "",
    "diffusers/utils/dynamic_modules_utils.py": "\nfrom huggingface_hub import cached_download\n",
}
REGISTRY = (
    "import importlib, os\n"
    "names = [v[:-3] for v in os.listdir(__path__[0]) if v.endswith('_arch.py')]\n"
    "_all = [importlib.import_module(f'APP.{name}') for name in names]\n"
)
LISTING = """import os
__all__ = []
for name in os.listdir(__path__[0]):
    if name.endswith(".py") and name[0] != "_" and name != "odd.py":
        __all__.append(name[:-3])
from . import *
"""
LOADS_SUBMODULES = """
def __dir__():
    return ["sub"]


def __getattr__(name):
    if name in __dir__():
        return importlib.import_module(f"LIB.{name}")
    try:
        return globals()[name]
    except KeyError:
        raise AttributeError(name)
"""
USES = {"__init__.py": "from LIB import gone\n"}
USES_MODULE = {"__init__.py": "import LIB.gone\n"}
PLAIN = {"__init__.py": "kept = 1\n"}


def serving(condition):
    return (
        f"def __getattr__(name):\n    if {condition}:\n        return 1\n    raise AttributeError"
    )


def trying(body, handler):
    return {"__init__.py": f"try:\n    {body}\nexcept ImportError:\n    {handler}\n"}


def migrating(table):
    return {
        "__init__.py": "from ._migration import getattr_migration\n"
        "__getattr__ = getattr_migration(__name__)",
        "_migration.py": f"MOVED = {table}\ndef getattr_migration(module):\n"
        "    def serve(name):\n"
        "        if module + ':' + name not in MOVED:\n"
        "            raise AttributeError(name)\n"
        "    return serve\n",
    }


# The importer's files, the provider's files, and whether the import fails.
CASES = {
    "a name is gone": (USES, PLAIN, True),
    "a module is gone": (USES_MODULE, PLAIN, True),
    "only a longer name": (USES, {"__init__.py": "gone_now = was_gone = 1"}, True),
    "behind a star": (USES, {"__init__.py": "from .a import *", "a.py": "kept = 1"}, True),
    "deep, through a cycle": (
        {
            "__init__.py": "from . import a",
            "a.py": "import APP.b.c",
            "b/__init__.py": "import APP.a",
            "b/c.py": "from LIB import (kept,  # a, b\r\n    gone as g)",
        },
        PLAIN,
        True,
    ),
    "in a registry": ({"__init__.py": REGISTRY, "a_arch.py": "import LIB.gone"}, PLAIN, True),
    "in a listed folder": ({"__init__.py": LISTING, "bad.py": "import LIB.gone"}, PLAIN, True),
    "left out of it": ({"__init__.py": LISTING, "odd.py": "import LIB.gone"}, PLAIN, False),
    "beside a registry": ({"__init__.py": REGISTRY, "a.py": "import LIB.gone"}, PLAIN, False),
    "in a file that nothing imports": ({**PLAIN, "a.py": "import LIB.gone"}, PLAIN, False),
    "in a docstring": ({"__init__.py": '"""\nimport LIB.gone\n"""'}, PLAIN, False),
    "reached by a docstring": (
        {"__init__.py": '"""\nimport APP.a\n"""', "a.py": "import LIB.gone"},
        PLAIN,
        False,
    ),
    "under try": (
        {"__init__.py": "try:\n    import LIB.gone\nexcept ImportError:\n    pass"},
        PLAIN,
        False,
    ),
    "under a try that raises": (trying("import LIB.gone", "raise OSError('no')"), PLAIN, True),
    "raised on a condition": (trying("import LIB.gone", "if 0:\n        raise"), PLAIN, False),
    "in both branches": (trying("import LIB.gone", "from LIB import gone"), PLAIN, True),
    "in the first branch": (trying("import LIB.gone", "from LIB import kept"), PLAIN, False),
    "in the second branch": (trying("from LIB import kept", "import LIB.gone"), PLAIN, False),
    "in an else": (trying("import LIB", "pass\nelse:\n    import LIB.gone"), PLAIN, True),
    "in an else that is passed over": (
        trying("import absent", "pass\nelse:\n    import LIB.gone"),
        PLAIN,
        False,
    ),
    "in a try in a docstring": (
        {"__init__.py": '"""\ntry:\n    import LIB.gone\nexcept OSError:\n    raise\n"""'},
        PLAIN,
        False,
    ),
    "no longer migrated": (USES, migrating("{'LIB:kept': 1}"), True),
    "migrated": (USES, migrating("{'LIB:gone': 1}"), False),
    "migrated in a group": (USES, migrating("{f'LIB:{each}': 1 for each in ['gone']}"), False),
    "a submodule": (USES, {**PLAIN, "gone.py": ""}, False),
    "a namespace": (USES_MODULE, {**PLAIN, "gone/a.py": ""}, False),
    "through a star": (USES, {"__init__.py": "from .a import *", "a.py": "gone = 1"}, False),
    "by __getattr__": (USES, {"__init__.py": "__getattr__ = lambda name: name"}, False),
    "by a __getattr__ that names it": (USES, {"__init__.py": serving("name == 'gone'")}, False),
    "by a __getattr__ with a rule": (USES, {"__init__.py": serving("name[0] == 'g'")}, False),
    "beside a __getattr__ for another name": (USES, {"__init__.py": serving("name == 'a'")}, True),
    "beside a __getattr__ for submodules": (USES, {"__init__.py": LOADS_SUBMODULES}, True),
    "by a __getattr__ that runs off its end": (
        USES,
        {"__init__.py": "def __getattr__(n):\n  if n == 'a':\n    raise AttributeError"},
        False,
    ),
    "patched only by a test": (USES, {**PLAIN, "tests/a.py": "import LIB\nLIB.gone = 1"}, True),
    "a module, beside a star of any names": (
        USES_MODULE,
        {"__init__.py": "from .a import *", "a.py": "globals().update(kept=1)"},
        True,
    ),
    "by a __getattr__ that lists it": (USES, {"__init__.py": serving("name in {'gone'}")}, False),
    "beside a __getattr__ with a list": (USES, {"__init__.py": serving("name in {'a'}")}, True),
    "beside a folder of the same name": (
        {"__init__.py": "import LIB.gone", "a.py": "import sys\nsys.path", "v/LIB/__init__.py": ""},
        PLAIN,
        True,
    ),
    "filled by a hook": (
        USES,
        {
            "__init__.py": "from . import a",
            "a.py": "import sys\nsys.meta_path.extend([])\n"
            "vars(sys.modules['LIB'])['go' + 'ne'] = 1",
        },
        False,
    ),
    "by exec": (USES, {"__init__.py": "exec('go' + 'ne = 1')"}, False),
    "set by another file": (
        USES,
        {"__init__.py": "from . import a", "a.py": "import LIB\nLIB.gone = 1"},
        False,
    ),
    "put into sys.modules": (
        USES_MODULE,
        {"__init__.py": "import os, sys\nfor n in ['gone']: sys.modules[f'{__name__}.{n}'] = os"},
        False,
    ),
    "patched by the importer": (
        {
            "__init__.py": "from . import a, b",
            "a.py": "import LIB\nLIB.gone = 1",
            "b.py": USES["__init__.py"],
        },
        PLAIN,
        False,
    ),
    "from a bundled copy": (
        {
            "__init__.py": "import sys\nsys.path.insert(0, __path__[0] + '/v')\nimport LIB.gone",
            "v/LIB/__init__.py": "",
            "v/LIB/gone.py": "",
        },
        PLAIN,
        False,
    ),
}


@pytest.fixture
def bare(tmp_path):
    return Environment(tmp_path / "bare")


def test_each_way_of_having_or_lacking_a_name_is_judged_as_python_does(bare):
    cases = {f"app{number}": case for number, case in enumerate(CASES)}
    for app, case in cases.items():
        lib = app.replace("app", "lib")
        for package, files in zip((app, lib), CASES[case]):
            named = {
                f"{package}/{path}".replace("LIB", lib): text.replace("LIB", lib).replace(
                    "APP", app
                )
                for path, text in files.items()
            }
            install(bare, f"{package} 1.0", named)
    expected = {case for case, (_, _, fails) in CASES.items() if fails}
    assert {cases[app] for app in really_failing(bare.python, *cases)} == expected
    assert {cases[failure.entry] for failure in follow(bare, deep=True).failures} == expected


@pytest.mark.parametrize("head", ["", "from __future__ import annotations"])
def test_a_return_annotation_in_a_namespace_is_judged_as_python_does(head, bare):
    text = f"{head}\nimport collections\ndef read() -> collections.Mapping:\n    pass\n"
    install(bare, "ns_audio 1.0", {"ns/audio/__init__.py": text}, requires="torch")
    install(bare, "ns_core 1.0", {"ns/core/__init__.py": ""})
    predicted = {failure.entry for failure in follow(bare).failures}
    assert predicted == set(really_failing(bare.python, "ns.audio"))


def test_random_packages_are_judged_as_python_does(bare):
    dice = random.Random(0)
    install(bare, "lib 1.0", {"lib/__init__.py": "kept = 1", "lib/there.py": ""})
    wanted = ["import lib.there", "from lib import kept", "from lib import gone", "import lib.gone"]
    wanted += ["from . import a", "from . import b", "from .c import *"] * 2
    forms = ["{}", "{}", "{}  # Why.", "if False:\n    {}", "'''\n{}\n'''"]
    apps = [f"app{number}" for number in range(60)]
    for app in apps:
        files = {
            f"{app}/{name}.py": "\n".join(
                dice.choice(forms).format(line) for line in dice.sample(wanted, 3)
            )
            for name in ("__init__", "a", "b", "c")
        }
        install(bare, f"{app} 1.0", files)
    failing = really_failing(bare.python, *apps)
    assert 10 < len(failing) < 50
    assert {failure.entry for failure in follow(bare, deep=True).failures} == failing


def test_a_skim_reads_every_form_of_import():
    text = "import a.b as c, d\nfrom . import e, \\\n  f\nfrom ..g import *\nfrom ...h import i\n"
    assert skim(text, "p.q") == [
        *[("a.b", None), ("d", None)],
        *[("p.q", "e"), ("p.q", "f"), ("p.g", None)],
    ]


@pytest.fixture
def clashing(env):
    install(env, "diffusers 0.25.1", DIFFUSERS)
    install(env, "huggingface_hub 0.26.0", {"huggingface_hub/__init__.py": ""})
    return env


def test_a_known_clash_is_named_with_its_line_and_the_versions_that_have_the_name(clashing):
    report = envdoctor.check(clashing.python)
    assert loud(report) == ["error package-version-clash"]
    finding = report.findings[0]
    assert finding.package == "diffusers"
    assert finding.evidence == (
        "diffusers/utils/dynamic_modules_utils.py, line 2: huggingface_hub.cached_download",
    )
    assert "to 0.25.2." in finding.details[1]
    saved = json.dumps(report.to_dict())
    assert envdoctor.explain(saved).findings[0].evidence == finding.evidence


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("diffusers/utils/dynamic_modules_utils.py", "import huggingface_hub"),
        ("huggingface_hub/__init__.py", "def cached_download(): pass"),
        ("sitecustomize.py", "import huggingface_hub\nhuggingface_hub.cached_download = print"),
    ],
)
def test_edited_files_outrank_the_history(file, text, clashing):
    clashing.write(file, text)
    assert not really_failing(clashing.python, "diffusers") or file == "sitecustomize.py"
    assert loud(envdoctor.check(clashing.python)) == []


def test_a_lazy_package_is_judged_by_the_history(bare):
    lazy = "import sys\nsys.modules[__name__] = _LazyModule(__name__, globals()['__file__'], {})"
    install(bare, "transformers 4.50.0", {"transformers/__init__.py": lazy})
    install(bare, "old 1.0", {"old.py": "from transformers import AutoModel, AdamW"})
    assert places(follow(bare)) == ["old.py, line 1: transformers.AdamW"]


def test_a_module_that_torchvision_dropped_is_an_api_mismatch(env):
    env.record("torchvision", "0.29.1", files=["torchvision/__init__.py"])
    env.write("torchvision/__init__.py")  # The stand-in's own would end the import first.
    env.write("torchvision/transforms/__init__.py")
    text = "from torchvision.transforms.functional_tensor import rgb_to_grayscale"
    install(env, "basicsr 1.4.2", {"basicsr/__init__.py": text}, requires="torchvision")
    finding = envdoctor.check(env.python).findings[0]
    assert (finding.id, finding.package) == ("torch-api-mismatch", "basicsr")
    assert finding.details[1].endswith("functional_tensor is in torchvision up to 0.16.2.")


@pytest.mark.parametrize(
    ("setuptools", "has_files", "providers"),
    [("82.0.0", False, ["setuptools"]), ("66.1.1", False, [None]), ("82.0.0", True, [])],
)
def test_pkg_resources_is_judged_by_its_files(setuptools, has_files, providers, bare):
    install(bare, f"setuptools {setuptools}", {"setuptools/__init__.py": ""})
    install(bare, "old 1.0", {"old.py": "import pkg_resources"})
    if has_files:
        bare.write("pkg_resources/__init__.py")
    assert [failure.pair.provider for failure in follow(bare).failures] == providers


def test_names_that_numpy_refuses_count_only_at_the_top_level(bare):
    install(bare, "numpy 2.0.0", {"numpy/__init__.py": "def __getattr__(name): 'NaN float_'"})
    install(bare, "a 1.0", {"a.py": "from numpy import NaN, nan"})
    install(bare, "b 1.0", {"b.py": "import numpy as np\nT = [np.bool, np.float_]"})
    install(bare, "c 1.0", {"c.py": "import numpy as np\ndef f():\n    return np.float_"})
    assert places(follow(bare)) == ["a.py, line 1: numpy.NaN", "b.py, line 2: numpy.float_"]
    assert MATRIX.names.versions_with("numpy", "float")[-1] == "1.23.5"


def test_removals_from_the_standard_library_are_judged_as_this_python_does(bare):
    lines = ["from collections import Mapping", "import imp", "import cgi", "import sys, json"]
    apps = [f"app{number}" for number in range(len(lines))]
    for app, line in zip(apps, lines):
        install(bare, f"{app} 1.0", {f"{app}.py": line})
    failing = really_failing(bare.python, *apps)
    assert ("app0" in failing) == (sys.version_info >= (3, 10))
    assert {failure.entry for failure in follow(bare).failures} == failing


def test_modules_that_came_along_with_a_package_are_not_its_failures(bare):
    broken = "import pkg_resources"
    install(
        bare, "tool 1.0", {"tool.py": "", "tool_plugin.py": broken, "tests/__init__.py": broken}
    )
    assert follow(bare) == Imports()


def test_a_spent_budget_is_told_and_deep_has_a_larger_one(bare):
    length = starts.FOR_A_GLANCE.for_each
    install(bare, "long 1.0", chain("long", length, "import pkg_resources"))
    assert follow(bare) == Imports(gaps=("the deeper imports of long; --deep follows them",))
    assert places(follow(bare, deep=True)) == [f"long/m{length}.py, line 1: pkg_resources"]


def chain(name, length, last):
    """The files of a package whose import reaches the line `last` after `length` other files."""
    files = {f"{name}/m{number}.py": f"from . import m{number + 1}" for number in range(length)}
    return {**files, f"{name}/__init__.py": "from . import m0", f"{name}/m{length}.py": last}


def set_format(env, label, version):
    file = env.site / f"{label.replace(' ', '-')}.dist-info/METADATA"
    lines = [line for line in file.read_text().split("\n") if "Metadata-Version" not in line]
    file.write_text("\n".join([f"Metadata-Version: {version}", *lines]))


@pytest.mark.parametrize(
    ("is_chosen", "requires", "own_format", "is_found"),
    [
        (False, "lib", "2.4", False),
        (True, "lib", "2.4", True),
        (False, "lib<3", "2.4", True),
        (False, "lib", "2.1", True),
    ],
)
def test_a_package_that_is_chosen_or_out_of_step_is_followed_far(
    is_chosen, requires, own_format, is_found, bare
):
    install(bare, "lib 3.0", {"lib/__init__.py": ""})
    install(bare, "app 1.0", chain("app", 30, "from lib import gone"), requires)
    if not is_chosen:
        install(bare, "top 1.0", {"top/__init__.py": ""}, "app")
    set_format(bare, "lib 3.0", "2.4")
    set_format(bare, "app 1.0", own_format)
    assert places(follow(bare)) == (["app/m30.py, line 1: lib.gone"] if is_found else [])


def test_the_files_decide_a_name_that_the_history_cannot(bare):
    install(bare, "scipy 1.12.0", {"scipy/__init__.py": LOADS_SUBMODULES.replace("LIB", "scipy")})
    install(bare, "autoapp 1.0", {"app.py": "from scipy import interp", "app_kernels.py": ""})
    assert places(follow(bare)) == ["app.py, line 1: scipy.interp"]


@pytest.mark.parametrize("version", ["1.10.0", "2.99.0.dev1"])
def test_a_name_that_compiled_code_sets_is_not_missed(version, bare):
    install(
        bare, f"torch {version}", {"torch/__init__.py": "", "torch/sparse/__init__.py": "a = 1"}
    )
    code = "from torch.sparse import FloatTensor\nfrom torch.sparse import NoTensor"
    install(bare, "autoapp 1.0", {"app.py": code, "app_kernels.py": ""})
    assert places(follow(bare)) == ["app.py, line 2: torch.sparse.NoTensor"]


@pytest.mark.parametrize("adding", ["__all__.append(name)", "__all__ += [name]"])
def test_a_function_may_add_to_the_names_that_a_star_brings(adding, bare):
    core = (
        "__all__ = ['ones']\nones = 1\n"
        f"def extend(names):\n    global __all__\n    for name in names:\n        {adding}\n"
        "from .umath import *\nfrom . import umath\nextend(umath.__all__)\n"
    )
    files = {"numpy/__init__.py": "from .core import *", "numpy/core.py": core}
    files["numpy/umath.py"] = "__all__ = ['subtract']\nsubtract = 1"
    install(bare, "numpy 1.17.5", files)
    install(bare, "autoapp 1.0", {"app.py": "from numpy import subtract", "app_kernels.py": ""})
    assert places(follow(bare)) == []


@pytest.mark.parametrize(("top", "entries"), [("", ["app.synth"]), ("from . import m0", [])])
def test_the_modules_of_a_package_with_an_empty_top_are_followed(top, entries, bare):
    install(bare, "lib 3.0", {"lib/__init__.py": "'See add_safe_globals().'"})
    files = {**chain("app", 4, ""), "app/__init__.py": top, "app/synth.py": "from lib import gone"}
    install(bare, "app 1.0", {**files, "app/_old.py": "from lib import other"}, "lib")
    assert [failure.entry for failure in follow(bare).failures] == entries


def test_an_api_module_is_followed_where_the_top_module_leaves_it_out(bare):
    install(bare, "lib 3.0", {"lib/__init__.py": ""})
    install(bare, "app 1.0", {"app/__init__.py": "", "app/api.py": "import lib.gone"}, "lib")
    assert [failure.entry for failure in follow(bare).failures] == ["app.api"]


def test_an_attribute_that_a_top_level_statement_takes_is_judged(bare):
    install(bare, "torchaudio 2.9.0", {"torchaudio/__init__.py": ""})
    call = "torchaudio.set_audio_backend('sox')"
    install(bare, "old 1.0", {"old.py": f"import torchaudio\n{call}"})
    install(bare, "wary 1.0", {"wary.py": f"import torchaudio\nif False:\n    {call}"})
    assert really_failing(bare.python, "old", "wary") == {"old"}
    assert places(follow(bare)) == ["old.py, line 2: torchaudio.set_audio_backend"]


def test_a_name_of_a_later_python_is_judged_as_this_python_does(bare):
    install(bare, "new 1.0", {"new.py": "from typing import ReadOnly"})
    assert {each.entry for each in follow(bare).failures} == really_failing(bare.python, "new")


def test_the_lazy_parts_are_followed_where_the_releases_lie_far_apart(bare):
    install(bare, "lib 3.0", {"lib/__init__.py": ""})
    install(bare, "huggingface_hub 0.26.0", {"huggingface_hub/__init__.py": ""})
    files = {"transformers/__init__.py": "", "transformers/trainer.py": "import lib.gone"}
    install(bare, "transformers 4.37.2", files)
    entries = [each.entry for each in follow(bare).failures if each.module == "lib.gone"]
    assert entries == ["transformers.trainer"]


@pytest.mark.parametrize(
    ("protobuf", "before", "fails"),
    [
        ("4.21.1", "", True),
        ("3.20.3", "", False),
        ("4.21.1", "os.environ['PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION'] = 'python'", False),
    ],
)
def test_old_generated_code_fails_beside_protobuf_4(protobuf, before, fails, bare):
    files = ("protobuf/__init__.py", "protobuf/descriptor.py", "_upb/_message.abi3.so")
    install(bare, f"protobuf {protobuf}", {f"google/{file}": "" for file in files})
    generated = "from google.protobuf import descriptor as _descriptor\n"
    generated += "_A = _descriptor.Descriptor(fields=[\n  _descriptor.FieldDescriptor(name='a')])"
    top = f"import os\n{before}\nfrom . import a_pb2"
    install(bare, "app 1.0", {"app/__init__.py": top, "app/a_pb2.py": generated}, "protobuf")
    seen = [(each.place, each.pair.provider) for each in follow(bare).failures]
    assert seen == ([("app/a_pb2.py, line 3", "protobuf")] if fails else [])


def test_a_provider_that_is_not_valid_python_costs_that_one_fact(bare):
    install(bare, "lib 1.0", {"lib.py": "print 'old'"})
    install(bare, "app 1.0", {"app.py": "from lib import name\nimport pkg_resources"})
    found = follow(bare)
    assert places(found) == ["app.py, line 2: pkg_resources"]
    assert "lib.py: Python {}.{} cannot parse it: line 1".format(*sys.version_info) in found.gaps[0]


def test_only_the_first_files_that_cannot_be_parsed_are_listed(bare):
    for number in range(5):
        install(bare, f"old{number} 1.0", {f"old{number}.py": "print 'old'"})
    assert follow(bare, deep=True).gaps[3:] == ("the imports of 2 more such files",)


def listed(*labels, imports=None, **options):
    distributions = fact(tuple(Installed(*label.split()) for label in labels))
    more = {"distributions": distributions, **({"imports": fact(imports)} if imports else {})}
    return snapshot(more=more, **options)


def test_versions_alone_show_a_known_clash():
    clashing = listed("diffusers 0.25.1", "huggingface-hub 0.26.0")
    assert [each.wanted for each in failing_imports(clashing, MATRIX)] == [
        "huggingface_hub.cached_download"
    ]
    assert failing_imports(listed("diffusers 0.25.1", "huggingface-hub 0.25.2"), MATRIX) == []
    assert failing_imports(listed("diffusers 0.25.1", "huggingface-hub 99.0"), MATRIX) == []


@pytest.mark.parametrize(
    ("labels", "holds"),
    [
        (("app 1.0", "lib 2.0"), True),
        (("app 1.0", "lib 2.0+cpu"), True),
        (("app 1.1", "lib 2.0"), False),
        (("app 1.0", "lib 1.0"), False),
        (("lib 2.0",), False),
    ],
)
def test_a_recorded_failure_holds_only_for_its_versions(labels, holds):
    failure = FailedImport(Pair("app", "1.0", "lib", "2.0"), "lib", "gone", "app", "app.py", 1)
    changed = listed(*labels, imports=Imports((failure,)))
    assert failing_imports(changed, MATRIX) == ([failure] if holds else [])
    assert bool(loud(diagnose(changed, MATRIX))) == holds


def test_a_refuted_pair_does_not_vouch_for_other_versions():
    seen = Imports(refuted=(Pair("diffusers", "0.25.1", "huggingface-hub", "0.26.0"),))
    assert not failing_imports(
        listed("diffusers 0.25.1", "huggingface-hub 0.26.0", imports=seen), MATRIX
    )
    assert failing_imports(
        listed("diffusers 0.25.1", "huggingface-hub 0.27.0", imports=seen), MATRIX
    )


def test_deep_imports_the_stack_and_overrules_or_confirms_a_prediction(bare):
    bare.torch("2.13.0+cpu")
    bare.write("torch/__init__.py", "__version__ = '2.13.0'")
    install(bare, "lib 1.0", {"lib.py": ""})
    install(bare, "fails 1.0", {"fails.py": "from lib import gone"})
    hidden_patch = "import lib\nnames = vars(lib)\nnames['go' + 'ne'] = 1\nfrom lib import gone"
    install(bare, "works 1.0", {"works.py": hidden_patch})
    install(bare, "pandas 99.0", {"pandas.py": "raise ValueError('dtype size changed')"})
    findings = envdoctor.check(bare.python, deep=True, timeout=60).findings
    assert {(f.package, f.id, f.severity, f.follows) for f in findings if f.package} == {
        ("fails", "package-version-clash", "error", None),
        ("fails", "import-failed", "error", "package-version-clash"),
        ("works", "package-version-clash", "note", None),
        ("pandas", "import-failed", "error", None),
    }


def test_a_missing_module_is_one_error_whether_or_not_it_is_required(env):
    install(env, "stating 1.0", {"stating.py": "import yaml"}, requires="PyYAML>=5")
    install(env, "silent 1.0", {"silent.py": "import pkg_resources"})
    install(env, "plugin 1.0", {"plugin.py": "import its_host"})
    report = envdoctor.check(env.python)
    assert loud(report) == ["error package-missing"] * 2
    assert {finding.details[0] for finding in report.findings if finding.is_problem} == {
        "Fails: import stating, at stating.py, line 1.",
        "Fails: import silent.",
    }
    assert "setuptools<=81.0.0" in " ".join(report.plan.commands)


def test_a_module_that_its_installed_distribution_lacks_is_not_installed_again(env):
    install(env, "setuptools 66.1.1", {"setuptools/__init__.py": ""})
    install(env, "old 1.0", {"old.py": "import pkg_resources"})
    report = envdoctor.check(env.python)
    assert (loud(report), report.plan.commands) == (["error package-missing"], ())
    assert "setuptools is installed, but without pkg_resources" in str(report)


@pytest.mark.parametrize(("first_line", "code"), [("", 1), ("import shim", 0)])
def test_run_lets_a_script_go_that_supplies_the_lacking_name(
    first_line, code, clashing, doctor, tmp_path
):
    (tmp_path / "shim.py").write_text("import huggingface_hub as hub\nhub.cached_download = print")
    (tmp_path / "train.py").write_text(f"print('started')\n{first_line}\nimport diffusers")
    result = doctor("run", "--", clashing.python, tmp_path / "train.py")
    assert (result.code, result.out) == (code, "" if code else "started\n")


@pytest.mark.parametrize(("module", "code"), [("app", 0), ("app.api", 1)])
def test_run_stops_only_a_script_that_imports_the_failing_part(module, code, env, doctor, tmp_path):
    install(env, "lib 3.0", {"lib/__init__.py": ""})
    install(env, "app 1.0", {"app/__init__.py": "", "app/api.py": "import lib.gone"}, "lib")
    (tmp_path / "train.py").write_text(f"print('started')\nimport {module}")
    result = doctor("run", "--", env.python, tmp_path / "train.py")
    assert (result.code, result.out) == (code, "" if code else "started\n")


def lazy_hub(env, version, name):
    start = (
        "def _attach(table):\n"
        "    def get(name):\n"
        "        if name not in table['download']:\n"
        "            raise AttributeError(name)\n"
        "    return get, dir\n"
        f"_TABLE = {{'download': [{name!r}]}}\n"
        "__getattr__, __dir__ = _attach(_TABLE)\n"
    )
    files = {"huggingface_hub/__init__.py": start, "huggingface_hub/download.py": f"{name} = 1"}
    install(env, f"huggingface_hub {version}", files)


@pytest.mark.parametrize(
    ("version", "offered", "wanted", "is_reported"),
    [
        ("99.0", "other", "cached_download", True),
        ("0.27.0.dev0", "other", "cached_download", True),
        ("99.0", "cached_download", "cached_download", False),
        ("99.0", "other", "in_no_release", False),
        ("0.25.0.dev0", "other", "cached_download", False),
    ],
)
def test_a_lazy_release_outside_the_history_lacks_what_the_one_before_lacked(
    version, offered, wanted, is_reported, bare
):
    lazy_hub(bare, version, offered)
    install(bare, "app 1.0", {"app.py": f"from huggingface_hub import {wanted}"})
    reported = [each.wanted for each in follow(bare).failures]
    assert reported == ([f"huggingface_hub.{wanted}"] if is_reported else [])
