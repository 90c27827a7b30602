"""Runs a project's build scripts with tools that only take notes, and writes what they did to `followed.json`.

usage: follow.py IN OUT

IN holds the `project/`, and `job.json`. The scripts run once for each of the job's machines. The sources and the
Python that they write go to OUT, each under its hash.
"""

import gc
import json
import os
import resource
import shlex
import shutil
import signal
import sys
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path

import generated
import machine as machines
import notes
import packing
import python
import sandbox
from copy_of_project import Copy
from notes import Note

TRIES = 12
SECONDS, PROCESSOR_SECONDS = 600, 60
_PRINTED = "printed.txt"


def start(entry: Note, root: Path, folder: Path) -> None:
    path = root / entry["path"]
    os.chdir(folder)
    os.environ["OPFORGE_SCRIPT"] = str(path)
    if entry["kind"] == "python":
        python.run_script(path, [] if entry["is_a_supplier"] else ["build"])
    elif entry["kind"] == "wheel":
        python.run_backend(path)
    elif entry["kind"] == "module":
        python.run_module(root, path, entry["statements"])
    elif entry["kind"] == "pyximport":
        python.run_pyximport(path, entry["statements"])
    else:
        build = "build" if entry["is_a_supplier"] else notes.BUILD_FOLDER  # where the next script will look
        commands = {
            "shell": f"bash {shlex.quote(str(path))}",
            "make": f"make -k -f {shlex.quote(path.name)}",
            "cmake": f"cmake -S . -B {build} -G Ninja $CMAKE_ARGS && cmake --build {build} -- -k 0",
        }
        os.execvp("bash", ["bash", "-c", commands[entry["kind"]]])


def become(entry: Note, machine: Note, folder: Path) -> None:
    """Be the script's process, and end with it."""
    scratch, status = notes.scratch(), 1
    try:
        os.setpgid(0, 0)
        resource.setrlimit(resource.RLIMIT_CPU, (PROCESSOR_SECONDS, PROCESSOR_SECONDS))
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(os.open(scratch / _PRINTED, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND), 1)
        os.dup2(1, 2)
        os.environ.update(entry["variables"] | machines.variables(machine))
        tempfile.tempdir = None
        start(entry, Path(machine["root"]), folder)
        status = 0
    except SystemExit as end:
        status = int(bool(end.code))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def attempt(entry: Note, machine: Note, folder: Path) -> tuple[list[Note], str | None]:
    """Return all that was told, and what went wrong."""
    (log := notes.scratch() / "log").write_text("")
    if not (child := os.fork()):
        become(entry, machine, folder)
    signal.alarm(SECONDS)
    signal.signal(signal.SIGALRM, lambda *_: os.killpg(child, signal.SIGKILL))
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    signal.alarm(0)
    with suppress(ProcessLookupError):
        os.killpg(child, signal.SIGKILL)
    printed = (notes.scratch() / _PRINTED).read_bytes()[-(2**13) :].decode(errors="replace")
    told = [json.loads(line) for line in log.read_bytes().splitlines()]
    if status < 0:
        return told, f"it crashed, or took over {PROCESSOR_SECONDS} s of the processor or {SECONDS} s in all"
    if status:
        print(printed, flush=True)
    return told, printed or f"it ended with status {status}" if status else None


def observe(entry: Note, machine: Note, copy: Copy) -> Note:
    """A machine with no card has no CUDA either. But a shell script that cannot do without gets it, for its flags."""
    machines.install_cuda(bool(machine["cards"]))
    run = from_either_folder(entry, machine, copy)
    if not machine["cards"] and entry["kind"] in ("shell", "make") and (run["printed"] or not run["libraries"]):
        machines.install_cuda(True)
        return from_either_folder(entry, machine, copy)
    return run


def from_either_folder(entry: Note, machine: Note, copy: Copy) -> Note:
    """As in `sh scripts/build.sh`, and in a `load` whose sources are named from its own folder."""
    own = (copy.root / entry["path"]).parent
    first, second = (copy.root, own) if entry["kind"] == "module" else (own, copy.root)
    run = with_stand_ins(entry, machine, copy, first)
    may_be_misplaced = entry["kind"] == "shell" or (entry["kind"] == "module" and run["printed"] and run["sought"])
    if run["libraries"] or not may_be_misplaced or first == second:
        return run
    other = with_stand_ins(entry, machine, copy, second)
    return other if other["libraries"] or (run["printed"] and not other["printed"]) else run


