// Program: the frame around one program's code, which alone knows the calling convention.
#pragma once

#include "cpu/Abi.h"

#include <llvm/IR/IRBuilder.h>

namespace despina::cpu {

class Program {
public:
  /// Defines the entry point, with its loop over programs, and leaves `builder` in that loop's
  /// body. An `alloca` belongs in the function's entry block.
  Program(llvm::Module &module, llvm::IRBuilder<> &builder, llvm::StringRef entry);

  /// `type` is an integer, `float`, `double` or `ptr`. These values dominate the whole body.
  llvm::Value *parameter(unsigned index, llvm::Type *type);
  llvm::Value *programId(unsigned axis) const { return ids[axis]; }
  llvm::Value *numPrograms(unsigned axis) const { return extents[axis]; }
  /// The thread's scratch area, which no pointer of the user's addresses.
  llvm::Value *scratch() const { return scratchArea; }

  /// `arguments` are as `printf` takes them: `i32`, `i64`, `double` or `ptr`.
  void emitPrint(llvm::StringRef format, llvm::ArrayRef<llvm::Value *> arguments);
  /// Stops the launch unless the `i1` `holds`. `element` is the row-major `i64` index to report.
  void emitAssert(llvm::Value *holds, llvm::Value *element, Assertion assertion);
  /// Belongs on the back edge of each `while` loop that reads memory atomically or as volatile.
  void emitWait();
  /// Belongs on the back edge of every other `while` loop.
  void emitPoll();
  /// Calls `Worker::lock`, and gives its answer as an `i1`.
  llvm::Value *emitLock(llvm::Value *page);
  void noteUnlockedAtomic() { manifest.hasUnlockedAtomics = true; }

  /// Ends the body where `builder` stands.
  Manifest finish(uint64_t scratchBytes);

private:
  llvm::Value *loadField(llvm::Type *type, size_t offset);
  llvm::BasicBlock *newBlock(const char *name);
  void startProgramLoop();
  void callWait(llvm::BasicBlock *resumed);

  llvm::IRBuilder<> &builder;
  llvm::Function *function;
  llvm::Value *worker;
  llvm::Value *parameters;
  llvm::Value *scratchArea;
  std::array<llvm::Value *, 3> extents{};
  std::array<llvm::PHINode *, 3> ids{};
  llvm::PHINode *number = nullptr;
  llvm::BasicBlock *stopped;
  llvm::AllocaInst *tripCounter = nullptr;
  Manifest manifest;
};

} // namespace despina::cpu
