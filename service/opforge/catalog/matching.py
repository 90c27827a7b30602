"""Which wheel fits a machine: facts go in, and a ranking and a reason for each refusal come out."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from packaging.version import Version

from opforge.catalog.targets import backend_of, fit, lacking_in_torch
from opforge.catalog.toolchains import TorchBuild
from opforge.host.pythons import Installation
from opforge.model.builds import BuildInfo, Wheel

# The oldest Linux driver for each CUDA release. Native code needs only that of the major version; PTX needs its own.
_DRIVERS = {"12": 525, "12.6": 560, "12.8": 570, "12.9": 575, "13": 580, "13.1": 590, "13.2": 595}


@dataclass(frozen=True)
class Machine:
    cards: Sequence[str]
    """Architectures. None of them means the CPU alone."""
    environment: Installation
    driver: str | None = None


@dataclass(frozen=True)
class Ranking:
    fitting: list[tuple[Wheel, str]]
    """The best first, each with why it fits."""
    refused: list[tuple[Wheel, str]]


def rank(wheels: Iterable[Wheel], machine: Machine, *, unverified: bool = False) -> Ranking:
    ranking = Ranking([], [])
    for wheel in sorted(wheels, key=lambda wheel: _merit(wheel, machine), reverse=True):
        if reason := _misfit(wheel, machine):
            ranking.refused.append((wheel, reason))
        elif (doubt := _doubt(wheel, machine)) and not unverified:
            ranking.refused.append((wheel, f"{doubt}; --allow-unverified takes it"))
        else:
            ranking.fitting.append((wheel, doubt or f"verified for {', '.join(machine.cards) or 'the CPU'}"))
    return ranking


def oldest_driver(cuda: Version) -> int:
    return max((driver for release, driver in _DRIVERS.items() if Version(release) <= cuda), default=0)


def torch_problem(machine: Machine, builds: Mapping[str, TorchBuild]) -> str | None:
    """Say so if torch itself cannot run on the cards, which no wheel of ours can mend."""
    torch, has = machine.environment.torch, machine.environment.torch_architectures
    if not torch:
        return f"Python {machine.environment.python_version} there has no torch that imports. Install torch first."
    lacking = lacking_in_torch(machine.cards, has)
    if not lacking:
        return None
    advice = "a ROCm build of torch that supports it"
    if backend_of(lacking[0]) == "cuda":
        advice = _build_to_install(machine.cards, Version(torch).base_version, builds)
    return f"torch {torch} itself has no code for {', '.join(lacking)}. Install {advice} first."


def _build_to_install(cards: Sequence[str], release: str, builds: Mapping[str, TorchBuild]) -> str:
    """One of the same release if there is one, at best the one that pip gives anyway. Otherwise the newest."""
    having = [build for build in builds.values() if build.serves(cards, release)]
    if not having:
        return "a torch that has it"
    best = max(having, key=lambda build: (build.has(release), build.is_default(release), build.name))
    return f"torch's {best.name} build (torch{best.releases})"


def _misfit(wheel: Wheel, machine: Machine) -> str | None:
    info = wheel.info
    if wheel.withdrawn or wheel.yanked:
        return f"withdrawn: {wheel.withdrawn}" if wheel.withdrawn else f"yanked: {wheel.yanked}"
    if not machine.cards and info.backend != "cpu":
        return "it is for a GPU, and there is none here (--target names one)"
    codes = {card: fit(card, info.architectures, info.ptx) for card in machine.cards}
    if lacking := [card for card, code in codes.items() if not code]:
        return f"it has no code for {', '.join(lacking)}"
    if info.backend == "cuda" and machine.driver and info.compiler_version:
        through_ptx = any(code and code.mode == "ptx" for code in codes.values())
        cuda = Version(info.compiler_version if through_ptx else info.compiler_version.partition(".")[0])
        if Version(machine.driver).major < (needed := oldest_driver(cuda)):
            return f"its {'PTX' if through_ptx else 'code'} needs driver {needed}, and this one is {machine.driver}"
    return _version_misfit(info, machine.environment)


def _version_misfit(info: BuildInfo, environment: Installation) -> str | None:
    python, torch = Version(environment.python_version), Version(environment.torch or "0")
    if info.abi != "classic":
        if python < Version(info.python):
            return f"it needs Python {info.python} or newer, not {python}"
        return (
            f"it needs torch {info.torch} or newer, not {torch}"
            if torch.release < Version(info.torch).release
            else None
        )
    if python.release[:2] != Version(info.python).release:
        return f"it was built for Python {info.python} alone, not {python}"
    same_cuda = (
        info.backend == "cpu" or (environment.cuda or "").split(".")[0] == str(info.compiler_version).split(".")[0]
    )
    if torch.public != Version(info.torch).public or not same_cuda:
        return f"it was built for torch {info.torch} alone, not {torch}"
    return None


def _doubt(wheel: Wheel, machine: Machine) -> str | None:
    if not wheel.suite_sha256:
        return "not verified, as it holds no parity suite"
    if wheel.info.backend == "cpu" and wheel.channel != "verified":
        return "not verified for the CPU: its tests have yet to pass"
    for card in machine.cards:
        code = fit(card, wheel.info.architectures, wheel.info.ptx)
        if code and code.mode == "ptx":
            return f"not verified for {card}, which would run it through PTX"
        if code and code.architecture not in wheel.verified_for:
            return f"not verified for {card}: no such card has run it"
    return None


def _merit(wheel: Wheel, machine: Machine) -> tuple[object, ...]:
    """Native before PTX, then the newest release, verified, the closest code, the smallest, the newest revision."""
    codes = [code for card in machine.cards if (code := fit(card, wheel.info.architectures, wheel.info.ptx))]
    return (
        all(code.mode == "native" for code in codes),
        Version(Version(wheel.info.version).public),
        not _doubt(wheel, machine),
        sum(int(code.architecture[3:], 16) for code in codes),
        -len(wheel.info.architectures),
        Version(wheel.info.version),
        wheel.filename,
    )
