// tile.scan, by an up-sweep and a down-sweep over the bits of the axis.
//
// Each step joins the items that differ in the lowest remaining bits into one total, finds what
// precedes that total, and hands it back down. Bits held by registers cost nothing but the
// combiner, and a bit held by lanes costs one shuffle. At the first bit held by warps, the totals
// go to shared memory, where they are scanned in a layout that keeps the axis within a warp.
//
// The first item has no prefix, and the last item's total is part of none. Only a combiner that may
// speculate runs on either.
#include "gpu/emit/Combiner.h"
#include "gpu/emit/TileOps.h"
#include "gpu/ir/Scratch.h"

using namespace llvm;

namespace despina::gpu {
namespace {

/// For each item, the combination of all that precede it. A combiner need have no identity, so
/// the first items have no prefix; theirs holds some harmless value.
struct Prefixes {
  Tuples values;
  Registers exist;
};

/// Items that lie like a tile's elements, though some bits of the axis are already combined.
struct Items {
  Tuples values;
  /// From the index of an item to its element.
  LinearMap registers;
  const Layout &layout;
  /// The bits of the axis that remain.
  uint32_t axis;
};

class Scan {
public:
  Scan(Emitter &emitter, tile::ScanOp op)
      : emitter(emitter), ir(emitter.ir), op(op), combine(emitter, op.getCombiner()) {}

  void emit() {
    mlir::Value source = op.getSources().front();
    const Layout &layout = layoutOf(source);
    Tuples values = getTuples(emitter, op.getSources());
    Prefixes prefixes =
        prefixesOf({values, layout.registers(), layout, axesOf(source).mask(op.getAxis())});
    for (auto [value, prefix, exists] : zip_equal(values, prefixes.values, prefixes.exist))
      value = extend(prefix, exists, value);
    setTuples(emitter, op.getResults(), values);
  }

private:
  Tuple extend(const Tuple &prefix, Value *exists, const Tuple &item) {
    return combine.where(exists, [&] { return combine(prefix, item); }, item);
  }

  /// Puts `item` before `prefix`, where `applies`.
  Tuple prepend(Value *applies, const Tuple &item, const Tuple &prefix, Value *exists) {
    auto join = [&] { return combine.where(exists, [&] { return combine(item, prefix); }, item); };
    return combine.where(applies, join, prefix);
  }

  /// Whether another item follows this one along the axis, and so needs its value.
  Value *isFollowed(const Items &items, unsigned index) {
    uint32_t last = op.getReverse() ? 0 : items.axis;
    uint32_t ofThreads = items.axis & items.layout.threads().outputMask();
    if (combine.maySpeculate() || (items.registers(index) & items.axis) != (last & ~ofThreads))
      return ir.getTrue();
    if (!ofThreads)
      return ir.getFalse();
    Value *own = ir.CreateAnd(emitter.apply(items.layout.threads(), emitter.thread()), ofThreads);
    return ir.CreateICmpNE(own, ir.getInt32(last & ofThreads));
  }

  /// What leaves a value as it is when combined with it, if that is known.
  Constant *identity() {
    mlir::Operation *sole = combine.soleOp();
    if (!isa_and_present<mlir::arith::AddFOp, mlir::arith::AddIOp>(sole))
      return nullptr;
    Type *type = emitter.typeOf(sole->getResult(0).getType());
    return type->isIntegerTy() ? Constant::getNullValue(type) : ConstantFP::getNegativeZero(type);
  }

  Prefixes prefixesOf(const Items &items) {
    if (!items.axis)
      return nothingBefore(items.values);
    uint32_t lowest = items.axis & -items.axis;
    if (items.registers.contains(lowest))
      return acrossRegisters(items, lowest);
    if (items.layout.lanes().contains(lowest))
      return acrossLanes(items, lowest);
    return acrossWarps(items);
  }

  Prefixes acrossRegisters(const Items &items, uint32_t lowest) {
    // Register images ascend, so neighbouring bits of the axis are neighbours in an item's index.
    unsigned shift = items.registers.positionOf(lowest);
    Items joined{{}, {}, items.layout, items.axis};
    unsigned length = 1;
    for (uint32_t bit = lowest; bit & items.axis && items.registers.contains(bit); bit *= 2) {
      joined.axis &= ~bit;
      length *= 2;
    }
    for (uint32_t image : items.registers.images())
      if (!(image & (items.axis ^ joined.axis)))
        joined.registers.append(image);
    auto indexOf = [&](unsigned run, unsigned step) {
      unsigned low = run & ((1U << shift) - 1);
      return (run - low) * length | (op.getReverse() ? length - 1 - step : step) << shift | low;
    };

    for (unsigned run = 0; run < joined.registers.size(); ++run) {
      auto steps = map_to_vector(seq(length),
                                 [&](unsigned step) { return items.values[indexOf(run, step)]; });
      joined.values.push_back(combine.ifUsed(
          isFollowed(joined, run), [&] { return combine.fold(steps); }, steps.front()));
    }
    Prefixes outer = prefixesOf(joined);

    Prefixes prefixes{Tuples(items.values.size()), Registers(items.values.size())};
    for (auto [run, prefix, exists] : enumerate(outer.values, outer.exist)) {
      for (unsigned step = 0; step < length; ++step) {
        unsigned index = indexOf(run, step);
        prefixes.values[index] = prefix;
        prefixes.exist[index] = exists;
        if (step + 1 < length)
          prefix = extend(prefix, exists, items.values[index]);
        exists = ir.getTrue();
      }
    }
    return prefixes;
  }

