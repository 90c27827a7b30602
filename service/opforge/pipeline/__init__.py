"""From a plan to a published wheel: one module a step."""
