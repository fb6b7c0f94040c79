#include "raster.hpp"

// jpeglib.h needs FILE, and jerror.h the configuration that jpeglib.h includes.
// clang-format off
#include <cstdio>
#include <jpeglib.h>
#include <jerror.h>
// clang-format on
#include <libexif/exif-data.h>
#include <png.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <string_view>
#include <utility>

#include "text.hpp"

// The libraries' error handlers must not return. They throw, which unwinds through C on Linux.
namespace frit::program {
namespace {

using namespace std::string_view_literals;
using PictureFile = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

constexpr std::string_view png_start = "\x89PNG", jpeg_start = "\xFF\xD8\xFF";
constexpr std::string_view exif_start = "Exif\0\0"sv;
/// Each scan of a progressive JPEG may visit every pixel. Encoders write about ten.
constexpr int most_scans = 500;

std::string first_bytes(std::FILE* file) {
  std::string head(png_start.size(), '\0');
  head.resize(std::fread(head.data(), 1, head.size(), file));
  std::rewind(file);
  return head;
}

/// Turns and mirrors a raster as its EXIF data says, by changing the steps between its pixels.
void orient(Raster& raster, std::string_view exif) {
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(exif.data()), exif.size()),
      exif_data_unref);
  if (!data) throw std::bad_alloc();
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  if (orientation >= 5 && orientation <= 8) {
    std::swap(raster.width, raster.height);
    std::swap(raster.across, raster.down);
  }
  if (orientation == 2 || orientation == 3 || orientation == 6 || orientation == 7) {
    raster.origin += (raster.width - 1) * raster.across;
    raster.across = -raster.across;
  }
  if (orientation == 3 || orientation == 4 || orientation == 7 || orientation == 8) {
    raster.origin += (raster.height - 1) * raster.down;
    raster.down = -raster.down;
  }
}

struct PngReader {
  PngReader() = default;
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }

  png_structp png = png_create_read_struct(
      PNG_LIBPNG_VER_STRING, nullptr, [](png_structp, const char* cause) { reject("{}", cause); },
      [](png_structp, const char*) {});
  png_infop info = png_create_info_struct(png);
};

Raster read_png(std::FILE* file) {
  const PngReader reader;
  if (reader.info == nullptr) throw std::bad_alloc();
  png_structp png = reader.png;
  png_infop info = reader.info;
  png_set_read_fn(png, file, [](png_structp from, png_bytep to, std::size_t size) {
    if (std::fread(to, 1, size, static_cast<std::FILE*>(png_get_io_ptr(from))) != size)
      reject("the file is cut short");
  });
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  // Any fault is an error, so chunks that do not bear on the samples are only checksummed.
  png_set_crc_action(png, PNG_CRC_ERROR_QUIT, PNG_CRC_ERROR_QUIT);
  png_set_benign_errors(png, 0);
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT,
                              reinterpret_cast<png_const_bytep>("eXIf"), 1);
  png_read_info(png, info);
  const int type = png_get_color_type(png, info);
  const bool has_alpha =
      (type & PNG_COLOR_MASK_ALPHA) != 0 || png_get_valid(png, info, PNG_INFO_tRNS) != 0;
  Raster raster(png_get_image_width(png, info), png_get_image_height(png, info),
                ((type & PNG_COLOR_MASK_COLOR) != 0 ? 3 : 1) + (has_alpha ? 1 : 0),
                png_get_bit_depth(png, info) == 16 ? 2 : 1);
  png_set_expand(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  if (std::cmp_not_equal(png_get_rowbytes(png, info), raster.down))
    reject("its rows have an unexpected size");
  for (int pass = 0; pass < passes; ++pass) {
    for (std::int64_t y = 0; y < raster.height; ++y)
      png_read_row(png, &raster.bytes[y * raster.down], nullptr);
  }
  png_read_end(png, info);
  png_uint_32 size = 0;
  if (png_bytep exif = nullptr; png_get_eXIf_1(png, info, &size, &exif) != 0)
    orient(raster, std::string(exif_start).append(reinterpret_cast<const char*>(exif), size));
  return raster;
}

