// ScheduleWaits: wait for each `wgmma` as late as possible, and give each stage back as early.
//
// Products retire in order. Walking a block with the queue of those in flight, we wait just before
// an op needs a result, or overwrites an operand. A product whose result only goes round the loop
// stays in flight across the back edge, so the tensor cores never drain:
//
//   for i in 0..n:                        for i in 0..n:
//     acc = wgmma(a[i], b[i], acc)   ==>    acc = wgmma(a[i], b[i], acc)
//     release(i)                            wait(pending = 1); release(i - 1)
//                                         wait(pending = 0); release(n - 1)
//
// ptxas serialises every product (C7513, C7514) if a loop that reads results crosses its back edge
// on partial waits alone. Such a loop therefore drains once, before its trailing products.
//
// Requires: layouts assigned; each `gpu.mbarrier_arrive` at the end of its block.
#include "gpu/Passes.h"
#include "gpu/analysis/Registers.h"
#include "gpu/rewrite/Rewriting.h"

#include <deque>

using namespace mlir;

namespace despina::gpu {
namespace {

/// A stage to give back.
struct Release {
  Value mbarriers, index, enabled;
};

struct Product {
  WgmmaOp op;
  /// Null once a later product has taken it as its accumulator.
  Value result;
  SmallVector<Release> releases;
};

SmallVector<Value, 2> ringsReadBy(WgmmaOp product) {
  SmallVector<Value, 2> rings;
  for (Value operand : product->getOperands())
    if (AllocOp ring = allocationOf(operand))
      rings.push_back(ring);
  return rings;
}

bool readsAny(WgmmaOp product, ValueRange tiles) {
  return llvm::any_of(tiles, [&](Value tile) {
    return llvm::is_contained(ringsReadBy(product), allocationOf(tile).getResult());
  });
}

/// A result may go straight on to be another product's accumulator.
bool isChained(OpOperand &use) {
  return use.get().hasOneUse() && isa<WgmmaOp>(use.getOwner()) && use.getOperandNumber() == 2;
}

/// The assembler serialises every product in a kernel that calls or traps with one in flight, and
/// we do not follow products into other control flow.
bool drainsAll(Operation *op) {
  return isa<RegionBranchOpInterface, tile::AssertOp, tile::PrintOp>(op);
}

/// Whether the previous iteration's stage is overwritten from here: by a copy, or by TMA once the
/// warps have met.
bool startsRefill(Operation *op) {
  return isa<AsyncCopyOp>(op) ||
         (isa<tile::BarrierOp>(op) && isa_and_nonnull<OneThreadOp>(op->getNextNode()));
}

/// Moves a release up to just after the last op that reads its tiles.
void hoistRelease(MbarrierArriveOp release) {
  Operation *last = release.getTiles().front().getDefiningOp();
  for (Value tile : release.getTiles()) {
    for (Operation *reader : accessorsOf(tile)) {
      reader = release->getBlock()->findAncestorOpInBlock(*reader);
      if (reader != release && last->isBeforeInBlock(reader))
        last = reader;
    }
  }
  release->moveAfter(last);
}

/// Whether the next iteration can start a product before it disturbs this one's operands.
bool operandsOutliveIteration(WgmmaOp product, scf::ForOp loop) {
  auto outside = [&](Value value) { return loop.isDefinedOutsideOfLoop(value); };
  if (!llvm::all_of(ringsReadBy(product), outside))
    return false;
  Value left = product.getA();
  if (!isTile(left) || outside(left))
    return true;
  // The wait for the first product's result retires the previous iteration's too.
  WgmmaOp first = *loop.getOps<WgmmaOp>().begin();
  return left.getDefiningOp() && llvm::any_of(first->getUses(), [&](OpOperand &use) {
           Operation *reader = loop.getBody()->findAncestorOpInBlock(*use.getOwner());
           return !isChained(use) && !left.getDefiningOp()->isBeforeInBlock(reader);
         });
}

/// The products at the body's end that nothing in their own iteration waits for.
SmallVector<WgmmaOp> findTrailing(scf::ForOp loop) {
  SmallVector<WgmmaOp> trailing;
  for (Operation &op : llvm::reverse(loop.getBody()->without_terminator())) {
    auto product = dyn_cast<WgmmaOp>(op);
    if (drainsAll(&op) || (product && !product->hasOneUse()))
      break;
    if (!product)
      continue;
    OpOperand &use = *product->use_begin();
    bool unread = use.getOwner() == loop.getBody()->getTerminator() ||
                  (isChained(use) && llvm::is_contained(trailing, use.getOwner()));
    if (!unread || !operandsOutliveIteration(product, loop))
      break;
    trailing.insert(trailing.begin(), product);
    // ptxas also objects to a left operand that is written while a trailing product runs.
    if (isTile(product.getA()) && !loop.isDefinedOutsideOfLoop(product.getA()))
      break;
  }
  return trailing;
}

class Schedule {
public:
  explicit Schedule(bool overlap) : overlap(overlap) {}

