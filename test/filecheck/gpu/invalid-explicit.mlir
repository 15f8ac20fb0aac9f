// RUN: not despina-opt %s --verify-explicit 2>&1 | FileCheck %s

// Every op here is valid on its own, but the kernel could not be emitted or would not run.

// CHECK: needs a gpu.kernel
func.func @no_target() {
  return
}

// -----

// CHECK: tile.iota has layouts that disagree
func.func @no_layout() attributes {gpu.kernel = #gpu.kernel<arch = 90, warps = 1>} {
  %x = tile.iota : tensor<32xi32>
  return
}

// -----

// CHECK: tile.iota has layouts that disagree
#one = #gpu.layout<registers [] lanes [1, 2, 4, 8, 16] warps []>
func.func @too_few_warps() attributes {gpu.kernel = #gpu.kernel<arch = 90, warps = 2>} {
  %x = tile.iota : tensor<32xi32, #one>
  return
}

// -----

// CHECK: gpu.grid_wait needs sm_90 or later
func.func @grid_wait() attributes {gpu.kernel = #gpu.kernel<arch = 80, warps = 1>} {
  gpu.grid_wait
  return
}

// -----

// CHECK: gpu.warp_store_wait needs sm_90 or later
!Ring = !gpu.buffer<2 x tensor<4xf32> offsets [1, 2]>
func.func @warp_store_wait() attributes {gpu.kernel = #gpu.kernel<arch = 80, warps = 1>} {
  %ring = gpu.alloc : !Ring
  gpu.warp_store_wait %ring : (!Ring) -> ()
  return
}

// -----

// CHECK: gpu.proxy_fence needs sm_90 or later
func.func @proxy_fence() attributes {gpu.kernel = #gpu.kernel<arch = 80, warps = 1>} {
  gpu.proxy_fence
  return
}

// -----

