"""The forms in which people's reports show a failure, and what explain makes of each."""

import pytest

import envdoctor
from tests.support.pastes import traceback
from tests.support.snapshots import loud

CLASH, MISSING, SHADOWED = "package-version-clash", "package-missing", "package-shadowed"
STEPS = "".join(f"epoch {n} loss 0.{n}\n" for n in range(1, 6))


def raised(message, *files, code="go()"):
    frames = [f'  File "{file}", line 3, in f\n    {code}' for file in files or ["/src/train.py"]]
    return "\n".join(["Traceback (most recent call last):", *frames, message, ""])


def installed(path):
    return f"/env/lib/python3.10/site-packages/{path}"


def words(text):
    return " ".join(str(envdoctor.explain(text)).split())


def ending(text):
    return envdoctor.explain(text).snapshot.told.ending


@pytest.mark.parametrize(
    ("text", "finding", "advice"),
    [
        (
            raised("subprocess.CalledProcessError: Command 'a' returned exit status 3221225477."),
            "process-died",
            "PYTHONFAULTHANDLER",
        ),
        ("  5%|#   | 1/20 [00:01<?, ?it/sKilled^C", "host-out-of-memory", "RAM"),
        ("After one epoch it quits with no error at all.", "process-died", "exit status"),
        (raised("AssertionError: Please install timm first."), MISSING, "--upgrade timm"),
        ("bash: line 2: python3.7: command not found", MISSING, "not on PATH"),
        (raised("FileNotFoundError: No such file or directory: 'ffmpeg'"), MISSING, "FFmpeg"),
        (raised("TypeError: bad", "/src/a.py", installed("whisper.py")), SHADOWED, "openai-whis"),
        (
            raised(
                "ImportError: cannot import name 'sample' from 'comfy.ops' (/ComfyUI/comfy/ops.py)",
                "/ComfyUI/nodes.py",
                "/ComfyUI/custom_nodes/my-nodes/run.py",
            ),
            CLASH,
            "Update both the application and my-nodes",
        ),
        (
            raised(
                "ImportError: cannot import name 'imread'", code="from scipy.misc import imread"
            ),
            CLASH,
            "scipy.misc.imread",
        ),
        (raised("ModuleNotFoundError: No module named 'fast_rasterizer'"), MISSING, "./FOLDER"),
        (
            raised("ModuleNotFoundError: No module named 'spotter'")
            + '/src/spotter/csrc/nms.cu(9): error: identifier "FLT_MAX" is undefined',
            "build-failed",
            "<cfloat>",
        ),
        (
            "ERROR: Directory 'ext/knn' is not installable. Neither 'setup.py' nor",
            "install-failed",
            "git submodule update",
        ),
        (
            "RuntimeError: cuBLAS failed with status CUBLAS_STATUS_NOT_SUPPORTED",
            "gpu-lacks-feature",
            "float16",
        ),
    ],
)
def test_a_failure_gets_its_finding_and_advice(text, finding, advice):
    assert loud(envdoctor.explain(text))[:1] == [f"error {finding}"]
    assert advice in words(text)


@pytest.mark.parametrize(
    "text",
    [
        STEPS + "worker 3 exited without error\n",
        "It does not crash, and there is no error.",
        "bash: ffmpeg: command not found\n" + STEPS,
        raised("ValueError: Please install the weights in models/"),
    ],
)
def test_what_only_looks_like_such_a_failure(text):
    assert loud(envdoctor.explain(text)) == []


def test_onnxruntimes_own_exception_is_an_error():
    message = (
        "onnxruntime.capi.onnxruntime_pybind11_state.Fail: [ONNXRuntimeError] : 1 : FAIL : "
        "CUDA failure 2: out of memory"
    )
    for text in (message, traceback("onnxruntime", message)):
        assert envdoctor.explain(text).findings[0].severity == "error"