  /// Leaves the newest `keep` products in flight at the block's end.
  void run(Block &block, size_t keep = 0) {
    for (Operation &op : llvm::make_early_inc_range(block.without_terminator()))
      visit(&op);
    retireBefore(block.getTerminator(), queue.size() - keep);
  }

private:
  void visit(Operation *op) {
    bool refills = startsRefill(op) && inherited > 0;
    retireBefore(op,
                 drainsAll(op) || op == drainPoint || refills ? queue.size() : countNeededBy(op));
    if (auto product = dyn_cast<WgmmaOp>(op))
      return start(product);
    if (auto release = dyn_cast<MbarrierArriveOp>(op))
      return postpone(release);
    if (auto loop = dyn_cast<scf::ForOp>(op); loop && overlap)
      return visitLoop(loop);
    if (isa<RegionBranchOpInterface>(op))
      for (Region &region : op->getRegions())
        for (Block &block : region)
          Schedule(overlap).run(block);
  }

  size_t countNeededBy(Operation *op) const {
    // A buffer lives until its product retires, so an unrolled chain would otherwise hold them all.
    auto isPrivate = [&](Value ring) {
      return !allocationOf(ring).getScheduled() && ring.getParentBlock() == op->getBlock();
    };
    for (size_t count = queue.size(); count > 0; --count) {
      if (isa<AllocOp>(op) && llvm::any_of(ringsReadBy(queue[count - 1].op), isPrivate))
        return count;
      auto reads = [&](OpOperand &use) {
        return op->isAncestor(use.getOwner()) && !isChained(use);
      };
      if (Value result = queue[count - 1].result; result && llvm::any_of(result.getUses(), reads))
        return count;
    }
    return 0;
  }

  void start(WgmmaOp op) {
    for (Product &earlier : queue)
      if (earlier.result == op.getAcc())
        earlier.result = nullptr;
    queue.push_back({op, op.getResult(), {}});
    // With this product queued, waiting for the previous iteration's costs nothing.
    if (!drainPoint)
      retireBefore(op->getNextNode(), overlap ? inherited : queue.size());
  }

  void postpone(MbarrierArriveOp release) {
    for (Product &product : llvm::reverse(queue)) {
      if (readsAny(product.op, release.getTiles())) {
        product.releases.push_back(
            {release.getMbarriers(), release.getIndex(), release.getEnabled()});
        return release.erase();
      }
    }
  }

  void retireBefore(Operation *op, size_t count) {
    if (!count)
      return;
    OpBuilder builder(op);
    Location loc = queue[count - 1].op.getLoc();
    inherited -= std::min(inherited, count);
    SmallVector<Value> results, rings;
    SmallVector<Release> releases;
    for (; count > 0; --count, queue.pop_front()) {
      if (queue.front().result)
        results.push_back(queue.front().result);
      rings.append(ringsReadBy(queue.front().op));
      releases.append(queue.front().releases);
    }
    auto wait = WgmmaWaitOp::create(builder, loc, ValueRange(results).getTypes(), results, rings,
                                    queue.size());
    for (auto [before, after] : llvm::zip(results, wait.getResults()))
      before.replaceAllUsesExcept(after, wait);
    for (const Release &release : releases)
      MbarrierArriveOp::create(builder, loc, release.mbarriers, release.index, release.enabled,
                               ValueRange());
  }

