// mma.sync, and the instructions that move its fragments (ISA 9.7.14.5).
#include "sim/instructions/TensorCore.h"

#include <cstring>

namespace despina::sim {
namespace {

/// An 8 x 8 matrix of 16-bit elements. Lane l holds elements 2 (l % 4) and the next of row l / 4.
struct Tile {
  static Tile ofRegister(const Lanes &values) {
    std::array<uint32_t, warpSize> words;
    std::ranges::copy(values, words.begin());
    return std::bit_cast<Tile>(words);
  }

  Lanes toRegister() const {
    Lanes values;
    std::ranges::copy(std::bit_cast<std::array<uint32_t, warpSize>>(*this), values.begin());
    return values;
  }

  Tile transposed() const {
    Tile result;
    for (unsigned row = 0; row < 8; ++row)
      for (unsigned column = 0; column < 8; ++column)
        result.rows[column][row] = rows[row][column];
    return result;
  }

  uint16_t rows[8][8];
};

void moveRow(Warp &warp, const Address &address, void *row, bool stores) {
  std::byte *place = warp.accessShared(
      warp.resolveShared(address), chunkBytes, stores ? SharedAccess::Write : SharedAccess::Read,
      Stream::Ordinary, warp.knowledge.now, allLanes, stores ? row : nullptr);
  if (stores)
    std::memcpy(place, row, chunkBytes);
  else
    std::memcpy(row, place, chunkBytes);
}

/// The forms whose elements are bytes in registers. Each lane that gives an address names 16
/// elements, which in shared memory may be packed and then padded.
Action moveBytesThroughShared(Decoder &decoder, bool stores) {
  decoder.needsArch(100);
  const bool transposes =
      stores ? decoder.choose({"m16n8"}) == 0 : decoder.choose({"m8n16", "m16n16"});
  if (transposes)
    decoder.expect({"trans"});
  unsigned bits = 8;
  if (stores || !decoder.has("b8x16"))
    decoder.expect({"b8"});
  else
    bits = decoder.choose({"b4x16_p64", "b6x16_p32"}) ? 6 : 4;
  const unsigned count = (transposes && !stores ? 2 : 1) << decoder.choose({"x1", "x2", "x4"});
  if (count > 4)
    decoder.reject("one access moves at most four registers");
  const Address address = decoder.address(!stores, decoder.space());
  const auto results = stores ? std::vector<Slot>() : decoder.results(0, count);
  const auto values =
      stores ? decoder.sources(decoder.operand(1), u32, count) : std::vector<Source>();
  // The lane that gives the address of a register's byte, and the element at that address.
  const auto placeOf = [=](unsigned index, unsigned lane, unsigned byte) {
    const unsigned group = lane / 4, member = lane % 4;
    return stores       ? std::pair(8 * index + 2 * member + byte % 2, group + byte / 2 * 8)
           : transposes ? std::pair(index / 2 * 16 + 4 * member + byte, group + index % 2 * 8)
                        : std::pair(8 * index + group, 4 * member + byte);
  };
  return wholeWarp(decoder, [=](Warp &warp) {
    uint8_t rows[warpSize][chunkBytes + 1] = {};
    for (unsigned index = 0; index < values.size(); ++index)
      for (unsigned at = 0; at < 4 * warpSize; ++at) {
        const auto [row, element] = placeOf(index, at / 4, at % 4);
        rows[row][element] = warp.read(values[index], at / 4) >> at % 4 * 8;
      }
    warp.forLanes(lowBits(8 * count),
                  [&](unsigned lane) { moveRow(warp, address, rows[lane], stores); });
    for (unsigned index = 0; index < results.size(); ++index) {
      Lanes words{};
      for (unsigned at = 0; at < 4 * warpSize; ++at) {
        const auto [row, element] = placeOf(index, at / 4, at % 4);
        const uint8_t *pair = &rows[row][element * bits / 8];
        words[at / 4] |= ((pair[0] | pair[1] << 8) >> element * bits % 8 & lowBits(bits))
                         << at % 4 * 8;
      }
      warp.write(results[index], words, allLanes);
    }
  });
}

/// Lane 8 m + r gives the address of row r of matrix m.
Action moveThroughShared(Decoder &decoder, bool stores) {
  decoder.needsArch(stores ? 90 : 75);
  if (!decoder.has("m8n8"))
    return moveBytesThroughShared(decoder, stores);
  decoder.expect({"b16"});
  const unsigned count = 1 << decoder.choose({"x1", "x2", "x4"});
  const bool transposes = decoder.has("trans");
  const Address address = decoder.address(!stores, decoder.space());
  const auto results = stores ? std::vector<Slot>() : decoder.results(0, count);
  const auto values =
      stores ? decoder.sources(decoder.operand(1), u32, count) : std::vector<Source>();
  return wholeWarp(decoder, [=](Warp &warp) {
    Tile tiles[4];
    for (unsigned index = 0; index < values.size(); ++index) {
      const Tile tile = Tile::ofRegister(warp.registers[values[index].slot]);
      tiles[index] = transposes ? tile.transposed() : tile;
    }
    warp.forLanes(lowBits(8 * count), [&](unsigned lane) {
      moveRow(warp, address, tiles[lane / 8].rows[lane % 8], stores);
    });
    for (unsigned index = 0; index < results.size(); ++index)
      warp.write(results[index],
                 (transposes ? tiles[index].transposed() : tiles[index]).toRegister(), allLanes);
  });
}

Action transpose(Decoder &decoder) {
  decoder.expect({"m8n8", "trans", "b16"});
  return wholeWarp(
      decoder, [result = decoder.result(0), value = decoder.source(1, u32)](Warp &warp) {
        warp.write(result, Tile::ofRegister(warp.registers[value.slot]).transposed().toRegister(),
                   allLanes);
      });
}

/// The scales of one multiplicand: the register that holds them, and which bytes and lanes count
/// (ISA 9.7.14.3).
struct Scales {
  Scales() = default;
  Scales(Decoder &decoder, size_t position, Type type, unsigned perRow)
      : data(decoder.source(position, u32)),
        selectors(decoder.sources(decoder.operand(position + 1), {Type::Bits, 16}, 2)), type(type),
        perRow(perRow) {}

