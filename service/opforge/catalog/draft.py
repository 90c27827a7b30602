"""Drafts a recipe from the sources in a folder, by reading them."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from opforge.catalog.sources import COMPILED, INCLUDED, walk
from opforge.errors import InvalidInput

_NOT_SOURCES = {"build", "dist", "test", "tests", "parity", "third_party", "node_modules"}
_CLASSIC = re.compile(
    r'#\s*include\s*[<"](torch/(extension|torch|script|library|types|all)\.h|ATen/|c10/|pybind11/|THC?/)'
)
_NEEDS_GPU = re.compile(r'#\s*include\s*[<"](cuda\w*\.h|ATen/cuda/|c10/cuda/|THC/)')
_INCLUDE = re.compile(r'#\s*include\s*[<"]([^>"]+)[>"]')
_DECLARED = re.compile(r"""Extension\(\s*(?:name\s*=\s*)?["']([\w.]+)["']""")


@dataclass
class _Group:
    """Source files that become one library."""

    abi: str
    gpu: bool
    files: list[Path] = field(default_factory=list)


def draft_recipe(folder: Path) -> str:
    everything = [path.relative_to(folder) for path in walk(folder)]
    own = [path for path in everything if not _NOT_SOURCES.intersection(path.parts[:-1])]
    native = {path: _text(folder / path) for path in own if path.suffix in INCLUDED}
    if not any(path.suffix in COMPILED for path in native):
        raise InvalidInput(f"{folder} has no {', '.join(sorted(COMPILED))} file, so there is nothing to build.")
    inits = {path.parent for path in own if path.name == "__init__.py" and path.parent.name.isidentifier()}
    packages = sorted(path for path in inits if not inits.intersection(path.parents))
    setup = "\n".join(_text(folder / name) for name in ("pyproject.toml", "setup.py") if (folder / name).is_file())
    name = re.sub(r"[^a-z0-9]+", "-", (packages[0] if packages else folder.resolve()).name.lower()).strip("-") or "ops"
    version = re.search(r"""\bversion\s*=\s*["'](\d+(?:\.\d+)*)["']""", setup)
    suites = sorted(path.parts[0] for path in everything if len(path.parts) > 1 and path.match("test_*.py"))
    lines = [f"name = {_toml(name[:64])}", f"version = {_toml(version[1] if version else '0.1.0')}"]
    lines += [f"packages = {_toml([path.as_posix() for path in packages])}"]
    lines += [
        f"suite = {_toml(suites[0])}" if suites else '# suite = "tests"  # without one, no wheel is ever verified'
    ]
    groups, declared = _groups(native), list(dict.fromkeys(_DECLARED.findall(setup)))
    for group in groups:
        base = ("_C" if group.abi == "classic" else "_stable") + ("_gpu" if group.gpu and len(groups) > 1 else "")
        module = f"{packages[0].name}.{base}" if packages else name.replace("-", "_").lstrip("0123456789") + base
        lines += ["", "[[extensions]]", f"name = {_toml(declared[0] if len(declared) == len(groups) == 1 else module)}"]
        lines += [f"backend = {_toml('gpu' if group.gpu else 'cpu')}", f"abi = {_toml(group.abi)}"]
        lines += [f"sources = {_toml([path.as_posix() for path in group.files])}"]
        if include_dirs := _include_dirs(group.files, native):
            lines += [f"include_dirs = {_toml(include_dirs)}"]
        if group.gpu and (guards := sorted(set(re.findall(r"\bWITH_CUDA\b", "".join(native.values()))))):
            lines += [f"{kind}_flags = {_toml([f'-D{name}' for name in guards])}" for kind in ("cxx", "nvcc")]
    if len(declared) > 1:
        lines.insert(0, f"# setup.py declares {', '.join(declared)}. Give each an [[extensions]] table of its own.")
    return "\n".join(lines) + "\n"


def _groups(native: dict[Path, str]) -> list[_Group]:
    """Stable code is split into a CPU and a GPU library. Classic code calls across files, so it stays in one."""
    groups: dict[tuple[str, bool], _Group] = {}
    for path in (path for path in native if path.suffix in COMPILED):
        text = "".join(native[file] for file in _reachable(path, native))
        stable = "torch/csrc/stable/" in text and not _CLASSIC.search(text)
        if not stable and not _CLASSIC.search(text):  # plain C++ or CUDA goes with the rest
            stable = not any(map(_CLASSIC.search, native.values()))
        gpu = path.suffix == ".cu" or bool(_NEEDS_GPU.search(native[path]))
        abi = "stable" if stable else "classic"
        group = groups.setdefault((abi, gpu and stable), _Group(abi, gpu))
        group.files.append(path)
        group.gpu |= gpu
    return [groups[key] for key in sorted(groups)]


def _includes(path: Path, native: dict[Path, str]) -> list[tuple[Path, Path | None]]:
    """Return each of the folder's own headers that `path` includes, and the folder to search for it, if any."""
    found: list[tuple[Path, Path | None]] = []
    for name in _INCLUDE.findall(native[path]):
        if path.parent / name in native:
            found.append((path.parent / name, None))
        elif header := next((file for file in native if f"/{file.as_posix()}".endswith(f"/{name}")), None):
            found.append((header, header.parents[name.count("/")]))
    return found


def _reachable(path: Path, native: dict[Path, str]) -> list[Path]:
    files = [path]
    for file in files:
        files += [header for header in dict(_includes(file, native)) if header not in files]
    return files


def _include_dirs(sources: list[Path], native: dict[Path, str]) -> list[str]:
    files = {file for source in sources for file in _reachable(source, native)}
    return sorted({folder.as_posix() for file in files for _, folder in _includes(file, native) if folder})


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig", errors="replace")


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
