"""Modules and functions that no longer exist, and what means the same today."""

from dataclasses import dataclass

from opforge.mend import rules
from opforge.mend.changes import CHANGES
from opforge.mend.opening import NAME
from opforge.mend.python.python2.renamed import NAMES as OF_PYTHON2
from opforge.mend.rules import Rule


@dataclass(frozen=True)
class Dead:
    rule: Rule
    advice: str = ""
    synonym: str = ""  # means exactly the same: a dotted name, or an expression, which may use a stand-in


def _synonyms(rule: Rule, package: str, **names: str) -> dict[str, Dead]:
    return {f"{package}.{old}": Dead(rule, f"use {new}", new) for old, new in names.items()}


def _moved(rule: Rule, package: str, names: str, home: str) -> dict[str, Dead]:
    return _synonyms(rule, package, **{name: f"{home}.{name}" for name in names.split()})


def _gone(rule: Rule, package: str, names: str, advice: str, synonym: str = "") -> dict[str, Dead]:
    """In `synonym`, {} is the name."""
    return {f"{package}.{name}": Dead(rule, advice, synonym.format(name)) for name in names.split()}


_NUMPY_ALIASES = {
    **dict(float_="float64", complex_="complex128", unicode_="str_", string_="bytes_", round_="round"),  # noqa: C408
    **dict(NaN="nan", NAN="nan", Inf="inf", Infinity="inf", PINF="inf", infty="inf", alltrue="all"),  # noqa: C408
    **dict(product="prod", cumproduct="cumprod", sometrue="any", row_stack="vstack"),  # noqa: C408
    **dict(bool8="bool_", int0="intp", uint0="uintp", object0="object_", str0="str_", mat="asmatrix"),  # noqa: C408
    **dict(cfloat="complex128", longfloat="longdouble", singlecomplex="complex64"),  # noqa: C408
}
_ABCS = """Callable Collection Container Generator Hashable ItemsView Iterable Iterator KeysView Mapping MutableMapping
    MutableSequence MutableSet Reversible Sequence Set Sized ValuesView"""
