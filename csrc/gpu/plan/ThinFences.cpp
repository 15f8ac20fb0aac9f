// ThinFences: order a program's atomics with no more fences than their semantics need.
//
//   atom.acq_rel [a]; atom.acq_rel [b]   ==>   fence.acq_rel; red.relaxed [a]; red.relaxed [b]
//
// `acq_rel` is the default, so most kernels that sum with atomics ask for it. Each such instruction
// first waits for the thread's earlier accesses to reach L2, and then for its own result.
//
// A tile's elements have no order among themselves, so one fence can release them all (PTX ISA,
// "Release and Acquire Patterns"). An acquire is dropped only if the kernel reads no atomic or
// volatile value and has no `while` loop, so that it cannot learn what it has acquired. A release
// is never dropped, since another kernel may be watching.
//
// Requires: loops not yet pipelined.
#include "gpu/Passes.h"
#include "gpu/rewrite/Lookahead.h"
#include "gpu/rewrite/Rewriting.h"

using namespace mlir;

namespace despina::gpu {

void thinFences(func::FuncOp kernel, Context &context) {
  using enum tile::Ordering;
  if (!context.allows(fastpath::Fences))
    return;
  bool mayLearn = holdsLoadsBack(kernel) || holds<scf::WhileOp>(kernel.getBody());
  kernel.walk([&](tile::AtomicOp atomic) {
    // An exchange that only releases is a store, which would not pass on earlier releases.
    if (atomic.getOrdering() == AcqRel && !mayLearn &&
        atomic.getKind() != tile::AtomicKind::Exchange) {
      atomic.setOrdering(Release);
      context.remark(atomic, fastpath::Fences, "acquire-dropped",
                     "does not acquire, as the kernel reads no atomic value");
    }
    if (isTile(atomic) && llvm::is_contained({Release, AcqRel}, atomic.getOrdering())) {
      attribute::OneFence.set(atomic);
      context.remark(atomic, fastpath::Fences, "one-fence",
                     "one fence releases all of a thread's elements");
    }
  });
}

} // namespace despina::gpu
