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
