// Range: the bounds of a `range` loop, in the form that `scf.for` needs.
//
// A step that is evidently positive is kept. Any other loop counts its trips upward:
//
//   for i in range(a, b, s)  ==>  for t in range(trips(a, b, s)): i = a + t * s
#pragma once

#include "frontend/semantics/Session.h"

namespace despina::frontend {

class Range {
public:
  /// With `perElement` the bounds may be tiles, and so may `upper`, which then counts trips.
  Range(const Value &start, const Value &stop, const Value &stride, bool perElement);

  /// The user's index, when the loop's own is `counter`.
  Value indexAt(const Value &counter) const;
  /// The counter's next value, or `upper` if that is less. Unlike a plain sum, it cannot wrap.
  Value after(const Value &counter) const;

  /// Of one type, `int32` or `int64`. The step is positive.
  Value lower, upper, step;

private:
  DType indexType;
  /// The bounds are computed in 64 bits, as addresses are, since the index may be one.
  bool isWidened;
  /// The user's start and step, if the loop counts trips.
  std::optional<std::pair<Value, Value>> origin;
};

} // namespace despina::frontend
