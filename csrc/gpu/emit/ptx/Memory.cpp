#include "gpu/emit/ptx/Memory.h"

#include "gpu/emit/ptx/Inline.h"
#include "gpu/emit/ptx/Version.h"

#include <llvm/Analysis/ValueTracking.h>

using namespace llvm;

namespace despina::gpu::ptx {

using tile::AtomicKind;
using tile::CacheMode;

static std::string spaceOf(const Access &access) {
  return access.address->getType()->isPointerTy() ? ".global" : ".shared";
}

static std::string vectorOf(size_t count) { return count > 1 ? ".v" + std::to_string(count) : ""; }

static std::string listOf(const std::string &operands, size_t count) {
  return count > 1 ? braced(operands) : operands;
}

static std::string shapeOf(const Access &access, const Words &words) {
  return vectorOf(words.size()) + ".b" + std::to_string(8 * access.bytes / words.size());
}

static std::string results(Inline &ptx, const Access &access, const Words &otherwise) {
  auto *always = dyn_cast_if_present<ConstantInt>(access.enabled);
  bool overwritten =
      !access.enabled || (always && always->isOne()) || isa<UndefValue>(otherwise[0]);
  return listOf(overwritten ? ptx.output(otherwise[0]->getType(), otherwise.size())
                            : ptx.updated(otherwise),
                otherwise.size());
}

static std::string qualifiersOf(Synchronization synchronization) {
  // In the order of tile::Ordering and tile::Scope.
  constexpr const char *orderings[] = {".relaxed", ".acquire", ".release", ".acq_rel"};
  constexpr const char *scopes[] = {".cta", ".gpu", ".sys"};
  return std::string(orderings[static_cast<size_t>(synchronization.ordering)]) +
         scopes[static_cast<size_t>(synchronization.scope)];
}

static std::string qualifiersOf(Synchronization synchronization, const Access &access) {
  return qualifiersOf(synchronization) + spaceOf(access);
}

namespace {

/// The text that cache hints add to a load or store (PTX ISA 9.7.9.1 and 9.7.9.2).
struct Qualifiers {
  Qualifiers(IRBuilder<> &ir, const Access &access, const CacheHints &hints,
             ArrayRef<CacheMode> legal) {
    if (hints.synchronization) {
      text = qualifiersOf(*hints.synchronization, access);
      return;
    }
    if (hints.isVolatile) {
      text = ".volatile" + spaceOf(access);
      return;
    }
    text = spaceOf(access);
    bool hasMode = is_contained(legal, hints.cache);
    if (hasMode)
      text += "." + stringifyCacheMode(hints.cache).str();
    if (hints.eviction == tile::Eviction::Normal)
      return;
    std::string priority = "evict_" + stringifyEviction(hints.eviction).str();
    text += (hasMode ? "" : ".L1::" + priority) + ".L2::cache_hint";
    Inline ptx(ir, Inline::Kind::Pure);
    std::string result = ptx.output(ir.getInt64Ty());
    policy = ptx.emit("createpolicy.fractional.L2::" + priority + ".b64 " + result + ", 1.0;")[0];
  }

  std::string lastOperand(Inline &ptx) const { return policy ? ", " + ptx.input(policy) : ""; }

