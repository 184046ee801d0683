#include "regraft/core/attributes.h"

#include <algorithm>
#include <bit>

#include "regraft/core/error.h"
#include "regraft/core/hash.h"

namespace regraft {
namespace {

template <class T>
bool same(const T& a, const T& b) {
  return a == b;
}
bool same(float a, float b) { return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b); }
bool same(const Type& a, const Type& b) { return a.identical(b); }
bool same(const Encoded& a, const Encoded& b) { return a.bytes == b.bytes; }
bool same(const Floats& a, const Floats& b) {
  return std::ranges::equal(a, b, [](float x, float y) { return same(x, y); });
}

size_t hash_of(const Attribute& attribute) {
  if (const auto* number = std::get_if<int64_t>(&attribute)) return *number;
  if (const auto* number = std::get_if<float>(&attribute)) return std::bit_cast<uint32_t>(*number);
  if (const auto* text = std::get_if<std::string>(&attribute)) return std::hash<std::string>{}(*text);
  if (const auto* tensor = std::get_if<Tensor>(&attribute)) return tensor->hash();
  if (const auto* list = std::get_if<Ints>(&attribute)) return std::ranges::fold_left(*list, size_t{0}, hash_combine);
  return attribute.index();
}

}  // namespace

bool identical(const Attribute& a, const Attribute& b) {
  return a.index() == b.index() && std::visit([&]<class T>(const T& value) { return same(value, std::get<T>(b)); }, a);
}

Attributes::Attributes(std::initializer_list<Entry> entries) {
  for (const auto& [name, value] : entries) set(name, value);
}

const Attribute* Attributes::find(std::string_view name) const {
  for (const Entry& entry : entries_) {
    if (entry.first == name) return &entry.second;
  }
  return nullptr;
}

void Attributes::set(Name name, Attribute value) {
  const auto place = std::ranges::lower_bound(entries_, name, {}, &Entry::first);
  if (place != entries_.end() && place->first == name) {
    place->second = std::move(value);
  } else {
    entries_.emplace(place, name, std::move(value));
  }
}

void Attributes::erase(std::string_view name) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.first == name; });
}

size_t Attributes::hash() const {
  size_t seed = 0;
  for (const auto& [name, value] : entries_) seed = hash_combine(seed + std::hash<Name>{}(name), hash_of(value));
  return seed;
}

bool Attributes::operator==(const Attributes& other) const {
  return std::ranges::equal(entries_, other.entries_, [](const Entry& a, const Entry& b) {
    return a.first == b.first && identical(a.second, b.second);
  });
}

void Attributes::reject(std::string_view name, std::string_view fault) { fail("attribute '{}' {}", name, fault); }

}  // namespace regraft
