#include "tile/analysis/Guards.h"

#include "support/IntervalArithmetic.h"
#include "tile/analysis/Steps.h"
#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::tile {

using enum LaunchStep::Op;

namespace {

using Bound = std::optional<uint32_t>;

/// Translates the arithmetic behind a value into launch steps. Passes rewrite the IR between one
/// question and the next, so nothing is remembered for longer than one.
class Bounder {
public:
  explicit Bounder(GuardBuilder &guards) : guards(guards) {}

  Bound of(Value value) {
    if (auto known = bounds.find(value); known != bounds.end())
      return known->second;
    if (++followed > MostValues)
      return std::nullopt;
    Bound bound = translate(value);
    return bounds[value] = bound;
  }

private:
  /// A longer chain would be followed again for each of its links, and then at every launch.
  static constexpr unsigned MostValues = 512;

  Bound constant(int64_t value) { return guards.constant(value); }

  Bound apply(LaunchStep::Op op, Bound lhs, Bound rhs, unsigned bits = 64) {
    if (!lhs || !rhs)
      return std::nullopt;
    return guards.add({op, static_cast<uint8_t>(bits), *lhs, *rhs});
  }

  Bound either(Bound a, Bound b) { return apply(Between, apply(Min, a, b), apply(Max, a, b)); }

  Bound translate(Value value) {
    if (!isa<IntegerType, PointerType>(getElementTypeOrSelf(value)))
      return std::nullopt;
    if (std::optional<int64_t> known = constantInteger(value))
      return constant(*known);
    if (std::optional<unsigned> number = parameterNumber(value))
      return guards.add({.op = Parameter, .immediate = *number});
    if (scf::ForOp loop = loopIndexedBy(value))
      return apply(Between, of(loop.getLowerBound()),
                   apply(Subtract, of(loop.getUpperBound()), constant(1)));
    auto result = dyn_cast<OpResult>(value);
    return result ? ofResult(result) : ofCarried(value, /*afterLoop=*/false);
  }

  Bound ofCarried(Value carried, bool afterLoop) {
    std::optional<Recurrence> recurrence = recurrenceOf(carried);
    if (!recurrence)
      return std::nullopt;
    scf::ForOp loop = recurrence->loop;
    Bound distance = apply(Subtract, of(loop.getInductionVar()), of(loop.getLowerBound()));
    Bound mostTrips = apply(Add, apply(Divide, distance, of(loop.getStep())), constant(afterLoop));
    Bound increment = constant(0);
    for (auto [amount, subtracted] : recurrence->increments)
      increment = apply(subtracted ? Subtract : Add, increment, of(amount));
    Bound change = apply(Multiply, apply(Between, constant(0), mostTrips), increment);
    return advance(recurrence->initial, change);
  }

  Bound advance(Value start, Bound change) {
    if (holdsPointers(start))
      change = apply(Multiply, change, constant(pointeeBytes(start)));
    return apply(Add, of(start), change, elementBits(start.getType()));
  }

  Bound ofUnsigned(Value value) {
    unsigned bits = elementBits(value.getType());
    // The first step overflows exactly when the value may be negative.
    Bound least = constant(anyInteger(bits).low);
    return apply(Subtract, apply(Add, of(value), least, bits), least);
  }

  Bound ofShift(Operation *op, unsigned bits) {
    std::optional<int64_t> count = constantInteger(op->getOperand(1));
    if (!count || *count < 0 || *count >= bits - 1)
      return std::nullopt;
    Value source = op->getOperand(0);
    Bound scale = constant(int64_t{1} << *count);
    if (isa<arith::ShLIOp>(op))
      return apply(Multiply, of(source), scale, bits);
    if (bits == 64)
      return std::nullopt;
    if (isa<arith::ShRUIOp>(op))
      return apply(Divide, ofUnsigned(source), scale, bits);
    // Division rounds down only for what is not negative.
    int64_t least = anyInteger(bits).low;
    Bound raised = apply(Divide, apply(Subtract, of(source), constant(least)), scale);
    return apply(Add, raised, constant(least >> *count));
  }

