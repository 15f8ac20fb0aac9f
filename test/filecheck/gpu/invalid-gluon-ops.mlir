// RUN: not despina-opt %s 2>&1 | FileCheck %s

// Each op that serves kernels with their own synchronisation rejects a misuse.

// CHECK: 'gpu.subview' op needs an offset that is not negative
!Tile = !gpu.buffer<tensor<32xf32> offsets [1, 2, 4, 8, 16]>
func.func @subview(%tile: !Tile) {
  %before = arith.constant -4 : i32
  %view = gpu.subview %tile, %before : (!Tile, i32) -> !Tile
  return
}

// -----

// CHECK: 'gpu.shared_gather' op needs an i32 for each value
!Tile = !gpu.buffer<tensor<32xf32> offsets [1, 2, 4, 8, 16]>
func.func @shared_gather(%tile: !Tile, %at: tensor<8xi64>) {
  %x = gpu.shared_gather %at, %tile : (tensor<8xi64>, !Tile) -> tensor<8xf32>
  return
}

// -----

// CHECK: 'gpu.shared_scatter' op needs a kind of atomic and a result, or neither
!Tile = !gpu.buffer<tensor<32xf32> offsets [1, 2, 4, 8, 16]>
func.func @shared_scatter(%tile: !Tile, %at: tensor<8xi32>, %x: tensor<8xf32>,
                          %mask: tensor<8xi1>) {
  gpu.shared_scatter %at, %x, %mask, %tile {kind = "add"}
      : (tensor<8xi32>, tensor<8xf32>, tensor<8xi1>, !Tile) -> ()
  return
}

// -----

// CHECK: 'gpu.cluster_load' op needs a place for each bit of its result
!Tile = !gpu.buffer<tensor<32xf32> offsets [1, 2, 4, 8, 16]>
func.func @cluster_load(%tile: !Tile) {
  %x = gpu.cluster_load %tile {places = array<i32: 1>, shifts = array<i32: 32>}
      : (!Tile) -> tensor<8xf32>
  return
}

// -----

// CHECK: 'gpu.describe' op needs an i32 extent for each
!P = !tile.ptr<f32>
#form = #gpu.tensor_map<element_bytes 4 swizzle 0 base 0 extents [] strides [] box [32]>
func.func @describe(%base: !P, %extent: i64) {
  %map = gpu.describe %base, %extent {form = #form} : (!P, i64) -> !P
  return
}

// -----

// CHECK: 'gpu.build_tensor_map' op needs an i32 extent for each
!P = !tile.ptr<f32>
#form = #gpu.tensor_map<element_bytes 4 swizzle 0 base 0 extents [] strides [] box [32]>
func.func @build_tensor_map(%base: !P) {
  %map = gpu.build_tensor_map %base, %base {form = #form} : (!P, !P) -> !P
  return
}

// -----

// CHECK: 'gpu.tensor_map_address' op needs
!P = !tile.ptr<f32>
func.func @tensor_map_address(%base: !P) {
  %map = gpu.tensor_map_address %base {map = 3 : i32} : (!P) -> !P
  return
}

// -----

// CHECK: 'gpu.global_table' op needs some bytes
!P = !tile.ptr<f32>
func.func @global_table() {
  %table = gpu.global_table {bytes = 0 : i32} : () -> !P
  return
}

// -----

// CHECK: 'gpu.tma_store' op needs the box of its map
!P = !tile.ptr<f32>
!Tile = !gpu.buffer<tensor<32xf32> offsets [1, 2, 4, 8, 16]>
func.func @tma_store(%tile: !Tile, %map: !P, %at: i32) {
  gpu.tma_store %tile at(%at) through %map : !P {axes = array<i32: 0>} : !Tile
  return
}

// -----

// CHECK: 'gpu.tma_store_wait' op needs a count of groups that is not negative
func.func @tma_store_wait() {
  "gpu.tma_store_wait"() {pending = -1 : i32} : () -> ()
  return
}

// -----

// CHECK: 'gpu.mbarrier_signal' op needs from 1 to 2^20 - 1 arrivals
!Mbarriers = !gpu.buffer<2 x !gpu.mbarrier>
func.func @mbarrier_signal(%ring: !Mbarriers, %stage: i32) {
  gpu.mbarrier_signal %ring[%stage] {count = 2 : i32, bytes = 16 : i32} : !Mbarriers
  return
}

// -----

// CHECK: 'gpu.fork' op needs a power of two of warps for each region
func.func @fork() {
  %fork = gpu.fork warps [3] attributes {roles = ["own", "worker"]} {
    tile.barrier
  }
  gpu.rejoin %fork
  return
}

// -----

// CHECK: 'gpu.rejoin' op needs a fork in its own block
func.func @rejoin(%other: none) {
  gpu.rejoin %other
  return
}
