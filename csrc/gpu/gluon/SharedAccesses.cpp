#include "gpu/gluon/SharedAccesses.h"

#include "gpu/ir/Partition.h"
#include "gpu/ir/TensorBuffers.h"
#include "gpu/layout/Transfer.h"
#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::gpu {

static SharedAccess wholeArea(AllocOp ring, bool writes) {
  AreaAttr area = attribute::Area.of(ring);
  require(area != nullptr, "shared memory is allocated before its accesses are ordered");
  return {area.getOffset(), area.getOffset() + area.getBytes(), writes};
}

SharedAccessList bytesOf(Value buffer, bool writes) {
  auto type = cast<BufferType>(buffer.getType());
  const uint32_t bytes = std::max(type.getStages(), 1U) * type.getBytes();
  uint32_t offset = 0;
  Value whole = buffer;
  while (auto view = whole.getDefiningOp<SubviewOp>()) {
    std::optional<int64_t> known = tile::constantInteger(view.getOffset());
    if (!known)
      break;
    offset += *known;
    whole = view.getSource();
  }
  if (auto ring = whole.getDefiningOp<AllocOp>()) {
    const uint32_t begin = wholeArea(ring, writes).begin + offset;
    return {{begin, begin + bytes, writes}};
  }
  return llvm::map_to_vector(allocationsOf(buffer),
                             [&](AllocOp ring) { return wholeArea(ring, writes); });
}

/// All that one thread issues is in order.
static SharedAccessList byIssuer(Operation *op, Value buffer, bool writes) {
  SharedAccessList accesses = bytesOf(buffer, writes);
  for (SharedAccess &access : accesses)
    access.keeper = op->getParentOfType<func::FuncOp>();
  return accesses;
}

/// If each address of a ring's stage belongs to one thread, accesses in that layout need no
/// barrier.
static SharedAccessList byThreads(Value tile, Value buffer, bool writes, bool mayUseMatrices) {
  SharedAccessList accesses = bytesOf(buffer, writes);
  auto type = cast<BufferType>(buffer.getType());
  auto stage = buffer.getDefiningOp<SubviewOp>();
  auto ring = stage ? stage.getSource().getDefiningOp<AllocOp>() : nullptr;
  const Layout &layout = layoutOf(tile);
  if (ring && ring.getType().withStages(0) == type && !layout.hasCopies() &&
      planTransfer(layout, type.getOffsets(), tile::elementBytes(type.getTile()), mayUseMatrices,
                   {}, type.getWidestVector())
              .kind == Transfer::Kind::Vector) {
    accesses.front().keeper = ring;
    accesses.front().manner = tileTypeOf(tile).getEncoding();
  }
  return accesses;
}

static SharedAccessList accessesOf(WgmmaOp product) {
  SharedAccessList accesses = bytesOf(product.getB(), false);
  if (!isTile(product.getA()))
    accesses.append(bytesOf(product.getA(), false));
  return accesses;
}

static SharedAccessList accessesOf(AsyncCopyOp copy) {
  return byThreads(copy.getPointers(), copy.getDestination(), true, false);
}

static SharedAccessList accessesOf(TmaStoreOp store) {
  return byIssuer(store, store.getTile(), false);
}

/// The columns of tensor memory count as bytes beyond those of shared memory.
static SharedAccess columnsOf(Value buffer, bool writes, Operation *keeper, Attribute manner = {}) {
  constexpr uint32_t First = 1U << 24;
  TensorAllocOp alloc = tensorAllocationOf(buffer);
  if (!alloc)
    return {First, First + TensorColumns, writes, keeper, manner};
  const uint32_t begin = First + alloc.getColumn();
  return {begin, begin + std::max(alloc.getType().getStages(), 1U) * alloc.getType().getColumns(),
          writes, keeper, manner};
}

static SharedAccessList accessesOf(TensorMmaOp product) {
  SharedAccessList accesses;
  for (Value operand : product->getOperands()) {
    if (isa<BufferType>(operand.getType()))
      accesses.append(byIssuer(product, operand, false));
    else if (isa<TensorBufferType>(operand.getType()))
      accesses.push_back(columnsOf(operand, operand == product.getAcc(),
                                   product->getParentOfType<func::FuncOp>()));
  }
  return accesses;
}

/// Those of every op of that kind that the warps at `wait` may have started.
template <typename Op>
static SharedEffects retiring(Operation *wait) {
  SharedEffects effects;
  Region *own = partitionAt(wait->getParentRegion(), 0).region;
  wait->getParentOfType<func::FuncOp>().walk([&](Op op) {
    if (partitionAt(op->getParentRegion(), 0).region == own)
      effects.recorded.append(accessesOf(op));
  });
  return effects;
}

SharedEffects sharedEffectsOf(Operation *operation, const Target &target) {
  auto plain = [](const SharedAccessList &accesses) { return SharedEffects{accesses, accesses}; };
  return TypeSwitch<Operation *, SharedEffects>(operation)
      .Case([&](SharedLoadOp op) { return plain(byThreads(op, op.getSource(), false, true)); })
      .Case([&](SharedStoreOp op) {
        return plain(
            byThreads(op.getValue(), op.getDestination(), true, target.hasSm90Instructions()));
      })
      .Case<SharedGatherOp, ClusterLoadOp>(
          [&](auto op) { return plain(bytesOf(op.getSource(), false)); })
      .Case([&](SharedScatterOp op) { return plain(bytesOf(op.getDestination(), true)); })
      .Case<TensorLoadOp, TensorStoreOp>([&](Operation *op) {
        const auto [tile, buffer] = TensorTransfer::of(op).value_or(TensorTransfer());
        return plain({columnsOf(buffer, isa<TensorStoreOp>(op), buffer.getDefiningOp(),
                                tileTypeOf(tile).getEncoding())});
      })
      .Case<WgmmaOp, TensorMmaOp, AsyncCopyOp, TmaStoreOp>(
          [](auto op) { return SharedEffects{accessesOf(op)}; })
      .Case([](WgmmaWaitOp op) { return retiring<WgmmaOp>(op); })
      .Case([](AsyncWaitOp op) { return retiring<AsyncCopyOp>(op); })
      .Case([](TmaStoreWaitOp op) { return retiring<TmaStoreOp>(op); })
      .Case([](TmaLoadOp op) {
        SharedEffects effects{byIssuer(op, op.getTile(), true)};
        effects.checked.append(byIssuer(op, op.getMbarriers(), true));
        return effects;
      })
      .Case<MbarrierInitOp, MbarrierInvalidateOp>(
          [&](auto op) { return plain(byIssuer(op, op.getMbarriers(), true)); })
      // A slow warp must see one phase end before the next can.
      .Case<MbarrierWaitOp, AsyncArriveOp>(
          [&](auto op) { return plain(bytesOf(op.getMbarriers(), false)); })
      .Case<MbarrierSignalOp, TensorCommitOp>([](auto op) {
        return SharedEffects{byIssuer(op, op.getMbarriers(), true), {}, /*handsOver=*/true};
      })
      .Default(SharedEffects());
}

} // namespace despina::gpu
