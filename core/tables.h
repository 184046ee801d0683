#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>

#include "regraft/core/name.h"

// Tables with an entry for each node or value. In a large graph, their cost is that of their cache misses.
namespace regraft {

// Entries move as the table grows.
template <class Key, class T>
using FlatMap = boost::unordered_flat_map<Key, T>;
template <class Key>
using FlatSet = boost::unordered_flat_set<Key>;
template <class T>
using ByName = boost::unordered_flat_map<Name, T, std::hash<Name>>;

// A T for each Node, or for each Value, of one model. Neighbours in the graph are neighbours here. The table is as
// large as the model, so it does not suit work on a small part. Entries move as it grows.
template <class Key, class T>
class BySerial {
 public:
  T& operator[](const Key& key) {
    if (key.serial() >= entries_.size()) entries_.resize(std::max<size_t>(key.serial() + 1, 2 * entries_.size()));
    return entries_[key.serial()].item;
  }
  T get(const Key& key) const { return key.serial() < entries_.size() ? entries_[key.serial()].item : T{}; }

 private:
  struct Entry {
    T item{};
  };
  std::vector<Entry> entries_;
};

}  // namespace regraft
