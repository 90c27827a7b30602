"""The commands, and the one place where their errors are shown."""

import os
import signal
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from opforge.base.errors import OpforgeError
from opforge.cli import (
    admin,
    build,
    build_call,
    cancel,
    check,
    doctor,
    export,
    init,
    install,
    lock,
    record,
    render,
    revive,
    serve,
    targets,
    verify,
)
from opforge.cli.console import err, out
from opforge.cli.usage import Command

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for command in (
    revive.revive,
    doctor.doctor,
    build.build,
    cancel.cancel,
    install.install,
    export.export,
    verify.verify,
    record.record,
    init.init,
    targets.targets,
    render.render,
    serve.serve,
    serve.worker,
    admin.yank,
    admin.withdraw,
    admin.reinstate,
    admin.transfer,
    check.check,
    admin.gc,
    lock.lock,
):
    app.command(cls=Command)(command)
app.command(cls=Command, hidden=True)(build_call.build_call)
for registered in admin.token.registered_commands:
    registered.cls = Command
app.add_typer(admin.token, name="token")


@app.callback(invoke_without_command=True)
def opforge(show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """Make a dead PyTorch repository run again: `opforge revive .` in its clone.

    opforge also builds operators for any GPU, proves them right, and serves the wheels to pip.
    """
    if show_version:
        out.print(f"opforge {version('opforge')}")
        raise typer.Exit


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up as Ctrl-C does
    try:
        app(prog_name="opforge")
    except OpforgeError as error:
        _fail(error)
    except OSError as error:
        _fail(_explained(error))


def _explained(error: OSError) -> OpforgeError:
    from opforge.base.settings import load_settings
    from opforge.store import disks

    if error.errno not in disks.NO_ROOM:
        return OpforgeError(str(error))
    named = [Path(word).absolute() for word in sys.argv[2:] if os.path.exists(word)]  # noqa: PTH110, as it never raises
    return disks.out_of_room(error, *named or [Path.cwd()], load_settings().home)


def _fail(error: OpforgeError) -> None:
    err.print("error: ", style="bold red", end="")
    err.print(str(error))
    sys.exit(error.exit_code)
