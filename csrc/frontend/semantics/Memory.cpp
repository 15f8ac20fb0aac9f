#include "frontend/semantics/Memory.h"

#include "frontend/semantics/Arithmetic.h"
#include "frontend/semantics/Conversions.h"
#include "frontend/semantics/Keywords.h"
#include "frontend/semantics/Shapes.h"

namespace despina::frontend {

namespace {

DType pointeeOf(std::string_view operation, const Value &pointers) {
  if (!pointers.dtype.isPointer())
    throw Mistake(operation, " needs pointers, got ", pointers);
  return pointers.dtype.pointee();
}

DType writablePointeeOf(std::string_view operation, const Value &pointers) {
  if (pointers.dtype.isConst)
    throw Mistake("Cannot store to a constant pointer");
  return pointeeOf(operation, pointers);
}

/// `value` as memory holds an `element`, once for each of `shape`'s positions.
Builder::Value toMemory(const Value &value, DType element, const Shape &shape) {
  if (commonShape(value.shape, shape) != shape)
    throw Mistake("cannot write ", value, " through pointers of shape ", shape);
  return broadcastTo(cast(cast(value, element), element.inMemory()), shape).handle;
}

Value fromMemory(Builder::Value loaded, DType element, const Shape &shape) {
  return cast({loaded, element.inMemory(), shape}, element);
}

/// Null if every element is accessed.
Builder::Value maskFor(const OptionalValue &mask, const Shape &shape) {
  if (!mask)
    return {};
  if (mask->dtype != Scalar::Bool)
    throw Mistake("a mask must be boolean, got ", *mask);
  if (commonShape(mask->shape, shape) != shape)
    throw Mistake("a mask of shape ", mask->shape, " does not fit pointers of shape ", shape);
  std::optional<Literal> known = knownValue(*mask);
  return known && known->integer ? Builder::Value() : broadcastTo(*mask, shape).handle;
}

std::string_view evictionFor(std::string_view policy) {
  return choose("eviction_policy", policy,
                {{"evict_normal", "normal"}, {"evict_first", "first"}, {"evict_last", "last"}});
}

Builder::Synchronization synchronizationFor(std::string_view semantics, std::string_view scope) {
  return {choose("sem", semantics,
                 {{"acq_rel", "acqrel"},
                  {"acquire", "acquire"},
                  {"release", "release"},
                  {"relaxed", "relaxed"}}),
          choose("scope", scope, {{"gpu", "gpu"}, {"cta", "cta"}, {"sys", "system"}})};
}

bool supportsAtomic(std::string_view kind, DType element) {
  if (kind == "store")
    return true;
  if (element.isPointer())
    return kind == "xchg";
  if (element.isInteger())
    return element.bits() >= 32;
  return element.bits() >= 16 && kind != "and" && kind != "or" && kind != "xor";
}

Builder::Values scalarsAs(const std::vector<Value> &values, DType dtype) {
  Builder::Values handles;
  for (const Value &value : values)
    handles.push_back(cast(reshape(value, {}), dtype).handle);
  return handles;
}

Builder::Box operandsOf(const Box &box) {
  checkShape(box.shape);
  return {box.base.handle,
          scalarsAs(box.extents, Scalar::Int64),
          scalarsAs(box.strides, Scalar::Int64),
          scalarsAs(box.offsets, Scalar::Int32),
          box.checked,
          box.aligned};
}

} // namespace

Value load(const Value &pointers, OptionalValue mask, const OptionalValue &other,
           const std::string &cacheModifier, const std::string &evictionPolicy, bool isVolatile) {
  DType element = pointeeOf("tl.load", pointers);
  Builder::CachePolicy policy{
      choose("cache_modifier", cacheModifier,
             {{"", "normal"}, {".ca", "ca"}, {".cg", "cg"}, {".cs", "cs"}, {".cv", "cv"}}),
      evictionFor(evictionPolicy)};
  const OptionalValue &reached = Session::current().activeElements;
  if (reached && (!mask || mask->dtype == Scalar::Bool))
    mask = mask ? bitwiseAnd(*mask, *reached) : *reached;
  Shape shape = commonShape({pointers, mask.value_or(pointers), other.value_or(pointers)});
  Builder::Value addresses = broadcastTo(pointers, shape).handle;
  Builder::Value active = maskFor(mask, shape), fill;
  if (active && other) {
    Value converted = cast(*other, element);
    if (!builder().isZero(converted.handle))
      fill = toMemory(converted, element, shape);
  }
  // `.cv` asks for a fresh read each time, which on a CPU only a volatile load gives.
  isVolatile |= cacheModifier == ".cv" && Session::current().options.capability == 0;
  return fromMemory(builder().load(addresses, active, fill, policy, isVolatile), element, shape);
}

void store(const Value &pointers, const Value &value, const OptionalValue &mask,
           const std::string &cacheModifier, const std::string &evictionPolicy) {
  DType element = writablePointeeOf("tl.store", pointers);
  Builder::CachePolicy policy{
      choose("cache_modifier", cacheModifier,
             {{"", "normal"}, {".wb", "wb"}, {".cg", "cg"}, {".cs", "cs"}, {".wt", "wt"}}),
      evictionFor(evictionPolicy)};
  Builder::Value stored = toMemory(value, element, pointers.shape);
  builder().store(pointers.handle, stored, maskFor(mask, pointers.shape), policy);
}

Value atomicLoad(const Value &pointers, const OptionalValue &mask, const std::string &semantics,
                 const std::string &scope) {
  DType element = pointeeOf("tl.atomic_load", pointers);
  Shape shape = commonShape(pointers.shape, mask.value_or(pointers).shape);
  Builder::Value addresses = broadcastTo(pointers, shape).handle;
  Builder::Value loaded =
      builder().atomicLoad(addresses, maskFor(mask, shape), synchronizationFor(semantics, scope));
  // On a CPU the load is only volatile, and a barrier is a fence.
  if (Session::current().options.capability == 0 && semantics == "acquire")
    builder().barrier();
  return fromMemory(loaded, element, shape);
}

Value atomic(const std::string &kind, const Value &pointers, const Value &value,
             const OptionalValue &mask, const std::string &semantics, const std::string &scope) {
  DType element = writablePointeeOf("tl.atomic_" + kind, pointers);
  if (!supportsAtomic(kind, element))
    throw Mistake("tl.atomic_", kind, " does not support ", element);
  bool isUnsignedOrder =
      (kind == "max" || kind == "min") && !element.isSigned() && !element.isFloat();
  std::string update = kind == "xchg" || kind == "store" ? "exchange"
                       : isUnsignedOrder                 ? "u" + kind
                                                         : kind;
  Builder::Value operand = toMemory(value, element, pointers.shape);
  Builder::Value old =
      builder().atomic(update, pointers.handle, operand, maskFor(mask, pointers.shape),
                       synchronizationFor(semantics, scope));
  return fromMemory(old, element, pointers.shape);
}

Value compareExchange(const Value &pointers, const Value &expected, const Value &value,
                      const std::string &semantics, const std::string &scope) {
  DType element = writablePointeeOf("tl.atomic_cas", pointers);
  if (element.bits() < 16)
    throw Mistake("tl.atomic_cas does not support ", element);
  Builder::Value comparand = toMemory(expected, element, pointers.shape);
  Builder::Value replacement = toMemory(value, element, pointers.shape);
  Builder::Value old = builder().compareExchange(pointers.handle, comparand, replacement,
                                                 synchronizationFor(semantics, scope));
  return fromMemory(old, element, pointers.shape);
}

Value read(const Box &box, bool padWithNaN) {
  DType element = pointeeOf("a load", box.base);
  if (padWithNaN && (!element.isFloat() || element == Scalar::Float8E4B15))
    throw Mistake("padding with NaN needs floats, got ", element);
  Builder::Box operands = operandsOf(box);
  Builder::Type result = irType(element.inMemory(), box.shape);
  return fromMemory(builder().read(operands, result, padWithNaN), element, box.shape);
}

void write(const Box &box, const Value &value) {
  DType element = writablePointeeOf("a store", box.base);
  if (!value.isScalar() && value.shape != box.shape)
    throw Mistake("cannot store ", value, " to a block of shape ", box.shape);
  Builder::Box operands = operandsOf(box);
  builder().write(operands, toMemory(value, element, box.shape));
}

} // namespace despina::frontend
