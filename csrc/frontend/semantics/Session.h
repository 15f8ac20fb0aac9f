// Session: the kernel that this thread is lowering.
//
// `x + y` and `tl.load(p)` are ordinary Python calls, with no room for a builder among their
// arguments, so the semantics find it here.
#pragma once

#include "frontend/Frontend.h"
#include "frontend/semantics/Layouts.h"

namespace despina::frontend {

class Session {
public:
  /// Becomes this thread's session for as long as it lives.
  Session(Builder &builder, const Options &options);
  Session(const Session &) = delete;
  virtual ~Session();

  /// Null outside a kernel.
  static Session *active();
  /// Throws Mistake outside a kernel.
  static Session &current();

  Builder &builder;
  const Options &options;
  /// Unique in the process, so that a tensor from another kernel can be refused.
  const uint64_t id;
  /// Inside `tl.map_elementwise`, which elements have reached this point: a boolean tile, or none
  /// if all have. Loads and assertions are masked with it.
  std::optional<Value> activeElements;
  /// Only in a Gluon kernel.
  std::optional<Layouts> layouts;

  void settleLayouts() {
    if (layouts)
      layouts->settle();
  }

private:
  Session *outer;
};

inline Builder &builder() { return Session::current().builder; }

Builder::Type irType(DType dtype, const Shape &shape = {});
Builder::Values handlesOf(const std::vector<Value> &values);
/// Makes the op called `name`, whose one result has the given type.
Value apply(std::string_view name, const Builder::Values &operands, DType dtype,
            const Shape &shape);

} // namespace despina::frontend
