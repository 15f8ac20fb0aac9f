// Integer arithmetic (ISA 9.7.1) and its carry chains (ISA 9.7.2).
#include "sim/instructions/Lanewise.h"

namespace despina::sim {
namespace {

using Word = uint64_t;
using Wide = unsigned __int128;

enum Half { Low, High, Whole };

Word clampToS32(Word value) { return std::clamp<int64_t>(value, INT32_MIN, INT32_MAX); }

Word highHalf(Word a, Word b, Type type) {
  return (type.isSigned() ? Wide(int64_t(a)) * int64_t(b) : Wide(a) * b) >> type.bits;
}

/// add.cc, addc, sub.cc, subc, mad.cc and madc. A subtraction adds the complement, and its carry
/// is the absence of a borrow.
Action withCarry(Decoder &decoder, bool carriesOut) {
  const bool carriesIn = decoder.is({"addc", "subc", "madc"});
  const bool subtracts = decoder.is({"sub", "subc"});
  const bool multiplies = decoder.is({"mad", "madc"});
  const bool high = multiplies && decoder.choose({"lo", "hi"});
  const Type type = decoder.type();
  const Slot result = decoder.result(0);
  const Source a = decoder.source(1, type), b = decoder.source(2, type);
  const Source last = multiplies ? decoder.source(3, type) : b;
  return [=](Warp &warp, LaneMask active) {
    warp.forLanes(active, [&](unsigned lane) {
      const Word x = warp.read(a, lane), y = warp.read(b, lane), z = warp.read(last, lane);
      const Word first = !multiplies ? x : high ? highHalf(x, y, type) : x * y;
      const Wide sum = Wide(first & lowBits(type.bits)) +
                       ((subtracts ? ~z : z) & lowBits(type.bits)) +
                       (carriesIn ? warp.carry >> lane & 1 : subtracts);
      warp.registers[result][lane] = sum;
      if (carriesOut)
        warp.carry = (warp.carry & ~(1u << lane)) | LaneMask(sum >> type.bits) << lane;
    });
  };
}

Action addOrSubtract(Decoder &decoder) {
  const Type type = decoder.type();
  if (decoder.has("sat"))
    return integerOp(decoder, type, {type, type}, [adds = decoder.is("add")](Word a, Word b) {
      return clampToS32(adds ? a + b : a - b);
    });
  if (decoder.is("add"))
    return integerOp(decoder, type, {type, type}, std::plus<Word>());
  return integerOp(decoder, type, {type, type}, std::minus<Word>());
}

Action multiply(Decoder &decoder) {
  const auto half = Half(decoder.choose({"lo", "hi", "wide"}));
  const Type type = decoder.type();
  const Type result = half == Whole ? Type{type.kind, std::min(2 * type.bits, 64u)} : type;
  const auto product = [=, narrow = decoder.is({"mul24", "mad24"})](Word a, Word b) {
    if (!narrow)
      return half == High ? highHalf(a, b, type) : a * b;
    const Source low24{noSlot, 24, type.isSigned()};
    return low24.extract(a) * low24.extract(b) >> (half == High ? 16 : 0);
  };
  if (decoder.is({"mul", "mul24"}))
    return integerOp(decoder, result, {type, type}, product);
  return integerOp(decoder, result, {type, type, result},
                   [=, saturates = decoder.has("sat")](Word a, Word b, Word c) {
                     return saturates ? clampToS32(int32_t(product(a, b)) + c) : product(a, b) + c;
                   });
}

/// The ISA leaves division by zero to the machine, which gives all ones.
Action divide(Decoder &decoder) {
  const Type type = decoder.type();
  return integerOp(decoder, type, {type, type},
                   [type, remainder = decoder.is("rem")](Word a, Word b) -> Word {
                     if (b == 0)
                       return ~Word{0};
                     const Word quotient = !type.isSigned()   ? a / b
                                           : int64_t(b) == -1 ? -a
                                                              : int64_t(a) / int64_t(b);
                     return remainder ? a - quotient * b : quotient;
                   });
}

bool less(Word a, Word b, Type type) { return type.isSigned() ? int64_t(a) < int64_t(b) : a < b; }

Action minOrMax(Decoder &decoder) {
  const Type type = decoder.type();
  return integerOp(decoder, type, {type, type},
                   [type, least = decoder.is("min"), relu = decoder.has("relu")](Word a, Word b) {
                     const Word chosen = less(a, b, type) == least ? a : b;
                     return relu && int64_t(chosen) < 0 ? 0 : chosen;
                   });
}

Action dotProduct(Decoder &decoder) {
  const unsigned terms = decoder.is("dp4a") ? 4 : 2;
  const unsigned firstByte = terms == 2 ? 2 * decoder.choose({"lo", "hi"}) : 0;
  const Source left{noSlot, uint8_t(32 / terms), decoder.type().isSigned()};
  const Source right{noSlot, 8, decoder.type().isSigned()};
  return integerOp(decoder, u32, {u32, u32, u32}, [=](Word a, Word b, Word sum) {
    for (unsigned term = 0; term < terms; ++term)
      sum += left.extract(a >> term * left.bits) * right.extract(b >> (firstByte + term) * 8);
    return sum;
  });
}

} // namespace

Action decodeInteger(Decoder &decoder) {
  if (decoder.mentionsFloat())
    return {};
  if (decoder.is({"addc", "subc", "madc"}))
    return withCarry(decoder, decoder.has("cc"));
  if (decoder.is({"add", "sub", "mad"}) && decoder.has("cc"))
    return withCarry(decoder, true);
  if (decoder.is({"add", "sub"}))
    return addOrSubtract(decoder);
  if (decoder.is({"mul", "mad", "mul24", "mad24"}))
    return multiply(decoder);
  if (decoder.is({"div", "rem"}))
    return divide(decoder);
  if (decoder.is({"min", "max"}))
    return minOrMax(decoder);
  if (decoder.is({"dp4a", "dp2a"}))
    return dotProduct(decoder);
  if (!decoder.is({"neg", "abs", "sad"}))
    return {};
  const Type type = decoder.type();
  if (decoder.is("sad"))
    return integerOp(decoder, type, {type, type, type}, [type](Word a, Word b, Word c) {
      return c + (less(a, b, type) ? b - a : a - b);
    });
  return integerOp(decoder, type, {type}, [always = decoder.is("neg")](Word a) {
    return always || int64_t(a) < 0 ? -a : a;
  });
}

} // namespace despina::sim
