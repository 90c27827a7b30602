"""Which of these dotted names can be imported? Why the others cannot is noted in a folder, as in a trial."""

import importlib
import sys


def answer(names: list[str], folder: str) -> dict[str, str | None]:
    sys.path[:] = filter(None, sys.path)
    witness, problems = importlib.import_module("_opforge_env.witness"), dict[str, str | None].fromkeys(names)
    failed = set()  # a package that fails is imported anew for each of its names, which is slow
    for name in names:
        if name.partition(".")[0] in failed:
            continue
        package, _, last = name.rpartition(".")
        try:
            exec(f"from {package} import {last}" if package else f"import {name}", {})
        except Exception as error:
            failed.add(name.partition(".")[0])
            witness.note(folder, error, is_fatal=True)
            problems[name] = f"{type(error).__name__}: {error}"
    return problems
