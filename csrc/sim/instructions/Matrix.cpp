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

/// Lane 8 m + r gives the address of row r of matrix m.
Action moveThroughShared(Decoder &decoder, bool stores) {
  decoder.needsArch(stores ? 90 : 75);
  decoder.expect({"m8n8", "b16"});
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
      uint16_t *row = tiles[lane / 8].rows[lane % 8];
      std::byte *place =
          warp.accessShared(warp.resolveShared(address), chunkBytes,
                            stores ? SharedAccess::Write : SharedAccess::Read, Stream::Ordinary,
                            warp.knowledge.now, allLanes, stores ? row : nullptr);
      if (stores)
        std::memcpy(place, row, chunkBytes);
      else
        std::memcpy(row, place, chunkBytes);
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

/// A shape of 8 rows has the fragments of the upper half of one of 16.
Action multiply(Decoder &decoder) {
  const auto [m, n, k] = decoder.shape();
  decoder.expect({"row", "col"});
  const Type d = decoder.type(), a = decoder.type(), b = decoder.type(), c = decoder.type();
  const unsigned steps = k / (4 * TensorCore::perRegister(a));
  if (n != 8 || a.bits != b.bits || a.bits < 8 || c.bits < 16 || d.bits < 16 || steps == 0 ||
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