def test_a_job_after_a_launchers_last_word_is_another_run():
    launch = "wandb: Tracking run with wandb version 0.19.1\n"
    failed = raised("KeyError: 3") + raised("torch.distributed.ChildFailedError:")
    cancel = "slurmstepd: error: *** JOB {} ON n1 CANCELLED AT 2024-01-01T00:00:00 ***\n"
    text = launch + failed + launch + cancel.format(11) + launch + cancel.format(12)
    assert (ending(text).runs, ending(text).name) == (3, "cancelled")
    assert "sacct -j 12" in words(text)


def test_a_missing_file_is_the_root_of_the_exception_that_reports_it():
    text = raised("FileNotFoundError: a.yaml") + "During handling\n" + raised("TypeError: no model")
    assert ending(text).name == "FileNotFoundError"


def test_the_standard_library_of_a_conda_on_windows_is_not_the_program():
    text = raised("TypeError: bad", r"D:\src\run.py", r"C:\conda\envs\a\lib\ctypes\__init__.py")
    assert ending(text).failure.frames[-1].file == "run.py"


def test_a_duration_is_no_version():
    report = envdoctor.explain("Startup time: 9.0s (import torch: 2.1s, import gradio: 1.0s)")
    assert not report.snapshot.torch.known


@pytest.mark.parametrize(
    ("message", "advice"),
    [
        ("AssertionError: data/train.npz does not exist", "Check that the file"),
        ("RuntimeError: Please fetch the weights.", "Do what the message asks"),
        ("TypeError: run() missing 1 required positional argument: 'x'", "do not agree"),
    ],
)
def test_an_unexplained_exception_is_advised_by_its_words(message, advice):
    assert advice in words(raised(message))


def called(message, *frames):
    lines = [f'  File "{file}", line 3, in f\n    {code}' for file, code in frames]
    return "\n".join(["Traceback (most recent call last):", *lines, message, ""])


NO_KEYWORD = "TypeError: {}() got an unexpected keyword argument 'mode'"
HUB = "/root/.cache/huggingface/modules/transformers_modules/m/tokenizer.py"
IMPORTS_GRAPHS = [("/src/a.py", "import graphs"), (installed("graphs/a.py"), "x = ops.add.default")]
LOADS = [("/src/a.py", "torch.load(f)"), (installed("torch/serialization.py"), "r = u.load()")]


@pytest.mark.parametrize(
    ("text", "finding", "advice"),
    [
        (
            called("AttributeError: 'f' object has no attribute 'a'", *IMPORTS_GRAPHS),
            CLASH,
            "graphs fails while",
        ),
        (called("SyntaxError: invalid syntax", *IMPORTS_GRAPHS), CLASH, "newer Python"),
        (
            called("ImportError: DLL load failed: Fehler", *IMPORTS_GRAPHS),
            "windows-dll-load",
            "graphs again",
        ),
        (
            raised("AttributeError: OLD", code="x = mediapipe.Kind.OLD"),
            CLASH,
            "mediapipe.Kind has no attribute OLD",
        ),
        (raised(NO_KEYWORD.format("__init__"), code="gr.Audio(mode=1)"), CLASH, "installed gradio"),
        (
            raised(
                "TypeError: mel() takes 0 positional arguments but 2 were",
                code="librosa.filters.mel(1, 2)",
            ),
            CLASH,
            "by their names",
        ),
        (
            raised(NO_KEYWORD.format("Pool.__init__"), installed("web/a.py"), code="Pool(mode=1)"),
            CLASH,
            "web fails in",
        ),
        (raised("AttributeError: 'MyTok' object has no attribute 'sp'", HUB), CLASH, "config.json"),
        (called("ModuleNotFoundError: No module named 'models'", *LOADS), MISSING, "that saved it"),
        (
            called("ModuleNotFoundError: No module named 'monai.old'", *LOADS),
            CLASH,
            "monai that saved it",
        ),
        (
            "ImportError: cannot import name 'A' from 'kd.ext' (/venv/src/k-d/kd/ext.py)",
            CLASH,
            "version of kd",
        ),
        ("I use Python 2.7.\n" + raised("SyntaxError: invalid syntax"), CLASH, "Python 3"),
        ("It ends with -1073740791 (0xC0000409) for me.", "process-died", "PYTHONFAULTHANDLER"),
        ("INFO:faster_whisper:Processing\nRestarting kernel...", "process-died", "cuDNN"),
        ("/bin/sh: 1: :/opt/cuda/bin/nvcc: not found", "nvcc-missing", "colon"),
        ("ImportError: /usr/lib/libcuda.so.1: file too short", "driver-missing", "driver"),
        (called("OSError: [Errno 28] No space left on device", *LOADS), "disk-full", "checkpoints"),
        (raised("IndexError: invalid index of a 0-dim tensor."), "torch-api-mismatch", "item()"),
    ],
)
def test_the_lines_of_code_and_the_setting_choose_the_advice(text, finding, advice):
    assert loud(envdoctor.explain(text))[:1] == [f"error {finding}"]
    assert advice in words(text)


