#include "gpu/emit/ptx/Tma.h"

#include "gpu/emit/ptx/Inline.h"
#include "gpu/emit/ptx/Version.h"

using namespace llvm;

namespace despina::gpu::ptx {

void storeBox(IRBuilder<> &ir, Value *tensorMap, ArrayRef<Value *> coordinates,
              SharedAddress source, StringRef reduction) {
  Inline ptx(ir);
  std::string text = (reduction.empty() ? "cp" : "cp.reduce") + std::string(".async.bulk.tensor.") +
                     std::to_string(coordinates.size()) + "d.global.shared::cta" +
                     (reduction.empty() ? "" : "." + reduction.str()) + ".bulk_group [" +
                     ptx.input(tensorMap);
  text += ", " + braced(ptx.inputs(coordinates)) + "], ";
  ptx.emit(text + ptx.address(source.base, source.offset) + ";");
}

void commitStores(IRBuilder<> &ir) { Inline(ir).emit("cp.async.bulk.commit_group;"); }

void waitForStores(IRBuilder<> &ir, unsigned pending, bool untilWritten) {
  Inline(ir).emit(std::string("cp.async.bulk.wait_group") + (untilWritten ? " " : ".read ") +
                  std::to_string(pending) + ";");
}

/// PTX ISA, "tensormap.replace", numbers two types otherwise than the driver does.
static uint32_t elementTypeOf(const TensorMapRecipe &form) {
  using enum TensorMapFormat::Element;
  bool isMoved = form.format.element == Float64 || form.format.element == BFloat16;
  return form.format.dataType(form.elementBytes) + isMoved;
}

void draftTensorMap(IRBuilder<> &ir, Value *draft, const TensorMapRecipe &form, Value *base,
                    ArrayRef<Value *> sizes) {
  // Earlier assemblers take strides in units of 16 bytes.
  needVersion(ir, 86);
  auto replace = [&](const std::string &field, const std::string &known, Value *value = nullptr) {
    Inline ptx(ir);
    bool isWide = value && !value->getType()->isIntegerTy(32);
    std::string text = "tensormap.replace.tile." + field + ".shared::cta.b1024." +
                       (isWide ? "b64 " : "b32 ") + ptx.address(draft) + ", " + known;
    ptx.emit(text + (value ? ptx.input(value) : "") + ";");
  };
  const size_t rank = form.box.size();
  replace("global_address", "", base);
  replace("rank", std::to_string(rank - 1));
  for (size_t axis = 0; axis < rank; ++axis) {
    std::string ordinal = std::to_string(axis) + ", ";
    replace("box_dim", ordinal + std::to_string(form.box[axis]));
    replace("global_dim", ordinal, sizes[axis]);
    replace("element_stride", ordinal + "1");
    if (axis + 1 < rank)
      replace("global_stride", ordinal, sizes[rank + axis]);
  }
  replace("elemtype", std::to_string(elementTypeOf(form)));
  replace("interleave_layout", "0");
  replace("swizzle_mode", std::to_string(std::min(form.swizzleBytes / 32, 3U)));
  replace("fill_mode", std::to_string(form.format.fill()));
}

void publishTensorMap(IRBuilder<> &ir, Value *destination, Value *draft) {
  Inline ptx(ir, Inline::Kind::Collective);
  std::string map = ptx.address(destination);
  // ptxas does not wait for the fence unless a wait for bulk copies follows it.
  ptx.emit(
      "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned " +
      map + ", " + ptx.address(draft) + ", 128;\nfence.proxy.tensormap::generic.acquire.gpu " +
      map + ", 128;\ncp.async.bulk.commit_group;\ncp.async.bulk.wait_group.read 0;");
}

} // namespace despina::gpu::ptx
