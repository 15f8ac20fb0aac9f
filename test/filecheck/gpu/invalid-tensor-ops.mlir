// RUN: not despina-opt %s 2>&1 | FileCheck %s

// Each op of tensor memory rejects a misuse, which ptxas would let through.

// CHECK: 'gpu.tensor_reserve' op needs a power of two of columns
func.func @tensor_reserve() {
  %all = gpu.tensor_reserve 48
  return
}

// -----

// CHECK: 'gpu.tensor_release' op needs what a gpu.tensor_reserve gave
func.func @tensor_release(%any: i32) {
  gpu.tensor_release %any
  return
}

// -----

// CHECK: 'gpu.tensor_alloc' op needs columns within a gpu.tensor_reserve
!F = tensor<64x2xf32>
!T = !gpu.tensor_buffer<0, !F, [1, 65536, 131072, 262144, 524288, 2097152, 4194304]>
func.func @tensor_alloc() {
  %all = gpu.tensor_reserve 32
  %t = gpu.tensor_alloc in %all {column = 31 : i32} : !T
  return
}

// -----

// CHECK: 'gpu.tensor_index' op needs an index below 2
!F = tensor<64x2xf32>
!T = !gpu.tensor_buffer<2, !F, [1, 65536, 131072, 262144, 524288, 2097152, 4194304]>
func.func @tensor_index(%ring: !T) {
  %two = arith.constant 2 : i32
  %t = gpu.tensor_index %ring[%two] : !T
  return
}

// -----

// CHECK: 'gpu.tensor_view' op needs columns within its source
!F = tensor<64x2xf32>
!T = !gpu.tensor_buffer<0, !F, [1, 65536, 131072, 262144, 524288, 2097152, 4194304]>
func.func @tensor_view(%t: !T) {
  %v = gpu.tensor_view %t {column = 1 : i32} : (!T) -> !T
  return
}

// -----

// CHECK: 'gpu.tensor_load' op needs a tile and a buffer of one shape
!F = tensor<64x2xf32>
!T = !gpu.tensor_buffer<0, !F, [1, 65536, 131072, 262144, 524288, 2097152, 4194304]>
func.func @tensor_load(%t: !T) {
  %x = gpu.tensor_load %t : (!T) -> tensor<64x4xf32>
  return
}

// -----

// CHECK: 'gpu.tensor_store' op needs a tile and a buffer of one shape
!F = tensor<64x2xf32>
!T = !gpu.tensor_buffer<0, !F, [1, 65536, 131072, 262144, 524288, 2097152, 4194304]>
func.func @tensor_store(%x: tensor<64x2xi32>, %t: !T) {
  gpu.tensor_store %x, %t : (tensor<64x2xi32>, !T) -> ()
  return
}

// -----

// CHECK: 'gpu.tensor_mma' op needs a result of at least 64 by 8
!F = tensor<64x2xf32>
!T = !gpu.tensor_buffer<0, !F, [1, 65536, 131072, 262144, 524288, 2097152, 4194304]>
!S = !gpu.buffer<tensor<2x2xf32> offsets [1, 2]>
func.func @tensor_mma(%t: !T, %s: !S, %adds: i1) {
  gpu.tensor_mma %t, %s, %t, %adds : (!T, !S, !T, i1) -> ()
  return
}

// -----

// CHECK: 'gpu.tensor_commit' op needs an index below 2
!B = !gpu.buffer<2 x !gpu.mbarrier>
func.func @tensor_commit(%b: !B) {
  %two = arith.constant 2 : i32
  gpu.tensor_commit %b[%two] : !B
  return
}

// -----

// CHECK: 'gpu.tensor_wait' op needs an index below 2
!B = !gpu.buffer<2 x !gpu.mbarrier>
func.func @tensor_wait(%b: !B, %parity: i32) {
  %two = arith.constant 2 : i32
  gpu.tensor_wait %b[%two] parity %parity : !B
  return
}
