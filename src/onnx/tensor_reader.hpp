#pragma once

#include "onnx/model.hpp"
#include "support/file.hpp"

namespace frit::onnx {

struct NamedTensor {
  std::string_view name;
  ir::Array array;
  Element element = Element::undefined;
  /// If set, `array` is the bytes in which the file packs a tensor of this shape.
  std::optional<std::vector<int64_t>> packed_shape;
};

/// Reads TensorProto messages, leaving their elements in place where it can.
class TensorReader {
 public:
  /// Reads or maps a file, and likewise the external data that may lie beside it.
  TensorReader(const std::string& path, bool mapped);
  /// Takes over bytes in memory, and copies their external data.
  TensorReader(std::shared_ptr<const std::string> bytes, const DataFiles& files);
  /// Reads both in place. They must outlast the tensors.
  TensorReader(std::string_view bytes, const DataFiles& files);

  [[nodiscard]] std::string_view bytes() const { return bytes_; }
  [[nodiscard]] const std::shared_ptr<const void>& owner() const { return owner_; }
  /// `message` is a part of bytes(). Elements of less than a byte get one each, unless
  /// `keeps_packed` is set and they are many.
  NamedTensor read(std::string_view message, bool keeps_packed = false);

 private:
  struct Message;
  struct External {
    std::shared_ptr<const void> owner;
    const MappedFile* mapping = nullptr;
    std::string_view bytes;
  };

  ir::Array locate(const Message& message, int64_t bytes);
  const External& open_external(std::string_view location);

  std::string path_;
  bool mapped_ = false;
  std::shared_ptr<const void> owner_;
  const MappedFile* file_ = nullptr;
  std::string_view bytes_;
  std::map<std::string, External> external_;
};

/// The name in a TensorProto.
std::string_view tensor_name_in(std::string_view message);

/// The tensors in a .pb file that holds a value of the port's kind: one, a sequence's, or an
/// optional's. An empty optional gives no list.
std::optional<std::vector<ir::Array>> read_value(const std::string& path, const Port& port);

/// A .pb file with one tensor, and the tensor's name.
std::pair<std::string, ir::Array> read_tensor(const std::string& path);

}  // namespace frit::onnx
