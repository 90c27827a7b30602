"""Turns an exception into a cause that opforge knows. This is the one module that reads the words of such messages."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

from opforge.revive.trial.errors import Error


class Sign(Enum):
    """A cause that needs no more said."""

    RAGGED = auto()
    STRIDES = auto()
    FLOAT_COUNT = auto()
    FLOAT_INDEX = auto()
    FLOAT_POINT = auto()
    INDEX_ON_A_CARD = auto()
    ARRAY_OF_A_CARD = auto()
    SIGNED_PIXELS = auto()
    NOT_A_SEQUENCE = auto()
    NOT_A_SCALAR = auto()
    NOT_IMPORTED = auto()
    OLD_PICKLE = auto()
    NO_WINDOWS = auto()
    OLD_PROTOCOL_BUFFER = auto()
    FOR_NUMPY_1 = auto()
    OBJECTS_IN_A_CHECKPOINT = auto()


@dataclass(frozen=True)
class NoPackage:
    module: str


@dataclass(frozen=True)
class NoName:
    """A package is there, and lacks something."""

    kind: Literal["module", "global", "member", "parameter"]
    owners: tuple[str, ...]
    """The modules that would have had it."""
    name: str
    function: str = ""

    def __str__(self) -> str:
        return f"{self.function}({self.name}=)" if self.function else f"{self.owners[0]}.{self.name}"


Cause = Sign | NoPackage | NoName
_SIGNS = {
    Sign.RAGGED: r"ValueError: setting an array element with a sequence.* inhomogeneous shape",
    Sign.STRIDES: r"RuntimeError: view size is not compatible with input tensor's size and stride",
    Sign.FLOAT_COUNT: r"TypeError: '(?:numpy\.)?float\d*' object cannot be interpreted as an integer",
    Sign.FLOAT_INDEX: r"TypeError: slice indices must be integers|IndexError: only integers, slices",
    Sign.FLOAT_POINT: r"(?s)error: OpenCV.*Can't parse '(?:pt1|pt2|center|org)'. .* has a wrong type",
    Sign.INDEX_ON_A_CARD: r"RuntimeError: indices should be either on cpu or on the same device as .* \(cpu\)",
    Sign.ARRAY_OF_A_CARD: r"TypeError: can't convert cuda:\d+ device type tensor to numpy",
    Sign.SIGNED_PIXELS: r"TypeError: Cannot handle this data type: .*\|i1",
    Sign.NOT_A_SEQUENCE: r'TypeError: (?:arrays to stack must be passed as a "sequence"|Population must be a sequence)',
    Sign.NOT_A_SCALAR: r"TypeError: only 0-dimensional arrays can be converted to Python scalars",
    Sign.OLD_PICKLE: r"UnicodeDecodeError: 'ascii' codec can't decode",
    Sign.NO_WINDOWS: r"ImportError: lib(?:GL|xcb|gthread|glib|SM|X\w+)[\w.-]*\.so[.\d]*: cannot open shared object",
    Sign.OLD_PROTOCOL_BUFFER: r"TypeError: Descriptors cannot (?:not )?be created directly",
    Sign.FOR_NUMPY_1: r"ImportError: numpy\.core\.multiarray failed to import|ValueError: numpy\.\w+ size changed",
    Sign.OBJECTS_IN_A_CHECKPOINT: r"UnpicklingError: Weights only load failed",
}


def cause_of(error: Error) -> Cause | None:
    text = f"{error.kind}: {error.message}"
    if sign := next((sign for sign, pattern in _SIGNS.items() if re.match(pattern, text)), None):
        return sign
    if error.is_not_imported:
        return Sign.NOT_IMPORTED
    if error.kind == "ModuleNotFoundError" and error.name:
        package, _, last = error.name.rpartition(".")
        return NoName("module", (package,), last) if package else NoPackage(error.name)
    if found := re.match(r"ImportError: cannot import name '(\w+)' from '([\w.]+)'", text):
        return NoName("global", (found[2],), found[1])
    if error.kind == "AttributeError" and error.name and error.owners:
        return NoName("global" if error.of_a_module else "member", error.owners, error.name)
    if error.owners and (
        found := re.match(r"TypeError: ([\w.]+)\(\) got an unexpected keyword argument '(\w+)'", text)
    ):
        return NoName("parameter", error.owners, found[2], found[1])
    return None