  /// Schedules the body with its trailing products in flight at both ends, and takes those of the
  /// last iteration into this block's queue.
  void visitLoop(scf::ForOp loop) {
    SmallVector<WgmmaOp> trailing = findTrailing(loop);
    SmallVector<SmallVector<std::pair<Value, unsigned>>> delayed(trailing.size());
    for (MbarrierArriveOp release : llvm::to_vector(loop.getOps<MbarrierArriveOp>())) {
      for (size_t index = trailing.size(); index-- > 0;) {
        if (readsAny(trailing[index], release.getTiles())) {
          delayed[index].emplace_back(release.getMbarriers(), loop.getNumResults());
          loop = passToNextIteration(release, loop);
          break;
        }
      }
    }

    auto inFlight = [&](ValueRange carried) {
      std::deque<Product> products;
      for (auto [op, releases] : llvm::zip(trailing, delayed)) {
        OpOperand &use = *op->use_begin();
        Value result =
            isa<scf::YieldOp>(use.getOwner()) ? carried[use.getOperandNumber()] : nullptr;
        products.push_back({op, result, {}});
        for (auto [mbarriers, position] : releases)
          products.back().releases.push_back({mbarriers, carried[position], carried[position + 1]});
      }
      return products;
    };
    queue = inFlight(loop.getResults());
    Schedule body(overlap);
    body.queue = inFlight(loop.getRegionIterArgs());
    body.inherited = trailing.size();
    if (!trailing.empty() && trailing.front() != *loop.getOps<WgmmaOp>().begin())
      body.drainPoint = trailing.front();
    body.run(*loop.getBody(), trailing.size());

    // The barrier at the body's top came too early to show that those products are done everywhere.
    if (auto copies = loop.getOps<AsyncCopyOp>(); !trailing.empty() && !copies.empty()) {
      OpBuilder builder(*copies.begin());
      tile::BarrierOp::create(builder, loop.getLoc());
    }
  }

  /// Replaces a release by two more carried values: its stage, and whether there is one yet.
  static scf::ForOp passToNextIteration(MbarrierArriveOp release, scf::ForOp loop) {
    OpBuilder builder(loop);
    loop = carryAlso(loop, {constantIndex(builder, loop.getLoc(), 0),
                            constantFlag(builder, loop.getLoc(), false)});
    yieldFor(loop.getRegionIterArgs().take_back(2).front(), release.getIndex());
    yieldFor(loop.getRegionIterArgs().back(), release.getEnabled());
    release.erase();
    return loop;
  }

  bool overlap;
  /// Oldest first.
  std::deque<Product> queue;
  /// How many of those the previous iteration started.
  size_t inherited = 0;
  Operation *drainPoint = nullptr;
};

} // namespace

void scheduleWaits(func::FuncOp kernel, Context &context) {
  SmallVector<MbarrierArriveOp> releases;
  kernel.walk([&](MbarrierArriveOp release) { releases.push_back(release); });
  llvm::for_each(releases, hoistRelease);
  // Short of registers, ptxas would serialise every instruction (C7512), not just every product.
  unsigned limit = context.options.maxRegisters;
  bool cramped = limit && estimateRegisters(kernel, context) > limit;
  if (cramped && context.target.hasWgmma())
    context.decline(kernel, fastpath::AsyncWgmma, "no wgmma stays in flight", reason::LowMaxnreg);
  Schedule(context.allows(fastpath::AsyncWgmma) && !cramped).run(kernel.front());
}

} // namespace despina::gpu
