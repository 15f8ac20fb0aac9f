#include "gpu/finish/DivergentCode.h"

#include "gpu/ir/Partition.h"
#include "gpu/ir/SharedUse.h"
#include "gpu/rewrite/Rewriting.h"

using namespace mlir;

namespace despina::gpu {
namespace {

using tile::Agreement;

Value inlinePtx(OpBuilder &builder, Location loc, Type type, const Twine &text,
                const Twine &constraints, ValueRange operands) {
  return tile::InlineAsmOp::create(builder, loc, type, operands, text.str(), constraints.str(),
                                   /*pack=*/1, /*pure=*/false)
      .getResult(0);
}

/// A volatile load is otherwise made by one thread, which tells the others.
void loadInEachThread(tile::LoadOp load) {
  unsigned bits = 8 * tile::elementBytes(load.getType());
  std::string kind = bits == 64 ? "l" : "r", constraints = "=&" + kind + ",l";
  std::string text = "ld.volatile.global.b" + std::to_string(bits) + " $0, [$1];";
  SmallVector<Value> operands{load.getPointers()};
  if (load.getMask()) {
    text = std::string(bits == 64 ? "mov.b64" : "mov.b32") + " $0, " +
           (load.getOther() ? "$3" : "0") + "; @$2 " + text;
    constraints += ",b";
    operands.push_back(load.getMask());
    if (load.getOther()) {
      constraints += "," + kind;
      operands.push_back(load.getOther());
    }
  }
  OpBuilder builder(load);
  load.replaceAllUsesWith(
      inlinePtx(builder, load.getLoc(), load.getType(), text, constraints, operands));
  load.erase();
}

/// Whether it passes values between threads, through shared memory or by shuffles.
bool needsAllThreads(Operation *op) { return attribute::Area.of(op) || isShuffled(op); }

void requireOwnWork(Operation *op) {
  bool sharesResult = isa<tile::AtomicOp, tile::CompareExchangeOp>(op) && !op->use_empty() &&
                      (!isTile(op->getResult(0)) || layoutOf(op->getResult(0)).hasCopies());
  if (sharesResult || needsAllThreads(op) || isa<SharedLoadOp, WgmmaOp>(op))
    throw KernelError(
        std::string(sharesResult ? "the result of an atomic is shared by"
                                 : "this operation needs") +
            " all of the program's threads, but it is in a branch or a loop that depends on the "
            "thread's index. Move it out, or write it as inline PTX",
        tile::sourceStack(op->getLoc()));
}

/// Rewrites from the outside in. `together` is true in every thread that is there if all are there,
/// and false in every one if not.
struct Voting {
  const DenseSet<Operation *> &barriers, &voting;
  unsigned ownWarps;
  bool isPartitioned;

  void visit(Region &region, Value together) {
    for (Operation *op : to_vector(llvm::make_pointer_range(region.getOps()))) {
      if (barriers.contains(op) && together) {
        OpBuilder builder(op);
        op->moveBefore(scf::IfOp::create(builder, op->getLoc(), together).thenYield());
      } else if (voting.contains(op) && holdsBarrier(op->getRegions())) {
        TypeSwitch<Operation *>(op).Case<scf::IfOp, scf::ForOp, scf::WhileOp>([&](auto typed) {
          OpBuilder builder(op);
          rewrite(builder, typed, together ? together : constantFlag(builder, op->getLoc(), true));
        });
      } else {
        for (Region &nested : op->getRegions())
          visit(nested, together);
      }
    }
  }

  bool holdsBarrier(MutableArrayRef<Region> regions) const {
    auto find = [&](Operation *op) { return WalkResult(failure(barriers.contains(op))); };
    return llvm::any_of(regions, [&](Region &each) { return each.walk(find).wasInterrupted(); });
  }

