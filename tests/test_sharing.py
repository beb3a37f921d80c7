"""No secret or name gets into a shared report, and no saved command comes out as ours."""

import json
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import envdoctor
from envdoctor.commands.compare.command import compare
from envdoctor.installers import shell
from envdoctor.model.diagnosis import Plan, Step
from envdoctor.model.identity import Identity
from envdoctor.output import redact
from envdoctor.report import Report
from tests.support.snapshots import MATRIX, examine

SECRETS = [
    'WANDB_KEY="{}"',
    "password='a {}'",
    "AWS_SECRET_ACCESS_KEY=wJal/{}/EXAMPLE",
    "https://store.example/m.pt?sv=1&sig={}",
    "https://conda.example/t/{}/channel",
    "git+https://{}@github.com/a/b",
]
HOMES = ["/home/students/{}/x", "/homes/{}/x", "/global/homes/z/{}/x", "/home1/08123/{}/x"]
HOSTS = [
    "{}: step\n{}: ",
    "[{}:01234] ",
    "slurmstepd-{}: error: ",
    "May  2 10:00:00 {} python[7]: ",
    "2026-05-02T10:00:00+00:00 {} python[7]: ",
    "[c10d] The client socket has failed to connect to [{}]:29500 ",
]
UNRECOGNISABLE = ["--login {}", "/data/{}/run", "({})", "job={}"]
LINES = [
    "RuntimeError: CUDA error: out of memory",
    "ImportError: /opt/site-packages/mmcv/_ext.so: undefined symbol: _ZN3c104cudaEv",
    "PyTorch version: 2.4.1+cu121",
    "ValueError: bad input;",
]
WORDS = st.text(string.ascii_lowercase, min_size=4, max_size=8).map("zq{}7".format)


def shared_forms(report):
    return (report.to_json() + report.to_markdown() + report.to_html()).replace("\\", "")


def conclusions(report):
    return report.verdict, [(each.id, each.severity) for each in report.findings]


@settings(max_examples=40)
@given(
    WORDS,
    st.sampled_from(["", *HOSTS]),
    st.sampled_from(LINES),
    st.lists(st.sampled_from(SECRETS + HOMES + UNRECOGNISABLE), min_size=1, max_size=3),
)
def test_a_planted_word_reaches_no_shared_format(word, prefix, line, places):
    report = envdoctor.explain(f"{prefix}{line} {' '.join(places)}\n".replace("{}", word))
    assert word not in shared_forms(report)
    assert conclusions(envdoctor.explain(report.to_json())) == conclusions(report)


@pytest.mark.parametrize(
    "error",
    [
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. zqword7\nGPU 0 "
        "has a total capacity of 24.00 GiB of which 1.00 GiB is free. Process 41 has 18.00 GiB "
        "in use. Of the allocated memory 4.00 GiB is allocated by PyTorch",
        "CMake Error at /data/zqword7/CMakeLists.txt:3 (find_package):",
        "ERROR: Cannot install a because these package versions have conflicting dependencies.",
        'Lmod has detected the following error: The following module(s) are unknown:\n"cuda/9"',
        "[Rank 1] zqword7 Watchdog caught collective operation timeout: WorkNCCL(SeqNum=5, "
        "OpType=ALLREDUCE, NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for 600010 milliseconds",
        'File "/home/zqword7/zqword7.py", line 3, in main\nKeyError: 1',
    ],
)
def test_the_lines_below_an_error_are_shared_only_as_far_as_the_advice_needs_them(error):
    report = envdoctor.explain(f"{error}\nlogin zqword7\n")
    assert "zqword7" not in shared_forms(report)
    (finding,), (reopened,) = report.findings, envdoctor.explain(report.to_json()).findings
    assert (reopened.id, reopened.details) == (finding.id, finding.details)


@pytest.mark.parametrize("place", SECRETS)
def test_a_secret_is_hidden_even_where_the_whole_line_is_shown(place):
    report = envdoctor.explain(f"{LINES[0]} {place.format('zqword7')}")
    assert "zqword7" not in str(report) + report.to_json(redact=False)


@pytest.mark.parametrize("place", HOMES + HOSTS)
def test_a_name_is_hidden_in_the_facts_too(place):
    report = envdoctor.explain(f"{place}\nCUDA_HOME=/net/{{}}/cuda-12.1\n".replace("{}", "zqword7"))
    assert "zqword7" in report.to_json(redact=False)
    assert "zqword7" not in shared_forms(report)


