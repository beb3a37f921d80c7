"""The replay of imports: each prediction is held against the real import."""

import random
import shutil
import sys

import pytest

import envdoctor
from envdoctor.parse import python_imports
from tests.support.libraries import follow, install, places, really_failing
from tests.support.snapshots import loud
from tests.support.standins import Environment

LIB = """
import functools, importlib.util
__version__ = "2.5.0"
kept = 1
def scale(value, by=2): return value
def wrapped(function):
    return lambda *args, **options: None
@wrapped
def lenient(value):
    return value
from typing import Generic, TypeVar
K, V = TypeVar("K"), TypeVar("V")
class Table(Generic[K, V]):
    pass
class Layer:
    def __init__(self, size):
        self.size = size
def marked(function):
    setattr(function, "is_marked", True)
    return function
@functools.lru_cache()
@marked
def is_available(name):
    return importlib.util.find_spec(name) is not None
"""
GONE = "from lib import gone"
PARSED = "import lib\nv = tuple(int(each) for each in lib.__version__.split('.')[:2])\n"
TRIED = "try:\n    import {}\n    HAS = True\nexcept ImportError:\n    HAS = False\n"
DATACLASS = "from dataclasses import dataclass\n@dataclass{}\nclass A:\n    a: int = 1\n"
WITH_DEFAULT = "@dataclass\nclass B:\n    a: A = A()"

