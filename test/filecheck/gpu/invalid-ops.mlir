// RUN: not despina-opt %s 2>&1 | FileCheck %s

// Each op of the gpu dialect rejects a misuse that would otherwise give wrong PTX or a hang.

// CHECK: 'gpu.pad' op needs each extent between
func.func @pad(%x: tensor<3xf32>) {
  %y = gpu.pad %x : (tensor<3xf32>) -> tensor<8xf32>
  return
}

// -----

// CHECK: 'gpu.mapped_read' op needs a coordinate for each axis
func.func @mapped_read(%i: i32) attributes {gpu.tensor_maps = [
    #gpu.tensor_map<element_bytes 4 swizzle 0 base 0 extents [0] strides [] box [4]>]} {
  %x = gpu.mapped_read %i, %i {map = 0 : i32, axes = array<i32: 0>} : (i32, i32) -> tensor<4xf32>
  return
}

// -----

// CHECK: 'gpu.mapped_write' op needs an unpadded matrix
func.func @mapped_write(%x: tensor<48x64xf32>, %out: !tile.ptr<f32>, %i: i32)
    attributes {gpu.tensor_maps = [
    #gpu.tensor_map<element_bytes 4 swizzle 128 base 0 extents [0, 0] strides [0] box [32, 16]>]} {
  gpu.mapped_write %x, %out, %i, %i {map = 0 : i32}
      : (tensor<48x64xf32>, !tile.ptr<f32>, i32, i32) -> ()
  return
}

// -----

// CHECK: 'gpu.warp_store' op needs a layout in which each box lies in one warp
#wide = #gpu.layout<registers [64, 128, 256] lanes [1, 2, 4, 8, 16] warps [32]>
!F = tensor<16x32xf32, #wide>
!Ring = !gpu.buffer<2 x tensor<16x32xf32> offsets [1, 2, 4, 8, 16, 36, 72, 144, 256]>
func.func @warp_store(%x: !F, %ring: !Ring, %out: !tile.ptr<f32>, %i: i32)
    attributes {gpu.tensor_maps = [
    #gpu.tensor_map<element_bytes 4 swizzle 128 base 0 extents [0, 0] strides [0] box [32, 16]>]} {
  gpu.warp_store %x, %ring, %out, %i, %i {map = 0 : i32}
      : (!F, !Ring, !tile.ptr<f32>, i32, i32) -> ()
  return
}

// -----

// CHECK: 'gpu.convert_layout' op needs a layout on both sides
#one = #gpu.layout<registers [] lanes [1, 2, 4, 8, 16] warps []>
func.func @convert_layout(%x: tensor<32xf32, #one>) {
  %y = gpu.convert_layout %x : (tensor<32xf32, #one>) -> tensor<32xf32>
  return
}

// -----

// CHECK: 'gpu.prefetch' op needs a mask of i1 in the shape
!Pointers = tensor<4x!tile.ptr<f32>>
func.func @prefetch(%p: !Pointers, %on: i1, %mask: tensor<8xi1>) {
  gpu.prefetch %p, %on, %mask : (!Pointers, i1, tensor<8xi1>) -> ()
  return
}

// -----

// CHECK: offsets must give each element a place of its own
func.func @overlapping_offsets(%x: !gpu.buffer<tensor<4xf32> offsets [1, 1]>) {
  return
}

// -----

// CHECK: 'gpu.alloc' op needs stageBytes to be a multiple of 1024
!Ring = !gpu.buffer<2 x tensor<4xf32> offsets [1, 2]>
func.func @alloc() {
  %ring = gpu.alloc {stageBytes = 8 : i32} : !Ring
  return
}

// -----

// CHECK: 'gpu.index' op needs an index below 2
!Ring = !gpu.buffer<2 x tensor<4xf32> offsets [1, 2]>
func.func @index(%ring: !Ring) {
  %two = arith.constant 2 : i32
  %tile = gpu.index %ring[%two] : !Ring
  return
}

// -----

// CHECK: 'gpu.view' op needs the size and the element type
!Tile = !gpu.buffer<tensor<4xf32> offsets [1, 2]>
func.func @view(%tile: !Tile) {
  %half = gpu.view %tile : (!Tile) -> !gpu.buffer<tensor<2xf32> offsets [1]>
  return
}

// -----

// CHECK: 'gpu.shared_load' op needs a tile and a buffer of one shape
!Tile = !gpu.buffer<tensor<4xf32> offsets [1, 2]>
func.func @shared_load(%tile: !Tile) {
  %x = gpu.shared_load %tile : (!Tile) -> tensor<4xi32>
  return
}

// -----

// CHECK: 'gpu.shared_store' op operand #1 must be one tile in shared memory
!Ring = !gpu.buffer<2 x tensor<4xf32> offsets [1, 2]>
func.func @shared_store(%x: tensor<4xf32>, %ring: !Ring) {
  gpu.shared_store %x, %ring : (tensor<4xf32>, !Ring) -> ()
  return
}

// -----

// CHECK: 'gpu.async_copy' op needs a tile and a buffer of one shape
!Tile = !gpu.buffer<tensor<4xf32> offsets [1, 2]>
func.func @async_copy(%p: tensor<4x!tile.ptr<f16>>, %tile: !Tile, %on: i1) {
  gpu.async_copy %p, %tile, %on : (tensor<4x!tile.ptr<f16>>, !Tile, i1) -> ()
  return
}

// -----

// CHECK: 'gpu.async_commit' op needs more than the one thread
func.func @async_commit() {
  gpu.one_thread {
    gpu.async_commit
  }
  return
}

// -----

// CHECK: 'gpu.async_wait' op needs a count of groups
func.func @async_wait() {
  gpu.async_wait {pending = -1 : i32}
  return
}

// -----

// CHECK: 'gpu.prefetch_tensor_map' op needs a map that is in
func.func @prefetch_tensor_map() attributes {gpu.tensor_maps = [
    #gpu.tensor_map<element_bytes 4 swizzle 0 base 0 extents [0] strides [] box [4]>]} {
  gpu.prefetch_tensor_map {map = 1 : i32}
  return
}

// -----

// CHECK: 'gpu.tma_load' op needs a buffer with the order and the swizzle
!Mbarriers = !gpu.buffer<2 x !gpu.mbarrier>
func.func @tma_load(%tile: !gpu.buffer<tensor<4xf32> offsets [2, 1]>, %full: !Mbarriers, %i: i32) attributes {gpu.tensor_maps = [
    #gpu.tensor_map<element_bytes 4 swizzle 0 base 0 extents [0] strides [] box [4]>]} {
  gpu.tma_load %tile at(%i) on %full[%i] {map = 0 : i32, axes = array<i32: 0>}
      : !gpu.buffer<tensor<4xf32> offsets [2, 1]>, !Mbarriers
  return
}

// -----

// CHECK: 'gpu.wgmma' op needs buffers that a matrix descriptor can describe
!Plain = !gpu.buffer<tensor<64x16xf16> offsets [16, 32, 64, 128, 256, 512, 8, 4, 2, 1]>
!Square = !gpu.buffer<tensor<16x16xf16> offsets [128, 1, 2, 4, 8, 16, 32, 64]>
!Acc = tensor<64x16xf32>
func.func @wgmma(%a: !Plain, %b: !Square, %acc: !Acc) {
  %c = gpu.wgmma %a, %b, %acc : (!Plain, !Square, !Acc) -> !Acc
  return
}

// -----

// CHECK: 'gpu.wgmma_wait' op needs a result like each value
!Acc = tensor<64x16xf32>
func.func @wgmma_wait(%acc: !Acc) {
  gpu.wgmma_wait(%acc) held() {pending = 0 : i32} : (!Acc) -> ()
  return
}

// -----

// CHECK: 'gpu.mma' op needs K to be a multiple of 32 bytes
!Acc = tensor<64x16xf32>
func.func @mma(%a: tensor<64x8xf16>, %b: tensor<8x16xf16>, %acc: !Acc) {
  %c = gpu.mma %a, %b, %acc : (tensor<64x8xf16>, tensor<8x16xf16>, !Acc) -> !Acc
  return
}

// -----

// CHECK: 'gpu.fma_dot' op needs shapes of M by K
!Square = !gpu.buffer<tensor<16x16xf16> offsets [128, 1, 2, 4, 8, 16, 32, 64]>
!Acc = tensor<64x16xf32>
func.func @fma_dot(%a: !Square, %b: !Square, %acc: !Acc) {
  %c = gpu.fma_dot %a, %b, %acc : (!Square, !Square, !Acc) -> !Acc
  return
}

// -----

// CHECK: 'gpu.partitions' op needs a multiple of 8 registers
func.func @partitions() {
  gpu.partitions warps [4] registers [230, 40] {
    gpu.proxy_fence
  }
  return
}

// -----

// CHECK: 'gpu.partitions' op needs only buffers, scalars and gpu.one_thread before it
func.func @late_partitions(%p: !tile.ptr<i32>, %x: i32) {
  tile.store %p, %x : i32
  gpu.partitions warps [4] {
    gpu.proxy_fence
  }
  return
}

// -----

// CHECK: 'tile.iota' op needs more than the one thread
func.func @one_thread() {
  gpu.one_thread elected {
    %x = tile.iota : tensor<4xi32>
  }
  return
}

// -----

// CHECK: 'gpu.warp_id' op needs to reach only named barriers
func.func @warp_id(%p: !tile.ptr<i32>) {
  %warp = gpu.warp_id
  tile.store %p, %warp : i32
  return
}

// -----

// CHECK: 'gpu.barrier_sync' op needs a barrier from 2 to 15
func.func @barrier_sync() {
  %block = arith.constant 0 : i32
  gpu.barrier_sync %block of 64
  return
}

// -----

// CHECK: 'gpu.barrier_arrive' op needs the threads of 1 to 32 whole warps
func.func @barrier_arrive(%number: i32) {
  gpu.barrier_arrive %number of 48
  return
}

// -----

// CHECK: 'gpu.mbarrier_init' op needs from 1 to
!Mbarriers = !gpu.buffer<2 x !gpu.mbarrier>
func.func @mbarrier_init(%full: !Mbarriers) {
  gpu.mbarrier_init %full arrivals 0 : !Mbarriers
  return
}

// -----

// CHECK: 'gpu.mbarrier_expect' op needs fewer than 2^20 bytes
!Mbarriers = !gpu.buffer<2 x !gpu.mbarrier>
func.func @mbarrier_expect(%full: !Mbarriers, %i: i32) {
  gpu.mbarrier_expect %full[%i] bytes 1048576 : !Mbarriers
  return
}

// -----

// CHECK: 'gpu.mbarrier_wait' op needs a parity of 0 or 1
!Mbarriers = !gpu.buffer<2 x !gpu.mbarrier>
func.func @mbarrier_wait(%full: !Mbarriers, %i: i32) {
  %two = arith.constant 2 : i32
  gpu.mbarrier_wait %full[%i] parity %two : !Mbarriers
  return
}

// -----

// CHECK: 'gpu.mbarrier_arrive' op operand #0 must be a ring of mbarriers
!Ring = !gpu.buffer<2 x tensor<4xf32> offsets [1, 2]>
func.func @mbarrier_arrive(%ring: !Ring, %i: i32, %on: i1) {
  gpu.mbarrier_arrive %ring[%i] if %on : !Ring
  return
}

// -----

// CHECK: 'gpu.async_arrive' op needs an index below 2
!Mbarriers = !gpu.buffer<2 x !gpu.mbarrier>
func.func @async_arrive(%full: !Mbarriers) {
  %two = arith.constant 2 : i32
  gpu.async_arrive %full[%two] : !Mbarriers
  return
}

// -----

// CHECK: 'tile.load' op needs a tensor map for TMA
!Pointers = tensor<4x!tile.ptr<f32>>
func.func @tma_of_pointers(%p: !Pointers) {
  %x = tile.load %p {gpu.channel = #gpu.channel<tma by producer, depth 2>} : tensor<4xf32>
  return
}

// -----

// CHECK: 'tile.load' op needs a loop and two stages
!Pointers = tensor<4x!tile.ptr<f32>>
func.func @copy_outside_loop(%p: !Pointers) {
  %x = tile.load %p {gpu.channel = #gpu.channel<copy by consumer, depth 2>} : tensor<4xf32>
  return
}

// -----

// CHECK: 'tile.iota' op cannot have gpu.pinned
func.func @misplaced_attribute() {
  %x = tile.iota {gpu.pinned} : tensor<4xi32>
  return
}

// -----

// TMA would write 128 bytes past the tile.
// CHECK: 'gpu.tma_load' op needs a map whose box is the one that fills its tile
!Tile = !gpu.buffer<tensor<32xf32> offsets [1, 2, 4, 8, 16]>
!Mbarriers = !gpu.buffer<2 x !gpu.mbarrier>
func.func @large_box(%tile: !Tile, %full: !Mbarriers, %i: i32) attributes {gpu.tensor_maps = [
    #gpu.tensor_map<element_bytes 4 swizzle 0 base 0 extents [0] strides [] box [64]>]} {
  gpu.tma_load %tile at(%i) on %full[%i] {map = 0 : i32, axes = array<i32: 0>} : !Tile, !Mbarriers
  return
}

// -----

// CHECK: 'gpu.tma_load' op needs an edge along an axis of its tile
!Tile = !gpu.buffer<tensor<32xf32> offsets [1, 2, 4, 8, 16]>
!Mbarriers = !gpu.buffer<2 x !gpu.mbarrier>
func.func @edge_axis(%tile: !Tile, %full: !Mbarriers, %i: i32) attributes {gpu.tensor_maps = [
    #gpu.tensor_map<element_bytes 4 swizzle 0 base 0 extents [0] strides [] box [32]>,
    #gpu.tensor_map<element_bytes 4 swizzle 0 base 0 extents [0] strides [] box [16]>]} {
  gpu.tma_load %tile at(%i) on %full[%i] {axes = array<i32: 0>, gpu.edge = array<i32: 1, 1>} : !Tile, !Mbarriers
  return
}

// -----

// CHECK: 'gpu.tma_load' op needs a map that is in
!Tile = !gpu.buffer<tensor<32xf32> offsets [1, 2, 4, 8, 16]>
!Mbarriers = !gpu.buffer<2 x !gpu.mbarrier>
func.func @edge_map(%tile: !Tile, %full: !Mbarriers, %i: i32) attributes {gpu.tensor_maps = [
    #gpu.tensor_map<element_bytes 4 swizzle 0 base 0 extents [0] strides [] box [32]>,
    #gpu.tensor_map<element_bytes 4 swizzle 0 base 0 extents [0] strides [] box [16]>]} {
  gpu.tma_load %tile at(%i) on %full[%i] {axes = array<i32: 0>, gpu.edge = array<i32: 0, 2>} : !Tile, !Mbarriers
  return
}

// -----

// The last piece would reach past the tile.
// CHECK: 'gpu.tma_load' op needs an edge whose map is its own, with a box that cuts
!Tile = !gpu.buffer<tensor<32xf32> offsets [1, 2, 4, 8, 16]>
!Mbarriers = !gpu.buffer<2 x !gpu.mbarrier>
func.func @edge_pieces(%tile: !Tile, %full: !Mbarriers, %i: i32) attributes {gpu.tensor_maps = [
    #gpu.tensor_map<element_bytes 4 swizzle 0 base 0 extents [0] strides [] box [32]>,
    #gpu.tensor_map<element_bytes 4 swizzle 0 base 0 extents [0] strides [] box [12]>]} {
  gpu.tma_load %tile at(%i) on %full[%i] {axes = array<i32: 0>, gpu.edge = array<i32: 0, 1>} : !Tile, !Mbarriers
  return
}

// -----

// CHECK: 'gpu.mma' op needs floats of one size that add up to f32
!H = tensor<16x16xf16>
func.func @half_accumulator(%x: !H) {
  %c = gpu.mma %x, %x, %x : (!H, !H, !H) -> !H
  return
}

// -----

// CHECK: 'gpu.partitions' op needs only buffers, scalars and gpu.one_thread before it
func.func @two_partitions() {
  gpu.partitions warps [1] {
    %c0 = arith.constant 0 : i32
  }
  gpu.partitions warps [2] {
    gpu.proxy_fence
  }
  return
}

// -----

// A layout is its lanes and warps, so any other order of registers would be ignored.
// CHECK: a layout's registers take the other bits, in rising order
func.func @register_order() {
  %x = tile.iota : tensor<128xi32, #gpu.layout<registers [64, 32] lanes [1, 2, 4, 8, 16] warps []>>
  return
}

// -----

// CHECK: a buffer holds mbarriers, or tiles
func.func @no_element_size(%ring: !gpu.buffer<1 x tensor<2xindex> offsets [1]>) {
  return
}

// -----

// A ring's verifier runs first, and must not trust the loop.
// CHECK: 'scf.for' op
!Ring = !gpu.buffer<1 x tensor<2xf32> offsets [1]>
func.func @yields_too_little(%i: i32) {
  %ring = gpu.alloc : !Ring
  %last = scf.for %k = %i to %i step %i iter_args(%carried = %ring) -> !Ring : i32 {
    scf.yield
  }
  return
}

// -----

// CHECK: IR text must hold one function
func.func private @no_body()
