#pragma once

#include <span>
#include <string>

#include "regraft/apps/driver/golden.h"

namespace regraft {

// JUnit XML, with a suite for each file.
std::string junit_report(std::span<const GoldenResult> results);

}  // namespace regraft
