// Operations that combine many elements: reductions, scans, histograms and matrix products.
#pragma once

#include "frontend/semantics/Session.h"

#include <functional>

namespace despina::frontend {

/// Takes one scalar per source for the left value, then as many for the right.
using Combiner = std::function<std::vector<Value>(const std::vector<Value> &)>;

std::vector<Value> reduce(const std::vector<Value> &sources, int64_t axis, const Combiner &combine);
std::vector<Value> scan(const std::vector<Value> &sources, int64_t axis, const Combiner &combine,
                        bool reverse);
Value histogram(const Value &source, int64_t bins, const std::optional<Value> &mask);

/// `a @ b + acc`, with any number of leading batch axes. `result` is only a wish: it counts where
/// the operands allow a choice and there is no `acc`.
Value dot(const Value &a, const Value &b, const std::optional<Value> &acc,
          const std::string &precision, std::optional<int64_t> maxImpreciseAcc, DType result);

/// `expanded`, marked as the product of these matrices and scales, which a GPU may compute
/// directly.
Value dotScaled(const Value &a, const Value &b, const Value &acc, const Value &aScales,
                const Value &bScales, Value expanded);

} // namespace despina::frontend
