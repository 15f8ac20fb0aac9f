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
  /// The `i64` address at which a parameter's storage begins, and at how many addresses from there
  /// an element of this size may start.
  std::pair<llvm::Value *, llvm::Value *> storage(unsigned index, unsigned elementBytes);
  llvm::Value *programId(unsigned axis) const { return ids[axis]; }
  llvm::Value *numPrograms(unsigned axis) const { return extents[axis]; }
  /// The thread's scratch area, which no pointer of the user's addresses.
  llvm::Value *scratch() const { return scratchArea; }

  /// `arguments` are as `printf` takes them: `i32`, `i64`, `double` or `ptr`.
  void emitPrint(llvm::StringRef format, llvm::ArrayRef<llvm::Value *> arguments);
  /// Stops the launch unless the `i1` `holds`. `element` is the row-major `i64` index to report.
  void emitAssert(llvm::Value *holds, llvm::Value *element, Assertion assertion);
  /// Belongs in each loop that may be waiting for another program.
  void emitWait(Waiting kind);
  /// Belongs on the back edge of any other that may be long. `work` is what a trip does, in
  /// operations on elements.
  void emitPoll(uint64_t work);
  /// An estimate of a few milliseconds of it, at a nanosecond for each operation.
  static constexpr uint64_t WorkPerPoll = 1 << 22;
  /// Calls `Worker::lock`, and gives its answer as an `i1`.
  llvm::Value *emitLock(llvm::Value *page);
  /// Calls `Worker::mayWrite` with two `i64` addresses, and gives its answer as an `i1`.
  llvm::Value *emitMayWrite(llvm::Value *first, llvm::Value *last);
  void noteUnlockedAtomic() { manifest.hasUnlockedAtomics = true; }

  /// Ends the body where `builder` stands.
  Manifest finish(uint64_t scratchBytes);

private:
  llvm::Value *loadField(llvm::Type *type, size_t offset);
  llvm::BasicBlock *newBlock(const char *name);
  void startProgramLoop();
  void callWait(Waiting kind, llvm::BasicBlock *resumed);

  llvm::IRBuilder<> &builder;
  llvm::Function *function;
  llvm::Value *worker;
  llvm::Value *parameters;
  llvm::Value *storages;
  llvm::Value *scratchArea;
  std::array<llvm::Value *, 3> extents{};
  std::array<llvm::PHINode *, 3> ids{};
  llvm::PHINode *number = nullptr;
  llvm::BasicBlock *stopped;
  llvm::AllocaInst *workLeft = nullptr;
  Manifest manifest;
};

} // namespace despina::cpu
