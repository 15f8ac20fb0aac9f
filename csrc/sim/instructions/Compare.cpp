// Comparison and selection (ISA 9.7.6, 9.7.7).
#include "sim/instructions/Lanewise.h"

namespace despina::sim {
namespace {

/// What `set` and `setp` share: a test of two operands, then logic with a predicate.
class Comparison {
public:
  explicit Comparison(Decoder &decoder)
      : type(decoder.type()), a(decoder.source(1, type)), b(decoder.source(2, type)),
        flush(decoder.has("ftz")), logic(decoder.find({"and", "or", "xor"})) {
    static constexpr unsigned sets[] = {
        Equal,           Less | Greater,        Less, Less | Equal, Greater,
        Greater | Equal, Less | Equal | Greater};
    if (const auto plain = decoder.find({"eq", "ne", "lt", "le", "gt", "ge", "num"}))
      accepted = sets[*plain];
    else if (const auto ofUnsigned = decoder.find({"lo", "ls", "hi", "hs"}))
      accepted = sets[2 + *ofUnsigned];
    else if (decoder.has("nan"))
      accepted = Unordered;
    else
      accepted = sets[decoder.choose({"equ", "neu", "ltu", "leu", "gtu", "geu"})] | Unordered;
    if (logic)
      other = decoder.source(3, pred);
  }

  LaneMask test(const Warp &warp, unsigned part) const {
    if (type.isFloat())
      return test(unpackFloats(warp, a, type, part, flush),
                  unpackFloats(warp, b, type, part, flush));
    using SignedLanes = std::array<int64_t, warpSize>;
    if (type.isSigned())
      return test(std::bit_cast<SignedLanes>(warp.read(a)),
                  std::bit_cast<SignedLanes>(warp.read(b)));
    return test(warp.read(a), warp.read(b));
  }

  /// `onTrue` or zero in each lane, after the logic.
  Lanes finish(const Warp &warp, LaneMask holds, uint64_t onTrue) const {
    if (logic) {
      const LaneMask c = warp.readPredicate(other);
      holds = std::array{holds & c, holds | c, holds ^ c}[*logic];
    }
    Lanes values;
    for (unsigned lane = 0; lane < warpSize; ++lane)
      values[lane] = holds >> lane & 1 ? onTrue : 0;
    return values;
  }

  Type type;

private:
  enum Outcome : unsigned { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };

  template <class Values>
  LaneMask test(const Values &x, const Values &y) const {
    LaneMask holds = 0;
    for (unsigned lane = 0; lane < warpSize; ++lane) {
      const unsigned outcome = x[lane] < y[lane]    ? Less
                               : x[lane] == y[lane] ? Equal
                               : x[lane] > y[lane]  ? Greater
                                                    : Unordered;
      holds |= LaneMask((outcome & accepted) != 0) << lane;
    }
    return holds;
  }

  Source a, b;
  bool flush;
  std::optional<unsigned> logic;
  Source other;
  unsigned accepted;
};

/// The second result is the complement of the test, or for packed operands their upper halves'.
Action setPredicate(Decoder &decoder) {
  const Comparison comparison(decoder);
  const auto [first, second] = decoder.resultPair(0);
  return [=](Warp &warp, LaneMask active) {
    const LaneMask low = comparison.test(warp, 0);
    const LaneMask high = comparison.type.count > 1 ? comparison.test(warp, 1) : ~low;
    const Lanes secondValues = comparison.finish(warp, high, 1);
    warp.write(first, comparison.finish(warp, low, 1), active);
    warp.write(second, secondValues, active);
  };
}

Action setValue(Decoder &decoder) {
  Type type = decoder.type();
  const Comparison comparison(decoder);
  if (comparison.type.count > type.count)
    type = {type.kind, 16, 2};
  const uint64_t onTrue = type.isFloat() ? fromDouble(1, type.element()) : lowBits(type.bits);
  return [=, result = decoder.result(0)](Warp &warp, LaneMask active) {
    Lanes packed{};
    for (unsigned part = 0; part < type.count; ++part)
      pack(packed, comparison.finish(warp, comparison.test(warp, part), onTrue), type, part);
    warp.write(result, packed, active);
  };
}

Action selectBySign(Decoder &decoder) {
  const Type type = decoder.type(), tested = decoder.type();
  return integerOp(decoder, type, {type, type, tested},
                   [tested, flush = decoder.has("ftz")](uint64_t a, uint64_t b, uint64_t c) {
                     const double value = tested.isFloat() ? toDouble(c, tested) : int64_t(c);
                     return (flush ? flushSubnormal(value, tested) : value) >= 0 ? a : b;
                   });
}

} // namespace

Action decodeCompare(Decoder &decoder) {
  if (decoder.is("setp"))
    return setPredicate(decoder);
  if (decoder.is("set"))
    return setValue(decoder);
  if (decoder.is("slct"))
    return selectBySign(decoder);
  if (!decoder.is("selp"))
    return {};
  const Type type = decoder.type();
  return integerOp(decoder, type, {type, type, pred},
                   [](uint64_t a, uint64_t b, uint64_t first) { return first ? a : b; });
}

} // namespace despina::sim
