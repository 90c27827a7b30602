"""What the code itself shows: names that came with a release, and names that went with one."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

from packaging.version import Version

from opforge.project.age import Basis, Package, Reason
from opforge.project.age.clues import Clue, Span
from opforge.project.age.releases import was_released

# A name counts where it stands whole. Each table has its strongest evidence first.
_CAME: dict[Package, dict[str, str]] = {
    "torch": {
        "2.4": "torch.library.custom_op torch.library.register_fake torch.serialization.add_safe_globals nn.RMSNorm",
        "2.3": "torch.amp.GradScaler torch.nn.attention",
        "2.0": "torch.compile F.scaled_dot_product_attention torch.set_default_device torch.func",
        "1.10": "torch.autocast",
        "1.9": "torch.inference_mode nn.Mish",
        "1.8": "rounding_mode= torch.linalg.inv torch.linalg.svd torch.linalg.eigh torch.linalg.solve torch.fx",
        "1.7": "torch.linalg torch.fft.fft torch.fft.rfft torch.maximum torch.minimum nn.SiLU F.silu torch.amax",
        "1.6": "torch.cuda.amp nn.Hardswish",
        "1.5": "torch.true_divide torch.floor_divide torch.channels_last torch.square",
        "1.2": "torch.bool .bool() optim.AdamW nn.TransformerEncoder nn.Flatten F.gelu",
        "1.1": "torch.utils.tensorboard nn.SyncBatchNorm nn.MultiheadAttention nn.Identity F.one_hot torch.cdist",
        "1.0": "torch.jit.script torch.hub torch.argsort",
        "0.4.1": "F.interpolate torch.as_tensor",
        "0.4": "torch.no_grad torch.device torch.tensor torch.set_grad_enabled torch.where .requires_grad_(",
        "0.2": "keepdim= torch.matmul F.normalize F.grid_sample nn.BCEWithLogitsLoss optim.lr_scheduler",
    },
    "torchvision": {
        "0.15": "torchvision.transforms.v2",
        "0.9": "InterpolationMode",
        "0.3": "torchvision.ops torchvision.models.detection",
        "0.2": "transforms.Resize transforms.RandomResizedCrop",
    },
    "numpy": {"2.0": "np.trapezoid", "1.17": "np.random.default_rng"},
    "pillow": {"9.1": "Image.Resampling"},
}
_WENT: dict[Package, dict[str, str]] = {
    "torch": {
        "1.0": "torch.utils.ffi torch.legacy torch.utils.serialization",
        "1.2": "torch.gesv torch.potrf torch.btrifact",
        "1.4": "torch._thnn",
        "1.8": "torch.rfft torch.irfft torch.ifft",
        "2.0": "torch._six torch.symeig",
    },
}
_OUTWEIGHING = 20
_VERSIONS = (b"torch.__version__", b"TORCH_VERSION")
_COMPARED = rb"""\)? *(?:[<>=]=?|,) *[\w.]*\(?["'(]([012])[.,] ?(\d+)"""
_PROSE = re.compile(rb"""#[^\r\n]*|(\"\"\"|''')[\s\S]*?\1|(["'])(?:\\[\s\S]|(?!\2)[^\\\r\n])*\2""")
_ADAPTS = re.compile(rb"(?i)__version__|torch_?version|version_info|\bPY[23]\b")
_PROBES = re.compile(rb"(?:\btry:|\bexcept\b|hasattr\()(?:[^\n]*\n){0,4}[^\n]*\Z")


def names_in_use(code: Mapping[str, bytes]) -> Iterator[Clue]:
    """For each package, the newest name that the code needs, and the one that went first."""
    for tables, has_come in ((_CAME, True), (_WENT, False)):
        for package, table in tables.items():
            for release, names in table.items():
                use = next(_uses(names.split(), code), None)
                if not use or (not has_come and _is_left_over(package, release, code)):
                    continue
                name, path, line = use
                says = f"{name} {'came with' if has_come else 'went with'} {package} {release}"
                span = Span(since=Version(release)) if has_come else Span(before=Version(release))
                yield Clue(package, span, Reason(basis=Basis.CODE, says=says, path=path, line=line))
                break


def _is_left_over(package: Package, release: str, code: Mapping[str, bytes]) -> bool:
    """Whether far more files need that release or a later one than use a name which went with it."""
    dead = {path for _, path, _ in _uses(_WENT[package][release].split(), code)}
    later = [x for since, names in _CAME[package].items() if Version(since) >= Version(release) for x in names.split()]
    needing = set()
    for _, path, _ in _uses(later, code):
        needing.add(path)
        if len(needing) >= _OUTWEIGHING * len(dead):
            return True
    return False


def releases_tested_for(code: Mapping[str, bytes]) -> Iterator[Clue]:
    """Those with which the code compares torch's version. Its authors knew of them."""
    for path, data in code.items():
        for found in (
            x for start in _VERSIONS if start in data for x in re.finditer(re.escape(start) + _COMPARED, data)
        ):
            if was_released("torch", number := f"{int(found[1])}.{int(found[2])}"):
                says, line = f"it tests for torch {number}", line_of(data, found)
                yield Clue("torch", Span(Version(number)), Reason(basis=Basis.CODE, says=says, path=path, line=line))


def headers_in_use(files: Mapping[str, bytes]) -> Iterator[Clue]:
    """Weaker than a name, as a project may keep the C++ for several releases side by side."""
    for path, data in files.items():
        if path.endswith((".c", ".cpp", ".cu", ".h")) and (found := re.search(rb"#include <torch/extension\.h>", data)):
            says = "torch/extension.h came with torch 1.0"
            reason = Reason(basis=Basis.CODE, says=says, path=path, line=line_of(data, found))
            yield Clue("torch", Span(Version("1.0")), reason)
            return


def _uses(names: list[str], code: Mapping[str, bytes]) -> Iterator[tuple[str, str, int]]:
    for name in names:
        spelled = name.encode()
        pattern = re.compile(rb"\b" * name[0].isalpha() + re.escape(spelled) + rb"\b" * name[-1].isalnum())
        for path, data in code.items():
            if spelled in data and (line := first_unguarded(pattern, data)):
                yield name, path, line


def first_unguarded(pattern: re.Pattern[bytes], data: bytes) -> int | None:
    """A file that asks for a version, or tries a name out, was written for several."""
    text = without_prose(data)
    found = pattern.search(text)
    if not found or _ADAPTS.search(text) or _PROBES.search(text, max(0, found.start() - 400), found.start()):
        return None
    return line_of(text, found)


@lru_cache(maxsize=64)
def without_prose(data: bytes) -> bytes:
    """Comments go, and strings are emptied. Every line keeps its number."""
    return _PROSE.sub(lambda found: (b"" if found[0][:1] == b"#" else b'""') + b"\n" * found[0].count(b"\n"), data)


def line_of(text: bytes, found: re.Match[bytes]) -> int:
    return text.count(b"\n", 0, found.end()) + 1
