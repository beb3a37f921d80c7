"""What read_folder finds in a project, and `plan -r` on a folder."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envdoctor.commands.errors import UsageError
from envdoctor.commands.plan.command import plan
from envdoctor.commands.plan.target import Description
from envdoctor.manifests import instructions
from envdoctor.manifests.folder import read_folder
from tests.support.snapshots import loud

CU113 = "https://download.pytorch.org/whl/cu113"


@pytest.fixture
def project(tmp_path):
    def write(files):
        for name, text in files.items():
            (tmp_path / "proj" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "proj" / name).write_text(text)
        return str(tmp_path / "proj")

    return write


def declared(folder):
    return [(str(want), origin, want.where) for want, origin in read_folder(folder).declared]


def wants(folder):
    return [str(want) for want in read_folder(folder).wants]


def test_the_readme_gives_the_torch_that_the_file_lacks(project):
    readme = f"""On a Mac:

    pip install torch --index-url https://download.pytorch.org/whl/cpu

```sh
$ conda create -n x python=3.8 ffmpeg
$ pip install torch==1.12.1+cu113 \\
    --extra-index-url {CU113}
$ pip install -r requirements.txt tqdm==1 wandb
```
On Windows, run `pip install triton-windows`.
"""
    folder = project({"README.md": readme, "requirements.txt": "tqdm\nimageio[ffmpeg]>=2\n"})
    assert declared(folder) == [
        ("tqdm", "dependency-file", "requirements.txt line 1"),
        ("imageio>=2", "dependency-file", "requirements.txt line 2"),
        ("torch==1.12.1+cu113", "instructions", "README.md line 7"),
    ]
    needs = read_folder(folder)
    assert (needs.main_file, needs.python) == ("requirements.txt", "3.8")
    assert needs.wants[1].extras == ("ffmpeg",)
    assert [each.want.name for each in needs.optional] == ["ffmpeg", "wandb", "triton-windows"]
    assert needs.addresses[0] == (CU113, "index", "for torch, README.md line 7", False)


def test_the_files_torch_outranks_the_readmes_and_its_companions(project):
    readme = "pip install torch==1.7.1 torchvision==0.8.2"
    assert wants(project({"README.md": readme, "requirements.txt": "torch"})) == [
        "torch",
        "torchvision",
    ]


def test_a_script_gives_what_the_code_imports_and_what_it_clones(project):
    script = """#!/bin/bash
if [ "$BASIC" = true ]; then pip install pillow ninja; fi
pip install pillow-simd
case $TORCH in
    2.1.0) pip install xformers==0.0.22 ;;
    2.4.0) pip install xformers==0.0.27 ;;
esac
git clone -b v2 git@example.org:a/raster.git /tmp/raster
cd /tmp/raster && pip install -e .
"""
    folder = project({"setup.sh": script, "app.py": "import PIL, xformers, raster"})
    assert wants(folder) == ["pillow", "ninja", "raster", "xformers", "torch"]
    assert [each.url for each in read_folder(folder).addresses] == [
        "git+https://example.org/a/raster.git@v2"
    ]


@pytest.mark.parametrize(
    "code",
    [
        "setup(install_requires=['torch>=2', 'tqdm'])",
        "A = ['torch>=2']\nA += ['tqdm']\nif x:\n    A.append('six')\nsetup(install_requires=A)",
        "E = {'a': ['torch>=2'], 'b': ['six']}\nsetup(install_requires=E['a'] + ['tqdm'])",
        "def deps():\n    return ['torch>=2', 'tqdm']\nsetup(**{'install_requires': deps()})",
        "with open('a/x.txt') as f:\n    A = f.read().splitlines()\nsetup(install_requires=A)",
        "def read(name='no.txt'): ...\nsetup(install_requires=read(os.path.join(H, 'a', 'x.txt')))",
    ],
)
def test_setup_py_is_read_and_never_run(code, project, tmp_path):
    script = f"open({str(tmp_path / 'ran')!r}, 'w')\n{code}"
    folder = project({"setup.py": script, "a/x.txt": "torch>=2\ntqdm"})
    assert wants(folder) == ["torch>=2", "tqdm"]
    assert read_folder(folder).problems == ()
    assert not (tmp_path / "ran").exists()


def test_setup_cfg_and_the_build_system(project):
    files = {
        "setup.cfg": "[metadata]\nname = My_Ops\n[options]\ninstall_requires =\n  tqdm\n",
        "pyproject.toml": '[build-system]\nrequires = ["setuptools", "torch>=2.5"]\n',
        "ops/setup.py": "setup(\n  ext_modules=[cpp_extension.CUDAExtension('a', [])])",
    }
    assert declared(project(files)) == [
        ("tqdm", "setup", "setup.cfg line 5"),
        ("torch>=2.5", "build-system", "pyproject.toml line 2"),
    ]
    needs = read_folder(project(files))
    assert needs.name == "my-ops"
    assert [each[:4] for each in needs.extensions] == [("ops", "ops/setup.py line 2", True, True)]


def test_what_cannot_be_followed_is_named(project):
    files = {"setup.py": "setup(install_requires=fetch())", "old.py": "print 'a'"}
    first, second = read_folder(project(files)).problems
    assert first == "setup.py computes its requirements, and is not run"
    assert second.startswith("old.py: its imports cannot be read")


def test_a_torch_that_only_another_package_requires(project):
    assert declared(project({"requirements.txt": "tqdm\ntimm==0.6.13"}))[-1] == (
        "torch>=1.7",
        "another-package",
        "required by timm, requirements.txt line 2",
    )


def test_imports_are_told_from_the_projects_own_modules(project):
    code = """import os, cv2, helper
