#include "gpu/analysis/Registers.h"

#include "gpu/analysis/Dots.h"
#include "gpu/analysis/LayoutChoice.h"
#include "gpu/analysis/Staging.h"
#include "gpu/ir/Rearranging.h"
#include "gpu/layout/Padding.h"

using namespace mlir;

namespace despina::gpu {
namespace {

bool isDot(Operation *op) { return op && (isGpuDot(op) || isa<tile::DotOp>(op)); }

unsigned accumulatorRegisters(Value result, unsigned numWarps) {
  Axes axes = axesOf(result);
  return registersInUse(accumulatorByRows(axes, numWarps), axes);
}

/// Live ranges over the ops in post-order, in which a loop comes after its body.
class Liveness {
public:
  Liveness(func::FuncOp kernel, const Context &context, unsigned numWarps)
      : context(context), numWarps(numWarps) {
    kernel.walk([&](Operation *op) {
      positions[op] = ops.size();
      ops.push_back(op);
    });
    changes.resize(ops.size() + 1);
    kernel.walk<WalkOrder::PreOrder>([&](Block *block) {
      if (!isa<tile::ReduceOp, tile::ScanOp>(block->getParentOp()))
        for (Value argument : block->getArguments())
          hold(argument, firstPosition(&block->front()));
    });
    for (auto [position, op] : llvm::enumerate(ops))
      for (Value result : op->getResults())
        if (!takesNoRegisters(result))
          hold(result, position + 1);
  }

  unsigned peak() const {
    int live = 0, most = 0;
    for (auto [op, change] : llvm::zip(ops, changes)) {
      live += change;
      if (isDot(op))
        most = std::max(most, live + int(workingRegisters(op)));
      else if (isa<TensorLoadOp>(op))
        most = std::max(most, live + int(shareOf(op->getResults())));
      else if (isa<tile::ReduceOp, tile::ScanOp>(op))
        most = std::max(most, live);
      else if (isa<scf::YieldOp>(op))
        most = std::max(most, live + int(shareOf(op->getOperands())));
    }
    return most;
  }

private:
  unsigned shareOf(ValueRange values) const {
    unsigned registers = 0;
    for (Value tile : llvm::make_filter_range(values, isTile))
      registers +=
          llvm::divideCeil(tileTypeOf(tile).getNumElements() * tile::elementBytes(tile.getType()),
                           4 * WarpSize * numWarps);
    return registers;
  }

  bool isWgmma(Operation *op) const {
    auto dot = dyn_cast<tile::DotOp>(op);
    return dot ? isAsynchronous(chooseInstruction(dot, context).instruction) : isa<WgmmaOp>(op);
  }

  /// The result, and the operand that a `wgmma` takes from registers all at once.
  unsigned workingRegisters(Operation *dot) const {
    Value left = dot->getOperand(0);
    return accumulatorRegisters(dot->getResult(0), numWarps) +
           (isWgmma(dot) && isTile(left) && isComputed(left) ? shareOf(left) : 0);
  }

  bool isOnlyReadByWgmma(Value value) const {
    return llvm::all_of(value.getUses(), [&](OpOperand &use) {
      Operation *user = use.getOwner();
      return isRearrangement(user) ? isOnlyReadByWgmma(user->getResult(0))
                                   : isWgmma(user) && use.getOperandNumber() < 2;
    });
  }

  bool isStaged(Operation *op) {
    if (!isWorthStaging(op))
      return false;
    auto loop = op->getParentOfType<scf::ForOp>();
    auto [fits, isNew] = stagesFit.try_emplace(loop);
    if (isNew)
      fits->second = 2 * stageBytes(loop) <= context.target.sharedBytes();
    return fits->second;
  }

