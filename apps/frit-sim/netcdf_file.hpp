#pragma once

#include <netcdf.h>

#include <cstdlib>
#include <filesystem>
#include <memory>
#include <mutex>

#include "grid.hpp"

namespace frit::sim {

class NetcdfFile {
 public:
  enum class Mode : std::uint8_t { read, change, create, create_compressed };

  /// Unless it is compressed, a new file is in the classic format, which stays readable if the
  /// process dies at any moment.
  NetcdfFile(const std::filesystem::path& path, Mode mode) : path_(path) {
    const std::scoped_lock turn(library_);
    const std::string name = absolute(path);
    nc_set_chunk_cache(1 << 20, 61, 1);  // the default would keep 16 MiB of every variable
    const int status =
        mode == Mode::read || mode == Mode::change
            ? nc_open(name.c_str(), mode == Mode::read ? NC_NOWRITE : NC_WRITE, &id_)
            : nc_create(name.c_str(),
                        mode == Mode::create ? NC_64BIT_OFFSET : NC_NETCDF4 | NC_CLASSIC_MODEL,
                        &id_);
    if (status != NC_NOERR) reject("cannot open {}: {}", path.string(), nc_strerror(status));
  }
  ~NetcdfFile() {
    const std::scoped_lock turn(library_);
    nc_close(id_);
  }
  NetcdfFile(const NetcdfFile&) = delete;
  NetcdfFile& operator=(const NetcdfFile&) = delete;

  /// Calls a function of the library on this file.
  template <class Function, class... Args>
  void call(const Function& function, Args... args) const {
    const std::scoped_lock turn(library_);
    if (const int status = function(id_, args...); status != NC_NOERR)
      throw Error(fmt::format("{}: {}", path_.string(), nc_strerror(status)));
  }

  [[nodiscard]] std::optional<int> find_variable(const std::string& name) const {
    const std::scoped_lock turn(library_);
    int variable = 0;
    return nc_inq_varid(id_, name.c_str(), &variable) == NC_NOERR ? std::optional(variable)
                                                                  : std::nullopt;
  }

  /// An attribute that is a list of numbers, or else nothing.
  [[nodiscard]] std::vector<double> numbers(int variable, const char* name) const {
    const std::scoped_lock turn(library_);
    std::size_t length = 0;
    nc_inq_attlen(id_, variable, name, &length);
    std::vector<double> values(length);
    if (nc_get_att_double(id_, variable, name, values.data()) != NC_NOERR) values.clear();
    return values;
  }

  /// An attribute that is one number.
  [[nodiscard]] std::optional<double> number(int variable, const char* name) const {
    const std::vector<double> values = numbers(variable, name);
    return values.size() == 1 ? std::optional(values[0]) : std::nullopt;
  }

  /// An attribute that is text, or else nothing.
  [[nodiscard]] std::string text(int variable, const char* name) const {
    const std::scoped_lock turn(library_);
    std::size_t length = 0;
    nc_inq_attlen(id_, variable, name, &length);
    char* string = nullptr;
    if (length == 1 && nc_get_att_string(id_, variable, name, &string) == NC_NOERR) {
      const std::unique_ptr<char, decltype(&std::free)> owner(string, std::free);
      return string == nullptr ? "" : string;
    }
    std::string letters(length, '\0');
    return nc_get_att_text(id_, variable, name, letters.data()) == NC_NOERR ? letters.c_str() : "";
  }

  /// Writes a field into a variable on y and x, or into a record of one. `fill` stands for NaN.
  void put_plane(int variable, const Plane& plane, const std::array<std::int64_t, 2>& cells,
                 std::optional<std::size_t> record = {}, std::optional<double> fill = {}) const;

 private:
  static inline std::mutex library_;  ///< netCDF-C serves one thread at a time
  std::filesystem::path path_;
  int id_ = 0;
};

}  // namespace frit::sim
