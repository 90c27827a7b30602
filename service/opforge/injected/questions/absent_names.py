"""Which of these dotted names do their packages lack? A name may begin with `import `."""

import importlib
import importlib.util
import inspect
import re
import sys
import warnings
from types import ModuleType


def answer(names: "list[str]") -> "dict[str, str | None]":
    sys.path[:] = filter(None, sys.path)
    warnings.simplefilter("ignore")
    return {name: absent(name) for name in names if importlib.util.find_spec(name.split()[-1].partition(".")[0])}


def absent(name: str) -> "str | None":
    """Return its shortest part that does not exist.

    A package may give a function the name of its module. An import takes the module, and an attribute the function.
    """
    is_import, parts = name.startswith("import "), name.split()[-1].split(".")
    value: object = importlib.import_module(parts[0])
    for count, part in enumerate(parts[1:], 2):
        if not isinstance(value, ModuleType):
            return None
        module, prefix = value, ".".join(parts[:count])
        try:
            value = sys.modules[prefix] if is_import and prefix in sys.modules else getattr(module, part)
        except (AttributeError, ImportError):
            try:
                value = importlib.import_module(prefix)
            except ImportError as error:
                is_absent = error.name in (prefix, prefix.rpartition(".")[0]) and not is_set_later(module, part)
                return prefix if is_absent else None
        except Exception:
            return None
    return None


def is_set_later(module: ModuleType, name: str) -> bool:
    try:
        return bool(re.search(rf"(?m)^ +global .*\b{name}\b", inspect.getsource(module)))
    except (OSError, TypeError):
        return False
