"""Whether operands could be those for which a change matters."""

from collections.abc import Sequence

from opforge.mend.changes import Holds
from opforge.mend.python.values import Dtype, Sort, Value

_WHOLE = (Dtype.INDEX, Dtype.INTEGER, Dtype.BYTE, Dtype.BOOL)


def may_matter(holds: Holds, operands: Sequence[Value]) -> bool:
    """The first operand is the one whose method is called."""
    if not any(value.may_be_tensor for value in operands):
        return False
    match holds:
        case "masks":
            return any(value.may_hold(Dtype.BOOL) for value in operands)
        case "bytes":
            return operands[-1].may_hold(Dtype.BYTE)
        case "tensors":
            return operands[-1].may_be_tensor
        case "whole":
            return operands[0].may_hold(*_WHOLE)
        case "integers":
            return all(value.may_hold(*_WHOLE) or value.sort in (Sort.INT, Sort.NUMBER) for value in operands)
        case "fractions":
            return any(
                value.may_hold(*_WHOLE) and any(map(_may_be_fraction, [*operands[:index], *operands[index + 1 :]]))
                for index, value in enumerate(operands)
            )
        case "negatives":
            return not all(value.is_natural for value in operands)
    return True


def _may_be_fraction(value: Value) -> bool:
    return value.sort in (Sort.FLOAT, Sort.NUMBER) or value.may_hold(Dtype.FLOAT)
