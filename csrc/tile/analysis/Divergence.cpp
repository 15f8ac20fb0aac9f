#include "tile/analysis/Divergence.h"

#include "tile/analysis/Incoming.h"
#include "tile/analysis/Threads.h"

using namespace mlir;

namespace despina::tile {

static bool mentions(StringRef ptx, ArrayRef<StringLiteral> words) {
  return llvm::any_of(words, [&](StringRef word) { return ptx.contains(word); });
}

static bool holdsPtx(Operation *op, function_ref<bool(StringRef)> matches) {
  auto find = [&](InlineAsmOp ptx) { return WalkResult(failure(matches(ptx.getText()))); };
  return op->walk(find).wasInterrupted();
}

/// Whether it passes values between threads, which may make them agree again.
static bool exchanges(StringRef ptx) {
  return mentions(ptx, {"bar.", "barrier.", "shfl.", "vote.", "redux.", "match.", "ld.", "atom."});
}

bool identifiesThread(std::string_view ptx) {
  return mentions(ptx, {"%tid", "%laneid", "%warpid", "%lanemask_", "elect.sync"});
}

bool identifiesThreads(const Module &module) { return holdsPtx(module.kernel(), identifiesThread); }

bool speaksOfThreads(Operation *op) {
  return holdsPtx(op, [](StringRef ptx) {
    return identifiesThread(ptx) || mentions(ptx, {"%ntid", "ctaid", "clusterid", "bar.",
                                                   "barrier.", "_smem_size", "setmaxnreg"});
  });
}

Divergence::Divergence(func::FuncOp kernel) {
  // Agreement only falls, and a loop may carry that round more than once.
  for (bool changed = holdsPtx(kernel, [](StringRef) { return true; });
       std::exchange(changed, false);) {
    auto update = [&](ValueRange range, Operation *owner) {
      for (Value value : range) {
        if (Agreement found = infer(value, owner); found > of(value)) {
          values[value] = found;
          changed = true;
        }
      }
    };
    kernel.getBody().walk([&](Operation *op) {
      for (Region &region : op->getRegions())
        update(region.getArguments(), op);
      update(op->getResults(), op);
    });
  }
}

Agreement Divergence::infer(Value value, Operation *owner) const {
  if (isa<scf::SCFDialect>(owner->getDialect()))
    return std::max(ofControl(owner), ofAll(incomingValues(value)));
  Agreement operands = ofAll(owner->getOperands());
  if (auto ptx = dyn_cast<InlineAsmOp>(owner)) {
    bool isOwn = operands == Agreement::PerThread || identifiesThread(ptx.getText());
    return isOwn && !exchanges(ptx.getText()) ? Agreement::PerThread : Agreement::Unknown;
  }
  // These give one thread's result to others.
  if (isa<ReduceOp, AtomicOp, CompareExchangeOp>(owner))
    return std::min(operands, Agreement::Unknown);
  return operands;
}

Agreement Divergence::ofAll(ValueRange range) const {
  Agreement least = Agreement::Uniform;
  for (Value value : range)
    least = std::max(least, of(value));
  return least;
}

Agreement Divergence::ofControl(Operation *op) const {
  return TypeSwitch<Operation *, Agreement>(op)
      .Case([&](scf::IfOp branch) { return of(branch.getCondition()); })
      .Case([&](scf::WhileOp loop) { return of(loop.getConditionOp().getCondition()); })
      .Case([&](scf::ForOp loop) {
        return ofAll({loop.getLowerBound(), loop.getUpperBound(), loop.getStep()});
      })
      .Default(Agreement::Uniform);
}

Agreement Divergence::around(Operation *op) const {
  Operation *parent = op->getParentOp();
  return parent && !values.empty() ? std::max(ofControl(parent), around(parent))
                                   : Agreement::Uniform;
}

} // namespace despina::tile
