#include "gpu/ir/Attributes.h"
#include "gpu/layout/Padding.h"
#include "tile/analysis/Incoming.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

using namespace mlir;

#include "gpu/ir/GpuDialect.cpp.inc"
#include "gpu/ir/GpuEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "gpu/ir/GpuAttrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "gpu/ir/GpuTypes.cpp.inc"
#define GET_OP_CLASSES
#include "gpu/ir/GpuOps.cpp.inc"

namespace despina::gpu {

void GpuDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "gpu/ir/GpuAttrs.cpp.inc"
      >();
  addTypes<BufferType, MbarrierType, TensorBufferType>();
  addOperations<
#define GET_OP_LIST
#include "gpu/ir/GpuOps.cpp.inc"
      >();
}

uint32_t BufferType::getBytes() const {
  constexpr uint32_t MbarrierBytes = 8;
  return holdsMbarriers() ? MbarrierBytes : getOffsets().size() * tile::elementBytes(getTile());
}

SmallVector<int32_t, 4> MappedReadOp::orderOf(ArrayRef<int32_t> axes) {
  auto order = llvm::to_vector<4>(llvm::seq(int32_t(axes.size())));
  llvm::sort(order, [&](int32_t first, int32_t second) { return axes[first] < axes[second]; });
  return order;
}

SmallVector<uint32_t> TmaLoadOp::getCorners() {
  const TensorMapRecipe &map = tensorMapAt(*this, getMap());
  Axes axes = axesOf(getTile());
  LinearMap boxes;
  for (auto [axis, mapAxis] : llvm::enumerate(getAxes()))
    for (uint32_t start = map.box[mapAxis]; start < axes.length(axis); start *= 2)
      boxes.append(axes.at(axis, start));
  SmallVector<uint32_t> corners(llvm::map_range(llvm::seq(boxes.size()), boxes));
  llvm::erase_if(corners, [&](uint32_t corner) { return isPadding(axes, corner); });
  return corners;
}

uint32_t TmaLoadOp::getBytes() {
  const TensorMapRecipe &map = tensorMapAt(*this, getMap());
  return getCorners().size() * llvm::product_of(map.box) * map.elementBytes;
}

const Layout &layoutOf(Value tile) {
  auto layout = dyn_cast_if_present<LayoutAttr>(tileTypeOf(tile).getEncoding());
  require(layout != nullptr, "every tile has a layout");
  return layout.getValue();
}

RankedTensorType withLayout(Type tile, const Layout &layout) {
  return cast<RankedTensorType>(tile).cloneWithEncoding(LayoutAttr::get(tile.getContext(), layout));
}

RankedTensorType tileTypeOf(Value value) {
  if (auto buffer = dyn_cast<BufferType>(value.getType()))
    return buffer.getTile();
  if (auto buffer = dyn_cast<TensorBufferType>(value.getType()))
    return buffer.getTile();
  require(isTile(value), "a scalar is not a tile");
  return cast<RankedTensorType>(value.getType());
}

/// The buffers that `buffer` is a stage, a view or a copy of.
static SmallVector<Value> sourcesOf(Value buffer) {
  Operation *op = buffer.getDefiningOp();
  if (isa_and_nonnull<IndexOp, ViewOp>(op))
    return {op->getOperand(0)};
  if (auto wait = dyn_cast_if_present<MbarrierWaitOp>(op))
    return {wait.getTiles()[cast<OpResult>(buffer).getResultNumber()]};
  return tile::incomingValues(buffer);
}

AllocOp allocationOf(Value buffer) {
  auto type = dyn_cast<BufferType>(buffer.getType());
  if (!type || type.holdsMbarriers())
    return nullptr;
  AllocOp found;
  llvm::SmallSetVector<Value, 8> reached;
  reached.insert(buffer);
  for (size_t next = 0; next < reached.size(); ++next) {
    SmallVector<Value> sources = sourcesOf(reached[next]);
    if (sources.empty() && (found || !(found = reached[next].getDefiningOp<AllocOp>())))
      return nullptr;
    reached.insert_range(sources);
  }
  return found;
}

/// The values that may be what `use` passes on, or a stage or view of it.
static SmallVector<Value> namesGivenBy(OpOperand &use) {
  Operation *op = use.getOwner();
  if (op->hasTrait<OpTrait::IsTerminator>())
    op = op->getParentOp();
  SmallVector<Value> names(op->getResults());
  for (Region &region : op->getRegions())
    llvm::append_range(names, region.getArguments());
  llvm::erase_if(names, [&](Value name) {
    return !isa<BufferType>(name.getType()) || !llvm::is_contained(sourcesOf(name), use.get());
  });
  return names;
}

SmallVector<Operation *> accessorsOf(Value buffer) {
  SmallVector<Operation *> accessors;
  llvm::SmallSetVector<Value, 8> names;
  names.insert(buffer);
  for (size_t next = 0; next < names.size(); ++next) {
    for (OpOperand &use : names[next].getUses()) {
      Operation *user = use.getOwner();
      if (!isa<IndexOp, ViewOp>(user) && !isa<scf::SCFDialect>(user->getDialect()))
        accessors.push_back(user);
      names.insert_range(namesGivenBy(use));
    }
  }
  return accessors;
}

LinearMap sourceMap(Operation *rearrange) {
  Value source = rearrange->getOperand(0);
  Axes result = axesOf(rearrange->getResult(0));
  if (auto permute = dyn_cast<tile::PermuteOp>(rearrange))
    return axesOf(source).unpermute(permute.getOrder());
  if (isa<tile::BroadcastOp>(rearrange))
    return result.dropping(result.broadcastMask(tileTypeOf(source).getShape()));
  return LinearMap::identity(result.bits());
}

} // namespace despina::gpu
