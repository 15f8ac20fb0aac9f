#include "tile/analysis/Forms.h"

#include "tile/analysis/Declined.h"
#include "tile/analysis/Values.h"

#include <llvm/Support/SaveAndRestore.h>

using namespace mlir;

namespace despina::tile {

using enum LaunchStep::Op;

/// A longer chain of values is cut there, and has only the bound that guards would give it.
static constexpr unsigned MostDepth = 256;
static constexpr size_t MostConditions = 48;

static Form joining(Polynomial value, const Form &a, const Form &b) {
  Form form{std::move(value), a.doubts};
  form.doubts.insert(b.doubts.begin(), b.doubts.end());
  return form;
}

Form Form::operator+(const Form &other) const { return joining(value + other.value, *this, other); }
Form Form::operator-(const Form &other) const { return joining(value - other.value, *this, other); }
Form Form::operator*(const Form &other) const { return joining(value * other.value, *this, other); }

Axes axesOf(Value value) {
  Axes axes;
  for (auto [axis, extent] : llvm::enumerate(shapeOf(value.getType())))
    axes.push_back(extent == 1 ? -1 : int(axis));
  return axes;
}

/// The axes of `op`'s first operand, if the op only shows that operand's elements in another way.
static std::optional<Axes> axesBehind(Operation *op, const Axes &axes) {
  if (!isa_and_nonnull<SplatOp, HintOp, PointerCastOp, BroadcastOp, PermuteOp, ReshapeOp>(op))
    return std::nullopt;
  const ArrayRef<int64_t> from = shapeOf(op->getOperand(0).getType());
  const ArrayRef<int64_t> to = shapeOf(op->getResult(0).getType());
  Axes behind(from.size(), -1);
  for (unsigned axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1)
      continue;
    std::optional<unsigned> shown = axis;
    if (auto permute = dyn_cast<PermuteOp>(op))
      shown = llvm::find(permute.getOrder(), axis) - permute.getOrder().begin();
    else if (isa<ReshapeOp>(op))
      shown = sameAxis(from, axis, to);
    if (!shown)
      return std::nullopt;
    behind[axis] = axes[*shown];
  }
  return behind;
}

Form Forms::add(Variable variable) {
  variables.push_back(std::move(variable));
  return {Polynomial::variable(int(variables.size()) - 1)};
}

Form Forms::ofStep(uint32_t step, unsigned bits) {
  return add({.step = step, .bits = bits, .isInvariant = steps.isLaunchInvariant(step)});
}

bool Forms::isInvariant(const Form &form) const {
  return form.value.termsOf([&](int name) { return variables[name].isInvariant; }) == form.value;
}

Form Forms::apply(LaunchStep::Op op, Form lhs, Form rhs, unsigned bits) {
  // Where a doubt fails, the bound is anything, and so holds every value that it takes.
  const bool invariant = op != Between && isInvariant(lhs) && isInvariant(rhs);
  return add({.op = op,
              .operands = {std::move(lhs), std::move(rhs)},
              .bits = bits,
              .isInvariant = invariant});
}

Form Forms::place(int axis, int64_t extent) {
  if (extent == 1)
    return {};
  auto [entry, isNew] = places.try_emplace({axis, extent});
  if (isNew)
    entry->second =
        ofStep(steps.combine(Between, steps.constant(0), steps.constant(extent - 1)), 32);
  return entry->second;
}

const Forms::Variable *Forms::asVariable(const Form &form) const {
  if (form.value.terms().size() != 1)
    return nullptr;
  const auto &[factors, coefficient] = *form.value.terms().begin();
  return factors.size() == 1 && coefficient == 1 ? &variables[factors[0]] : nullptr;
}

Form Forms::doubting(Form form, const Polynomial &value, unsigned bits) {
  const Doubt doubt{value, bits};
  const auto found = llvm::find(doubts, doubt);
  form.doubts.insert(found - doubts.begin());
  if (found == doubts.end())
    doubts.push_back(doubt);
  return form;
}

Form Forms::exactly(Value value, const Axes &axes) {
  const Form form = of(value, axes);
  const unsigned bits = elementBits(value.getType());
  const Variable *alone = asVariable(form);
  const bool fits = constantInteger(value) || (alone && alone->bits <= bits);
  return fits ? form : doubting(form, form.value, bits);
}