_NUMBA_WARNINGS = "NumbaWarning NumbaDeprecationWarning NumbaPendingDeprecationWarning NumbaPerformanceWarning"
_TORCH, _OTHER = rules.REMOVED_TORCH, rules.REMOVED_NAME
_PILLOW = "use Pillow; scipy.misc rescaled to 0-255"
DEAD_NAMES = {
    "torch.utils.ffi": Dead(rules.FFI),
    "torch.utils.serialization.load_lua": Dead(_TORCH, "convert the file with torch 0.4"),
    **_synonyms(_TORCH, "torch.hub", _download_url_to_file="torch.hub.download_url_to_file"),
    **_synonyms(_TORCH, "torch.utils.model_zoo", _download_url_to_file="torch.hub.download_url_to_file"),
    **_synonyms(_TORCH, "torch.utils.model_zoo", urlparse="urllib.parse.urlparse", HASH_REGEX="torch.hub.HASH_REGEX"),
    "torch.distributed.deprecated": Dead(_TORCH, "use torch.distributed"),
    **_gone(_TORCH, "torch", "legacy _thnn nn._functions", "use torch.nn"),
    **_gone(_TORCH, "torch", "_six", "use the standard library"),
    **_synonyms(_TORCH, "torch._six", PY2="(sys.version_info < (3,))", PY3="(sys.version_info >= (3,))"),
    **_synonyms(_TORCH, "torch._six", PY37="(sys.version_info >= (3, 7))", container_abcs="collections.abc"),
    **_synonyms(_TORCH, "torch._six", string_classes="(str, bytes)", int_classes="int"),
    **_moved(_TORCH, "torch._six", "inf nan", "math"),
    **{old: Dead(_TORCH, synonym=f"{NAME}.{new}") for change in CHANGES.values() for old, new in change.gone.items()},
    "torch.onnx.symbolic_registry": Dead(_TORCH, "use torch.onnx.register_custom_op_symbolic"),
    **_gone(
        _TORCH, "torch.onnx.symbolic_registry", "register_op", "use register_custom_op_symbolic", "_register_symbolic"
    ),
    "torchvision.models.utils": Dead(_TORCH, "use torch.hub"),
    **_moved(_TORCH, "torchvision.models.utils", "load_state_dict_from_url", "torch.hub"),
    **{
        f"torchvision.models.{family}.model_urls": Dead(_TORCH, "use the Weights classes", f"_model_urls('{family}')")
        for family in ("alexnet", "densenet", "resnet", "squeezenet", "vgg")
    },
    **_gone(_TORCH, "torchvision.ops.misc", "_NewEmptyTensorOp", "layers now take empty tensors", "_NewEmptyTensor"),
    **_gone(_TORCH, "torchvision.ops", "_new_empty_tensor", "layers now take empty tensors", "_NewEmptyTensor.apply"),
    **_gone(_TORCH, "torchvision.ops.misc", "_output_size", "interpolate now takes empty tensors"),
    **_synonyms(
        _TORCH,
        "torchvision.transforms",
        Scale="torchvision.transforms.Resize",
        RandomSizedCrop="torchvision.transforms.RandomResizedCrop",
        functional_pil="torchvision.transforms._functional_pil",
        functional_tensor="torchvision.transforms._functional_tensor",
    ),
    **_synonyms(_TORCH, "torchvision.transforms.functional", scale="torchvision.transforms.functional.resize"),
    **_synonyms(_OTHER, "numpy", int="int", float="float", complex="complex", object="object", str="str"),
    **_synonyms(_OTHER, "numpy", unicode="str", **{old: f"numpy.{new}" for old, new in _NUMPY_ALIASES.items()}),
    **_synonyms(_OTHER, "numpy", NINF='float("-inf")'),
    **_moved(_OTHER, "numpy", "AxisError ComplexWarning RankWarning VisibleDeprecationWarning", "numpy.exceptions"),
    **_moved(_OTHER, "numpy.lib", "pad", "numpy"),
    **_moved(_OTHER, "collections", _ABCS, "collections.abc"),
    "scipy.misc": Dead(rules.UNUSED_IMPORT),
    **_gone(_OTHER, "scipy.misc", "imread imsave imresize toimage", _PILLOW, "_scipy_{}"),
    **_gone(_OTHER, "scipy.misc", "imrotate", _PILLOW),
    **_gone(_OTHER, "scipy.ndimage", "imread", "use Pillow", "_scipy_{}"),
    **_moved(_OTHER, "scipy.misc", "comb factorial logsumexp", "scipy.special"),
    **_synonyms(_OTHER, "PIL.Image", ANTIALIAS="PIL.Image.LANCZOS", LINEAR="PIL.Image.BILINEAR"),
    **_synonyms(_OTHER, "PIL.Image", CUBIC="PIL.Image.BICUBIC"),
    **_synonyms(_OTHER, "PIL", PILLOW_VERSION="PIL.__version__"),
    **_synonyms(_OTHER, "PIL.Image", PILLOW_VERSION="PIL.Image.__version__"),
    **_moved(_OTHER, "numba.errors", _NUMBA_WARNINGS, "numba.core.errors"),
    **_moved(_OTHER, "numba.decorators", "jit njit", "numba"),
    **_moved(_OTHER, "numba", "jitclass", "numba.experimental"),
    "pkg_resources": Dead(rules.UNUSED_IMPORT),
    **_gone(_OTHER, "pkg_resources", "resource_filename", "use importlib.resources", "_{}"),
    **_gone(_OTHER, "pkgutil", "find_loader", "use importlib.util.find_spec, from Python 3.14 on", "_{}"),
    "imp": Dead(_OTHER, "use importlib, from Python 3.12 on"),
    **_gone(_OTHER, "imp", "load_source", "use importlib", "_load_source"),
    **_synonyms(_OTHER, "imp", reload="importlib.reload", new_module="types.ModuleType"),
    **_gone(_OTHER, "inspect", "getargspec", "use inspect.signature", "_getargspec"),
    **_gone(_OTHER, "numpy", "sctypes", "name the types", "_sctypes()"),
    **_gone(_OTHER, "numpy", "trapz", "use numpy.trapezoid, from NumPy 2 on", "_trapz"),
    **_synonyms(_OTHER, "scipy.integrate", trapz="scipy.integrate.trapezoid"),
    **_synonyms(_OTHER, "scipy.integrate", cumtrapz="scipy.integrate.cumulative_trapezoid"),
    **_synonyms(_OTHER, "time", clock="time.process_time"),
    **{name: Dead(rules.PYTHON2, synonym=synonym) for name, synonym in OF_PYTHON2.items()},
}
