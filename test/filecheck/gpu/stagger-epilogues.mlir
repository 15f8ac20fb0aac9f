// RUN: despina-opt %s --num-warps=8 --stagger-epilogues | FileCheck %s

// With four stages, the second warpgroup waits three steps before the end.
// CHECK-LABEL: @staggered(
// CHECK:         %[[LEAD:.+]] = arith.constant 192
// CHECK-NEXT:    %[[TAIL:.+]] = arith.subi %{{.+}}, %[[LEAD]]
// CHECK:         scf.for %[[K:[^ ]+]] =
// CHECK-NEXT:      arith.subi %[[K]], %[[TAIL]]
// CHECK:           gpu.barrier_sync %[[BARRIER:.+]] of 256 if
// CHECK-NEXT:      gpu.mbarrier_wait
// CHECK:         gpu.barrier_arrive %[[BARRIER]] of 256 if
// CHECK-NEXT:    tile.store
!Sum = tensor<128x16xf32>
!Left = !gpu.buffer<tensor<128x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128, 256, 512, 1024]>
!Right = !gpu.buffer<tensor<16x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128]>
!Full = !gpu.buffer<4 x !gpu.mbarrier>
!P = tensor<128x16x!tile.ptr<f32>>
func.func @staggered(%a: !Left, %b: !Right, %full: !Full, %zero: !Sum, %out: !P, %n: i32) {
  %start = arith.constant 0 : i32
  %step = arith.constant 64 : i32
  gpu.partitions warps [4] {
    gpu.proxy_fence
  }
  %sum = scf.for %k = %start to %n step %step iter_args(%acc = %zero) -> !Sum : i32 {
    gpu.mbarrier_wait %full[%start] parity %start : !Full
    %next = gpu.wgmma %a, %b, %acc : (!Left, !Right, !Sum) -> !Sum
    scf.yield %next : !Sum
  }
  tile.store %out, %sum : !Sum
  return
}

// -----

// The first would only wait for the second at the barrier.
// CHECK-LABEL: @joined(
// CHECK-NOT:     gpu.barrier_sync
!Sum = tensor<128x16xf32>
!Left = !gpu.buffer<tensor<128x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128, 256, 512, 1024]>
!Right = !gpu.buffer<tensor<16x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128]>
!Full = !gpu.buffer<4 x !gpu.mbarrier>
!P = tensor<128x16x!tile.ptr<f32>>
func.func @joined(%a: !Left, %b: !Right, %full: !Full, %zero: !Sum, %out: !P, %n: i32) {
  %start = arith.constant 0 : i32
  %step = arith.constant 64 : i32
  gpu.partitions warps [4] {
    gpu.proxy_fence
  }
  %sum = scf.for %k = %start to %n step %step iter_args(%acc = %zero) -> !Sum : i32 {
    gpu.mbarrier_wait %full[%start] parity %start : !Full
    %next = gpu.wgmma %a, %b, %acc : (!Left, !Right, !Sum) -> !Sum
    scf.yield %next : !Sum
  }
  tile.barrier
  tile.store %out, %sum : !Sum
  return
}