def with_stand_ins(entry: Note, machine: Note, copy: Copy, folder: Path) -> Note:
    """A package gets a stand-in only once its absence has ended a script, so fallbacks are taken as they would be."""
    absent: list[str] = []
    for _ in range(TRIES):
        copy.restore()
        (notes.scratch() / "absent.json").write_text(json.dumps(absent))
        for supplier in entry["suppliers"]:
            attempt(supplier, machine, (copy.root / supplier["path"]).parent)
        told, printed = attempt(entry, machine, folder)
        if not (new := {name for each in told if (name := each.get("absent")) and name not in absent}):
            break
        absent += sorted(new)
    return {"script": entry["path"], "printed": printed, "absent": absent} | outcome(told, copy)


def outcome(told: list[Note], copy: Copy) -> Note:
    wheel = packing.found(copy.root)
    changed = {path: notes.read(path) for path in copy.changed()}
    places = [(note["id"], str(path)) for path, note in changed.items() if note and "id" in note]
    modules = {each["id"]: each for each in reversed(of_kind("module", told))}
    libraries: list[Note] = [
        library | modules.get(key, {}) | {"places": [path for other, path in places if other == key]}
        for key, library in {each["id"]: each for each in of_kind("library", told)}.items()
    ]
    found = [each for library in libraries for command in library["commands"] for each in command["found"].items()]
    cleared_away = {path: digest for path, digest in found if not Path(path).exists()}
    return wheel | {
        "endings": {each["script"]: each.get("error") for each in of_kind("ended", told)},
        "libraries": libraries,
        "failures": of_kind("failure", told),
        "packages": of_kind("package", told),
        "written": cleared_away | {str(path): generated.keep(path) for path, note in changed.items() if not note},
        "variables": sorted({each["name"] for each in of_kind("variable", told)}),
        "sought": sorted({each["path"] for each in of_kind("sought", told)}),
    }


def of_kind(kind: str, told: list[Note]) -> list[Note]:
    return [each for each in told if each["kind"] == kind]


def follow(job: Note, machine: Note, project: Path, outputs: Path) -> Note:
    shutil.rmtree(notes.scratch(), ignore_errors=True)
    machines.lay_out(machine, [(project / name).read_bytes() for name in job["scripts"]])
    copy, runs, done = Copy(project, Path(machine["root"]), set(job["scripts"])), [], set[str]()
    for entry in job["entries"]:
        if not (entry["covered_by"] and done.issuperset(str(copy.root / name) for name in entry["covered_by"])):
            print(f"Running {entry['path']}{'' if machine['cards'] else ', with no card'}", flush=True)
            runs.append(run := observe(entry, machine, copy))
            done |= {script for script, error in run["endings"].items() if not error}
            done |= {command["source"] for library in run["libraries"] for command in library["commands"]}
    for digest in {digest for run in runs for digest in [*run["written"].values(), run.get("wheel")] if digest}:
        shutil.copyfile(generated.kept(digest), outputs / digest)
    copy.restore()
    return {"has_card": bool(machine["cards"]), "runs": runs, "read": sorted(copy.read)}


def main(inputs: Path, outputs: Path) -> None:
    job = json.loads((inputs / "job.json").read_text())
    os.environ["KMP_WARNINGS"] = "0"  # torch's OpenMP complains that it has no shared memory
    limits = sandbox.shut_in([Path(sys.prefix)], [inputs, outputs])
    gc.disable()
    for name in job["preload"]:  # once, for all the scripts' processes
        __import__(name)
    gc.freeze()  # or each of them walks, and so copies, all that was imported
    gc.enable()
    root = notes.scratch() / "project" / (Path(job["real_root"]).name or "project")
    common = {key: job[key] for key in ("cuda", "nvcc_lines", "real_root", "suffixes", "variables", "makes_a_wheel")}
    found = [follow(job, x | common | {"root": str(root)}, inputs / "project", outputs) for x in job["machines"]]
    text = json.dumps({"sandbox": limits, "machines": found})
    names = {root: "/@project", notes.scratch() / "cuda": "/@cuda"}
    names |= dict.fromkeys([Path(sys.prefix), Path(sys.prefix).resolve()], "/@toolchain")  # Python knows it by both
    for folder, name in names.items():
        text = text.replace(json.dumps(str(folder))[1:-1], name)
    (outputs / "followed.json").write_text(text)


if __name__ == "__main__":
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
