#include "tile/analysis/AffineForms.h"

#include "tile/analysis/Declined.h"
#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::tile {

/// A reshape may split axes. Each source index is then a sum of result indices.
static SmallVector<Polynomial> indicesBeforeReshape(ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
  SmallVector<Polynomial> indices(from.size());
  size_t next = to.size();
  for (size_t axis = from.size(); axis-- > 0;) {
    int64_t covered = 1;
    for (; covered < from[axis]; covered *= to[next])
      if (to[--next] != 1)
        indices[axis] = indices[axis] + Polynomial::constant(covered) *
                                            Polynomial::variable(AffineForms::index(next));
    need(covered == from[axis], reason::NotAffine);
  }
  return indices;
}

/// Rewrites a polynomial in the indices of the op's source as one in those of its result.
static void rearrange(Operation *op, Polynomial &polynomial) {
  if (!isa<ReshapeOp, PermuteOp>(op))
    return;
  ArrayRef<int64_t> from = shapeOf(op->getOperand(0).getType());
  SmallVector<Polynomial> indices(from.size());
  if (auto permute = dyn_cast<PermuteOp>(op))
    for (auto [axis, source] : llvm::enumerate(permute.getOrder()))
      indices[source] = Polynomial::variable(AffineForms::index(axis));
  else
    indices = indicesBeforeReshape(from, shapeOf(op->getResult(0).getType()));
  polynomial = polynomial.substitute([&](Polynomial::Variable variable) {
    return AffineForms::isScalar(variable) ? Polynomial::variable(variable)
                                           : indices[-1 - variable];
  });
}

static void rearrange(Operation *op, Inequality &inequality) {
  rearrange(op, inequality.lesser);
  rearrange(op, inequality.greater);
}

template <typename Function>
static AffineForm combine(AffineForm a, const AffineForm &b, Function function) {
  a.value = function(a.value, b.value);
  a.clamps.append(b.clamps);
  a.conditions.insert_range(b.conditions);
  return a;
}

bool AffineForms::isLaunchInvariant(Polynomial::Variable variable) {
  std::optional<uint32_t> step = isScalar(variable) ? guards.bound(scalar(variable)) : std::nullopt;
  return step && guards.isLaunchInvariant(*step);
}

Value AffineForms::build(ImplicitLocOpBuilder &builder, const Polynomial &polynomial,
                         unsigned bits) const {
  Value sum;
  for (const auto &[monomial, coefficient] : polynomial.terms()) {
    Value term = integerConstant(builder, coefficient, bits);
    for (Polynomial::Variable factor : monomial)
      term = builder.createOrFold<arith::MulIOp>(resize(builder, scalar(factor), bits), term);
    sum = sum ? arith::AddIOp::create(builder, sum, term) : term;
  }
  return sum ? sum : integerConstant(builder, 0, bits);
}

AffineForm AffineForms::opaque(Value value) {
  need(!isTile(value), reason::NotAffine);
  if (holdsPointers(value))
    return {.root = value};
  auto number = static_cast<int>(llvm::find(scalars, value) - scalars.begin());
  if (!llvm::is_contained(scalars, value))
    scalars.push_back(value);
  return {.value = Polynomial::variable(number)};
}

AffineForm AffineForms::wrapping(Value value) {
  if (!forms.contains(value)) {
    AffineForm form = derive(value);
    forms[value] = std::move(form);
  }
  return forms[value];
}

AffineForm AffineForms::exact(Value value) {
  Operation *op = value.getDefiningOp();
  if (isa_and_nonnull<SplatOp, arith::ExtSIOp>(op))
    return exact(op->getOperand(0));
  if (precision == Precision::Low32Bits)
    return elementBits(value.getType()) >= 32 ? wrapping(value) : opaque(value);
  std::optional<uint32_t> bound = guards.bound(value);
  if (!bound && !isTile(value))
    return opaque(value);
  AffineForm form = wrapping(value);
  need(bound.has_value(), reason::LoadedOffsets);
  if (!constantInteger(value) && !parameterNumber(value))
    form.conditions.insert(guards.overflowMargin(*bound, elementBits(value.getType())));
  return form;
}

/// Addresses wrap at 64 bits, so an offset of that width may too.
AffineForm AffineForms::ofElementCount(Value offset) {
  return elementBits(offset.getType()) == 64 ? wrapping(offset) : exact(offset);
}

// initial + increment * (index - lower) / step
AffineForm AffineForms::ofCarried(Value value) {
  std::optional<Recurrence> recurrence = recurrenceOf(value);
  if (!recurrence)
    return opaque(value);
  AffineForm increment;
  for (auto [amount, subtracted] : recurrence->increments) {
    AffineForm form = holdsPointers(value) ? ofElementCount(amount) : wrapping(amount);
    increment =
        subtracted ? combine(increment, form, std::minus()) : combine(increment, form, std::plus());
  }
  scf::ForOp loop = recurrence->loop;
  int64_t step = constantInteger(loop.getStep()).value_or(0);
  std::optional<Polynomial> rate = step > 0 ? increment.value.divideBy(step) : std::nullopt;
  if (!rate)
    return opaque(value);
  increment.value = *rate;
  AffineForm distance =
      combine(opaque(loop.getInductionVar()), exact(loop.getLowerBound()), std::minus());
  return combine(wrapping(recurrence->initial), combine(increment, distance, std::multiplies()),
                 std::plus());
}

