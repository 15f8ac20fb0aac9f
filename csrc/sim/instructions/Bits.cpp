// Logic, shifts, bit fields and byte permutation (ISA 9.7.8, 9.7.1.14 to 9.7.1.22, 9.7.9.7).
#include "sim/instructions/Lanewise.h"

namespace despina::sim {
namespace {

using Word = uint64_t;

Action logic(Decoder &decoder) {
  const Type type = decoder.type();
  if (decoder.is("and"))
    return integerOp(decoder, type, {type, type}, std::bit_and<Word>());
  if (decoder.is("or"))
    return integerOp(decoder, type, {type, type}, std::bit_or<Word>());
  if (decoder.is("xor"))
    return integerOp(decoder, type, {type, type}, std::bit_xor<Word>());
  if (decoder.is("not"))
    return integerOp(decoder, type, {type}, std::bit_not<Word>());
  if (decoder.is("cnot"))
    return integerOp(decoder, type, {type}, std::logical_not<Word>());
  return integerOp(decoder, type, {type, type, type},
                   [table = decoder.immediate(4)](Word a, Word b, Word c) {
                     Word result = 0;
                     for (unsigned row = 0; row < 8; ++row)
                       if (table >> row & 1)
                         result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
                     return result;
                   });
}

Word shiftLeft(Word a, Word count) { return count < 64 ? a << count : 0; }

Word shiftRight(Word a, Word count, bool isSigned) {
  return isSigned ? int64_t(a) >> std::min<Word>(count, 63) : count < 64 ? a >> count : 0;
}

/// What `.clamp` or `.wrap` makes of a number of bits.
auto bitCountRule(Decoder &decoder) {
  return [wraps = decoder.choose({"clamp", "wrap"})](Word count) {
    return wraps ? count % 32 : std::min<Word>(count, 32);
  };
}

Action shift(Decoder &decoder) {
  const Type type = decoder.type();
  if (decoder.is("shl"))
    return integerOp(decoder, type, {type, u32}, [](Word a, Word b) { return shiftLeft(a, b); });
  if (decoder.is("shr"))
    return integerOp(decoder, type, {type, u32},
                     [type](Word a, Word b) { return shiftRight(a, b, type.isSigned()); });
  const bool right = decoder.choose({"l", "r"});
  return integerOp(decoder, u32, {u32, u32, u32},
                   [right, limit = bitCountRule(decoder)](Word low, Word high, Word count) {
                     return (high << 32 | low) >> (right ? limit(count) : 32 - limit(count));
                   });
}

Word extend(Word value, Word bits, bool isSigned) {
  return bits ? Source{noSlot, uint8_t(std::min<Word>(bits, 64)), isSigned}.extract(value) : 0;
}

Action field(Decoder &decoder) {
  const Type type = decoder.type();
  const bool isSigned = type.isSigned();
  if (decoder.is("bfe"))
    return integerOp(decoder, type, {type, u32, u32}, [=](Word a, Word start, Word length) {
      return extend(shiftRight(a, start & 0xff, isSigned), length & 0xff, isSigned);
    });
  if (decoder.is("bfi"))
    return integerOp(decoder, type, {type, type, u32, u32},
                     [](Word a, Word b, Word start, Word length) {
                       const Word mask = shiftLeft(lowBits(length & 0xff), start & 0xff);
                       return (b & ~mask) | (shiftLeft(a, start & 0xff) & mask);
                     });
  return integerOp(decoder, type, {type, u32},
                   [=, isMask = decoder.is("bmsk"), limit = bitCountRule(decoder)](Word a, Word b) {
                     return isMask ? lowBits(limit(b)) << limit(a) : extend(a, limit(b), isSigned);
                   });
}

Action scan(Decoder &decoder) {
  const Type type = decoder.type();
  if (decoder.is("popc"))
    return integerOp(decoder, u32, {type}, [](Word a) { return std::popcount(a); });
  if (decoder.is("clz"))
    return integerOp(decoder, u32, {type},
                     [type](Word a) { return type.bits - std::bit_width(a); });
  if (decoder.is("brev"))
    return integerOp(decoder, type, {type},
                     [type](Word a) { return __builtin_bitreverse64(a) >> (64 - type.bits); });
  return integerOp(decoder, u32, {type}, [type, asShift = decoder.has("shiftamt")](Word a) -> Word {
    const Word width = std::bit_width(type.isSigned() && int64_t(a) < 0 ? ~a : a);
    return asShift && width ? type.bits - width : width - 1;
  });
}

Action permute(Decoder &decoder) {
  // The general form's selector for each named mode and each value of the two low bits.
  static constexpr uint16_t selectors[][4] = {
      {0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
      {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
      {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};
  decoder.expect({"b32"});
  const auto mode = decoder.find({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"});
  return integerOp(decoder, u32, {u32, u32, u32}, [mode](Word low, Word high, Word control) {
    Word selector = mode ? selectors[*mode][control % 4] : control, result = 0;
    for (unsigned byte = 0; byte < 4; ++byte, selector >>= 4) {
      const int8_t picked = (high << 32 | low) >> 8 * (selector & 7);
      result |= Word(uint8_t(selector & 8 ? picked >> 7 : picked)) << 8 * byte;
    }
    return result;
  });
}

} // namespace

Action decodeBits(Decoder &decoder) {
  if (decoder.is({"and", "or", "xor", "not", "cnot", "lop3"}))
    return logic(decoder);
  if (decoder.is({"shl", "shr", "shf"}))
    return shift(decoder);
  if (decoder.is({"bfe", "bfi", "bmsk", "szext"}))
    return field(decoder);
  if (decoder.is({"popc", "clz", "brev", "bfind"}))
    return scan(decoder);
  return decoder.is("prmt") ? permute(decoder) : Action();
}

} // namespace despina::sim
