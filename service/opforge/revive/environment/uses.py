"""Which modules a project takes from outside, and how much its work depends on each. Nothing of it is imported."""

import ast
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache
from pathlib import PurePosixPath

from opforge.mend.opening import is_added
from opforge.mend.python.module import Module, imported_names
from opforge.mend.python.names import excused_among
from opforge.mend.source import Source, folder_of
from opforge.revive.environment import facts
from opforge.tree.files import is_hidden
from opforge.tree.snapshot import Snapshot

_ASIDE = re.compile(
    r"(?:^|/)(?:tests?|docs?|demos?|examples?|notebooks?|benchmarks?|deploy\w*|docker|tools|scripts|third_?party)/"
    r"|(?:^|/)(?:setup|conf|conftest|\w+_test|test_\w+)\.py$"
)
_STARTS_WORK = re.compile(r"(?:(?:\w+[_-])?(?:pre)?train(?:val|ing|er)?|main|finetune)(?:[_-][\w-]+)?|test|eval|run")
_NEVER_STARTS = re.compile(r"(?:^|/)(?:tests?|docs?|demos?|third_?party)/")
_BUILT_NAME = re.compile(rb"""(?:\bname\s*=\s*|[eE]xtension\(\s*)["']([\w-]+)""")


class Weight(IntEnum):
    CERTAIN = 0  # a script that does the work cannot start without it
    EAGER = 1  # a module that the work may load cannot
    LAZY = 2  # a function imports it
    GUARDED = 3  # the code has a way to do without it
    STRAY = 4  # only files beside the work import it


@dataclass
class Use:
    weight: Weight = Weight.STRAY
    place: str = ""
    """The import that counts most."""
    files: set[str] = field(default_factory=set)
    """Those that have no way to do without it."""
    names: dict[str, Weight] = field(default_factory=dict)
    """In full, as `mmcv.ops.nms`, where the work may load them as it starts."""


@dataclass(frozen=True)
class _Import:
    name: str
    line: int
    weight: Weight


