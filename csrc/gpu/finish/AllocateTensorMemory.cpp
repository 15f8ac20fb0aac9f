// AllocateTensorMemory: give each buffer its columns, and reserve them all for the whole kernel.
//
// Two buffers may overlap if their lifetimes do not. A warp beyond the fourth shares its lanes with
// another, which may still be reading the earlier buffer, so there the later one needs a barrier.
//
// Requires: products awaited.
// Ensures:  each `gpu.tensor_alloc` is in a `gpu.tensor_reserve`.
#include "gpu/Passes.h"
#include "gpu/analysis/SharedAreas.h"
#include "gpu/ir/Partition.h"
#include "gpu/ir/TensorBuffers.h"
#include "gpu/layout/Fragments.h"

using namespace mlir;

namespace despina::gpu {

/// The ops that take `buffer`, or a stage or view of it.
static void collectUsers(Value buffer, SmallVectorImpl<Operation *> &users) {
  for (Operation *user : buffer.getUsers()) {
    users.push_back(user);
    if (isa<TensorIndexOp, TensorViewOp>(user))
      collectUsers(user->getResult(0), users);
  }
}

/// They are placed as areas of shared memory are, with columns for bytes.
static SmallVector<SharedArea> findBuffers(func::FuncOp kernel) {
  // In post-order a loop comes after its body, so a use inside one can be stretched to its end.
  DenseMap<Operation *, unsigned> positions;
  kernel.getBody().walk([&](Operation *op) { positions.try_emplace(op, positions.size()); });
  SmallVector<SharedArea> buffers;
  kernel.walk([&](TensorAllocOp alloc) {
    uint32_t columns = alloc.getType().getColumns();
    unsigned position = positions[alloc];
    SharedArea buffer{alloc,
                      {std::max(alloc.getType().getStages(), 1U) * columns,
                       std::min(llvm::bit_floor(columns), FewestTensorColumns)},
                      position,
                      position,
                      position,
                      partitionAt(alloc->getParentRegion(), 0).region};
    SmallVector<Operation *> users;
    collectUsers(alloc, users);
    for (Operation *user : users) {
      // The program's order says nothing of another partition, or of a buffer under another name.
      bool escapes = partitionAt(user->getParentRegion(), 0).region != buffer.partition ||
                     isa<scf::SCFDialect, arith::ArithDialect>(user->getDialect());
      buffer.firstUse = escapes ? 0 : buffer.firstUse;
      buffer.lastUse = std::max(
          buffer.lastUse,
          escapes ? positions.size() : positions[alloc->getBlock()->findAncestorOpInBlock(*user)]);
    }
    buffers.push_back(buffer);
  });
  return buffers;
}

/// Only the author of a kernel that was written by hand knows when a product is over, so there
/// buffers share columns only if they must.
static uint32_t placeApart(MutableArrayRef<SharedArea> buffers) {
  SmallVector<SharedArea> lasting(buffers.begin(), buffers.end());
  for (SharedArea &buffer : lasting)
    std::tie(buffer.firstUse, buffer.lastUse) = std::pair(0, 0);
  uint32_t columns = placeSharedAreas(lasting);
  if (columns > TensorColumns)
    return placeSharedAreas(buffers);
  llvm::copy(lasting, buffers.begin());
  return columns;
}

static bool reusesColumns(const SharedArea &buffer, ArrayRef<SharedArea> all) {
  return llvm::any_of(all, [&](const SharedArea &other) {
    return other.owner != buffer.owner && buffer.offset < other.offset + other.use.bytes &&
           other.offset < buffer.offset + buffer.use.bytes;
  });
}

void allocateTensorMemory(func::FuncOp kernel, Context &context) {
  if (!context.target.hasTensorMemory() || tensorColumnsOf(kernel))
    return;
  SmallVector<SharedArea> buffers = findBuffers(kernel);
  if (buffers.empty())
    return;
  const bool isByHand = attribute::ByHand.of(kernel);
  uint32_t columns = isByHand ? placeApart(buffers) : placeSharedAreas(buffers);
  if (columns > TensorColumns)
    throw OutOfResources(columns, TensorColumns, "tensor memory");

  Location loc = kernel.getLoc();
  OpBuilder builder = OpBuilder::atBlockBegin(&kernel.front());
  Value reservation = TensorReserveOp::create(
      builder, loc, builder.getI32Type(), std::max(llvm::bit_ceil(columns), FewestTensorColumns));
  builder.setInsertionPoint(kernel.front().getTerminator());
  TensorReleaseOp::create(builder, loc, reservation);

  for (const SharedArea &buffer : buffers) {
    auto alloc = cast<TensorAllocOp>(buffer.owner);
    alloc.getReservationMutable().assign(reservation);
    alloc.setColumn(buffer.offset);
    // A product has its own barrier.
    SmallVector<Operation *> users;
    collectUsers(alloc, users);
    if (!isByHand && warpsAt(alloc, context.options.numWarps) > WarpsPerGroup &&
        reusesColumns(buffer, buffers) && llvm::any_of(users, llvm::IsaPred<TensorStoreOp>)) {
      builder.setInsertionPoint(alloc);
      tile::BarrierOp::create(builder, alloc.getLoc());
    }
  }
}

} // namespace despina::gpu
