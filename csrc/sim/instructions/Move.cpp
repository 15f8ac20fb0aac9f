// mov, and conversions between address spaces (ISA 9.7.9.3, 9.7.9.4, 9.7.9.19 to 9.7.9.24).
#include "sim/instructions/Lanewise.h"
#include "sim/machine/Grid.h"

#include <chrono>

namespace despina::sim {
namespace {

/// Enough that a loop which waits on the clock ends soon.
constexpr uint64_t cyclesPerInstruction = 32;

/// This is the host's time: kernels measure their timeouts by it, and on the CPU each piece of
/// inline PTX is a new grid. It only creeps for a warp that is retrying a wait on an mbarrier,
/// since what that waits for is far slower here than on a card, and a deadlock has a better report
/// than a trap.
uint64_t readTimer(Warp &warp) {
  if (warp.awaited && warp.lastTimerReading)
    return warp.lastTimerReading += cyclesPerInstruction;
  const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  return warp.lastTimerReading = now.count();
}

Action readClock(Decoder &decoder) {
  const unsigned shift = decoder.operand(1).name.ends_with("_hi") ? 32 : 0;
  if (decoder.operand(1).name.starts_with("%globaltimer"))
    return [shift, result = decoder.result(0)](Warp &warp, LaneMask active) {
      warp.writeUniform(result, readTimer(warp) >> shift, active);
    };
  return [shift, result = decoder.result(0)](Warp &warp, LaneMask active) {
    ++warp.block.grid.clockReadings;
    warp.writeUniform(result, cyclesPerInstruction * warp.executed >> shift, active);
  };
}

/// Either side may be a list of pieces, the lowest first.
Action move(Decoder &decoder) {
  const Type type = decoder.type();
  const Operand &from = decoder.operand(1);
  if (from.name.starts_with("%clock") || from.name.starts_with("%globaltimer"))
    return readClock(decoder);
  decoder.instruction->role = Instruction::Role::Copy;
  const std::vector<Slot> results = decoder.results(0, 0);
  const unsigned pieces = std::max(results.size(), from.elements.size());
  const Type piece{Type::Bits, type.raw().bits / pieces, pieces};
  if (pieces > 1 && (piece.bits < 8 || !std::has_single_bit(pieces)))
    decoder.reject("the pieces do not make up the type");

  if (from.elements.size() > 1)
    return [=, result = decoder.result(0),
            sources = decoder.sources(from, piece.element(), pieces)](Warp &warp, LaneMask active) {
      Lanes whole{};
      for (unsigned part = 0; part < pieces; ++part)
        pack(whole, warp.registers[sources[part].slot], piece, part);
      warp.write(result, whole, active);
    };
  return [=, source = decoder.source(from, type)](Warp &warp, LaneMask active) {
    Lanes rest = warp.read(source);
    for (const Slot result : results) {
      warp.write(result, rest, active);
      for (uint64_t &value : rest)
        value >>= piece.bits % 64;
    }
  };
}

Action mapToBlock(Decoder &decoder) {
  decoder.needsArch(90);
  const uint64_t window = decoder.has("shared::cluster") ? 0 : windowOf(Space::Shared);
  const Source address = decoder.source(1, decoder.type()), rank = decoder.source(2, u32);
  return [=, result = decoder.result(0)](Warp &warp, LaneMask active) {
    // A rank outside the cluster is a fault only if the address is used.
    warp.forLanes(active, [&](unsigned lane) {
      warp.registers[result][lane] = window | uint32_t(warp.read(rank, lane) << sharedWindowBits) |
                                     (warp.read(address, lane) & lowBits(sharedWindowBits));
    });
  };
}

Action testSpace(Decoder &decoder) {
  const Space space = decoder.space();
  return [=, result = decoder.result(0), address = decoder.source(1, u64)](Warp &warp,
                                                                           LaneMask active) {
    warp.forLanes(active, [&](unsigned lane) {
      Place place = placeOfGeneric(warp.read(address, lane));
      if (place.space == Space::Shared &&
          (space == Space::Cluster || &warp.block.ownerOf(place.address) != &warp.block))
        place.space = Space::Cluster;
      warp.registers[result][lane] = place.space == space;
    });
  };
}

} // namespace

Action decodeMove(Decoder &decoder) {
  if (decoder.is("mov"))
    return move(decoder);
  if (decoder.is("isspacep"))
    return testSpace(decoder);
  if (decoder.is("mapa"))
    return mapToBlock(decoder);
  if (decoder.is("getctarank")) {
    decoder.ignore({"shared::cluster"});
    return integerOp(decoder, u32, {decoder.type()},
                     [](uint64_t address) { return uint32_t(address) >> sharedWindowBits; });
  }
  if (!decoder.is("cvta"))
    return {};
  const uint64_t window = windowOf(decoder.space());
  decoder.expect({"u64"});
  return integerOp(
      decoder, u64, {u64},
      [step = decoder.has("to") ? -window : window](uint64_t address) { return address + step; });
}

} // namespace despina::sim
