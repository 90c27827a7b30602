"""Where a step runs: in a container, or on the host."""