# The source of a module, and whether importing it fails.
CASES = [
    (f"import sys\nif sys.version_info >= (3, 6):\n    {GONE}", True),
    (f"import sys\nif sys.version_info.major < 3:\n    {GONE}", False),
    (f"import sys\nif sys.platform == 'os2':\n    pass\nelse:\n    {GONE}", True),
    (f"from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    {GONE}", False),
    (f"{PARSED}if v >= (2, 0):\n    {GONE}", True),
    (f"{PARSED}if v < (2, 0):\n    {GONE}", False),
    (f"{PARSED}if v > (2, 4):\n    raise ImportError('It needs lib 2.4 or less.')", True),
    (f"{PARSED}assert v < (2, 4), f'lib {{lib.__version__}} is too new'", True),
    ("import lib\nassert lib.__version__.startswith('1.')", True),
    (f"{PARSED}assert v < (3, 0), 'lib is too new'", False),
    (f"import lib\nif lib.is_available('lib'):\n    {GONE}", True),
    (f"from lib import is_available\nif is_available('absent'):\n    {GONE}", False),
    (f"{TRIED.format('lib')}if HAS:\n    {GONE}", True),
    (f"import logging\nlog = logging\n{TRIED.format('lib; log.info(1)')}if HAS:\n    {GONE}", True),
    ("import lib\nHOW = {'factor': 2}\nlib.scale(1, **HOW)", True),
    ("import lib\nHOW = {'by': 2}\nlib.scale(1, **HOW)", False),
    ("import lib\nHOW = {'factor': 2}\nHOW.pop('factor')\nlib.scale(1, **HOW)", False),
    ("import lib\nHOW = {'factor': 2}\ndel HOW['factor']\nlib.scale(1, **HOW)", False),
    ("import lib\nHOW = {'by': 2}\nSAME = HOW\nSAME['value'] = 1\nlib.scale(**HOW)", False),
    ("from lib import Table\nA = Table[int]", True),
    ("from lib import Table\nclass A(Table[int, str, int]):\n    pass", True),
    ("import lib, typing\nROW = typing.List[int]\nA = lib.Table[ROW]", True),
    ("from lib import Table\nA = Table[int, str]", False),
    ("from lib import Table\nBOTH = (int, str)\nA = Table[BOTH]", False),
    ("import importlib.util\nimportlib.util.find_spec('yaml.loader')", True),
    ("import sys\nsys.path.append('elsewhere')\nimport yaml", True),
    ("import sys\nsys.modules['yaml'] = sys\nimport yaml", False),
    (f"{TRIED.format('absent')}if HAS:\n    {GONE}", False),
    (
        f"{TRIED.format('lib; __import__(chr(113))')}if HAS:\n    {GONE}",
        False,
    ),
    (f"import os\nif os.environ.get('NOT_SET_ANYWHERE', '0') == '0':\n    {GONE}", True),
    (f"import os\nos.environ['SET_HERE'] = '1'\nif not os.getenv('SET_HERE'):\n    {GONE}", False),
    (
        f"ON = True\ndef off():\n    global ON\n    ON = False\n[off][0]()\nif ON:\n    {GONE}",
        False,
    ),
    (f"on = {{1}}.union({{2}})\nif id(1):\n    1 in on\nif 2 in on:\n    {GONE}", True),
    (f"if list(dict.fromkeys([*(1, 1), *[2]])) == [1, 2]:\n    {GONE}", True),
    (f"names = ['a']\nnames.clear()\nif names:\n    {GONE}", False),
    (f"names = ['a']\nsame = names\nsame.clear()\nif names:\n    {GONE}", False),
    (f"def setup():\n    {GONE}\nsetup()", True),
    (f"def setup():\n    {GONE}", False),
    (f"def setup():\n    if id(1):\n        return\n    {GONE}\nsetup()", False),
    (f"def setup():\n    {GONE}\n    yield\nsetup()", False),
    (f"class A:\n    def __init__(self):\n        {GONE}\nA()", True),
    (f"import contextlib\nwith contextlib.suppress(ImportError):\n    {GONE}", False),
    ("import importlib\nfor name in ('lib', 'lib.gone'):\n    importlib.import_module(name)", True),
    ("import lib\nclass A:\n    kind = lib.gone", True),
    ("import lib\nclass A:\n    def f(self, a=lib.gone):\n        pass", True),
    ("import lib\nf = lambda: lib.gone", False),
    ("import lib\nx = lib.gone if hasattr(lib, 'go' + 'ne') else 1", False),
    ("import lib\ntry:\n    lib.gone\nexcept ImportError:\n    pass", True),
    ("import lib\ntry:\n    lib.gone\nexcept (KeyError, AttributeError):\n    pass", False),
    (f"import lib\nif not hasattr(lib, 'other'):\n    {GONE}", True),
    (f"import lib\nif hasattr(lib, 'scale'):\n    {GONE}", True),
    (f"import lib\nif not hasattr(lib, 'kept'):\n    {GONE}", False),
    (f"import lib\nif lib.__version__ >= '2.4.0':\n    {GONE}", True),
    (f"import lib\nif lib.__version__ < '2.10':\n    {GONE}", False),
    ("import lib\nlib.__version_info__", True),
    ("import lib\nlib.__file__, lib.__path__, lib.__spec__, lib.__dict__, lib.__doc__", False),
    (f"try:\n    {GONE}\nexcept ImportError:\n    from absent import gone", True),
    (f"try:\n    {GONE}\nexcept ImportError:\n    from lib import kept", False),
    ("import lib\nlib.scale(1, factor=2)", True),
    ("from lib import scale\n@scale()\ndef f():\n    pass", True),
    ("from lib import Layer\nLayer(1, 2)", True),
    ("from lib import Layer, scale\nLayer(size=1)\nscale(*[1], **{})", False),
    ("import lib\nlib.lenient(1, factor=2)", False),
    (f"try:\n    __IPYTHON__\nexcept NameError:\n    pass\nelse:\n    {GONE}", False),
    (f"import sys\ntry:\n    sys.maxint\nexcept Exception:\n    pass\nelse:\n    {GONE}", False),
    (f"def f():\n    try:\n        {GONE}\n    finally:\n        return\nf()", False),
    (f"try:\n    {GONE}\nfinally:\n    pass", True),
    (f"ON = True\nglobals().update(ON=False)\nif ON:\n    {GONE}", False),
    (f"ON = True\nfor n in iter(['ON']):\n    globals()[n] = 0\nif ON:\n    {GONE}", False),
    (f"ON = True\nexec('ON = False')\nif ON:\n    {GONE}", False),
    (f"d = {{'k': {{'on': 1}}}}\nd['k']['on'] = 0\nif d['k']['on']:\n    {GONE}", False),
    (f"a = [1]\ndef f():\n    a.clear()\nif id(1):\n    f()\nif a:\n    {GONE}", False),
    (f"a = [1]\ndef f(x):\n    x.clear()\nf(x=a)\nif a:\n    {GONE}", False),
    (f"a = b = [1]\na.clear()\nif b:\n    {GONE}", False),
    (f"ON = True\nvars()['ON'] = False\nif ON:\n    {GONE}", False),
    (f"ON = True\nlocals().update(ON=False)\nif ON:\n    {GONE}", False),
    (f"import sys\nON = 1\nsetattr(sys.modules[__name__], 'ON', 0)\nif ON:\n    {GONE}", False),
    (f"import sys\nON = 1\nsys.modules[__name__].ON = 0\nif ON:\n    {GONE}", False),
    ("import lib\nsetattr(lib, 'other', 1)\nlib.gone", True),
    ("import lib\nfor n in iter(['GONE']):\n    setattr(lib, n.lower(), 1)\nlib.gone", False),
    ("import lib\nvars(lib).update(gone=1)\nlib.gone", False),
    ("import lib\nlib.__dict__['gone'] = 1\nlib.gone", False),
    (f"import lib\nsetattr(lib, 'kept', 0)\nif lib.kept:\n    {GONE}", False),
    (f"def f():\n on = 1\n def g():\n  nonlocal on\n  on = 0\n g()\n if on: {GONE}\nf()", False),
    (f"a = [1]\nd = {{'k': a}}\nd['k'].clear()\nif a:\n    {GONE}", False),
    (f"d = {{'k': [1]}}\na = d['k']\na.clear()\nif d['k']:\n    {GONE}", False),
    (f"a = [1]\nfor b in (a,):\n    b.clear()\nif a:\n    {GONE}", False),
    (f"ON = 0\nclass A:\n    ON = 1\n    class B:\n        if ON:\n            {GONE}", False),
    (f"for n in [1]:\n    while 0:\n        0\n    else:\n        break\nelse:\n    {GONE}", False),
    (f"import os\nos.environ.update(BY_NAME='1')\nif not os.getenv('BY_NAME'):\n    {GONE}", False),
    (f"import os\nK = 'BY_KEY'\nos.environ[K] = '1'\nif not os.getenv(K):\n    {GONE}", False),
    ("class open(OSError):\n    pass\ntry:\n    raise open()\nexcept OSError:\n    pass", False),
    ("def f(a: int | None):\n    pass", sys.version_info < (3, 10)),
    ("def f(a: list[int]):\n    pass", sys.version_info < (3, 9)),
    ("from __future__ import annotations\na: list[int] | None", False),
    (DATACLASS.format("") + WITH_DEFAULT, sys.version_info >= (3, 11)),
    (DATACLASS.format("(frozen=True)") + WITH_DEFAULT, False),
]
if sys.version_info >= (3, 8):
    CASES += [
        (f"ON = 1\nid(1) and (ON := 0)\nif ON:\n    {GONE}", False),
        (f"ON = 1\n[ON := 0 for _ in [1]]\nif ON:\n    {GONE}", False),
    ]