@pytest.mark.parametrize(
    "text",
    [
        raised(NO_KEYWORD.format("Net.__init__"), code="models.Net(mode=1)"),
        raised(NO_KEYWORD.format("__init__"), installed("web/a.py"), code="return cls(**kwargs)"),
        raised(NO_KEYWORD.format("forward"), installed("web/a.py"), code="model(x, mode=1)"),
        raised("AttributeError: 'NoneType' object has no attribute 'name'", code="wandb.run.name"),
        called(
            "TypeError: bad",
            ("/src/a.py", "import b"),
            ("/src/b.py", "f()"),
            (installed("c/d.py"), "g()"),
        ),
        STEPS + "bytes used: 3221225472\n",
    ],
)
def test_the_programs_own_mistake_is_not_put_down_to_a_version(text):
    assert loud(envdoctor.explain(text)) == []


def test_a_traceback_that_is_cut_off_is_a_failure():
    text = raised("")
    assert ending(text).is_failure
    assert "down to its last line" in words(text)


def test_one_line_of_results_takes_back_no_error_that_a_person_pastes():
    assert ending("I get this:\nValueError: no such split\n{'accuracy': 0.31}").name == "ValueError"


NO_GPU = raised("RuntimeError: No CUDA GPUs are available")
NO_CUDA_LIBRARY = "UserWarning: Failed to load: libc10_cuda.so: cannot open shared object file\n"


@pytest.mark.parametrize(
    ("text", "finding", "advice"),
    [
        ("$ apptainer exec ml.sif python a.py\n" + NO_GPU, "driver-missing", "add --nv"),
        ("$ docker run -it ml\n" + NO_GPU, "driver-missing", "add --gpus all"),
        (
            'could not select device driver "" with capabilities: [[gpu]]',
            "driver-missing",
            "nvidia-ctk",
        ),
        (
            NO_CUDA_LIBRARY
            + raised("RuntimeError: \"slow_conv2d_cpu\" not implemented for 'Half'"),
            "torch-cpu-build",
            "CUDA build",
        ),
        (
            called("", ("/src/a.py", "from ldm.util import a"), (installed("ldm.py"), "print a")),
            SHADOWED,
            "same name",
        ),
        (
            raised(
                "AttributeError: module 'voices.nets' has no attribute 'Old'",
                installed("voices/load.py"),
            ),
            CLASH,
            "made for",
        ),
        (
            "pkg_resources.VersionConflict: (a 2.0 (/env), Requirement.parse('a<2'))",
            CLASH,
            "pip check",
        ),
        ("g++: error: /src/build/nms.o: No such file or directory", "build-failed", "ninja -v"),
        (raised("SignalException: Process 7 got signal: 1"), "process-died", "tmux"),
    ],
)
def test_the_lines_around_a_failure_name_its_cause(text, finding, advice):
    assert loud(envdoctor.explain(text))[:1] == [f"error {finding}"]
    assert advice in words(text)


