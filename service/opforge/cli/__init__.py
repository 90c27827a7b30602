"""The command line: one module a command. Each imports what it needs when it runs, so that start-up is quick."""
