"""The names that `setup` gives back to a later torch."""

import subprocess
import sys

import pytest

from envdoctor.installers.pins import NamedIndex
from tests.setup_command.runs import DRY, YES


def test_a_module_that_torch_has_removed_gets_a_stand_in(new_torch, setup, folder):
    old = "from torch._six import container_abcs\nList = container_abcs.Sequence"
    new_torch.wheel("old", "1.0", "2020-01-01", files={"old.py": old})
    code = (
        "import old\nfrom torch._six import inf\n"
        "from torchvision.transforms.functional_tensor import rgb_to_grayscale\n"
        "print(inf, rgb_to_grayscale(), isinstance([], old.List))"
    )
    run = setup("torch\nold\n", *YES, "--gpu", "RTX 5090", files={"main.py": code})
    main = [folder / ".venv/bin/python", folder / "main.py"]
    assert subprocess.check_output(main, text=True) == "inf grey True\n"
    notes = [each for each in run.report["findings"] if each["id"] == "torch-api-mismatch"]
    assert [(each["severity"], each["evidence"][0].split(":")[0]) for each in notes] == [
        *(("note", "main.py line 2"), ("note", "main.py line 3"))
    ]
    assert "torch/_six.py" in (folder / "envdoctor-lock.txt").read_text()


def test_a_name_that_torch_has_only_respelled_gets_its_old_name_too(new_torch, setup, folder):
    code = "from torchvision.transforms.functional import _get_image_size\nprint(_get_image_size())"
    run = setup("torch\n", *YES, "--gpu", "RTX 5090", files={"main.py": code})
    main = [folder / ".venv/bin/python", folder / "main.py"]
    assert subprocess.check_output(main, text=True) == "7\n"
    assert run.finding("torch-api-mismatch")["severity"] == "note"
    (cached,) = folder.parent.glob("cache/archive-*/*/torchvision/transforms/functional.py")
    assert cached.read_text() == "def get_image_size(): return 7"


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="torch 1.13 has no wheel for this Python")
def test_a_known_name_returns_to_a_module_that_torch_still_has(index, setup, folder, monkeypatch):
    files = {"torch/__init__.py": "", "torch/_six.py": "string_classes = (str, bytes)"}
    index.wheel("torch", "1.13.1", "2022-12-15", files=files)
    index.wheel("numpy", "1.24.0", "2022-12-15")
    monkeypatch.setattr(NamedIndex, "of_variant", lambda *_: NamedIndex("own", index.url))
    code = "from torch._six import string_classes, int_classes\nprint(int_classes is int)"
    run = setup("torch==1.13.1\n", *YES, "--gpu", "A100", files={"main.py": code})
    main = [folder / ".venv/bin/python", folder / "main.py"]
    assert subprocess.check_output(main, text=True) == "True\n"
    assert run.finding("torch-api-mismatch")["severity"] == "note"


def test_a_stand_in_does_not_hide_a_name_that_it_lacks(new_torch, setup):
    code = {"main.py": "from torch._six import inf\nfrom torch._six import with_metaclass"}
    run = setup("torch\n", *YES, "--gpu", "RTX 5090", files=code)
    error = run.finding("torch-api-mismatch")
    assert (run.code, error["severity"]) == (1, "error")
    assert error["evidence"] == ["main.py line 2: torch._six.with_metaclass"]


def test_names_in_annotations_and_tables_of_weights_return_to_torch(new_torch, setup, folder):
    code = (
        "import torch\nfrom torchvision.models.vgg import model_urls\n"
        "class Sampler:\n    def draw(self, size: torch.Tuple[torch.Any]): pass\nprint(model_urls)"
    )
    run = setup("torch\n", *YES, "--gpu", "RTX 5090", files={"main.py": code})
    main = [folder / ".venv/bin/python", folder / "main.py"]
    assert subprocess.check_output(main, text=True) == "{'vgg11_bn': 'https://example.org/vgg'}\n"
    notes = [each for each in run.report["findings"] if each["id"] == "torch-api-mismatch"]
    assert sorted((each["severity"], *each["evidence"]) for each in notes) == [
        ("note", "main.py line 2: torchvision.models.vgg.model_urls"),
        ("note", "main.py line 4: torch.Tuple"),
    ]


def test_a_private_function_is_not_taken_for_its_public_successor(new_torch, setup):
    code = {"main.py": "from torch.nn.functional import _scaled_dot_product_attention"}
    error = setup("torch\n", *DRY, "--gpu", "RTX 5090", files=code).finding("torch-api-mismatch")
    assert (error["severity"], error["remedy"][0]["snippet"]) == ("error", [])


@pytest.mark.skipif(not (3, 9) <= sys.version_info < (3, 14), reason="torch 2.8 has no wheel")
def test_a_misread_version_of_torchvision_gets_the_names_that_it_asks_for(index, setup, folder):
    files = {"torchvision/__init__.py": "__version__ = '0.23.0'", "torchvision/ops/misc.py": ""}
    index.wheel("torch", "2.8.0", "2025-08-06")
    index.wheel(
        "torchvision", "0.23.0", "2025-08-06", files={**files, "torchvision/ops/__init__.py": ""}
    )
    code = (
        "import torchvision\nif float(torchvision.__version__[:3]) < 0.5:\n"
        "    from torchvision.ops.misc import _NewEmptyTensorOp\n"
        "    print(callable(_NewEmptyTensorOp.apply))"
    )
    run = setup(
        "torch==2.8.0\n", *YES, "--gpu", "RTX 5090", day="2025-09-01", files={"main.py": code}
    )
    main = [folder / ".venv/bin/python", folder / "main.py"]
    assert subprocess.check_output(main, text=True) == "True\n"
    assert run.finding("torch-api-mismatch")["severity"] == "note"
