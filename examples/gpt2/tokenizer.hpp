#pragma once

#include <algorithm>
#include <array>
#include <clocale>
#include <cwchar>
#include <cwctype>
#include <fstream>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

/// GPT-2's byte-pair encoding. Its vocabulary is the 256 bytes and then the results of the merges,
/// so merges.txt tells all. The C library says what a letter is, and only 0 to 9 count as digits.
class Tokenizer {
 public:
  explicit Tokenizer(const std::string& folder) {
    std::ifstream file(folder + "/merges.txt");
    if (!file) throw std::runtime_error("cannot read " + folder + "/merges.txt");
    if (std::setlocale(LC_CTYPE, "C.UTF-8") == nullptr) throw std::runtime_error("no UTF-8 locale");
    // The file spells printable bytes as themselves, and the others as the characters from 256 on.
    std::map<std::string, std::int64_t> numbers;
    for (int printable = 1, spare = 256; printable >= 0; --printable) {
      for (int byte = 0; byte < 256; ++byte) {
        if (((byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD)) != (printable == 1))
          continue;
        std::array<char, 8> spelling{};
        std::wcrtomb(spelling.data(), printable == 1 ? byte : spare++, nullptr);
        numbers[spelling.data()] = bytes_.at(byte) = std::ssize(texts_);
        texts_.emplace_back(1, static_cast<char>(byte));
      }
    }
    std::string left, right;
    std::getline(file, left);  // the version
    while (file >> left >> right) {
      numbers[left + right] = merges_[{numbers.at(left), numbers.at(right)}] = std::ssize(texts_);
      texts_.push_back(texts_[numbers.at(left)] + texts_[numbers.at(right)]);
    }
    texts_.emplace_back("<|endoftext|>");
  }

  [[nodiscard]] std::vector<std::int64_t> encode(std::string_view text) const {
    std::vector<std::int64_t> tokens;
    while (!text.empty()) {
      std::vector<std::int64_t> word;
      for (const unsigned char byte : text.substr(0, word_length(text)))
        word.push_back(bytes_.at(byte));
      text.remove_prefix(word.size());
      while (merge_earliest(word)) {
      }
      tokens.insert(tokens.end(), word.begin(), word.end());
    }
    return tokens;
  }

  [[nodiscard]] const std::string& decode(std::int64_t token) const { return texts_.at(token); }

 private:
  enum class Kind : std::uint8_t { space, letter, digit, other };

  /// Of the first character, with its length in bytes.
  static std::pair<Kind, std::size_t> kind_of(std::string_view text) {
    wchar_t wide = 0;
    std::mbstate_t state{};
    const std::size_t length = std::mbrtowc(&wide, text.data(), text.size(), &state);
    if (length == 0 || length > text.size()) return {Kind::other, 1};
    if (std::iswspace(wide) != 0) return {Kind::space, length};
    if (std::iswdigit(wide) != 0) return {Kind::digit, length};
    return {std::iswalpha(wide) != 0 ? Kind::letter : Kind::other, length};
  }

  /// A word is a contraction's ending, or a run of one kind after an optional blank. A run of
  /// spaces leaves its last to the next word.
  static std::size_t word_length(std::string_view text) {
    for (const std::string_view ending : {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}) {
      if (text.starts_with(ending)) return ending.size();
    }
    std::size_t last = 0, end = text.size() > 1 && text[0] == ' ' ? 1 : 0;
    const Kind kind = kind_of(text.substr(end)).first;
    while (end < text.size() && kind_of(text.substr(end)).first == kind) {
      last = end;
      end += kind_of(text.substr(end)).second;
    }
    return kind == Kind::space && end < text.size() && last > 0 ? last : end;
  }

  bool merge_earliest(std::vector<std::int64_t>& word) const {
    std::int64_t earliest = std::ssize(texts_), place = -1;
    for (std::int64_t i = 0; i + 1 < std::ssize(word); ++i) {
      const auto found = merges_.find({word[i], word[i + 1]});
      if (found == merges_.end() || found->second >= earliest) continue;
      earliest = found->second;
      place = i;
    }
    if (place < 0) return false;
    word[place] = earliest;
    word.erase(word.begin() + place + 1);
    return true;
  }

  std::array<std::int64_t, 256> bytes_{};
  std::vector<std::string> texts_;
  std::map<std::pair<std::int64_t, std::int64_t>, std::int64_t> merges_;
};
