#pragma once

namespace regraft::python {

// While it lives, this thread's small allocations are pooled by size.
//
// The system's allocator takes a quarter of a job's time, and the program replaces it. A module cannot: the C++
// library that it shares with other modules frees what regraft allocates, and the reverse. So each pooled block is one
// of malloc's own, which anyone may free.
class BlockCache {
 public:
  BlockCache();
  BlockCache(const BlockCache&) = delete;
  BlockCache& operator=(const BlockCache&) = delete;
  ~BlockCache();
};

}  // namespace regraft::python
