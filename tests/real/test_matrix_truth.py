"""The matrix's rows against the installed builds, and against the wheels on PyPI.

test_truth.py holds the archs and the toolkits' targets against torch, NVRTC and nvcc.
"""

import json
import re

import pytest

from envdoctor.knowledge import matrix
from envdoctor.model.versions import minor, release_of, satisfies
from maintenance import refresh
from maintenance.document import Document
from tests.real.test_truth import ask

pytestmark = pytest.mark.real
DOCUMENT = Document(refresh.MATRIX.read_text())


@pytest.mark.parametrize("install", ["torch2.14", "torch1.13-numpy2", "torch1.10-cu102"])
def test_the_rows_say_what_pypis_builds_say_of_themselves(install):
    said = ask(
        install,
        """import glob, platform, numpy, torch, torchvision
def metadata(name):
    paths = glob.glob(torch.__path__[0] + "/../" + name + "-[0-9]*.dist-info/METADATA")
    return "".join(open(path, encoding="utf-8").read() for path in paths)
try:
    converts = torch.ones(1).numpy() is not None
except RuntimeError:
    converts = False
answer = dict(
    torch=torch.__version__, cuda=torch.version.cuda, abi=torch._C._GLIBCXX_USE_CXX11_ABI,
    torchvision=torchvision.__version__, python=platform.python_version(),
    numpy=numpy.__version__, converts=converts, triton=metadata("triton"),
    cudnn=metadata("nvidia_cudnn_cu*"),
)""",
    )
    version, variant = said["torch"].split("+")
    release = DOCUMENT.releases[version]
    build = DOCUMENT.builds[f"{version} {variant} linux-x86_64"]
    assert (build["pypi"], build["cuda"], build["cxx11_abi"]) == (True, said["cuda"], said["abi"])
    assert minor(said["python"]) in release["python"]
    assert release_of(said["torchvision"]) == release["torchvision"]
    assert said["converts"] == (release["numpy2"] or said["numpy"].startswith("1."))

    triton, cudnn = (re.search(r"(?m)^Version: (.*)", said[name]) for name in ("triton", "cudnn"))
    assert (cudnn and cudnn[1]) == release["pypi_cudnn"]
    assert satisfies(triton[1], release["triton"]) if triton else release["triton"] is None


def test_rows_that_are_taken_out_are_rebuilt_from_pypi(tmp_path):
    versions = ["1.4.0", "1.13.1", "2.4.0", "2.7.1"]
    bare, path = Document(DOCUMENT.text()), tmp_path / "torch.json"
    bare.releases = {name: row for name, row in bare.releases.items() if name not in versions}
    bare.builds = {name: row for name, row in bare.builds.items() if row["torch"] not in versions}
    path.write_text(bare.text())
    assert refresh.main(["--matrix", str(path), "--write", *versions]) == 0

    def on_pypi(document):
        rows = [*document.releases.values(), *(r for r in document.builds.values() if r["pypi"])]
        return [{**row, "index": None, "page": None, "source": None} for row in rows]

    assert on_pypi(Document(path.read_text())) == on_pypi(DOCUMENT)


def test_each_replacement_defines_its_name_in_the_newest_torch():
    stack = matrix.load().stack
    rows = json.loads((refresh.MATRIX.parent / "stack.json").read_text())["replacements"]
    olds = [old for row in rows for old in row["old"]]
    lines = {old.rpartition(".")[2]: stack.replacement(old) for old in olds}
    code = f"""answer = []
for name, line in {lines}.items():
    defined = {{}}
    exec(line, defined)
    answer += [] if name in defined else [name]"""
    assert ask("torch2.14", code) == []


@pytest.mark.parametrize(
    "model",
    [
        "alexnet",
        "densenet",
        "googlenet",
        "mobilenetv2",
        "mobilenetv3",
        "resnet",
        "squeezenet",
        "vgg",
    ],
)
def test_the_stand_in_for_a_table_of_weights_has_the_old_tables_keys(model):
    module = f"torchvision.models.{model}"
    line = matrix.load().stack.replacement(f"{module}.model_urls")
    old = ask("torch1.10-cu102", f"from {module} import model_urls as answer")
    new = ask("torch2.14", f"{line}\nanswer = model_urls")
    assert old.items() <= new.items()
