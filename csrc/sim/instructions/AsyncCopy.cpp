// cp.async (ISA 9.7.9.25.3).
#include "sim/instructions/Decoder.h"
#include "sim/instructions/Transfer.h"
#include "sim/machine/Grid.h"

namespace despina::sim {
namespace {

Action copy(Decoder &decoder) {
  const bool bypassesL1 = decoder.choose({"ca", "cg"});
  decoder.expect({"global"});
  decoder.ignore({"L2::64B", "L2::128B", "L2::256B"});
  const Address to = decoder.address(0, decoder.space()), from = decoder.address(1, Space::Global);
  const unsigned bytes = decoder.immediate(2);
  if (bytes != 16 && (bypassesL1 || (bytes != 4 && bytes != 8)))
    decoder.reject("cp.async.ca copies 4, 8 or 16 bytes, and cp.async.cg 16");
  size_t operands = decoder.operandCount();
  if (decoder.has("L2::cache_hint"))
    decoder.source(--operands, u64);
  const bool isSkipFlag = operands > 3 && decoder.isPredicate(3);
  const Source extra = operands > 3 ? decoder.source(3, isSkipFlag ? pred : u32) : Source();

  return [=](Warp &warp, LaneMask active) {
    Transfer transfer;
    warp.forLanes(active, [&](unsigned lane) {
      const uint64_t given = extra ? warp.read(extra, lane) : bytes;
      const unsigned valid = isSkipFlag ? (given ? 0 : bytes) : given;
      if (valid > bytes)
        violate(Check::IllegalInstruction, "a copy of ", bytes, " bytes cannot read ", valid);
      Piece piece{warp.resolveShared(to), bytes, nullptr, valid};
      if (valid) {
        const uint64_t address = warp.resolve(from).address;
        piece.global = warp.block.grid.memory.locate(address, valid, false);
        requireAligned("the global address", address, bytes);
      }
      warp.accessShared(piece.shared, bytes, SharedAccess::Write, Stream::AsyncCopy,
                        warp.copies.issued() + 1, 1u << lane);
      transfer.pieces.push_back(piece);
    });
    transfer.noteLoads(warp);
    if (transfer.fillsEarly(warp.block))
      transfer.pieces.clear();
    warp.copies.issue(
        [&block = warp.block, transfer = std::move(transfer)] { transfer.fill(block); });
  };
}

Action waitForCopies(bool commitsFirst, uint64_t groupsLeft) {
  return [=](Warp &warp, LaneMask) {
    if (commitsFirst)
      warp.copies.commit();
    const Time last = warp.copies.lastBefore(groupsLeft);
    warp.copies.finishThrough(last);
    warp.knowledge.copiesAwaited = std::max(warp.knowledge.copiesAwaited, last);
  };
}

Action arriveAfterCopies(Decoder &decoder) {
  decoder.expect({"arrive", "b64"});
  const bool counted = decoder.has("noinc");
  return [=, address = decoder.address(0, decoder.space())](Warp &warp, LaneMask active) {
    warp.forLanes(active, [&](unsigned) {
      Mbarrier &mbarrier = warp.block.mbarrierAt(warp, warp.resolveShared(address));
      if (!counted)
        mbarrier.expectArrival();
      // Such an arrival vouches for the copies alone, not for the thread's other accesses.
      auto finish = [&warp, &mbarrier, last = warp.copies.issued(), deed = warp.deed()] {
        warp.copies.finishThrough(last);
        mbarrier.gathering.advance(Stream::AsyncCopy, warp.id, last);
        mbarrier.arrive(1, deed);
      };
      warp.block.cluster.signals.push_back({&mbarrier, warp.deed(), 0, std::move(finish)});
    });
  };
}

} // namespace

Action decodeAsyncCopy(Decoder &decoder) {
  if (!decoder.is("cp") || !decoder.has("async"))
    return {};
  if (decoder.has("commit_group"))
    return [](Warp &warp, LaneMask) { warp.copies.commit(); };
  if (decoder.has("wait_group"))
    return waitForCopies(false, decoder.immediate(0));
  if (decoder.has("wait_all"))
    return waitForCopies(true, 0);
  return decoder.has("mbarrier") ? arriveAfterCopies(decoder) : copy(decoder);
}

} // namespace despina::sim
