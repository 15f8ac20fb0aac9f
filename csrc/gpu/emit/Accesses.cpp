#include "gpu/emit/Accesses.h"

#include "gpu/emit/Displacement.h"
#include "gpu/emit/Padding.h"
#include "gpu/emit/ScratchArrays.h"
#include "gpu/emit/TileOps.h"
#include "gpu/ir/Scratch.h"
#include "gpu/layout/Vectors.h"
#include "tile/analysis/Accesses.h"
#include "tile/ir/AtomicLoads.h"

using namespace llvm;

namespace despina::gpu {

AccessVectors vectorsOf(mlir::Operation *access, mlir::Value values, unsigned maxBytes) {
  if (!isTile(values))
    return {{RegisterGroup{0}}};
  const Layout &layout = layoutOf(values);
  Axes axes = axesOf(values);
  unsigned bytes = tile::elementBytes(values.getType());
  tile::AccessShape shape = tile::accessShapeOf(access, axes.rank());
  VectorShape vector = longestVector(layout, axes, shape.vector, bytes);
  vector.length = std::clamp(maxBytes / bytes, 1U, vector.length);
  SmallVector<RegisterGroup> groups = groupRegisters(layout, axes, vector);
  erase_if(groups, [&](const RegisterGroup &group) {
    return isPadding(axes, layout.registers()(group[0]));
  });
  return {std::move(groups), std::min<unsigned>(vector.length, shape.piece[vector.axis])};
}

ptx::Access accessAt(Value *address, unsigned bytes, Value *enabled) {
  Displacement place = Displacement::of(address);
  if (!place.base || !isInt<32>(place.delta))
    return {address, 0, bytes, enabled};
  return {place.base, place.delta, bytes, enabled};
}

static bool isWide(Type *type) { return type->isPointerTy() || type->getScalarSizeInBits() == 64; }

ptx::Words toWords(Emitter &emitter, ArrayRef<Value *> values) {
  if (!isWide(values.front()->getType()))
    return emitter.pack(values);
  return map_to_vector<8>(values, [&](Value *value) {
    return emitter.ir.CreateBitOrPointerCast(value, emitter.ir.getInt64Ty());
  });
}

Registers fromWords(Emitter &emitter, const ptx::Words &words, Type *type, unsigned count) {
  if (!isWide(type))
    return emitter.unpack(words, type, count);
  return map_to_vector<8>(
      words, [&](Value *word) { return emitter.ir.CreateBitOrPointerCast(word, type); });
}

void shareResult(Emitter &emitter, mlir::Operation *op, Registers seen) {
  mlir::Value result = op->getResult(0);
  if (result.use_empty())
    return;
  uint32_t copies = isTile(result) ? layoutOf(result).lanes().ignoredMask() : WarpSize - 1;
  bool acrossWarps = scratchSlots(op, emitter.partition.warps);
  if (copies && !acrossWarps) {
    Value *owner = emitter.ir.CreateAnd(emitter.lane(), ~copies);
    for (Value *&value : seen)
      value = emitter.shuffle(value, owner);
  }
  emitter.set(result, std::move(seen));
  if (!acrossWarps)
    return;
  ScratchArrays scratch(emitter, op);
  Slots slots = isTile(result) ? Slots::of(layoutOf(result)) : Slots{};
  scratch.store(getTuples(emitter, result), slots, emitter.isOwner(result));
  emitter.barrier();
  setTuples(emitter, result, scratch.load(slots));
}

namespace {

/// The instructions of one load or store. A vector is accessed whole if its last piece is enabled.
/// One that the mask ends within is accessed piece by piece, in a branch that few threads take.
class MaskedAccess {
public:
  using Visitor = function_ref<void(const ptx::Access &, ArrayRef<unsigned> registers)>;

  /// Only the threads where `takesPart` holds access memory.
  template <typename AccessOp>
  MaskedAccess(Emitter &emitter, AccessOp op, mlir::Value values, Value *takesPart)
      : vectors(vectorsOf(op, values)), emitter(emitter), values(values),
        pointers(emitter.get(op.getPointers())),
        masks(op.getMask() ? &emitter.get(op.getMask()) : nullptr), takesPart(takesPart),
        elementBytes(tile::elementBytes(values.getType())) {}

  ptx::Access whole(const RegisterGroup &group) const {
    return accessAt(pointers[group[0]], group.size() * elementBytes,
                    whereReal(group, emitter.both(takesPart, lastMask(group))));
  }

  /// Whether this thread has a partial vector; null if none can.
  Value *anyIsPartial() const {
    Value *any = nullptr;
    for (const RegisterGroup &group : vectors.groups)
      if (masks && vectors.piece < group.size())
        any = any ? emitter.ir.CreateOr(any, isPartialAt(group, 0)) : isPartialAt(group, 0);
    return any ? emitter.both(takesPart, any) : nullptr;
  }

  void forEachPiece(Visitor visit) const {
    for (const RegisterGroup &group : vectors.groups)
      for (unsigned start = 0; start + vectors.piece < group.size(); start += vectors.piece) {
        Value *address = displace(emitter.ir, pointers[group[0]], start * elementBytes, false);
        visit(accessAt(address, vectors.piece * elementBytes, isPartialAt(group, start)),
              ArrayRef(group).slice(start, vectors.piece));
      }
  }

  AccessVectors vectors;

private:
  /// A vector's length divides its axis, so it is all real or all padding.
  Value *whereReal(const RegisterGroup &group, Value *condition) const {
    return emitter.both(condition, holdsReal(emitter, values, group[0]));
  }

