import contextlib
import re
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envdoctor.parse import dist_info, fatbin, ld_cache
from envdoctor.parse.elf import Elf
from tests.support import compiled

CONTAINERS = ["sm_75 sm_86 compute_86", "sm_90a sm_100f"]
NAMES = [f"function{number}" for number in range(40)]


def parse(data):
    return Elf(lambda length, offset: bytes(data[offset : offset + length]), len(data))


@pytest.fixture(scope="module", params=["gnu", "sysv"])
def library(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")
    other = compiled.library(folder / "libother.so.1", ["theirs"], version="OTHER_1")
    return compiled.library(
        folder / "libown.so",
        NAMES,
        ["theirs", "nobodys"],
        [other],
        runpath="$ORIGIN/lib",
        version="OWN_2",
        gpu=compiled.fatbin(*CONTAINERS, cuda=117),
        options=[f"-Wl,--hash-style={request.param}"],
    ).read_bytes()


def test_the_dynamic_section(library):
    elf = parse(library)
    assert (elf.soname(), elf.rpath(), elf.runpath()) == ("libown.so", None, "$ORIGIN/lib")
    assert elf.needed()[0] == "libother.so.1"
    assert set(elf.imports()) == {("theirs", "libother.so.1"), ("nobodys", None)}
    assert ("libother.so.1", "OTHER_1") in elf.needed_versions().values()
    assert "OWN_2" in elf.defined_versions()
    assert all(map(elf.exports, NAMES))
    assert not any(map(elf.exports, ["theirs", "nobodys", "function", "function40"]))


def test_fatbins(library):
    found = fatbin.read(parse(library))
    assert found == ([tuple(container.split()) for container in CONTAINERS], "11.7", "7.7")


def read_everything(data):
    elf = parse(data)
    questions = (elf.needed, elf.imports, elf.defined_versions, elf.soname, elf.rpath, elf.runpath)
    for question in (*questions, lambda: fatbin.read(elf), lambda: elf.exports("function7")):
        with contextlib.suppress(ValueError):
            yield question()


@settings(max_examples=400)
@given(st.data())
def test_a_mutated_library_gives_an_answer_or_a_value_error(library, data):
    elf, mutated = parse(library), bytearray(library)
    parts = [(0, 1024), *map(elf.section, (".dynamic", ".nv_fatbin", ".dynsym", ".gnu.version_r"))]
    parts += [(1024, 3072), (len(library) - 2048, 2040)]
    words = st.binary(min_size=1, max_size=8) | st.sampled_from([bytes(4), b"\xff" * 8])
    for _ in range(data.draw(st.integers(1, 6))):
        start, size = data.draw(st.sampled_from(parts))
        at, word = start + data.draw(st.integers(0, size - 1)), data.draw(words)
        mutated[at : at + len(word)] = word
    with contextlib.suppress(ValueError):
        assert len(list(read_everything(mutated))) <= 8


@given(st.data())
def test_a_cut_library_never_gives_fewer_archs(library, data):
    with pytest.raises(ValueError, match="cut short"):
        fatbin.read(parse(library[: data.draw(st.integers(0, len(library) - 1))]))


def test_the_loaders_cache_as_ldconfig_prints_it():
    listed = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, text=True).stdout
    pairs = re.findall(r"\t(\S+) \(.*\) => (.*)", listed)
    cache = Path("/etc/ld.so.cache").read_bytes()
    assert pairs
    for name, _ in pairs[::20]:
        assert ld_cache.paths(cache, name) == [path for other, path in pairs if other == name]
    assert ld_cache.paths(cache, "c.so.6") == []


@given(st.lists(st.sampled_from(["a/x.py", "a/b/y.so", "ab/z.py", "c.so", "d.py", "../bin/e.so"])))
def test_a_records_libraries_in_any_order(files):
    record = "".join(f"{f},sha,1\r\n" for f in files).encode()
    tops, libraries = dist_info.top_level_names(record), dist_info.compiled_files(record)
    assert libraries == [file for file in files if file in ("a/b/y.so", "c.so")]
    assert tops <= {file.split("/")[0] for file in files}