class Uses:
    def __init__(self, snapshot: Snapshot, declared: Collection[str], scripts: Collection[str] = ()) -> None:
        """`declared` are the names of the project's requirements, and `scripts` the files that a command names."""
        files = {x: data for x, data in snapshot.files.items() if not is_hidden(x) and not is_added(x)}
        self._imports = {x: _imports_of(x, data) for x, data in files.items() if x.endswith(".py")}
        self._declared = declared
        self._places: dict[str, set[str]] = defaultdict(set)
        for path in (PurePosixPath(x) for x in files if x.endswith((".py", ".pyx"))):
            for place in (path.with_suffix(""), *path.parents[:-1]):
                self._places[place.name].add(str(place))
        self._inner: dict[str, set[str]] = defaultdict(set)
        for top, *rest in (each.name.split(".") for imports in self._imports.values() for each in imports):
            self._inner[top].update(rest[:1])
        setups = (data for name, data in files.items() if posixpath.basename(name) == "setup.py")
        self.built = {name.decode().replace("-", "_") for data in setups for name in _BUILT_NAME.findall(data)}
        """What its own build scripts seem to make."""
        self.work = self._weigh(scripts)
        self.modules = self._gather()

    def is_own(self, module: str, importer: str = "") -> bool:
        """Old projects edit sys.path, so in doubt a name is the project's own. A well-known one needs more."""
        here = importer.removesuffix(".py")
        places = [x for x in self._places.get(module, ()) if x != here]
        # `import tqdm` in utils/tqdm.py, or in a package's tqdm/wrap.py, means the package that it is named after.
        places = [x for x in places if not (here.startswith(f"{x}/") and self._is_in_a_package(x))]
        if not facts.providers(module) and module.lower().replace("_", "-") not in self._declared:
            return bool(places) or module in self.built
        real = [x for x in places if self._is_importable(x) and not facts.is_stack(module)]
        is_beside = importer and not self._is_in_a_package(importer) and folder_of(importer) in map(folder_of, real)
        return bool(is_beside) or any(map(self._may_be_on_the_path, real)) or module in self.built

    @property
    def at_the_start(self) -> dict[str, bool]:
        """What the work may import as it starts, and whether it surely does. Those that are sure are in full."""
        names = [item for use in self.modules.values() for item in use.names.items()]
        likely = [name.partition(".")[0] for name, _ in names]
        sure = {name: True for name, weight in names if weight is Weight.CERTAIN}
        return sure | {name: False for name in likely if name not in sure}

    def home_of(self, module: str) -> str | None:
        """The one folder from which that module of the project can be imported."""
        places = [x for x in self._places.get(module, ()) if self._is_importable(x) and not self._is_in_a_package(x)]
        places = [module] if module in places else places
        return posixpath.dirname(places[0]) or "." if len(places) == 1 else None

    def _is_importable(self, place: str) -> bool:
        """A folder with no __init__.py is, if some import names a module inside it."""
        if f"{place}.py" in self._imports or f"{place}/__init__.py" in self._imports:
            return True
        return any(f"{place}/{inner}" in self._places.get(inner, ()) for inner in self._inner[place.split("/")[-1]])

    def _may_be_on_the_path(self, place: str) -> bool:
        above = [str(folder) for folder in PurePosixPath(place).parents[:-1]]
        return not _ASIDE.search(folder_of(place)) and not any(f"{x}/__init__.py" in self._imports for x in above)

    def _is_in_a_package(self, path: str) -> bool:
        return bool(folder_of(path)) and f"{folder_of(path)}__init__.py" in self._imports

    def _weigh(self, scripts: Collection[str]) -> dict[str, Weight]:
        """Configurations load modules by name, so all of a package may be part of the work."""
        starts = [x for x in self._imports if _STARTS_WORK.fullmatch(PurePosixPath(x).stem)]
        starts = [x for x in starts if not _NEVER_STARTS.search(x)]
        top = min((x.count("/") for x in starts), default=0)
        starts = [x for x in starts if x.count("/") == top] or [x for x in self._imports if "/" not in x]
        starts = [x for x in starts if x != "setup.py"]
        named = [x for x in scripts if x in self._imports]
        certain = self._reach(named or starts, Weight.CERTAIN)
        tops = {
            x.partition("/")[0] for x in self._reach(starts, Weight.CERTAIN) | certain if x not in (*starts, *named)
        }
        packaged = [x for x in self._imports if self._is_in_a_package(x) or x.partition("/")[0] in tops]
        eager = self._reach([*starts, *(x for x in packaged if not _ASIDE.search(x))], Weight.CERTAIN)
        lazy = self._reach(certain | eager, Weight.GUARDED)
        levels = ((lazy, Weight.LAZY), (eager, Weight.EAGER), (certain, Weight.CERTAIN))
        return {path: weight for paths, weight in levels for path in paths}

    def _reach(self, starts: Collection[str], lightest: Weight) -> set[str]:
        found, pending = set(starts), list(starts)
        while pending:
            path = pending.pop()
            for each in (x for x in self._imports[path] if x.weight <= lightest):
                new = set(self._files_of(each.name, path)) - found
                found |= new
                pending += new
        return found

    def _files_of(self, name: str, importer: str) -> Iterator[str]:
        level, parts = len(name) - len(name.lstrip(".")), name.lstrip(".").split(".")
        if level:
            folder = posixpath.normpath(posixpath.join(folder_of(importer), "../" * (level - 1)))
            tops = [folder, posixpath.normpath(f"{folder}/{parts[0]}")]
        else:
            tops = sorted(self._places.get(parts[0], ())) if self.is_own(parts[0], importer) else []
            near = [x for x in tops if importer.startswith(folder_of(x))]
            tops = near or [x for x in tops if not self._is_in_a_package(x)] or tops
        for stem in ("/".join([top, *parts[1:depth]]) for top in tops for depth in range(1, len(parts) + 1)):
            yield from (x for x in (f"{stem}.py", f"{stem}/__init__.py") if x in self._imports)

    def _gather(self) -> dict[str, Use]:
        modules: dict[str, Use] = defaultdict(Use)
        for path, imports in self._imports.items():
            for each in imports:
                top = each.name.partition(".")[0]
                if not top or top in facts.STANDARD or top.startswith("old_stack_") or self.is_own(top, path):
                    continue
                use, weight = modules[facts.module_key(each.name)], max(each.weight, self.work.get(path, Weight.STRAY))
                if weight < use.weight or not use.place:
                    use.weight, use.place = weight, f"{path}:{each.line}"
                use.files |= {path} if each.weight is not Weight.GUARDED else set()
                if weight < use.names.get(name := each.name.removesuffix(".*"), Weight.LAZY):
                    use.names[name] = weight
        return dict(sorted(modules.items()))


@lru_cache(maxsize=20_000)
def _imports_of(path: str, data: bytes) -> tuple[_Import, ...]:
    """A revival asks before and after it mends, and most files are the same."""
    with suppress(RecursionError):
        module = Module(Source.decode(path, data))
        nodes = module.nodes_with(r"\bimport\b")
        excused = excused_among(module, nodes)
        later = [x for x in nodes if isinstance(x, ast.FunctionDef | ast.AsyncFunctionDef | ast.If)]
        found = []
        for node in (x for x in nodes if isinstance(x, ast.Import | ast.ImportFrom)):
            is_lazy = any(x.lineno <= node.lineno <= (x.end_lineno or 0) for x in later)
            weight = Weight.GUARDED if node in excused else Weight.LAZY if is_lazy else Weight.CERTAIN
            found += [_Import(loaded, node.lineno, weight) for _, _, loaded in imported_names(node)]
        return tuple(found)
    return ()
