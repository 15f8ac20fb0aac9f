// FormBounds: launch steps that bound forms, where some conditions hold.
//
// Interval arithmetic alone would let the last tile of `x + (pid * 64 + place) * stride` overhang
// its tensor. So a sum that a condition limits, here by `pid * 64 + place < n`, is looked for in
// the form, bounded as a whole, and clamped.
#pragma once

#include "tile/analysis/Forms.h"

namespace despina::tile {

class FormBounds {
public:
  FormBounds(const Forms &forms, GuardBuilder &steps, Conditions conditions, unsigned nesting = 0);

  /// Throws Declined if the form is too intricate.
  uint32_t of(const Form &form);

private:
  /// The conditions `scale * sum + fixed >= 0` on one sum of terms that vary.
  struct Limit {
    struct Side {
      int64_t scale;
      Form fixed;
    };
    Polynomial sum;
    std::vector<Side> sides;
  };

  void addLimit(const Form &condition);
  uint32_t limited(Polynomial value, size_t firstLimit);
  uint32_t clamped(size_t limit);
  uint32_t termByTerm(const Polynomial &value);
  uint32_t product(int64_t coefficient, const Polynomial::Monomial &factors);
  uint32_t ofVariable(Polynomial::Variable name);
  uint32_t doubted(uint32_t step, const std::set<unsigned> &doubts);
  std::optional<Polynomial> multipleIn(const Polynomial &value, const Polynomial &sum) const;
  Polynomial::Monomial varyingIn(const Polynomial::Monomial &factors) const;

  const Forms &forms;
  GuardBuilder &steps;
  Conditions conditions;
  unsigned nesting;
  std::vector<Limit> limits;
  std::map<Polynomial::Variable, uint32_t> variables;
  std::map<size_t, uint32_t> clamps;
  std::map<unsigned, uint32_t> slacks;
};

} // namespace despina::tile
