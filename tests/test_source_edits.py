"""Old sources of extensions: what is found in them, and what the printed commands make of them."""

import json
import os
import re
import subprocess
import tarfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import envdoctor
from envdoctor import resources
from envdoctor.commands.diagnose import diagnose
from envdoctor.model.binaries import Extension, Source, SourceKind
from envdoctor.probes.machine import compiled_files, dated_code
from tests.support.snapshots import MATRIX, fact, loud
from tests.test_build import machine

ROWS = json.loads(resources.read("matrix/extensions.json"))["source_edits"]
EDITS = MATRIX.extensions.source_edits()
DISPATCH = 'AT_DISPATCH_FLOATING_TYPES(x.type(), "f", [&] {});\n'
NEW = {"torch": "2.8.0+cu128", "nvcc": "12.8", "gpus": ["12.0"]}


def write(folder, script="['op.cu']", files=None):
    script = f"from torch.utils.cpp_extension import CUDAExtension\n{script}\n"
    for name, text in {"setup.py": script, **(files or {})}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def found_in(folder):
    return {"dated_code": tuple(dated_code.find(str(folder), EDITS, 100))}


def judge(folder, **options):
    return diagnose(machine(str(folder), build_tools=found_in(folder), **options), MATRIX)


def run_edits(found):
    for command in found.plan.commands:
        if " tar " in command or " sed " in command:
            subprocess.run(command, shell=True, check=True)


def sed(edit, text):
    words = ["sed", "-Ez", f"s%{edit.pattern}%{edit.replacement}%g"]
    variables = {**os.environ, "LC_ALL": "C"}
    return subprocess.run(words, input=text.encode(), capture_output=True, env=variables).stdout


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["name"])
def test_each_rows_example_is_edited_as_it_says(row):
    edit = next(each for each in EDITS if each.name == row["name"])
    before, *after = row["example"]
    assert re.search(edit.pattern, before)
    assert bool(after) == (edit.replacement is not None)
    if after:
        assert sed(edit, before).decode() == after[0]
        assert not re.search(edit.pattern, after[0])


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.lists(st.sampled_from([*(row["example"][0] for row in ROWS), *"\n\r ,(]'é"]), max_size=9))
def test_sed_changes_just_what_the_probe_finds(pieces):
    text = " ".join(pieces)
    for edit in (each for each in EDITS if each.replacement is not None):
        assert sed(edit, text).decode() == re.sub(edit.pattern, edit.replacement, text)


def test_the_plan_saves_and_edits_files_as_people_have_them(tmp_path):
    code = b"// \xb5\xc4\r\n" + DISPATCH.replace("(x", "(\r\n  x").encode()
    folder = write(tmp_path / "my ops", "['src/-op.cu', '-std=c++14']", {"src/-op.cu": code})
    found = judge(folder, **NEW)
    assert loud(found) == ["error source-outdated"]
    assert found.findings[0].evidence == (
        "type() in AT_DISPATCH: src/-op.cu line 2",
        "A C++ standard before 17: setup.py line 2",
    )
    assert found.plan.remaining == ()
    assert all(step.program for step in found.plan.steps)
    run_edits(found)
    assert (folder / "src/-op.cu").read_bytes() == code.replace(b"type()", b"scalar_type()")
    with tarfile.open(folder / "sources-before-edits.tar") as copy:
        assert copy.extractfile("src/-op.cu").read() == code
    assert loud(judge(folder, **NEW)) == []
    run_edits(found)
    with tarfile.open(folder / "sources-before-edits.tar.~1~") as first_copy:
        assert first_copy.extractfile("src/-op.cu").read() == code


@pytest.mark.parametrize(("torch", "is_old"), [("2.5.1+cu124", False), ("2.6.0+cu124", True)])
def test_an_edit_is_made_only_for_a_torch_that_needs_it(torch, is_old, tmp_path):
    found = judge(write(tmp_path, files={"op.cu": DISPATCH}), torch=torch, nvcc="12.4")
    assert len(found.plan.commands) == (3 if is_old else 1)


