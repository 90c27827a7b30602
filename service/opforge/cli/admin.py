"""Commands for whoever runs the service: tokens, yanking, withdrawing and freeing space."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table

from opforge.cli import options
from opforge.cli.console import err, out
from opforge.errors import InvalidInput

if TYPE_CHECKING:
    from opforge.store.database import Database

token = typer.Typer(no_args_is_help=True, help="Create, list and revoke tokens. Run this where the database is.")
WheelName = Annotated[str, typer.Argument(help="The wheel's SHA-256, or a copy of the file.")]
Reason = Annotated[str, typer.Option(help="Users will see this.")]


@token.command("create")
def create_token(
    name: str,
    scope: Annotated[list[str], typer.Option(help="read, build, verify or admin. Repeat it, or give a list.")],
) -> None:
    """Print a new token. It cannot be shown again."""
    from opforge.store import tokens

    out.print(_database().write(tokens.create, name.strip(), scope))


@token.command("list")
def list_tokens() -> None:
    """List the tokens."""
    from opforge.store import tokens

    table = Table("Name", "Scopes", "Created", "Revoked", box=None, pad_edge=False)
    for each in _database().read(tokens.all_tokens):
        revoked = f"{each.revoked_at:%F}" if each.revoked_at else ""
        table.add_row(each.name, ",".join(each.scopes), f"{each.created_at:%F}", revoked)
    out.print(table)


@token.command("revoke")
def revoke_token(name: str) -> None:
    """Revoke a token, with effect at once."""
    from opforge.store import tokens

    _database().write(tokens.revoke, name.strip())
    out.print(f"Revoked {name}.")


def yank(
    wheel: WheelName,
    reason: Reason = "no reason given",
    undo: Annotated[bool, typer.Option("--undo", help="Take the yank back.")] = False,
    server: options.Server = None,
) -> None:
    """Mark a wheel so that only an exact pin installs it."""
    _change("yank", wheel, None if undo else reason, server)
    out.print("The wheel is no longer yanked." if undo else "The wheel is yanked.")


def withdraw(wheel: WheelName, reason: Reason, server: options.Server = None) -> None:
    """Take a wheel out of every index, for good."""
    _change("withdraw", wheel, reason, server)
    out.print("The wheel is withdrawn.")


def gc(
    days: Annotated[float, typer.Option(min=0, help="Keep what was used within this many days.")] = 30,
    engine: options.EngineName = None,
) -> None:
    """Free this machine's old caches, toolchains, images and logs. Published wheels always stay."""
    import time

    from opforge.engines.choose import choose_engine
    from opforge.engines.host import HostEngine
    from opforge.machine import local_owner, owner_has_ended
    from opforge.settings import load_settings
    from opforge.store.garbage import collect

    settings, cutoff = load_settings(engine=engine), time.time() - days * 86400
    count, size = collect(settings, _database(), cutoff)
    out.print(f"Removed {count} files ({size / 2**20:.1f} MiB)")
    chosen = choose_engine(settings, local_owner(), err.print)
    if orphans := chosen.clear(owner_has_ended):
        out.print(f"Removed {orphans} containers")
    in_use = min(cutoff, time.time() - settings.step_timeout)  # a step that began since then may still be running
    for name in [*HostEngine(settings).prune(in_use), *chosen.prune(in_use)]:
        out.print(f"Removed {name}")


def _database() -> "Database":
    from opforge.settings import load_settings
    from opforge.store.database import Database

    return Database(load_settings())


def _change(action: str, wheel: str, reason: str | None, server: str | None) -> None:
    from opforge.archives import sha256
    from opforge.settings import load_settings
    from opforge.store import wheels

    digest = sha256(Path(wheel).read_bytes()) if Path(wheel).is_file() else wheel.strip().lower()
    if not re.fullmatch(r"[0-9a-f]{64}", digest):
        raise InvalidInput(f"{wheel!r} is neither a file nor a whole SHA-256, of 64 characters.")
    if reason is not None and not (reason := reason.strip()):
        raise InvalidInput("Give a reason.")
    if (settings := load_settings(server=server)).server:
        method, body = ("POST", {"reason": reason}) if reason else ("DELETE", None)
        options.connect(settings).request(method, f"/v1/wheels/{digest}/{action}", json=body)
    elif action == "withdraw" and reason:
        _database().write(wheels.withdraw, digest, reason)
    else:
        _database().write(wheels.yank, digest, reason)
