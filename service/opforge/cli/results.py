"""Reports a build: to a person, and as JUnit XML."""

import re
from pathlib import Path
from xml.etree import ElementTree

from opforge.base.scrubbing import scrub
from opforge.cli.console import err, out
from opforge.model.builds import ACTIVE, Build, Job, Wheel


def unverified(wheel: Wheel) -> list[str]:
    if wheel.channel == "verified":
        return []
    return [name for name in wheel.info.architectures if name not in wheel.verified_for] or ["cpu"]


def shortfall(job: Job, *, verified: bool) -> str | None:
    """Say why the job does not give what was asked for."""
    if job.state in ACTIVE:
        return f"Timed out while {job.state}. The server goes on with it. {job.waiting or ''}".strip()
    if not job.wheel:
        return job.error or f"The job was {job.state}."
    if job.wheel.withdrawn:
        return f"The wheel is withdrawn: {job.wheel.withdrawn}."
    if verified and (missing := unverified(job.wheel)):
        return f"The wheel is not verified for {', '.join(missing)}."
    return None


def announce(job: Job, log: str | None, *, private: bool) -> None:
    """A private build is a revival's, whose own report says why it failed, and what would help there."""
    if job.wheel:
        how = "from the store" if job.reused else f"built in {job.seconds:.0f} s"
        err.print(f"{job.target}: {how}, {_standing(job.wheel)}", style="green")
    else:
        err.print(f"{job.target}: {job.state}. {'' if private else scrub(job.error or '')}".rstrip(), style="red")
        if log:
            err.print(f"The whole log: {log}")


def summarise(build: Build, folder: Path, *, verified: bool, paths: bool) -> bool:
    """Print the wheels' paths and what is amiss, and return whether all is well."""
    amiss = {job.target: why for job in build.jobs if (why := shortfall(job, verified=verified))}
    for job in build.jobs:
        if job.wheel and not job.wheel.withdrawn:
            if paths:
                out.print(str(folder / job.wheel.filename))
            if others := ", ".join(_rivals(folder, job.wheel)):
                err.print(f"{job.target}: {folder} also holds {others}. Give pip the new wheel's whole name.")
        if job.target in amiss and (job.wheel or job.state in ACTIVE):
            err.print(f"{job.target}: {amiss[job.target]}", style="red")
    if amiss and len(build.jobs) > 1:
        err.print(f"{len(amiss)} of {len(build.jobs)} targets failed: {', '.join(amiss)}", style="bold red")
    return not amiss


def junit(build: Build, *, verified: bool) -> bytes:
    suite = ElementTree.Element("testsuite", name=f"opforge {build.recipe}", tests=str(len(build.jobs)), errors="0")
    for job in build.jobs:
        case = ElementTree.SubElement(suite, "testcase", classname=build.recipe, name=job.target)
        case.set("time", f"{job.seconds:.1f}")
        if why := scrub(shortfall(job, verified=verified) or ""):
            ElementTree.SubElement(case, "failure", message=why.splitlines()[0]).text = why
        elif job.wheel:
            ElementTree.SubElement(case, "system-out").text = f"{job.wheel.filename}: {_standing(job.wheel)}"
    suite.set("failures", str(len(suite.findall("*/failure"))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _rivals(folder: Path, wheel: Wheel) -> list[str]:
    """The other revisions in the folder. A pattern such as `dist/*cpu*` gives pip all of them, and it refuses."""
    series = re.sub(r"(\+.*?)\.\d+$", r"\1", "-".join(wheel.filename.split("-")[:2]))
    names = (path.name for path in folder.glob("*.whl") if path.name != wheel.filename)
    return sorted(name for name in names if re.match(rf"{re.escape(series)}(\.\d+)?-", name))


def _standing(wheel: Wheel) -> str:
    if wheel.private:
        return "private"
    if wheel.yanked:
        return f"{wheel.channel}, but yanked ({wheel.yanked}). Change the sources, or run `opforge yank --undo`"
    if wheel.channel != "candidate":
        return wheel.channel
    if not wheel.suite_sha256 and wheel.info.library:
        return "candidate (to verify it, build it with its own tests: --suite PATH)"
    if not wheel.suite_sha256:
        return "candidate (it holds no parity suite, so it can never be verified)"
    return f"candidate (no card has verified it for {', '.join(unverified(wheel))})"
