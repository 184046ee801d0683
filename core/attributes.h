#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "regraft/core/name.h"
#include "regraft/core/tensor.h"
#include "regraft/core/type.h"

namespace regraft {

using Floats = std::vector<float>;
using Strings = std::vector<std::string>;

// An attribute that only its file format understands, in that format's encoding.
struct Encoded {
  std::string bytes;
};

using Attribute = std::variant<int64_t, float, std::string, Tensor, Type, Ints, Floats, Strings, Encoded>;

// Exact: floats are compared by their bits.
bool identical(const Attribute& a, const Attribute& b);

// A node's attributes, sorted by name.
class Attributes {
 public:
  using Entry = std::pair<Name, Attribute>;

  Attributes() = default;
  Attributes(std::initializer_list<Entry> entries);

  const Attribute* find(std::string_view name) const;
  bool has(std::string_view name) const { return find(name) != nullptr; }
  // Null if it is absent. Throws an Error if it has another type.
  template <class T>
  const T* find(std::string_view name) const {
    const Attribute* attribute = find(name);
    if (attribute && !std::holds_alternative<T>(*attribute)) reject(name, "has the wrong type");
    return std::get_if<T>(attribute);
  }
  // Throws an Error if it is absent too.
  template <class T>
  const T& get(std::string_view name) const {
    const T* value = find<T>(name);
    if (!value) reject(name, "is missing");
    return *value;
  }
  template <class T>
  T get_or(std::string_view name, const T& fallback) const {
    const T* value = find<T>(name);
    return value ? *value : fallback;
  }

  void set(Name name, Attribute value);
  void erase(std::string_view name);

  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  size_t hash() const;
  bool operator==(const Attributes& other) const;

 private:
  [[noreturn]] static void reject(std::string_view name, std::string_view fault);

  std::vector<Entry> entries_;
};

}  // namespace regraft