PORTED = """#if TORCH_VERSION_MAJOR == 1
#include <THC/THC.h>
#else
#define THCCeilDiv(a, b) (((a) + (b) - 1) / (b))
#endif
int n = THCCeilDiv(4, 2);
"""
USES_OWN_MACRO = '#include "a/b.h"\nCHECK_EQ(a, b);'
SOUND = {
    "a comment": ("['op.cu']  # -std=c++11", {"op.cu": f"/* AT_CHECK(a);\n*/ // {DISPATCH}"}),
    "a condition": ("['op.cu']", {"op.cu": f"#if TORCH_VERSION_MAJOR < 2\n{DISPATCH}#endif\n"}),
    "its own macro": ("['op.cu']", {"op.cu": "#define AT_CHECK TORCH_CHECK\nAT_CHECK(a);"}),
    "a macro in the script": ("['op.cu', '-DAT_CHECK=TORCH_CHECK']", {"op.cu": "AT_CHECK(a);"}),
    "its own function": ("['op.cu']", {"op.cu": "int THCCeilDiv(int a, int b);"}),
    "a file that is not compiled": ("['op.cu']", {"op.cu": "", "old.cu": DISPATCH}),
    "a header that is not included": ("glob('src/*.cu')", {"src/a.cu": "", "src/b.h": DISPATCH}),
    "a folder that is not listed": ("glob('src/*.cu')", {"src/old/a.cu": DISPATCH}),
    "another project": ("glob('a/**/*.cu')", {"a/b/setup.py": "", "a/b/c.cu": DISPATCH}),
    "a standard by version": ("['-std=c++14'] if version < 2 else ['-std=c++17']", {}),
    "a standard for ROCm": ("if HIP_BUILD:\n    flags = [\n        '-std=c++14']", {}),
    "a standard for plain C++": (
        "setuptools.Extension('a', extra_compile_args=['-std=c++11'])",
        {},
    ),
    "a port": ("['op.cu']", {"op.cu": PORTED}),
    "a macro in a subfolder": ("['op.cu']", {"op.cu": USES_OWN_MACRO, "a/b.h": "#define CHECK_EQ"}),
    "a quote as a character": ("['op.cu']", {"op.cu": """char q = '"'; // AT_CHECK("a");"""}),
    "a file above the listed folder": ("glob('a/*.cu')", {"a/b.cu": "", "c.cu": DISPATCH}),
    "a listing of other files": ("['op.cu', glob('*.txt')]", {"op.cu": "", "b.cu": DISPATCH}),
    "a computed arch list": ("environ['TORCH_CUDA_ARCH_LIST'] = '7.0;' + more", {}),
    "a script that Python cannot read": ("print '-std=c++11'", {}),
    "archs that fit": ("environ['TORCH_CUDA_ARCH_LIST'] = '7.0;8.6+PTX'", {}),
    "archs by version": ("if version.cuda < '12': ['-gencode', 'arch=compute_35,code=sm_35']", {}),
}


@pytest.mark.parametrize("case", SOUND)
def test_what_would_build_is_left_alone(case, tmp_path):
    found = judge(write(tmp_path, *SOUND[case]), **NEW)
    assert (loud(found), len(found.plan.commands)) == ([], 1)


GUARDED = f"#ifndef A_H\n#define A_H\n#ifdef WITH_CUDA\n{DISPATCH}#endif\n#endif\n"
OLD = {
    "a listed folder": ("glob(join('a', 'b', '*.cu'))", {"a/b/c.cu": DISPATCH}),
    "its subfolder": ("glob(join('a', '**', '*.cu'))", {"a/b/c.cu": DISPATCH}),
    "a header": ("['op.cu', 'inc']", {"op.cu": '#include "a.h"', "inc/a.h": GUARDED}),
    "a header's header": ("['a/b.cu']", {"a/b.cu": '#include "c/d.h"', "a/c/d.h": DISPATCH}),
    "below a comment": ("['op.cu']", {"op.cu": f"// AT_DISPATCH_ALL_TYPES(\n{DISPATCH}"}),
    "one old standard": ("{'cxx': ['-std=c++17'], 'nvcc': ['-std=c++14']}", {}),
    "archs anywhere": ("{'a': '-gencode=arch=compute_70,code=sm_70'  # V100\n}", {}),
    "THC": ("['op.cu']", {"op.cu": "#include <THC/THC.h>\nextern THCState *s;\nTHCudaCheck(e);"}),
    "a dropped arch": ("environ['TORCH_CUDA_ARCH_LIST'] = '3.7+PTX;7.5'", {}),
    "archs without the GPU's": ("['-gencode', 'arch=compute_75,code=sm_75']", {}),
}


@pytest.mark.parametrize("case", OLD)
def test_what_would_not_build_is_mended(case, tmp_path):
    found = judge(write(tmp_path, *OLD[case]), **NEW)
    assert loud(found) == ["error source-outdated"]
    run_edits(found)
    assert loud(judge(tmp_path, **NEW)) == []
    compile((tmp_path / "setup.py").read_text(), "setup.py", "exec")