  /// Threads that have parted do not vote again.
  Value vote(OpBuilder &builder, Value goesOn, Value together) const {
    Partition partition = partitionAt(builder.getBlock()->getParent(), ownWarps);
    std::string barrier = isPartitioned ? std::to_string(partition.barrier) + ", " +
                                              std::to_string(partition.warps * WarpSize)
                                        : "0";
    return inlinePtx(builder, goesOn.getLoc(), builder.getI1Type(),
                     "mov.pred $0, 0; @$2 bar.red.and.pred $0, " + barrier + ", $1;", "=&b,b,b",
                     {goesOn, together});
  }

  void rewrite(OpBuilder &builder, scf::IfOp branch, Value together) {
    Location loc = branch.getLoc();
    Value taken = branch.getCondition();
    for (Region &arm : branch->getRegions()) {
      if (holdsBarrier(arm))
        visit(arm, vote(builder, taken, together));
      taken = arith::XOrIOp::create(builder, loc, taken, constantFlag(builder, loc, true));
    }
  }

  void rewrite(OpBuilder &builder, scf::ForOp loop, Value together) {
    using arith::CmpIOp, arith::CmpIPredicate;
    Location loc = loop.getLoc();
    Value end = loop.getUpperBound();
    Value enters = CmpIOp::create(builder, loc, CmpIPredicate::slt, loop.getLowerBound(), end);
    loop = carryAlso(loop, vote(builder, enters, together));
    together = loop.getRegionIterArgs().back();
    visit(loop.getRegion(), together);
    builder.setInsertionPoint(loop.getBody()->getTerminator());
    Value left = arith::SubIOp::create(builder, loc, end, loop.getInductionVar());
    Value goesOn = CmpIOp::create(builder, loc, CmpIPredicate::ugt, left, loop.getStep());
    yieldFor(together, vote(builder, goesOn, together));
  }

  void rewrite(OpBuilder &builder, scf::WhileOp old, Value together) {
    Location loc = old.getLoc();
    SmallVector<Type> types(old.getResultTypes());
    types.push_back(together.getType());
    old.getInitsMutable().append(together);
    auto loop = scf::WhileOp::create(builder, loc, types, old.getInits());
    for (auto [region, source] : llvm::zip_equal(loop->getRegions(), old->getRegions())) {
      region.takeBody(source);
      visit(region, region.addArgument(together.getType(), loc));
    }
    old.replaceAllUsesWith(loop.getResults().drop_back());
    old.erase();

    scf::ConditionOp test = loop.getConditionOp();
    builder.setInsertionPoint(test);
    test.getArgsMutable().append(
        vote(builder, test.getCondition(), loop.getBeforeArguments().back()));
    loop.getYieldOp().getResultsMutable().append(loop.getAfterArguments().back());
  }
};

} // namespace

DivergentCode::DivergentCode(func::FuncOp kernel, const Context &context)
    : kernel(kernel), ownWarps(context.options.numWarps) {
  const tile::Divergence divergence(kernel);
  SmallVector<tile::LoadOp> ownLoads;
  DenseSet<Operation *> cooperative;
  kernel.getBody().walk([&](Operation *op) {
    Agreement place = divergence.around(op);
    auto load = dyn_cast<tile::LoadOp>(op);
    if (load && load.getIsVolatile() &&
        std::max(place, divergence.of(load)) == Agreement::PerThread) {
      ownLoads.push_back(load);
      return;
    }
    if (place == Agreement::PerThread)
      requireOwnWork(op);
    // What holds such an op means something only if all threads run it, so they need no vote.
    if (needsAllThreads(op) || isa<SharedLoadOp, WgmmaOp>(op) || cooperative.contains(op))
      cooperative.insert(op->getParentOp());
    else if (divergence.ofControl(op) == Agreement::PerThread)
      perThread.insert(op);
    else if (divergence.ofControl(op) == Agreement::Unknown)
      voting.insert(op);
  });
  llvm::for_each(ownLoads, loadInEachThread);
}

void DivergentCode::addVotes(const DenseSet<Operation *> &barriers) {
  if (voting.empty())
    return;
  const bool isPartitioned = threadsOf(kernel, ownWarps) != ownWarps * WarpSize;
  Voting{barriers, voting, ownWarps, isPartitioned}.visit(kernel.getBody(), {});
}

} // namespace despina::gpu