  std::string text;
  Value *policy = nullptr;
};

} // namespace

/// ptxas keeps a load whose predicate is a constant false, and all the work that feeds and follows
/// it.
static bool isNeverMade(IRBuilder<> &ir, const Access &access) {
  return access.enabled &&
         computeKnownBits(access.enabled, ir.GetInsertBlock()->getDataLayout()).isZero();
}

Words load(IRBuilder<> &ir, const Access &access, const Words &otherwise, const CacheHints &hints) {
  if (isNeverMade(ir, access))
    return otherwise;
  Qualifiers qualifiers(ir, access, hints,
                        {CacheMode::CA, CacheMode::CG, CacheMode::CS, CacheMode::CV});
  Inline ptx(ir);
  std::string operands = results(ptx, access, otherwise);
  operands += ", " + ptx.address(access.address, access.offset);
  operands += qualifiers.lastOperand(ptx);
  return ptx.emit(ptx.guard(access.enabled) + "ld" + qualifiers.text + shapeOf(access, otherwise) +
                  " " + operands + ";");
}

void store(IRBuilder<> &ir, const Access &access, const Words &words, const CacheHints &hints) {
  if (isNeverMade(ir, access))
    return;
  Qualifiers qualifiers(ir, access, hints,
                        {CacheMode::WB, CacheMode::CG, CacheMode::CS, CacheMode::WT});
  Inline ptx(ir);
  std::string operands = ptx.address(access.address, access.offset);
  operands += ", " + listOf(ptx.inputs(words), words.size());
  operands += qualifiers.lastOperand(ptx);
  ptx.emit(ptx.guard(access.enabled) + "st" + qualifiers.text + shapeOf(access, words) + " " +
           operands + ";");
}

// `fence.release` would do, but needs PTX 8.6 and sm_90.
void releaseFence(IRBuilder<> &ir, tile::Scope scope, Value *enabled) {
  Inline ptx(ir);
  ptx.emit(ptx.guard(enabled) + "fence" + qualifiersOf({tile::Ordering::AcqRel, scope}) + ";");
}

// `pmevent` only ticks a profiler's counter. Arithmetic moves freely across barriers and volatile
// accesses, but not across this.
void schedulingFence(IRBuilder<> &ir) { Inline(ir).emit("pmevent 0;"); }

static std::string operationOf(AtomicKind kind, Type *element, const Words &operands) {
  std::string bits = std::to_string(operands[0]->getType()->getScalarSizeInBits());
  std::string vector = vectorOf(operands.size());
  if (kind == AtomicKind::Add && element->is16bitFPTy())
    return ".add.noftz" + vector + (element->isHalfTy() ? ".f16" : ".bf16") +
           (bits == "32" ? "x2" : "");
  if (kind == AtomicKind::Add && element->isFloatingPointTy())
    return ".add" + vector + ".f" + bits;
  // In the order of tile::AtomicKind.
  constexpr const char *operations[] = {".add.u", ".and.b", ".or.b",  ".xor.b", ".max.s",
                                        ".min.s", ".max.u", ".min.u", ".exch.b"};
  return operations[static_cast<size_t>(kind)] + bits;
}

Words atomic(IRBuilder<> &ir, const Access &access, AtomicKind kind, Type *element,
             const Words &operands, const Words &otherwise, Synchronization synchronization) {
  if (operands.size() > 1)
    needVersion(ir, 81);
  // `red` gives nothing back, so it can neither acquire nor exchange.
  bool reduces =
      otherwise.empty() && kind != AtomicKind::Exchange &&
      is_contained({tile::Ordering::Relaxed, tile::Ordering::Release}, synchronization.ordering);
  Inline ptx(ir);
  std::string text;
  if (!reduces) {
    Words ignored(operands.size(), PoisonValue::get(operands[0]->getType()));
    text = results(ptx, access, otherwise.empty() ? ignored : otherwise) + ", ";
  }
  text += ptx.address(access.address, access.offset);
  text += ", " + listOf(ptx.inputs(operands), operands.size());
  return ptx.emit(ptx.guard(access.enabled) + (reduces ? "red" : "atom") +
                  qualifiersOf(synchronization, access) + operationOf(kind, element, operands) +
                  " " + text + ";");
}

Value *compareExchange(IRBuilder<> &ir, const Access &access, Value *expected, Value *value,
                       Synchronization synchronization) {
  Inline ptx(ir);
  std::string text = results(ptx, access, {Constant::getNullValue(value->getType())});
  text += ", " + ptx.address(access.address, access.offset);
  text += ", " + ptx.inputs({expected, value});
  return ptx.emit(ptx.guard(access.enabled) + "atom" + qualifiersOf(synchronization, access) +
                  ".cas" + shapeOf(access, {value}) + " " + text + ";")[0];
}

void prefetch(IRBuilder<> &ir, const Access &access) {
  Inline ptx(ir);
  std::string guard = ptx.guard(access.enabled);
  ptx.emit(guard + "prefetch.global.L2 " + ptx.address(access.address, access.offset) + ";");
}

} // namespace despina::gpu::ptx