@pytest.mark.parametrize("command", ["docker run -it ml", "singularity exec ml.sif python a.py"])
def test_a_container_needs_no_gpu_unless_one_is_missed(command):
    assert loud(envdoctor.explain(f"$ {command}\n{STEPS}")) == []
    assert "add --" not in words(f"$ {command} --gpus all --nv\n{NO_GPU}")


def test_an_error_within_numbas_warning_ends_no_run():
    warning = 'NumbaWarning: falling back\nFile "a.py", line 3:\n  x = f(y)\nNumbaTypeError: bad\n'
    assert not ending(warning + STEPS).is_failure


def test_a_gpu_that_is_not_found_gets_the_steps_that_tell_why():
    assert "torch.version.cuda" in words("My torch does not see the GPU.")


@pytest.mark.parametrize(
    ("message", "finding", "advice"),
    [
        ("ImportError: libsox.so.3: cannot open shared object file", "library-missing", "apt-file"),
        ("ImportError: /env/a.so: undefined symbol: _ZN3foo3barEv", CLASH, "rebuild"),
        ("RuntimeError: this version of a requires version >= 0.4.14", CLASH, "message accepts"),
        ("OSError: PortAudio library not found", MISSING, "libportaudio2"),
        ("RuntimeError: ffmpeg or ffprobe could not be found!", MISSING, "FFmpeg"),
        ("OSError: Cairo library not found", MISSING, "what the message names"),
        ("ModuleNotFoundError: No module named 'fcntl'", MISSING, "WSL"),
        ("AttributeError: 'FreeTypeFont' object has no attribute 'getsize'", CLASH, "'pillow<10'"),
    ],
)
def test_an_exception_that_names_the_setup(message, finding, advice):
    assert loud(envdoctor.explain(raised(message))) == [f"error {finding}"]
    assert advice in words(raised(message))


@pytest.mark.parametrize(
    "text",
    [
        raised(
            "cv2.error: OpenCV(4.5.4) resize.cpp:4051: error: (-215:Assertion failed) !a.empty()"
        ),
        raised("ValueError: dropout requires p >= 0.5"),
        "libfoo.so.1: cannot open shared object file\n" + STEPS,
        "RuntimeError: espeak not installed\n" + STEPS,
    ],
)
def test_an_error_that_shows_no_fault_of_the_setup(text):
    assert loud(envdoctor.explain(text)) == []


def test_another_runtimes_missing_kernel_is_not_torchs():
    text = (
        "I have a Tesla V100.\n[E:onnxruntime:, run.cc:5] Non-zero status code returned while "
        "running Relu node. CUDA error: no kernel image is available for execution on the device"
    )
    assert loud(envdoctor.explain(text)) == ["error extension-arch-missing"]
    assert "onnxruntime holds no code" in words(text)
    assert not envdoctor.explain(text).plan.commands


def test_a_job_that_goes_on_after_a_tools_error_ends_by_the_scheduler():
    limit = "*** JOB 1 ON n1 CANCELLED AT 2024-01-01T00:00:00 DUE TO TIME LIMIT ***"
    assert ending(f"CommandNotFoundError: run conda init\n{limit}").name == "time limit"


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("Cell In[2], line 1\n----> 1 f(x)\nNameError: name 'x' is not defined", "from the top"),
        (
            "Cell In[2], line 1\n----> 1 import fo\nModuleNotFoundError: No module named 'fo'",
            "%pip",
        ),
        (raised("KeyError: 'MASTER_HOST'"), "environment variable"),
        (raised("OSError: out/a.a3m could not be found"), "Check that the file"),
        (raised(NO_KEYWORD.format("LoraConfig.__init__"), code="cls(**kwargs)"), "Upgrade peft"),
        (raised("NameError: name 'xrange' is not defined"), "Python 2"),
    ],
)
def test_the_advice_follows_where_the_error_was_raised(text, advice):
    assert advice in words(text)
