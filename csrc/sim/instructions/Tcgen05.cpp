// Allocating, filling and reading tensor memory, and waiting for it (ISA 9.7.16.7 to 9, 11, 12).
#include "sim/instructions/Tcgen05.h"

#include "sim/instructions/SharedOperand.h"
#include "sim/machine/Grid.h"

namespace despina::sim {
namespace {

Block &peerOf(Block &block) { return block.cluster.blockRanked(block.rank ^ 1); }

Action allocate(Decoder &decoder) {
  const bool inPairs = takeGroupSize(decoder) == 2;
  decoder.expect({"b32"});
  const Address destination = decoder.address(0, decoder.space());
  return wholeWarp(decoder, [=, count = decoder.source(1, u32)](Warp &warp) {
    TensorMemory &memory = warp.block.tensorMemory;
    const std::optional<unsigned> first =
        memory.allocate(warp, warp.readUniform(count, allLanes),
                        inPairs ? &peerOf(warp.block).tensorMemory : nullptr);
    if (!first) {
      warp.waitFor([&memory] { return "free tensor memory" + memory.describeAllocations(); });
      return warp.retry();
    }
    warp.store({Space::Shared, warp.resolveShared(destination)}, sizeof *first, &*first);
    warp.knowledge.synchronizeLanes();
  });
}

Action deallocate(Decoder &decoder) {
  const bool inPairs = takeGroupSize(decoder) == 2;
  decoder.expect({"b32"});
  const Source address = decoder.source(0, u32), count = decoder.source(1, u32);
  return wholeWarp(decoder, [=](Warp &warp) {
    warp.block.tensorMemory.deallocate(warp, warp.readUniform(address, allLanes),
                                       warp.readUniform(count, allLanes),
                                       inPairs ? &peerOf(warp.block).tensorMemory : nullptr);
    warp.block.cluster.wake();
  });
}

/// Which word of tensor memory each register of each thread stands for (ISA 9.7.16.2.3.1).
class Fragment {
public:
  Fragment(Decoder &decoder, bool stores)
      : shape(Shape(decoder.choose({"32x32b", "16x32bx2", "16x64b", "16x128b", "16x256b"}))),
        registers((shape == Bits256   ? 4
                   : shape == Bits128 ? 2
                                      : 1)
                  << decoder.choose({"x1", "x2", "x4", "x8", "x16", "x32", "x64", "x128"})),
        isPacked(decoder.has(stores ? "unpack::16b" : "pack::16b")),
        address(tensorOperand(decoder, !stores)),
        secondHalf(shape == Halves ? decoder.immediate(stores ? 1 : 2) : 0) {
    decoder.expect({"b32"});
    if (registers > 128)
      decoder.reject("one access moves at most 128 registers");
  }

  size_t size() const { return registers; }
  /// Whether a register holds the lower halves of two words.
  bool packs() const { return isPacked; }

  /// Checks the access, then calls `visit(register, thread, word)` for each word.
  void forWords(Warp &warp, TensorUse use, auto visit) const {
    const TensorAddress base(warp.readUniform(address.base, allLanes) + address.offset);
    const unsigned quarter = warp.index % TensorMemory::quarters, lanes = shape == Rows ? 32 : 16;
    if (base.lane / warpSize != quarter || base.lane % lanes)
      violate(Check::TensorMemory, "this accesses lanes ", base.lane, " to ", base.lane + lanes - 1,
              ", but warp ", warp.index, " reaches only lanes ", quarter * warpSize, " to ",
              quarter * warpSize + 31, lanes == 16 ? ", by halves" : "");
    TensorMemory &memory = warp.block.tensorMemory;
    const LaneMask mask = lowBits(lanes) << base.lane % warpSize;
    const unsigned width = (shape <= Halves ? registers : 2 * registers) << isPacked;
    ++warp.knowledge.tensorTime;
    // The halves may overlap, so the second covers only what the first does not.
    const unsigned shared = width - std::min(width, secondHalf);
    memory.access(warp, quarter, mask, base.column, width, use);
    if (secondHalf)
      memory.access(warp, quarter, mask, base.column + secondHalf + shared, width - shared, use);
    for (unsigned thread = 0; thread < warpSize; ++thread)
      for (unsigned index = 0; index < registers; ++index) {
        const auto [lane, column] = placeOf(thread, index);
        visit(index, thread,
              memory.lane(base.lane + lane) + base.column + (column << isPacked) +
                  (thread >= 16 ? secondHalf : 0));
      }
  }

private:
  enum Shape : uint8_t { Rows, Halves, Bits64, Bits128, Bits256 };

