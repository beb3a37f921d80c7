"""What explain says of a module, a name or an argument that was not there."""

import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import envdoctor
from envdoctor.queries.import_errors import Form, lack_in
from tests.support.snapshots import loud

CLASH, MISSING, SHADOWED = "package-version-clash", "package-missing", "package-shadowed"
STEPS = "".join(f"epoch {n} loss 0.{n}\n" for n in range(1, 6))


def failure(message, *packages, python="3.10"):
    frames = [f"/env/lib/python{python}/site-packages/{each}/core.py" for each in packages]
    lines = [f'  File "{file}", line 3, in f\n    go()' for file in ("/src/train.py", *frames)]
    return "\n".join(["Traceback (most recent call last):", *lines, message, ""])


def no_name(name, module, path="/env/site-packages/{}/__init__.py"):
    path = path.format(module.replace(".", "/"))
    return f"ImportError: cannot import name '{name}' from '{module}' ({path})"


def no_module(module):
    return f"ModuleNotFoundError: No module named '{module}'"


def no_attribute(module, name):
    return f"AttributeError: module '{module}' has no attribute '{name}'"


def words(text):
    return " ".join(str(envdoctor.explain(text)).split())


@pytest.mark.parametrize(
    ("message", "importer", "finding", "command"),
    [
        (no_name("cached_download", "huggingface_hub"), "diffusers", CLASH, "hub<0.26.0'"),
        (no_name("EncoderDecoderCache", "transformers"), "peft", CLASH, "'transformers>=4.43.0'"),
        (no_attribute("PIL.Image", "ANTIALIAS"), "easyocr", CLASH, "'pillow<10.0.0'"),
        (no_attribute("numpy", "float"), "numpy", CLASH, "'numpy<1.24.0'"),
        (no_attribute("torch.nn", "RMSNorm"), "timm", "torch-api-mismatch", "plan 'torch>=2.4.0'"),
        (no_module("timm.layers"), "open_clip", CLASH, "'timm>=0.9.0'"),
        (no_module("distutils"), "librosa", CLASH, "install setuptools"),
        (no_module("cv2"), "ultralytics", MISSING, "install opencv-python"),
        (no_module("google.protobuf"), "onnx", MISSING, "install protobuf"),
        (no_module("pkg_resources"), "librosa", MISSING, "'setuptools<82.0.0'"),
        (no_module("flash_attn"), "transformers", MISSING, "envdoctor plan flash-attn"),
        (
            "ImportError: This requires `accelerate>=0.26.0`.",
            "peft",
            MISSING,
            "accelerate>=0.26.0'",
        ),
        (
            "ValueError: It has model type `qwen3` but Transformers does not recognize this.",
            "transformers",
            CLASH,
            "'transformers>=4.51.0'",
        ),
        (
            "ImportError: tokenizers>=0.14,<0.19 is required for a normal functioning of this "
            "module, but found tokenizers==0.19.1.",
            "transformers",
            CLASH,
            "'tokenizers>=0.14,<0.19'",
        ),
    ],
)
def test_the_history_of_names_gives_the_command(message, importer, finding, command):
    report = envdoctor.explain(failure(message, importer))
    assert loud(report) == [f"error {finding}"]
    assert report.plan.commands[0].endswith(command)


def test_a_removed_name_has_both_ways_out():
    text = words(failure(no_name("cached_download", "huggingface_hub"), "diffusers"))
    assert "cached_download was removed in huggingface-hub 0.26.0" in text
    assert "pip install --upgrade diffusers" in text


def test_a_pin_that_is_older_than_python_comes_second():
    message = no_attribute("numpy", "float")
    report = envdoctor.explain(failure(message, "librosa", "numpy", python="3.12"))
    assert report.plan.commands == ("python -m pip install --upgrade librosa",)
    assert "older Python" in report.plan.alternatives[0].steps[0].text


def test_a_gap_in_the_history_widens_no_pin():
    assert "'scipy<1.3'" in words(failure(no_name("imread", "scipy.misc")))


def test_a_compiled_part_that_was_not_built():
    text = words(failure(no_name("_C", "detectron2", "/src/detectron2/__init__.py")))
    assert "detectron2._C is compiled" in text


def test_a_name_that_moved():
    text = words(failure(no_name("randn_tensor", "diffusers.utils")))
    assert "has randn_tensor in diffusers.utils.torch_utils" in text


def test_a_name_behind_a_lazy_import():
    wrapper = "RuntimeError: Failed to import trl.x because of the following error (look up):"
    report = envdoctor.explain(f"{wrapper}\ncannot import name 'AdamW' from 'transformers'")
    assert report.plan.commands == ("python -m pip install 'transformers<4.50.0'",)


