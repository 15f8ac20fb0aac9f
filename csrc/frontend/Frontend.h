// The frontend's entry point: from a `@jit` function and its arguments to tile IR.
#pragma once

#include "tile/Module.h"

#include <pybind11/pybind11.h>

#include <optional>

namespace despina::frontend {

/// A scalar or pointer whose value is known only at launch. It becomes one kernel parameter.
struct RuntimeArgument {
  /// Spelled as in a kernel's signature: `i32`, `u1`, `fp32`, `*bf16`, or `*kfp16` if read-only.
  std::string type;
  /// A power of two that divides the value, or a pointer's address.
  unsigned divisibility = 1;
};

/// A tensor descriptor made on the host. It becomes `2 * rank` kernel parameters: the base
/// pointer, `rank` extents (`i32`), and the `rank - 1` outer strides (`i64`, in elements).
struct DescriptorArgument {
  /// Spelled as in a signature, such as `fp16`.
  std::string elementType;
  std::vector<int64_t> blockShape;
  /// One entry for each parameter, in order.
  std::vector<unsigned> divisibility;
  bool padWithNaN = false;
  /// Loads round `float32` to the nearest TF32.
  bool roundsToTf32 = false;
  /// For Gluon: the rest of its type in a signature, which starts with its shared layout.
  std::string layout;
};

/// The launch options that a kernel's source can observe.
struct Options {
  /// Keeps `tl.device_assert` and `assert`.
  bool debug = false;
  unsigned numWarps = 4;
  /// 90 for sm_90; 0 when the target is not a GPU.
  unsigned capability = 0;
  /// `ieee`, `tf32` or `tf32x3`, overriding `tl.dot`'s default; or empty.
  std::string defaultDotPrecision;
  /// Asserts that the kernel's own `+`, `-` and `*` on narrow integers do not wrap.
  bool checksOverflow = false;
  /// The parameters whose tensors 32-bit offsets do not span.
  std::vector<unsigned> largeParameters;
  /// The minor version of the Triton whose typing rules the `tl` functions follow.
  unsigned tritonMinor = 7;
  /// What the IR calls the kernel. If it is empty, the function's name.
  std::string name;

  bool widensAddresses() const { return !largeParameters.empty(); }
};

struct Lowered {
  /// Verified. The same function, arguments and options always print the same.
  tile::Module module;
  /// Each global that was looked up, as `(function, name)`.
  pybind11::set globals;
};

/// The frontend made IR that does not verify.
struct InvalidIr : CompilerBug {
  InvalidIr(const CompilerBug &cause, std::string text)
      : CompilerBug(cause), text(std::move(text)) {}
  std::string text;
};

/// Lowers `function`, a `despina._base.source.SourceFunction`. The caller holds the GIL.
///
/// `arguments` has one entry per Python parameter: a RuntimeArgument, a DescriptorArgument, a
/// tuple or named tuple of such entries, or any other object, which is a compile-time value. The
/// kernel's parameters are the run-time leaves, in order.
///
/// `gluon` is None, or for a Gluon kernel a new `despina.language._gluon.program.Program`.
///
/// A mistake in the kernel raises `despina.CompilationError`, as pybind11::error_already_set.
Lowered lower(pybind11::handle function, const pybind11::sequence &arguments,
              const Options &options, pybind11::handle gluon);

} // namespace despina::frontend
