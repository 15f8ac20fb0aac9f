// Making tiles, broadcasting them, and rearranging their elements.
#pragma once

#include "frontend/semantics/Session.h"

namespace despina::frontend {

inline constexpr int64_t MaxTileElements = 1 << 20;

/// Throws Mistake unless a tile may have `shape`. Every limit on extents is enforced here.
void checkShape(const Shape &shape);
/// `axis` counted from the front. It may be negative, as in NumPy.
unsigned checkAxis(int64_t axis, const Value &value);

Value arange(int64_t start, int64_t end);

/// The shape that both broadcast to, by NumPy's rules.
Shape commonShape(const Shape &a, const Shape &b);
Shape commonShape(const std::vector<Value> &values);
Value broadcastTo(const Value &value, const Shape &shape);
std::vector<Value> broadcastTogether(std::vector<Value> values);

Value reshape(const Value &value, const Shape &shape);
Value permute(const Value &value, const std::vector<int64_t> &order);
/// Along each axis, `count` elements from `start` on, by `step`. They lie within `value`.
Value slice(const Value &value, const Shape &starts, const Shape &steps, const Shape &counts);
/// The elements at a run-time `index` along `axis`, which stays with extent 1. A negative index
/// counts from the end, and one out of range fails an assertion.
Value take(const Value &value, const Value &index, unsigned axis);
Value join(const Value &first, const Value &second);
std::pair<Value, Value> split(const Value &value);
/// An index out of range fails an assertion in debug mode. Otherwise it gives zero, since
/// kernels gather lanes that they then discard.
Value gather(const Value &source, const Value &indices, int64_t axis);

} // namespace despina::frontend
