// One forward walk, which repeats a loop's body until the facts of what it carries stop changing.
#include "tile/analysis/FactAnalysis.h"

#include "tile/analysis/FactRules.h"
#include "tile/analysis/Hints.h"
#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::tile {

static bool isTracked(Value value) {
  return isa<IntegerType, PointerType>(getElementTypeOrSelf(value));
}

FactAnalysis::FactAnalysis(func::FuncOp kernel, MayAssume mayAssume) : mayAssume(mayAssume) {
  for (BlockArgument parameter : kernel.getArguments()) {
    auto divisor = kernel.getArgAttrOfType<IntegerAttr>(parameter.getArgNumber(), DivisibilityAttr);
    if (!divisor || !isTracked(parameter))
      continue;
    Facts facts = of(parameter);
    facts.origin = Congruence::multipleOf(divisor.getInt()).wrap(facts.width);
    known[parameter] = facts;
  }
  visit(kernel.front());
  this->mayAssume = nullptr;
}

Facts FactAnalysis::of(Value value) const {
  auto facts = known.find(value);
  if (facts != known.end())
    return facts->second;
  return Facts::unknown(elementBits(value.getType()), shapeOf(value.getType()));
}

void FactAnalysis::include(Operation *op) {
  for (OpResult result : op->getResults()) {
    // A new result may be where an erased one was, so it must not inherit what was known of that.
    known.erase(result);
    if (isTracked(result))
      known.try_emplace(result, infer(result));
  }
}

void FactAnalysis::visit(Block &block, Value knownTrue) {
  // What a condition teaches holds only from there to the end of the block.
  Overridden overridden;
  if (knownTrue)
    learn(knownTrue, overridden);
  for (Operation &op : block) {
    TypeSwitch<Operation *>(&op)
        .Case([&](scf::ForOp loop) { visitFor(loop); })
        .Case([&](scf::WhileOp loop) { visitWhile(loop); })
        .Case([&](scf::IfOp branch) { visitIf(branch); })
        .Case([&](AssumeOp assume) { learn(assume.getCondition(), overridden); })
        .Default([&](Operation *other) {
          visitRegions(other);
          include(other);
        });
  }
  for (auto &[value, facts] : llvm::reverse(overridden))
    known[value] = facts;
}

/// Nothing is known of the arguments of these regions, so it does not matter how often they run.
void FactAnalysis::visitRegions(Operation *op) {
  for (Region &region : op->getRegions())
    for (Block &block : region)
      visit(block);
}

void FactAnalysis::assign(ValueRange targets, ValueRange sources) {
  for (auto [target, source] : llvm::zip_equal(targets, sources)) {
    if (!isTracked(target))
      continue;
    Facts facts = of(source);
    known[target] = std::move(facts);
  }
}

bool FactAnalysis::widen(ValueRange targets, ValueRange sources) {
  bool changed = false;
  for (auto [target, source] : llvm::zip_equal(targets, sources)) {
    if (!isTracked(target))
      continue;
    Facts before = of(target), after = rules::either(before, of(source));
    // A bound that moves once would go on moving.
    Interval any = anyInteger(before.width);
    after.range = {after.range.low < before.range.low ? any.low : before.range.low,
                   after.range.high > before.range.high ? any.high : before.range.high};
    changed |= !after.provesSame(before);
    known[target] = after;
  }
  return changed;
}

void FactAnalysis::visitFor(scf::ForOp loop) {
  Facts index = of(loop.getLowerBound());
  index.origin = index.origin.limit(of(loop.getStep()).origin.zeros());
  int64_t end = of(loop.getUpperBound()).range.high;
  index.range.high = end > index.range.low ? end - 1 : index.range.low;
  // An index that steps by 32 stops 32 short of the type's end, so adding 31 does not wrap.
  if (index.isNonNegative() && index.origin.zeros() < 32)
    index.range.high = std::max<int64_t>(
        index.range.high >> index.origin.zeros() << index.origin.zeros(), index.range.low);
  known[loop.getInductionVar()] = index;

  assign(loop.getRegionIterArgs(), loop.getInitArgs());
  do
    visit(*loop.getBody());
  while (widen(loop.getRegionIterArgs(), loop.getYieldedValues()));
  assign(loop.getResults(), loop.getRegionIterArgs());
}

