"""Vectors of a fixed number of lanes, for use inside kernels.

numba vectorises simple loops, but passes every value between two loops through memory. A vector stays in registers.
LLVM maps it onto as many hardware registers as needed, so any width is correct on any CPU. Vectors have arithmetic,
bit and comparison operators, which broadcast a scalar operand. Indices are unchecked, and must not be negative.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import lower_builtin, models, register_model, type_callable

from spkmi.kernels.compilation import CACHE_LINE, compile_inline

Vector = Any
HAS_AVX512 = "+avx512f" in (codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES)

_INT = ir.IntType(32)
_ELEMENTS = {types.float32: ir.FloatType(), types.int32: _INT, types.boolean: ir.IntType(1)}


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes, self.ir = dtype, lanes, ir.VectorType(_ELEMENTS[dtype], lanes)
        super().__init__(f"{lanes} x {dtype}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        super().__init__(manager, vector_type, vector_type.ir)


class _Call:
    """One call of a primitive, during code generation."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.values = context, builder, values
        self.argument_types, self.result = signature.args, signature.return_type

    def cast(self, argument_index: int, dtype: Any) -> Any:
        return self.context.cast(self.builder, self.values[argument_index], self.argument_types[argument_index], dtype)

    def get_vector(self, argument_index: int, vector_type: _VectorType) -> Any:
        """Return the argument at `argument_index` as `vector_type`, broadcasting a scalar."""
        if isinstance(self.argument_types[argument_index], _VectorType):
            return self.values[argument_index]
        first = self.builder.insert_element(vector_type.ir(None), self.cast(argument_index, vector_type.dtype), _INT(0))
        return self.shuffle(first, first, [0] * vector_type.lanes)

    def shuffle(self, first: Any, second: Any, lanes: list[int]) -> Any:
        return self.builder.shuffle_vector(first, second, ir.VectorType(_INT, len(lanes))(lanes))

    def get_address(self, argument_index: int, vector_type: _VectorType, row_offset: int = 0) -> Any:
        """Return a pointer into the array at `argument_index`, at the next argument's index plus `row_offset`."""
        array_type = self.argument_types[argument_index]
        array = self.context.make_array(array_type)(self.context, self.builder, self.values[argument_index])
        index = cgutils.unpack_tuple(
            self.builder, self.cast(argument_index + 1, types.UniTuple(types.intp, array_type.ndim))
        )
        if row_offset:
            index[-2] = self.builder.add(index[-2], index[-2].type(row_offset))
        item = cgutils.get_item_pointer(self.context, self.builder, array_type, array, index)
        return self.builder.bitcast(item, vector_type.ir.as_pointer())

    def call_intrinsic(self, name: str, result: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), arguments)


def _define_primitive(result_type: Callable[..., Any]) -> Callable[[Callable[[_Call], Any]], Callable[..., Any]]:
    """Define a primitive whose decorated function emits its code. `result_type` maps argument types to its type."""

    def decorate(emit: Callable[[_Call], Any]) -> Callable[..., Any]:
        def call_primitive() -> None:
            raise TypeError(f"{emit.__name__} works only inside a kernel")

        type_callable(call_primitive)(lambda _: result_type)
        lower_builtin(call_primitive, types.VarArg(types.Any))(lambda *call: emit(_Call(*call)))
        return call_primitive

    return decorate


def _get_vector_type(dtype: Any, lanes: Any) -> _VectorType | None:
    """Return the vector type of `dtype`. `lanes` is a compile-time constant, or a vector of the same width."""
    if isinstance(lanes, _VectorType):
        return _VectorType(dtype, lanes.lanes)
    return _VectorType(dtype, lanes.literal_value) if isinstance(lanes, types.IntegerLiteral) else None


@_define_primitive(lambda value, lanes: _get_vector_type(types.float32, lanes))
def fill(call: _Call) -> Any:
    return call.get_vector(0, call.result)


@_define_primitive(lambda array, index, lanes: _get_vector_type(array.dtype, lanes) if array.layout == "C" else None)
def load(call: _Call) -> Any:
    """Load consecutive elements along the last axis: load(array, index tuple, lanes)."""
    return call.builder.load(call.get_address(0, call.result), align=4, typ=call.result.ir)


