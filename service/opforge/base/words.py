"""Wording that the commands and the pages share."""

import ipaddress
import shlex
from contextlib import suppress
from urllib.parse import urlsplit


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def pip_with_requirements(requirement: str, site: str) -> str:
    """For a library. `requirement` is a word of a shell, and the pin keeps pip from moving the user's torch."""
    pin = "$(pip list --format=freeze | grep '^torch==')"
    return " ".join(["pip install", *map(shlex.quote, trust_options(site)), requirement, pin])


def trust_options(index: str) -> list[str]:
    """Without these, pip passes over an index on plain HTTP, unless it is `localhost` or a loopback address."""
    url = urlsplit(index)
    if url.scheme != "http" or url.hostname == "localhost":
        return []
    with suppress(ValueError):
        if ipaddress.ip_address(url.hostname or "").is_loopback:
            return []
    return ["--trusted-host", url.netloc.rpartition("@")[2].lower()]
