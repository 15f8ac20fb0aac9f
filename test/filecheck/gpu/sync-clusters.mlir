// RUN: despina-opt %s --sync-clusters | FileCheck %s

// CHECK-LABEL: @signals_a_peer(
// CHECK:         gpu.mbarrier_init
// CHECK-NEXT:    gpu.cluster_barrier
// CHECK-NEXT:    gpu.mbarrier_signal
// CHECK-NEXT:    gpu.mbarrier_wait
// CHECK-NEXT:    gpu.cluster_barrier
!Mbarriers = !gpu.buffer<1 x !gpu.mbarrier>
func.func @signals_a_peer(%ring: !Mbarriers, %zero: i32, %peer: i32) {
  "gpu.mbarrier_init"(%ring) {arrivals = 1 : i32} : (!Mbarriers) -> ()
  gpu.mbarrier_signal %ring[%zero] in %peer : !Mbarriers
  gpu.mbarrier_wait %ring[%zero] parity %zero : !Mbarriers
  return
}

// -----

// CHECK-LABEL: @keeps_to_itself(
// CHECK-NOT:     gpu.cluster_barrier
!Mbarriers = !gpu.buffer<1 x !gpu.mbarrier>
func.func @keeps_to_itself(%ring: !Mbarriers, %zero: i32) {
  "gpu.mbarrier_init"(%ring) {arrivals = 1 : i32} : (!Mbarriers) -> ()
  gpu.mbarrier_signal %ring[%zero] : !Mbarriers
  return
}
