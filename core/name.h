#pragma once

#include <compare>
#include <string>
#include <string_view>

#include "regraft/core/format.h"

namespace regraft {

// An interned string, for the names of ops, attributes and dimensions: one word to copy, hash and compare.
class Name {
 public:
  Name();
  Name(std::string_view text);
  Name(const std::string& text) : Name(std::string_view(text)) {}
  Name(const char* text) : Name(std::string_view(text)) {}

  const std::string& text() const { return *text_; }
  bool empty() const { return text_->empty(); }

  bool operator==(const Name& other) const = default;
  bool operator==(std::string_view other) const { return *text_ == other; }
  bool operator==(const std::string& other) const { return *text_ == other; }
  bool operator==(const char* other) const { return *text_ == std::string_view(other); }
  // By text, so that no order depends on addresses.
  std::strong_ordering operator<=>(const Name& other) const { return *text_ <=> *other.text_; }

 private:
  const std::string* text_;
};

}  // namespace regraft

template <>
struct std::hash<regraft::Name> {
  size_t operator()(regraft::Name name) const noexcept { return std::hash<const void*>{}(&name.text()); }
};

template <>
struct std::formatter<regraft::Name> : std::formatter<std::string_view> {
  auto format(regraft::Name name, std::format_context& context) const {
    return std::formatter<std::string_view>::format(name.text(), context);
  }
};
