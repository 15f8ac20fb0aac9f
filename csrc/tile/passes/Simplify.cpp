// Simplify: fold, merge equal values, hoist loop invariants and drop dead code.
//
// One walk in program order does the first three, so each op meets operands that are already
// final. It is repeated only when a loop or a conditional turns out to pass a value on unchanged.
// LocalRewrites.cpp has the rules that go beyond folding. Their aim is that what is the same for
// every element is computed once:
//
//   offset(splat(p), splat(a) * splat(b))  ==>  splat(offset(p, a * b))
//
// MLIR's canonicaliser is not used. It takes longer to set up than this pass takes to run, and its
// patterns make ops that the back ends do not know.
//
// Ensures: constants open the kernel, or the combiner that uses them; loops keep their attributes.
#include "tile/passes/LocalRewrites.h"
#include "tile/passes/Passes.h"

#include <unordered_map>

using namespace mlir;

namespace despina::tile {

namespace {

class Simplifier {
public:
  /// Nothing is hoisted out of `root`.
  explicit Simplifier(Block &root) : root(root) {}

  /// Returns whether another walk would find more.
  bool run() {
    visit(root);
    return foundMore;
  }

private:
  void visit(Block &block) {
    Operation *op = block.empty() ? nullptr : &block.front();
    while (op && !op->hasTrait<OpTrait::IsTerminator>())
      op = visit(op);
  }

  /// Returns the op to visit next, which is the first new one if any were made.
  Operation *visit(Operation *op) {
    Block *block = op->getBlock();
    Operation *previous = op->getPrevNode(), *next = op->getNextNode();
    if (Replacement values = op->getNumRegions() != 0 ? inlineKnownPath(op) : rewrite(op)) {
      replace(op, *values);
      if (previous)
        return previous->getNextNode();
      return block->empty() ? nullptr : &block->front();
    }
    visitRegions(op);
    place(op);
    return next;
  }

  void visitRegions(Operation *op) {
    if (isa<ReduceOp, ScanOp>(op)) {
      foundMore |= Simplifier(op->getRegion(0).front()).run();
    } else if (op->getNumRegions() != 0) {
      foundMore |= forwardUnchanged(op) && isa<scf::IfOp>(op);
      for (Region &region : op->getRegions())
        for (Block &block : region)
          visit(block);
      foundMore |= forwardUnchanged(op);
    }
  }

  static Replacement rewrite(Operation *op) {
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    if (Replacement folded = fold(op, builder))
      return folded;
    return rewriteOp(op, builder);
  }

  static Replacement fold(Operation *op, ImplicitLocOpBuilder &builder) {
    if (isa<arith::ConstantOp>(op))
      return std::nullopt;
    SmallVector<OpFoldResult> results;
    while (results.empty()) // Success without results is a change in place.
      if (failed(op->fold(results)))
        return std::nullopt;
    auto isPoison = [](OpFoldResult result) {
      return isa<Attribute>(result) && !isa<TypedAttr>(cast<Attribute>(result));
    };
    if (llvm::any_of(results, isPoison))
      return std::nullopt;
    return llvm::map_to_vector(results, [&](OpFoldResult result) -> Value {
      if (auto value = dyn_cast<Value>(result))
        return value;
      return arith::ConstantOp::create(builder, cast<TypedAttr>(cast<Attribute>(result)));
    });
  }

  static bool isInvariantIn(Operation *loop, Operation *op) {
    auto isOutside = [&](Value value) {
      Operation *holder = value.getParentBlock()->getParentOp();
      return !loop->isAncestor(holder) || op->isAncestor(holder);
    };
    return !op->walk([&](Operation *nested) {
                return llvm::all_of(nested->getOperands(), isOutside) ? WalkResult::advance()
                                                                      : WalkResult::interrupt();
              }).wasInterrupted();
  }

  void hoist(Operation *op) {
    if (isa<arith::ConstantOp>(op))
      return op->moveBefore(&root, root.begin());
    // These may fault on the operands of a loop that never runs.
    if (isa<GatherOp, InlineAsmOp>(op))
      return;
    while (isa<scf::ForOp, scf::WhileOp>(op->getParentOp()) && isInvariantIn(op->getParentOp(), op))
      op->moveBefore(op->getParentOp());
  }

  /// Hoists the op, and replaces it with an equal one that has run already.
  void place(Operation *op) {
    if (isa<AssumeOp>(op) || (op->getNumRegions() != 0 && !isa<ReduceOp, ScanOp>(op)))
      return;
    bool isPure = isMemoryEffectFree(op);
    if (!isPure && !(isa<LoadOp, ReadOp>(op) && wouldOpBeTriviallyDead(op))) {
      ++memoryVersion;
      return;
    }
    if (isPure)
      hoist(op);

    llvm::hash_code hash = OperationEquivalence::computeHash(
        op, OperationEquivalence::directHashValue, OperationEquivalence::ignoreHashValue,
        OperationEquivalence::IgnoreLocations);
    size_t key = isPure ? hash : llvm::hash_combine(hash, op->getBlock(), memoryVersion);
    for (auto [_, earlier] : llvm::make_range(visited.equal_range(key)))
      if (earlier->getParentRegion()->isAncestor(op->getParentRegion()) &&
          OperationEquivalence::isEquivalentTo(earlier, op, OperationEquivalence::IgnoreLocations))
        return replace(op, earlier->getResults());
    visited.emplace(key, op);
  }

  Block &root;
  std::unordered_multimap<size_t, Operation *> visited;
  /// Counts the ops so far that may have written memory.
  unsigned memoryVersion = 0;
  bool foundMore = false;
};

} // namespace

void simplify(func::FuncOp kernel) {
  for (bool again = true; again;) {
    again = Simplifier(kernel.front()).run();
    removeDeadCode(kernel);
  }
}

} // namespace despina::tile