  /// Calls `scale(item, k, factor)` for the 16 rows of A or the 8 columns of B.
  void apply(const Warp &warp, unsigned items, unsigned depth, auto scale) const {
    const unsigned byte = warp.readUniform(selectors[0], allLanes);
    const unsigned member = warp.readUniform(selectors[1], allLanes) * items / 8;
    if (byte % perRow || byte >= 4 || member >= 4)
      violate(Check::IllegalInstruction, "a selector of scales is out of range");
    for (unsigned item = 0; item < items; ++item) {
      const uint64_t word = warp.read(data, item % 8 * 4 + member + item / 8);
      for (unsigned group = 0; group < perRow; ++group) {
        const double factor = toDouble(word >> 8 * (byte + group), type);
        for (unsigned k = group * depth / perRow; k < (group + 1) * depth / perRow; ++k)
          scale(item, k, factor);
      }
    }
  }

  Source data;
  std::vector<Source> selectors;
  Type type;
  unsigned perRow = 0;
};

/// A shape of 8 rows has the fragments of the upper half of one of 16.
Action multiply(Decoder &decoder) {
  const auto [m, n, k] = decoder.shape();
  decoder.expect({"row", "col"});
  const std::optional<unsigned> scaledKind =
      decoder.find({"kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"});
  const bool hasBytes = scaledKind == 0 || decoder.has("kind::f8f6f4"), hasNibbles = scaledKind > 0;
  const auto multiplicand = [&] {
    const Type type = decoder.type();
    if (hasNibbles ? type != e2m1 : type.isMicroscaling() && !hasBytes)
      decoder.reject("this kind of mma does not have these types");
    return hasBytes ? type.inByte() : type;
  };
  const Type d = decoder.type(), a = multiplicand(), b = multiplicand(), c = decoder.type();
  if (hasBytes || hasNibbles)
    decoder.needsFamily(120);
  Scales scalesOfA, scalesOfB;
  if (scaledKind) {
    const unsigned perRow = takeScalesPerRow(decoder, *scaledKind);
    const Type scale = decoder.type();
    if (m != 16 || k * a.bits != 256 || (scale != ue8m0 && (scale != ue4m3 || perRow != 4)))
      decoder.reject("a block-scaled mma does not have this form");
    scalesOfA = {decoder, 4, scale, perRow};
    scalesOfB = {decoder, 6, scale, perRow};
  }
  const unsigned steps = k / (4 * TensorCore::perRegister(a));
  if (n != 8 || a.bits != b.bits || c.bits < 16 || d.bits < 16 || steps == 0 ||
      k > TensorCore::maxDepth || k % (4 * TensorCore::perRegister(a)) ||
      (m != 16 && (m != 8 || steps > 1)))
    decoder.reject("the simulator does not know this shape of mma");
  if (a.isFloat() && a.bits == 8)
    decoder.needsArch(89);
  const auto registerOf = [](Type type) { return type.bits < 32 ? u32 : type; };
  const auto results = decoder.results(0, m / 4 / TensorCore::perRegister(d));
  const auto left = decoder.sources(decoder.operand(1), registerOf(a), m / 8 * steps);
  const auto right = decoder.sources(decoder.operand(2), registerOf(b), steps);
  const auto addend =
      decoder.sources(decoder.operand(3), registerOf(c), m / 4 / TensorCore::perRegister(c));
  return wholeWarp(decoder, [=, saturates = decoder.has("satfinite")](Warp &warp) {
    TensorCore core(m, n, k);
    core.loadA(warp, left, a);
    core.loadB(warp, right, b);
    if (scaledKind) {
      scalesOfA.apply(warp, m, k,
                      [&](unsigned row, unsigned at, double by) { core.a[row][at] *= by; });
      scalesOfB.apply(warp, n, k,
                      [&](unsigned column, unsigned at, double by) { core.b[at][column] *= by; });
    }
    core.loadAccumulator(warp, addend, c, allLanes);
    core.multiply(1);
    core.storeAccumulator(warp, results, d, saturates);
  });
}

} // namespace

Action decodeMatrix(Decoder &decoder) {
  if (decoder.is({"ldmatrix", "stmatrix"}))
    return moveThroughShared(decoder, decoder.is("stmatrix"));
  if (decoder.is("movmatrix"))
    return transpose(decoder);
  return decoder.is("mma") ? multiply(decoder) : Action();
}

} // namespace despina::sim
