// AwaitProducts: have one thread issue each `tcgen05.mma`, and wait for it as late as possible.
//
//   tensor_mma(a, b, t)          barrier
//   ...                   ==>    one_thread: tensor_mma(a, b, t); commit(done)
//   x = tensor_load(t)           ...
//                                tensor_wait(done); x = tensor_load(t)
//
// A commit covers all the earlier products. We walk each block with the queue of those in flight,
// and add a commit and a wait only where an op needs a result or overwrites an operand. Both are in
// one block and have an mbarrier to themselves, so its phase is the number of times that the block
// has run. The barrier shows the issuer every thread's stores, and keeps it from getting two phases
// ahead of any.
//
// A product stays in flight round a loop unless it has buffers of that iteration's own. The wait
// for it then commits ahead of the next one, so the tensor cores never drain. A producer's stage
// needs no wait at all, since a commit gives it back.
//
// Requires: layouts assigned; each `gpu.mbarrier_arrive` after the last use of its tiles.
#include "gpu/Passes.h"
#include "gpu/ir/TensorBuffers.h"
#include "gpu/lower/Channels.h"
#include "gpu/rewrite/Counting.h"
#include "gpu/rewrite/Rewriting.h"

using namespace mlir;

namespace despina::gpu {
namespace {

/// The allocation, in shared memory or in tensor memory, that `value` belongs to; or null.
Value memoryOf(Value value) {
  if (TensorAllocOp columns = tensorAllocationOf(value))
    return columns;
  AllocOp ring = allocationOf(value);
  return ring ? ring.getResult() : Value();
}

struct Product {
  /// Null for a commit that gives a stage back. That too must be over before the block exits.
  TensorMmaOp op;
  /// It has been issued once this op of the current block is over. Null if it was before the
  /// block began, as in an earlier iteration.
  Operation *issuer;

  SmallVector<Value> memories() const {
    SmallVector<Value> all;
    for (Value operand : op ? ValueRange(op->getOperands()) : ValueRange())
      if (Value memory = memoryOf(operand))
        all.push_back(memory);
    return all;
  }

  bool uses(Value buffer) const { return llvm::is_contained(memories(), memoryOf(buffer)); }

  bool hasBuffersOf(Block *block) const {
    return llvm::any_of(memories(), [&](Value memory) { return memory.getParentBlock() == block; });
  }

  /// Whether it must be over before `later`, leaving aside what is nested in that.
  bool holdsUp(Operation *later) const {
    if (std::optional<TensorTransfer> transfer = TensorTransfer::of(later))
      return uses(transfer->buffer);
    // Only products of one kind keep their order on an accumulator.
    if (auto next = dyn_cast<TensorMmaOp>(later))
      return uses(next.getAcc()) && kindOf(op) != kindOf(next);
    // A pipeline refills the previous iteration's stage.
    if (isa<AsyncCopyOp, TmaLoadOp>(later))
      return !issuer && llvm::any_of(later->getOperands(), [&](Value to) { return uses(to); });
    return false;
  }

  static SmallVector<Type> kindOf(TensorMmaOp op) {
    SmallVector<Type> types{tileTypeOf(op.getA()).getElementType()};
    llvm::append_range(types, op.getScales().getTypes());
    return types;
  }
};

using Queue = SmallVector<Product>;

/// The walk changes nothing until `builds`. Before that, it finds which channels need commits.
class Schedule {
public:
  explicit Schedule(func::FuncOp kernel) : kernel(kernel) {}

  void run() {
    visit(kernel.front(), {}, false);
    for (Value empty : committedChannels)
      for (Operation *user : empty.getUsers())
        if (auto init = dyn_cast<MbarrierInitOp>(user))
          init.setArrivals(init.getArrivals() + 1);
    visit(kernel.front(), {}, true);
    auto built = llvm::map_to_vector(llvm::make_second_range(waitsIn),
                                     [&](ArrayRef<Wait> waits) { return build(waits); });
    // This replaces loops, which a wait that was still to be built might have named.
    llvm::for_each(built, givePhase);
  }

private:
  /// The products before `wait` are over once it is, and are committed before `commit`.
  struct Wait {
    Operation *commit, *wait;
    SmallVector<Value> held;
    Location loc;
  };

  /// Returns what is still in flight at the block's end.
  Queue visit(Block &block, Queue queue, bool builds) {
    for (Operation &op : llvm::make_early_inc_range(block)) {
      retire(queue, countNeeded(queue, &op), &op, builds);
      if (auto product = dyn_cast<TensorMmaOp>(op))
        queue.push_back({product, product});
      else if (auto release = dyn_cast<MbarrierArriveOp>(op))
        visitRelease(release, queue, builds);
      else if (isa<scf::ForOp, scf::WhileOp, scf::IfOp>(op))
        for (const Product &product : visitRegions(&op, queue, builds))
          queue.push_back({product.op, &op});
    }
    return queue;
  }

  Queue visitRegions(Operation *op, Queue before, bool builds) {
    auto visitAll = [&](const Queue &inherited, bool building) {
      Queue left;
      for (Region &region : op->getRegions())
        for (Block &block : region)
          for (const Product &product : visit(block, inherited, building))
            if (product.issuer)
              left.push_back({product.op, nullptr});
      return left;
    };
    if (!isa<scf::IfOp>(op))
      return visitAll(visitAll({}, false), builds);
    // Only the arm that needs a product waits for it, so after the branch it may still be in
    // flight.
    for (Product &product : before)
      product.issuer = nullptr;
    return visitAll(before, builds);
  }

