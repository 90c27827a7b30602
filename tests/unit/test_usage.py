import typer.main
from typer.testing import CliRunner

from opforge.cli.app import app


def helped(*command):
    return CliRunner().invoke(app, [*command, "--help"], prog_name="opforge").output


def test_help_writes_arguments_as_they_are_typed():
    usages = {
        "revive": "PATH [-- COMMAND...]",
        "build": "[RECIPE | LIBRARY]",
        "record": "RECIPE -- COMMAND...",
        "init": "[FOLDER]",
    }
    for name, arguments in usages.items():
        assert helped(name).splitlines()[0] == f"Usage: opforge {name} [OPTIONS] {arguments}"
    assert "  The repository's folder, and a command" in helped("revive")
    for name, command in typer.main.get_command(app).commands.items():
        for text in [helped(name), *(helped(name, inner) for inner in getattr(command, "commands", ()))]:
            assert "{" not in text.splitlines()[0] and "list[" not in text, text
