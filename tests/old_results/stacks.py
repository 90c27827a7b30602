"""The stacks on which the grid is recorded: each torch with the Python, torchvision, NumPy and Pillow of its day."""

import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Stack:
    name: str
    python: str
    torch: str
    torchvision: str
    numpy: str
    pillow: str
    also: tuple[str, ...] = ()  # what importing them needs

    @property
    def pins(self) -> list[str]:
        return [f"{package}=={getattr(self, package)}" for package in ("torch", "torchvision", "numpy", "pillow")]

    def install(self, folder: Path) -> Path:
        """The stack's Python, in a folder of its own below `folder`."""
        prefix = folder / self.name
        python, done = prefix / "bin/python", prefix / "installed"
        if not done.exists():
            create = ["micromamba", "create", "--quiet", "--yes", "--prefix", str(prefix), "--channel", "conda-forge"]
            subprocess.run([*create, f"python={self.python}", "pip"], check=True)
            install = [str(python), "-m", "pip", "--isolated", "install", "--quiet", "--no-compile", "--no-cache-dir"]
            subprocess.run([*install, *self.pins, *self.also], check=True)
            done.touch()
        return python


STACKS = (
    Stack("torch-1.0", "3.6", "1.0.1", "0.2.1", "1.15.4", "5.4.1"),
    Stack("torch-1.1", "3.7", "1.1.0", "0.3.0", "1.16.4", "6.0.0"),
    Stack("torch-1.2", "3.7", "1.2.0", "0.4.0", "1.17.0", "6.1.0"),
    Stack("torch-1.3", "3.7", "1.3.1", "0.4.2", "1.17.4", "6.2.1"),
    Stack("torch-1.4", "3.7", "1.4.0", "0.5.0", "1.18.1", "7.0.0"),
    Stack("python-2.7", "2.7", "1.4.0", "0.5.0", "1.16.6", "6.2.2", ("future",)),
    Stack("torch-1.5", "3.7", "1.5.1", "0.6.1", "1.18.5", "7.1.2"),
    Stack("torch-1.6", "3.7", "1.6.0", "0.7.0", "1.19.1", "7.2.0"),
    Stack("torch-1.7", "3.8", "1.7.1", "0.8.2", "1.19.4", "8.0.1"),
    Stack("torch-1.8", "3.8", "1.8.1", "0.9.1", "1.20.2", "8.2.0"),
    Stack("torch-1.9", "3.8", "1.9.1", "0.10.1", "1.21.2", "8.3.2"),
    Stack("torch-1.10", "3.8", "1.10.2", "0.11.3", "1.22.1", "9.0.0"),
    Stack("torch-1.11", "3.8", "1.11.0", "0.12.0", "1.22.3", "9.1.0"),
    Stack("torch-1.12", "3.8", "1.12.1", "0.13.1", "1.23.1", "9.2.0"),
    Stack("torch-1.13", "3.10", "1.13.1", "0.14.1", "1.23.5", "9.3.0"),
    Stack("torch-2.0", "3.10", "2.0.1", "0.15.2", "1.24.3", "9.5.0"),
)
