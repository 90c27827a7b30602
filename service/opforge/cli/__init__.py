"""The command line: one module a command. Each imports what it needs when it runs, so that start-up is quick."""

import atexit
import gc

gc.set_threshold(50_000)  # at Python's 700, a third of the time of those imports goes to collecting
atexit.register(gc.freeze)  # or Python walks all of them once more as it ends
