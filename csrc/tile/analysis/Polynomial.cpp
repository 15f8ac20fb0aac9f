#include "tile/analysis/Polynomial.h"

#include "tile/analysis/Declined.h"

#include <llvm/ADT/STLExtras.h>

namespace despina::tile {

/// Far beyond any address that a person writes. Repeated squaring would otherwise never end.
static constexpr size_t mostTerms = 64;
static constexpr size_t mostFactors = 16;

void Polynomial::addTerm(const Monomial &monomial, __int128_t coefficient) {
  __int128_t sum = coefficients[monomial] + coefficient;
  need(sum == static_cast<int64_t>(sum) && coefficients.size() <= mostTerms &&
           monomial.size() <= mostFactors,
       reason::IntricateAddress);
  if (sum == 0)
    coefficients.erase(monomial);
  else
    coefficients[monomial] = static_cast<int64_t>(sum);
}

Polynomial Polynomial::constant(int64_t value) {
  Polynomial result;
  result.addTerm({}, value);
  return result;
}

Polynomial Polynomial::variable(Variable name) {
  Polynomial result;
  result.addTerm({name}, 1);
  return result;
}

Polynomial Polynomial::operator+(const Polynomial &other) const {
  Polynomial sum = *this;
  for (const auto &[monomial, coefficient] : other.coefficients)
    sum.addTerm(monomial, coefficient);
  return sum;
}

Polynomial Polynomial::operator-(const Polynomial &other) const {
  return *this + other * constant(-1);
}

Polynomial Polynomial::operator*(const Polynomial &other) const {
  Polynomial product;
  for (const auto &[left, a] : coefficients)
    for (const auto &[right, b] : other.coefficients) {
      Monomial factors;
      std::ranges::merge(left, right, std::back_inserter(factors));
      product.addTerm(factors, __int128_t{a} * b);
    }
  return product;
}

std::optional<Polynomial> Polynomial::divideBy(int64_t divisor) const {
  Polynomial quotient;
  for (const auto &[monomial, coefficient] : coefficients) {
    if (coefficient % divisor != 0)
      return std::nullopt;
    quotient.addTerm(monomial, coefficient / divisor);
  }
  return quotient;
}

Polynomial Polynomial::substitute(llvm::function_ref<Polynomial(Variable)> replacement) const {
  Polynomial sum;
  for (const auto &[monomial, coefficient] : coefficients) {
    Polynomial term = constant(coefficient);
    for (Variable factor : monomial)
      term = term * replacement(factor);
    sum = sum + term;
  }
  return sum;
}

Polynomial Polynomial::termsOf(llvm::function_ref<bool(Variable)> keep) const {
  Polynomial kept;
  for (const auto &[monomial, coefficient] : coefficients)
    if (llvm::all_of(monomial, keep))
      kept.addTerm(monomial, coefficient);
  return kept;
}

Polynomial Polynomial::factorOf(Variable name) const {
  Polynomial factor;
  for (const auto &[monomial, coefficient] : coefficients) {
    Monomial rest = monomial;
    if (auto *found = llvm::find(rest, name); found != rest.end()) {
      rest.erase(found);
      factor.addTerm(rest, coefficient);
    }
  }
  return factor;
}

} // namespace despina::tile