void FactAnalysis::visitWhile(scf::WhileOp loop) {
  assign(loop.getBeforeArguments(), loop.getInits());
  do {
    visit(*loop.getBeforeBody());
    assign(loop.getAfterArguments(), loop.getConditionOp().getArgs());
    visit(*loop.getAfterBody());
  } while (widen(loop.getBeforeArguments(), loop.getYieldOp().getOperands()));
  assign(loop.getResults(), loop.getAfterArguments());
}

void FactAnalysis::visitIf(scf::IfOp branch) {
  visit(*branch.thenBlock(), branch.getCondition());
  if (!branch.elseBlock())
    return;
  visit(*branch.elseBlock());
  for (auto [result, a, b] : llvm::zip_equal(branch.getResults(), branch.thenYield().getOperands(),
                                             branch.elseYield().getOperands())) {
    if (!isTracked(result))
      continue;
    Facts facts = rules::either(of(a), of(b));
    known[result] = std::move(facts);
  }
}

void FactAnalysis::learn(Value knownTrue, Overridden &overridden) {
  if (auto both = knownTrue.getDefiningOp<arith::AndIOp>()) {
    learn(both.getLhs(), overridden);
    learn(both.getRhs(), overridden);
  }
  auto comparison = knownTrue.getDefiningOp<arith::CmpIOp>();
  if (!comparison)
    return;
  auto refine = [&](Value value, auto change) {
    Facts facts = of(value);
    overridden.emplace_back(value, facts);
    change(facts);
    if (facts.range.low <= facts.range.high)
      known[value] = facts;
  };
  auto order = [&](Value lesser, Value greater, int64_t gap) {
    int64_t least = of(lesser).range.low, greatest = of(greater).range.high;
    if (least >= greatest)
      return;
    refine(lesser, [&](Facts &f) { f.range.high = std::min(f.range.high, greatest - gap); });
    refine(greater, [&](Facts &f) { f.range.low = std::max(f.range.low, least + gap); });
  };

  using enum arith::CmpIPredicate;
  Value lhs = comparison.getLhs(), rhs = comparison.getRhs();
  arith::CmpIPredicate predicate = comparison.getPredicate();
  if (predicate == slt || predicate == sle)
    order(lhs, rhs, predicate == slt);
  if (predicate == sgt || predicate == sge)
    order(rhs, lhs, predicate == sgt);
  if (auto remainder = lhs.getDefiningOp<arith::RemSIOp>();
      remainder && predicate == eq && constantInteger(rhs) == 0) {
    Congruence multiple(0, of(remainder.getRhs()).origin.zeros());
    refine(remainder.getLhs(), [&](Facts &f) {
      if (f.origin.bits() < multiple.bits())
        f.origin = multiple;
    });
  }
}

static Facts inferComparison(arith::CmpIPredicate predicate, const Facts &a, const Facts &b) {
  using enum arith::CmpIPredicate;
  switch (predicate) {
  case slt:
  case ult:
    return rules::lessThan(a, b, predicate == slt);
  case sgt:
  case ugt:
    return rules::lessThan(b, a, predicate == sgt);
  case sge:
  case uge:
    return rules::negate(rules::lessThan(a, b, predicate == sge));
  case sle:
  case ule:
    return rules::negate(rules::lessThan(b, a, predicate == sle));
  default:
    return rules::opaque(1, {&a, &b});
  }
}

Facts FactAnalysis::inferDivision(Operation *op) {
  Value dividend = op->getOperand(0);
  Facts a = of(dividend), b = of(op->getOperand(1));
  bool isSigned = isa<arith::DivSIOp, arith::RemSIOp>(op);
  auto rule = isa<arith::DivSIOp, arith::DivUIOp>(op) ? rules::divide : rules::remainder;
  Facts proved = rule(a, b, isSigned);
  if (!mayAssume || !isSigned || a.isNonNegative() || a.range.high <= 0)
    return proved;

  a.range.low = 0;
  Facts hoped = rule(a, b, isSigned);
  auto same = [](const Stride &x, const Stride &y) { return x.change == y.change; };
  if (std::ranges::equal(hoped.strides, proved.strides, same) || !mayAssume(dividend))
    return proved;
  assumed.insert(dividend);
  return hoped;
}

