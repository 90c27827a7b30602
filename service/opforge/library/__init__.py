"""A whole library, with no recipe: from its source to the snapshot of its own wheel."""
