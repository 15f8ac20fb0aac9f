// Barriers, mbarriers, fences and the register pool (ISA 9.7.13.1 to 4, 9.7.13.15, 9.7.19.5).
#include "sim/instructions/TensorMaps.h"
#include "sim/machine/Grid.h"

namespace despina::sim {
namespace {

Action namedBarrier(Decoder &decoder) {
  enum Form { Sync, Arrive, Reduce };
  const auto form = Form(decoder.choose({"sync", "arrive", "red"}));
  decoder.ignore({"cta", "aligned"});
  const size_t first = form == Reduce, end = decoder.operandCount() - first;
  const Source id = decoder.source(first, u32);
  const Source threads =
      first + 1 < end || form == Arrive ? decoder.source(first + 1, u32) : Source();
  unsigned reduction = 0;
  Slot result = noSlot;
  Source opinion;
  if (form == Reduce) {
    reduction = decoder.choose({"popc", "and", "or"});
    decoder.type();
    result = decoder.result(0);
    opinion = decoder.source(end, pred);
  }
  return [=](Warp &warp, LaneMask active) {
    if (!warp.converge(active))
      return;
    NamedBarrier &barrier = warp.block.barrier(warp.readUniform(id, active));
    if (form == Reduce)
      barrier.vote(
          warp.readPredicate(opinion) & active, active, [=, &warp](unsigned ayes, unsigned voters) {
            warp.writeUniform(
                result, std::array<unsigned, 3>{ayes, ayes == voters, ayes > 0}[reduction], active);
          });
    warp.block.arrive(warp, barrier, threads ? warp.readUniform(threads, active) : 0,
                      form != Arrive);
  };
}

Action clusterBarrier(Decoder &decoder) {
  decoder.needsArch(90);
  decoder.ignore({"aligned"});
  if (decoder.choose({"wait", "arrive"}))
    return [releases = decoder.find({"release", "relaxed"}) != 1](Warp &warp, LaneMask active) {
      if (warp.converge(active))
        warp.block.cluster.barrier.arrive(warp, releases);
    };
  decoder.ignore({"acquire"});
  return [](Warp &warp, LaneMask active) {
    ClusterBarrier &barrier = warp.block.cluster.barrier;
    if (!warp.converge(active) || barrier.wait(warp))
      return;
    warp.waitFor([&barrier] { return barrier.describe(); });
    warp.retry();
  };
}

/// Runs `body(warp, mbarrier)` for each lane.
Action onMbarrier(Address address, auto body) {
  return [=](Warp &warp, LaneMask active) {
    warp.forLanes(active, [&](unsigned) {
      body(warp, warp.block.mbarrierAt(warp, warp.resolveShared(address)));
    });
  };
}

Action mbarrierArrive(Decoder &decoder, Space space, bool drops) {
  const bool expectsBytes = decoder.has("expect_tx"), mustNotComplete = decoder.has("noComplete");
  const bool releases = !decoder.has("relaxed");
  decoder.memoryOrder();
  const Slot state = decoder.result(0);
  const Source amount = expectsBytes ? decoder.source(2, u32) : decoder.optionalSource(2, u32);
  if (amount && !mustNotComplete)
    decoder.needsArch(90);
  return onMbarrier(decoder.address(1, space), [=](Warp &warp, Mbarrier &mbarrier) {
    const uint64_t value = amount ? warp.read(amount, warp.lane) : 1,
                   count = expectsBytes ? 1 : value;
    const uint64_t phase = warp.registers[state][warp.lane] = mbarrier.phase;
    warp.knowledge.arrive(mbarrier.gathering, releases);
    if (expectsBytes)
      mbarrier.expectBytes(value, warp.deed());
    if (drops)
      mbarrier.drop(count);
    mbarrier.arrive(count, warp.deed());
    if (mustNotComplete && mbarrier.phase != phase)
      violate(Check::IllegalInstruction, "an arrival marked .noComplete ends the phase");
  });
}

/// A wait that fails lets everything else run before it returns false.
Action mbarrierWait(Decoder &decoder, Space space) {
  const Source phase = decoder.source(2, decoder.has("parity") ? u32 : u64);
  const bool acquires = !decoder.has("relaxed");
  decoder.memoryOrder();
  decoder.optionalSource(3, u32);
  const Slot done = decoder.result(0);
  return onMbarrier(decoder.address(1, space), [=](Warp &warp, Mbarrier &mbarrier) {
    const bool ended = (warp.read(phase, warp.lane) ^ mbarrier.phase) & 1;
    warp.registers[done][warp.lane] = ended;
    warp.awaited = ended ? nullptr : &mbarrier;
    if (ended) {
      (acquires ? warp.knowledge.clock : warp.knowledge.glimpsed).join(mbarrier.completed);
      warp.lastWait = {warp.current, &mbarrier, mbarrier.phase};
    } else {
      warp.waitFor([&mbarrier] { return mbarrier.describe() + mbarrier.history(); });
      warp.sleep();
    }
  });
}

Action mbarrier(Decoder &decoder) {
  const Space space = decoder.space();
  decoder.expect({"b64"});
  if (const auto drops = decoder.find({"arrive", "arrive_drop"}))
    return mbarrierArrive(decoder, space, *drops);
  if (space == Space::Cluster && decoder.find({"test_wait", "try_wait", "init", "inval"}))
    decoder.reject("only arrivals and byte counts can reach another block's mbarrier");
  if (const auto tries = decoder.find({"test_wait", "try_wait"})) {
    decoder.needsArch(*tries ? 90 : 80);
    return mbarrierWait(decoder, space);
  }
  const Address address = decoder.address(0, space);
  if (decoder.has("inval"))
    return [=](Warp &warp, LaneMask active) {
      warp.forLanes(active, [&](unsigned) {
        warp.block.invalidateMbarrier(warp, warp.resolveShared(address));
      });
    };
  const Source amount = decoder.source(1, u32);
  if (decoder.has("init"))
    return [=](Warp &warp, LaneMask active) {
      warp.forLanes(active, [&](unsigned lane) {
        warp.block.createMbarrier(warp, warp.resolveShared(address))
            .initialize(warp.read(amount, lane), warp.deed());
      });
    };
  decoder.needsArch(90);
  decoder.memoryOrder();
  const auto count = decoder.choose({"expect_tx", "complete_tx"}) ? &Mbarrier::completeBytes
                                                                  : &Mbarrier::expectBytes;
  return onMbarrier(address, [=](Warp &warp, Mbarrier &mbarrier) {
    warp.knowledge.arrive(mbarrier.gathering, /*releases=*/false);
    (mbarrier.*count)(warp.read(amount, warp.lane), warp.deed());
  });
}

Action fence(Decoder &decoder) {
  const bool isLocal = decoder.memoryOrder().isLocal;
  decoder.ignore({"gl", "sync_restrict::shared::cta", "sync_restrict::shared::cluster"});
  if (decoder.has("mbarrier_init"))
    return [](Warp &warp, LaneMask) { warp.knowledge.fenceMbarrierInits(); };
  if (!decoder.has("proxy"))
    return [isLocal](Warp &warp, LaneMask) {
      warp.knowledge.fence();
      if (!isLocal)
        warp.block.grid.races.fence(warp);
    };
  decoder.choose({"async", "async::generic"});
  decoder.needsArch(90);
  if (decoder.space() == Space::Global)
    return noEffect;
  return [](Warp &warp, LaneMask) { warp.knowledge.fenceProxies(warp.block.cluster.warps.size()); };
}

Action setRegisterBudget(Decoder &decoder) {
  decoder.needsFamily(std::max(decoder.module.arch, 90u));
  decoder.expect({"sync", "aligned", "u32"});
  const bool grows = decoder.choose({"dec", "inc"});
  const int64_t wanted = decoder.immediate(0);
  if (wanted < 24 || wanted > 256 || wanted % 8)
    decoder.reject("setmaxnreg takes a multiple of 8 from 24 to 256");
  return [=](Warp &warp, LaneMask active) {
    // ptxas drops the instruction from a kernel that states no register count.
    if (!warp.converge(active) || !warp.registerBudget)
      return;
    Block &block = warp.block;
    const int64_t growth = wanted - warp.registerBudget;
    if (grows ? growth < 0 : growth > 0)
      violate(Check::IllegalInstruction, "the warp cannot ", grows ? "grow" : "shrink", " from ",
              warp.registerBudget, " to ", wanted, " registers");
    if (growth > block.freeRegisters) {
      warp.waitFor([growth, &block] {
        return concat(growth, " more registers per thread, with ", block.freeRegisters, " free");
      });
      warp.retry();
      return;
    }
    block.freeRegisters -= growth;
    warp.registerBudget = wanted;
    block.cluster.wake();
  };
}

} // namespace

Action decodeSynchronization(Decoder &decoder) {
  if (decoder.is({"bar", "barrier"}))
    return decoder.has("cluster") ? clusterBarrier(decoder) : namedBarrier(decoder);
  if (decoder.is("mbarrier"))
    return mbarrier(decoder);
  if (decoder.is({"fence", "membar"}))
    return decoder.has("tensormap::generic") ? decodeTensorMapFence(decoder) : fence(decoder);
  return decoder.is("setmaxnreg") ? setRegisterBudget(decoder) : Action();
}

} // namespace despina::sim
