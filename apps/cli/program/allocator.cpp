// The system's allocator takes a quarter of the time on a large graph. The address sanitizer brings its own.
#ifndef __SANITIZE_ADDRESS__
#include <mimalloc-new-delete.h>
#endif
