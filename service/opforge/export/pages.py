"""Every file of an export but its wheels and its manifest. The same wheels give the same bytes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any
from urllib.parse import quote

import jinja2
from packaging.version import Version

from opforge.api import simple
from opforge.api.templating import environment
from opforge.base.words import pip_with_requirements
from opforge.catalog.targets import Target
from opforge.export import manifest
from opforge.model.builds import Wheel, WheelDetail
from opforge.store.wheels import Listed

SITE = "https://THIS-SITE"
"""An export does not know where it will be put. In the browser, site.js puts the page's own address in its place."""

_STATIC = {"style.css": "api", "icon.svg": "api", "site.css": "export", "site.js": "export"}
_templates = environment.overlay(
    loader=jinja2.ChoiceLoader([jinja2.PackageLoader("opforge.export"), jinja2.PackageLoader("opforge.api")])
)
_templates.filters = environment.filters | {"ago": environment.filters["time"]}  # a file is read long after
_templates.filters["pip_with_requirements"] = pip_with_requirements


@dataclass(frozen=True)
class PackageWheels:
    name: str
    current: list[Wheel]
    """The newest wheel of each kind. Where that is a candidate, the newest verified one too."""
    earlier: list[Wheel]
    withdrawn: list[Wheel]

    @property
    def all_in_one(self) -> list[Wheel]:
        """The newest for each kind of GPU."""
        wide = [wheel for wheel in self.current if len(wheel.info.architectures) > 1]
        newest = {kind(wheel): wheel for wheel in reversed(wide)}
        wide = [wheel for wheel in newest.values() if not wheel.damaged]
        wide.sort(key=lambda wheel: (len(wheel.info.architectures), Version(wheel.info.version)))
        return [wheel for _, wheel in sorted({wheel.info.backend: wheel for wheel in wide}.items())]


def kind(wheel: Wheel) -> tuple[str, ...]:
    """Wheels of one kind take each other's place. A classic one stands only for its own torch and Python, and a
    library's for its own version.
    """
    info = wheel.info
    classic = (info.torch, info.python) if info.abi == "classic" else ()
    return (info.package, info.target, *classic, *([info.release] if info.library else []))


def render(wheels: Sequence[WheelDetail], withdrawn: list[Wheel], targets: Mapping[str, Target]) -> dict[str, bytes]:
    """Each file comes after those that it links to."""
    pages = {
        f"static/{name}": (files("opforge") / owner / "static" / name).read_bytes() for name, owner in _STATIC.items()
    }
    cards = {name: target.cards for name, target in targets.items()}

    def page(template: str, root: str, **facts: object) -> bytes:
        facts |= {"root": root, "site": SITE, "cards": cards, "link": lambda wheel: quote(manifest.wheel_path(wheel))}
        return _templates.get_template(f"export_{template}.html").render(facts).encode()

    for wheel in wheels:
        pages[manifest.evidence_path(wheel)] = f"{wheel.model_dump_json(indent=1)}\n".encode()
        pages[f"wheels/{wheel.sha256}.html"] = page("wheel", "../", wheel=wheel)
    pages |= _indexes(wheels)
    names = sorted({wheel.info.package for wheel in [*wheels, *withdrawn]})
    packages = [_package(name, [*wheels, *withdrawn], list(targets)) for name in names]
    return pages | {"index.html": page("home", "./", packages=packages)}


def _indexes(wheels: Sequence[Wheel]) -> dict[str, bytes]:
    pages = {}
    for target in sorted({wheel.info.target for wheel in wheels}):
        for channel in manifest.CHANNELS:
            projects: dict[str, list[Listed]] = {}
            own = [wheel for wheel in wheels if wheel.info.target == target and channel in ("candidate", wheel.channel)]
            damaged = [wheel for wheel in own if wheel.damaged and not wheel.yanked]
            for wheel in (wheel for wheel in own if not wheel.damaged):
                facts: dict[str, Any] = dict(wheel) | {"requires_python": wheel.info.requires_python}
                facts["yanked"] = wheel.yanked or _outdated(wheel, damaged)
                projects.setdefault(wheel.info.package, []).append(Listed(*(facts[key] for key in Listed._fields)))
            for name, listed in projects.items():
                pages[f"simple/{channel}/{target}/{name}/index.html"] = simple.files_html(name, listed).encode()
            pages[f"simple/{channel}/{target}/index.html"] = simple.projects_html(sorted(projects)).encode()
    return pages


def _outdated(wheel: Wheel, damaged: Sequence[Wheel]) -> str | None:
    """Or pip would take this wheel for the newest. One that is marked as yanked needs an exact pin."""
    newest = max((Version(other.info.version) for other in damaged if kind(other) == kind(wheel)), default=None)
    if newest and newest > Version(wheel.info.version):
        return f"{newest} is newer, but its file {manifest.NOT_HERE}"
    return None


def _package(name: str, wheels: Sequence[Wheel], order: list[str]) -> PackageWheels:
    own = [wheel for wheel in wheels if wheel.info.package == name]
    own.sort(key=lambda wheel: (Version(wheel.info.version), wheel.filename), reverse=True)
    places = {target: place for place, target in enumerate(order)}
    own.sort(key=lambda wheel: (places.get(wheel.info.target, len(order)), wheel.info.target))
    own.sort(key=lambda wheel: Version(wheel.info.release if wheel.info.library else "0"), reverse=True)
    kinds: dict[tuple[str, ...], list[Wheel]] = {}
    for wheel in own:
        if not wheel.withdrawn and not wheel.yanked:
            kinds.setdefault(kind(wheel), []).append(wheel)
    current = []
    for newest, *older in kinds.values():
        current.append(newest)
        if newest.channel != "verified":
            current += [wheel for wheel in older if wheel.channel == "verified"][:1]
    shown = {wheel.sha256 for wheel in current}
    earlier = [wheel for wheel in own if not wheel.withdrawn and wheel.sha256 not in shown]
    return PackageWheels(name, current, earlier, [wheel for wheel in own if wheel.withdrawn])
