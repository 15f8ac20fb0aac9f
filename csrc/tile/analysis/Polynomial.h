// Polynomial: a sum of products of integer variables.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/ADT/SmallVector.h>

#include <map>
#include <optional>

namespace despina::tile {

class Polynomial {
public:
  /// What a variable stands for is up to the user.
  using Variable = int;
  /// The factors of one term, sorted.
  using Monomial = llvm::SmallVector<Variable, 3>;

  Polynomial() = default;
  static Polynomial constant(int64_t value);
  static Polynomial variable(Variable name);

  /// Each term's coefficient, which is never zero.
  const std::map<Monomial, int64_t> &terms() const { return coefficients; }

  /// These throw Declined if a coefficient overflows, or the terms grow too many.
  Polynomial operator+(const Polynomial &other) const;
  Polynomial operator-(const Polynomial &other) const;
  Polynomial operator*(const Polynomial &other) const;
  bool operator==(const Polynomial &) const = default;

  /// Succeeds if `divisor`, which is positive, divides every coefficient.
  std::optional<Polynomial> divideBy(int64_t divisor) const;
  Polynomial substitute(llvm::function_ref<Polynomial(Variable)> replacement) const;
  /// The terms all of whose factors satisfy `keep`.
  Polynomial termsOf(llvm::function_ref<bool(Variable)> keep) const;
  /// The terms that have `name` as a factor, each divided by it.
  Polynomial factorOf(Variable name) const;

private:
  void addTerm(const Monomial &monomial, __int128_t coefficient);

  std::map<Monomial, int64_t> coefficients;
};

} // namespace despina::tile