/// `x % n`, `min(x, n - 1)` and `where(x < n, x, y)` are all `x` while `x < n`.
AffineForm AffineForms::ofClamp(Operation *op) {
  if (auto select = dyn_cast<arith::SelectOp>(op)) {
    MaskForm mask = ofMask(select.getCondition());
    need(mask.isComplete, reason::NotAffine);
    AffineForm form = exact(select.getTrueValue());
    for (const MaskForm::Term &term : mask.terms) {
      form.clamps.push_back(term.inequality);
      form.conditions.insert_range(term.conditions);
    }
    return form;
  }
  AffineForm x = exact(op->getOperand(0)), limit = exact(op->getOperand(1));
  x.clamps.push_back({x.value, limit.value + Polynomial::constant(isa<arith::MinSIOp>(op))});
  if (isa<arith::RemSIOp>(op)) {
    std::optional<uint32_t> dividend = guards.bound(op->getOperand(0));
    need(dividend.has_value(), reason::NotAffine);
    x.conditions.insert(*dividend);
  }
  return combine(x, limit, [](const Polynomial &kept, const Polynomial &) { return kept; });
}

AffineForm AffineForms::derive(Value value) {
  if (std::optional<int64_t> constant = constantInteger(value))
    return {.value = Polynomial::constant(*constant)};
  Operation *op = value.getDefiningOp();
  if (!op)
    return ofCarried(value);
  auto binary = [&](auto function) {
    AffineForm lhs = wrapping(op->getOperand(0));
    return combine(lhs, wrapping(op->getOperand(1)), function);
  };
  return TypeSwitch<Operation *, AffineForm>(op)
      .Case([&](IotaOp iota) {
        return AffineForm{.value = iota.getType().getNumElements() == 1
                                       ? Polynomial()
                                       : Polynomial::variable(index(0))};
      })
      .Case<SplatOp, BroadcastOp, ReshapeOp, PermuteOp>([&](auto) {
        AffineForm form = wrapping(op->getOperand(0));
        rearrange(op, form.value);
        for (Inequality &clamp : form.clamps)
          rearrange(op, clamp);
        return form;
      })
      // As a variable, a scalar's hint still tells of its alignment.
      .Case([&](HintOp hint) { return isTile(value) ? wrapping(hint.getSource()) : opaque(value); })
      .Case([&](arith::AddIOp) { return binary(std::plus()); })
      .Case([&](arith::SubIOp) { return binary(std::minus()); })
      .Case([&](arith::MulIOp) { return binary(std::multiplies()); })
      .Case([&](arith::TruncIOp cut) {
        return isTile(value) ? wrapping(cut.getIn()) : opaque(value);
      })
      .Case([&](arith::ExtSIOp extend) { return exact(extend.getIn()); })
      .Case([&](OffsetOp offset) {
        AffineForm base = wrapping(offset.getBase());
        return combine(base, ofElementCount(offset.getOffset()), std::plus());
      })
      .Case<arith::RemSIOp, arith::MinSIOp, arith::SelectOp>([&](auto) {
        need(!holdsPointers(value) || !isTile(value), reason::NotAffine);
        return isTile(value) ? ofClamp(op) : opaque(value);
      })
      .Default([&](Operation *) { return opaque(value); });
}

MaskForm::Term AffineForms::ofComparison(arith::CmpIOp comparison) {
  using enum arith::CmpIPredicate;
  arith::CmpIPredicate predicate = comparison.getPredicate();
  AffineForm lesser = exact(comparison.getLhs()), greater = exact(comparison.getRhs());
  need(llvm::is_contained({slt, sle, sgt, sge}, predicate) && lesser.clamps.empty() &&
           greater.clamps.empty(),
       reason::NotAffine);
  if (predicate == sgt || predicate == sge)
    std::swap(lesser, greater);
  lesser.conditions.insert_range(greater.conditions);
  return {
      {lesser.value, greater.value + Polynomial::constant(predicate == sle || predicate == sge)},
      lesser.conditions,
      comparison};
}

MaskForm AffineForms::ofMask(Value mask, SmallVectorImpl<Value> *flags) {
  Operation *op = mask.getDefiningOp();
  MaskForm form;
  try {
    if (auto both = dyn_cast_if_present<arith::AndIOp>(op)) {
      form = ofMask(both.getLhs(), flags);
      MaskForm other = ofMask(both.getRhs(), flags);
      form.terms.append(other.terms);
      form.isComplete &= other.isComplete;
    } else if (isa_and_nonnull<BroadcastOp, ReshapeOp, PermuteOp>(op)) {
      form = ofMask(op->getOperand(0), flags);
      for (MaskForm::Term &term : form.terms)
        rearrange(op, term.inequality);
    } else if (flags && isa_and_nonnull<SplatOp>(op)) {
      flags->push_back(op->getOperand(0));
    } else {
      need(isa_and_nonnull<arith::CmpIOp>(op), reason::NotAffine);
      form.terms.push_back(ofComparison(cast<arith::CmpIOp>(op)));
    }
  } catch (const Declined &) {
    return {.isComplete = false};
  }
  return form;
}

} // namespace despina::tile
