"""What secrets and personal details look like in a text, and what stands in their place."""

from __future__ import annotations

from envdoctor.model.identity import FOLDER_OF_HOMES
from envdoctor.model.named_tuple import NamedTuple
from envdoctor.model.patterns import Pattern


class Replacement(NamedTuple):
    """A pattern, and the template that replaces each of its matches."""

    pattern: Pattern[str]
    template: str
    signs: tuple[str, ...]
    """Words in lower case, of which each match holds one. They spare compiling the pattern."""

    def apply(self, text: str) -> str:
        """Return the text with every match replaced."""
        may_match = not text.isascii() or any(map(text.lower().__contains__, self.signs))
        return self.pattern.sub(self.template, text) if may_match else text


CONTROL_CHARACTER = Pattern(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]",
    matches=["\x1b[2J", "a\rb", "\u202e"],
    misses=["caf\u00e9\u00a0"],
)

# Secrets are taken out of every output, the terminal's too.

_SECRET_NAME = r"(?:token|secret|passw(?:or)?d|api[_-]?key)"
_SIGNS_OF_A_SECRET = ("token", "secret", "passw", "key")
_URL_CREDENTIALS = Pattern(
    r"(?<=://)(?!git@)[^/\s]+(?=@)",
    matches={"https://ann:pw@example.org/simple": "ann:pw"},
    misses=["ssh://git@github.com/a/b", "https://example.org/a@main"],
)
_NAME_OF_A_KEY = r"(?:signature|credentials?|(?<![a-z])(?:pass|pwd|auth|sig|sas|key))"
_SIGNS_OF_A_KEY = ("sig", "credential", "pass", "pwd", "auth", "sas")
_QUOTED_VALUE = r"""\\?"[^"]+"?|'[^']+'?"""
_ASSIGNED_SECRET = Pattern(
    rf"(?i)((?:{_SECRET_NAME}(?!izer|s\b)\w{{0,40}}|{_NAME_OF_A_KEY})(?<!_FILE)(?<!_PATH)(?<!_DIR))"
    rf"(=| = )(?:{_QUOTED_VALUE}|[^\s&;\"'=][^\s&;\"']*)",
    matches={
        "HF_TOKEN=abc": ("TOKEN", "="),
        "?X-Amz-Signature=1f&a=b": ("Signature", "="),
        'WANDB_KEY="a b"': ("KEY", "="),
        "password = 'x'": ("password", " = "),
        "?sv=1&sig=a%2F": ("sig", "="),
    },
    misses=["TOKEN_FILE=/run/a", "TOKENIZERS_PARALLELISM=false", "monkey=1", "key==1.0"],
)
_CONDA_TOKEN = Pattern(
    r"(://[^/\s]+/t/)[^/\s]+",
    matches={"https://conda.example.org/t/an-1234/channel": "://conda.example.org/t/"},
    misses=["/mnt/t/data"],
)
_URL_CUT_BEFORE_ITS_AT = Pattern(
    r"(?<=://)[^/\s:@]+:(?!\d+\b)[^/\s@]+$",
    matches={"https://ann:hunt": "ann:hunt"},
    misses=["http://localhost:8080"],
)
_SECRET_IN_JSON_OR_OPTION = Pattern(
    rf"(?i)(\b\w*{_SECRET_NAME}[\"']: *[\"']|--[\w-]*{_SECRET_NAME} +)[^\s\"'-][^\s\"']*",
    matches={'{"password": "abc"}': 'password": "', "--api-key abc": "--api-key "},
    misses=["--use-token --verbose"],
)
_LABELLED_PASSWORD = Pattern(
    r"(?i)(\b(?:passw(?:or)?d|api[_-]?key): *)(?=\S*[\d_!@#$%])\S+",
    matches={"Password: hunter2": "Password: "},
    misses=["password: required"],
)
_AUTHORIZATION_HEADER = Pattern(
    r"(?i)(bearer |authorization: \w+ )[\w.~+/=-]{8,}",
    matches={"Authorization: Basic abcdefgh": "Authorization: Basic "},
    misses=["the bearer of news"],
)
_TOKEN_PREFIX = r"(?:hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[a-z]-|pypi-Ag|nvapi-|eyJ)"
_SIGNS_OF_A_TOKEN = (
    *("hf_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "sk-", "xox"),
    *("pypi-ag", "nvapi-", "eyj", "akia", "asia"),
)
_AWS_KEY_ID = r"A[KS]IA[A-Z0-9]{16}"
_MODULE_WITH_THAT_PREFIX = r"hf(?:_[a-z]{1,15}){1,6}\."
_TOKEN_OF_A_KNOWN_SERVICE = Pattern(
    rf"(?<![A-Za-z0-9])(?!{_MODULE_WITH_THAT_PREFIX})"
    rf"{_TOKEN_PREFIX}[\w.-]{{0,40}}?[A-Za-z0-9]{{16}}[\w.-]*|{_AWS_KEY_ID}",
    matches=["hf_" + "x" * 20, "hf_" + "x" * 20 + ".", "hf_oauth_" + "x" * 20, "AKIA" + "X" * 16],
    misses=["hf_hub_download", "hf_api.RepositoryNotFoundError", "task-" + "x" * 20],
)
MAY_HOLD_A_SECRET = Pattern(
    rf"[:=]|--|A[KS]IA|earer|EARER|{_TOKEN_PREFIX}",
    matches=["token=1", "Bearer abcdefgh", "hf_x"],
    misses=["torch 2.4.1", "typing_extensions", "nvidia-cublas"],
)
"""A quick test that spares most texts the patterns of SECRETS."""
SECRETS = (
    Replacement(_URL_CREDENTIALS, "<secret>", signs=("://",)),
    Replacement(_ASSIGNED_SECRET, r"\1\2<secret>", signs=(*_SIGNS_OF_A_SECRET, *_SIGNS_OF_A_KEY)),
    Replacement(_CONDA_TOKEN, r"\1<secret>", signs=("/t/",)),
    Replacement(_URL_CUT_BEFORE_ITS_AT, "<secret>", signs=("://",)),
    Replacement(_SECRET_IN_JSON_OR_OPTION, r"\1<secret>", signs=_SIGNS_OF_A_SECRET),
    Replacement(_LABELLED_PASSWORD, r"\1<secret>", signs=("passw", "key")),
    Replacement(_AUTHORIZATION_HEADER, r"\1<secret>", signs=("bearer ", "authorization: ")),
    Replacement(_TOKEN_OF_A_KNOWN_SERVICE, "<secret>", signs=_SIGNS_OF_A_TOKEN),
)

# Personal details are taken out of what is made for sharing.

_GPU_UUID = Pattern(
    r"\b(GPU|MIG)-[0-9a-fA-F]{2}[0-9a-fA-F-]*(?!\w)",
    matches={"GPU-8f6e0a12-77b1": "GPU"},
    misses=["GPU-accelerated"],
)
_PRIVATE_HOST_AFTER_CREDENTIALS = Pattern(
    r"(?<=<secret>@)(?!(?:github\.com|gitlab\.com|huggingface\.co)/)[\w.-]+",
    matches={"https://<secret>@example.org/simple": "example.org"},
    misses=["https://<secret>@github.com/a/b"],
)
_USER_FOLDER_WITH_SPACES = Pattern(
    r"(?i)([/\\]users[/\\])[^/\\:;\"']+(?=[/\\])",
    matches={r"C:\Users\Ann Lee\venv": "\\Users\\"},
    misses=["/Users/ann is full"],
)
_USER_FOLDER = Pattern(
    rf"(?i)((?:{FOLDER_OF_HOMES}|\\users\\))[^/\\\s:;\"']+",
    matches={"/home/ann/venv": "/home/", "/global/homes/a/ann": "/homes/a/"},
    misses=["/opt/homebrew/bin"],
)
_EMAIL = Pattern(
    r"(?<![\w.+-])(?!git@)(?![\w.+-]*\.git@)[\w.+-]+@[\w-]+(?:\.[\w-]+)*\.[A-Za-z]{2,}",
    matches=["ann@example.org"],
    misses=["git@github.com:a/b", "apex.git@release.next"],
)
_SHORTENED_IPV6 = Pattern(
    r"(?i)(?<![\w:])(?:(?:[0-9a-f]{1,4}:){1,6}(?::[0-9a-f]{1,4}){1,6})(?![\w:])",
    matches=["2001:db8::1"],
    misses=["c10::Error", "12:30:45"],
)
_FULL_IPV6_OR_MAC = Pattern(
    r"(?i)(?<![\w:])(?:[0-9a-f]{1,4}:){5,7}[0-9a-f]{1,4}(?![\w:])",
    matches=["2001:db8:0:0:0:0:0:1", "00:00:5e:00:53:01"],
    misses=["0000:3b:00.0"],
)
GPU_UUIDS = Replacement(_GPU_UUID, r"\1-<uuid>", signs=("gpu-", "mig-"))
PERSONAL_DETAILS = (
    GPU_UUIDS,
    Replacement(_PRIVATE_HOST_AFTER_CREDENTIALS, "<host>", signs=("@",)),
    Replacement(_USER_FOLDER_WITH_SPACES, r"\1<user>", signs=("users",)),
    Replacement(_USER_FOLDER, r"\1<user>", signs=("/home", "users")),
    Replacement(_EMAIL, "<email>", signs=("@",)),
    Replacement(_SHORTENED_IPV6, "<address>", signs=("::",)),
    Replacement(_FULL_IPV6_OR_MAC, "<address>", signs=(":",)),
)

_OCTET = r"(?:25[0-5]|2[0-4]\d|1?\d?\d)"
IPV4 = Pattern(
    rf"(?<![\w.])(?:{_OCTET}\.){{3}}{_OCTET}(?!\w|\.\d)",
    matches={"to 192.0.2.7:29500": "192.0.2.7"},
    misses=["12.1.0.300", "1.2.3.4.5"],
)
_CUDA_LIBRARY = r"(cuda|cudnn|cu(blas|fft|file|pti|rand|solver|sparse)\w*|nccl|tensorrt)"
ENDS_BEFORE_A_VERSION = Pattern(
    rf"(?i)(\b{_CUDA_LIBRARY}( version)?|cu\d+|x86_64)[-_/ =:]*$|(==|\.so\.|\bv)$",
    matches=["cuDNN version: ", "nvidia-cublas-cu12-", "numpy==", "libcublas.so."],
    misses=["NCCL cannot connect to "],
)
"""Matches the text before a number such as 9.1.0.70 that is a version, and no address."""