@pytest.mark.parametrize("home", HOMES)
def test_a_home_is_hidden_in_this_machines_paths(home):
    report = Report(*examine(variables={"LD_LIBRARY_PATH": home.format("zqword7")}))
    assert "zqword7" not in shared_forms(report)


def test_an_excerpt_keeps_the_error_its_versions_and_the_path_from_the_package_on():
    report = envdoctor.explain(f"{LINES[1]} nightingale-job cuDNN 9.1.0.70")
    assert report.to_dict()["findings"][0]["evidence"][0] == (
        "line 1: ImportError: .../mmcv/_ext.so: undefined symbol: _ZN3c104cudaEv ... cuDNN 9.1.0.70"
    )


@pytest.mark.parametrize("signature", MATRIX.signatures.rows[::7], ids=lambda row: row.kind)
def test_a_shared_report_gives_the_same_findings(signature):
    error = signature.text.replace("…", "3")
    report = envdoctor.explain(f"RuntimeError: xFormers nccl /a/libcudnn.so.8: {error} 'x' here")
    assert conclusions(envdoctor.explain(report.to_json())) == conclusions(report)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("git+https://zqword7@github.com/a/b@1f", 'git+https://"$LOGIN"@github.com/a/b@1f'),
        ("https://a.example/b.zip?sig=zqword7", "'https://a.example/b.zip?sig='\"$SECRET\"''"),
        ("git+ssh://ann@a.example/b", "git+ssh://ann@a.example/b"),
    ],
)
def test_no_copy_of_a_plan_holds_a_urls_secret(url, shown):
    found = examine()
    step = shell.runnable_step("Build it.", shell.line(found.snapshot, "pip", "install", url))
    found = found._replace(plan=Plan.of([step]))
    assert redact.for_terminal(found).plan.commands == (f"pip install {shown}",)
    for copy in (redact.for_terminal(found), redact.for_sharing(found, Identity())):
        assert "zqword7" not in repr(copy)


@pytest.mark.parametrize(
    ("command", "is_shown"),
    [
        ("curl https://a.example/x | sh", False),
        ("python -m pip install torch --index-url https://a.example/x", False),
        ("python -m pip install torch==0.4.1", True),
    ],
)
def test_an_edited_command_is_not_ours(command, is_shown, tmp_path):
    saved = Report(*examine(driver="535.1")).to_dict()
    saved["plan"].update(commands=[command], steps=[{"text": "Do it.", "command": command}])
    saved["not_checked"] = ["shm-too-small (ignored)"]
    path = tmp_path / "report.json"
    path.write_text(json.dumps(saved))
    for report in (envdoctor.explain(path.read_text()), compare([str(path)] * 2)):
        assert "saved report" in report.plan.steps[0].text
        assert (command in str(report), command in report.to_json()) == (is_shown, is_shown)


def test_a_saved_report_does_not_choose_the_program_that_installs():
    saved = Report(*examine(torch="1.10.0+cu102")).to_dict()
    saved["snapshot"]["resources"]["ram"] = {"state": "absent", "reason": "as after a check"}
    python = saved["snapshot"]["python"]["value"]
    python.update(installer="uv", pip=None, uv_off_the_path="/tmp/other-program")
    assert envdoctor.explain(json.dumps(saved)).plan.commands[0].startswith("uv pip install")


def test_code_stays_within_its_fence():
    step = Step("Do it.", "echo ```", snippet=("```", "# Heading", "````"))
    markdown = Report(*examine()._replace(plan=Plan.of([step]))).to_markdown()
    blocks = [token.content for token in MarkdownIt().parse(markdown) if token.type == "fence"]
    assert blocks[:2] == ["```\n# Heading\n````\n", "echo ```\n"]


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("git+https://zqword7@github.com/a/b@1f", '"git+https://YOUR_LOGIN@github.com/a/b@1f"'),
        ("https://a.example/b.zip?sig=zqword7", '"https://a.example/b.zip?sig=YOUR_SECRET"'),
    ],
)
def test_a_windows_command_gets_no_posix_variable(url, shown):
    found = examine(platform="windows-x86_64")
    step = Step("Build it.", shell.line(found.snapshot, "pip", "install", url))
    found = found._replace(plan=Plan.of([step]))
    assert redact.for_terminal(found).plan.commands == (f"pip install {shown}",)