@pytest.fixture
def bare(tmp_path):
    env = Environment(tmp_path / "bare")
    install(env, "lib 2.5.0", {"lib/__init__.py": LIB})
    return env


def install_each(env, sources):
    apps = [f"app{number}" for number in range(len(sources))]
    for app, source in zip(apps, sources):
        install(env, f"{app} 1.0", {f"{app}.py": source + "\n"}, "lib")
    return dict(zip(apps, sources))


def test_each_statement_is_judged_as_python_does(bare):
    apps = install_each(bare, [source for source, _ in CASES])
    expected = {source for source, fails in CASES if fails}
    assert {apps[app] for app in really_failing(bare.python, *apps)} == expected
    assert {apps[each.entry] for each in follow(bare, deep=True).failures} == expected


def random_block(dice, depth):
    simple = [
        GONE,
        "lib.gone",
        "a = True",
        "a = False",
        "b = not a",
        "b = id(1) < 0",
        "a = b",
        "pass",
    ]
    tests = ["a", "not b", "a and b", "a or b", "id(1) > 0", "a is False", "lib.kept == 1"]
    lines = []
    for _ in range(dice.randint(1, 3)):
        heads = dice.choice(
            [
                [f"if {dice.choice(tests)}:", "else:"],
                [
                    "try:",
                    f"except {dice.choice(['ImportError', 'Exception', 'KeyError'])}:",
                    "else:",
                ],
                ["for _ in (1, 2):"],
            ]
        )
        if depth == 0 or dice.random() < 0.5:
            lines.append(dice.choice([*simple, *simple[2:], "a or {}[1]"]))
            continue
        for head in heads:
            lines += [head, *(f"    {line}" for line in random_block(dice, depth - 1))]
    return lines


