#include "tile/analysis/FormBounds.h"

#include "tile/analysis/Declined.h"

#include <numeric>

namespace despina::tile {

using enum LaunchStep::Op;
using Monomial = Polynomial::Monomial;

/// Each side of a choice is bounded afresh under its own conditions, to this depth.
static constexpr unsigned MostNesting = 3;

FormBounds::FormBounds(const Forms &forms, GuardBuilder &steps, Conditions given, unsigned nesting)
    : forms(forms), steps(steps), conditions(std::move(given)), nesting(nesting) {
  for (const Form &condition : conditions)
    addLimit(condition);
  // A shorter sum may be part of a longer one.
  std::ranges::sort(limits, std::greater(),
                    [](const Limit &limit) { return limit.sum.terms().size(); });
}

void FormBounds::addLimit(const Form &condition) {
  const Polynomial fixed =
      condition.value.termsOf([&](int name) { return forms.variable(name).isInvariant; });
  Polynomial sum = condition.value - fixed;
  int64_t scale = 0;
  for (const auto &[factors, coefficient] : sum.terms()) {
    need(coefficient != INT64_MIN, reason::IntricateMask);
    scale = std::gcd(scale, coefficient);
  }
  if (scale == 0)
    return;
  // Dividing by the common factor is what rounds a loop's end down to its last index.
  sum = sum.divideBy(scale).value();
  if (sum.terms().begin()->second < 0) {
    sum = Polynomial() - sum;
    scale = -scale;
  }
  const auto found = std::ranges::find(limits, sum, &Limit::sum);
  Limit &limit = found != limits.end() ? *found : limits.emplace_back(Limit{sum});
  limit.sides.push_back({scale, {fixed, condition.doubts}});
}

Monomial FormBounds::varyingIn(const Monomial &factors) const {
  Monomial varying = factors;
  llvm::erase_if(varying, [&](int name) { return forms.variable(name).isInvariant; });
  return varying;
}

/// The invariant by which `sum` is multiplied in `value`, if that accounts for all of its terms.
std::optional<Polynomial> FormBounds::multipleIn(const Polynomial &value,
                                                 const Polynomial &sum) const {
  auto isInSum = [&](const auto &term) {
    return llvm::any_of(sum.terms(), [&](const auto &own) {
      return varyingIn(own.first) == varyingIn(term.first);
    });
  };
  for (const auto &[factors, coefficient] : sum.terms()) {
    Polynomial cofactor = value;
    for (const int name : factors)
      cofactor = cofactor.factorOf(name);
    cofactor = cofactor.termsOf([&](int name) { return forms.variable(name).isInvariant; });
    const std::optional<Polynomial> multiple =
        (cofactor * Polynomial::constant(coefficient < 0 ? -1 : 1)).divideBy(std::abs(coefficient));
    if (!multiple || multiple->terms().empty())
      continue;
    const Polynomial rest = value - *multiple * sum;
    if (llvm::none_of(rest.terms(), isInSum))
      return multiple;
  }
  return std::nullopt;
}

uint32_t FormBounds::of(const Form &form) { return doubted(limited(form.value, 0), form.doubts); }

uint32_t FormBounds::limited(Polynomial value, size_t firstLimit) {
  uint32_t total = steps.constant(0);
  for (size_t limit = firstLimit; limit < limits.size(); ++limit) {
    const std::optional<Polynomial> multiple = multipleIn(value, limits[limit].sum);
    if (!multiple)
      continue;
    value = value - *multiple * limits[limit].sum;
    total =
        steps.combine(Add, steps.combine(Multiply, clamped(limit), termByTerm(*multiple)), total);
  }
  return steps.combine(Add, total, termByTerm(value));
}

uint32_t FormBounds::clamped(size_t limit) {
  if (const auto found = clamps.find(limit); found != clamps.end())
    return found->second;
  uint32_t step = limited(limits[limit].sum, limit + 1);
  // No condition may vouch for itself.
  FormBounds unconditional(forms, steps, {}, MostNesting);
  for (const auto &[scale, fixed] : limits[limit].sides) {
    // A quotient that is rounded towards zero errs on the safe side, for either kind of end.
    const Polynomial scaledEnd = scale < 0 ? fixed.value : Polynomial() - fixed.value;
    const uint32_t end =
        steps.combine(Divide, unconditional.termByTerm(scaledEnd), steps.constant(std::abs(scale)));
    const uint32_t cut =
        steps.combine(scale < 0 ? Min : Max, step, unconditional.doubted(end, fixed.doubts));
    // Only one end moves, however little is known of the limit.
    step = scale < 0 ? steps.combine(Between, step, cut) : steps.combine(Between, cut, step);
  }
  return clamps[limit] = step;
}

uint32_t FormBounds::termByTerm(const Polynomial &value) {
  // Terms that vary alike are summed first, since `i * a - i * b` spans less than its two parts.
  std::map<Monomial, uint32_t> multiples;
  for (const auto &[factors, coefficient] : value.terms()) {
    Monomial invariants = factors;
    llvm::erase_if(invariants, [&](int name) { return !forms.variable(name).isInvariant; });
    uint32_t &sum = multiples.try_emplace(varyingIn(factors), steps.constant(0)).first->second;
    sum = steps.combine(Add, product(coefficient, invariants), sum);
  }
  uint32_t total = steps.constant(0);
  for (const auto &[factors, multiple] : multiples)
    total = steps.combine(
        Add, factors.empty() ? multiple : steps.combine(Multiply, product(1, factors), multiple),
        total);
  return total;
}

uint32_t FormBounds::product(int64_t coefficient, const Monomial &factors) {
  uint32_t step = steps.constant(coefficient);
  for (const int name : factors)
    step = steps.combine(Multiply, ofVariable(name), step);
  return step;
}

uint32_t FormBounds::ofVariable(Polynomial::Variable name) {
  const Forms::Variable &variable = forms.variable(name);
  if (variable.step)
    return *variable.step;
  if (const auto found = variables.find(name); found != variables.end())
    return found->second;
  auto operand = [&](size_t side) {
    if (variable.given[side].empty() || nesting == MostNesting)
      return of(variable.operands[side]);
    Conditions both = variable.given[side];
    llvm::append_range(both, conditions);
    return FormBounds(forms, steps, std::move(both), nesting + 1).of(variable.operands[side]);
  };
  const uint32_t lhs = operand(0), rhs = operand(1);
  return variables[name] = variable.op == Between
                               ? either(steps, lhs, rhs)
                               : steps.add({variable.op, uint8_t(variable.bits), lhs, rhs});
}

/// Gives `step` as it is, unless a doubt fails. It may then be anything.
uint32_t FormBounds::doubted(uint32_t step, const std::set<unsigned> &doubts) {
  for (const unsigned number : doubts) {
    if (!slacks.contains(number)) {
      const auto &[value, bits] = forms.doubt(number);
      const uint32_t room = steps.constant(int64_t{1} << (std::min(bits, 63U) - 1));
      // The quotient is zero if the value fits. Any other overflows a step of one bit.
      const uint32_t excess = steps.combine(Divide, limited(value, 0), room);
      const uint32_t flag = steps.add({Multiply, 1, excess, steps.constant(2)});
      slacks[number] = steps.combine(Multiply, flag, steps.constant(INT64_MIN));
    }
    step = steps.combine(Add, step, slacks[number]);
  }
  return step;
}

} // namespace despina::tile