BY_HAND = {
    "BLAS": ("#include <THC/THC.h>\nTHCudaBlas_Sgemm(s);", "linux-x86_64"),
    "a parameter": ("#include <THC/THC.h>\nvoid f(THCState *s = 0) { g(); }", "linux-x86_64"),
    "another header": ("#include <THC/THCGeneral.h>", "linux-x86_64"),
    "Windows": (DISPATCH, "windows-x86_64"),
}


@pytest.mark.parametrize("case", BY_HAND)
def test_an_edit_that_no_command_makes_is_named_and_stays_a_finding(case, tmp_path):
    code, platform = BY_HAND[case]
    found = judge(write(tmp_path, files={"op.cu": code}), platform=platform, **NEW)
    [step] = [step for step in found.plan.steps if step.text.startswith("In op.cu: ")]
    assert (step.command, step.blocks) == (None, False)
    run_edits(found)
    assert "error source-outdated" in loud(judge(tmp_path, platform=platform, **NEW))


def test_code_for_one_gpu_alone_is_left_to_the_user(tmp_path):
    found = judge(write(tmp_path, "['-gencode=arch=compute_90a,code=sm_90a']"), **NEW)
    assert (loud(found), len(found.plan.commands)) == (["error source-outdated"], 1)


def test_a_link_is_followed_only_within_the_folder(tmp_path):
    folder = write(tmp_path / "ops", "['a.cu', 'b.cu']", {"real/a.cu": DISPATCH})
    (tmp_path / "b.cu").write_text(DISPATCH)
    (folder / "a.cu").symlink_to("real/a.cu")
    (folder / "b.cu").symlink_to("../b.cu")
    run_edits(judge(folder, **NEW))
    assert (folder / "a.cu").is_symlink()
    assert "scalar_type" in (folder / "a.cu").read_text()
    assert (folder / "b.cu").read_text() == DISPATCH


@pytest.mark.parametrize(("driver", "is_edited"), [(None, True), ("580.65.06", False)])
def test_a_test_for_a_gpu_is_dropped_where_none_is_in_sight(driver, is_edited, tmp_path):
    write(tmp_path, "with_cuda = torch.cuda.is_available() and CUDA_HOME is not None")
    run_edits(judge(tmp_path, driver=driver, **NEW))
    assert ("with_cuda = CUDA_HOME" in (tmp_path / "setup.py").read_text()) == is_edited


def test_a_rebuild_is_edited_for_the_torch_that_the_plan_brings(tmp_path):
    write(tmp_path, files={"op.cu": DISPATCH})
    source = Source(SourceKind.EDITABLE, str(tmp_path))
    ops = Extension("ops", "1.0", str(tmp_path), source, fact(("sm_86",)), fact("12.1"))
    options = {**NEW, "torch": "2.3.1+cu121", "extensions": [ops]}
    commands = diagnose(machine(build_tools=found_in(tmp_path), **options), MATRIX).plan.commands
    assert "torch==" in commands[0]
    assert "scalar_type" in commands[-2]
    assert commands[-1].endswith(str(tmp_path))


def test_a_check_reads_the_folder_of_a_build(env, doctor, tmp_path):
    folder = write(tmp_path / "ops", files={"op.cu": DISPATCH})
    assert "source-outdated" in doctor("--python", env.python, "--build", folder, "--json").loud


def test_too_many_files_and_a_script_without_torch_are_not_read(tmp_path):
    write(tmp_path, files={"op.cu": "", "b.cu": ""})
    assert list(compiled_files.read(str(tmp_path), 2)) == ["op.cu", "setup.py"]
    assert compiled_files.read(str(tmp_path), 1) == {}
    (tmp_path / "setup.py").write_text("Extension('a', ['op.cu'], ['-std=c++11'])")
    assert compiled_files.read(str(tmp_path), 2) == {}


@pytest.mark.parametrize(
    ("path", "is_added"), [("'-Iext/inc'", True), ("'-I' + abspath('ext/inc')", False)]
)
def test_headers_behind_a_relative_path_are_put_on_cpath(path, is_added, env, doctor, tmp_path):
    folder = write(tmp_path / "ops", f"['op.cu', {path}]", {"op.cu": "", "ext/inc/op.h": ""})
    plan = doctor("--python", env.python, "--build", folder, "--json", "--no-redact").report["plan"]
    assert (f"{folder}/ext/inc" in plan["commands"][-1]) == is_added


@pytest.mark.parametrize(("header", "is_cudas"), [("cuda_fp16.h", True), ("cuda_utils.h", False)])
def test_a_projects_own_header_is_not_taken_for_the_toolkits(header, is_cudas):
    report = envdoctor.explain(f"op.cu:10:10: fatal error: {header}: No such file or directory")
    assert ("error cuda-headers-missing" in loud(report)) == is_cudas
