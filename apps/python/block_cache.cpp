#include "block_cache.h"

#include <algorithm>
#include <cstdlib>
#include <new>
#include <utility>

#include <malloc.h>

namespace regraft::python {
namespace {

// Size class n holds blocks with room for 16 n + 8 bytes, which are the sizes that glibc deals in.
constexpr size_t kClasses = 34;
constexpr size_t size_of(size_t size_class) { return 16 * size_class + 8; }

struct Block {
  Block* next;
};

struct Pool {
  int users;
  size_t bytes;
  Block* lists[kClasses];

  void put(void* memory, size_t size_class) {
    lists[size_class] = new (memory) Block{lists[size_class]};
    bytes += size_of(size_class);
  }

  // Null if memory has run out.
  void* take(size_t size_class) {
    if (!lists[size_class]) refill(size_class);
    Block* block = lists[size_class];
    if (!block) return nullptr;
    lists[size_class] = block->next;
    bytes -= size_of(size_class);
    return block;
  }

  // Blocks that are asked for together lie together, which spares the processor's cache.
  void refill(size_t size_class) {
    constexpr size_t kBatchBytes = 16384;
    for (size_t taken = 0; taken < kBatchBytes; taken += size_of(size_class)) {
      if (void* memory = std::malloc(size_of(size_class))) put(memory, size_class);
    }
  }

  void release() {
    for (Block*& list : lists) {
      while (list) std::free(std::exchange(list, list->next));
    }
    bytes = 0;
  }
};

thread_local constinit Pool pool{};

struct ReleaseAtThreadExit {
  ~ReleaseAtThreadExit() { pool.release(); }
};

}  // namespace

BlockCache::BlockCache() {
  thread_local const ReleaseAtThreadExit release;
  ++pool.users;
}

BlockCache::~BlockCache() {
  constexpr size_t kKeptForNextJob = size_t{32} << 20;
  if (--pool.users == 0 && pool.bytes > kKeptForNextJob) pool.release();
}

}  // namespace regraft::python

#ifndef __SANITIZE_ADDRESS__
void* operator new(size_t size) {
  using namespace regraft::python;
  const bool is_pooled = pool.users > 0 && size <= size_of(kClasses - 1);
  size = std::max(size, size_of(1));
  while (true) {
    if (void* memory = is_pooled ? pool.take((size + 7) / 16) : std::malloc(size)) return memory;
    const std::new_handler handler = std::get_new_handler();
    if (!handler) throw std::bad_alloc();
    handler();
  }
}

void operator delete(void* memory) noexcept {
  using namespace regraft::python;
  const size_t room = memory && pool.users > 0 ? malloc_usable_size(memory) : 0;
  if (room < size_of(1) || room >= size_of(kClasses)) return std::free(memory);
  pool.put(memory, (room - 8) / 16);
}

void operator delete(void* memory, size_t /*size*/) noexcept { operator delete(memory); }
#endif