  /// It is recomputed, lies in shared memory, or is another tile's registers.
  bool takesNoRegisters(Value value) {
    Operation *op = value.getDefiningOp();
    auto isFixed = [&](Value from) { return isTile(from) && !recomputed.contains(from); };
    if (isRepeatable(op) && llvm::none_of(op->getOperands(), isFixed))
      return recomputed.insert(value), true;
    return !isTile(value) || isRearrangement(op) || isa<SharedLoadOp, MappedReadOp>(op) ||
           isStaged(op) || (!isComputed(value) && isOnlyReadByWgmma(value));
  }

  size_t firstPosition(Operation *op) const {
    for (Region &region : op->getRegions())
      if (!region.empty() && !region.front().empty())
        return firstPosition(&region.front().front());
    return positions.at(op);
  }

  /// A use within a loop lasts to that loop's end.
  size_t lastUse(Value value, Block *home) const {
    size_t last = 0;
    for (Operation *user : value.getUsers()) {
      Operation *outer = home->findAncestorOpInBlock(*user);
      bool initializes = outer == user && isa<LoopLikeOpInterface>(user);
      last = std::max(last, initializes ? firstPosition(user) : positions.at(outer));
      if (isRearrangement(user))
        last = std::max(last, lastUse(user->getResult(0), home));
    }
    return last;
  }

  /// Counts `value` at each op from `first` up to, but not at, its last use.
  void hold(Value value, size_t first) {
    if (size_t last = isTile(value) ? lastUse(value, value.getParentBlock()) : 0; first < last) {
      changes[first] += int(shareOf(value));
      changes[last] -= int(shareOf(value));
    }
  }

  const Context &context;
  unsigned numWarps;
  std::vector<Operation *> ops;
  DenseMap<Operation *, size_t> positions;
  /// At each position, the registers that become live less those that die.
  std::vector<int> changes;
  DenseSet<Value> recomputed;
  DenseMap<Operation *, bool> stagesFit;
};

/// The accumulators of the busiest block, which may all be in flight together.
unsigned concurrentAccumulators(func::FuncOp kernel, unsigned numWarps) {
  DenseMap<Block *, unsigned> accumulators;
  unsigned most = 0;
  kernel.walk([&](Operation *op) {
    if (!isDot(op) || isDot(op->getOperand(2).getDefiningOp()))
      return;
    accumulators[op->getBlock()] += accumulatorRegisters(op->getResult(0), numWarps);
    most = std::max(most, accumulators[op->getBlock()]);
  });
  return most;
}

} // namespace

unsigned liveRegisters(func::FuncOp kernel, const Context &context, unsigned numWarps) {
  return Liveness(kernel, context, numWarps).peak();
}

unsigned estimateRegisters(func::FuncOp kernel, const Context &context) {
  unsigned numWarps = context.options.numWarps;
  unsigned tiles =
      std::max(liveRegisters(kernel, context, numWarps), concurrentAccumulators(kernel, numWarps));
  // The quarter is an estimate of the next operands, which arrive while the tiles are live.
  return tiles + tiles / 4 + ScalarRegisters;
}

unsigned fewestRegisters(func::FuncOp kernel, const Context &context) {
  // An estimate: eight 64-bit pointers.
  constexpr unsigned PointerRegisters = 16;
  unsigned warps = context.options.numWarps;
  return std::max(liveRegisters(kernel, context, warps),
                  concurrentAccumulators(kernel, warps) * 5 / 4) +
         ScalarRegisters + PointerRegisters;
}

unsigned programsByRegisters(func::FuncOp kernel, const Context &context) {
  unsigned warps = context.options.numWarps;
  return std::max(RegistersPerProcessor / (warps * WarpSize * fewestRegisters(kernel, context)),
                  1U);
}

unsigned registersForCopies(unsigned vectors) {
  // A pointer for each vector, and for some a mask and the index behind it.
  // Past the limit ptxas recomputes those, which costs less than taking the consumers' registers.
  // Where that begins to pay is an estimate.
  constexpr unsigned Most = 104;
  return std::min<unsigned>(llvm::alignTo(ScalarRegisters + 4 * vectors, 8), Most);
}

} // namespace despina::gpu