Form Forms::of(Value value, const Axes &given) {
  const Axes axes = isTile(value) ? given : Axes();
  const std::pair key(value.getAsOpaquePointer(), axes);
  if (const auto found = known.find(key); found != known.end())
    return found->second;
  const llvm::SaveAndRestore deeper(depth, depth + 1);
  std::optional<Form> form;
  try {
    form = depth < MostDepth ? translate(value, axes) : std::nullopt;
  } catch (const Declined &) {
    form.reset();
  }
  if (!form) {
    const unsigned bits = elementBits(value.getType());
    const std::optional<uint32_t> step = steps.bound(value);
    form = ofStep(step ? *step : anything(steps, bits), bits);
  }
  return known[key] = *form;
}

std::optional<Form> Forms::translate(Value value, const Axes &axes) {
  if (const std::optional<int64_t> number = constantInteger(value))
    return Form::constant(*number);
  if (scf::ForOp loop = loopIndexedBy(value))
    return of(loop.getLowerBound(), {}) + tripsBefore(loop) * of(loop.getStep(), {});
  if (const std::optional<Axes> behind = axesBehind(value.getDefiningOp(), axes))
    return of(value.getDefiningOp()->getOperand(0), *behind);
  auto result = dyn_cast<OpResult>(value);
  return result ? ofResult(result, axes) : ofCarried(value, axes, /*afterLoop=*/false);
}

std::optional<Form> Forms::ofResult(OpResult result, const Axes &axes) {
  using Result = std::optional<Form>;
  Operation *op = result.getOwner();
  const unsigned bits = elementBits(result.getType());
  auto operand = [&](unsigned number) { return of(op->getOperand(number), axes); };
  auto exact = [&](unsigned number) { return exactly(op->getOperand(number), axes); };
  auto binary = [&](LaunchStep::Op kind) { return apply(kind, exact(0), exact(1), bits); };
  return TypeSwitch<Operation *, Result>(op)
      .Case([&](IotaOp iota) { return place(axes[0], iota.getType().getNumElements()); })
      .Case([&](arith::AddIOp) { return operand(0) + operand(1); })
      .Case([&](arith::SubIOp) { return operand(0) - operand(1); })
      .Case([&](arith::MulIOp) { return operand(0) * operand(1); })
      .Case([&](arith::DivSIOp) { return binary(Divide); })
      .Case([&](arith::RemSIOp) { return binary(Remainder); })
      .Case([&](arith::MinSIOp) { return binary(Min); })
      .Case([&](arith::MaxSIOp) { return binary(Max); })
      .Case([&](arith::TruncIOp) { return operand(0); })
      .Case([&](arith::ExtSIOp) { return exact(0); })
      .Case([&](arith::ExtUIOp extend) -> Result {
        const unsigned from = elementBits(extend.getIn().getType());
        if (from == 1)
          return std::nullopt;
        // This fits one more bit exactly when the operand is from 0 up to 2^from.
        const Form centred = operand(0) * Form::constant(2) - Form::constant((1LL << from) - 1);
        return doubting(operand(0), centred.value, from + 1);
      })
      .Case([&](arith::ShLIOp shift) -> Result {
        const int64_t count = constantInteger(shift.getRhs()).value_or(-1);
        return count < 0 || count >= bits - 1 ? Result()
                                              : operand(0) * Form::constant(int64_t{1} << count);
      })
      .Case([&](OffsetOp offset) {
        const bool isWide = elementBits(offset.getOffset().getType()) == 64;
        return operand(0) + (isWide ? operand(1) : exact(1)) * Form::constant(pointeeBytes(result));
      })
      .Case([&](arith::SelectOp select) {
        return ofChoice(select.getCondition(), select.getTrueValue(), select.getFalseValue(), axes);
      })
      .Case([&](scf::IfOp branch) {
        const unsigned number = result.getResultNumber();
        return ofChoice(branch.getCondition(), branch.thenYield().getOperand(number),
                        branch.elseYield().getOperand(number), axes);
      })
      .Case([&](scf::ForOp loop) {
        return ofCarried(loop.getTiedLoopRegionIterArg(loop.getTiedLoopInit(result)), axes, true);
      })
      .Default(Result());
}

Form Forms::ofChoice(Value condition, Value taken, Value otherwise, const Axes &axes) {
  Variable choice{.operands = {exactly(taken, axes), exactly(otherwise, axes)},
                  .bits = elementBits(taken.getType())};
  assume(condition, axes, true, choice.given[0]);
  assume(condition, axes, false, choice.given[1]);
  return add(std::move(choice));
}

