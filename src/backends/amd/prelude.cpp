#include "backends/amd/prelude.hpp"

#include "codegen/simt_dialect.hpp"

namespace frit::codegen::hip {
namespace {

constexpr std::string_view keywords = R"hip(#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(threads, ...) __attribute__((amdgpu_flat_work_group_size(1, threads)))
static __device__ __forceinline__ void __syncthreads() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
)hip";

// The names that SimtDialect takes from CUDA. Casts from floats saturate, by a flag.
constexpr std::string_view common = R"hip(#define INLINE static __device__ __forceinline__
#define VECTOR(type, lanes) type __attribute__((ext_vector_type(lanes)))
typedef VECTOR(u32, 2) uint2;
typedef VECTOR(u32, 4) uint4;
typedef VECTOR(u64, 2) ulonglong2;
extern __shared__ __align__(16) u8 shared[];
#define BITS(name, To, From) INLINE To name(From a) { return __builtin_bit_cast(To, a); }
BITS(__float_as_uint, u32, f32) BITS(__uint_as_float, f32, u32)
BITS(__double_as_longlong, i64, f64) BITS(__longlong_as_double, f64, u64)
#define TRUNCATE(kind, To) \
  INLINE To __float2##kind##_rz(f32 a) { return a; } INLINE To __double2##kind##_rz(f64 a) { return a; }
TRUNCATE(int, i32) TRUNCATE(uint, u32) TRUNCATE(ll, i64) TRUNCATE(ull, u64)
#define BUILTIN(name) \
  INLINE f32 name##f(f32 a) { return __builtin_##name##f(a); } INLINE f64 name(f64 a) { return __builtin_##name(a); }
BUILTIN(fabs) BUILTIN(sqrt) BUILTIN(rint) BUILTIN(floor) BUILTIN(ceil) BUILTIN(trunc)
#define fmaf __builtin_fmaf
#define fma __builtin_fma
#define min __builtin_elementwise_min
#define max __builtin_elementwise_max
INLINE f32 from_f16(f16 a) { return __builtin_bit_cast(_Float16, a); }
INLINE f16 to_f16(f32 a) { return __builtin_bit_cast(f16, (_Float16)a); }
INLINE f32 __expf(f32 a) { return __builtin_exp2f(a * 1.44269504f); }
INLINE f32 near_divide(f32 a, f32 b) { return a / b; }
INLINE f32 near_sqrtf(f32 a) { return sqrtf(a); }
)hip";

// A thread holds DEPTH adjacent elements of one row or column of an operand, and SUMS results of
// one column. `part` tells apart the threads that have the same column.
constexpr std::string_view rdna3_matrices = R"hip(#define DEPTH 16
#define FIRST_DEPTH(part) 0
#define SUMS 8
#define ROW(part, i) (2 * (i) + (part) % 2)
#define MULTIPLY_F16 __builtin_amdgcn_wmma_f32_16x16x16_f16_w32
#define MULTIPLY_BF16 __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32
)hip";

constexpr std::string_view rdna4_matrices = R"hip(#define DEPTH 8
#define FIRST_DEPTH(part) ((part) % 2 * 8)
#define SUMS 8
#define ROW(part, i) ((part) % 2 * 8 + (i))
#define MULTIPLY_F16 __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12
#define MULTIPLY_BF16 __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12
)hip";

constexpr std::string_view cdna_matrices = R"hip(#define DEPTH 4
#define FIRST_DEPTH(part) ((part) % 4 * 4)
#define SUMS 4
#define ROW(part, i) ((part) % 4 * 4 + (i))
#define MULTIPLY_F16(a, b, c) __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, 0, 0, 0)
#define MULTIPLY_BF16(a, b, c) __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(a, b, c, 0, 0, 0)
)hip";

constexpr std::string_view matrices = R"hip(typedef VECTOR(i16, DEPTH) Operand;
typedef VECTOR(_Float16, DEPTH) Halves;
typedef VECTOR(f32, SUMS) Sum;
INLINE Sum multiply_f16(Operand a, Operand b, Sum c) { return MULTIPLY_F16((Halves)a, (Halves)b, c); }
INLINE Sum multiply_bf16(Operand a, Operand b, Sum c) { return MULTIPLY_BF16(a, b, c); }
template <int line_step, int depth_step, int alignment>
INLINE Operand load_operand(const u16* tile) {
  const u32 thread = __builtin_amdgcn_workitem_id_x();
  const void* first = tile + thread % 16 * line_step + FIRST_DEPTH(thread / 16) * depth_step;
  constexpr int known = depth_step > 1 ? 2 : alignment < 2 * DEPTH ? alignment : 2 * DEPTH;
  const i16* line = (const i16*)__builtin_assume_aligned(first, known);
  Operand operand;
#pragma unroll
  for (int i = 0; i < DEPTH; ++i) operand[i] = line[i * depth_step];
  return operand;
}
INLINE void store_sum(f32* tile, int pitch, Sum sum) {
  const u32 thread = __builtin_amdgcn_workitem_id_x();
#pragma unroll
  for (int i = 0; i < SUMS; ++i) tile[ROW(thread / 16, i) * pitch + thread % 16] = sum[i];
}
)hip";

}  // namespace

std::string_view qualifiers() { return keywords; }

std::string prelude(const Target& target) {
  std::string text = std::string(simt_type_definitions()).append(keywords).append(common);
  if (target.matrix_side == 0) return text;
  return text
      .append(target.name.starts_with("gfx11")   ? rdna3_matrices
              : target.name.starts_with("gfx12") ? rdna4_matrices
                                                 : cdna_matrices)
      .append(matrices);
}

}  // namespace frit::codegen::hip
