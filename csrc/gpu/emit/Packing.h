// Packing: narrow values share 32-bit registers, although the emitter names each one singly.
//
// A value that `Emitter::unpack` gave is an element of a short LLVM vector. Whoever can work on
// the whole word looks through that, and the single values are then never computed.
#pragma once

#include <llvm/IR/IRBuilder.h>

namespace despina::gpu {

/// Where an 8- or 16-bit value lies within a word.
struct WordPart {
  llvm::Value *vector = nullptr; ///< null if the value is not known to be part of a word
  unsigned index = 0;
};

WordPart partOf(llvm::Value *value);

/// The bits of a 32-bit value, as an `i32`.
llvm::Value *asWord(llvm::IRBuilder<> &ir, llvm::Value *value);

} // namespace despina::gpu
