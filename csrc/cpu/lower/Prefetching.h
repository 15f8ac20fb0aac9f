// Prefetching: fetch the tile that an access will want next time, while other work goes on.
//
// The processor's own prefetcher stops at each page, and idles while a row is computed on. So each
// access remembers where it last was. Once it has moved twice by the same distance, whether from
// trip to trip or from program to program, the lines that far ahead are requested. That is done in
// a nest that has no access of its own, where there is one, to keep memory busy all the time.
//
// Rows that are looked up in a table, such as the pages of a cache, have no steady move. But the
// nest has the table at hand, so it requests the row that it will come to a little later.
#pragma once

#include "cpu/lower/Schedule.h"

#include <llvm/IR/IRBuilder.h>

namespace despina::cpu::lower {

class Emitter;
class Lanes;

struct Stream {
  mlir::Operation *access;
  const Step *accessing;
  const Step *prefetching;
  /// The offset in the scratch area of what it remembers. Any content is harmless.
  int64_t memory;
};

/// Adds the streams' memories to `scratchBytes`.
std::vector<Stream> planStreams(mlir::func::FuncOp kernel, const Schedule &schedule,
                                const Recomputation &recomputation, int64_t &scratchBytes);

class Prefetcher {
public:
  /// Belongs just before the nest's loops.
  Prefetcher(Emitter &emitter, const Step &nest);

  /// Belongs at the start of each row, and `prefetch` with each of its vectors.
  void beginRow(llvm::ArrayRef<llvm::Value *> counters);
  void prefetch(const Lanes &lanes);

private:
  struct Array {
    llvm::Type *element;
    llvm::Value *base;
    /// In elements, for each counter.
    llvm::SmallVector<llvm::Value *, 4> strides;
  };

  llvm::Value *slot(const Stream &stream, int64_t number);
  void track(const Stream &stream);

  Emitter &emitter;
  const Step &nest;
  llvm::SmallVector<Array, 2> arrays;
  /// The loads of looked-up rows, and the later row that each is fetching.
  llvm::SmallVector<mlir::Operation *, 2> lookups;
  llvm::SmallVector<Array, 2> laterRows;
};

} // namespace despina::cpu::lower
