#include "gpu/emit/ptx/Async.h"

#include "gpu/emit/ptx/Inline.h"

using namespace llvm;

namespace despina::gpu::ptx {

static std::string operand(Inline &ptx, SharedAddress address) {
  return ptx.address(address.base, address.offset);
}

static void collective(IRBuilder<> &ir, const std::string &text) {
  Inline(ir, Inline::Kind::Collective).emit(text);
}

void copyAsync(IRBuilder<> &ir, SharedAddress destination, Value *source, unsigned bytes,
               Value *condition, Value *part) {
  Inline ptx(ir);
  // Only a 16-byte copy may bypass L1.
  std::string text = ptx.guard(condition) + (bytes == 16 ? "cp.async.cg" : "cp.async.ca") +
                     ".shared.global " + operand(ptx, destination) + ", " + ptx.address(source) +
                     ", " + std::to_string(bytes);
  if (part)
    text += ", " + ptx.input(part);
  ptx.emit(text + ";");
}

void commitCopies(IRBuilder<> &ir) { Inline(ir).emit("cp.async.commit_group;"); }

void waitForCopies(IRBuilder<> &ir, unsigned pending) {
  Inline(ir).emit("cp.async.wait_group " + std::to_string(pending) + ";");
}

void fenceAsyncProxy(IRBuilder<> &ir) { Inline(ir).emit("fence.proxy.async.shared::cta;"); }

void initMbarrier(IRBuilder<> &ir, SharedAddress mbarrier, unsigned arrivals) {
  Inline ptx(ir);
  ptx.emit("mbarrier.init.shared::cta.b64 " + operand(ptx, mbarrier) + ", " +
           std::to_string(arrivals) + ";");
}

void invalidateMbarrier(IRBuilder<> &ir, SharedAddress mbarrier) {
  Inline ptx(ir);
  ptx.emit("mbarrier.inval.shared::cta.b64 " + operand(ptx, mbarrier) + ";");
}

void waitForMbarrier(IRBuilder<> &ir, SharedAddress mbarrier, Value *parity) {
  Inline ptx(ir, Inline::Kind::Collective);
  ptx.emit("{\n.reg .pred ended;\nagain:\nmbarrier.try_wait.parity.shared::cta.b64 ended, " +
           operand(ptx, mbarrier) + ", " + ptx.input(parity) + ";\n@!ended bra.uni again;\n}");
}

Value *pollMbarrier(IRBuilder<> &ir, SharedAddress mbarrier, Value *parity, unsigned milliseconds) {
  Inline ptx(ir, Inline::Kind::Collective);
  std::string ended = ptx.output(ir.getInt1Ty());
  std::string test = "again:\nmbarrier.test_wait.parity.shared::cta.b64 " + ended + ", " +
                     operand(ptx, mbarrier) + ", ";
  test += ptx.input(parity) + ";\n";
  if (!milliseconds)
    return ptx.emit("{\n" + test + "@!" + ended + " bra again;\n}").front();
  return ptx
      .emit("{\n.reg .pred waits;\n.reg .u64 limit, now;\nmov.u64 now, %globaltimer;\n"
            "add.u64 limit, now, " +
            std::to_string(milliseconds) + "000000;\n" + test + "@" + ended +
            " bra __despina_done;\nmov.u64 now, %globaltimer;\nsetp.lt.u64 waits, now, limit;\n"
            "@waits bra again;\n__despina_done:\n}")
      .front();
}

void arrive(IRBuilder<> &ir, SharedAddress mbarrier, Value *condition, unsigned count) {
  Inline ptx(ir);
  ptx.emit(ptx.guard(condition) + "mbarrier.arrive.shared::cta.b64 _, " + operand(ptx, mbarrier) +
           (count == 1 ? "" : ", " + std::to_string(count)) + ";");
}

void arriveAfterCopies(IRBuilder<> &ir, SharedAddress mbarrier, bool uncounted) {
  Inline ptx(ir);
  ptx.emit(std::string("cp.async.mbarrier.arrive") + (uncounted ? "" : ".noinc") +
           ".shared::cta.b64 " + operand(ptx, mbarrier) + ";");
}

void arriveExpecting(IRBuilder<> &ir, SharedAddress mbarrier, uint32_t bytes) {
  Inline ptx(ir);
  ptx.emit("mbarrier.arrive.expect_tx.shared::cta.b64 _, " + operand(ptx, mbarrier) + ", " +
           std::to_string(bytes) + ";");
}

void forgoBytes(IRBuilder<> &ir, SharedAddress mbarrier, Value *bytes) {
  Inline ptx(ir);
  std::string address = operand(ptx, mbarrier);
  ptx.emit("mbarrier.complete_tx.relaxed.cta.shared::cta.b64 " + address + ", " + ptx.input(bytes) +
           ";");
}

void loadBox(IRBuilder<> &ir, SharedAddress destination, Value *tensorMap,
             ArrayRef<Value *> coordinates, SharedAddress mbarrier, bool namesBlock,
             Value *multicast) {
  Inline ptx(ir);
  std::string text = "cp.async.bulk.tensor." + std::to_string(coordinates.size()) +
                     (namesBlock && !multicast ? "d.shared::cta" : "d.shared::cluster") +
                     ".global.mbarrier::complete_tx::bytes" +
                     (multicast ? ".multicast::cluster " : " ") + operand(ptx, destination) +
                     ", [" + ptx.input(tensorMap) + ", " + braced(ptx.inputs(coordinates)) + "], " +
                     operand(ptx, mbarrier);
  if (multicast)
    text += ", " + ptx.input(ir.CreateTrunc(multicast, ir.getInt16Ty()));
  ptx.emit(text + ";");
}

void prefetchTensorMap(IRBuilder<> &ir, Value *tensorMap) {
  Inline ptx(ir);
  ptx.emit("prefetch.tensormap " + ptx.address(tensorMap) + ";");
}

Value *electLane(IRBuilder<> &ir) {
  Inline ptx(ir, Inline::Kind::Collective);
  return ptx.emit("elect.sync _|" + ptx.output(ir.getInt1Ty()) + ", -1;").front();
}

void awaitPredecessor(IRBuilder<> &ir) { Inline(ir).emit("griddepcontrol.wait;"); }

void syncAllThreads(IRBuilder<> &ir) { collective(ir, "bar.sync 0;"); }

void syncBarrier(IRBuilder<> &ir, Value *barrier, unsigned threads, Value *condition) {
  Inline ptx(ir, Inline::Kind::Collective);
  ptx.emit(ptx.guard(condition) + "bar.sync " + ptx.input(barrier) + ", " +
           std::to_string(threads) + ";");
}

void arriveAtBarrier(IRBuilder<> &ir, Value *barrier, unsigned threads, Value *condition) {
  Inline ptx(ir, Inline::Kind::Collective);
  ptx.emit(ptx.guard(condition) + "bar.arrive " + ptx.input(barrier) + ", " +
           std::to_string(threads) + ";");
}

void growRegisters(IRBuilder<> &ir, unsigned count) {
  collective(ir, "setmaxnreg.inc.sync.aligned.u32 " + std::to_string(count) + ";");
}

void shrinkRegisters(IRBuilder<> &ir, unsigned count) {
  collective(ir, "setmaxnreg.dec.sync.aligned.u32 " + std::to_string(count) + ";");
}

} // namespace despina::gpu::ptx
