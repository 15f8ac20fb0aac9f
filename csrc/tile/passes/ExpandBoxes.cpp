// ExpandBoxes: the general lowering of `tile.read` and `tile.write`, as a tile of pointers.
//
//   read %p[%o] extents [%n] strides [%s]
//     ==>  load splat(%p + %o * %s) + iota * %s  mask  -%o <= iota < %n - %o
//
// The offsets, which usually change in each iteration of a loop, appear only in scalars. The 64-bit
// part of each address is therefore invariant, and the masks compare 32-bit integers.
//
// Ensures: what an `aligned` box promised is kept, as hints.
#include "tile/analysis/Values.h"
#include "tile/passes/Passes.h"
#include "tile/passes/Rewriting.h"

using namespace mlir;

namespace despina::tile {

namespace {

class BoxExpander {
public:
  template <typename BoxOp>
  BoxExpander(BoxOp op, RankedTensorType box) : builder(op.getLoc(), op), box(box) {
    int64_t alignedElements = op.getAligned() ? 16 / elementBytes(box) : 1;
    Value corner = multipleOf(op.getBase(), op.getAligned() ? 16 : 1), spread;
    for (unsigned axis = 0; axis < box.getRank(); ++axis) {
      bool innermost = axis + 1 == box.getRank();
      Value offset =
          resize(builder, multipleOf(op.getOffsets()[axis], innermost ? alignedElements : 1), 64);
      Value stride = multipleOf(op.getStrides()[axis], innermost ? 1 : alignedElements);
      corner = OffsetOp::create(builder, corner, arith::MulIOp::create(builder, offset, stride));
      accumulate<arith::AddIOp>(spread, distances(axis, stride));
      if (op.getChecked()[axis])
        accumulate<arith::AndIOp>(mask, inBounds(axis, offset, op.getExtents()[axis]));
    }
    pointers = OffsetOp::create(builder, splatLike(spread, corner), spread);
  }

  ImplicitLocOpBuilder builder;
  Value pointers;
  Value mask;

private:
  Value multipleOf(Value scalar, int64_t divisor) {
    if (divisor == 1)
      return scalar;
    return HintOp::create(builder, scalar, builder.getDenseI64ArrayAttr(divisor), nullptr, nullptr);
  }

  Value splatLike(Value tile, Value scalar) {
    return SplatOp::create(builder, withElement(tile.getType(), scalar.getType()), scalar);
  }

  /// 0, 1, 2, ... along `axis`, in a tile whose other extents are 1.
  Value positions(unsigned axis) {
    SmallVector<int64_t> shape(box.getRank(), 1);
    shape[axis] = box.getDimSize(axis);
    Value iota = IotaOp::create(builder, RankedTensorType::get(shape[axis], builder.getI32Type()));
    return ReshapeOp::create(builder, RankedTensorType::get(shape, builder.getI32Type()), iota);
  }

  Value distances(unsigned axis, Value stride) {
    Value index = positions(axis);
    index = arith::ExtSIOp::create(builder, withElement(index.getType(), stride.getType()), index);
    return arith::MulIOp::create(builder, index, splatLike(index, stride));
  }

  Value inBounds(unsigned axis, Value offset, Value extent) {
    Value index = positions(axis), zero = integerConstant(builder, 0, 64);
    // An extent near either end of its type would overflow with the offset.
    if (!constantInteger(extent) && !extent.getDefiningOp<arith::ExtSIOp>())
      extent = arith::MinSIOp::create(builder, arith::MaxSIOp::create(builder, extent, zero),
                                      integerConstant(builder, int64_t{1} << 62, 64));
    auto compare = [&](arith::CmpIPredicate predicate, Value limit) -> Value {
      Value position = arith::SubIOp::create(builder, limit, offset);
      position = arith::MaxSIOp::create(builder, position, zero);
      position = arith::MinSIOp::create(builder, position,
                                        integerConstant(builder, box.getDimSize(axis), 64));
      return arith::CmpIOp::create(builder, predicate, index,
                                   splatLike(index, resize(builder, position, 32)));
    };
    Value started = compare(arith::CmpIPredicate::sge, zero);
    return arith::AndIOp::create(builder, started, compare(arith::CmpIPredicate::slt, extent));
  }

  template <typename CombineOp>
  void accumulate(Value &total, Value line) {
    Value whole = BroadcastOp::create(builder, withElement(box, getElementTypeOrSelf(line)), line);
    total = total ? CombineOp::create(builder, total, whole) : whole;
  }

  RankedTensorType box;
};

} // namespace

static void expand(ReadOp read) {
  RankedTensorType type = read.getType();
  BoxExpander box(read, type);
  Value other;
  if (read.getPadWithNaN() && box.mask) {
    APFloat nan = APFloat::getQNaN(cast<FloatType>(type.getElementType()).getFloatSemantics());
    other = arith::ConstantOp::create(box.builder, DenseElementsAttr::get(type, nan));
  }
  replace(read, LoadOp::create(box.builder, type, box.pointers, box.mask, other).getResult());
}

static void expand(WriteOp write) {
  BoxExpander box(write, write.getValue().getType());
  StoreOp::create(box.builder, box.pointers, write.getValue(), box.mask);
  write.erase();
}

void expandBoxes(func::FuncOp kernel) {
  kernel.walk([](Operation *op) {
    TypeSwitch<Operation *>(op).Case<ReadOp, WriteOp>([](auto box) { expand(box); });
  });
}

} // namespace despina::tile