@_define_primitive(
    lambda array, index, count, lanes: _get_vector_type(types.float32, lanes) if array.layout == "C" else None
)
def load_first(call: _Call) -> Any:
    """Load only `count` floats, and zero the other lanes: load_first(array, index tuple, count, lanes)."""
    builder, vector_type, count = call.builder, call.result, call.cast(2, types.intp)
    address, result = call.get_address(0, vector_type), cgutils.alloca_once(builder, vector_type.ir)
    # Some CPUs have no masked load, and emulate it lane by lane.
    with builder.if_else(builder.icmp_signed(">=", count, count.type(vector_type.lanes))) as (full_load, masked_load):
        with full_load:
            builder.store(builder.load(address, align=4, typ=vector_type.ir), result)
        with masked_load:
            counts = _VectorType(types.int32, vector_type.lanes)
            mask = builder.icmp_signed("<", counts.ir(list(range(vector_type.lanes))), call.get_vector(2, counts))
            name = f"llvm.masked.load.v{vector_type.lanes}f32.p0"
            builder.store(
                call.call_intrinsic(name, vector_type.ir, address, _INT(4), mask, vector_type.ir(None)), result
            )
    return builder.load(result)


@_define_primitive(
    lambda array, index, vector: types.none if (array.dtype, array.layout) == (vector.dtype, "C") else None
)
def store(call: _Call) -> Any:
    call.builder.store(call.values[2], call.get_address(0, call.argument_types[2]), align=4)
    return call.context.get_dummy_value()


@_define_primitive(lambda array, index: types.none)
def prefetch(call: _Call) -> Any:
    """Prefetch a cache line: prefetch(array, index tuple)."""
    read_access, locality, data_cache = _INT(0), _INT(2), _INT(1)
    address = call.get_address(0, _VectorType(types.float32, CACHE_LINE))
    call.call_intrinsic("llvm.prefetch.p0", ir.VoidType(), address, read_access, locality, data_cache)
    return call.context.get_dummy_value()


