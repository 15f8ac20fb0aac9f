// What each op of TensorMemoryOps.td promises on its own.
#include "gpu/ir/Attributes.h"
#include "gpu/ir/TensorBuffers.h"
#include "gpu/layout/Fragments.h"
#include "tile/analysis/Values.h"
#include "tile/ir/Scaling.h"

using namespace mlir;

namespace despina::gpu {

static LogicalResult check(Operation *op, bool holds, const Twine &need) {
  return holds ? success() : op->emitOpError("needs ") << need;
}

static LogicalResult checkIndex(Operation *op, Value index, unsigned stages) {
  return check(op, uint64_t(tile::constantInteger(index).value_or(0)) < stages,
               "an index below " + Twine(stages));
}

static LogicalResult checkTransfer(Operation *op, Value tile, Value buffer) {
  return check(op, tileTypeOf(tile).dropEncoding() == tileTypeOf(buffer),
               "a tile and a buffer of one shape and element type");
}

static uint64_t allColumns(TensorBufferType type) {
  return uint64_t{std::max(type.getStages(), 1U)} * type.getColumns();
}

LogicalResult TensorBufferType::verify(function_ref<InFlightDiagnostic()> fail, unsigned,
                                       RankedTensorType tile, ArrayRef<uint32_t> places) {
  if (!tile.hasStaticShape() || tile.getRank() != 2 || tile.getEncoding() ||
      !tile.getElementType().isIntOrFloat() || tile::elementBytes(tile) > ColumnBytes)
    return fail() << "tensor memory holds matrices without a layout, of at most 32 bits an element";
  auto isPlace = [](uint32_t place) {
    return llvm::isPowerOf2_32(place) && place < TensorLanes * NextLane;
  };
  if (places.size() != Axes(tile.getShape()).bits() || !llvm::all_of(places, isPlace) ||
      LinearMap(places).rank() != places.size())
    return fail() << "a tensor buffer must give each bit of an element's number a place of its own";
  return success();
}

LogicalResult TensorReserveOp::verify() {
  uint32_t columns = getColumns();
  return check(*this,
               llvm::isPowerOf2_32(columns) && columns >= FewestTensorColumns &&
                   columns <= TensorColumns,
               "a power of two of columns, from 32 to 512");
}

LogicalResult TensorReleaseOp::verify() {
  return check(*this, getReservation().getDefiningOp<TensorReserveOp>() != nullptr,
               "what a gpu.tensor_reserve gave");
}

LogicalResult TensorAllocOp::verify() {
  if (!getReservation())
    return success();
  auto reservation = getReservation().getDefiningOp<TensorReserveOp>();
  return check(*this,
               reservation && getColumn() + allColumns(getType()) <= reservation.getColumns(),
               "columns within a gpu.tensor_reserve");
}

LogicalResult TensorIndexOp::verify() {
  return checkIndex(*this, getIndex(), getRing().getType().getStages());
}

LogicalResult TensorViewOp::verify() {
  // A tile of 64 rows may start at lane 16, which is in the upper bits, as in an address.
  return check(*this,
               getColumn() % NextLane + allColumns(getType()) <= allColumns(getSource().getType()),
               "columns within its source");
}

LogicalResult TensorLoadOp::verify() { return checkTransfer(*this, getResult(), getSource()); }

LogicalResult TensorStoreOp::verify() { return checkTransfer(*this, getValue(), getDestination()); }

static bool hasProductTypes(TensorMmaOp op) {
  Type left = tileTypeOf(op.getA()).getElementType(),
       right = tileTypeOf(op.getB()).getElementType(),
       sum = tileTypeOf(op.getAcc()).getElementType();
  if (ValueRange scales = op.getScales(); !scales.empty())
    return scales.size() == 2 && sum.isF32() &&
           tileTypeOf(op.getA()).getDimSize(0) >= TensorLanes &&
           tile::scalingOf(tileTypeOf(op.getA()), tileTypeOf(op.getB()), tileTypeOf(scales[0]),
                           tileTypeOf(scales[1]));
  if (left == right && left.isInteger(8))
    return sum.isInteger(32);
  if ((left.isFloat(8) && right.isFloat(8)) || (left == right && left.isF16()))
    return sum.isF32() || sum.isF16();
  return sum.isF32() && left == right && isa<BFloat16Type, Float32Type>(left);
}

/// A view of some columns keeps the distance from one block of 128 rows to the next.
/// Each element is `apart` places from the last.
static bool liesAsMatrix(Value buffer, uint32_t apart = 1) {
  Axes axes = axesOf(buffer);
  unsigned bits = axes.bits(1) + llvm::Log2_32(TensorLanes);
  auto spread = [&](uint32_t place) { return place < NextLane ? place * apart : place; };
  return llvm::equal(placesOf(buffer).images().take_front(bits),
                     llvm::map_range(matrixPlaces(axes).images().take_front(bits), spread));
}

static bool canBeRead(TensorMmaOp op) {
  // There, `check-products` tells the author.
  auto kernel = op->getParentOfType<func::FuncOp>();
  const bool isByHand = kernel && attribute::ByHand.of(kernel);
  auto isReadable = [&](Value operand, unsigned kAxis) {
    if (auto shared = dyn_cast<BufferType>(operand.getType()))
      return isByHand ||
             describeTensorOperand(shared, kAxis, isPacked(operand, op.getScales())).has_value();
    return op.getScales().empty() && liesAsMatrix(operand);
  };
  auto liesAsScales = [](Value scales) {
    Axes axes = axesOf(scales);
    return axes.extent(0) >= NarrowestScaledProduct && axes.extent(1) >= ColumnBytes &&
           placesOf(scales) == scalePlaces(axes);
  };
  return isReadable(op.getA(), 1) && isReadable(op.getB(), 0) &&
         liesAsMatrix(op.getAcc(), ColumnBytes / tile::elementBytes(tileTypeOf(op.getAcc()))) &&
         llvm::all_of(op.getScales(), liesAsScales);
}

LogicalResult TensorMmaOp::verify() {
  ArrayRef<int64_t> a = tileTypeOf(getA()).getShape(), b = tileTypeOf(getB()).getShape(),
                    acc = tileTypeOf(getAcc()).getShape();
  return success(
      succeeded(check(
          *this, a.size() == 2 && b.size() == 2 && a[0] == acc[0] && a[1] == b[0] && b[1] == acc[1],
          "shapes of M by K, K by N and M by N")) &&
      succeeded(check(*this, hasProductTypes(*this), "types and scales that tcgen05.mma takes")) &&
      succeeded(check(*this,
                      acc[0] >= WarpgroupRows && acc[1] >= FragmentColumns &&
                          a[1] * tile::elementBytes(tileTypeOf(getA())) % FragmentBytes == 0,
                      "a result of at least 64 by 8, and K to be a multiple of 32 bytes")) &&
      succeeded(check(*this, canBeRead(*this), "buffers that lie as tcgen05.mma reads them")));
}

LogicalResult TensorCommitOp::verify() {
  return checkIndex(*this, getIndex(), getMbarriers().getType().getStages());
}

LogicalResult TensorWaitOp::verify() {
  return checkIndex(*this, getIndex(), getMbarriers().getType().getStages());
}

} // namespace despina::gpu