  /// Prefixes for items that nothing precedes.
  Prefixes nothingBefore(const Tuples &values) {
    if (Constant *neutral = identity())
      return {Tuples(values.size(), {neutral}), Registers(values.size(), ir.getTrue())};
    return {values, Registers(values.size(), ir.getFalse())};
  }

  Value *either(Value *a, Value *b) { return b == ir.getTrue() ? b : ir.CreateOr(a, b); }

  Prefixes acrossLanes(const Items &items, uint32_t lowest) {
    const LinearMap &lanes = items.layout.lanes();
    Items joined = items;
    Prefixes inner = nothingBefore(items.values);
    for (uint32_t bit = lowest; bit & items.axis && lanes.contains(bit); bit *= 2) {
      joined.axis &= ~bit;
      uint32_t lane = 1U << lanes.positionOf(bit);
      Value *isClear = emitter.threadLacks(lane);
      Value *isSecond = op.getReverse() ? isClear : ir.CreateNot(isClear);
      for (unsigned index = 0; index < joined.values.size(); ++index) {
        Tuple &total = joined.values[index];
        Tuple partner = combine.shuffleXor(total, lane);
        inner.values[index] = prepend(isSecond, partner, inner.values[index], inner.exist[index]);
        inner.exist[index] = either(isSecond, inner.exist[index]);
        Tuple first = combine.commutes() ? total : combine.select(isSecond, partner, total);
        Tuple second = combine.commutes() ? partner : combine.select(isSecond, total, partner);
        total = combine.ifUsed(
            isFollowed(joined, index), [&] { return combine(first, second); }, total);
      }
    }
    if (!joined.axis)
      return inner;

    Prefixes outer = prefixesOf(joined);
    for (auto [prefix, exists, before, anyBefore] :
         zip_equal(inner.values, inner.exist, outer.values, outer.exist)) {
      prefix = prepend(anyBefore, before, prefix, exists);
      exists = either(exists, anyBefore);
    }
    return inner;
  }

  /// A layout of `bits` in which no warp takes a bit of `axis`.
  Layout withinWarps(unsigned bits, uint32_t axis) const {
    constexpr int VectorBits = 2;
    LinearMap warps, lanes;
    for (unsigned bit = bits; bit-- && warps.size() < emitter.partition.warps;)
      if (!(axis >> bit & 1))
        warps.append(1U << bit);
    unsigned skipped = std::clamp(int(bits - warps.bits() - LaneBits), 0, VectorBits);
    for (unsigned bit = skipped; lanes.bits() < LaneBits; ++bit)
      if (bit >= bits || !warps.contains(1U << bit))
        lanes.append(bit < bits ? 1U << bit : 0);
    while (warps.size() < emitter.partition.warps)
      warps.append(0);
    return {bits, lanes, warps};
  }

  Prefixes acrossWarps(const Items &items) {
    LinearMap toSlot = axesOf(op.getSources().front()).dropping(scanChunkMask(op));
    Slots slots{items.registers.then(toSlot), items.layout.threads().then(toSlot)};
    uint32_t axis = toSlot(items.axis);
    ScratchArrays scratch(emitter, op);
    scratch.store(items.values, slots, emitter.threadLacks(slots.threads.ignoredMask()));
    emitter.barrier();

    Layout layout = withinWarps(std::popcount(toSlot.outputMask()), axis);
    uint32_t copies = layout.warps().ignoredMask();
    Value *takesPart =
        copies ? ir.CreateIsNull(ir.CreateAnd(emitter.warp(), copies)) : ir.getTrue();
    emitter.emitIf(takesPart, [&] {
      // Lanes that hold copies read zeros, which only a combiner that may speculate can be given.
      uint32_t copyLanes = layout.lanes().ignoredMask();
      Value *isOwner = emitter.threadLacks(copyLanes);
      Tuples totals = scratch.load(Slots::of(layout), isOwner);
      if (copyLanes && !combine.maySpeculate())
        for (Tuple &total : totals)
          for (Value *&value : total)
            value = emitter.shuffle(value, ir.CreateAnd(emitter.lane(), ~copyLanes));
      scratch.store(prefixesOf({totals, layout.registers(), layout, axis}).values,
                    Slots::of(layout), isOwner);
    });
    emitter.barrier();

    Prefixes prefixes{scratch.load(slots), Registers(items.values.size(), ir.getTrue())};
    if (identity())
      return prefixes;
    uint32_t first = op.getReverse() ? axis : 0;
    uint32_t ofThreads = axis & slots.threads.outputMask();
    Value *threadPart = ir.CreateAnd(emitter.apply(slots.threads, emitter.thread()), ofThreads);
    Value *isLaterThread = ir.CreateICmpNE(threadPart, ir.getInt32(first & ofThreads));
    for (auto [index, exists] : enumerate(prefixes.exist))
      if ((slots.registers(index) & axis) == (first & ~ofThreads))
        exists = isLaterThread;
    return prefixes;
  }

  Emitter &emitter;
  IRBuilder<> &ir;
  tile::ScanOp op;
  Combiner combine;
};

} // namespace

void emit(Emitter &emitter, tile::ScanOp op) { Scan(emitter, op).emit(); }

} // namespace despina::gpu
