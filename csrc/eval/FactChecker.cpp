// Facts may rest on a hint, an assume or a guard. A program that breaks one of those is not the
// compiler's fault, so the facts that could depend on it go unchecked from there on.
#include "eval/FactChecker.h"

#include "eval/Planner.h"

using namespace mlir;

namespace despina::eval {

namespace {

/// What is claimed of one value.
struct Claims {
  /// Returns whether `facts` hold. They must, unless they are the user's promise.
  bool verify(Frame &frame, const tile::Facts &facts, bool isPromise) const {
    std::span<uint64_t> cells = frame[slot];
    std::optional<size_t> wrong = facts.findCounterexample(shape, {cells.data(), cells.size()});
    if (!wrong || isPromise)
      return !wrong;
    throw CompilerBug("false fact about " + name + ": " + facts.describe(shape) + ", but it is " +
                      std::to_string(Integer(facts.width).asSigned(cells[*wrong])) +
                      atElement(*wrong, shape) + " in program " + frame.programName());
  }

  void operator()(Frame &frame) const {
    auto onlyWithin = [&](Interval range) {
      tile::Facts facts = tile::Facts::unknown(proved.width, shape);
      facts.range = range;
      return facts;
    };
    if (bound)
      verify(frame, onlyWithin(frame.launchBounds[*bound]), false);
    if (frame.keptPromises)
      frame.keptPromises = verify(frame, proved, isHint);
    if (hoped && frame.keptPromises && frame.metAssumptions)
      frame.metAssumptions = verify(frame, *hoped, isHint);
    if (isAssumed)
      frame.metAssumptions &= verify(frame, onlyWithin({0, INT64_MAX}), true);
  }

  Slot slot;
  SmallVector<int64_t> shape;
  std::string name;
  tile::Facts proved;
  std::optional<tile::Facts> hoped;
  std::optional<uint32_t> bound;
  bool isHint = false;
  bool isAssumed = false;
};

} // namespace

FactChecker::FactChecker(func::FuncOp kernel)
    : proved(kernel), hoped(kernel, [](Value) { return true; }) {}

static std::string nameOf(Value value) {
  Operation *op = value.getDefiningOp();
  std::string name = op ? op->getName().getStringRef().str() : "a block's argument";
  std::vector<SourcePosition> stack = tile::sourceStack(value.getLoc());
  return stack.empty() ? name : name + " at " + stack[0].file + ":" + std::to_string(stack[0].line);
}

Step FactChecker::check(Value value, Slot slot) {
  if (!isa<IntegerType, tile::PointerType>(getElementTypeOrSelf(value)))
    return {};
  Claims claims{slot, SmallVector<int64_t>(tile::shapeOf(value.getType())), nameOf(value),
                proved.of(value)};
  if (tile::Facts stronger = hoped.of(value); !stronger.provesSame(claims.proved))
    claims.hoped = stronger;
  claims.isHint = value.getDefiningOp<tile::HintOp>() != nullptr;
  claims.isAssumed = llvm::is_contained(hoped.assumptions(), value);
  // These are the values that the compiler asks the launcher to bound.
  if (llvm::any_of(value.getUsers(), llvm::IsaPred<tile::OffsetOp, arith::DivSIOp, arith::RemSIOp,
                                                   arith::CmpIOp, arith::ExtSIOp>))
    claims.bound = guards.bound(value);

  bool claimsNothing =
      !claims.hoped && !claims.bound && !claims.isAssumed &&
      claims.proved.provesSame(tile::Facts::unknown(claims.proved.width, claims.shape));
  return claimsNothing ? Step() : claims;
}

} // namespace despina::eval
