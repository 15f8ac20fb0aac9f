// tile.slice: by picking registers, by shuffles or through scratch the size of the result.
#include "gpu/emit/Accesses.h"
#include "gpu/emit/DenseScratch.h"
#include "gpu/emit/Padding.h"
#include "gpu/emit/Picking.h"
#include "gpu/emit/TileOps.h"
#include "gpu/ir/SharedUse.h"
#include "gpu/ir/Slicing.h"
#include "gpu/layout/Vectors.h"

#include <numeric>

using namespace llvm;

namespace despina::gpu {

static Registers pickRegisters(Emitter &emitter, tile::SliceOp op) {
  Axes from = axesOf(op.getSource()), to = axesOf(op);
  const Registers &source = emitter.get(op.getSource());
  Registers result;
  for (unsigned index = 0; index < layoutOf(op).numRegisters(); ++index) {
    uint32_t element = layoutOf(op).registers()(index), origin = 0;
    for (auto [axis, start, step] : enumerate(op.getStarts(), op.getSteps()))
      origin |= from.at(axis, start + to.coordinate(element, axis) * step);
    result.push_back(source[layoutOf(op.getSource()).registerOf(origin)]);
  }
  return result;
}

namespace {

/// Each thread stores the elements that the slice selects, at their places in the result.
class SliceWriter {
public:
  SliceWriter(Emitter &emitter, tile::SliceOp op)
      : emitter(emitter), op(op), from(axesOf(op.getSource())), to(axesOf(op)),
        layout(layoutOf(op.getSource())), passed(bitsPassedBy(op)) {}

  std::vector<DenseScratch::Write> writes() {
    std::vector<DenseScratch::Write> writes;
    unsigned bytes = tile::elementBytes(op.getType());
    for (const RegisterGroup &group : groupRegisters(layout, from, vector(bytes))) {
      uint32_t first = layout.registers()(group[0]);
      if (!all_of(seq(from.rank()), [&](unsigned axis) { return maySelect(first, axis); }))
        continue;
      Coordinates at;
      Value *selected = emitter.isOwner(layout);
      for (unsigned axis = 0; axis < from.rank(); ++axis) {
        auto [index, exists] = indexInResult(first, axis);
        at.push_back(index);
        selected = emitter.both(selected, exists);
      }
      writes.push_back({{to, at, selected}, pick(emitter.get(op.getSource()), group)});
    }
    return writes;
  }

private:
  /// The neighbours along the last axis that stay neighbours.
  VectorShape vector(unsigned bytes) const {
    SmallVector<int64_t, 4> allowed(from.rank(), 1);
    uint32_t length = to.length(to.rank() - 1);
    for (unsigned bit = 0; !(length >> bit & 1) && passed[bit] == 1U << bit; ++bit)
      allowed.back() *= 2;
    return longestVector(layout, from, allowed, bytes);
  }

  /// False only if no thread's element of this register lies on the slice along `axis`.
  bool maySelect(uint32_t element, unsigned axis) {
    int64_t start = op.getStarts()[axis], step = op.getSteps()[axis];
    auto [low, high] = std::minmax({start, start + (to.length(axis) - 1) * step});
    int64_t least = from.coordinate(element, axis);
    int64_t varying = from.coordinate(layout.threads().outputMask(), axis);
    return least <= high && (least | varying) >= low &&
           (least - start) % std::gcd(step, varying & -varying) == 0;
  }

  std::pair<Coordinate, Value *> indexInResult(uint32_t element, unsigned axis) {
    IRBuilder<> &ir = emitter.ir;
    int64_t step = op.getSteps()[axis];
    Value *own = threadCoordinate(emitter, op.getSource(), axis);
    Value *start = ir.getInt32(op.getStarts()[axis] - from.coordinate(element, axis));
    // Before the start, the distance wraps round to a number that is far too large.
    Value *distance = step > 0 ? ir.CreateSub(own, start) : ir.CreateSub(start, own);
    Value *stride = ir.getInt32(std::abs(step)), *index = ir.CreateUDiv(distance, stride);
    Value *exists = ir.CreateICmpULT(index, ir.getInt32(to.length(axis)));
    auto bound = [&](uint32_t at) {
      return std::clamp<int64_t>((from.coordinate(at, axis) - op.getStarts()[axis]) / step, 0,
                                 to.length(axis) - 1);
    };
    auto [least, most] =
        std::minmax({bound(element), bound(element | layout.threads().outputMask())});
    return {{index, least, most},
            ir.CreateAnd(exists, ir.CreateIsNull(ir.CreateURem(distance, stride)))};
  }

  Emitter &emitter;
  tile::SliceOp op;
  Axes from, to;
  const Layout &layout;
  LinearMap passed;
};

} // namespace

static Coordinates originOf(Emitter &emitter, tile::SliceOp op, unsigned index) {
  IRBuilder<> &ir = emitter.ir;
  Coordinates at = coordinatesOf(emitter, op, index);
  for (auto [each, start, step] : zip_equal(at, op.getStarts(), op.getSteps()))
    each.value =
        ir.CreateAdd(ir.CreateMul(each.value, ir.getInt32(uint32_t(step))), ir.getInt32(start));
  return at;
}

void emit(Emitter &emitter, tile::SliceOp op) {
  if (staysInRegisters(op))
    return emitter.set(op, pickRegisters(emitter, op));
  if (isShuffled(op))
    return emitPicks(emitter, op, [&](unsigned index) { return originOf(emitter, op, index); });
  DenseScratch scratch(emitter, op, op);
  emitter.set(op, scratch.pass(SliceWriter(emitter, op).writes(), scratch.readsOf(op)));
}

} // namespace despina::gpu