def test_no_random_module_that_imports_is_said_to_fail(bare):
    dice = random.Random(0)
    blocks = [["import lib", "a = b = True", *random_block(dice, 2)] for _ in range(150)]
    apps = install_each(bare, ["\n".join(block) for block in blocks])
    failing = really_failing(bare.python, *apps)
    predicted = {each.entry for each in follow(bare, deep=True).failures}
    assert [apps[app] for app in predicted - failing] == []
    assert len(predicted) > len(failing) / 2 > 10


def test_a_version_is_the_one_that_the_package_states(bare):
    files = {"gpu/__init__.py": "from .version import __version__\n"}
    install(bare, "gpu 2.6.0", {**files, "gpu/version.py": "__version__ = '2.6.0+cu124'\n"})
    apps = install_each(
        bare, [f"import gpu\nassert '+{b}' in gpu.__version__" for b in ("cu", "cpu")]
    )
    assert really_failing(bare.python, *apps) == {"app1"}
    assert [each.entry for each in follow(bare, deep=True).failures] == ["app1"]


def test_a_class_whose_call_is_changed_from_outside_takes_any_arguments(bare):
    base = "class Meta(type):\n    __call__ = print\nclass Base(metaclass=Meta):\n    pass\n"
    model = "class Model(Base):\n    def __init__(self):\n        pass\n"
    install(bare, "models 1.0", {"models.py": base + model})
    patch = "import lib\nlib.Layer.__init__ = lambda *any: None\nlib.Layer(1, 2)"
    apps = install_each(bare, ["import models\nmodels.Model(1)", patch])
    assert not really_failing(bare.python, *apps)
    assert follow(bare, deep=True).failures == ()


def test_nested_comprehensions_count_against_the_budget(bare, monkeypatch):
    monkeypatch.setattr("envdoctor.probes.python.imports.replay.importer._MOST_STEPS", 1000)
    install_each(bare, [f"L = {tuple(range(60))}\nlazy = ([0 for a in L] for b in L)"])
    assert "the deeper imports of app0" in follow(bare, deep=True).gaps[0]


def test_a_tried_module_that_is_not_valid_python_may_fail(bare):
    install(bare, "old 1.0", {"old.py": "print 'a'\n"})
    install_each(bare, [f"try:\n    import old\nexcept Exception:\n    pass\nelse:\n    {GONE}"])
    assert not really_failing(bare.python, "app0")
    assert follow(bare, deep=True).failures == ()


def test_a_name_is_not_said_to_end_where_only_the_history_cannot_tell(env):
    install(env, "pydantic 1.10.2", {"pydantic/__init__.py": ""})
    install(env, "app 1.0", {"app.py": "from pydantic import TypeAdapter"}, "pydantic")
    details = " ".join(envdoctor.check(env.python).findings[0].details)
    assert "is in pydantic 2.0 to 2.4.2, and perhaps in later releases." in details


