#include "frontend/walker/Range.h"

#include "frontend/semantics/Arithmetic.h"
#include "frontend/semantics/Conversions.h"
#include "frontend/semantics/Shapes.h"
#include "frontend/semantics/Widening.h"

namespace despina::frontend {

/// How many values `range(start, stop, step)` has, for a positive `step`.
static Value upwardTrips(const Value &start, const Value &stop, const Value &step) {
  // The distance may pass the largest signed value, and the step be the negation of the least.
  DType natural = DType::integer(start.dtype.bits(), /*isSigned=*/false);
  Literal one = Literal::ofInteger(1);
  Value gap = cast(subtract(subtract(stop, start), one), natural);
  Value trips = add(cast(truncatingDivide(gap, cast(step, natural)), start.dtype), one);
  return where(compare(Relation::Less, start, stop), trips, Literal::ofInteger(0));
}

static Value tripCount(const Value &start, const Value &stop, const Value &step) {
  if (std::optional<Literal> known = knownValue(step); known && known->integer < 0)
    return upwardTrips(stop, start, negate(step));
  // A step of zero is taken to go from `stop` to `stop`, which is no trip at all.
  Value zero = integerConstant(0, step.dtype);
  Value rises = compare(Relation::Greater, step, zero), falls = compare(Relation::Less, step, zero);
  return upwardTrips(where(rises, start, stop), where(falls, start, stop), absolute(step));
}

Range::Range(const Value &start, const Value &stop, const Value &stride, bool perElement) {
  for (const Value &bound : {start, stop, stride})
    if (!bound.dtype.isInteger() || (!perElement && elementCount(bound.shape) != 1))
      throw Mistake("range needs integer scalars, got ", bound);
  if (std::optional<Literal> known = knownValue(stride); known && known->integer == 0)
    throw Mistake("the step of a range must not be zero");

  indexType = promoteIntegers(promoteIntegers(start.dtype, stop.dtype), stride.dtype);
  bool fitsInt32 = indexType.bits() < 32 || indexType == Scalar::Int32;
  isWidened = mayBeWidened(start) || mayBeWidened(stop) || mayBeWidened(stride);
  DType counterType = fitsInt32 && !isWidened ? Scalar::Int32 : Scalar::Int64;
  auto counted = [&](const Value &bound) {
    Value converted = cast(perElement ? bound : reshape(bound, {}), counterType);
    return isWidened ? exact(converted) : converted;
  };
  lower = counted(start);
  upper = counted(stop);
  step = counted(stride);
  if (!perElement && builder().isEvidentlyPositive(step.handle))
    return;
  origin = {lower, step};
  upper = tripCount(lower, upper, step);
  lower = integerConstant(0, counterType);
  step = integerConstant(1, counterType);
}

Value Range::after(const Value &counter) const {
  DType natural = DType::integer(counter.dtype.bits(), /*isSigned=*/false);
  Value stride = minimum(cast(subtract(upper, counter), natural), step, /*propagateNaN=*/false);
  Value next = add(counter, cast(stride, counter.dtype));
  return isWidened ? next : sealed(next);
}

Value Range::indexAt(const Value &counter) const {
  Value index = origin ? add(origin->first, multiply(counter, origin->second)) : counter;
  return cast(isWidened && indexType == Scalar::Int32 ? exact(index) : index, indexType);
}

} // namespace despina::frontend
