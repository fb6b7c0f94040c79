// A 1x1 convolution on RGBA images: output = scale * (input weights + bias) + residual.
// A work item makes four channels of four neighbouring places.
//   input, output: a row of the picture is a row of the image, channels last, four to a pixel
//   weights: a row per four output channels, with a pixel per input channel
//   residual: laid out as the output, or null
__constant sampler_t pixels = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;

#define PLACES 4

__kernel void projection(__read_only image2d_t input, __read_only image2d_t weights,
                         __global const float4* bias, __global const float4* residual,
                         __write_only image2d_t output, short input_pixels, short output_pixels,
                         short width, float scale) {
  const int group = get_global_id(0), first = get_global_id(1) * PLACES, y = get_global_id(2);
  float4 sums[PLACES];
  for (int place = 0; place < PLACES; ++place) sums[place] = bias[group];
  for (int k = 0; k < input_pixels; ++k) {
    const float4 w0 = read_imagef(weights, pixels, (int2)(4 * k, group));
    const float4 w1 = read_imagef(weights, pixels, (int2)(4 * k + 1, group));
    const float4 w2 = read_imagef(weights, pixels, (int2)(4 * k + 2, group));
    const float4 w3 = read_imagef(weights, pixels, (int2)(4 * k + 3, group));
#pragma unroll
    for (int place = 0; place < PLACES; ++place) {
      const float4 x = read_imagef(input, pixels, (int2)((first + place) * input_pixels + k, y));
      sums[place] += x.x * w0 + x.y * w1 + x.z * w2 + x.w * w3;
    }
  }
  for (int place = 0; place < PLACES && first + place < width; ++place) {
    const int x = (first + place) * output_pixels + group;
    float4 result = scale * sums[place];
    if (residual) result += residual[y * width * output_pixels + x];
    write_imagef(output, (int2)(x, y), result);
  }
}
