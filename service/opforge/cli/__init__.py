"""The command line: one module a command. Each imports what it needs when it runs, so that start-up is quick."""

import gc

gc.set_threshold(50_000)  # at Python's 700, a third of the time of those imports goes to collecting
