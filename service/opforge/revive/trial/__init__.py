"""The trial: runs the user's command, and mends what it fails on. `run` has the order."""
