// The multiplicands that wgmma and tcgen05 read from shared memory, through descriptors.
#pragma once

#include "sim/instructions/TensorCore.h"

#include <cstring>

namespace despina::sim {

/// One product takes this many bytes of each row or column.
inline constexpr unsigned depthBytes = 32;

/// Where a multiplicand's chunks of 16 bytes lie: the canonical layouts of ISA 9.7.15.5.1.2.1.3
/// and 9.7.16.3.3.
class MatrixDescriptor {
public:
  static MatrixDescriptor ofWgmma(uint64_t bits);
  static MatrixDescriptor ofTcgen05(uint64_t bits);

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
  MatrixDescriptor(uint64_t bits, unsigned width);

  uint32_t start, leading, stride, width;
};

struct SharedOperand {
  /// Calls `put(mn - first, k, value)` for `count` rows or columns from `first` on.
  /// `fetch(offset)` gives the chunk at an offset in shared memory.
  void read(unsigned first, unsigned count, auto fetch, auto put) const {
    const unsigned perChunk = isPadded ? chunkBytes : 8 * chunkBytes / type.bits;
    const unsigned bits = type.significantBits();
    const auto visit = [&](uint32_t offset, unsigned mn, unsigned k) {
      std::byte chunk[chunkBytes + sizeof(uint32_t)] = {};
      std::memcpy(chunk, fetch(offset), chunkBytes);
      for (unsigned element = 0; element < perChunk; ++element) {
        uint32_t word;
        std::memcpy(&word, chunk + element * bits / 8, sizeof word);
        put(isMnMajor ? mn + element : mn, isMnMajor ? k : k + element,
            TensorCore::valueOf(word >> element * bits % 8, type));
      }
    };
    for (unsigned mn = 0; mn < count; mn += isMnMajor ? perChunk : 1)
      for (unsigned k = 0; k < depthBytes / chunkBytes * perChunk; k += isMnMajor ? 1 : perChunk)
        visit(isMnMajor ? layout.mnMajor((first + mn) / perChunk, k)
                        : layout.kMajor(first + mn, k / perChunk),
              mn, k);
  }

  MatrixDescriptor layout;
  Type type;
  bool isMnMajor = false;
  /// Each chunk starts with 16 elements of up to a byte, however narrow they are.
  bool isPadded = false;
};

} // namespace despina::sim