std::optional<Form> Forms::ofCarried(Value carried, const Axes &axes, bool afterLoop) {
  const std::optional<Recurrence> recurrence = recurrenceOf(carried);
  if (!recurrence)
    return std::nullopt;
  const bool isPointer = holdsPointers(carried);
  Form increment;
  for (const auto [amount, subtracted] : recurrence->increments) {
    const Form each = isPointer ? exactly(amount, axes) * Form::constant(pointeeBytes(carried))
                                : of(amount, axes);
    increment = subtracted ? increment - each : increment + each;
  }
  const Form count = afterLoop ? tripsOf(recurrence->loop) : tripsBefore(recurrence->loop);
  return of(recurrence->initial, axes) + count * increment;
}

Form Forms::tripsOf(scf::ForOp loop) {
  const Form step = exactly(loop.getStep(), {});
  const Form distance = exactly(loop.getUpperBound(), {}) - exactly(loop.getLowerBound(), {});
  return apply(Max, apply(Divide, distance + step - Form::constant(1), step), Form());
}

Form Forms::tripsBefore(scf::ForOp loop) {
  if (const auto found = trips.find(loop); found != trips.end())
    return found->second;
  const Form most = apply(Max, tripsOf(loop) - Form::constant(1), Form());
  return trips[loop] = apply(Between, Form(), most);
}

/// `low + gap <= high`. What is below a minimum is below both of its sides.
void Forms::assumeAtMost(const Form &low, const Form &high, int64_t gap, Conditions &conditions) {
  if (conditions.size() >= MostConditions)
    return;
  if (const Variable *least = asVariable(high); least && least->op == Min) {
    for (const Form &side : least->operands)
      assumeAtMost(low, joining(side.value, side, high), gap, conditions);
  } else if (const Variable *greatest = asVariable(low); greatest && greatest->op == Max) {
    for (const Form &side : greatest->operands)
      assumeAtMost(joining(side.value, side, low), high, gap, conditions);
  } else {
    conditions.push_back(high - low - Form::constant(gap));
    // An address seldom holds both sides, so each is also held to the other's extreme.
    if (!isInvariant(low) && !isInvariant(high)) {
      auto extreme = [&](const Form &side) {
        return add({.operands = {side, side}, .isInvariant = true});
      };
      conditions.push_back(extreme(high) - low - Form::constant(gap));
      conditions.push_back(high - extreme(low) - Form::constant(gap));
    }
  }
}

void Forms::assume(Value condition, const Axes &axes, bool truth, Conditions &conditions) {
  using enum arith::CmpIPredicate;
  Operation *op = condition.getDefiningOp();
  // A condition may use one value many times, so the walk is kept shallow.
  const llvm::SaveAndRestore deeper(depth,
                                    depth + isa_and_nonnull<arith::AndIOp, arith::OrIOp>(op) * 16);
  if (!op || depth >= MostDepth)
    return;
  if (const std::optional<Axes> behind = axesBehind(op, axes))
    return assume(op->getOperand(0), *behind, truth, conditions);
  if (isa<arith::XOrIOp>(op) && constantInteger(op->getOperand(1)) == -1)
    return assume(op->getOperand(0), axes, !truth, conditions);
  if (truth ? isa<arith::AndIOp>(op) : isa<arith::OrIOp>(op))
    for (const Value side : op->getOperands())
      assume(side, axes, truth, conditions);
  auto compare = dyn_cast<arith::CmpIOp>(op);
  if (!compare)
    return;
  const arith::CmpIPredicate predicate =
      truth ? compare.getPredicate() : arith::invertPredicate(compare.getPredicate());
  const Form a = exactly(compare.getLhs(), axes), b = exactly(compare.getRhs(), axes);
  if (predicate == slt || predicate == sle || predicate == eq)
    assumeAtMost(a, b, predicate == slt, conditions);
  if (predicate == sgt || predicate == sge || predicate == eq)
    assumeAtMost(b, a, predicate == sgt, conditions);
}

void Forms::assumeReached(Operation *op, Conditions &conditions) {
  for (; Operation *parent = op->getParentOp(); op = parent) {
    if (auto branch = dyn_cast<scf::IfOp>(parent))
      assume(branch.getCondition(), {}, op->getBlock() == branch.thenBlock(), conditions);
    if (auto loop = dyn_cast<scf::ForOp>(parent)) {
      const Form index =
          exactly(loop.getLowerBound(), {}) + tripsBefore(loop) * exactly(loop.getStep(), {});
      assumeAtMost(index, exactly(loop.getUpperBound(), {}), 1, conditions);
    }
  }
}

} // namespace despina::tile