  std::pair<unsigned, unsigned> placeOf(unsigned thread, unsigned index) const {
    switch (shape) {
    case Rows:
      return {thread, index};
    case Halves:
      return {thread % 16, index};
    case Bits64:
      return {thread / 4 + thread % 2 * 8, thread / 2 % 2 + 2 * index};
    case Bits128:
      return {thread / 4 + index % 2 * 8, thread % 4 + index / 2 * 4};
    case Bits256:
      return {thread / 4 + index / 2 % 2 * 8, thread % 4 * 2 + index % 2 + index / 4 * 8};
    }
    throw CompilerBug("unknown shape");
  }

  Shape shape;
  unsigned registers;
  bool isPacked;
  Address address;
  unsigned secondHalf;
};

Action load(Decoder &decoder) {
  const Fragment fragment(decoder, /*stores=*/false);
  return wholeWarp(decoder, [=, results = decoder.results(0, fragment.size())](Warp &warp) {
    fragment.forWords(warp, {Stream::TensorLoad, false, true},
                      [&](unsigned index, unsigned thread, const uint32_t *word) {
                        warp.registers[results[index]][thread] =
                            fragment.packs() ? (word[0] & 0xffff) | word[1] << 16 : word[0];
                      });
  });
}

Action store(Decoder &decoder) {
  const Fragment fragment(decoder, /*stores=*/true);
  const auto values =
      decoder.sources(decoder.operand(decoder.operandCount() - 1), u32, fragment.size());
  return wholeWarp(decoder, [=](Warp &warp) {
    fragment.forWords(warp, {Stream::TensorStore, true, false},
                      [&](unsigned index, unsigned thread, uint32_t *word) {
                        const uint32_t value = warp.read(values[index], thread);
                        word[0] = fragment.packs() ? value & 0xffff : value;
                        if (fragment.packs())
                          word[1] = value >> 16;
                      });
  });
}

Action copy(Decoder &decoder) {
  const unsigned groupSize = takeGroupSize(decoder);
  const unsigned shape = decoder.choose({"128x256b", "128x128b", "64x128b", "32x128b"});
  const unsigned chunks = shape == 0 ? 2 : 1;
  // Which 32 rows of the source each quarter receives.
  std::array<unsigned, TensorMemory::quarters> groups{0, 1, 2, 3};
  if (shape == 2)
    groups = decoder.choose({"warpx2::02_13", "warpx2::01_23"}) ? std::array{0u, 0u, 1u, 1u}
                                                                : std::array{0u, 1u, 0u, 1u};
  if (shape == 3) {
    decoder.expect({"warpx4"});
    groups = {};
  }
  const Address destination = tensorOperand(decoder, 0);
  const Source descriptor = decoder.source(1, u64);
  return [=](Warp &warp, LaneMask active) {
    warp.forLanes(active, [&](unsigned issuer) {
      const TensorAddress to = resolveTensor(warp, destination);
      if (to.lane)
        violate(Check::TensorMemory, "this copy must start at lane 0, not ", to.lane);
      const auto layout = MatrixDescriptor::ofTcgen05(warp.read(descriptor, issuer));
      for (Block *block : issueTensorOp(warp, groupSize))
        for (unsigned lane = 0; lane < TensorMemory::lanes; ++lane) {
          if (lane % warpSize == 0)
            block->tensorMemory.access(warp, lane / warpSize, allLanes, to.column, 4 * chunks,
                                       {Stream::TensorOp, true, false, TensorUse::copy});
          const unsigned row = groups[lane / warpSize] * warpSize + lane % warpSize;
          for (unsigned chunk = 0; chunk < chunks; ++chunk)
            std::memcpy(block->tensorMemory.lane(lane) + to.column + 4 * chunk,
                        fetchForTensorOp(warp, *block, layout.kMajor(row, chunk)), chunkBytes);
        }
    });
  };
}

/// The arrival vouches for the thread's products and copies, and for all that they came after.
void commitTo(Warp &warp, uint32_t address) {
  Mbarrier &mbarrier = warp.block.mbarrierAt(warp, address);
  Clock known;
  warp.knowledge.release(known);
  known.advance(Stream::TensorOp, warp.id, warp.lastTensorOp[warp.lane]);
  auto finish = [&mbarrier, known = std::move(known), deed = warp.deed()] {
    mbarrier.gathering.join(known);
    mbarrier.arrive(1, deed);
  };
  const uint32_t peer = &mbarrier.block == &warp.block ? 0 : 1u << mbarrier.block.rank;
  warp.block.cluster.signals.push_back(
      {&mbarrier, warp.deed(), peer, std::move(finish), /*staysInOrder=*/true});
}

Action commit(Decoder &decoder) {
  takeGroupSize(decoder);
  decoder.expect({"mbarrier::arrive::one", "b64"});
  const Address address = decoder.address(0, decoder.space());
  const Source mask =
      decoder.has("multicast::cluster") ? decoder.source(1, {Type::Bits, 16}) : Source();
  return [=](Warp &warp, LaneMask active) {
    warp.forLanes(active, [&](unsigned lane) {
      // A generic address that is only the offset is how working code names shared memory here.
      const Place place = warp.resolve(address);
      const uint32_t mbarrier = place.address >> 32 ? warp.resolveShared(address) : place.address;
      if (!mask)
        return commitTo(warp, mbarrier);
      for (const Block *block : warp.block.cluster.blocksIn(warp.read(mask, lane)))
        commitTo(warp, block->map(mbarrier));
    });
  };
}

Action wait(Decoder &decoder, Stream stream) {
  return wholeWarp(decoder, [stream](Warp &warp) {
    warp.knowledge.clock.advance(stream, warp.id, warp.knowledge.tensorTime);
  });
}

} // namespace

unsigned takeGroupSize(Decoder &decoder) {
  const unsigned size = 1 + decoder.choose({"cta_group::1", "cta_group::2"});
  unsigned &known = decoder.statement->function->tensorGroupSize;
  if (known && known != size)
    decoder.reject("all of a kernel's tcgen05 instructions must have the same .cta_group");
  return known = size;
}

Address tensorOperand(Decoder &decoder, size_t position) {
  return decoder.address(position, Space::Generic);
}

TensorAddress resolveTensor(const Warp &warp, const Address &operand) {
  return TensorAddress(warp.read(operand.base, warp.lane) + operand.offset);
}

std::vector<Block *> issueTensorOp(Warp &warp, unsigned groupSize) {
  warp.lastTensorOp[warp.lane] = ++warp.knowledge.tensorTime;
  if (groupSize == 1)
    return {&warp.block};
  peerOf(warp.block).admit(warp);
  return warp.block.cluster.blocksIn(3u << (warp.block.rank & ~1u));
}

const std::byte *fetchForTensorOp(Warp &warp, Block &block, uint32_t offset) {
  return warp.accessShared(block.window + offset, chunkBytes, SharedAccess::Read, Stream::TensorOp,
                           warp.knowledge.tensorTime, 1u << warp.lane);
}

Action decodeTcgen05(Decoder &decoder) {
  if (!decoder.is("tcgen05"))
    return {};
  decoder.needsFamily(100);
  if (decoder.has("mma"))
    return decodeTcgen05Mma(decoder);
  if (decoder.has("ld"))
    return load(decoder);
  if (decoder.has("st"))
    return store(decoder);
  if (decoder.has("cp"))
    return copy(decoder);
  if (decoder.has("commit"))
    return commit(decoder);
  if (const auto stores = decoder.find({"wait::ld", "wait::st"}))
    return wait(decoder, *stores ? Stream::TensorStore : Stream::TensorLoad);
  if (decoder.has("fence::before_thread_sync"))
    return [](Warp &warp, LaneMask) { warp.knowledge.fenceTensorsBeforeSync(); };
  if (decoder.has("fence::after_thread_sync"))
    return [](Warp &warp, LaneMask) { warp.knowledge.fenceTensorsAfterSync(); };
  if (decoder.has("alloc"))
    return allocate(decoder);
  if (decoder.has("dealloc"))
    return deallocate(decoder);
  if (!decoder.has("relinquish_alloc_permit"))
    return {};
  takeGroupSize(decoder);
  return wholeWarp(decoder, [](Warp &warp) { warp.block.tensorMemory.relinquish(warp); });
}

} // namespace despina::sim