  Value *lastMask(const RegisterGroup &group) const {
    return masks ? (*masks)[group[group.size() - vectors.piece]] : nullptr;
  }

  /// Whether the piece at `start` is enabled, though the whole vector is not.
  Value *isPartialAt(const RegisterGroup &group, unsigned start) const {
    Value *isWhole = lastMask(group);
    return whereReal(group,
                     emitter.ir.CreateAnd((*masks)[group[start]], emitter.ir.CreateNot(isWhole)));
  }

  Emitter &emitter;
  mlir::Value values;
  const Registers &pointers;
  const Registers *masks;
  Value *takesPart;
  unsigned elementBytes;
};

} // namespace

static Registers load(Emitter &emitter, tile::LoadOp op, const ptx::Access &access,
                      const ptx::Words &otherwise) {
  ptx::CacheHints hints{op.getCache(), op.getEviction(), op.getIsVolatile()};
  if (auto ordering = op->getAttrOfType<tile::OrderingAttr>(tile::LoadOrderingAttr))
    hints.synchronization = {ordering.getValue(),
                             op->getAttrOfType<tile::ScopeAttr>(tile::LoadScopeAttr).getValue()};
  ptx::Words words = ptx::load(emitter.ir, access, otherwise, hints);
  return fromWords(emitter, words, emitter.typeOf(op.getType()),
                   access.bytes / tile::elementBytes(op.getType()));
}

/// Per vector, the words that it keeps unless it is loaded whole: `fill`, under any pieces that are
/// enabled. The pieces come first so that the branch does not wait for the whole vectors.
static SmallVector<ptx::Words> loadPartialVectors(Emitter &emitter, tile::LoadOp op,
                                                  const MaskedAccess &access, Registers fill) {
  auto wordsOfVectors = [&] {
    return map_to_vector(access.vectors.groups, [&](const RegisterGroup &group) {
      return toWords(emitter, pick(fill, group));
    });
  };
  SmallVector<ptx::Words> untouched = wordsOfVectors(), patched;
  Value *anyIsPartial = access.anyIsPartial();
  if (!anyIsPartial)
    return untouched;

  IRBuilder<> &ir = emitter.ir;
  BasicBlock *before = ir.GetInsertBlock(), *branch = nullptr;
  emitter.emitIf(anyIsPartial, [&] {
    access.forEachPiece([&](const ptx::Access &piece, ArrayRef<unsigned> registers) {
      place(fill, registers, load(emitter, op, piece, toWords(emitter, pick(fill, registers))));
    });
    patched = wordsOfVectors();
    branch = ir.GetInsertBlock();
  });
  if (branch == before) // The condition was a constant.
    return patched;
  for (auto [words, originals] : zip_equal(patched, untouched))
    for (auto [word, original] : zip_equal(words, originals)) {
      PHINode *merged = ir.CreatePHI(word->getType(), 2);
      merged->addIncoming(original, before);
      merged->addIncoming(word, branch);
      word = merged;
    }
  return patched;
}

void emit(Emitter &emitter, tile::LoadOp op) {
  // Memory that changes must still look the same to all that hold a copy: a spin loop's threads
  // would otherwise part ways.
  MaskedAccess access(emitter, op, op,
                      op.getIsVolatile() ? emitter.isOwner(op.getResult()) : nullptr);
  Constant *zero = Constant::getNullValue(emitter.typeOf(op.getType()));
  Registers result = op.getOther() ? emitter.get(op.getOther())
                                   : Registers(emitter.get(op.getPointers()).size(), zero);
  SmallVector<ptx::Words> otherwise = loadPartialVectors(emitter, op, access, result);
  for (auto [group, words] : zip_equal(access.vectors.groups, otherwise))
    place(result, group, load(emitter, op, access.whole(group), words));
  if (attribute::Pinned.of(op))
    ptx::schedulingFence(emitter.ir);
  if (op.getIsVolatile())
    return shareResult(emitter, op, std::move(result));
  emitter.set(op, std::move(result));
}

void emitPrefetch(Emitter &emitter, PrefetchOp op) {
  const Layout &layout = layoutOf(op.getPointers());
  Axes axes = axesOf(op.getPointers());
  VectorShape vector = longestVector(layout, axes, tile::accessShapeOf(op, axes.rank()).vector, 1);
  for (const RegisterGroup &group : groupRegisters(layout, axes, vector)) {
    if (isPadding(axes, layout.registers()(group[0])))
      continue;
    Value *mask = op.getMask() ? emitter.get(op.getMask())[group[0]] : nullptr;
    ptx::prefetch(emitter.ir, accessAt(emitter.get(op.getPointers())[group[0]], 0,
                                       emitter.both(emitter.scalar(op.getEnabled()), mask)));
  }
}

void emit(Emitter &emitter, tile::StoreOp op) {
  MaskedAccess access(emitter, op, op.getValue(), emitter.isOwner(op.getValue()));
  auto store = [&](const ptx::Access &place, ArrayRef<unsigned> registers) {
    ptx::store(emitter.ir, place, toWords(emitter, pick(emitter.get(op.getValue()), registers)),
               {op.getCache(), op.getEviction()});
  };
  for (const RegisterGroup &group : access.vectors.groups)
    store(access.whole(group), group);
  if (Value *anyIsPartial = access.anyIsPartial())
    emitter.emitIf(anyIsPartial, [&] { access.forEachPiece(store); });
}

} // namespace despina::gpu
