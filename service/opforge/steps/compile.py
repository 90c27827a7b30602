"""Compiles a plan's libraries, and zips the wheel. Runs inside a toolchain.

usage: compile.py IN OUT

IN holds `plan.json`, the native `source/`, the `bridge/`, and in `wheel/` all the rest of the wheel. A library that
is there already is not compiled again, nor is a unit whose object is in `objects/`. With a file `keep-objects` in IN,
new objects go to OUT. So does `failures/NAME`, with what the compiler said about each library that failed.
A folder `torch/` in IN takes the place of the toolchain's torch. With `units.json` in place of the plan, only objects
are made.

Neither the time, the folders nor a visible GPU has any effect on the bytes that come out.
"""

import importlib.metadata
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from commands import (
    CLASSIC_LIBRARIES,
    OWN_TORCH,
    PREFIX,
    SITE,
    STAND_INS,
    TOOL,
    Library,
    Unit,
    link_command,
    package_folder,
    torch_for,
)
from remedies import Attempt, compile_unit, run, shortened
from wheel.wheelfile import WheelFile

_PRINTING = threading.Lock()


def say(text: str, end: str = "\n") -> None:
    """Print from one thread at a time, so that lines stay whole."""
    with _PRINTING:
        print(text, end=end, flush=True)


def lay_out(inputs: Path) -> None:
    """Make the current folder what the plan's paths start from."""
    for name in ("source", "bridge", "bindings", "objects", "wheel"):
        if (inputs / name).exists():
            shutil.copytree(inputs / name, name)
    Path("objects").mkdir(exist_ok=True)
    if (inputs / OWN_TORCH).exists():
        lay_out_own_torch(inputs / OWN_TORCH)
    else:
        Path("headeronly/torch").mkdir(parents=True)  # so that the bridge cannot reach the rest of torch's headers
        folders = [folder / "include/torch/headeronly" for folder in (package_folder("torch"), PREFIX)]
        Path("headeronly/torch/headeronly").symlink_to(next(filter(Path.exists, folders)))
    Path("exports.map").write_text("{ global: PyInit_*; opforge_has_operators; local: *; };")
    Path("state.ld").write_text("PROVIDE(state = opforge_thc_state);")


def lay_out_own_torch(folder: Path) -> None:
    OWN_TORCH.symlink_to(folder)
    STAND_INS.mkdir()
    for name in (f"lib{name}.so" for name in (*CLASSIC_LIBRARIES, "c10_cuda", "torch_cuda")):
        empty = ["-shared", "-nostdlib", f"-Wl,-soname,{name}", "-x", "c", os.devnull]
        subprocess.run([TOOL + "gcc", *empty, "-o", STAND_INS / name], check=True)


def failure_of(attempt: Attempt) -> str | None:
    say(attempt.output if attempt.is_done else f"{attempt.command}\n{attempt.output}\n", end="")
    return None if attempt.is_done else attempt.output


def object_path(unit: Unit) -> str:
    return f"objects/{unit['key']}.o"


def compile_units(libraries: list[Library]) -> dict[str, str]:
    """Compile what has no object yet, and return the failures by unit. All are tried, so one build names them all."""
    work = {unit["key"]: (library, unit) for library in libraries for unit in library["units"]}
    queue = [job for job in work.values() if not Path(object_path(job[1])).exists()]
    queue.sort(key=lambda job: job[1]["language"] != "device")  # the slowest first
    for abi in {library["abi"] for library, _ in queue}:
        torch_for(abi)  # once, and not in each thread

    def compile_one(index: int) -> tuple[str, str | None]:
        library, unit = queue[index]
        say(f"[{index + 1}/{len(queue)}] {unit['source'].removeprefix('source/')}")
        return unit["key"], failure_of(compile_unit(library, unit, object_path(unit)))

    with ThreadPoolExecutor(int(os.environ.get("MAX_JOBS") or len(os.sched_getaffinity(0)))) as pool:
        return {key: output for key, output in pool.map(compile_one, range(len(queue))) if output}


def compile_failure(library: Library, failures: dict[str, str]) -> str | None:
    """C may call what nothing declares, so the units that did compile may lack names of TH too."""
    if not (failed := [unit for unit in library["units"] if unit["key"] in failures]):
        return None
    share = 2**19 // len(failed)
    objects = [Path(object_path(unit)) for unit in library["units"] if unit not in failed]
    lacking = symbols("--undefined-only", *objects) - symbols("--defined-only", *objects)
    lines = [f"== {unit['source']}\n{shortened(failures[unit['key']], share)}" for unit in failed]
    return "".join([*lines, *(f"undefined symbol: {name}\n" for name in sorted(lacking) if re.match("TH[A-Z]", name))])


def symbols(which: str, *files: Path) -> set[str]:
    table = [] if all(file.suffix == ".o" for file in files) else ["--dynamic"]
    command = [TOOL + "nm", *table, which, "--portability", *map(str, files)]
    rows = map(str.split, subprocess.run(command, capture_output=True, text=True).stdout.splitlines())
    return {row[0] for row in rows if len(row) > 1 and row[1] not in "wv"}


