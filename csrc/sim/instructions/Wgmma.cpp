// The warpgroup's asynchronous matrix multiply (ISA 9.7.15). Each warp computes its 16 rows.
#include "sim/instructions/SharedOperand.h"
#include "sim/machine/Cluster.h"

namespace despina::sim {
namespace {

constexpr unsigned warpsPerGroup = 4;

struct SharedMultiplicand {
  /// Calls `put(mn - first, k, value)` for `count` rows or columns from `first` on.
  void read(Warp &warp, unsigned first, unsigned count, auto put) const {
    const auto fetch = [&](uint32_t offset) {
      return warp.accessShared(warp.block.window + offset, chunkBytes, SharedAccess::Read,
                               Stream::Wgmma, warp.wgmma.committed + 1, allLanes);
    };
    const auto layout = MatrixDescriptor::ofWgmma(warp.readUniform(descriptor, allLanes));
    SharedOperand{layout, type, isMnMajor}.read(first, count, fetch, put);
  }

  Type type;
  Source descriptor;
  bool isMnMajor = false;
};

/// The first warp of this warp's group.
unsigned groupStart(const Warp &warp) {
  const unsigned first = warp.index / warpsPerGroup * warpsPerGroup;
  if (first + warpsPerGroup > warp.block.warps.size())
    violate(Check::IllegalInstruction, "wgmma needs a whole warpgroup, but the program has ",
            warp.block.warps.size(), " warps");
  return first;
}

Action multiply(Decoder &decoder) {
  const auto [m, n, k] = decoder.shape();
  const Type d = decoder.type();
  SharedMultiplicand a{decoder.type()}, b{decoder.type()};
  if (m != 64 || n == 0 || n % 8 || n > 256 || k * a.type.bytes() != depthBytes ||
      a.type.bits > 32 || a.type.isMicroscaling() || b.type.isMicroscaling() ||
      a.type.bits != b.type.bits || d.bits < 16 || (!d.isFloat() && n > 24 && n % 16))
    decoder.reject("wgmma does not have this shape");
  decoder.instruction->role = Instruction::Role::Wgmma;
  decoder.module.usesWgmma = true;

  const auto results = decoder.results(0, n / 2 / TensorCore::perRegister(d));
  const auto addend = decoder.sources(decoder.operand(0), u32, 0);
  std::vector<Source> fragment;
  if (decoder.operand(1).kind == Operand::List)
    fragment = decoder.sources(decoder.operand(1), u32, 4);
  else
    a.descriptor = decoder.source(1, u64);
  b.descriptor = decoder.source(2, u64);
  const Source accumulates = decoder.source(3, pred);
  const int64_t scale = d.isFloat() ? decoder.immediate(4) * decoder.immediate(5) : 1;
  if (a.type.bits == 16) {
    a.isMnMajor = a.descriptor && decoder.immediate(6);
    b.isMnMajor = decoder.immediate(a.descriptor ? 7 : 6);
  }

  return wholeWarp(decoder, [=, saturates = decoder.has("satfinite")](Warp &warp) {
    if (warp.registerBudget && results.size() + fragment.size() >= warp.registerBudget)
      violate(Check::OutOfResources, "this wgmma alone takes ", results.size() + fragment.size(),
              " of the thread's ", warp.registerBudget, " registers");
    warp.wgmma.issue(*warp.current, results, fragment);
    const unsigned firstRow = TensorCore::maxRows * (warp.index - groupStart(warp));
    TensorCore core(TensorCore::maxRows, n, k);
    if (a.descriptor)
      a.read(warp, firstRow, TensorCore::maxRows,
             [&](unsigned row, unsigned depth, double value) { core.a[row][depth] = value; });
    else
      core.loadA(warp, fragment, a.type);
    b.read(warp, 0, n,
           [&](unsigned column, unsigned depth, double value) { core.b[depth][column] = value; });
    core.loadAccumulator(warp, addend, d, warp.readPredicate(accumulates));
    core.multiply(scale);
    core.storeAccumulator(warp, results, d, saturates);
  });
}

/// A group belongs to the warpgroup, so its end frees the shared memory that all four warps read.
void wait(Warp &warp, uint64_t groupsLeft) {
  const Time last = warp.wgmma.committed - std::min<uint64_t>(groupsLeft, warp.wgmma.committed);
  const unsigned first = groupStart(warp);
  for (unsigned peer = first; peer < first + warpsPerGroup; ++peer)
    if (warp.block.warps[peer].wgmma.committed < last) {
      warp.waitFor([peer] { return concat("warp ", peer, " to commit its part of a wgmma"); });
      warp.retry();
      return;
    }
  for (unsigned peer = first; peer < first + warpsPerGroup; ++peer)
    warp.knowledge.clock.advance(Stream::Wgmma, warp.block.warps[peer].id, last);
  warp.wgmma.retired = std::max(warp.wgmma.retired, last);
}

} // namespace

Action decodeWgmma(Decoder &decoder) {
  if (!decoder.is("wgmma"))
    return {};
  decoder.needsFamily(90);
  if (decoder.has("fence"))
    return wholeWarp(decoder, [](Warp &warp) { warp.wgmma.fence(); });
  if (decoder.has("commit_group"))
    return wholeWarp(decoder, [](Warp &warp) {
      ++warp.wgmma.committed;
      warp.block.cluster.wake();
    });
  if (decoder.has("wait_group"))
    return wholeWarp(decoder,
                     [groupsLeft = decoder.immediate(0)](Warp &warp) { wait(warp, groupsLeft); });
  decoder.expect({"mma_async"});
  return multiply(decoder);
}

} // namespace despina::sim