  Bound ofResult(OpResult result) {
    Operation *op = result.getOwner();
    unsigned bits = elementBits(result.getType());
    auto operand = [&](unsigned number) { return of(op->getOperand(number)); };
    auto binary = [&](LaunchStep::Op kind) { return apply(kind, operand(0), operand(1), bits); };
    auto onUnsigned = [&](LaunchStep::Op kind) -> Bound {
      if (bits == 64)
        return std::nullopt;
      return apply(kind, ofUnsigned(op->getOperand(0)), ofUnsigned(op->getOperand(1)), bits);
    };
    auto gridExtent = [&](uint32_t axis) -> Bound {
      return guards.add({.op = NumPrograms, .immediate = axis});
    };
    return TypeSwitch<Operation *, Bound>(op)
        .Case<SplatOp, ItemOp, BroadcastOp, ReshapeOp, PermuteOp, SliceOp, SplitOp, HintOp,
              PointerCastOp, arith::ExtSIOp>([&](auto) { return operand(0); })
        .Case([&](NumProgramsOp count) { return gridExtent(count.getAxis()); })
        .Case([&](ProgramIdOp id) {
          return apply(Between, constant(0),
                       apply(Subtract, gridExtent(id.getAxis()), constant(1)));
        })
        .Case([&](IotaOp iota) {
          return apply(Between, constant(0), constant(iota.getType().getNumElements() - 1));
        })
        .Case([&](arith::AddIOp) { return binary(Add); })
        .Case([&](arith::SubIOp) { return binary(Subtract); })
        .Case([&](arith::MulIOp) { return binary(Multiply); })
        .Case([&](arith::DivSIOp) { return binary(Divide); })
        .Case([&](arith::RemSIOp) { return binary(Remainder); })
        .Case([&](arith::MinSIOp) { return binary(Min); })
        .Case([&](arith::MaxSIOp) { return binary(Max); })
        .Case([&](arith::DivUIOp) { return onUnsigned(Divide); })
        .Case([&](arith::RemUIOp) { return onUnsigned(Remainder); })
        .Case<arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp>(
            [&](auto) { return ofShift(op, bits); })
        .Case([&](arith::ExtUIOp extend) { return ofUnsigned(extend.getIn()); })
        .Case([&](arith::TruncIOp) { return apply(Add, operand(0), constant(0), bits); })
        .Case([&](arith::AndIOp mask) -> Bound {
          if (constantInteger(mask.getRhs()).value_or(-1) < 0)
            return std::nullopt;
          return apply(Between, constant(0), operand(1));
        })
        .Case([&](OffsetOp offset) { return advance(offset.getBase(), operand(1)); })
        .Case([&](JoinOp) { return either(operand(0), operand(1)); })
        .Case([&](arith::SelectOp) { return either(operand(1), operand(2)); })
        .Case([&](scf::IfOp branch) {
          return either(of(branch.thenYield().getOperand(result.getResultNumber())),
                        of(branch.elseYield().getOperand(result.getResultNumber())));
        })
        .Case([&](scf::ForOp loop) {
          return ofCarried(loop.getTiedLoopRegionIterArg(loop.getTiedLoopInit(result)), true);
        })
        .Default(Bound());
  }

  GuardBuilder &guards;
  DenseMap<Value, Bound> bounds;
  unsigned followed = 0;
};

} // namespace

std::optional<uint32_t> GuardBuilder::bound(Value value) {
  return enabled ? Bounder(*this).of(value) : std::nullopt;
}

uint32_t GuardBuilder::add(const LaunchStep &step) {
  LaunchProgram &program = guards.program;
  if (auto equal = llvm::find(program, step); equal != program.end())
    return equal - program.begin();
  invariant.push_back(!hasOperands(step) ||
                      (step.op != Between && invariant[step.lhs] && invariant[step.rhs]));
  program.push_back(step);
  return program.size() - 1;
}

uint32_t GuardBuilder::constant(int64_t value) { return add({.op = Constant, .immediate = value}); }

uint32_t GuardBuilder::combine(LaunchStep::Op op, uint32_t lhs, uint32_t rhs) {
  LaunchStep a = guards.program[lhs], b = guards.program[rhs];
  if (b.op == Constant &&
      (op == Multiply ? b.immediate == 1 : (op == Add || op == Subtract) && b.immediate == 0))
    return lhs;
  if (a.op == Constant && b.op == Constant) {
    Interval folded =
        applyToIntervals(op, {a.immediate, a.immediate}, {b.immediate, b.immediate}, 64);
    if (folded.low == folded.high)
      return constant(folded.low);
  }
  return add({.op = op, .lhs = lhs, .rhs = rhs});
}

uint32_t GuardBuilder::overflowMargin(uint32_t bound, unsigned bits) {
  // After an overflow the bound is the whole type, so it is enough to exclude the least value.
  uint32_t lowest = bits == 64 ? combine(Min, bound, constant(0)) : bound;
  return combine(Subtract, lowest, constant(anyInteger(bits).low + 1));
}

void GuardBuilder::assumeNonNegative(uint32_t step) {
  require(enabled, "the general variant assumes nothing");
  const LaunchStep &assumed = guards.program[step];
  bool alwaysHolds = assumed.op == Constant && assumed.immediate >= 0;
  if (!alwaysHolds && !llvm::is_contained(guards.nonNegative, step))
    guards.nonNegative.push_back(step);
}

bool GuardBuilder::assumeDisjoint(unsigned first, unsigned second) {
  if (!enabled || first == second)
    return false;
  std::pair<uint32_t, uint32_t> pair = std::minmax(first, second);
  if (!llvm::is_contained(guards.disjoint, pair))
    guards.disjoint.push_back(pair);
  return true;
}

LaunchGuards GuardBuilder::finish(std::vector<TensorMapRecipe> &tensorMaps) const {
  LaunchGuards finished{{}, guards.nonNegative, guards.disjoint};
  SmallVector<uint32_t *> results(llvm::make_pointer_range(finished.nonNegative));
  for (TensorMapRecipe &map : tensorMaps) {
    results.push_back(&map.base);
    llvm::append_range(results, llvm::make_pointer_range(map.extents));
    llvm::append_range(results, llvm::make_pointer_range(map.byteStrides));
  }
  finished.program = stepsFor(guards.program, results);
  return finished;
}

} // namespace despina::tile