@_define_primitive(lambda source, source_index, target, target_index: types.none)
def transpose(call: _Call) -> Any:
    """Transpose a block of CACHE_LINE × CACHE_LINE floats: transpose(source, index, target, index)."""
    builder, quad_type = call.builder, _VectorType(types.float32, 4)

    def get_quad_address(argument_index: int, row: int, column: int) -> Any:
        return builder.gep(call.get_address(argument_index, quad_type, row), [_INT(column // 4)])

    # Shuffles are fast only within groups of four lanes, so the loads gather 4 × 4 blocks into those groups.
    interleavings = [
        [lane // 4 * 4 + start + lane % 4 // 2 + CACHE_LINE * (lane % 2) for lane in range(CACHE_LINE)]
        for start in (0, 2)
    ]
    for column in range(0, CACHE_LINE, 4):
        rows = [builder.load(get_quad_address(0, row, column), align=4, typ=quad_type.ir) for row in range(CACHE_LINE)]
        for width in (8, 16):
            rows = [call.shuffle(rows[i], rows[i + 4], list(range(width))) for i in range(len(rows)) if not i & 4]
        for _ in range(2):
            rows = [call.shuffle(rows[i], rows[i + 2], lanes) for i in range(2) for lanes in interleavings]
        for row, values in enumerate(rows, column):
            builder.store(values, call.get_address(2, _VectorType(types.float32, CACHE_LINE), row), align=4)
    return call.context.get_dummy_value()


def _add_shuffled(call: _Call, lanes: list[int], step: int) -> Any:
    """Add `lanes` of two concatenated vectors to the lanes at an offset of `step`."""
    first, second = call.values
    near, far = (call.shuffle(first, second, [lane + offset for lane in lanes]) for offset in (0, step))
    return call.builder.fadd(near, far, flags=["contract"])


@_define_primitive(lambda first, second: first)
def add_adjacent_lanes(call: _Call) -> Any:
    """Add adjacent pairs of two 8-lane vectors. Sums stay in their half, because shuffles across halves are slow."""
    return _add_shuffled(call, [0, 2, 8, 10, 4, 6, 12, 14], 1)


@_define_primitive(lambda first, second: first)
def add_halves(call: _Call) -> Any:
    """Add the two halves of one 8-lane vector, followed by those of another."""
    return _add_shuffled(call, [0, 1, 2, 3, 8, 9, 10, 11], 4)


@_define_primitive(lambda vector: vector.dtype)
def sum_lanes(call: _Call) -> Any:
    total = call.values[0]
    add = call.builder.fadd if call.result == types.float32 else call.builder.add
    while half := total.type.count // 2:
        total = add(*(call.shuffle(total, total, list(range(start, start + half))) for start in (0, half)))
    return call.builder.extract_element(total, _INT(0))


@_define_primitive(lambda condition, selected, other: selected)
def where(call: _Call) -> Any:
    return call.builder.select(call.values[0], call.values[1], call.get_vector(2, call.result))


@_define_primitive(lambda condition: types.uint64)
def to_bitmask(call: _Call) -> Any:
    """Pack a boolean vector into an integer, with the first lane in the lowest bit."""
    return call.builder.zext(
        call.builder.bitcast(call.values[0], ir.IntType(call.argument_types[0].lanes)), ir.IntType(64)
    )


@_define_primitive(lambda floats: _VectorType(types.int32, floats.lanes))
def as_bits(call: _Call) -> Any:
    return call.builder.bitcast(call.values[0], call.result.ir)


@_define_primitive(lambda bits: _VectorType(types.float32, bits.lanes))
def from_bits(call: _Call) -> Any:
    return call.builder.bitcast(call.values[0], call.result.ir)


@_define_primitive(lambda integers: _VectorType(types.float32, integers.lanes))
def to_floats(call: _Call) -> Any:
    return call.builder.sitofp(call.values[0], call.result.ir)


@_define_primitive(lambda floats: floats)
def sqrt(call: _Call) -> Any:
    return call.call_intrinsic(f"llvm.sqrt.v{call.result.lanes}f32", call.result.ir, call.values[0])


def _define_operator(function: Any, instruction: str) -> None:
    """Overload `function` as `instruction`. Float operations may be fused but not reordered; `exp` relies on that."""
    is_comparison = instruction in ("<", ">") and function not in (min, max)

    def get_result_type(first: Any, second: Any) -> _VectorType | None:
        vectors = {operand for operand in (first, second) if isinstance(operand, _VectorType)}
        if len(vectors) != 1:
            return None
        return _VectorType(types.boolean, vectors.pop().lanes) if is_comparison else vectors.pop()

    def emit_operation(*arguments: Any) -> Any:
        call = _Call(*arguments)
        vector_type = next(operand for operand in call.argument_types if isinstance(operand, _VectorType))
        operands = call.get_vector(0, vector_type), call.get_vector(1, vector_type)
        builder, is_float = call.builder, vector_type.dtype in types.real_domain
        if instruction in ("<", ">"):
            condition = (builder.fcmp_ordered if is_float else builder.icmp_signed)(instruction, *operands)
            return condition if is_comparison else builder.select(condition, *operands)
        if is_float:
            return getattr(builder, f"f{instruction}")(*operands, flags=["contract"])
        return getattr(builder, instruction)(*operands)

    type_callable(function)(lambda _: get_result_type)
    for operand_types in ((_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType)):
        lower_builtin(function, *operand_types)(emit_operation)


for _instruction, _functions in {
    "add": (operator.add, operator.iadd),
    "sub": (operator.sub,),
    "mul": (operator.mul,),
    "div": (operator.truediv,),
    "and_": (operator.and_,),
    "or_": (operator.or_,),
    "shl": (operator.lshift,),
    "ashr": (operator.rshift,),
    "<": (operator.lt, min),
    ">": (operator.gt, max),
}.items():
    for _function in _functions:
        _define_operator(_function, _instruction)

# exp of this is still a normal float32; denormals would slow every later operation.
_MIN_EXPONENT = -80.0
_LN_2 = float(np.log(2))
# Adding this rounds a float32 to an integer, and leaves that integer in its lowest bits.
_ROUNDING_BIAS = 1.5 * 2**23
_SQRT_HALF_BITS = int(np.float32(0.5**0.5).view(np.int32))


@compile_inline
def exp(x: Vector) -> Vector:
    """Compute the exponential of `x` ≤ 0, with a minimax polynomial that is within 1e-7 of 2^f for |f| ≤ ½."""
    x = max(x, _MIN_EXPONENT)
    rounded = x * (1 / _LN_2) + _ROUNDING_BIAS
    f = x * (1 / _LN_2) - (rounded - _ROUNDING_BIAS)
    power = 1 + f * (0.693146978 + f * (0.24022242 + f * (0.0555073375 + f * (0.00967151585 + f * 0.0013264736))))
    return from_bits(as_bits(power) + (as_bits(rounded) << 23))


@compile_inline
def log(x: Vector) -> Vector:
    """Compute the logarithm of `x` = 2^n · m > 0, with m near 1, from the series of 2 artanh((m − 1) / (m + 1))."""
    n = (as_bits(x) - _SQRT_HALF_BITS) >> 23
    m = from_bits(as_bits(x) - (n << 23))
    s = (m - 1) / (m + 1)
    z = s * s
    return to_floats(n) * _LN_2 + s * (2 + z * (2 / 3 + z * (2 / 5 + z * (2 / 7))))
