#include "backends/cuda/prelude.hpp"

#include "codegen/simt_dialect.hpp"

namespace frit::codegen::cuda {
namespace {

constexpr std::string_view common = R"cuda(struct __align__(64) TensorMap { u64 words[16]; };
extern __shared__ __align__(1024) u8 shared[];
#define INLINE static __device__ __forceinline__
INLINE f32 from_f16(f16 a) { f32 r; asm("cvt.f32.f16 %0, %1;" : "=f"(r) : "h"(a)); return r; }
INLINE f32 from_bf16(bf16 a) { return __uint_as_float((u32)a << 16); }
INLINE f16 to_f16(f32 a) { f16 r; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(r) : "f"(a)); return r; }
#ifdef FAST_MATH
INLINE f32 near_divide(f32 a, f32 b) { asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(b)); return a * b; }
INLINE f32 near_sqrtf(f32 a) { asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(a)); return a; }
#else
INLINE f32 near_divide(f32 a, f32 b) { asm("div.full.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
INLINE f32 near_sqrtf(f32 a) { return sqrtf(a); }
#endif
INLINE f32 fast_exp2(f32 a) { asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(a)); return a; }
INLINE u32 mask_and_set(u32 a, u32 mask, u32 bits) { asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(a) : "r"(mask), "r"(bits)); return a; }
#define BYTES(type, ptx) \
INLINE u32 pack_##type(f32 a, f32 b, f32 c, f32 d) { \
  u32 r; \
  asm("cvt.pack.sat." ptx ".s32.b32 %0, %2, %1, 0;" : "=r"(r) : "r"(__float2int_rz(c)), "r"(__float2int_rz(d))); \
  asm("cvt.pack.sat." ptx ".s32.b32 %0, %2, %1, %0;" : "+r"(r) : "r"(__float2int_rz(a)), "r"(__float2int_rz(b))); \
  return r; \
}
BYTES(i8, "s8") BYTES(u8, "u8")
INLINE f32 unpack_u8(u32 a, int i) { return __uint_as_float(__byte_perm(a, 0x4b000000, 0x7440 + i)) - 0x1p23f; }
INLINE f32 unpack_i8(u32 a, int i) { return __uint_as_float(__byte_perm(a ^ 0x80808080, 0x4b000000, 0x7440 + i)) - (0x1p23f + 128); }
#define DOT(types, ptx) \
INLINE i32 dot_##types(i32 c, i32 a, i32 b) { asm("dp4a." ptx " %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b)); return c; }
DOT(i8_i8, "s32.s32") DOT(i8_u8, "s32.u32") DOT(u8_i8, "u32.s32") DOT(u8_u8, "u32.u32")
INLINE f64 maximum(f64 a, f64 b) { return a != a || b != b ? a + b : fmax(a, b); }
INLINE f64 minimum(f64 a, f64 b) { return a != a || b != b ? a + b : fmin(a, b); }
)cuda";

constexpr std::string_view before_sm_80 = R"cuda(
INLINE bf16 to_bf16(f32 a) {
  const u32 bits = __float_as_uint(a);
  return a != a ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
INLINE u32 pack_f16(f32 a, f32 b) { return to_f16(a) | (u32)to_f16(b) << 16; }
INLINE u32 pack_bf16(f32 a, f32 b) { return to_bf16(a) | (u32)to_bf16(b) << 16; }
INLINE f32 maximum(f32 a, f32 b) { return a != a || b != b ? a + b : fmaxf(a, b); }
INLINE f32 minimum(f32 a, f32 b) { return a != a || b != b ? a + b : fminf(a, b); }
)cuda";

constexpr std::string_view from_sm_80 = R"cuda(
INLINE bf16 to_bf16(f32 a) { bf16 r; asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(r) : "f"(a)); return r; }
INLINE u32 pack_f16(f32 a, f32 b) {
  u32 r; asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(r) : "f"(a), "f"(b)); return r;
}
INLINE u32 pack_bf16(f32 a, f32 b) {
  u32 r; asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(r) : "f"(a), "f"(b)); return r;
}
INLINE f32 maximum(f32 a, f32 b) { asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
INLINE f32 minimum(f32 a, f32 b) { asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
)cuda";

// 1 - 2^(t q(t)) with q fitted on [0, 4]: within 2e-5 relative and 3e-7 absolute in the tails, in
// half the instructions of erff.
constexpr std::string_view near_erf = R"cuda(INLINE f32 near_erf(f32 x) {
  const f32 t = minimum(fabsf(x), 4.0f);
  f32 q = fmaf(1.29446722e-4f, t, -3.5726903e-3f);
  q = fmaf(fmaf(fmaf(fmaf(q, t, 0.0306589194f), t, -0.149432704f), t, -0.918287456f), t, -1.62791049f);
  return t < 0x1p-7f ? x * 1.12837917f : copysignf(1 - fast_exp2(q * t), x);
}
)cuda";

}  // namespace

std::string prelude(const Target& target) {
  return std::string(simt_type_definitions())
      .append(common)
      .append(target.capability < 80 ? before_sm_80 : from_sm_80)
      .append(near_erf);
}

}  // namespace frit::codegen::cuda
