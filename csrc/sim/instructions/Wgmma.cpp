// The warpgroup's asynchronous matrix multiply (ISA 9.7.15). Each warp computes its 16 rows.
#include "sim/instructions/TensorCore.h"
#include "sim/machine/Cluster.h"

#include <cstring>

namespace despina::sim {
namespace {

constexpr unsigned warpsPerGroup = 4;
constexpr unsigned depthBytes = 32;

/// Where a multiplicand's chunks of 16 bytes lie: the canonical layouts of ISA 9.7.15.5.1.2.1.3.
class MatrixDescriptor {
public:
  explicit MatrixDescriptor(uint64_t bits)
      : start(offsetAt(bits, 0)), leading(offsetAt(bits, 16)), stride(offsetAt(bits, 32)),
        width(std::array{0u, 128u, 64u, 32u}[bits >> 62]) {
    if (bits >> 49 & 7)
      violate(Check::IllegalInstruction, "the simulator does not model a descriptor's base offset");
  }

  /// Chunk number `chunk` along K, of row or column `mn`.
  uint32_t kMajor(unsigned mn, unsigned chunk) const {
    return swizzle(
        start + mn / 8 * stride +
            (width ? mn % 8 * width + chunk * chunkBytes : mn % 8 * chunkBytes + chunk * leading),
        width);
  }

  /// Chunk number `chunk` along M or N, at depth `k`.
  uint32_t mnMajor(unsigned chunk, unsigned k) const {
    if (!width)
      return start + chunk * stride + k % 8 * chunkBytes + k / 8 * leading;
    const unsigned offset = chunk * chunkBytes;
    return swizzle(
        start + offset % width + offset / width * leading + k % 8 * width + k / 8 * stride, width);
  }

private:
  static uint32_t offsetAt(uint64_t bits, unsigned position) {
    return (bits >> position & 0x3fff) << 4;
  }

  uint32_t start, leading, stride, width;
};

struct SharedMultiplicand {
  /// Calls `put(mn - first, k, value)` for `count` rows or columns from `first` on.
  void read(Warp &warp, unsigned first, unsigned count, auto put) const {
    const MatrixDescriptor layout(warp.readUniform(descriptor, allLanes));
    const unsigned bytes = type.bytes(), perChunk = chunkBytes / bytes;
    const auto visit = [&](uint32_t address, unsigned mn, unsigned k) {
      std::byte chunk[chunkBytes + sizeof(uint32_t)] = {};
      std::memcpy(chunk,
                  warp.accessShared(warp.block.window + address, chunkBytes, SharedAccess::Read,
                                    Stream::Wgmma, warp.wgmma.committed + 1, allLanes),
                  chunkBytes);
      for (unsigned element = 0; element < perChunk; ++element) {
        uint32_t bits;
        std::memcpy(&bits, chunk + element * bytes, sizeof bits);
        put(isMnMajor ? mn + element : mn, isMnMajor ? k : k + element,
            TensorCore::valueOf(bits, type));
      }
    };
    for (unsigned mn = 0; mn < count; mn += isMnMajor ? perChunk : 1)
      for (unsigned k = 0; k < depthBytes / bytes; k += isMnMajor ? 1 : perChunk)
        visit(isMnMajor ? layout.mnMajor((first + mn) / perChunk, k)
                        : layout.kMajor(first + mn, k / perChunk),
              mn, k);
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
      a.type.bits > 32 || a.type.bits != b.type.bits || d.bits < 16 ||
      (!d.isFloat() && n > 24 && n % 16))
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
  decoder.needsSm90a();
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
