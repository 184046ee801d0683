#include "regraft/core/format.h"

namespace regraft {

std::string format_erased(std::string_view format, std::format_args arguments) {
  return std::vformat(format, arguments);
}

}  // namespace regraft
