// Loads, stores and atomics, through tiles of pointers or boxes of strided arrays.
#pragma once

#include "frontend/semantics/Session.h"

namespace despina::frontend {

using OptionalValue = std::optional<Value>;

Value load(const Value &pointers, OptionalValue mask, const OptionalValue &other,
           const std::string &cacheModifier, const std::string &evictionPolicy, bool isVolatile);
void store(const Value &pointers, const Value &value, const OptionalValue &mask,
           const std::string &cacheModifier, const std::string &evictionPolicy);

Value atomicLoad(const Value &pointers, const OptionalValue &mask, const std::string &semantics,
                 const std::string &scope);
/// `kind` is what follows `tl.atomic_`: add, and, or, xor, max, min, xchg or store.
Value atomic(const std::string &kind, const Value &pointers, const Value &value,
             const OptionalValue &mask, const std::string &semantics, const std::string &scope);
Value compareExchange(const Value &pointers, const Value &expected, const Value &value,
                      const std::string &semantics, const std::string &scope);

/// What a block pointer or a tensor descriptor addresses. `tile.read` gives the meaning.
struct Box {
  Value base;
  std::vector<Value> extents, strides, offsets;
  Shape shape;
  std::vector<bool> checked;
  bool aligned;
};
Value read(const Box &box, bool padWithNaN);
void write(const Box &box, const Value &value);

} // namespace despina::frontend
