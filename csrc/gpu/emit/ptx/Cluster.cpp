#include "gpu/emit/ptx/Cluster.h"

#include "gpu/emit/ptx/Inline.h"

#include <llvm/IR/IntrinsicsNVPTX.h>

using namespace llvm;

namespace despina::gpu::ptx {

Value *blockRank(IRBuilder<> &ir) {
  return ir.CreateIntrinsic(Intrinsic::nvvm_read_ptx_sreg_cluster_ctarank, {});
}

void syncCluster(IRBuilder<> &ir, bool relaxed) {
  Inline(ir, Inline::Kind::Collective)
      .emit(std::string("fence.mbarrier_init.release.cluster;\nbarrier.cluster.arrive") +
            (relaxed ? ".relaxed" : "") + ".aligned;\nbarrier.cluster.wait.aligned;");
}

void fenceCluster(IRBuilder<> &ir) { Inline(ir).emit("fence.acq_rel.cluster;"); }

void fenceAsyncProxyInCluster(IRBuilder<> &ir) {
  Inline(ir).emit("fence.proxy.async.shared::cluster;");
}

Value *inBlock(IRBuilder<> &ir, SharedAddress address, Value *rank) {
  Inline ptx(ir, Inline::Kind::Pure);
  std::string mapped = ptx.output(ir.getInt32Ty());
  Value *own = ir.CreateAdd(address.base, ir.getInt32(address.offset));
  return ptx.emit("mapa.shared::cluster.u32 " + mapped + ", " + ptx.inputs({own, rank}) + ";")
      .front();
}

Words loadFromBlock(IRBuilder<> &ir, Value *address, unsigned bytes) {
  Inline ptx(ir);
  std::string form = bytes > 4
                         ? ".v2.b32 " + braced(ptx.output(ir.getInt32Ty(), 2))
                         : ".u" + std::to_string(8 * bytes) + " " + ptx.output(ir.getInt32Ty());
  return ptx.emit("ld.shared::cluster" + form + ", " + ptx.address(address) + ";");
}

void arriveInBlock(IRBuilder<> &ir, Value *mbarrier, unsigned count,
                   std::optional<uint32_t> bytes) {
  Inline ptx(ir);
  ptx.emit(std::string("mbarrier.arrive") + (bytes ? ".expect_tx" : "") +
           ".shared::cluster.b64 _, " + ptx.address(mbarrier) + ", " +
           std::to_string(bytes.value_or(count)) + ";");
}

} // namespace despina::gpu::ptx
