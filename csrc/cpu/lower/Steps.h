// Steps: the lowerings that the emitter chooses among, under the name of each one's source file.
#pragma once

#include "cpu/lower/Emitter.h"

namespace despina::cpu::lower {

// Nests.cpp
void emitNest(Emitter &emitter, const Step &nest);

// ControlFlow.cpp
void emitControlFlow(Emitter &emitter, mlir::scf::ForOp loop);
void emitControlFlow(Emitter &emitter, mlir::scf::WhileOp loop);
void emitControlFlow(Emitter &emitter, mlir::scf::IfOp branch);

// Copies.cpp
/// Copies elements of the shape and type of `tile`. The buffers are one and the same, or apart.
void emitCopy(Emitter &emitter, mlir::Value tile, const Buffer &from, const Buffer &to);

// Serial.cpp
/// A reduction or a scan whose combiner cannot work on vectors.
void emitSerialCombining(Emitter &emitter, mlir::Operation *op);
void emitHistogram(Emitter &emitter, tile::HistogramOp op);

// Debugging.cpp
void emitAssert(Emitter &emitter, tile::AssertOp op);
void emitPrint(Emitter &emitter, tile::PrintOp op);

} // namespace despina::cpu::lower
