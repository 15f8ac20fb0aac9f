// RUN: despina-opt %s --elect-runs | FileCheck %s

// Arithmetic does not end a run, but a wait does.
// CHECK-LABEL: @runs(
// CHECK-NEXT:    arith.addi
// CHECK-NEXT:    gpu.one_thread elected {
// CHECK-NEXT:      gpu.mbarrier_signal
// CHECK-NEXT:      gpu.mbarrier_signal
// CHECK-NEXT:    {{^ *}}}
// CHECK-NEXT:    gpu.mbarrier_wait
// CHECK-NEXT:    gpu.one_thread elected {
// CHECK-NEXT:      gpu.tma_store_wait
!Mbarriers = !gpu.buffer<2 x !gpu.mbarrier>
func.func @runs(%ring: !Mbarriers, %stage: i32) {
  gpu.mbarrier_signal %ring[%stage] : !Mbarriers
  %other = arith.addi %stage, %stage : i32
  gpu.mbarrier_signal %ring[%other] : !Mbarriers
  gpu.mbarrier_wait %ring[%stage] parity %stage : !Mbarriers
  "gpu.tma_store_wait"() {pending = 0 : i32} : () -> ()
  return
}
