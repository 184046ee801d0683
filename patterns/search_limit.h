#pragma once

#include "regraft/core/error.h"

namespace regraft {

// A matcher throws this when the search at one node has taken too many steps.
class SearchTooLong : public Error {
 public:
  using Error::Error;
};

}  // namespace regraft