[[noreturn]] void reject_jpeg(j_common_ptr jpeg) {
  if (jpeg->err->msg_code == JWRN_JPEG_EOF) reject("the file is cut short");
  std::array<char, JMSG_LENGTH_MAX> cause{};
  jpeg->err->format_message(jpeg, cause.data());
  reject("{}", cause.data());
}

/// After most warnings the library makes up pixels. These few come from cameras' sound files.
void on_jpeg_message(j_common_ptr jpeg, int level) {
  const int code = jpeg->err->msg_code;
  const bool is_harmless =
      code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR || code == JWRN_NOT_SEQUENTIAL;
  if (level < 0 && !is_harmless) reject_jpeg(jpeg);
}

void limit_scans(j_common_ptr jpeg) {
  if (reinterpret_cast<j_decompress_ptr>(jpeg)->input_scan_number > most_scans)
    reject("it is past the limit of {} scans", most_scans);
}

/// Replaces the inks by red, green, blue and an opaque alpha. Adobe's files hold them inverted.
void convert_inks(Raster& raster, bool is_inverted) {
  const auto light = [&](int ink) { return is_inverted ? ink : 255 - ink; };
  for (std::int64_t pixel = 0; pixel < raster.width * raster.height; ++pixel) {
    std::uint8_t* inks = &raster.bytes[4 * pixel];
    for (int channel = 0; channel < 3; ++channel)
      inks[channel] = (light(inks[channel]) * light(inks[3]) + 127) / 255;
    inks[3] = 255;
  }
}

Raster read_jpeg(std::FILE* file) {
  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{.progress_monitor = limit_scans};
  jpeg_decompress_struct jpeg{.err = jpeg_std_error(&errors)};
  errors.error_exit = reject_jpeg;
  errors.emit_message = on_jpeg_message;
  const std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> owner(
      &jpeg, jpeg_destroy_decompress);
  jpeg_create_decompress(&jpeg);
  jpeg.progress = &progress;
  jpeg_stdio_src(&jpeg, file);
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xFFFF);
  jpeg_read_header(&jpeg, TRUE);
  if (jpeg.out_color_space == JCS_UNKNOWN) reject("its colours are not grey, RGB or CMYK");
  Raster raster(jpeg.image_width, jpeg.image_height, jpeg.num_components, 1);
  jpeg_start_decompress(&jpeg);
  while (jpeg.output_scanline < jpeg.output_height) {
    JSAMPROW row = &raster.bytes[jpeg.output_scanline * raster.down];
    jpeg_read_scanlines(&jpeg, &row, 1);
  }
  if (jpeg.out_color_space == JCS_CMYK) convert_inks(raster, jpeg.saw_Adobe_marker != 0);
  for (const auto* marker = jpeg.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (!data.starts_with(exif_start)) continue;
    orient(raster, data);
    break;
  }
  jpeg_finish_decompress(&jpeg);
  return raster;
}

}  // namespace

Raster::Raster(std::int64_t width, std::int64_t height, int channels, int sample_bytes)
    : width(width),
      height(height),
      channels(channels),
      sample_bytes(sample_bytes),
      across(std::int64_t{channels} * sample_bytes),
      down(width * across) {
  if (width * height > most_pixels)
    reject("it is {}x{}, past the limit of 2^28 pixels", width, height);
  bytes = std::make_unique_for_overwrite<std::uint8_t[]>(height * down);
}

bool is_picture(const std::string& path) {
  const PictureFile file(std::fopen(path.c_str(), "rb"), std::fclose);
  const std::string head = file ? first_bytes(file.get()) : "";
  return head.starts_with(png_start) || head.starts_with(jpeg_start);
}

Raster read_raster(const std::string& path) {
  const PictureFile file(std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file) reject("cannot open '{}': {}", path, std::strerror(errno));
  try {
    return first_bytes(file.get()) == png_start ? read_png(file.get()) : read_jpeg(file.get());
  } catch (const InputError& error) {
    reject("cannot decode '{}': {}", path, error.what());
  }
}

}  // namespace frit::program
