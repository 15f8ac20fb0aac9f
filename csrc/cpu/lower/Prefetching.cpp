#include "cpu/lower/Prefetching.h"

#include "cpu/lower/Speculation.h"
#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::cpu::lower {

static constexpr int64_t LineBytes = 64;
/// A smaller tile is not worth the bookkeeping. A larger one would push out what is in use. Both
/// limits are estimates.
static constexpr int64_t MinTileBytes = 512, MaxTileBytes = 128 << 10;
/// On a Zen 4, a sum over main memory gained nothing at 1 KB ahead, and a third at 4 KB.
static constexpr int64_t MinBytesAhead = 4096;

/// A nest that only reads this many rows side by side, each a page long, keeps memory busy by
/// itself. On a Zen 5, prefetching in it cost a tenth. With rows of 256 bytes it gained a third.
static constexpr int64_t BusyRows = 4, BusyRowBytes = 4096;

/// The 64-bit words of a stream's memory. A stride for each counter follows them.
enum Slot : uint8_t { LastBase, LastMove, NextBase, Strides };

static int64_t tileBytes(Operation *access) {
  Value pointers = Access(access).pointers;
  return llvm::product_of(shapeOf(pointers)) * tile::pointeeBytes(pointers);
}

/// Whether `value` depends on more than the kernel's parameters.
static bool changes(Value value) {
  SetVector<Value> reached;
  reached.insert(value);
  for (size_t i = 0; i < reached.size(); ++i) {
    if (tile::parameterNumber(reached[i]))
      continue;
    Operation *op = reached[i].getDefiningOp();
    if (!op || op->getNumRegions() != 0 || isa<tile::ProgramIdOp>(op))
      return true;
    reached.insert_range(op->getOperands());
  }
  return false;
}

static int64_t rowBytes(Operation *access, const Step &nest) {
  return nest.extents[*nest.laneCounter] * tile::pointeeBytes(Access(access).pointers);
}

static bool movesLongRows(Operation *op, const Step &nest, const Recomputation &recomputation) {
  if (!isa<tile::LoadOp, tile::StoreOp, tile::AtomicOp>(op))
    return false;
  Value pointers = Access(op).pointers;
  return tileBytes(op) >= MinTileBytes && rowBytes(op, nest) >= LineBytes &&
         recomputation.likelyStride({pointers, spanning(shapeOf(pointers))}, *nest.laneCounter) ==
             1;
}

/// The counter of the innermost loop over rows. The nest must have one.
static unsigned rowCounter(const Step &nest) {
  const unsigned last = nest.extents.size() - 1;
  return last - (last == *nest.laneCounter);
}

/// Whether each row's address comes from a tile that an earlier step has left in the scratch area.
static bool looksRowsUp(Operation *op, const Step &nest, const Recomputation &recomputation) {
  if (isa<tile::StoreOp>(op) || nest.extents.size() < 2 || !movesLongRows(op, nest, recomputation))
    return false;
  Value pointers = Access(op).pointers;
  bool variesByRow = false, isAtHand = true;
  recomputation.forEachSource({pointers, spanning(shapeOf(pointers))}, [&](const Element &source) {
    isAtHand &= !llvm::is_contained(nest.ops, source.first.getDefiningOp());
    for (const Index &index : source.second)
      variesByRow |= index.stepAlong(rowCounter(nest)) != 0;
  });
  return variesByRow && isAtHand;
}

static bool isStream(Operation *op, const Step &nest, const Recomputation &recomputation) {
  return !isa<tile::AtomicOp>(op) && movesLongRows(op, nest, recomputation) &&
         tileBytes(op) <= MaxTileBytes && changes(Access(op).pointers) &&
         !looksRowsUp(op, nest, recomputation);
}

static bool keepsMemoryBusy(const Step &nest, const Recomputation &recomputation) {
  return nest.effects.writes.empty() && llvm::count_if(nest.ops, [&](Operation *op) {
                                          return isStream(op, nest, recomputation) &&
                                                 rowBytes(op, nest) >= BusyRowBytes;
                                        }) >= BusyRows;
}

/// A load is prefetched after its nest, and a store before.
static const Step *prefetchingNest(Operation *access, const Step &nest,
                                   const std::list<Step> &steps) {
  auto isAlike = [&](const Step &step) {
    return step.extents == nest.extents && step.laneCounter == nest.laneCounter;
  };
  auto suits = [&](const Step &step) {
    if (isa<tile::StoreOp>(access))
      return isAlike(step);
    return isAlike(step) && step.followers < nest.followers && step.effects.reads.empty() &&
           step.effects.writes.empty();
  };
  auto found = llvm::find_if(steps, suits);
  return found == steps.end() ? &nest : &*found;
}

std::vector<Stream> planStreams(func::FuncOp kernel, const Schedule &schedule,
                                const Recomputation &recomputation, int64_t &scratchBytes) {
  std::vector<Stream> streams;
  kernel.walk([&](Block *block) {
    if (!schedule.isScheduled(*block))
      return;
    const std::list<Step> &steps = schedule.stepsOf(*block);
    for (const Step &step : steps)
      for (Operation *op : step.ops)
        if (step.isNest() && isStream(op, step, recomputation)) {
          const Step *prefetching = prefetchingNest(op, step, steps);
          if (prefetching == &step && keepsMemoryBusy(step, recomputation))
            continue;
          streams.push_back({op, &step, prefetching, scratchBytes});
          scratchBytes += static_cast<int64_t>(sizeof(int64_t) * (Strides + step.extents.size()));
        }
  });
  return streams;
}