from datasets import load_dataset
from datasets.prepare import main
import unheard_of
try:
    import wandb
except ImportError:
    pass
"""
    files = {"train.py": code, "lib/helper.py": "", "datasets/prepare.py": ""}
    files.update(
        {"tests/test_a.py": "import pytest", "venv/pyvenv.cfg": "", "venv/a.py": "import b"}
    )
    found = read_folder(project(files)).imports
    assert [(i.module, i.file, i.line, i.distribution, i.is_aside) for i in found] == [
        ("cv2", "train.py", 1, "opencv-python", False),
        ("datasets", "train.py", 2, "datasets", False),
        ("unheard_of", "train.py", 4, None, False),
        ("pytest", "tests/test_a.py", 1, "pytest", True),
    ]


WORDS = "pip conda install git clone cd -r -e . .. torch==2 ' ` \\ \n $A && case in esac a/b x://y"


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(WORDS.split(" ")), max_size=14))
def test_any_text_gives_only_wants_with_their_place(words):
    lines = instructions.read(
        f"pip install {' '.join(words)}", "README.md", "/nowhere", {}
    ).installs
    found = [want for line in lines for want in line.manifest.wants]
    assert all(want.name and want.where.startswith("README.md line") for want in found)


def planned(path):
    machine = Description(gpus=["RTX 5090"], driver="580", python="3.10", platform="linux")
    return plan([], path, machine)


def test_plan_installs_the_readmes_torchvision_together_with_the_files_torch(project):
    readme = "pip install torch==2.4.0 torchvision==0.19.0"
    report = planned(project({"README.md": readme, "requirements.txt": "torch==2.4.0"}))
    assert loud(report) == ["error gpu-too-new-for-torch"]


def test_plan_takes_a_folder(project):
    report = planned(
        project({"INSTALL.md": "pip install torch==2.4.0", "requirements.txt": "tqdm"})
    )
    assert loud(report) == ["error gpu-too-new-for-torch"]
    assert "torch==2.7" in report.plan.commands[0]


def test_plan_refuses_a_folder_without_a_project(tmp_path):
    with pytest.raises(UsageError, match="holds no project"):
        planned(str(tmp_path))


@pytest.mark.parametrize(
    ("name", "text"),
    [("setup.sh", "torch"), ("install", "#!/bin/sh\ntorch"), ("notes", "torch\n" + "a b c\n" * 20)],
)
def test_plan_refuses_a_file_of_another_kind(name, text, project):
    with pytest.raises(UsageError, match="Name the project's folder"):
        planned(f"{project({name: text})}/{name}")


def test_of_a_readmes_commands_for_several_cudas_the_newest_torch_counts(project):
    readme = "pip install torch==1.10.1\npip install torch==2.3.0\npip install torch==2.0.1\n"
    (torch,) = read_folder(str(project({"README.md": readme}))).wants
    assert (str(torch), torch.where) == ("torch==2.3.0", "README.md line 2")


@pytest.mark.parametrize("form", ["1. {}", "* {}", "<pre><code>{}</code></pre>"])
def test_an_install_in_a_list_or_in_html_counts_for_what_is_imported(form, project):
    readme = form.format("pip install six==1.0 if needed")
    assert wants(project({"README.md": readme, "main.py": "import six"})) == ["six==1.0"]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("pyproject.toml", "[project\ndependencies = ['six==1.0']"),
        ("requirements.txt", "six    1.0\n"),
        ("Pipfile", "[packages]\nsix = 1.0"),
    ],
)
def test_a_dependency_file_that_gives_nothing_is_named(file, text, project):
    assert read_folder(project({file: text, "main.py": "import six"})).problems[0].startswith(file)


def test_a_pipfile_is_a_dependency_file(project):
    pipfile = f"""
