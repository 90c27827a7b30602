"""Stands in for `pickle`, and loads only data: tensors, arrays, containers, numbers, dates, paths and namespaces.

Nothing else that a file names is imported or called. A class that is only a key of a dict, as in Lightning's
checkpoints, is given if the program has imported it.
"""

from __future__ import annotations

import _compat_pickle
import io
import pickle
import sys
from typing import IO, Any

_PLAIN = {
    "builtins": "bool bytearray bytes complex dict float frozenset int list object range set slice str tuple",
    "_codecs": "encode",
    "argparse": "Namespace",
    "collections": "Counter OrderedDict defaultdict deque",
    "copyreg": "_reconstructor",
    "datetime": "date datetime time timedelta timezone",
    "decimal": "Decimal",
    "fractions": "Fraction",
    "pathlib": "PosixPath PurePosixPath PureWindowsPath",
    "pathlib._local": "PosixPath PurePosixPath PureWindowsPath",
    "types": "SimpleNamespace",
    "numpy": "dtype",
    "numpy._core.multiarray": "scalar",
    "numpy._core.numeric": "_frombuffer",
    "torch": "Size Tensor device",
    "torch._utils": "_rebuild_parameter _rebuild_sparse_tensor _rebuild_tensor _rebuild_tensor_v2 _rebuild_tensor_v3",
    "torch.nn.parameter": "Parameter",
    "torch.serialization": "_get_layout",
    # Dicts whose keys are attributes too.
    "addict.addict": "Dict",
    "easydict": "EasyDict",
    "lightning.fabric.utilities.data": "AttributeDict",
    "lightning_fabric.utilities.data": "AttributeDict",
    "mmcv.utils.config": "ConfigDict",
    "munch": "Munch",
    "pytorch_lightning.utilities.parsing": "AttributeDict",
    "yacs.config": "CfgNode",
}


class NotPlain(pickle.UnpicklingError):
    def __init__(self, what: object = "something") -> None:
        super().__init__(f"The file holds {what}, which is more than plain data.")


class Named:
    """What a file names, and may not use. It cannot be called, so no function that is allowed can call it either."""

    __slots__ = ("module", "name", "uses")

    def __init__(self, module: str, name: str) -> None:
        self.module, self.name = module, name
        self.uses = 1  # other than as a key

    def __str__(self) -> str:
        return f"{self.module}.{self.name}"


class Memo(dict[int, Any]):
    def __getitem__(self, index: int) -> Any:
        if type(value := super().__getitem__(index)) is Named:
            value.uses += 1
        return value


def empty_array(kind: Any, shape: Any, dtype: Any) -> Any:
    """A file never gets `ndarray` itself, which would take any bytes for pointers."""
    import numpy

    if kind is not AN_ARRAY:
        raise NotPlain(kind)
    return numpy.empty(shape, dtype)


AN_ARRAY = "numpy.ndarray"
_OURS = {("numpy", "ndarray"): AN_ARRAY, ("numpy._core.multiarray", "_reconstruct"): empty_array}


class Unpickler(pickle._Unpickler):
    """Python's own version of it, as only there can a step be checked."""

    dispatch = dict(pickle._Unpickler.dispatch)  # noqa: RUF012
    stack: list[Any]

    def __init__(self, file: IO[bytes], **options: Any) -> None:
        super().__init__(file, **options)
        self.memo = Memo()
        self.named: list[Named] = []
        self.given: list[Any] = []
        self.keyed: list[dict[Any, Any]] = []

    def find_class(self, module: str, name: str) -> Any:
        module, name = _compat_pickle.NAME_MAPPING.get((module, name), (module, name))
        module = _compat_pickle.IMPORT_MAPPING.get(module, module).replace("numpy.core.", "numpy._core.")
        if (module, name) in _OURS:
            return _OURS[module, name]
        if name in _PLAIN.get(module, "").split():
            __import__(module)
            self.given.append(getattr(sys.modules[module], name))
            return self.given[-1]
        found = vars(sys.modules[module]).get(name) if module in ("torch", "numpy") and module in sys.modules else None
        if type(found).__name__ == "dtype" or (isinstance(found, type) and is_a_kind_of_number(found)):
            self.given.append(found)
            return found
        self.named.append(Named(module, name))
        return self.named[-1]

    def get_extension(self, code: int) -> None:
        raise NotPlain

    def load(self) -> Any:
        try:
            value = super().load()
        except (TypeError, AttributeError) as error:  # as from a call of what cannot be called
            raise NotPlain(*self.named[-1:]) from error
        classes = {each: class_of(each) for each in self.named}
        for table in self.keyed:
            items = [(classes[key] if type(key) is Named else key, each) for key, each in table.items()]
            table.clear()
            table.update(items)
        return value

    def load_build(self) -> None:
        """It sets attributes, so it must not reach a class or a function."""
        target, state = self.stack[-2:]
        if type(target) is Named or callable(target) or any(target is each for each in self.given):
            raise NotPlain(target)
        if type(target).__module__.startswith("numpy.dtypes") and not is_true_of(target, state):
            raise NotPlain("a forged type of NumPy")
        pickle._Unpickler.load_build(self)  # type: ignore[attr-defined]

    def load_setitem(self) -> None:
        self.note_keys(self.stack[-3], [self.stack[-2]])
        pickle._Unpickler.load_setitem(self)  # type: ignore[attr-defined]

    def load_setitems(self) -> None:
        self.note_keys(self.metastack[-1][-1], self.stack[::2])  # type: ignore[attr-defined]
        pickle._Unpickler.load_setitems(self)  # type: ignore[attr-defined]

    def note_keys(self, table: Any, keys: list[Any]) -> None:
        for key in (key for key in keys if type(key) is Named and type(table) is dict):
            key.uses -= 1
            self.keyed.append(table)

    dispatch[pickle.BUILD[0]] = load_build  # type: ignore[assignment]
    dispatch[pickle.SETITEM[0]] = load_setitem  # type: ignore[assignment]
    dispatch[pickle.SETITEMS[0]] = load_setitems  # type: ignore[assignment]


def is_a_kind_of_number(found: type) -> bool:
    return found.__name__.endswith("Storage") or any(base.__name__ == "number" for base in found.__mro__)


def is_true_of(dtype: Any, state: Any) -> bool:
    """A type that denied holding objects would have NumPy take a file's bytes for pointers."""
    _, _, inner, _, fields, *_, flags = state[:8]
    parts = [*(field[0] for field in (fields or {}).values()), *(inner or ())[:1]]
    return bool(flags & 1) == (dtype.kind == "O" or any(part.hasobject for part in parts)) and (
        dtype.kind != "O" or flags == dtype.flags
    )


def class_of(named: Named) -> type:
    found = vars(sys.modules[named.module]).get(named.name) if named.module in sys.modules else None
    if named.uses or not isinstance(found, type):
        raise NotPlain(named)
    return found


def load(file: IO[bytes], **options: Any) -> Any:
    return Unpickler(file, **options).load()


def loads(data: bytes, **options: Any) -> Any:
    return load(io.BytesIO(data), **options)
