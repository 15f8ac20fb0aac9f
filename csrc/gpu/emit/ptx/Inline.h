// Inline: builds one statement of inline PTX. Only the files of this folder use it; the rest of
// the emitter calls their typed functions.
//
//   Inline ptx(ir);
//   std::string sum = ptx.output(ir.getInt32Ty());
//   llvm::Value *result = ptx.emit("add.s32 " + sum + ", " + ptx.inputs({a, b}) + ";").front();
#pragma once

#include <llvm/IR/IRBuilder.h>

namespace despina::gpu::ptx {

class Inline {
public:
  enum class Kind : uint8_t {
    Pure,      ///< may be merged, moved or dropped
    Ordered,   ///< keeps its place among memory accesses and other such statements
    Collective ///< ordered, and executed by the whole warp together
  };

  explicit Inline(llvm::IRBuilder<> &ir, Kind kind = Kind::Ordered) : ir(ir), kind(kind) {}

  /// Each returns the text that names its operands, separated by commas. Declare all outputs
  /// before any input. An `i1` is a predicate, and a pointer is 64 bits.
  std::string output(llvm::Type *type, unsigned count = 1);
  /// Outputs that start with the given values.
  std::string updated(llvm::ArrayRef<llvm::Value *> values);
  std::string inputs(llvm::ArrayRef<llvm::Value *> values);
  std::string input(llvm::Value *value) { return inputs(value); }
  /// `[register+offset]`, for a pointer or an `i32` shared address.
  std::string address(llvm::Value *base, int64_t offset = 0);
  /// `@p `, or nothing if `condition` is null or a constant true.
  std::string guard(llvm::Value *condition);

  /// Emits the statement and returns its outputs.
  llvm::SmallVector<llvm::Value *, 8> emit(const std::string &text);

private:
  llvm::IRBuilder<> &ir;
  Kind kind;
  llvm::SmallVector<llvm::Type *> outputTypes;
  llvm::SmallVector<std::pair<unsigned, llvm::Value *>> initialValues;
  llvm::SmallVector<llvm::Value *> inputValues;
};

inline std::string braced(const std::string &operands) { return "{" + operands + "}"; }

} // namespace despina::gpu::ptx
