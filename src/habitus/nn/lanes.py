"""A Numba type for 16 floats that stay in vector registers.

Numba vectorises only simple loops. With this a kernel says itself what is done side by side, and
LLVM maps that to whatever registers the CPU has. Nothing here checks a row's index.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

intrinsic: Any = extending.intrinsic  # its annotations keep the argument that Numba itself passes
LANES = 16
_INT = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, _FLOATS)


def _spread(builder: Any, value: Any) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    one = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _INT(0))
    return builder.shuffle_vector(one, one, ir.VectorType(_INT, LANES)(None))


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _lane_by_lane(emit: Callable[..., Any]) -> Any:
    """A function of lanes or floats. Among lanes, a float stands for 16 of itself."""

    @intrinsic
    def function(typing: Any, *operands: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = cgutils.unpack_tuple(builder, arguments[0])
            if signature.return_type == Lanes():
                values = [_spread(builder, value) for value in values]
            return emit(builder, *values)

        if not set(operands) <= {Lanes(), types.float32}:
            return None
        result = Lanes() if Lanes() in operands else types.float32
        return result(types.StarArgTuple.from_types(operands)), generate

    return function


def _llvm(name: str) -> Any:
    def emit(builder: Any, *values: Any) -> Any:
        kind = f"v{LANES}f32" if values[0].type == _FLOATS else "f32"
        return _call(builder, f"llvm.{name}.{kind}", values[0].type, *values)

    return _lane_by_lane(emit)


@_lane_by_lane
def power_of_two(builder: Any, integer: Any) -> Any:
    """Written straight into the exponent's bits."""
    bits = ir.VectorType(_INT, LANES) if integer.type == _FLOATS else _INT
    exponent = builder.add(builder.fptosi(integer, bits), bits(127))
    return builder.bitcast(builder.shl(exponent, bits(23)), integer.type)


multiply_add = _llvm("fmuladd")
nearest_integer = _llvm("rint")
# A NaN in the first passes through.
larger = _lane_by_lane(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))


def _define(operation: Any, emit: Callable[..., Any]) -> None:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(builder, *(_spread(builder, value) for value in arguments))

    pairs = (Lanes(), Lanes()), (Lanes(), types.float32), (types.float32, Lanes())
    type_callable(operation)(lambda context: lambda a, b: Lanes() if (a, b) in pairs else None)
    for pair in pairs:
        lower_builtin(operation, *pair)(generate)


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)


def _locate(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any, Any]:
    """The address of matrix[i, j], whether 16 columns are left from there, and which are."""
    kind = signature.args[0]
    matrix = context.make_array(kind)(context, builder, arguments[0])
    address = cgutils.get_item_pointer(context, builder, kind, matrix, arguments[1:3])
    left = builder.sub(builder.extract_value(matrix.shape, 1), arguments[2])
    steps = ir.VectorType(_INT, LANES)(list(range(LANES)))
    mask = builder.icmp_signed("<", steps, _spread(builder, builder.trunc(left, _INT)))
    return address, builder.icmp_signed(">=", left, left.type(LANES)), mask


@intrinsic
def zeros(typing: Any) -> Any:
    return Lanes()(), lambda *_: _FLOATS(None)


@intrinsic
def sum_of(typing: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (total,) = arguments
        while half := total.type.count // 2:
            parts = (ir.VectorType(_INT, half)(list(range(at, at + half))) for at in (0, half))
            total = builder.fadd(*(builder.shuffle_vector(total, total, part) for part in parts))
        return builder.extract_element(total, _INT(0))

    return types.float32(Lanes()), generate


@intrinsic
def spread(typing: Any, matrix: Any, i: Any, j: Any) -> Any:
    """matrix[i, j] in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _spread(builder, builder.load(_locate(context, builder, signature, arguments)[0]))

    return Lanes()(matrix, types.intp, types.intp), generate


@intrinsic
def load(typing: Any, matrix: Any, i: Any, j: Any) -> Any:
    """matrix[i, j : j + 16], with zeros past the row's end. A row must be contiguous."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, is_whole, mask = _locate(context, builder, signature, arguments)
        address = builder.bitcast(address, _FLOATS.as_pointer())
        found = cgutils.alloca_once(builder, _FLOATS)
        with builder.if_else(is_whole, likely=True) as (whole, part):
            with whole:
                builder.store(builder.load(address, align=4), found)
            with part:
                name = f"llvm.masked.load.v{LANES}f32.p0"
                loaded = _call(builder, name, _FLOATS, address, _INT(4), mask, _FLOATS(None))
                builder.store(loaded, found)
        return builder.load(found)

    return Lanes()(matrix, types.intp, types.intp), generate


@intrinsic
def store(typing: Any, matrix: Any, i: Any, j: Any, values: Any) -> Any:
    """Sets matrix[i, j : j + 16], as far as the row goes. A row must be contiguous."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, is_whole, mask = _locate(context, builder, signature, arguments)
        address = builder.bitcast(address, _FLOATS.as_pointer())
        with builder.if_else(is_whole, likely=True) as (whole, part):
            with whole:
                builder.store(arguments[3], address, align=4)
            with part:
                name = f"llvm.masked.store.v{LANES}f32.p0"
                _call(builder, name, ir.VoidType(), arguments[3], address, _INT(4), mask)

    return types.none(matrix, types.intp, types.intp, Lanes()), generate
