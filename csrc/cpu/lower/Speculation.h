// Speculation: suppose that addresses are affine and masks true, and work out how long that lasts.
//
// From a given point of a nest, an integer or a pointer is described as a base plus a stride for
// each counter that moves. Whatever could break the description shortens its `reach`:
//
//   (start + i) % n      base start % n, stride 1      until it gets to n
//   sext(start + i)      base sext(start), stride 1    until 32 bits overflow
//   start + i < n        true                          for n - start elements
//
// All of it is scalar code that runs before the loop, so nothing need be known when compiling.
#pragma once

#include "cpu/lower/Lanes.h"

namespace despina::cpu::lower {

class Speculation {
public:
  /// How many elements, along the lanes' counter, something holds for. It is an `i64`, or null if
  /// nothing limits it.
  using Reach = llvm::Value *;

  struct Affine {
    llvm::Value *base = nullptr;
    /// By counter, and never a constant zero. A pointer's are `i64` numbers of elements.
    std::map<unsigned, llvm::Value *> strides;
    Reach reach = nullptr;
  };

  /// The counters start at `origin`, and each takes at most `spans` values.
  Speculation(Emitter &emitter, const Step &nest, llvm::ArrayRef<llvm::Value *> origin,
              Extents spans);

  /// Describes a tile of pointers, if it can, and limits `reach` to match.
  std::optional<Affine> assumeAffine(mlir::Value pointers);
  /// Supposes as much of `mask` true as it can. Returns whether that is all of it.
  bool assumeTrue(mlir::Value mask) { return assumeTrue({mask, spanning(shapeOf(mask))}); }

  /// How far `mask` is false, which is not assumed.
  std::optional<Reach> reachOfFalsity(mlir::Value mask) {
    return reachOfBeing(false, {mask, spanning(shapeOf(mask))});
  }

  /// How far everything that has been assumed holds.
  Reach reach = nullptr;
  std::vector<Element> trueElements;

private:
  bool assumeTrue(const Element &element);
  std::optional<Reach> reachOfBeing(bool truth, const Element &condition);
  std::optional<Reach> reachOfComparison(llvm::CmpInst::Predicate predicate, const Affine &moving,
                                         const Affine &still);
  /// The reach of `form`'s staying from `low` to `high` without wrapping around.
  std::optional<Reach> reachWithin(const Affine &form, llvm::Value *low, llvm::Value *high,
                                   bool isSigned);

  std::optional<Affine> describe(const Element &element);
  std::optional<Affine> describeOp(mlir::Operation *op, const Position &position);
  std::optional<Affine> describeMoving(mlir::Operation *op, const Affine &a, const Affine &b);
  std::optional<Affine> extend(const Affine &form, llvm::Type *type, bool isSigned);
  std::optional<Affine> divide(const Affine &form, const Affine &divisor, bool wantsRemainder);
  std::optional<Affine> clamp(llvm::CmpInst::Predicate unclamped, const Affine &a, const Affine &b);
  Affine add(llvm::Value *base, Affine a, const Affine &b);
  Affine scale(Affine form, const Affine &factor);

  Reach shorter(Reach a, Reach b);
  Reach longer(Reach a, Reach b);
  Reach onlyIf(llvm::Value *condition, Reach reach = nullptr);

  Emitter &emitter;
  llvm::IRBuilder<> &builder;
  const Step &nest;
  Lanes origin;
  Extents spans;
  std::map<Element, std::optional<Affine>, ElementOrder> described;
};

} // namespace despina::cpu::lower
