"""Which of these modules are not installed? None of them is imported."""

import importlib.util
import sys


def answer(modules: "list[str]") -> "list[str]":
    sys.path[:] = filter(None, sys.path)
    return [name for name in modules if name not in sys.modules and not importlib.util.find_spec(name)]
