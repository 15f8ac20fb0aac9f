// SmallIntegers: converts integers of a few bits to 16-bit floats, two at a time.
//
// An integer below 128 that is planted in the fraction of the bfloat16 128 gives 128 plus itself,
// and float16 does the same up to 1024. So two quantised weights, less their zero points, take one
// `prmt`, one `lop3` and one packed subtraction, where `cvt` takes each alone at a quarter speed.
#pragma once

#include "gpu/emit/Emitter.h"

namespace despina::gpu {

/// Whether `conversion` makes a 16-bit float of such an integer, or of the difference of two.
bool convertsSmallInteger(llvm::Instruction *conversion);

/// The results of two such conversions, as a vector.
llvm::Value *convertSmallIntegers(Emitter &emitter, llvm::Instruction *low,
                                  llvm::Instruction *high);

} // namespace despina::gpu