[[source]]
name = "pypi"
url = "https://pypi.org/simple"
[[source]]
name = "theirs"
url = "{CU113}"
[packages]
six = "*"
torch = {{version = "==1.11.0", index = "theirs"}}
imageio = {{version = ">= 2", extras = ["ffmpeg"]}}
colorama = {{version = "*", os_name = "== 'none'"}}
clip = {{git = "https://example.org/clip.git", ref = "v1", editable = true}}
[dev-packages]
pytest = "*"
[requires]
python_version = "3.9"
"""
    needs = read_folder(project({"Pipfile": pipfile}))
    six, torch, imageio, clip = needs.wants
    assert (needs.main_file, needs.python, needs.problems) == ("Pipfile", "3.9", ())
    assert (six.specifier, six.where, torch.pin) == ("", "Pipfile line 9", "1.11.0")
    assert (torch.indexes, six.indexes) == (("cu113",), ())
    assert (imageio.specifier, imageio.extras) == (">=2", ("ffmpeg",))
    assert (clip.url, clip.editable) == ("git+https://example.org/clip.git@v1", True)


@pytest.mark.parametrize(
    ("files", "third_party"),
    [
        ({"ops/setup.py": "CUDAExtension('FastOps', [])", "a.py": "import FastOps, b"}, ["b"]),
        ({"setup.py": "Extension(name='pkg.ops')", "a.py": "import ops"}, ["ops"]),
        ({"api/talk.proto": "", "a.py": "import talk_pb2, talk_pb2_grpc, b_pb2"}, ["b_pb2"]),
        ({"lib/datasets.py": "", "a.py": "import datasets"}, ["datasets"]),
        ({"lib/datasets.py": "", "a.py": "sys.path.append('../lib/')\nimport datasets"}, []),
        ({"pkg/__init__.py": "", "pkg/zarr.py": "import zarr"}, ["zarr"]),
        ({"pkg/__init__.py": "", "pkg/zarr.py": "", "a.py": "import zarr"}, ["zarr"]),
        ({"tools/zarr.py": "", "a.py": "import zarr"}, []),
    ],
)
def test_the_projects_own_modules_are_told_from_packages(files, third_party, project):
    assert [each.module for each in read_folder(project(files)).imports] == third_party


def test_a_demos_file_is_not_the_projects_main_one(project):
    files = {
        "README.md": "    pip install -r web_demo/requirements.txt\n    pip install tqdm\n",
        "web_demo/requirements.txt": "torch==1.13.0\n",
        "main.py": "import tqdm",
    }
    assert wants(project(files)) == ["tqdm"]


def test_a_packages_torch_is_read_from_a_requirement_of_the_old_form(project):
    folder = project({"requirements.txt": "pytorch-lightning==1.6.0\n"})
    assert wants(folder) == ["pytorch-lightning==1.6.0", "torch>=1.8"]


def test_a_folder_without_init_is_the_projects_own_even_for_a_module_that_it_has_lost(project):
    code = "from basicsr.models.gone import Net\nfrom datasets import load_dataset\n"
    files = {"basicsr/models/__init__.py": "", "datasets/coco.py": "", "train.py": code}
    assert [each.module for each in read_folder(project(files)).imports] == ["datasets"]


def test_a_package_in_a_plain_folder_above_a_file_is_the_projects_own(project):
    files = {"parsing/datasets/__init__.py": "", "parsing/more/train.py": "import datasets, six"}
    assert [each.module for each in read_folder(project(files)).imports] == ["six"]


@pytest.mark.parametrize("ending", ["", "/", ".git/", "/@main"])
def test_a_repository_is_named_however_its_address_ends(ending, project):
    line = f"git+https://example.org/lab/raster{ending}\n"
    assert wants(project({"requirements.txt": line})) == ["raster"]


def test_pips_line_outranks_condas_for_the_same_package(project):
    text = "dependencies:\n- numpy=1.23.3\n- pip:\n  - numpy==1.23.5\n"
    assert wants(project({"environment.yml": text})) == ["numpy==1.23.5"]


def main_and_other(folder):
    counted = [each for each in read_folder(folder).imports if not each.is_aside]
    return [sorted(e.module for e in counted if e.is_main is main) for main in (True, False)]


def test_the_main_code_is_what_the_programs_load(project):
    files = {
        "train.py": "from net.core import Net\nif FAST:\n    import net.fast\nT = 'lib.head.Head'",
        "net/__init__.py": "import by_package",
        "net/core.py": "import by_import\nfrom .parts import layer",
        "net/parts/__init__.py": "import_module(name)",
        "net/parts/layer.py": "from ..loss import *",
        "net/parts/plugin.py": "import by_registry",
        "net/loss.py": "import by_relative_import",
        "net/fast.py": "import optional",
        "net/old.py": "import leftover",
        "lib/head.py": "import by_string",
        "lib/data.py": "import by_config",
        "configs/a.yaml": "target: lib.data.Images",
        "tools/export.py": "import by_readme, helper",
        "tools/helper.py": "import by_neighbour",
        "tools/scratch.py": "import unnamed",
        "README.md": "Run `python tools/export.py`.",
    }
    main, other = main_and_other(project(files))
    assert other == ["leftover", "optional", "unnamed"]
    ways = "config import neighbour package readme registry relative_import string"
    assert main == [f"by_{way}" for way in ways.split()]


def test_all_is_main_code_where_no_program_shows(project):
    assert main_and_other(project({"code/a.py": "import six"})) == [["six"], []]


def test_of_a_project_within_the_project_only_what_is_loaded_counts(project):
    files = {
        "train.py": "import vendor.net",
        "vendor/pyproject.toml": "",
        "vendor/net.py": "import einops",
        "vendor/evaluate.py": "import cuml",
    }
    folder = project(files)
    assert main_and_other(folder) == [["einops"], []]
    assert read_folder(folder).other_projects == ("vendor",)


def test_an_example_counts_if_the_readme_names_it(project):
    files = {
        "README.md": "Try `python demo/app.py`, or `pytest tests/test_a.py`.",
        "demo/app.py": "import gradio",
        "demo/other.py": "import streamlit",
        "tests/test_a.py": "import pytest",
    }
    assert main_and_other(project(files)) == [["gradio"], []]


@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("def f(a: np.A, *b: np.B, c=np.C) -> np.D:\n    return np.never", "A B C D"),
        ("class N(np.A, metaclass=np.B):\n    c: np.C = np.D", "A B C D"),
        ("class N:\n    @np.A\n    def f(self, b=np.B):\n        return np.never", "A B"),
        ("class N:\n    class M:\n        a = np.A\n    if X:\n        b = np.never", "A"),
        ("class N:\n    a = np.A\n    np = other\n    b = np.never", "A"),
        ("class N:\n    np.never = np.A\n    b = np.never", "A"),
        ("def f(a: 'np.never'): pass", ""),
    ],
)
def test_what_a_definition_evaluates_is_needed(code, names, project):
    imports = read_folder(project({"main.py": f"import numpy as np\n{code}"})).imports
    assert sorted(each.name for each in imports if each.is_attribute) == names.split()


def test_annotations_that_are_never_evaluated_need_nothing(project):
    code = "from __future__ import annotations\nimport numpy as np\ndef f(a: np.B = np.A): pass"
    assert [each.name for each in read_folder(project({"main.py": code})).imports] == [None, "A"]


def test_a_module_that_is_called_setup_makes_no_other_project(project):
    files = {"train.py": "", "lib/setup.py": "def start(): pass", "lib/export.py": "import onnx"}
    assert main_and_other(project(files)) == [[], ["onnx"]]


def test_a_copy_of_another_project_means_its_own_packages(project):
    files = {
        "train.py": "import net.core",
        **dict.fromkeys(["net/__init__.py", "net/timm/__init__.py", "net/copy/__init__.py"], ""),
        "net/core.py": "import timm",
        "net/copy/open_clip/__init__.py": "",
        "net/copy/open_clip/utils.py": "",
        "net/copy/main.py": "from open_clip.utils import split\nimport open_clip, timm",
    }
    assert main_and_other(project(files)) == [["timm"], ["timm"]]


@pytest.mark.parametrize(
    ("readme", "is_taken"),
    [
        ("pip install -r requirements.txt\npip install torch==2.2.1 six", True),
        ("pip install -r requirements.txt && pip install torch==2.2.1", True),
        ("pip install -r requirements.txt\nFor a new GPU:\npip install torch==2.2.1", False),
        ("pip install -r requirements.txt\npip install torch==1.12.1  # For CUDA 10.2", False),
        ("pip install -r requirements.txt\npip install torch==2.1.0", False),
        ("pip install -r requirements-onnx.txt\npip install torch==2.2.1", False),
        ("cd vendor/old\npip install -r requirements.txt\npip install torch==2.2.1", False),
    ],
)
def test_a_later_torch_that_is_installed_over_the_files_is_the_projects(readme, is_taken, project):
    stated = ["torch==2.1.0", "torchvision==0.16.0", "einops"]
    files = {"README.md": readme, "requirements.txt": "\n".join(stated)}
    folder = project({**files, "requirements-onnx.txt": "onnx"})
    assert wants(folder) == (["einops", "torch==2.2.1", "torchvision"] if is_taken else stated)
    assert read_folder(folder).main_file == "requirements.txt"


def test_a_later_torch_is_taken_over_a_pin_that_follows_a_bound(project):
    readme = "pip install -r requirements.txt\npip install torch==2.2.1"
    folder = project({"README.md": readme, "requirements.txt": "torch>=2\ntorch==2.1.0"})
    assert wants(folder) == ["torch==2.2.1"]


@pytest.mark.parametrize(
    ("main", "folders"), [("import six", []), ("import vendor.net", ["vendor"])]
)
def test_another_projects_extension_counts_only_if_its_code_is_loaded(main, folders, project):
    script = "from setuptools import *\nsetup(ext_modules=[Extension('ops', ['ops.c'])])"
    files = {"train.py": main, "vendor/setup.py": script, "vendor/net.py": "import einops"}
    files["vendor/evaluate.py"] = "import cuml"
    assert [each.folder for each in read_folder(project(files)).extensions] == folders


@pytest.mark.parametrize(
    ("file", "is_main"),
    [
        *((f"{name}/requirements.txt", True) for name in ("docker", "device", "optim", "machine")),
        *((f"{name}/requirements.txt", True) for name in ("optical_flow", "winclip", "demoire")),
        *((f"requirements-{name}.txt", True) for name in ("amd64", "extraction", "window-attn")),
        *((f"{name}/requirements.txt", False) for name in ("docs", "tests", "demos", "extras")),
        *((f"requirements-{name}.txt", False) for name in ("devdeps", "macarm", "winx64", "amd")),
        ("devrequirements.txt", False),
    ],
)
def test_a_word_that_only_begins_like_dev_or_doc_sets_no_file_aside(file, is_main, project):
    folder = project({"README.md": f"pip install -r {file}", file: "torch==2.7.1"})
    assert wants(folder) == (["torch==2.7.1"] if is_main else [])


def test_what_a_linked_example_loads_counts(project):
    files = {
        "README.md": "See [the image example](examples/image).",
        "main.py": "import torch",
        "examples/image/train.py": "from training.loop import run",
        "examples/image/training/loop.py": "import torchmetrics\nfrom models.net import Net",
        "examples/image/models/net.py": "import einops",
        "examples/image/unused/plot.py": "import seaborn",
        "examples/text/models/net.py": "import transformers",
    }
    counted = {each.module for each in read_folder(project(files)).imports if not each.is_aside}
    assert counted == {"torch", "torchmetrics", "einops"}


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("requirements.txt", "git+git://github.com/a/tool.git"),
        ("requirements.txt", "tool @ git+git://github.com/a/tool.git"),
        ("requirements.txt", "-e git://github.com/a/tool.git"),
        ("environment.yml", "dependencies:\n  - pip:\n    - git+git://github.com/a/tool.git"),
        ("pyproject.toml", '[project]\ndependencies = ["tool @ git+git://github.com/a/tool.git"]'),
        ("README.md", "git clone git://github.com/a/tool.git\ncd tool\npip install ."),
    ],
)
def test_an_address_in_gits_own_protocol_is_fetched_by_https(file, text, project):
    needs = read_folder(project({file: text, "main.py": "import tool"}))
    assert [each.url for each in needs.addresses] == ["git+https://github.com/a/tool.git"]


@pytest.mark.parametrize(
    ("modules", "init", "root"),
    [
        ("[Extension('lib.box.core', ['core.pyx'])]", "", "../.."),
        ("[Extension('box.core', ['core.pyx'])]", "", ".."),
        ("[Extension('box.core', ['core.pyx'])]", "from .box.core import f", "."),
        ("[Extension('box.core', ['core.pyx'])]", "from .box import core", "."),
        ("[Extension('box.core', ['core.pyx'])]", "from box.box.core import f", "."),
        ("[Extension('core', ['core.pyx'])]", "", "."),
        ("cythonize('core.pyx')", "from .lib.box_cpu import f", "../.."),
    ],
)
def test_an_extensions_names_begin_where_its_packages_do(modules, init, root, project):
    files = {"main.py": "import lib.box", "lib/__init__.py": "", "lib/box/__init__.py": init}
    files["lib/box/setup.py"] = f"setup(ext_modules={modules})"
    (extension,) = read_folder(project(files)).extensions
    assert extension.root_of_names == root


@pytest.mark.parametrize(
    ("line", "uses_cuda"), [("cc = os.environ['NVCC']", True), ('"""It needs no nvcc."""', False)]
)
def test_only_code_that_names_nvcc_shows_a_cuda_build(line, uses_cuda, project):
    script = f"{line}\nsetup(ext_modules=[Extension('k', ['k.c'])])"
    (extension,) = read_folder(project({"setup.py": script})).extensions
    assert extension.uses_cuda == uses_cuda


@pytest.mark.parametrize(("inner", "root"), [("nms/__init__.py", "."), ("nms.py", "..")])
def test_an_inner_package_of_the_same_name_gets_the_extension(inner, root, project):
    files = {"main.py": "import nms", "nms/__init__.py": "from .nms import f", f"nms/{inner}": ""}
    files["nms/setup.py"] = "setup(ext_modules=[Extension('nms.cpu', ['cpu.pyx'])])"
    (extension,) = read_folder(project(files)).extensions
    assert extension.root_of_names == root


def test_a_name_in_a_folder_without_an_init_file_is_the_projects_own(project):
    code = "from face_alignment import mtcnn\nmodel = mtcnn.MTCNN()"
    folder = project({"main.py": code, "face_alignment/mtcnn.py": "class MTCNN: pass"})
    assert read_folder(folder).imports == ()


CONDA_FILE = "name: a\ndependencies:\n  - python=3.9\n  - pip:\n    - numpy==1.22.1"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"scripts/rome.yml": CONDA_FILE}, ["numpy==1.22.1"]),
        ({"rome.yaml": CONDA_FILE}, ["numpy==1.22.1"]),
        ({"rome.yaml": CONDA_FILE, "requirements.txt": "tqdm"}, ["tqdm"]),
        ({"baseline/other.yml": CONDA_FILE}, []),
        ({"configs/job.yml": "dependencies:\n  - python train.py"}, []),
        ({"scripts/play.yml": "tasks:\n  - pip:\n      name: a"}, []),
        ({"rome.Dockerfile": "FROM ubuntu\nRUN pip install numpy==1.19.4"}, ["numpy==1.19.4"]),
    ],
)
def test_a_file_that_is_named_after_the_project_is_found(files, expected, project):
    assert wants(project({"main.py": "import numpy", **files})) == expected
