#include "tile/analysis/FactRules.h"

using namespace llvm;

namespace despina::tile::rules {

using enum LaunchStep::Op;

/// The guess for a factor that is not a constant. Such a factor is usually a row's pitch.
static constexpr float typicalPitch = 1e4F;
/// No tile has a run longer than this many index bits.
static constexpr unsigned longestRunBits = 20;

static Facts constantLike(const Facts &like, int64_t value) {
  return Facts::constant(like.width, value, like.strides.size());
}

/// Cuts what was worked out in 64 bits to the type's width, and notices constants.
static Facts settle(Facts facts) {
  facts.origin = facts.origin.wrap(facts.width);
  for (Stride &stride : facts.strides) {
    stride.change = stride.change.wrap(facts.width);
    stride.guess = stride.change.isExact() ? std::abs(static_cast<float>(stride.change.residue()))
                                           : std::min(stride.guess, 1e18F);
  }
  if (facts.range.low == facts.range.high)
    return constantLike(facts, facts.range.low);
  Congruence all = facts.elements();
  return all.isExact() ? constantLike(facts, all.residue()) : facts;
}

static Facts withRange(Facts facts, Interval range) {
  facts.range = range;
  return settle(std::move(facts));
}

Facts opaque(unsigned width, ArrayRef<const Facts *> operands) {
  Facts result = Facts::splat(Facts::unknown(width, {}), operands.front()->strides.size());
  for (const Facts *operand : operands)
    for (auto [stride, source] : zip_equal(result.strides, operand->strides))
      if (!source.isZero())
        stride = {};
  return result;
}

/// Adds what holds of every element to facts that knew only where they are constant.
static Facts withElements(Facts facts, Congruence elements) {
  facts.origin = elements;
  for (Stride &stride : facts.strides)
    if (!stride.isZero())
      stride.change = elements - elements;
  return settle(std::move(facts));
}

static Facts addOrSubtract(const Facts &a, const Facts &b, LaunchStep::Op op) {
  auto apply = [&](Congruence x, Congruence y) { return op == Add ? x + y : x - y; };
  Facts result = a;
  result.origin = apply(a.origin, b.origin);
  for (auto [stride, other] : zip_equal(result.strides, b.strides))
    stride = {apply(stride.change, other.change), stride.guess + other.guess};
  return withRange(result, applyToIntervals(op, a.range, b.range, a.width));
}

Facts add(const Facts &a, const Facts &b) { return addOrSubtract(a, b, Add); }
Facts subtract(const Facts &a, const Facts &b) { return addOrSubtract(a, b, Subtract); }

static float likelySize(const Facts &factor) {
  std::optional<int64_t> value = factor.asConstant();
  return value ? std::abs(static_cast<float>(*value)) : typicalPitch;
}

// a'b' - ab = (a' - a) b' + a (b' - b)
Facts multiply(const Facts &a, const Facts &b) {
  Facts result = a;
  result.origin = a.origin * b.origin;
  Congruence anyA = a.elements(), anyB = b.elements();
  for (auto [stride, other] : zip_equal(result.strides, b.strides))
    stride = {stride.change * anyB + anyA * other.change,
              stride.guess * likelySize(b) + likelySize(a) * other.guess};
  return withRange(result, applyToIntervals(Multiply, a.range, b.range, a.width));
}

/// Whether the range is too narrow for this exact stride to hide a wrap around.
static bool cannotWrap(const Facts &a, Congruence change) {
  __int128_t span = __int128_t{a.range.high} - a.range.low, size = change.residue();
  return span + std::max(size, -size) < __int128_t{1} << a.width;
}

namespace {

/// A value as `number * 2^k + offset`, where `0 <= offset < 2^k`.
struct Blocks {
  Facts number;
  Interval offsets;
};

} // namespace

/// Succeeds if the lowest `k` bits of every element are known, and no stride carries out of them.
static std::optional<Blocks> splitIntoBlocks(const Facts &a, unsigned k) {
  if (a.origin.bits() < k || k >= a.width || k > 56)
    return std::nullopt;
  int64_t size = int64_t{1} << k, start = a.origin.residue() & (size - 1);
  Blocks blocks{a, {start, start}};
  blocks.number.origin = a.origin.shiftRight(k);
  blocks.number.range = {a.range.low >> k, a.range.high >> k};
  for (Stride &stride : blocks.number.strides) {
    if (stride.change.bits() < k)
      return std::nullopt;
    int64_t residue = stride.change.residue();
    bool staysInside = stride.change.isExact() && -size < residue && residue < size;
    int64_t inside = staysInside ? residue : residue & (size - 1);
    (inside < 0 ? blocks.offsets.low : blocks.offsets.high) += inside;
    Congruence rest = stride.change - Congruence::exactly(inside);
    if (rest.isExact() && !staysInside && !cannotWrap(a, stride.change))
      rest = rest.limit(std::min(a.width, 63U));
    stride = {rest.shiftRight(k), stride.guess / static_cast<float>(size)};
  }
  if (blocks.offsets.low < 0 || blocks.offsets.high >= size)
    return std::nullopt;
  return blocks;
}

/// Per index bit, whether it leaves each element within its aligned block of `2^k` integers.
static SmallVector<bool> staysInBlock(const Facts &a, unsigned k) {
  SmallVector<bool> stays(a.strides.size());
  // Staying within a smaller block is enough.
  k = a.strides.empty() ? 0 : std::min({k, a.origin.bits(), longestRunBits});
  for (unsigned smaller = 0; smaller <= k; ++smaller)
    if (std::optional<Blocks> blocks = splitIntoBlocks(a, smaller))
      for (auto [stay, stride] : zip_equal(stays, blocks->number.strides))
        stay |= stride.isZero();
  return stays;
}

/// `a / b`, where the division treats alike all integers of an aligned block of `2^k`.
static Facts quotientOfBlocks(const Facts &a, const Facts &b, unsigned k, float divisor) {
  Facts result = opaque(a.width, {&a, &b});
  for (auto [stride, stays, dividend, other] :
       zip_equal(result.strides, staysInBlock(a, k), a.strides, b.strides)) {
    if (other.isZero())
      stride = stays ? other : Stride{{}, dividend.guess / divisor};
  }
  return result;
}

static Facts shiftRightBy(const Facts &a, unsigned k, bool isSigned) {
  std::optional<Blocks> blocks = splitIntoBlocks(a, k);
  Facts result =
      blocks ? blocks->number
             : quotientOfBlocks(a, constantLike(a, 1), k, std::ldexp(1.0F, static_cast<int>(k)));
  if (isSigned || a.isNonNegative() || k == 0)
    return withRange(result, {a.range.low >> k, a.range.high >> k});
  // The two kinds of shift differ only in the bits that they bring in.
  result.origin = result.origin.limit(a.width - k);
  for (Stride &stride : result.strides)
    if (!stride.isZero())
      stride.change = stride.change.limit(a.width - k);
  return withRange(result, {0, anyInteger(a.width - k + 1).high});
}

static std::optional<unsigned> shiftCount(const Facts &count) {
  std::optional<int64_t> value = count.asConstant();
  return value && *value >= 0 && *value < count.width ? std::optional<unsigned>(*value)
                                                      : std::nullopt;
}

Facts shiftLeft(const Facts &a, const Facts &count) {
  if (std::optional<unsigned> k = shiftCount(count))
    return multiply(a, constantLike(a, static_cast<int64_t>(uint64_t{1} << *k)));
  return opaque(a.width, {&a, &count});
}

Facts shiftRight(const Facts &a, const Facts &count, bool isSigned) {
  std::optional<unsigned> k = shiftCount(count);
  return k ? shiftRightBy(a, *k, isSigned) : opaque(a.width, {&a, &count});
}

Facts divide(const Facts &a, const Facts &b, bool isSigned) {
  // Rounding toward zero splits blocks of negative numbers: -16 / 16 differs from -15 / 16.
  bool roundsDown = !isSigned || a.isNonNegative();
  unsigned k = b.elements().zeros();
  int64_t divisor = b.asConstant().value_or(0);
  if (divisor > 0 && isPowerOf2_64(divisor) && (roundsDown || a.elements().zeros() >= k))
    return shiftRightBy(a, k, isSigned);

  Facts result = quotientOfBlocks(a, b, roundsDown ? k : 0, std::max(likelySize(b), 1.0F));
  if (isSigned || (a.isNonNegative() && b.isNonNegative()))
    return withRange(result, applyToIntervals(Divide, a.range, b.range, a.width));
  return result;
}

/// `a` less a part of itself, which leaves it as likely to be contiguous as it was.
static Facts leftOver(const Facts &a, const Facts &taken, Interval range) {
  Facts result = subtract(a, taken);
  for (auto [stride, source] : zip_equal(result.strides, a.strides))
    if (source.guess != 0)
      stride.guess = source.guess;
  return withRange(result, range);
}

Facts remainder(const Facts &a, const Facts &b, bool isSigned) {
  Interval range = anyInteger(a.width);
  if (isSigned || (a.isNonNegative() && b.isNonNegative()))
    range = applyToIntervals(Remainder, a.range, b.range, a.width);
  else if (b.range.low > 0)
    range = {0, b.range.high - 1};
  return leftOver(a, multiply(divide(a, b, isSigned), b), range);
}

Facts bitwiseAnd(const Facts &a, const Facts &b) {
  if (a.asConstant() && !b.asConstant())
    return bitwiseAnd(b, a);
  if (std::optional<int64_t> mask = b.asConstant()) {
    if (*mask == 0 || *mask == -1)
      return *mask == 0 ? b : a;
    if (uint64_t low = *mask < 0 ? ~*mask : *mask; isMask_64(low)) {
      unsigned k = std::bit_width(low);
      Facts high = shiftLeft(shiftRightBy(a, k, true), constantLike(a, k));
      return *mask < 0 ? high : leftOver(a, high, {0, *mask});
    }
  }
  Congruence x = a.elements(), y = b.elements();
  unsigned bits = std::max({std::min(x.bits(), y.bits()), x.zeros(), y.zeros()});
  Facts result = opaque(a.width, {&a, &b});
  for (const Facts *operand : {&a, &b})
    if (operand->isNonNegative())
      result.range = {0, std::min(result.range.high, operand->range.high)};
  return withElements(result, Congruence(x.residue() & y.residue(), bits));
}

Facts bitwiseOr(const Facts &a, const Facts &b, bool isExclusive) {
  auto fitsBelow = [](const Facts &low, const Facts &high) {
    return low.isNonNegative() && low.range.high >> std::min(high.elements().zeros(), 63U) == 0;
  };
  if (fitsBelow(a, b) || fitsBelow(b, a))
    return add(a, b);
  Congruence x = a.elements(), y = b.elements();
  Facts result = opaque(a.width, {&a, &b});
  if (a.isNonNegative() && b.isNonNegative())
    result.range = {0, anyInteger(std::bit_width<uint64_t>(a.range.high | b.range.high) + 1).high};
  int64_t residue = isExclusive ? x.residue() ^ y.residue() : x.residue() | y.residue();
  return withElements(result, Congruence(residue, std::min(x.bits(), y.bits())));
}

Facts extend(const Facts &a, unsigned width, bool isSigned) {
  bool keepsValues = isSigned || a.isNonNegative();
  Facts result = a;
  result.width = width;
  for (auto [stride, stays] : zip_equal(result.strides, staysInBlock(a, a.width - 1)))
    if (!stays && !(keepsValues && cannotWrap(a, stride.change)))
      stride.change = stride.change.limit(a.width);
  if (keepsValues)
    return settle(result);
  result.origin = a.origin.limit(a.width);
  return withRange(result, {0, anyInteger(a.width + 1).high});
}

Facts truncate(const Facts &a, unsigned width) {
  Facts result = a;
  result.width = width;
  return withRange(result, applyToIntervals(Add, a.range, {}, width));
}

// If the offsets within blocks always compare the same way, the blocks' numbers decide.
Facts lessThan(const Facts &a, const Facts &b, bool isSigned) {
  Facts result = opaque(1, {&a, &b});
  if (isSigned || (a.isNonNegative() && b.isNonNegative()))
    if (a.range.high < b.range.low || a.range.low >= b.range.high)
      return constantLike(result, a.range.high < b.range.low);
  if (a.strides.empty())
    return result;
  for (unsigned k = 1; k <= std::min({a.origin.bits(), b.origin.bits(), longestRunBits}); ++k) {
    std::optional<Blocks> x = splitIntoBlocks(a, k), y = splitIntoBlocks(b, k);
    if (!x || !y || (x->offsets.low < y->offsets.high && x->offsets.high >= y->offsets.low))
      continue;
    for (auto [stride, left, right] :
         zip_equal(result.strides, x->number.strides, y->number.strides))
      if (left.isZero() && right.isZero())
        stride = {left.change, 0};
  }
  return result;
}

Facts negate(const Facts &condition) {
  std::optional<int64_t> value = condition.asConstant();
  return value ? constantLike(condition, ~*value) : condition;
}

Facts either(const Facts &a, const Facts &b) {
  Facts result = a;
  result.origin = a.origin.join(b.origin);
  for (auto [stride, other] : zip_equal(result.strides, b.strides))
    stride = {stride.change.join(other.change), stride.guess != 0 ? stride.guess : other.guess};
  result.range = {std::min(a.range.low, b.range.low), std::max(a.range.high, b.range.high)};
  return result;
}

Facts select(const Facts &condition, const Facts &a, const Facts &b) {
  if (std::optional<int64_t> value = condition.asConstant())
    return *value ? a : b;
  Facts result = either(a, b);
  Congruence any = a.elements().join(b.elements());
  for (auto [stride, choice] : zip_equal(result.strides, condition.strides))
    if (!choice.isZero())
      stride = {any - any, stride.guess != 0 ? stride.guess : Stride::scattered};
  return settle(result);
}

Facts extreme(const Facts &a, const Facts &b, bool isMax, bool isSigned) {
  Facts less = lessThan(a, b, isSigned);
  Facts result = isMax ? select(less, b, a) : select(less, a, b);
  if (!isSigned)
    return result;
  return withRange(result, applyToIntervals(isMax ? Max : Min, a.range, b.range, a.width));
}

Facts broadcast(const Facts &a, Shape from, Shape to) {
  Facts result = Facts::splat(a, indexBits(to));
  for (unsigned axis = 0; axis < to.size(); ++axis)
    copy(a.along(from, axis), result.along(to, axis).begin());
  return result;
}

/// How many of the lowest index bits are also the lowest bits of the row-major position.
static unsigned positionBits(Shape shape) {
  unsigned bits = 0;
  for (int64_t extent : reverse(shape)) {
    bits += std::countr_zero<uint64_t>(extent);
    if (!isPowerOf2_64(extent))
      break;
  }
  return bits;
}

Facts reshape(const Facts &a, Shape from, Shape to) {
  auto isLong = [](int64_t extent) { return extent != 1; };
  if (equal(make_filter_range(from, isLong), make_filter_range(to, isLong)))
    return a;
  // The other bits move between any two elements that agree in the shared ones.
  unsigned shared = std::min(positionBits(from), positionBits(to));
  Stride other{Congruence::exactly(0), 0};
  for (const Stride &stride : reverse(drop_begin(a.strides, shared)))
    other = {other.change.join(stride.change), stride.guess};
  Facts result = a;
  result.strides.truncate(shared);
  result.strides.resize(indexBits(to), other);
  return result;
}

Facts permute(const Facts &a, Shape from, ArrayRef<int32_t> order) {
  Facts result = Facts::splat(a, 0);
  for (int32_t axis : reverse(order))
    append_range(result.strides, a.along(from, axis));
  return result;
}

Facts join(const Facts &first, const Facts &second) {
  Facts result = either(first, second);
  result.origin = first.origin;
  result.strides.insert(result.strides.begin(), {subtract(second, first).elements(), 1});
  return settle(result);
}

Facts split(const Facts &a, bool second) {
  Facts result = a;
  if (second)
    result.origin = a.origin + a.strides.front().change;
  result.strides.erase(result.strides.begin());
  return settle(result);
}

} // namespace despina::tile::rules
