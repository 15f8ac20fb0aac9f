// RUN: despina-opt %s --num-warps=8 --alternate-warpgroups | FileCheck %s

// A warpgroup gives the tensor cores to the other for the time of its exponential.
// CHECK-LABEL: @takes_turns(
// CHECK:         gpu.barrier_sync %[[OWN:.+]] of 256
// CHECK-NEXT:    scf.for
// CHECK-NEXT:      gpu.wgmma
// CHECK-NEXT:      gpu.barrier_arrive %[[OTHER:.+]] of 256
// CHECK:           math.exp2
// CHECK-NEXT:      gpu.barrier_sync %[[OWN]] of 256
// CHECK-NEXT:      gpu.wgmma
// CHECK:         gpu.barrier_arrive %[[OTHER]] of 256
!Sum = tensor<64x16xf32>
!Left = !gpu.buffer<tensor<64x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128, 256, 512]>
!Right = !gpu.buffer<tensor<16x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128]>
func.func @takes_turns(%a: !Left, %b: !Right, %zero: !Sum, %start: i32, %end: i32, %step: i32) {
  %sum = scf.for %k = %start to %end step %step iter_args(%acc = %zero) -> !Sum : i32 {
    %started = gpu.wgmma %a, %b, %acc : (!Left, !Right, !Sum) -> !Sum
    %scores = gpu.wgmma_wait(%started) held() {pending = 0 : i32} : (!Sum) -> !Sum
    %weights = math.exp2 %scores : !Sum
    %next = gpu.wgmma %a, %b, %weights : (!Left, !Right, !Sum) -> !Sum
    scf.yield %next : !Sum
  }
  return
}

// -----

// One could wait at the barrier for the other, which waits for its turn.
// CHECK-LABEL: @has_barrier(
// CHECK-NOT:     gpu.barrier_sync
!Sum = tensor<64x16xf32>
!Left = !gpu.buffer<tensor<64x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128, 256, 512]>
!Right = !gpu.buffer<tensor<16x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128]>
func.func @has_barrier(%a: !Left, %b: !Right, %zero: !Sum, %start: i32, %end: i32, %step: i32) {
  %sum = scf.for %k = %start to %end step %step iter_args(%acc = %zero) -> !Sum : i32 {
    %started = gpu.wgmma %a, %b, %acc : (!Left, !Right, !Sum) -> !Sum
    %scores = gpu.wgmma_wait(%started) held() {pending = 0 : i32} : (!Sum) -> !Sum
    %weights = math.exp2 %scores : !Sum
    tile.barrier
    %next = gpu.wgmma %a, %b, %weights : (!Left, !Right, !Sum) -> !Sum
    scf.yield %next : !Sum
  }
  return
}