// CHECK: gpu.alloc needs a gpu.area of its size and alignment
!Ring = !gpu.buffer<2 x tensor<4xf32> offsets [1, 2]>
func.func @unplaced() attributes {gpu.kernel = #gpu.kernel<arch = 90, warps = 1>} {
  %ring = gpu.alloc {gpu.area = #gpu.area<16 at 0>} : !Ring
  return
}

// -----

// CHECK: has more shared memory than its chip
!Ring = !gpu.buffer<2 x tensor<4xf32> offsets [1, 2]>
func.func @too_large() attributes {gpu.kernel = #gpu.kernel<arch = 80, warps = 1>} {
  %ring = gpu.alloc {gpu.area = #gpu.area<256 at 200704>} : !Ring
  return
}

// -----

// CHECK: gpu.alloc needs one gpu.mbarrier_init
!Mbarriers = !gpu.buffer<2 x !gpu.mbarrier>
func.func @uninitialised() attributes {gpu.kernel = #gpu.kernel<arch = 90, warps = 1>} {
  %full = gpu.alloc {gpu.area = #gpu.area<16 at 0>} : !Mbarriers
  return
}

// -----

// CHECK: gpu.mbarrier_init is not in a gpu.one_thread
!Mbarriers = !gpu.buffer<2 x !gpu.mbarrier>
func.func @initialised_by_all() attributes {gpu.kernel = #gpu.kernel<arch = 90, warps = 1>} {
  %full = gpu.alloc {gpu.area = #gpu.area<16 at 0>} : !Mbarriers
  gpu.mbarrier_init %full arrivals 1 : !Mbarriers
  return
}

// -----

// CHECK: has a tensor map with a step that gpu.guards lacks
func.func @unknown_step() attributes {gpu.kernel = #gpu.kernel<arch = 90, warps = 1>, gpu.tensor_maps = [
    #gpu.tensor_map<element_bytes 4 swizzle 0 base 0 extents [0] strides [] box [4]>]} {
  return
}

// -----

// CHECK: does not start at a multiple of its warps
func.func @misaligned_partition() attributes {gpu.kernel = #gpu.kernel<arch = 90, warps = 2>} {
  gpu.partitions warps [4] {
    gpu.proxy_fence
  }
  return
}

// -----

// CHECK: hands out more registers than the block starts with
func.func @too_many_registers() attributes {
    gpu.kernel = #gpu.kernel<arch = 90, warps = 4, registers = 128>} {
  gpu.partitions warps [4] registers [232, 40] {
    gpu.proxy_fence
  }
  return
}

// -----

// CHECK: takes a buffer that may come from several allocations
!Ring = !gpu.buffer<2 x tensor<4xf32> offsets [1, 2]>
func.func @either_ring(%c: i1, %i: i32) attributes {
    gpu.kernel = #gpu.kernel<arch = 90, warps = 1>} {
  %first = gpu.alloc {gpu.area = #gpu.area<256 at 0>} : !Ring
  %second = gpu.alloc {gpu.area = #gpu.area<256 at 256>} : !Ring
  %ring = scf.if %c -> !Ring {
    scf.yield %first : !Ring
  } else {
    scf.yield %second : !Ring
  }
  %tile = gpu.index %ring[%i] : !Ring
  return
}

// -----

// CHECK: gpu.wgmma has its result used before a gpu.wgmma_wait
#acc = #gpu.layout<registers [1, 8, 128] lanes [2, 4, 16, 32, 64] warps [256, 512]>
!Sum = tensor<64x16xf32, #acc>
!Left = !gpu.buffer<tensor<64x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128, 256, 512]>
!Right = !gpu.buffer<tensor<16x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128]>
func.func @read_in_flight(%a: !Left, %b: !Right, %acc: !Sum) attributes {
    gpu.kernel = #gpu.kernel<arch = 90, warps = 4>} {
  // The accumulator has the layout #acc.
  %c = gpu.wgmma %a, %b, %acc : (!Left, !Right, !Sum) -> !Sum
  %twice = arith.addf %c, %c : !Sum
  return
}

// -----

// CHECK: gpu.mbarrier_invalidate is not in a gpu.one_thread
!Mbarriers = !gpu.buffer<2 x !gpu.mbarrier>
func.func @invalidated_by_all() attributes {gpu.kernel = #gpu.kernel<arch = 90, warps = 1>} {
  %full = gpu.alloc {gpu.area = #gpu.area<16 at 0>} : !Mbarriers
  gpu.one_thread {
    gpu.mbarrier_init %full arrivals 1 : !Mbarriers
  }
  gpu.mbarrier_invalidate %full : !Mbarriers
  return
}

// -----

// A result stays in flight when a loop carries it.
// CHECK: gpu.wgmma has its result used before a gpu.wgmma_wait
!Sum = tensor<64x16xf32, #gpu.layout<registers [1, 8, 128] lanes [2, 4, 16, 32, 64] warps [256, 512]>>
!Left = !gpu.buffer<tensor<64x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128, 256, 512]>
!Right = !gpu.buffer<tensor<16x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128]>
func.func @read_after_loop(%a: !Left, %b: !Right, %zero: !Sum, %n: i32) attributes {
    gpu.kernel = #gpu.kernel<arch = 90, warps = 4>} {
  %sum = scf.for %k = %n to %n step %n iter_args(%acc = %zero) -> !Sum : i32 {
    %c = gpu.wgmma %a, %b, %acc : (!Left, !Right, !Sum) -> !Sum
    scf.yield %c : !Sum
  }
  %twice = arith.addf %sum, %sum : !Sum
  return
}

// -----

// The instruction decides which lane gets each result, and which warp each 16 rows.
// CHECK: gpu.wgmma has layouts that disagree
!Sum = tensor<64x16xf32, #gpu.layout<registers [1, 2, 4] lanes [8, 16, 32, 64, 128] warps [256, 512]>>
!Left = !gpu.buffer<tensor<64x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128, 256, 512]>
!Right = !gpu.buffer<tensor<16x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128]>
func.func @other_lanes(%a: !Left, %b: !Right, %acc: !Sum) attributes {
    gpu.kernel = #gpu.kernel<arch = 90, warps = 4>} {
  %c = gpu.wgmma %a, %b, %acc : (!Left, !Right, !Sum) -> !Sum
  return
}

// -----

// CHECK: gpu.wgmma has layouts that disagree
!Sum = tensor<64x16xf32, #gpu.layout<registers [1, 8, 128] lanes [2, 4, 16, 32, 64] warps [512, 256]>>
!Left = !gpu.buffer<tensor<64x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128, 256, 512]>
!Right = !gpu.buffer<tensor<16x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128]>
func.func @other_warps(%a: !Left, %b: !Right, %acc: !Sum) attributes {
    gpu.kernel = #gpu.kernel<arch = 90, warps = 4>} {
  %c = gpu.wgmma %a, %b, %acc : (!Left, !Right, !Sum) -> !Sum
  return
}

