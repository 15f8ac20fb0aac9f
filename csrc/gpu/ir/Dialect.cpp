#include "gpu/ir/Attributes.h"
#include "gpu/ir/Registration.h"
#include "gpu/layout/Padding.h"
#include "gpu/layout/Transfer.h"
#include "tile/Module.h"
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

void registerDialect() {
  tile::Module::offerDialect([](DialectRegistry &registry) { registry.insert<GpuDialect>(); });
}

uint32_t BufferType::getBytes() const {
  constexpr uint32_t MbarrierBytes = 8;
  if (holdsMbarriers())
    return MbarrierBytes;
  return (getPlacement().padded(getOffsets().outputMask()) + 1) * tile::elementBytes(getTile());
}

unsigned BufferType::getWidestVector() const {
  return widestVectorOf(getPlacement(), tile::elementBytes(getTile()));
}

SmallVector<int32_t, 4> MappedReadOp::orderOf(ArrayRef<int32_t> axes) {
  auto order = llvm::to_vector<4>(llvm::seq(int32_t(axes.size())));
  llvm::sort(order, [&](int32_t first, int32_t second) { return axes[first] < axes[second]; });
  return order;
}

/// The box of a TMA op's map.
static std::vector<uint32_t> boxOf(auto op) {
  if (std::optional<ArrayRef<int32_t>> box = op.getBox())
    return {box->begin(), box->end()};
  return tensorMapAt(op, op.getMap()).box;
}

static SmallVector<uint32_t> cornersOf(auto op) {
  std::vector<uint32_t> box = boxOf(op);
  Axes axes = axesOf(op.getTile());
  LinearMap boxes;
  for (auto [axis, mapAxis] : llvm::enumerate(op.getAxes()))
    for (uint32_t start = box[mapAxis]; start < axes.length(axis); start *= 2)
      boxes.append(axes.at(axis, start));
  SmallVector<uint32_t> corners(llvm::map_range(llvm::seq(boxes.size()), boxes));
  llvm::erase_if(corners, [&](uint32_t corner) { return isPadding(axes, corner); });
  return corners;
}

static uint32_t bytesOf(auto op) {
  return cornersOf(op).size() * llvm::product_of(boxOf(op)) *
         tile::elementBytes(tileTypeOf(op.getTile()));
}

SmallVector<uint32_t> TmaLoadOp::getCorners() { return cornersOf(*this); }
SmallVector<uint32_t> TmaStoreOp::getCorners() { return cornersOf(*this); }
uint32_t TmaLoadOp::getBytes() { return bytesOf(*this); }
uint32_t TmaStoreOp::getBytes() { return bytesOf(*this); }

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
  if (isa_and_nonnull<IndexOp, ViewOp, SubviewOp>(op))
    return {op->getOperand(0)};
  if (isa_and_nonnull<arith::SelectOp>(op))
    return SmallVector<Value>(op->getOperands().drop_front());
  if (auto wait = dyn_cast_if_present<MbarrierWaitOp>(op))
    return {wait.getTiles()[cast<OpResult>(buffer).getResultNumber()]};
  return tile::incomingValues(buffer);
}

SmallVector<AllocOp, 1> allocationsOf(Value buffer) {
  SmallVector<AllocOp, 1> found;
  llvm::SmallSetVector<Value, 8> reached;
  reached.insert(buffer);
  for (size_t next = 0; next < reached.size(); ++next) {
    if (auto ring = reached[next].getDefiningOp<AllocOp>())
      found.push_back(ring);
    reached.insert_range(sourcesOf(reached[next]));
  }
  return found;
}

AllocOp allocationOf(Value buffer) {
  auto type = dyn_cast<BufferType>(buffer.getType());
  if (!type || type.holdsMbarriers())
    return nullptr;
  SmallVector<AllocOp, 1> found = allocationsOf(buffer);
  return found.size() == 1 ? found.front() : nullptr;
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
      if (!isa<IndexOp, ViewOp, SubviewOp, arith::SelectOp>(user) &&
          !isa<scf::SCFDialect>(user->getDialect()))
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
