// Displacement: keeps a tile's registers in the form `first register + constant`.
//
// An iota's registers differ by constants. Carrying those through the arithmetic that follows
// leaves one address to compute per row, and each constant ends up in an instruction's offset:
//
//   p + (n + [t, t + 512])   ==>   q = p + (n + t);  [q, q + 512]
#pragma once

#include <llvm/IR/IRBuilder.h>
#include <llvm/Support/KnownBits.h>

namespace despina::gpu {

/// An integer or a pointer as `base + delta`, in bytes for a pointer. A constant has no base.
struct Displacement {
  llvm::Value *base = nullptr;
  int64_t delta = 0;

  /// The sum may wrap, unless `exact` asks for one that holds of the signed values.
  static Displacement of(llvm::Value *value, bool exact = false);
};

/// `value + delta`. `exact` promises that the signed sum does not wrap.
llvm::Value *displace(llvm::IRBuilder<> &ir, llvm::Value *value, int64_t delta, bool exact = false);

/// The results of one op. The first that comes from some bases is computed; the others are
/// displaced from it.
class DisplacedResults {
public:
  /// `exact` promises that results differ by just the difference of their deltas, without wrapping.
  DisplacedResults(llvm::IRBuilder<> &ir, bool exact) : ir(ir), exact(exact) {}

  /// The result that is `f(lhs, rhs) + delta`, for the op's own `f`.
  llvm::Value *get(llvm::Value *lhs, llvm::Value *rhs, uint64_t delta,
                   llvm::function_ref<llvm::Value *()> compute);

private:
  struct First {
    llvm::Value *value = nullptr;
    uint64_t delta = 0;
    std::optional<llvm::KnownBits> known;
  };

  bool cannotWrap(First &first, int64_t distance);

  llvm::IRBuilder<> &ir;
  bool exact;
  llvm::SmallDenseMap<std::pair<llvm::Value *, llvm::Value *>, First, 4> firsts;
};

} // namespace despina::gpu
