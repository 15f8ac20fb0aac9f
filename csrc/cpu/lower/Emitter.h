// Emitter: walks a planned kernel, and holds what all the code that it writes has in common.
#pragma once

#include "cpu/emit/LineNumbers.h"
#include "cpu/emit/Program.h"
#include "cpu/lower/Plan.h"

namespace despina::cpu::lower {

using Values = llvm::SmallVector<llvm::Value *, 4>;

/// What the body of an `scf.for` may ask about it.
struct Trip {
  /// The branch into the loop, before which code runs once.
  llvm::Instruction *loopEntry;
  llvm::Value *hasNext;
};

class Emitter {
public:
  Emitter(llvm::IRBuilder<> &builder, Program &program, const Plan &plan, const Options &options,
          std::vector<Remark> &remarks)
      : builder(builder), program(program), plan(plan), options(options), remarks(remarks) {}

  void emitKernel(mlir::func::FuncOp kernel);
  /// Emits a block, with the moves of tiles that end it.
  void emitBlock(mlir::Block &block);

  llvm::Value *scalar(mlir::Value value) const;
  void bind(mlir::Value value, llvm::Value *bits) { scalars[value] = bits; }

  /// Where the current step finds a held tile, or a view of one.
  Buffer bufferOf(mlir::Value tile) const;
  llvm::Value *scratchAt(int64_t offset);

  /// The type of one element of `value` in a register, and in the scratch area.
  llvm::Type *registerType(mlir::Value value) const;
  llvm::Type *memoryType(mlir::Value value) const;
  llvm::Type *pointeeType(mlir::Value pointers) const;

  /// Keeps the first remark that it is given about each op and fast path.
  void remark(mlir::Operation *op, std::string_view fastPath, std::string_view id,
              const std::string &message);
  void decline(mlir::Operation *op, std::string_view fastPath, const std::string &outcome,
               const Reason &why);

  llvm::IRBuilder<> &builder;
  Program &program;
  const Plan &plan;
  const Options &options;
  llvm::DenseMap<mlir::Operation *, Trip> trips;
  tile::TargetFinder targets;
  /// Set while the kernel is being emitted.
  const LineNumbers *lines = nullptr;

private:
  void emitStep(const Step &step);
  void emitAlone(const Step &step);
  void emitScalar(mlir::Operation *op);

  std::vector<Remark> &remarks;
  std::set<std::pair<mlir::Operation *, std::string_view>> remarked;
  llvm::DenseMap<mlir::Value, llvm::Value *> scalars;
  llvm::SmallVector<std::pair<mlir::Value, Buffer>, 1> transposed;
};

} // namespace despina::cpu::lower
