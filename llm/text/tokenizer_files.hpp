#pragma once

#include <functional>
#include <map>
#include <nlohmann/json.hpp>

#include "text/tables.hpp"

namespace frit::llm {

/// Runs `read`, and makes its errors name the file.
void naming_file(const std::string& path, const std::function<void()>& read);

std::string read_tokenizer_bytes(const std::string& path);
/// Without a byte order mark, and with CRLF as LF.
std::string read_tokenizer_text(const std::string& path);

/// Takes one member of an object, or with an empty key one item of an array.
using JsonItems = std::function<void(const std::string& key, const nlohmann::json& value)>;
/// Reads an object. The members of the containers at these JSON pointers go to their functions one
/// at a time, and are not kept.
nlohmann::json read_tokenizer_object(const std::string& path,
                                     const std::map<std::string, JsonItems>& streamed = {});

/// Null if there is none.
const nlohmann::json& json_member(const nlohmann::json& object, const std::string& key);
bool json_flag(const nlohmann::json& object, const std::string& key, bool otherwise = false);
std::string json_text(const nlohmann::json& object, const std::string& key);
std::int64_t json_id(const nlohmann::json& value);

/// An added token, as tokenizer.json and tokenizer_config.json list them.
struct ListedToken {
  ListedToken(std::int64_t id, const nlohmann::json& entry);

  /// The vocabulary then needs a new index.
  void add_to(Tokenizer::Tables& tables) const;

  std::int64_t id;
  std::string spelling;
  bool is_special;
  AddedToken settings;
};

/// Takes a member of a vocabulary's object.
void add_listed_spelling(Vocabulary& vocabulary, const std::string& spelling,
                         const nlohmann::json& id);

}  // namespace frit::llm
