"""Puts copies in the place of a tree's links, as neither a step's inputs nor a wheel can hold one."""

import posixpath
from bisect import bisect_left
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
    for _ in range(_DEPTH if links else 0):
        names, copies = sorted(tree), {}
        for name, place in places.items():
            if place in tree:
                copies[name] = tree[place]
            elif not name.startswith(f"{place}/"):
                inside = names[bisect_left(names, f"{place}/") : bisect_left(names, f"{place}0")]  # "0" follows "/"
                copies |= {name + each.removeprefix(place): tree[each] for each in inside}
            if len(copies) > bounds.count:
                raise archives.too_large(bounds)
        tree = archives.checked(tree | copies, bounds)
    return tree
