#pragma once

#include <string>
#include <vector>

namespace regraft::report {

struct Bar {
  double length = 0;
  std::string text;
};

// All text is plain.
struct ChartRow {
  std::string label;
  std::string note;
  // One, or one for before and one for after.
  std::vector<Bar> bars;
};

// As HTML, on one scale and with the longest first. Beyond the first few, rows are folded away.
std::string bar_chart(std::vector<ChartRow> rows);

}  // namespace regraft::report
