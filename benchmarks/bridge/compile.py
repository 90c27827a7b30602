"""Times a cold compile of one small extension on the portable and on the classic ABI, and leaves both modules in OUT.

usage: compile.py OUT --target sm_90 --torch 2.11.0 --python 3.12
"""

import argparse
import resource
import tempfile
from pathlib import Path

from opforge.base import archives
from opforge.base.progress import Progress
from opforge.base.settings import Settings, load_settings
from opforge.catalog.load import load_catalog
from opforge.catalog.recipes import Recipe
from opforge.catalog.sources import gather
from opforge.engines.host import HostEngine
from opforge.pipeline.cache import Cache
from opforge.pipeline.compile import compile_wheel
from opforge.pipeline.plan import make_plan
from opforge.store.database import Database


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    for name in ("--target", "--torch", "--python"):
        parser.add_argument(name, required=True)
    arguments = parser.parse_args()
    settings, catalog = load_settings(), load_catalog()
    engine, progress, seconds = HostEngine(settings), Progress(settings), {}
    for abi, versions in (("portable", ()), ("classic", (arguments.torch, arguments.python))):
        extension = {"name": f"blend_{abi}", "backend": "both", "abi": abi, "gpu_macros": ["WITH_CUDA"]}
        table = {"name": "blend", "version": "1", "extensions": [extension | {"sources": ["blend.cpp", "blend.cu"]}]}
        sources = gather(Recipe.model_validate(table), Path(__file__))
        plan = make_plan(catalog, sources, catalog.targets[arguments.target], *versions)
        engine.prepare(plan.toolchain.environment, progress)
        with tempfile.TemporaryDirectory() as home:
            empty = Cache(Path(home), Database(Settings(home=Path(home), database_url=None)))
            before = processor_seconds()
            wheel = compile_wheel(plan, 1, engine, empty, empty, progress).wheel
            seconds[abi] = processor_seconds() - before
        path = plan.libraries[0].path
        archives.write_tree({path: archives.unzip(wheel, archives.OUTPUTS)[path]}, arguments.out)
        print(f"{abi}: {seconds[abi]:.1f} s of processor time")
    print(f"portable is {seconds['classic'] / seconds['portable']:.1f} times as fast")


if __name__ == "__main__":
    main()
