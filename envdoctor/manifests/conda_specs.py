"""conda's package specifications: `pytorch::pytorch=1.10.1=py3.8_cuda11.3_cudnn8.2.0_0`."""

from __future__ import annotations

from typing import Sequence

from envdoctor.model.patterns import Pattern
from envdoctor.model.versions import minor, normal_name, numbers, well_formed
from envdoctor.model.wants import Manifest, Want

_SPEC = Pattern(
    r"(?:(?P<channel>[\w./:-]+)::)?(?P<name>[\w.-]+?)\s*"
    r"(?:(?P<version>(?:[=<>!~]=?\s*|\s)[\d*][\w.*+]*(?:\s*[,|]\s*(?:[=<>!~]+\s*)?[\w.*]+)*|=\*)"
    r"(?:[= ](?P<build>[\w.*+]+))?)?",
    matches=["numpy", "python >=3.8,<3.11", "pytorch::pytorch=1.10.1=py3.8_cuda11.3_0"],
    misses=["torch @ url"],
    tested_with="fullmatch",
)
_BRACKETS = Pattern(
    r"([^\[]*?)\s*\[(.*)\]", matches={"a[version=2]": ("a", "version=2")}, tested_with="fullmatch"
)
_KEY_IN_BRACKETS = Pattern(
    r"""(\w+)\s*=\s*(?:['"]([^'"]*)['"]|((?:[^,\s]|,(?=[<>!=]))+))""",
    matches={
        "version='>=1,<2'": ("version", ">=1,<2", None),
        "build=*cu*, a": ("build", None, "*cu*"),
    },
)
_FILE = Pattern(
    r"https?://\S+/([\w.-]+)-([^-]+)-([^-]+)\.(?:conda|tar\.bz2)(?:#\w+)?",
    matches={
        "https://example.org/linux-64/pytorch-2.1.0-py3.9_cpu_0.tar.bz2": (
            "pytorch",
            "2.1.0",
            "py3.9_cpu_0",
        )
    },
    tested_with="fullmatch",
)
_EXPORTED_SPEC = Pattern(
    r"[\w.-]+=\d[\w.+!*]*(=[\w.+*]+)?",
    matches=["numpy=1.26.4=py310_0"],
    misses=["numpy==1.26.4"],
    tested_with="fullmatch",
)
_TORCH_PACKAGE = Pattern(
    r"(?:py)?(torch(?:vision)?)(?:-[cg]pu)?",
    matches={"pytorch-gpu": "torch", "torchvision-cpu": "torchvision"},
    misses=["pytorch-cuda"],
    tested_with="fullmatch",
)
_CUDA_IN_BUILD = Pattern(
    r"cu(?:da)?(\d\d?)\.?(\d)(?!\d)",
    matches={"py3.8_cuda11.3_cudnn8.2.0_0": ("11", "3"), "py310_cu118": ("11", "8")},
    misses=["cudnn8.2"],
)
_ONE_VERSION = Pattern(
    r"=*(\d[\w.]*?)(?:\.?\*)?",
    matches={"=1.10.*": "1.10"},
    misses=[">=1.10"],
    tested_with="fullmatch",
)
_COMPARISON = Pattern(
    r"([<>]=?|[!~]=)(\d[\w.]*?)(\.?\*)?",
    matches={">=1.11.*": (">=", "1.11", ".*")},
    misses=["=>1.9"],
    tested_with="fullmatch",
)
_ONE_PYTHON = Pattern(
    r"==[23]\.\d\d?\b(?!\.\d{4})",
    matches=["==3.10.*", "==3.9.18"],
    misses=["==3.*", "==3.9.2024"],
    tested_with="match",
)


def is_exported(line: str) -> bool:
    """Whether a line is for `conda create --file`. pip knows no single `=`."""
    return bool(_EXPORTED_SPEC.fullmatch(line) or _FILE.fullmatch(line))