@pytest.mark.parametrize("test", ["", "if is_available('lib'): "])
def test_a_name_that_a_lazy_package_serves_is_followed_to_its_module(test, bare):
    lazy = (
        "from lib import is_available\n"
        f"from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    {test}from .fit import fit\n"
        "def __getattr__(name):\n    return __import__('lazy.fit')\n"
    )
    install(bare, "lazy 1.0", {"lazy/__init__.py": lazy.replace(".fit", ".a"), "lazy/a.py": GONE})
    install(bare, "app 1.0", {"app.py": "from lazy import fit"}, "lazy")
    assert really_failing(bare.python, "app", "lazy") == {"app"}
    assert places(follow(bare, deep=True)) == ["lazy/a.py, line 1: lib.gone"]


def test_transformers_trainer_is_judged_against_a_peft_that_is_too_old(bare):
    tests = "import importlib.util\ndef is_peft_available():\n"
    tests += "    return importlib.util.find_spec('peft') is not None\n"
    trainer = "from .utils import is_peft_available\nif is_peft_available():\n"
    trainer += "    from peft import PeftMixedModel\n"
    files = {"__init__.py": "", "utils.py": tests, "trainer.py": trainer}
    install(bare, "transformers 4.52.4", {f"transformers/{k}": v for k, v in files.items()})
    assert follow(bare).failures == ()
    install(bare, "peft 0.3.0", {"peft/__init__.py": ""})
    assert really_failing(bare.python, "transformers.trainer")
    assert places(follow(bare)) == ["transformers/trainer.py, line 3: peft.PeftMixedModel"]


def test_a_changed_signature_is_named_and_the_caller_is_upgraded(env):
    install(env, "lib 2.5.0", {"lib/__init__.py": LIB})
    install(env, "app 1.0", {"app.py": "import lib\nlib.scale(1, factor=2)"}, "torch")
    report = envdoctor.check(env.python)
    assert loud(report) == ["error package-version-clash"]
    assert report.findings[0].title == "app 1.0 does not work with lib 2.5.0."
    assert "Error: scale() has no parameter factor" in report.findings[0].details
    assert "--upgrade app" in report.plan.commands[0]


def test_a_refused_provider_is_upgraded_along_with_its_importer(env):
    install(env, "pillow 9.5.0", {"PIL/__init__.py": "__version__ = '9.5.0'"})
    source = "import PIL\nassert not PIL.__version__.startswith('9.'), 'pillow is too old'"
    install(env, "app 1.0", {"app.py": source}, "pillow\nRequires-Dist: torch")
    (command,) = envdoctor.check(env.python).plan.commands
    assert "--upgrade app pillow" in command


def test_a_refused_version_makes_the_stated_conflict_an_error(env):
    install(env, "lib 2.5.0", {"lib/__init__.py": LIB})
    source = f"{PARSED}if v > (2, 4):\n    raise ImportError('It needs lib 2.4 or less.')"
    install(env, "app 1.0", {"app.py": source}, "lib<2.5")
    report = envdoctor.check(env.python)
    assert loud(report) == ["error requirement-conflict"]
    assert report.findings[0].details == ("Fails: import app, at app.py, line 4.",)
    assert "lib<2.5" in report.plan.commands[0]


def test_a_plugin_may_import_its_host_without_requiring_it(bare):
    for name in ("yaml_plugin", "tool"):
        install(bare, f"{name} 1.0", {f"{name}.py": "import yaml"}, "lib")
    assert [each.entry for each in follow(bare).failures] == ["tool"]


def test_a_package_deep_in_a_namespace_is_followed(bare):
    install(bare, "ns_cloud_core 1.0", {"ns/cloud/core/__init__.py": ""})
    install(bare, "ns_cloud_store 1.0", {"ns/cloud/store/__init__.py": GONE}, "lib")
    (failure,) = follow(bare).failures
    assert (failure.pair.importer, failure.entry) == ("ns-cloud-store", "ns.cloud.store")


