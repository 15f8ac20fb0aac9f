// RUN: despina-opt %s --merge-predicates | FileCheck %s

// CHECK-LABEL: @same_predicate(
// CHECK:         arith.addi
// CHECK-NEXT:    scf.if
// CHECK-NEXT:      gpu.mbarrier_signal
// CHECK-NEXT:      gpu.mbarrier_signal
// CHECK-NOT:     scf.if
!Mbarriers = !gpu.buffer<2 x !gpu.mbarrier>
func.func @same_predicate(%ring: !Mbarriers, %stage: i32, %wanted: i1) {
  scf.if %wanted {
    gpu.mbarrier_signal %ring[%stage] : !Mbarriers
  }
  %other = arith.addi %stage, %stage : i32
  scf.if %wanted {
    gpu.mbarrier_signal %ring[%other] : !Mbarriers
  }
  return
}

// -----

// The first signal may be what the wait is for.
// CHECK-LABEL: @wait_between(
// CHECK:         scf.if
// CHECK:         gpu.mbarrier_wait
// CHECK-NEXT:    scf.if
!Mbarriers = !gpu.buffer<2 x !gpu.mbarrier>
func.func @wait_between(%ring: !Mbarriers, %stage: i32, %wanted: i1) {
  scf.if %wanted {
    gpu.mbarrier_signal %ring[%stage] : !Mbarriers
  }
  gpu.mbarrier_wait %ring[%stage] parity %stage : !Mbarriers
  scf.if %wanted {
    gpu.mbarrier_signal %ring[%stage] : !Mbarriers
  }
  return
}