@pytest.mark.parametrize(
    ("message", "near"),
    [
        (no_name("FLUXPipeline", "diffusers"), "FluxPipeline"),
        (no_attribute("numpy", "arary"), "array"),
    ],
)
def test_a_slip_of_the_pen_is_no_fault_of_the_setup(message, near):
    report = envdoctor.explain(failure(message))
    assert (report.verdict, loud(report)) == ("unknown", [])
    assert report.plan.steps[0].text.startswith(f"Write {near}:")


def test_another_number_is_no_slip():
    assert "No release of diffusers" in words(failure(no_name("Flux9Pipeline", "diffusers")))


@pytest.mark.parametrize(
    "message",
    [no_module("models"), no_module("lib.nms"), "ImportError: Please install my-secret-tool"],
)
def test_a_name_that_is_not_mapped_is_never_installed(message):
    report = envdoctor.explain(failure(message))
    assert (loud(report), report.plan.commands) == ([f"error {MISSING}"], ())


@pytest.mark.parametrize(
    ("message", "advice"),
    [
        (f"{no_module('whisper.audio')}; 'whisper' is not a package", "Rename whisper.py"),
        (no_name("logging", "diffusers.utils", "unknown location"), "without an __init__.py"),
        (no_name("load_dataset", "datasets", "/src/datasets.py"), "Rename datasets.py"),
        (no_module("datasets.coco"), "hide the project's folder"),
        (no_name("PreTrainedModel", "transformers"), "another copy"),
    ],
)
def test_a_wrong_copy(message, advice):
    assert loud(envdoctor.explain(failure(message))) == [f"error {SHADOWED}"]
    assert advice in words(failure(message))


@pytest.mark.parametrize(
    "message",
    [
        no_name("build", "datasets", "/src/datasets/__init__.py"),
        no_attribute("utils", "seed_all"),
        "TypeError: Config.__init__() got an unexpected keyword argument 'depth'",
        "AttributeError: 'TrainingArguments' object has no attribute 'my_option'",
    ],
)
def test_the_projects_own_names_blame_no_package(message):
    assert loud(envdoctor.explain(failure(message))) == []


@pytest.mark.parametrize(
    ("call", "caller", "provider"),
    [
        ("TrainingArguments.__init__", (), "transformers"),
        ("Accelerator.__init__", ("transformers",), "accelerate"),
        ("hf_hub_download", ("pyannote", "huggingface_hub"), "huggingface-hub"),
    ],
)
def test_an_argument_of_another_version(call, caller, provider):
    message = f"TypeError: {call}() got an unexpected keyword argument 'old'"
    (finding,) = envdoctor.explain(failure(message, *caller)).findings
    assert finding.id == CLASH
    assert finding.title.startswith(f"In the installed {provider},")


def test_a_name_that_python_gained_later():
    assert "Python 3.11 or newer" in words(failure(no_name("Self", "typing")))


@pytest.mark.parametrize(
    "text",
    [
        f"No module named 'apex', so the plain optimizer is used\n{STEPS}",
        "No module named 'xformers'. Proceeding without it.\nDone.",
        f"{no_module('apex')}\n{STEPS * 120}",
    ],
)
def test_an_import_that_the_program_did_without(text):
    assert loud(envdoctor.explain(text)) == []


@settings(max_examples=50, derandomize=True, deadline=None)
@given(
    st.from_regex(r"[a-z_]{1,9}(\.[a-z_]{1,9}){0,3}", fullmatch=True), st.sampled_from(["'", ""])
)
def test_a_module_is_read_with_or_without_its_quotes(module, quote):
    lack = lack_in(f"ImportError: No module named {quote}{module}{quote}")
    assert (lack.form, lack.module) == (Form.MODULE, module)


@pytest.mark.parametrize(
    ("numpy", "wanted"), [("2.1.0", ["numpy<2"]), ("1.22.3", ["numpy<2,>1.22.3"]), ("1.26.4", [])]
)
def test_a_package_for_another_numpy_never_gets_the_installed_one_advised(numpy, wanted):
    listed = f"$ pip list\nPackage Version\n------- -------\nlap     0.5.12\nnumpy   {numpy}\n"
    failure = (
        'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\n    import lap\n'
        "ImportError: numpy.core.multiarray failed to import\n"
    )
    report = envdoctor.explain(f"{failure}\n{listed}")
    assert report.findings[0].id == "numpy-abi"
    assert [shlex.split(command)[-1] for command in report.plan.commands] == wanted