llvm::Value *Prefetcher::slot(const Stream &stream, int64_t number) {
  return emitter.scratchAt(stream.memory + number * int64_t{sizeof(int64_t)});
}

void Prefetcher::track(const Stream &stream) {
  llvm::IRBuilder<> &builder = emitter.builder;
  const Step &nest = *stream.accessing;
  llvm::Type *word = builder.getInt64Ty();
  llvm::Value *zero = builder.getInt64(0);
  std::optional<Speculation::Affine> form =
      Speculation(emitter, nest, Values(nest.extents.size(), zero), nest.extents)
          .assumeAffine(Access(stream.access).pointers);
  // A tile that is no box is given a line that is in the cache anyway.
  if (!form)
    form = {emitter.scratchAt(stream.memory)};

  llvm::Value *base = builder.CreatePtrToInt(form->base, word);
  llvm::Value *move = builder.CreateSub(base, builder.CreateLoad(word, slot(stream, LastBase)));
  llvm::Value *isSteady =
      builder.CreateICmpEQ(move, builder.CreateLoad(word, slot(stream, LastMove)));
  llvm::Value *ahead = builder.CreateMul(
      move, builder.getInt64(llvm::divideCeilSigned(MinBytesAhead, tileBytes(stream.access))));
  builder.CreateStore(base, slot(stream, LastBase));
  builder.CreateStore(move, slot(stream, LastMove));
  builder.CreateStore(builder.CreateAdd(base, builder.CreateSelect(isSteady, ahead, zero)),
                      slot(stream, NextBase));
  for (unsigned counter = 0; counter < nest.extents.size(); ++counter)
    builder.CreateStore(form->strides.contains(counter) ? form->strides[counter] : zero,
                        slot(stream, Strides + counter));
}

Prefetcher::Prefetcher(Emitter &emitter, const Step &nest) : emitter(emitter), nest(nest) {
  llvm::IRBuilder<> &builder = emitter.builder;
  for (Operation *op : nest.ops)
    if (emitter.options.allows(fastpath::Streams) && !emitter.plan.savesCode &&
        looksRowsUp(op, nest, emitter.plan.recomputation)) {
      emitter.remark(op, fastpath::Streams, "prefetched", "later rows are prefetched");
      lookups.push_back(op);
    }
  for (const Stream &stream : emitter.plan.streams) {
    if (stream.accessing == &nest)
      track(stream);
    if (stream.prefetching != &nest)
      continue;
    emitter.remark(stream.access, fastpath::Streams, "prefetched", "the next tile is prefetched");
    Array array{emitter.pointeeType(Access(stream.access).pointers),
                builder.CreateLoad(builder.getPtrTy(), slot(stream, NextBase))};
    for (unsigned counter = 0; counter < nest.extents.size(); ++counter)
      if (counter == nest.laneCounter)
        array.strides.push_back(builder.getInt64(1));
      else
        array.strides.push_back(
            builder.CreateLoad(builder.getInt64Ty(), slot(stream, Strides + counter)));
    arrays.push_back(array);
  }
}

void Prefetcher::beginRow(ArrayRef<llvm::Value *> counters) {
  llvm::IRBuilder<> &builder = emitter.builder;
  laterRows.clear();
  for (Operation *access : lookups) {
    // The first rows are not prefetched, so they must be few.
    const int64_t rows = nest.extents[rowCounter(nest)];
    const int64_t ahead = std::min(llvm::divideCeilSigned(MinBytesAhead, rowBytes(access, nest)),
                                   llvm::divideCeilSigned(rows, 4));
    Lanes later(emitter, counters);
    llvm::Value *&row = later.counters[rowCounter(nest)];
    row = builder.CreateBinaryIntrinsic(llvm::Intrinsic::umin,
                                        builder.CreateAdd(row, builder.getInt64(ahead)),
                                        builder.getInt64(rows - 1));
    Value pointers = Access(access).pointers;
    Array array{emitter.pointeeType(pointers), later.of(pointers)};
    for (unsigned counter = 0; counter < nest.extents.size(); ++counter)
      array.strides.push_back(builder.getInt64(counter == nest.laneCounter));
    laterRows.push_back(array);
  }
}

void Prefetcher::prefetch(const Lanes &lanes) {
  llvm::IRBuilder<> &builder = emitter.builder;
  const llvm::DataLayout &layout = builder.GetInsertBlock()->getDataLayout();
  constexpr unsigned FirstCache = 3, SecondCache = 2;
  auto prefetchInto = [&](unsigned cache, const Array &array) {
    llvm::Value *address = array.base;
    for (auto [counter, stride] : llvm::zip_equal(lanes.counters, array.strides))
      address = builder.CreateGEP(array.element, address, builder.CreateMul(counter, stride));
    uint64_t bytes = lanes.count * layout.getTypeAllocSize(array.element).getFixedValue();
    // For reading, as data.
    for (uint64_t line = 0; line < bytes; line += LineBytes)
      builder.CreateIntrinsic(llvm::Intrinsic::prefetch, {builder.getPtrTy()},
                              {builder.CreatePtrAdd(address, builder.getInt64(line)),
                               builder.getInt32(0), builder.getInt32(cache), builder.getInt32(1)});
  };
  for (const Array &array : arrays)
    prefetchInto(SecondCache, array);
  // Taking a lock waits for the stores before it, so an atomic's row should be as near as can be.
  for (auto [access, row] : llvm::zip(lookups, laterRows))
    prefetchInto(isa<tile::AtomicOp>(access) ? FirstCache : SecondCache, row);
}

} // namespace despina::cpu::lower
