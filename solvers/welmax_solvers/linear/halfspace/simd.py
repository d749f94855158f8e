"""The innermost loops of the search over boxes, written as vector instructions.

They run over a few hundred rows at a time, where the set-up and the scalar tail of an automatically
vectorised loop would cost more than the work. LLVM maps the vectors to whatever the processor has.
Kernels take in this code when they compile: after an edit here, clear their cache.
"""

from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16
PACKED = 8
BYTE = ir.IntType(8)


@intrinsic  # type: ignore[untyped-decorator]
def halve(
    typing: Any,
    sheet: Any,
    count: Any,
    weight: Any,
    parent: Any,
    own: Any,
    entered: Any,
    entered_by: Any,
    split: Any,
    split_by: Any,
) -> Any:
    """Step into a box, and return the weight that its lower half and its upper half must lose.

    `weight`, `parent`, `own`, `entered` and `split` are offsets into the float32 array `sheet`, each of a
    run of `count` entries, a multiple of LANES. The weights are int32. In NumPy terms:

        own[:] = parent - maximum(entered_by * entered, 0)
        return weight[own < maximum(split_by * split, 0)].sum(), weight[own < maximum(-split_by * split, 0)].sum()
    """
    offset, factor = types.intp, types.float32
    signature = types.UniTuple(types.int32, 2)(sheet, *[offset] * 5, factor, offset, factor)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, count, weight, parent, own, entered, entered_by, split, split_by = arguments
        data = context.make_array(signature.args[0])(context, builder, array).data
        floats, integers = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)
        zero, nothing = floats([0.0] * LANES), integers([0] * LANES)

        def spread(value: Any) -> Any:
            return builder.shuffle_vector(
                builder.insert_element(zero, value, ir.IntType(32)(0)), zero, nothing
            )

        def positive(value: Any) -> Any:
            return builder.select(builder.fcmp_ordered(">", value, zero), value, zero)

        entered_by, split_by = spread(entered_by), spread(split_by)
        totals = [cgutils.alloca_once_value(builder, nothing) for _ in range(2)]
        with cgutils.for_range_slice(builder, count.type(0), count, count.type(LANES)) as (index, _):

            def at(start: Any, kind: Any = floats) -> Any:
                return builder.bitcast(builder.gep(data, [builder.add(start, index)]), kind.as_pointer())

            drop = positive(builder.fmul(entered_by, builder.load(at(entered), align=4)))
            reach = builder.fsub(builder.load(at(parent), align=4), drop)
            change = builder.fmul(split_by, builder.load(at(split), align=4))
            weights = builder.load(at(weight, integers), align=4)
            builder.store(reach, at(own), align=4)
            for total, needed in zip(totals, (change, builder.fneg(change)), strict=True):
                lost, so_far = builder.fcmp_ordered("<", reach, positive(needed)), builder.load(total)
                builder.store(builder.select(lost, builder.add(so_far, weights), so_far), total)
        add_up = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(ir.IntType(32), [integers]), f"llvm.vector.reduce.add.v{LANES}i32"
        )
        sums = [builder.call(add_up, [builder.load(total)]) for total in totals]
        return context.make_tuple(builder, signature.return_type, sums)

    return signature, generate


@intrinsic  # type: ignore[untyped-decorator]
def pack(typing: Any, source: Any, at: Any, count: Any, wanted: Any, target: Any, to: Any) -> Any:
    """Copy the wanted ones among `count` doubles, and return how many they are. Offsets are flat.

    `count` is a multiple of PACKED, and up to that many entries after the last copy are overwritten.
    """
    signature = types.intp(source, types.intp, types.intp, wanted, target, types.intp)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, wanted, target = (
            context.make_array(signature.args[k])(context, builder, arguments[k]).data for k in (0, 3, 4)
        )
        at, count, to = arguments[1], arguments[2], arguments[5]
        doubles, flags, bits = (
            ir.VectorType(kind, PACKED) for kind in (ir.DoubleType(), BYTE, ir.IntType(1))
        )
        compress = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(doubles, [doubles, bits, doubles]),
            f"llvm.experimental.vector.compress.v{PACKED}f64",
        )
        end = cgutils.alloca_once_value(builder, to)

        def vector(data: Any, offset: Any, kind: Any) -> Any:
            return builder.bitcast(builder.gep(data, [offset]), kind.as_pointer())

        with cgutils.for_range_slice(builder, count.type(0), count, count.type(PACKED)) as (index, _):
            mask = builder.icmp_unsigned(
                "!=", builder.load(vector(wanted, index, flags), align=1), flags(None)
            )
            values, place = (
                builder.load(vector(source, builder.add(at, index), doubles), align=8),
                builder.load(end),
            )
            packed = builder.call(compress, [values, mask, doubles(ir.Undefined)])
            builder.store(packed, vector(target, place, doubles), align=8)
            copied = builder.ctpop(builder.zext(builder.bitcast(mask, BYTE), count.type))
            builder.store(builder.add(place, copied), end)
        return builder.sub(builder.load(end), to)

    return signature, generate
