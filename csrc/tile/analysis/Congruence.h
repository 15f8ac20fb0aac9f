// Congruence: an integer of which only the lowest bits are known.
//
// Addition and multiplication never carry downward, so this knowledge survives wrap-around and
// does not depend on sign.
#pragma once

#include <llvm/Support/MathExtras.h>

#include <algorithm>
#include <bit>

namespace despina::tile {

class Congruence {
public:
  /// Nothing is known.
  Congruence() = default;
  /// The lowest `bits` bits are those of `residue`.
  Congruence(uint64_t residue, unsigned bits)
      : known(std::min(bits, 64U)), low(residue & llvm::maskTrailingOnes<uint64_t>(known)) {}

  static Congruence exactly(int64_t value) { return {static_cast<uint64_t>(value), 64}; }
  /// A multiple of the greatest power of two that divides `divisor`.
  static Congruence multipleOf(uint64_t divisor) {
    return {0, static_cast<unsigned>(std::countr_zero(divisor))};
  }

  unsigned bits() const { return known; }
  int64_t residue() const { return static_cast<int64_t>(low); }
  bool isExact() const { return known == 64; }
  bool is(int64_t value) const { return *this == exactly(value); }
  /// How many of the lowest bits are known to be zero.
  unsigned zeros() const { return std::min<unsigned>(known, std::countr_zero(low)); }
  bool admits(uint64_t value) const { return Congruence(value, known) == *this; }

  /// Forgets all but the lowest `count` bits.
  Congruence limit(unsigned count) const { return {low, std::min(known, count)}; }
  /// As an integer of `width` bits, which is exact once all of those are known.
  Congruence wrap(unsigned width) const {
    return known < width ? *this : exactly(llvm::SignExtend64(low, width));
  }
  /// Divides by a power of two, rounding down.
  Congruence shiftRight(unsigned count) const {
    if (isExact())
      return exactly(residue() >> count);
    return known > count ? Congruence(low >> count, known - count) : Congruence();
  }

  /// What is known of a value that is either this or `other`.
  Congruence join(Congruence other) const {
    return limit(std::min<unsigned>(other.known, std::countr_zero(low ^ other.low)));
  }

  Congruence operator+(Congruence other) const {
    return {low + other.low, std::min(known, other.known)};
  }
  Congruence operator-(Congruence other) const {
    return {low - other.low, std::min(known, other.known)};
  }
  Congruence operator*(Congruence other) const {
    return {low * other.low, std::min(known + other.zeros(), other.known + zeros())};
  }
  bool operator==(const Congruence &) const = default;

private:
  unsigned known = 0;
  uint64_t low = 0;
};

} // namespace despina::tile
