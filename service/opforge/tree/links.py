"""Puts copies in the place of a tree's links, as neither a step's inputs nor a wheel can hold one."""

import posixpath
from collections.abc import Mapping

from opforge.base import archives
from opforge.base.archives import Bounds, Tree
from opforge.base.errors import InvalidInput

_DEPTH = 3
"""Of links that lead to links."""


def without_links(files: Tree, links: Mapping[str, str], bounds: Bounds) -> Tree:
    """`links` has each one's text. One that leads nowhere, or to a folder above itself, is left out."""
    places = {name: posixpath.normpath(posixpath.join(posixpath.dirname(name), text)) for name, text in links.items()}
    if outside := [name for name, place in places.items() if f"{place}/".startswith(("/", "../"))]:
        raise InvalidInput(f"{outside[0]!r} is a link that leads outside its folder, to {links[outside[0]][:200]!r}.")
    tree = dict(files)
    for _ in range(_DEPTH):
        for name, place in places.items():
            if place in tree:
                tree[name] = tree[place]
            elif not name.startswith(f"{place}/"):
                tree |= archives.inside(name, archives.under(place, tree))
                archives.require_within(tree, bounds)
    return archives.checked(tree, bounds) if links else tree
