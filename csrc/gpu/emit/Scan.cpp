// tile.scan, by an up-sweep and a down-sweep over the bits of the axis.
//
// Each step joins the items that differ in the lowest remaining bits into one total, finds what
// precedes that total, and hands it back down. Bits held by registers cost nothing but the
// combiner, and a bit held by lanes costs one shuffle. At the first bit held by warps, the totals
// go to shared memory, where they are scanned in a layout that keeps the axis within a warp.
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
    return exists == ir.getFalse() ? item : combine.select(exists, combine(prefix, item), item);
  }

  Tuple prepend(const Tuple &item, const Tuple &prefix, Value *exists) {
    return exists == ir.getFalse() ? item : combine.select(exists, combine(item, prefix), item);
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

  static unsigned positionOf(const LinearMap &map, uint32_t image) {
    return find(map.images(), image) - map.images().begin();
  }

  Prefixes acrossRegisters(const Items &items, uint32_t lowest) {
    // Register images ascend, so neighbouring bits of the axis are neighbours in an item's index.
    unsigned shift = positionOf(items.registers, lowest);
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

    for (unsigned run = 0; run < joined.registers.size(); ++run)
      joined.values.push_back(combine.fold(map_to_vector(
          seq(length), [&](unsigned step) { return items.values[indexOf(run, step)]; })));
    Prefixes outer = prefixesOf(joined);

    Prefixes prefixes{Tuples(items.values.size()), Registers(items.values.size())};
    for (auto [run, prefix, exists] : enumerate(outer.values, outer.exist)) {
      for (unsigned step = 0; step < length; ++step) {
        unsigned index = indexOf(run, step);
        prefixes.values[index] = prefix;
        prefixes.exist[index] = exists;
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
      uint32_t lane = 1U << positionOf(lanes, bit);
      Value *isClear = emitter.threadLacks(lane);
      Value *isSecond = op.getReverse() ? isClear : ir.CreateNot(isClear);
      for (auto [total, prefix, exists] : zip_equal(joined.values, inner.values, inner.exist)) {
        Tuple partner = combine.shuffleXor(total, lane);
        prefix = combine.select(isSecond, prepend(partner, prefix, exists), prefix);
        exists = either(isSecond, exists);
        Tuple first = combine.commutes() ? total : combine.select(isSecond, partner, total);
        Tuple second = combine.commutes() ? partner : combine.select(isSecond, total, partner);
        total = combine(first, second);
      }
    }
    if (!joined.axis)
      return inner;

    Prefixes outer = prefixesOf(joined);
    for (auto [prefix, exists, before, anyBefore] :
         zip_equal(inner.values, inner.exist, outer.values, outer.exist)) {
      prefix = combine.select(anyBefore, prepend(before, prefix, exists), prefix);
      exists = either(exists, anyBefore);
    }
    return inner;
  }

  /// A layout of `bits` in which no warp takes a bit of `axis`.
  Layout withinWarps(unsigned bits, uint32_t axis) const {
    constexpr int VectorBits = 2;
    LinearMap warps, lanes;
    for (unsigned bit = bits; bit-- && warps.size() < emitter.options.numWarps;)
      if (!(axis >> bit & 1))
        warps.append(1U << bit);
    unsigned skipped = std::clamp(int(bits - warps.bits() - LaneBits), 0, VectorBits);
    for (unsigned bit = skipped; lanes.bits() < LaneBits; ++bit)
      if (bit >= bits || !warps.contains(1U << bit))
        lanes.append(bit < bits ? 1U << bit : 0);
    while (warps.size() < emitter.options.numWarps)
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
      Value *isOwner = emitter.threadLacks(layout.lanes().ignoredMask());
      Tuples totals = scratch.load(Slots::of(layout), isOwner);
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
