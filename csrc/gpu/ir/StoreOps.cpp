#include "gpu/ir/Attributes.h"
#include "gpu/layout/Swizzle.h"

using namespace mlir;

namespace despina::gpu {

template <typename Op>
static LogicalResult checkMap(Op op) {
  ArrayAttr maps = attribute::TensorMaps.of(op->template getParentOfType<func::FuncOp>());
  if (!maps || op.getMap() >= maps.size())
    return op.emitOpError("needs a map that is in the kernel's gpu.tensor_maps");
  const TensorMapRecipe &map = tensorMapAt(op, op.getMap());
  RankedTensorType tile = op.getValue().getType();
  if (tile.getRank() != 2 || axesOf(op.getValue()).isPadded() || map.box.size() < 2 ||
      op.getCoordinates().size() != map.box.size() || map.elementBytes != tile::elementBytes(tile))
    return op.emitOpError("needs an unpadded matrix of its map's elements, and a coordinate for "
                          "each axis of the map");
  return success();
}

LogicalResult MappedWriteOp::verify() { return checkMap(*this); }

LinearMap WarpStoreOp::boxIn(RankedTensorType tile, RankedTensorType box) {
  const Axes whole(tile.getShape());
  LinearMap elements;
  for (unsigned axis : {1, 0})
    for (uint32_t step = 1; step < box.getDimSize(axis); step *= 2)
      elements.append(whole.at(axis, step));
  return elements;
}

bool WarpStoreOp::suits(Value tile, RankedTensorType box) {
  const LinearMap elements = boxIn(tileTypeOf(tile), box);
  const Layout &layout = layoutOf(tile);
  return !elements.ignoredMask() && !layout.hasCopies() &&
         !(layout.lanes().outputMask() & ~elements.outputMask()) &&
         !(layout.warps().outputMask() & elements.outputMask());
}

LogicalResult WarpStoreOp::verify() {
  if (failed(checkMap(*this)))
    return failure();
  const TensorMapRecipe &map = tensorMapAt(*this, getMap());
  BufferType ring = getRing().getType();
  RankedTensorType tile = getValue().getType(), box = ring.getTile();
  const Axes axes(box.getShape());
  if (box != RankedTensorType::get({map.box[1], map.box[0]}, tile.getElementType()) ||
      ring.getOffsets() != swizzledOffsets(axes, {1, 0}, map.elementBytes) ||
      map.swizzleBytes != map.box[0] * map.elementBytes)
    return emitOpError("needs a ring of its map's boxes, with their swizzle");
  if (!isa_and_nonnull<LayoutAttr>(tile.getEncoding()) || !suits(getValue(), box))
    return emitOpError("needs a layout in which each box lies in one warp");
  if (ring.getStages() % layoutOf(getValue()).numWarps() != 0 ||
      tile.getNumElements() / box.getNumElements() % ring.getStages() != 0)
    return emitOpError("needs stages that divide among the warps, and divide its boxes");
  return success();
}

} // namespace despina::gpu
