// How each op of the tile, arith, math and scf dialects is emitted. Each sets the op's results.
#pragma once

#include "gpu/emit/Emitter.h"

namespace despina::gpu {

// ControlFlow.cpp
void emit(Emitter &emitter, mlir::scf::ForOp op);
void emit(Emitter &emitter, mlir::scf::IfOp op);
void emit(Emitter &emitter, mlir::scf::WhileOp op);

// Shapes.cpp
void emit(Emitter &emitter, mlir::arith::ConstantOp op);
void emit(Emitter &emitter, tile::IotaOp op);
void emit(Emitter &emitter, tile::SplatOp op);
void emit(Emitter &emitter, tile::JoinOp op);
void emit(Emitter &emitter, tile::SplitOp op);
void emitRearrange(Emitter &emitter, mlir::Operation *op);

// Slice.cpp
void emit(Emitter &emitter, tile::SliceOp op);

// Elementwise.cpp, UserAssembly.cpp
void emitElementwise(Emitter &emitter, mlir::Operation *op);
void emit(Emitter &emitter, tile::InlineAsmOp op);

// Accesses.cpp, Atomics.cpp
void emit(Emitter &emitter, tile::LoadOp op);
void emit(Emitter &emitter, tile::StoreOp op);
void emit(Emitter &emitter, tile::AtomicOp op);
void emit(Emitter &emitter, tile::CompareExchangeOp op);

// Reduce.cpp, Scan.cpp, Gather.cpp, Histogram.cpp
void emit(Emitter &emitter, tile::ReduceOp op);
void emit(Emitter &emitter, tile::ScanOp op);
void emit(Emitter &emitter, tile::GatherOp op);
void emit(Emitter &emitter, tile::HistogramOp op);

// Debugging.cpp
void emit(Emitter &emitter, tile::PrintOp op);
void emit(Emitter &emitter, tile::AssertOp op);
void failIf(Emitter &emitter, llvm::Value *fails, llvm::StringRef message, mlir::Location location);

/// This program's index along an axis of the grid.
llvm::Value *programId(Emitter &emitter, unsigned axis);

inline Registers pick(const Registers &registers, llvm::ArrayRef<unsigned> indices) {
  Registers picked;
  for (unsigned index : indices)
    picked.push_back(registers[index]);
  return picked;
}

inline void place(Registers &registers, llvm::ArrayRef<unsigned> indices, const Registers &values) {
  for (auto [index, value] : llvm::zip_equal(indices, values))
    registers[index] = value;
}

} // namespace despina::gpu