def undefined_symbols(library: Path) -> str | None:
    """Name what a classic library uses, and neither torch, its CUDA libraries, Python nor the system defines."""
    providers, defined = [Path(sys.executable)], set()
    if OWN_TORCH.exists():
        defined = set((OWN_TORCH / "symbols").read_text(errors="replace").split("\n"))
    else:
        providers += [*package_folder("torch").glob("lib/*.so"), *PREFIX.glob("lib/libtorch*.so")]
        providers += [*PREFIX.glob("lib/libc10*.so"), *SITE.glob("nvidia/*/lib/*.so*")]
    defined |= {name.partition("@")[0] for name in symbols("--defined-only", *providers)}
    missing = sorted(name for name in symbols("--undefined-only", library) - defined if "@" not in name)
    if not missing:
        return None
    names = subprocess.run([TOOL + "c++filt", *missing], capture_output=True, text=True).stdout.splitlines()
    return "".join(f"undefined symbol: {name}\n" for name in names)


def link(library: Library) -> str | None:
    path = Path("wheel", library["path"])
    path.parent.mkdir(parents=True, exist_ok=True)
    failure = failure_of(run([link_command(library, [*map(object_path, library["units"])], str(path))]))
    return failure or (undefined_symbols(path) if library["abi"] == "classic" else None)


def installed_packages() -> list[str]:
    conda = sorted(path.stem for path in PREFIX.glob("conda-meta/*.json"))
    distributions = importlib.metadata.distributions()
    pip = sorted(f"{d.name}=={d.version}" for d in distributions if (d.read_text("INSTALLER") or "").strip() == "pip")
    query = ["dpkg-query", "--show", "--showformat=${Package}=${Version}\n"]
    query += ["hipcc", "libamdhip*", "libroc*", "rocm-device-libs*", "clang-*", "lld-*"]
    from_debian = shutil.which("hipcc") and shutil.which(query[0])
    apt = subprocess.run(query, capture_output=True, text=True).stdout.split() if from_debian else []
    return conda + pip + [line for line in apt if not line.endswith("=")]


def require_torch(label: str) -> None:
    """pip takes whichever build its indexes offer, and a wheel must not be labelled with another."""
    facts = runpy.run_path(str(package_folder("torch") / "version.py"))
    release, _, flavour = label.partition("+")
    cuda = "cu" + "".join((facts["cuda"] or "").split(".")[:2])
    if facts["__version__"].partition("+")[0].split(".")[:3] != release.split(".") or flavour not in ("", cuda):
        has = f"torch {facts['__version__']} for {'CUDA ' + facts['cuda'] if facts['cuda'] else 'the CPU'}"
        sys.exit(f"error: the wheel is for torch {label}, but its toolchain got {has}. Check PIP_EXTRA_INDEX_URL.")


def make_objects(inputs: Path, outputs: Path) -> None:
    lay_out(inputs)
    if compile_units(json.loads((inputs / "units.json").read_text())["libraries"]):
        sys.exit("error: the bridge's runtime did not compile")
    shutil.copytree("objects", outputs / "objects")


def build(inputs: Path, outputs: Path) -> None:
    plan = json.loads((inputs / "plan.json").read_text())
    if plan["torch"] and not (inputs / OWN_TORCH).exists():
        require_torch(plan["torch"])
    lay_out(inputs)
    libraries = [library for library in plan["libraries"] if not Path("wheel", library["path"]).exists()]
    for library in plan["libraries"]:
        say(f"{'Compiling' if library in libraries else 'Reusing'} {library['path']}")
    of_units = compile_units(libraries)
    failures = {x["name"]: output for x in libraries if (output := compile_failure(x, of_units) or link(x))}
    if (inputs / "keep-objects").exists():
        shutil.copytree("objects", outputs / "objects", ignore=lambda *_: [p.name for p in inputs.glob("objects/*")])
    if failures:
        (outputs / "failures").mkdir(exist_ok=True)
        for name, output in failures.items():
            (outputs / "failures" / name).write_text(output[: 2**20])
        sys.exit(f"error: these did not compile: {', '.join(failures)}")
    for path in Path("wheel").rglob("*"):
        is_a_program = path.is_dir() or path.suffix == ".so" or path.read_bytes().startswith(b"#!")
        path.chmod(0o755 if is_a_program else 0o644)
    with WheelFile(plan["filename"], "w") as wheel:
        wheel.write_files("wheel")
    shutil.copyfile(plan["filename"], outputs / plan["filename"])
    (outputs / "packages.txt").write_text("".join(f"{name}\n" for name in installed_packages()))


if __name__ == "__main__":
    os.environ.update(SOURCE_DATE_EPOCH="315532800", LC_ALL="C", PYTHONUTF8="1")  # plain quotes in the messages
    folders = [Path(argument).absolute() for argument in sys.argv[1:]]
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        (make_objects if (folders[0] / "units.json").exists() else build)(*folders)
