// C = A B on RGBA images, of f16 or f32. A work item makes 4x4 results.
//   a: K x M/4 pixels; the one at (k, i) holds A[4i .. 4i+3][k]
//   b: K x N/4 pixels; the one at (k, j) holds B[k][4j .. 4j+3]
//   c: M/4 x N pixels; the one at (i, n) holds C[4i .. 4i+3][n]
__constant sampler_t pixels = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;

#ifndef UNROLL
#define UNROLL 4
#endif

__kernel void gemm(int M, int N, int K, __read_only image2d_t a, __read_only image2d_t b,
                   __write_only image2d_t c) {
  const int i = get_global_id(0), j = get_global_id(1);
  if (4 * i >= M || 4 * j >= N) return;
  float4 c0 = 0, c1 = 0, c2 = 0, c3 = 0;
  // Past the end of a row the sampler gives zeros.
  for (int first = 0; first < K; first += UNROLL) {
#pragma unroll
    for (int step = 0; step < UNROLL; ++step) {
      const float4 rows = read_imagef(a, pixels, (int2)(first + step, i));
      const float4 columns = read_imagef(b, pixels, (int2)(first + step, j));
      c0 += rows * columns.x;
      c1 += rows * columns.y;
      c2 += rows * columns.z;
      c3 += rows * columns.w;
    }
  }
  write_imagef(c, (int2)(i, 4 * j), c0);
  write_imagef(c, (int2)(i, 4 * j + 1), c1);
  write_imagef(c, (int2)(i, 4 * j + 2), c2);
  write_imagef(c, (int2)(i, 4 * j + 3), c3);
}