  void visitRelease(MbarrierArriveOp release, Queue &queue, bool builds) {
    auto reads = [&](const Product &product) {
      return llvm::any_of(release.getTiles(), [&](Value tile) { return product.uses(tile); });
    };
    if (!builds && llvm::any_of(queue, reads))
      committedChannels.insert(release.getMbarriers());
    if (!builds || !committedChannels.contains(release.getMbarriers()))
      return;
    OpBuilder builder(release);
    queue.push_back({nullptr, TensorCommitOp::create(builder, release.getLoc(),
                                                     release.getMbarriers(), release.getIndex())});
  }

  /// How many of the oldest products must be over before `op`.
  static size_t countNeeded(const Queue &queue, Operation *op) {
    auto isNeeded = [&](const Product &product) {
      if (isa<func::ReturnOp>(op))
        return true;
      if (op->hasTrait<OpTrait::IsTerminator>())
        return product.hasBuffersOf(op->getBlock());
      // A buffer lives until its product is over, so an unrolled chain would hold them all.
      if (isa<AllocOp, TensorAllocOp>(op))
        return product.hasBuffersOf(op->getBlock());
      auto waits = [&](Operation *inner) { return WalkResult(failure(product.holdsUp(inner))); };
      return !isa<scf::IfOp>(op) && op->walk(waits).wasInterrupted();
    };
    size_t count = queue.size();
    while (count && !isNeeded(queue[count - 1]))
      --count;
    // One commit serves all that earlier iterations or one inner loop left, and their releases.
    while (count && count < queue.size() &&
           (!queue[count].op || queue[count].issuer == queue[count - 1].issuer))
      ++count;
    return count;
  }

  void retire(Queue &queue, size_t count, Operation *before, bool builds) {
    if (count && builds) {
      Operation *issuer = queue[count - 1].issuer;
      Operation *commit = issuer                 ? issuer->getNextNode()
                          : count < queue.size() ? queue[count].issuer
                                                 : before;
      SetVector<Value> held;
      Location loc = before->getLoc();
      for (const Product &product : ArrayRef(queue).take_front(count)) {
        held.insert_range(product.memories());
        loc = product.op ? product.op->getLoc() : loc;
      }
      waitsIn[before->getBlock()].push_back({commit, before, held.takeVector(), loc});
    }
    queue.erase(queue.begin(), queue.begin() + count);
  }

  SmallVector<TensorWaitOp> build(ArrayRef<Wait> waits) {
    Location loc = waits.front().loc;
    OpBuilder builder = OpBuilder::atBlockBegin(&kernel.front());
    Value done =
        AllocOp::create(builder, loc, mbarriersType(kernel.getContext(), waits.size()), false);
    auto indices = llvm::map_to_vector(
        llvm::seq(waits.size()), [&](int64_t index) { return constantIndex(builder, loc, index); });
    builder.createBlock(&OneThreadOp::create(builder, loc, false).getRegion());
    MbarrierInitOp::create(builder, loc, done, 1);
    ProxyFenceOp::create(builder, loc);

    SmallVector<TensorWaitOp> built;
    for (auto [wait, index] : llvm::zip(waits, indices)) {
      builder.setInsertionPoint(wait.commit);
      TensorCommitOp::create(builder, wait.loc, done, index);
      builder.setInsertionPoint(wait.wait);
      built.push_back(TensorWaitOp::create(builder, wait.loc, done, index, indices[0], wait.held));
    }
    return built;
  }

  static void givePhase(MutableArrayRef<TensorWaitOp> waits) {
    Value runs = countRuns(*waits.front()->getBlock());
    OpBuilder builder(waits.front());
    Location loc = waits.front().getLoc();
    Value parity = builder.createOrFold<arith::AndIOp>(loc, runs, constantIndex(builder, loc, 1));
    for (TensorWaitOp wait : waits)
      wait.getParityMutable().assign(parity);
  }

  func::FuncOp kernel;
  /// The mbarriers that say a stage is empty, where a product may be reading it at its release.
  SetVector<Value> committedChannels;
  llvm::MapVector<Block *, SmallVector<Wait>> waitsIn;
};

bool needsIssuer(Operation *op) {
  return isa<TensorMmaOp, TensorCommitOp>(op) && !op->getParentOfType<OneThreadOp>();
}

/// Whether the warps have met in this block, and stored nothing since.
bool followsBarrier(Operation *op) {
  do
    op = op->getPrevNode();
  while (op && (isa<MbarrierWaitOp, MbarrierArriveOp, TensorWaitOp, TensorAllocOp>(op) ||
                (isa<OneThreadOp>(op) && cast<OneThreadOp>(op).getElected()) ||
                (!op->getNumRegions() && isMemoryEffectFree(op))));
  return isa_and_nonnull<tile::BarrierOp>(op);
}

/// `elect.sync` picks the same thread every time, which is what lets a commit cover a product.
void electIssuer(Operation *op) {
  auto issuer = dyn_cast_if_present<OneThreadOp>(op->getPrevNode());
  if (!issuer || !isa<TensorMmaOp, TensorCommitOp>(issuer.getBody()->back())) {
    OpBuilder builder(op);
    if (!followsBarrier(op))
      tile::BarrierOp::create(builder, op->getLoc());
    issuer = OneThreadOp::create(builder, op->getLoc(), true);
    issuer.getRegion().emplaceBlock();
  }
  op->moveBefore(issuer.getBody(), issuer.getBody()->end());
}

SmallVector<Operation *> unissued(func::FuncOp kernel) {
  SmallVector<Operation *> ops;
  kernel.walk([&](Operation *op) {
    if (needsIssuer(op))
      ops.push_back(op);
  });
  return ops;
}

} // namespace

void awaitProducts(func::FuncOp kernel, Context &) {
  if (unissued(kernel).empty())
    return;
  Schedule(kernel).run();
  llvm::for_each(unissued(kernel), electIssuer);
}

} // namespace despina::gpu
