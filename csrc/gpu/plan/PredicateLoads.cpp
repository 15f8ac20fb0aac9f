// PredicateLoads: turn a loop's conditional loads into masked ones, which can be pipelined.
//
//   if c: x = load(p); use(x)          ==>   x = load(p, mask c); if c: use(x)
//   x = load(p, mask m) if c else load(p)  ==>   x = load(p, mask m or not c)
//
// Legal when nothing in the arm writes or checks anything before the load, and its address is
// plain arithmetic. No element is read that the program would not have read. Declined if both
// arms load, from different places: that would take stages for both.
//
// Requires: simplified IR, with boxes expanded.
#include "gpu/Passes.h"
#include "gpu/analysis/Dots.h"
#include "gpu/analysis/Staging.h"
#include "gpu/rewrite/Rewriting.h"
#include "tile/analysis/Accesses.h"
#include "tile/passes/Passes.h"
#include "tile/passes/Rewriting.h"

using namespace mlir;

namespace despina::gpu {
namespace {

bool isPlainLoad(Operation *op) {
  auto load = dyn_cast<tile::LoadOp>(op);
  return load && !load.getIsVolatile();
}

/// A hint promises something only of the executions that reach it.
bool isAddressArithmetic(Operation *op) {
  return isMemoryEffectFree(op) && !op->getNumRegions() &&
         !isa<tile::DotOp, tile::GatherOp, tile::InlineAsmOp, tile::HintOp>(op);
}

/// Moves out what the operands of the arm's first loads need. Returns the loads that can follow.
SmallVector<tile::LoadOp> freeAddresses(Block *arm, scf::IfOp branch) {
  SmallVector<tile::LoadOp> loads;
  if (!arm)
    return loads;
  DenseSet<Operation *> movable;
  auto canMove = [&](Value value) {
    return value.getParentBlock() != arm || movable.contains(value.getDefiningOp());
  };
  for (Operation &op : arm->without_terminator()) {
    if (!isMemoryEffectFree(&op) && !isPlainLoad(&op))
      break;
    if (!llvm::all_of(op.getOperands(), canMove))
      continue;
    if (isAddressArithmetic(&op))
      movable.insert(&op);
    else if (isPlainLoad(&op) && isTile(op.getResult(0)) && feedsDot(op.getResult(0)))
      loads.push_back(cast<tile::LoadOp>(op));
  }
  auto moveOut = [&](auto &self, Operation *user) -> void {
    for (Value operand : user->getOperands()) {
      if (operand.getParentBlock() != arm)
        continue;
      self(self, operand.getDefiningOp());
      operand.getDefiningOp()->moveBefore(branch);
    }
  };
  for (tile::LoadOp load : loads)
    moveOut(moveOut, load);
  return loads;
}

class Predication {
public:
  explicit Predication(scf::IfOp branch) : builder(branch.getLoc(), branch), branch(branch) {}

  /// Either load may be null. If neither is, they have the same pointers.
  void replace(tile::LoadOp ifTrue, tile::LoadOp ifFalse) {
    tile::LoadOp load = ifTrue ? ifTrue : ifFalse;
    Type type = tile::maskFor(load.getType());
    Value holds = tile::SplatOp::create(builder, type, branch.getCondition());
    Value fails = builder.createOrFold<arith::XOrIOp>(holds, constant(type, true));
    Value mask = builder.createOrFold<arith::OrIOp>(where(holds, ifTrue), where(fails, ifFalse));
    load->moveBefore(branch);
    load.getMaskMutable().assign(mask);
    if (ifTrue && ifFalse)
      tile::replace(ifFalse, load.getResult());
  }

private:
  Value constant(Type type, bool value) {
    return arith::ConstantOp::create(builder,
                                     DenseElementsAttr::get(cast<ShapedType>(type), value));
  }

  Value where(Value runs, tile::LoadOp load) {
    if (!load)
      return constant(runs.getType(), false);
    return load.getMask() ? arith::AndIOp::create(builder, load.getMask(), runs) : runs;
  }

  ImplicitLocOpBuilder builder;
  scf::IfOp branch;
};

/// Whether the first load's fill serves for both.
bool canMerge(tile::LoadOp first, tile::LoadOp second) {
  return first.getPointers() == second.getPointers() &&
         (!second.getMask() || first.getOther() == second.getOther());
}

void predicate(scf::IfOp branch, Context &context) {
  SmallVector<tile::LoadOp> ifTrue = freeAddresses(branch.thenBlock(), branch);
  SmallVector<tile::LoadOp> ifFalse = freeAddresses(branch.elseBlock(), branch);
  // While one operand still has to be waited for, the others gain nothing by running ahead.
  auto holdsUp = [](tile::LoadOp load) { return !isCopyable(load) && !isSmallRead(load); };
  if (llvm::any_of(llvm::concat<tile::LoadOp>(ifTrue, ifFalse), holdsUp))
    return;
  bool bothLoad = !ifTrue.empty() && !ifFalse.empty();
  auto replace = [&](tile::LoadOp first, tile::LoadOp second) {
    context.remark(first ? first : second, fastpath::PredicateLoads, "predicated",
                   "its condition has become a mask, so that it can run ahead");
    Predication(branch).replace(first, second);
  };
  for (tile::LoadOp load : ifTrue) {
    auto *twin = llvm::find_if(ifFalse, [&](tile::LoadOp other) { return canMerge(load, other); });
    if (twin != ifFalse.end()) {
      replace(load, *twin);
      ifFalse.erase(twin);
    } else if (!bothLoad) {
      replace(load, nullptr);
    }
  }
  if (!bothLoad)
    for (tile::LoadOp load : ifFalse)
      replace(nullptr, load);
}

/// The conditionals with loads that lie in a loop that has stages, innermost first.
SmallVector<scf::IfOp> findBranches(func::FuncOp kernel, const Context &context) {
  SmallVector<scf::IfOp> branches;
  kernel.walk([&](scf::IfOp branch) {
    Operation *loop = branch;
    while (isa<scf::IfOp>(loop))
      loop = loop->getParentOp();
    if (isa<scf::ForOp>(loop) && !hasInnerLoop(cast<scf::ForOp>(loop)) &&
        context.stagesFor(loop) > 1 && holds<tile::DotOp>(loop->getRegion(0)) &&
        !hasProducedLoad(loop))
      branches.push_back(branch);
  });
  return branches;
}

} // namespace

void predicateLoads(func::FuncOp kernel, Context &context) {
  if (!context.allows(fastpath::PredicateLoads))
    return;
  // Once the two arms' addresses stand outside, `simplify` finds those that are the same.
  bool hasLoads = false;
  for (scf::IfOp branch : findBranches(kernel, context))
    for (Block *arm : {branch.thenBlock(), branch.elseBlock()})
      hasLoads |= !freeAddresses(arm, branch).empty();
  if (!hasLoads)
    return;
  tile::simplify(kernel);
  // This only asks what the later annotation will find, so its guards are not kept.
  tile::GuardBuilder trial = context.guards;
  tile::annotateAccesses(kernel, trial);
  for (scf::IfOp branch : findBranches(kernel, context))
    predicate(branch, context);
  tile::simplify(kernel);
}

} // namespace despina::gpu
