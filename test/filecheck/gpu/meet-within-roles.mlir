// RUN: despina-opt %s --meet-within-roles | FileCheck %s

// CHECK-LABEL: @in_a_worker(
// CHECK:         gpu.mbarrier_init {{.*}} arrivals 2
// CHECK-NEXT:    gpu.cluster_barrier
// CHECK-NEXT:    gpu.fork
// CHECK-NOT:       gpu.cluster_barrier
// CHECK:           gpu.mbarrier_signal {{.*}}gpu.orders_cluster
// CHECK:           gpu.mbarrier_wait {{.*}}gpu.orders_cluster
func.func @in_a_worker() attributes {gpu.cluster_blocks = 2 : i32} {
  %fork = gpu.fork warps [1] attributes {roles = ["own", "worker"]} {
    "gpu.cluster_barrier"() : () -> ()
  }
  gpu.rejoin %fork
  return
}