Facts FactAnalysis::inferArithmetic(Operation *op, unsigned width) {
  Facts a = of(op->getOperand(0)), b = of(op->getOperand(1));
  return TypeSwitch<Operation *, Facts>(op)
      .Case([&](arith::AddIOp) { return rules::add(a, b); })
      .Case([&](arith::SubIOp) { return rules::subtract(a, b); })
      .Case([&](arith::MulIOp) { return rules::multiply(a, b); })
      .Case([&](arith::ShLIOp) { return rules::shiftLeft(a, b); })
      .Case([&](arith::ShRSIOp) { return rules::shiftRight(a, b, true); })
      .Case([&](arith::ShRUIOp) { return rules::shiftRight(a, b, false); })
      .Case([&](arith::AndIOp) { return rules::bitwiseAnd(a, b); })
      .Case([&](arith::OrIOp) { return rules::bitwiseOr(a, b, false); })
      .Case([&](arith::XOrIOp) { return rules::bitwiseOr(a, b, true); })
      .Case<arith::MinSIOp, arith::MaxSIOp, arith::MinUIOp, arith::MaxUIOp>([&](auto) {
        return rules::extreme(a, b, isa<arith::MaxSIOp, arith::MaxUIOp>(op),
                              isa<arith::MinSIOp, arith::MaxSIOp>(op));
      })
      .Case([&](arith::CmpIOp cmp) { return inferComparison(cmp.getPredicate(), a, b); })
      .Case([&](OffsetOp offset) {
        Facts bytes = Facts::constant(64, pointeeBytes(offset), b.strides.size());
        Facts elements = b.width < 64 ? rules::extend(b, 64, true) : b;
        return rules::add(a, rules::multiply(elements, bytes));
      })
      .Default([&](Operation *) { return rules::opaque(width, {&a, &b}); });
}

/// For an op whose result is some function of its operands' elements.
Facts FactAnalysis::inferFromOperands(OpResult result) const {
  auto operands = llvm::map_to_vector(result.getOwner()->getOperands(),
                                      [&](Value operand) { return of(operand); });
  return rules::opaque(elementBits(result.getType()),
                       llvm::to_vector_of<const Facts *>(llvm::make_pointer_range(operands)));
}

Facts FactAnalysis::infer(OpResult result) {
  Operation *op = result.getOwner();
  unsigned width = elementBits(result.getType());
  Shape shape = shapeOf(result.getType());
  if (std::optional<int64_t> value = constantInteger(result))
    return Facts::constant(width, *value, indexBits(shape));

  auto operand = [&](unsigned number) { return of(op->getOperand(number)); };
  auto from = [&] { return shapeOf(op->getOperand(0).getType()); };
  return TypeSwitch<Operation *, Facts>(op)
      .Case([&](ProgramIdOp) { return Facts{32, {}, {}, {0, INT32_MAX - 1}}; })
      .Case([&](NumProgramsOp) { return Facts{32, {}, {}, {1, INT32_MAX}}; })
      .Case([&](IotaOp) { return Facts::iota(shape[0]); })
      .Case<SplatOp, ItemOp>([&](auto) { return Facts::splat(operand(0), indexBits(shape)); })
      .Case([&](BroadcastOp) { return rules::broadcast(operand(0), from(), shape); })
      .Case([&](ReshapeOp) { return rules::reshape(operand(0), from(), shape); })
      .Case(
          [&](PermuteOp permute) { return rules::permute(operand(0), from(), permute.getOrder()); })
      .Case([&](JoinOp) { return rules::join(operand(0), operand(1)); })
      .Case([&](SplitOp) { return rules::split(operand(0), result.getResultNumber() == 1); })
      .Case([&](HintOp hint) { return applyHint(hint, operand(0)); })
      .Case([&](PointerCastOp) { return operand(0); })
      .Case([&](arith::ExtSIOp) { return rules::extend(operand(0), width, true); })
      .Case([&](arith::ExtUIOp) { return rules::extend(operand(0), width, false); })
      .Case([&](arith::TruncIOp) { return rules::truncate(operand(0), width); })
      .Case<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(
          [&](auto) { return inferDivision(op); })
      .Case([&](arith::SelectOp select) {
        Facts condition = operand(0);
        if (!isTile(select.getCondition()))
          condition = Facts::splat(condition, indexBits(shape));
        return rules::select(condition, operand(1), operand(2));
      })
      .Case([&](LoadOp load) {
        return load.getIsVolatile() ? Facts::unknown(width, shape) : inferFromOperands(result);
      })
      .Default([&](Operation *) {
        if (!op->hasTrait<OpTrait::Elementwise>() || isa<InlineAsmOp>(op) ||
            op->getNumOperands() == 0)
          return Facts::unknown(width, shape);
        return op->getNumOperands() == 2 ? inferArithmetic(op, width) : inferFromOperands(result);
      });
}

} // namespace despina::tile
