// RUN: despina-opt %s --expand-channels | FileCheck %s

// Two of three stages are filled before the loop. One barrier then publishes this iteration's tile
// and frees the last one's stage, which is filled again after the store.
// CHECK-LABEL: @by_consumer(
// CHECK:         gpu.alloc {scheduled}
// CHECK-COUNT-2: gpu.async_commit
// CHECK-NOT:     gpu.async_commit
// CHECK:         scf.for
// CHECK-NEXT:      gpu.async_wait {pending = 1
// CHECK-NEXT:      tile.barrier
// CHECK:           %[[X:.+]] = gpu.shared_load
// CHECK:           tile.store %arg1, %[[X]]
// CHECK:           gpu.async_copy
!P = tensor<32x!tile.ptr<f32>>
func.func @by_consumer(%in: !P, %out: !P, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  scf.for %k = %c0 to %n step %c1 : i32 {
    %x = tile.load %in {gpu.channel = #gpu.channel<copy by consumer, depth 3>} : tensor<32xf32>
    tile.store %out, %x : tensor<32xf32>
  }
  return
}

// -----

// A stage is full after TMA's one arrival, and empty after one from each of the four warps. The
// producer gets a copy of the loop without the store.
// CHECK-LABEL: @by_producer(
// CHECK:         gpu.mbarrier_init %[[FULL:.+]] arrivals 1
// CHECK:         gpu.mbarrier_init %[[EMPTY:.+]] arrivals 4
// CHECK:         gpu.partitions warps [4]
// CHECK:           scf.for
// CHECK:             gpu.mbarrier_wait %[[EMPTY]]
// CHECK-NEXT:        gpu.mbarrier_expect %[[FULL]][{{.*}}] bytes 128
// CHECK-NEXT:        gpu.tma_load {{.*}} on %[[FULL]]
// CHECK-NOT:         tile.store
// CHECK:         scf.for
// CHECK:           gpu.mbarrier_wait %[[FULL]]
// CHECK:           gpu.shared_load
// CHECK:           gpu.mbarrier_arrive %[[EMPTY]]
func.func @by_producer(%out: tensor<32x!tile.ptr<f32>>, %n: i32) attributes {gpu.tensor_maps = [
    #gpu.tensor_map<element_bytes 4 swizzle 0 base 0 extents [1] strides [] box [32]>]} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  scf.for %k = %c0 to %n step %c1 : i32 {
    %x = gpu.mapped_read %k {map = 0 : i32, axes = array<i32: 0>,
        gpu.channel = #gpu.channel<tma by producer, depth 3>} : (i32) -> tensor<32xf32>
    tile.store %out, %x : tensor<32xf32>
  }
  return
}