def read(text: str, where: str, manifest: Manifest, channels: Sequence[str] = ()) -> list[Want]:
    """Return the want for a specification or a package URL; none if it is malformed.

    What it says of the Python or of CUDA is noted in the manifest.
    """
    parts = _parts(text.strip())
    version, _, tag = "".join(parts.get("version", "").split()).partition("+")
    specifier = _pep440(version)
    if not parts or specifier is None:
        manifest.skip(where, "not a conda package", text)
        return []
    name, build = normal_name(parts["name"]), parts.get("build", "")
    _note_python_or_cuda(name, specifier, manifest)
    torch = _TORCH_PACKAGE.fullmatch(name)
    if "channel" in parts:
        channels = [parts["channel"]]
    want = Want(
        name=torch[1] if torch else name,
        specifier=specifier,
        variant=_variant_of(name, build) or tag or None,
        where=where,
        conda=not build.startswith("pypi"),  # conda lists what pip installed with the build pypi_0.
        channels=tuple(channel.rstrip("/").rpartition("/")[2] for channel in channels),
    )
    return [want]


def _parts(text: str) -> dict[str, str]:
    """Return the name, and the channel, version and build where given; nothing if malformed."""
    file, brackets = _FILE.fullmatch(text), _BRACKETS.fullmatch(text)
    if file:
        return dict(zip(("name", "version", "build"), file.groups()))
    match = _SPEC.fullmatch(brackets[1] if brackets else text)
    if match is None:
        return {}
    parts = {key: value for key, value in match.groupdict().items() if value}
    if brackets:
        for key, quoted, bare in _KEY_IN_BRACKETS.findall(brackets[2]):
            parts[key] = quoted or bare
    return parts


def _variant_of(name: str, build: str) -> str | None:
    """Return the build variant that a package's name or build string shows."""
    cuda = _CUDA_IN_BUILD.search(build)
    if cuda:
        return f"cu{cuda[1]}{cuda[2]}"
    if "cpu" in build or name.endswith("-cpu"):
        return "cpu"
    return None


def _pep440(version: str) -> str | None:
    """Return conda's version constraint as a PEP 440 specifier, or None if it is malformed.

    Of alternatives it is the one with the highest version, which the solver prefers. A version
    that PEP 440 cannot spell, such as 2024a, binds nothing.
    """
    highest = max(version.split("|"), key=lambda each: numbers(each.lstrip("=<>!~")))
    clauses = [_clause(each) for each in highest.split(",") if each.strip("=*")]
    return None if None in clauses else well_formed(",".join(filter(None, clauses)))


def _clause(text: str) -> str | None:
    """Return one of conda's comparisons as PEP 440 spells it, or None if it is none."""
    exact, comparison = _ONE_VERSION.fullmatch(text), _COMPARISON.fullmatch(text)
    if exact and len(numbers(exact[1])) < 3:  # For conda, 1.10 is any 1.10.x.
        return f"=={exact[1]}.*"
    if exact:
        return f"=={exact[1]}"
    if comparison is None:
        return None
    operator, version, star = comparison.groups()
    return f"!={version}.*" if operator == "!=" and star else operator + version


def _note_python_or_cuda(name: str, specifier: str, manifest: Manifest) -> None:
    """Record in the manifest what a package says of the Python or of CUDA."""
    exact = numbers(specifier[2:]) if specifier.startswith("==") else ()
    if name == "python" and _ONE_PYTHON.match(specifier):
        manifest.python = ".".join(map(str, exact[:3]))
    elif name == "python":
        manifest.requires_python, manifest.brings_python = specifier, True
    elif name == "cpuonly":
        manifest.conda_cuda = "cpu"
    elif name == "pytorch-cuda" or (
        name in ("cudatoolkit", "cuda-version") and specifier and manifest.conda_cuda is None
    ):
        manifest.conda_cuda = f"=={minor(specifier[2:])}.*" if exact else specifier
