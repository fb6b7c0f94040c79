#pragma once

#include <cstddef>

/// All that frit knows of Mesa's types, for exactly one build of it. Each fact has the C expression
/// that gives it under Mesa's own headers, and a test compares the two. Operations and intrinsics
/// are looked up by name.
namespace frit::mesa {

constexpr const char* wheel_version = "25.2.7.2";

// clang-format off
#define FRIT_MESA_FACTS(FACT) \
  FACT(operation_count, 489, nir_num_opcodes) \
  FACT(operation_info_size, 56, sizeof(nir_op_info)) \
  FACT(intrinsic_count, 732, nir_num_intrinsics) \
  FACT(intrinsic_info_size, 112, sizeof(nir_intrinsic_info)) \
  FACT(intrinsic_info_components, 21, offsetof(nir_intrinsic_info, dest_components)) \
  FACT(intrinsic_info_index_map, 33, offsetof(nir_intrinsic_info, index_map)) \
  FACT(builder_size, 40, sizeof(nir_builder)) \
  FACT(builder_exact, 16, offsetof(nir_builder, exact)) \
  FACT(builder_float_controls, 20, offsetof(nir_builder, fp_fast_math)) \
  FACT(builder_shader, 24, offsetof(nir_builder, shader)) \
  FACT(builder_function, 32, offsetof(nir_builder, impl)) \
  FACT(value_components, 28, offsetof(nir_def, num_components)) \
  FACT(value_bits, 29, offsetof(nir_def, bit_size)) \
  FACT(source_size, 32, sizeof(nir_src)) \
  FACT(source_value, 24, offsetof(nir_src, ssa)) \
  FACT(alu_result, 40, offsetof(nir_alu_instr, def)) \
  FACT(alu_sources, 72, offsetof(nir_alu_instr, src)) \
  FACT(alu_source_swizzle, 32, offsetof(nir_alu_src, swizzle)) \
  FACT(intrinsic_result, 40, offsetof(nir_intrinsic_instr, def)) \
  FACT(intrinsic_components, 72, offsetof(nir_intrinsic_instr, num_components)) \
  FACT(intrinsic_indices, 76, offsetof(nir_intrinsic_instr, const_index)) \
  FACT(intrinsic_sources, 120, offsetof(nir_intrinsic_instr, src)) \
  FACT(constant_result, 32, offsetof(nir_load_const_instr, def)) \
  FACT(constant_value, 64, offsetof(nir_load_const_instr, value)) \
  FACT(shader_image_count, 105, offsetof(nir_shader, info.num_images)) \
  FACT(shader_float_controls, 312, offsetof(nir_shader, info.float_controls_execution_mode)) \
  FACT(shader_shared_bytes, 316, offsetof(nir_shader, info.shared_size)) \
  FACT(shader_block, 328, offsetof(nir_shader, info.workgroup_size)) \
  FACT(compiler_options_size, 248, sizeof(nir_shader_compiler_options)) \
  FACT(offset_options_size, 48, sizeof(nir_opt_offsets_options)) \
  FACT(offset_options_shared, 8, offsetof(nir_opt_offsets_options, shared_max)) \
  FACT(offset_options_wrap, 40, offsetof(nir_opt_offsets_options, allow_offset_wrap)) \
  FACT(stage_compute, 5, MESA_SHADER_COMPUTE) \
  FACT(jump_break, 2, nir_jump_break) \
  FACT(index_base, 0, NIR_INTRINSIC_BASE) \
  FACT(index_write_mask, 1, NIR_INTRINSIC_WRITE_MASK) \
  FACT(index_image_dimensions, 14, NIR_INTRINSIC_IMAGE_DIM) \
  FACT(index_format, 16, NIR_INTRINSIC_FORMAT) \
  FACT(index_access, 17, NIR_INTRINSIC_ACCESS) \
  FACT(index_alignment, 20, NIR_INTRINSIC_ALIGN_MUL) \
  FACT(index_source_type, 23, NIR_INTRINSIC_SRC_TYPE) \
  FACT(index_result_type, 24, NIR_INTRINSIC_DEST_TYPE) \
  FACT(index_memory_semantics, 37, NIR_INTRINSIC_MEMORY_SEMANTICS) \
  FACT(index_memory_modes, 38, NIR_INTRINSIC_MEMORY_MODES) \
  FACT(index_memory_scope, 39, NIR_INTRINSIC_MEMORY_SCOPE) \
  FACT(index_execution_scope, 40, NIR_INTRINSIC_EXECUTION_SCOPE) \
  FACT(index_flags, 51, NIR_INTRINSIC_FLAGS) \
  FACT(index_components, 55, NIR_INTRINSIC_NUM_COMPONENTS) \
  FACT(index_bits, 57, NIR_INTRINSIC_BIT_SIZE) \
  FACT(index_divergent, 58, NIR_INTRINSIC_DIVERGENT) \
  FACT(access_read_only, 16, ACCESS_NON_WRITEABLE) \
  FACT(access_can_reorder, 64, ACCESS_CAN_REORDER) \
  FACT(scope_workgroup, 4, SCOPE_WORKGROUP) \
  FACT(acquire_release, 3, NIR_MEMORY_ACQ_REL) \
  FACT(mode_shared, 524288, nir_var_mem_shared) \
  FACT(type_float, 128, nir_type_float) \
  FACT(image_2d, 1, GLSL_SAMPLER_DIM_2D) \
  FACT(format_rgba_f32, 16, PIPE_FORMAT_R32G32B32A32_FLOAT) \
  FACT(format_rgba_f16, 83, PIPE_FORMAT_R16G16B16A16_FLOAT) \
  FACT(keep_special_values, 511, FLOAT_CONTROLS_SIGNED_ZERO_PRESERVE | FLOAT_CONTROLS_INF_PRESERVE | FLOAT_CONTROLS_NAN_PRESERVE) \
  FACT(keep_subnormals, 3584, FLOAT_CONTROLS_DENORM_PRESERVE_FP16 | FLOAT_CONTROLS_DENORM_PRESERVE_FP32 | FLOAT_CONTROLS_DENORM_PRESERVE_FP64) \
  FACT(round_f16_to_even, 32768, FLOAT_CONTROLS_ROUNDING_MODE_RTE_FP16) \
  FACT(round_f32_to_even, 65536, FLOAT_CONTROLS_ROUNDING_MODE_RTE_FP32) \
  FACT(gallivm_module, 16, offsetof(struct gallivm_state, module)) \
  FACT(gallivm_builder, 72, offsetof(struct gallivm_state, builder)) \
  FACT(gallivm_context_size, 16, sizeof(lp_context_ref)) \
  FACT(gallivm_mask_size, 40, sizeof(struct lp_build_mask_context)) \
  FACT(gallivm_buffer_size, 16, sizeof(struct lp_jit_buffer)) \
  FACT(gallivm_parameters_size, 248, sizeof(struct lp_build_tgsi_params)) \
  FACT(gallivm_parameters_type, 0, offsetof(struct lp_build_tgsi_params, type)) \
  FACT(gallivm_parameters_mask, 8, offsetof(struct lp_build_tgsi_params, mask)) \
  FACT(gallivm_parameters_buffers, 16, offsetof(struct lp_build_tgsi_params, consts_ptr)) \
  FACT(gallivm_parameters_values, 32, offsetof(struct lp_build_tgsi_params, system_values)) \
  FACT(gallivm_values_size, 272, sizeof(struct lp_bld_tgsi_system_values)) \
  FACT(gallivm_values_block, 96, offsetof(struct lp_bld_tgsi_system_values, block_id)) \
  FACT(nak_device_size, 128, sizeof(struct nv_device_info)) \
  FACT(nak_device_model, 92, offsetof(struct nv_device_info, sm)) \
  FACT(nak_device_warps, 97, offsetof(struct nv_device_info, max_warps_per_mp)) \
  FACT(nak_registers, 5, offsetof(struct nak_shader_bin, info.num_gprs)) \
  FACT(nak_barriers, 6, offsetof(struct nak_shader_bin, info.num_control_barriers)) \
  FACT(nak_local_bytes, 36, offsetof(struct nak_shader_bin, info.slm_size)) \
  FACT(nak_code_bytes, 728, offsetof(struct nak_shader_bin, code_size)) \
  FACT(nak_code, 736, offsetof(struct nak_shader_bin, code)) \
  FACT(nak_matrix_16x8x16, 4, NAK_CMAT_TYPE_M16N8K16_FLOAT) \
  FACT(glsl_f16, 3, GLSL_TYPE_FLOAT16) \
  FACT(ir3_device_size, 16, sizeof(struct fd_dev_id)) \
  FACT(ir3_compiler_options_size, 32, sizeof(struct ir3_compiler_options)) \
  FACT(ir3_disable_cache, 1, offsetof(struct ir3_compiler_options, disable_cache)) \
  FACT(ir3_key_size, 80, sizeof(struct ir3_shader_key)) \
  FACT(ir3_options_size, 228, sizeof(struct ir3_shader_options)) \
  FACT(ir3_options_constants, 20, offsetof(struct ir3_shader_options, const_allocs)) \
  FACT(ir3_options_nir, 220, offsetof(struct ir3_shader_options, nir_options)) \
  FACT(ir3_push_constants, 0, IR3_CONST_ALLOC_PUSH_CONSTS) \
  FACT(ir3_code, 192, offsetof(struct ir3_shader_variant, bin)) \
  FACT(ir3_constants, 200, offsetof(struct ir3_shader_variant, const_state)) \
  FACT(ir3_immediate_count, 212, offsetof(struct ir3_shader_variant, imm_state.count)) \
  FACT(ir3_immediates, 216, offsetof(struct ir3_shader_variant, imm_state.values)) \
  FACT(ir3_code_bytes, 224, offsetof(struct ir3_shader_variant, info.size)) \
  FACT(ir3_last_register, 248, offsetof(struct ir3_shader_variant, info.max_reg)) \
  FACT(ir3_last_half_register, 249, offsetof(struct ir3_shader_variant, info.max_half_reg)) \
  FACT(ir3_wide_waves, 254, offsetof(struct ir3_shader_variant, info.double_threadsize)) \
  FACT(ir3_branch_stack, 564, offsetof(struct ir3_shader_variant, branchstack)) \
  FACT(ir3_constant_vectors, 576, offsetof(struct ir3_shader_variant, constlen)) \
  FACT(ir3_private_bytes, 580, offsetof(struct ir3_shader_variant, pvtmem_size)) \
  FACT(ir3_private_per_wave, 584, offsetof(struct ir3_shader_variant, pvtmem_per_wave)) \
  FACT(ir3_texture_images, 1188, offsetof(struct ir3_shader_variant, image_mapping.tex_to_image)) \
  FACT(ir3_texture_count, 1220, offsetof(struct ir3_shader_variant, image_mapping.num_tex)) \
  FACT(ir3_merged_registers, 1243, offsetof(struct ir3_shader_variant, mergedregs)) \
  FACT(ir3_thread_register, 1492, offsetof(struct ir3_shader_variant, cs.local_invocation_id)) \
  FACT(ir3_block_register, 1496, offsetof(struct ir3_shader_variant, cs.work_group_id)) \
  FACT(ir3_driver_parameters, 8, offsetof(struct ir3_const_state, num_driver_params)) \
  FACT(ir3_first_free_vector, 236, offsetof(struct ir3_const_state, allocs.max_const_offset_vec4)) \
  FACT(ir3_decode_options_size, 80, sizeof(struct isa_decode_options)) \
  FACT(ir3_decode_shows_errors, 4, offsetof(struct isa_decode_options, show_errors)) \
  FACT(ir3_decode_labels, 12, offsetof(struct isa_decode_options, branch_labels))
// clang-format on

#define FRIT_MESA_DECLARE(name, value, expression) constexpr int name = (value);
FRIT_MESA_FACTS(FRIT_MESA_DECLARE)
#undef FRIT_MESA_DECLARE

/// The member of one of Mesa's structures at this offset.
template <class Member>
Member& field(void* object, int offset) {
  return *reinterpret_cast<Member*>(static_cast<char*>(object) + offset);
}

/// Zeroed room for one of Mesa's structures.
template <int size>
struct alignas(8) Record {
  char bytes[size] = {};
};

}  // namespace frit::mesa