// -----

// CHECK: gpu.alloc is used outside its block
!Tile = !gpu.buffer<tensor<4xf32> offsets [1, 2]>
!Ring = !gpu.buffer<2 x tensor<4xf32> offsets [1, 2]>
func.func @escaping_alloc(%c: i1, %i: i32, %other: !Tile) attributes {
    gpu.kernel = #gpu.kernel<arch = 90, warps = 1>} {
  %tile = scf.if %c -> !Tile {
    %ring = gpu.alloc : !Ring
    %own = gpu.index %ring[%i] : !Ring
    scf.yield %own : !Tile
  } else {
    scf.yield %other : !Tile
  }
  %x = gpu.shared_load %tile : (!Tile) -> tensor<4xf32>
  return
}

// -----

// CHECK: gpu.convert_layout needs a gpu.area of its size
!Halves = tensor<64xf32, #gpu.layout<registers [] lanes [1, 2, 4, 8, 16] warps [32]>>
!Woven = tensor<64xf32, #gpu.layout<registers [] lanes [2, 4, 8, 16, 32] warps [1]>>
func.func @small_scratch() attributes {gpu.kernel = #gpu.kernel<arch = 90, warps = 2>} {
  %x = arith.constant dense<1.0> : !Halves
  %y = gpu.convert_layout %x {gpu.area = #gpu.area<16 at 0>} : (!Halves) -> !Woven
  return
}

// -----

// CHECK: gpu.alloc overlaps an area that is still in use
!F = tensor<32xf32, #gpu.layout<registers [] lanes [1, 2, 4, 8, 16] warps []>>
!Ring = !gpu.buffer<1 x tensor<32xf32> offsets [1, 2, 4, 8, 16]>
!Tile = !gpu.buffer<tensor<32xf32> offsets [1, 2, 4, 8, 16]>
func.func @overlapping(%i: i32) attributes {gpu.kernel = #gpu.kernel<arch = 90, warps = 1>} {
  %first = gpu.alloc {gpu.area = #gpu.area<128 at 0>} : !Ring
  %second = gpu.alloc {gpu.area = #gpu.area<128 at 0>} : !Ring
  %tile = gpu.index %first[%i] : !Ring
  %x = gpu.shared_load %tile : (!Tile) -> !F
  return
}

// -----

// The area's end does not fit in 32 bits.
// CHECK: has more shared memory than its chip
func.func @wrap() attributes {gpu.kernel = #gpu.kernel<arch = 90, warps = 1>} {
  %first = gpu.alloc {gpu.area = #gpu.area<1024 at 4294966272>}
      : !gpu.buffer<1 x tensor<32xf32> offsets [1, 2, 4, 8, 16]>
  return
}

// -----

// CHECK: gpu.async_copy needs vectors of 4 bytes or more
!P = tensor<32x!tile.ptr<f16>, #gpu.layout<registers [] lanes [1, 2, 4, 8, 16] warps []>>
!Ring = !gpu.buffer<1 x tensor<32xf16> offsets [1, 2, 4, 8, 16]>
!Tile = !gpu.buffer<tensor<32xf16> offsets [1, 2, 4, 8, 16]>
func.func @narrow_copy(%p: !tile.ptr<f16>, %i: i32, %on: i1) attributes {
    gpu.kernel = #gpu.kernel<arch = 90, warps = 1>} {
  %ring = gpu.alloc {gpu.area = #gpu.area<128 at 0>} : !Ring
  %tile = gpu.index %ring[%i] : !Ring
  %pointers = tile.splat %p : !P
  gpu.async_copy %pointers, %tile, %on : (!P, !Tile, i1) -> ()
  return
}

// -----

// Neighbours in global memory are 32 elements apart in the buffer.
// CHECK: gpu.async_copy needs vectors {{.*}} which its buffer keeps together
!P = tensor<128x!tile.ptr<f32>, #gpu.layout<registers [1, 2] lanes [4, 8, 16, 32, 64] warps []>>
!Ring = !gpu.buffer<1 x tensor<128xf32> offsets [32, 64, 1, 2, 4, 8, 16]>
!Tile = !gpu.buffer<tensor<128xf32> offsets [32, 64, 1, 2, 4, 8, 16]>
func.func @scattered_copy(%p: !tile.ptr<f32>, %i: i32, %on: i1) attributes {
    gpu.kernel = #gpu.kernel<arch = 90, warps = 1>} {
  %ring = gpu.alloc {gpu.area = #gpu.area<512 at 0>} : !Ring
  %tile = gpu.index %ring[%i] : !Ring
  %pointers = tile.splat %p : !P
  gpu.async_copy %pointers, %tile, %on {tile.order = array<i32: 0>, tile.vector = array<i64: 4>}
      : (!P, !Tile, i1) -> ()
  return
}

// -----

// CHECK: gpu.one_thread needs sm_90 or later
func.func @elected_on_ampere() attributes {gpu.kernel = #gpu.kernel<arch = 80, warps = 1>} {
  gpu.one_thread elected {
    %c0 = arith.constant 0 : i32
  }
  return
}

// -----

// CHECK: needs sm_80 or later
func.func @old() attributes {gpu.kernel = #gpu.kernel<arch = 50, warps = 1>} {
  return
}

// -----

// CHECK: gpu.barrier_sync takes the barrier of a partition
func.func @taken_barrier() attributes {gpu.kernel = #gpu.kernel<arch = 90, warps = 1>} {
  %c15 = arith.constant 15 : i32
  gpu.partitions warps [1] {
    tile.barrier
  }
  gpu.barrier_sync %c15 of 32
  return
}

// -----

// CHECK: gpu.barrier_sync counts more threads than the block has
func.func @absent_threads() attributes {gpu.kernel = #gpu.kernel<arch = 90, warps = 1>} {
  %c2 = arith.constant 2 : i32
  gpu.barrier_sync %c2 of 64
  return
}

// -----

// CHECK: has a step that reads a later one
func.func @later_step() attributes {gpu.kernel = #gpu.kernel<arch = 90, warps = 1>,
    gpu.guards = #gpu.guards<steps [add 1 1, constant 1] non_negative [] disjoint []>} {
  return
}

// -----

// CHECK: has a tensor map without one to five axes
func.func @ragged_map() attributes {gpu.kernel = #gpu.kernel<arch = 90, warps = 1>, gpu.tensor_maps = [
    #gpu.tensor_map<element_bytes 4 swizzle 0 base 0 extents [0, 0] strides [] box [4]>]} {
  return
}

// -----

// CHECK: has a parameter that is not a scalar
func.func @given_mbarriers(%full: !gpu.buffer<1 x !gpu.mbarrier>) attributes {
    gpu.kernel = #gpu.kernel<arch = 90, warps = 1>} {
  return
}
