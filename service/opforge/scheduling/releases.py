"""Turns a job's release into the snapshot that is built. Its scripts run in the worker's containers."""

from functools import partial

from opforge.base.errors import Forbidden, StepFailed
from opforge.base.progress import Progress
from opforge.catalog.names import refuse_reserved
from opforge.catalog.sources import Sources
from opforge.catalog.targets import Target
from opforge.library.fetching import from_archive
from opforge.library.run import Wanted, prepare
from opforge.library.suites import choose_suite
from opforge.model.libraries import ReleaseOrder
from opforge.model.terms import Abi
from opforge.pipeline.cache import Cache
from opforge.pipeline.run import Pipeline
from opforge.project.build.following import follow
from opforge.store.packages import INDEX


def snapshot(order: ReleaseOrder, target: Target, abi: Abi, pipeline: Pipeline, progress: Progress) -> Sources:
    assert pipeline.engine.isolates
    progress.step("read")
    progress.log(f"From {order.origin}")
    fetched = from_archive(pipeline.files.get(order.origin.digest), order.origin)
    suite = choose_suite(order.suite, fetched.files, may_read_disk=False)
    wanted = Wanted(order.variables, abi, suite, tuple(order.suite_with), order.skip_tests)
    following = partial(follow, catalog=pipeline.catalog, engine=pipeline.engine, progress=progress)
    sources = prepare(fetched, wanted, target, following, Cache(pipeline.settings.cache, pipeline.database, INDEX))
    if (made := f"{sources.recipe.name}=={sources.recipe.version}") != order.package:
        raise StepFailed(f"The sdist of {order.package} builds {made}. A server makes only what was asked for.")
    try:
        refuse_reserved(sources)
    except Forbidden as error:  # which would otherwise count as the server's refusal of this worker
        raise StepFailed(str(error)) from None
    pipeline.files.put(sources.archive)
    return sources