def test_the_history_judges_a_compiled_module_that_has_its_source_beside_it(bare):
    install(bare, "pydantic 1.10.12", {"pydantic/__init__.py": "", "pydantic/__init__.so": ""})
    install(bare, "app 1.0", {"app.py": "from pydantic import BaseModel, model_validator"})
    assert places(follow(bare)) == ["app.py, line 1: pydantic.model_validator"]


@pytest.mark.parametrize(("pyarrow", "errors"), [("25.0.1", 0), ("26.0.0", 1)])
def test_a_bound_that_only_compiled_code_states_counts(pyarrow, errors, env):
    for record in env.site.glob("numpy-*"):
        shutil.rmtree(record)
    install(env, "numpy 1.26.4", {"numpy/__init__.py": ""})
    install(env, f"pyarrow {pyarrow}", {"pyarrow/__init__.py": ""})
    assert loud(envdoctor.check(env.python)) == ["error requirement-conflict"] * errors


@pytest.mark.parametrize(("runtime", "errors"), [("4.8", 0), ("4.9.3", 0), ("4.13.2", 1)])
def test_an_unmet_bound_is_an_error_only_in_the_versions_known_to_fail(runtime, errors, env):
    install(env, f"antlr4_python3_runtime {runtime}", {"antlr4/__init__.py": ""})
    install(env, "omegaconf 2.3.0", {"omegaconf/__init__.py": ""}, "antlr4-python3-runtime==4.9.*")
    assert loud(envdoctor.check(env.python)) == ["error requirement-conflict"] * errors


@pytest.mark.parametrize(
    "source",
    [
        "import lib\ndef f():\n    pass\nKINDS = {\n    1: lib.gone,\n}",
        f"try:\n    {GONE}\nexcept ImportError:\n    raise ImportError('Install more.')",
        f"try:\n    {GONE}\nexcept ImportError:\n    from absent import gone",
    ],
)
def test_a_plain_check_sees_signs_away_from_the_margin(source, bare):
    install_each(bare, [source])
    assert really_failing(bare.python, "app0")
    assert [each.wanted for each in follow(bare).failures] == ["lib.gone"]


def test_an_attribute_in_a_function_or_a_comment_is_no_sign():
    text = "import lib  # lib.a\ndef f(\n) -> None:\n    lib.b\nclass A(lib.C):\n    d = mylib.d\n"
    assert python_imports.attributes_outside_functions("lib", text) == {"C"}


@pytest.mark.parametrize("bound", ["", "<2"])
def test_a_module_of_a_dependency_that_only_its_user_imports_is_followed(bound, bare):
    files = {"core/__init__.py": "", "core/session.py": "from . import net", "core/net.py": GONE}
    install(bare, "core 1.0", files, f"lib{bound}")
    install(bare, "app 1.0", {"app.py": "import core.session"}, "core")
    assert really_failing(bare.python, "app", "core") == {"app"}
    assert places(follow(bare)) == ["core/net.py, line 1: lib.gone"]


def test_a_replay_goes_on_past_a_package_that_is_bundled(bare):
    top = "import sys\nsys.path.insert(0, __path__[0] + '/third')\nimport inner, yaml\n"
    bundled = {"app/third/inner.py": "", "app/third/yaml.py": ""}
    install(bare, "app 1.0", {"app/__init__.py": top + GONE, **bundled}, "lib")
    assert really_failing(bare.python, "app")
    assert places(follow(bare)) == ["app/__init__.py, line 4: lib.gone"]


@pytest.mark.parametrize(
    ("top", "copy"),
    [("# It is on sys.path.", ""), ("import sys\nsys.path.append('a')", "\nfrom .. import a")],
)
def test_a_namesake_in_another_package_is_no_bundled_copy(top, copy, bare):
    install(bare, "base 1.0", {"base/__init__.py": top, "base/web/yaml.py": copy})
    install(bare, "app 1.0", {"app.py": "import base\nimport yaml"}, "base")
    assert really_failing(bare.python, "app")
    assert places(follow(bare, deep=True)) == ["app.py, line 2: yaml"]


