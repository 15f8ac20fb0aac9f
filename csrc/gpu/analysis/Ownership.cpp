#include "gpu/analysis/Ownership.h"

#include "tile/analysis/Declined.h"
#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::gpu {

using tile::AffineForms;
using tile::need;
using tile::Polynomial;

/// Not tuned: it only bounds the time to compile an unrolled kernel.
static constexpr size_t mostKnown = 64;

static Polynomial modulo(const Polynomial &polynomial, int64_t powerOfTwo) {
  Polynomial reduced;
  for (const auto &[monomial, coefficient] : polynomial.terms()) {
    Polynomial term = Polynomial::constant(coefficient & (powerOfTwo - 1));
    for (Polynomial::Variable factor : monomial)
      term = term * Polynomial::variable(factor);
    reduced = reduced + term;
  }
  return reduced;
}

/// Whether the indices enter `offset` just as the digits of a number do, in any order.
static bool isDense(const Polynomial &offset, ArrayRef<int64_t> shape) {
  std::map<int64_t, int64_t> extentByStride;
  for (const auto &[monomial, coefficient] : offset.terms()) {
    if (llvm::all_of(monomial, AffineForms::isScalar))
      continue;
    if (monomial.size() != 1 ||
        !extentByStride.emplace(coefficient, shape[-1 - monomial.front()]).second)
      return false;
  }
  int64_t covered = 1;
  for (auto [stride, extent] : extentByStride)
    if (std::exchange(covered, covered * extent) != stride)
      return false;
  return covered == ShapedType::getNumElements(shape);
}

/// Has the variable of a loop's index count the iterations, which shows the step.
Polynomial Ownerships::inTripCounts(const Polynomial &polynomial) {
  return polynomial.substitute([&](Polynomial::Variable name) {
    Polynomial variable = Polynomial::variable(name);
    scf::ForOp loop =
        AffineForms::isScalar(name) ? tile::loopIndexedBy(forms.scalar(name)) : nullptr;
    std::optional<int64_t> step = loop ? tile::constantInteger(loop.getStep()) : std::nullopt;
    if (!step || tile::elementBits(loop.getStep().getType()) < 32)
      return variable;
    return inTripCounts(forms.wrapping(loop.getLowerBound()).value) +
           Polynomial::constant(*step) * variable;
  });
}

Ownerships::Ownership Ownerships::derive(Value pointers) {
  RankedTensorType type = tileTypeOf(pointers);
  const Layout &layout = layoutOf(pointers);
  need(llvm::isPowerOf2_64(type.getNumElements()), reason::UnevenAddresses);
  tile::AffineForm form = forms.wrapping(pointers);
  Polynomial offset = modulo(inTripCounts(form.value), type.getNumElements());
  need(form.clamps.empty() && isDense(offset, type.getShape()), reason::UnevenAddresses);
  return {form.root, offset, layout};
}

std::optional<Ownerships::Id> Ownerships::of(Operation *op) try {
  auto load = dyn_cast<tile::LoadOp>(op);
  auto store = dyn_cast<tile::StoreOp>(op);
  Value pointers = store ? store.getPointers() : load ? load.getPointers() : Value();
  if (!pointers || !isTile(pointers) || (load && load.getIsVolatile()))
    return std::nullopt;
  // Every thread that holds a copy loads it, but only the first stores it.
  if (load && layoutOf(pointers).hasCopies())
    return std::nullopt;
  Ownership ownership = derive(pointers);
  Id id = llvm::find(known, ownership) - known.begin();
  if (id == mostKnown)
    return std::nullopt;
  if (id == known.size())
    known.push_back(ownership);
  return id;
} catch (const tile::Declined &) {
  return std::nullopt;
}

bool Ownerships::lastsThrough(Id id, Operation *loop) const {
  auto isOutside = [&](Value value) {
    return !loop->isAncestor(value.getParentBlock()->getParentOp());
  };
  for (const auto &[monomial, coefficient] : known[id].offset.terms())
    for (Polynomial::Variable factor : monomial)
      if (AffineForms::isScalar(factor) && !isOutside(forms.scalar(factor)))
        return false;
  return isOutside(known[id].root);
}

} // namespace despina::gpu