def test_a_part_that_an_extra_is_named_after_is_no_mere_guess(bare):
    files = {"app/__init__.py": "", "app/frames.py": GONE, "app/other.py": GONE}
    install(bare, "base 1.0", {"base.py": ""})
    install(bare, "app 1.0", files, "base\nProvides-Extra: frames")
    assert [each.entry for each in follow(bare).failures] == ["app.frames"]


def test_a_helper_that_gets_a_module_is_seen_through(bare):
    install(bare, "numpy 2.0.0", {"numpy/__init__.py": ""})
    helper = "import sys, numpy\ndef get_module(name):\n    return sys.modules[name]\n"
    install(bare, "app 1.0", {"app.py": helper + "np = get_module('numpy')\nnp.float_"}, "numpy")
    assert places(follow(bare)) == ["app.py, line 5: numpy.float_"]


@pytest.mark.parametrize(
    ("other_files", "is_lacking"),
    [
        ({}, True),
        ({"scipy/linalg/_fast.so": "\0triu\0"}, False),
        ({"scipy/linalg/_fast.pyi": "def triu(): ..."}, False),
        ({"scipy/linalg/_slow.py": "globals()['tri' + 'u'] = 1"}, False),
    ],
)
def test_a_former_name_is_sought_in_binaries_and_stubs(other_files, is_lacking, bare):
    files = {
        "scipy/__init__.py": "",
        "scipy/linalg/__init__.py": "from ._fast import *\nfrom ._slow import *",
        "scipy/linalg/_fast.so": "\0solve\0",
        "scipy/linalg/_slow.py": "triu = inv = 1\n__all__ = ['inv']",
    }
    install(bare, "scipy 1.13.0", {**files, **other_files})
    install(bare, "app 1.0", {"app.py": "from scipy.linalg import triu, solve"}, "scipy")
    assert places(follow(bare)) == ["app.py, line 1: scipy.linalg.triu"] * is_lacking


@pytest.mark.parametrize(("torch", "is_lacking"), [("2.2.2", True), ("2.3.0", False)])
def test_a_dtype_that_torch_has_yet_to_get(torch, is_lacking, bare):
    install(bare, f"torch {torch}", {"torch/__init__.py": "from ._C import *", "torch/_C.so": ""})
    install(bare, "app 1.0", {"app.py": "import torch\nSIZES = {\n torch.uint16: 2}"}, "torch")
    assert places(follow(bare)) == ["app.py, line 3: torch.uint16"] * is_lacking


def test_a_package_that_is_too_old_to_have_a_module_is_not_called_missing(env):
    install(env, "attrs 21.2.0", {"attr/__init__.py": ""})
    install(env, "app 1.0", {"app.py": "import attrs"}, "attrs>=22.2")
    report = envdoctor.check(env.python)
    assert loud(report) == ["error requirement-conflict"]
    assert "attrs>=22.2" in report.plan.commands[0]


def test_a_module_in_a_shared_folder_belongs_to_the_record_that_lists_it(bare):
    install(bare, "common_protos 1.0", {"ns/rpc/status.py": GONE})
    install(bare, "ns_store 1.0", {"ns/store/__init__.py": "import ns.rpc.status"}, "common-protos")
    (failure,) = follow(bare, deep=True).failures
    assert (failure.pair.importer, failure.entry) == ("common-protos", "ns.store")


@pytest.mark.parametrize(
    ("line", "is_used"),
    [
        ("KINDS = {'a': np.float}", True),
        ('    raise TypeError("Use np.zeros(1, dtype=np.float)")', False),
        ("a = 1  # Once np.float", False),
        ("See `np.float`.", False),
        ("a = np.float64", False),
    ],
)
def test_a_removed_attribute_that_is_only_mentioned_calls_for_no_replay(line, is_used):
    used = python_imports.attributes_used("numpy", {"float"}, f"import numpy as np\n{line}\n")
    assert used == ({"float"} if is_used else set())
