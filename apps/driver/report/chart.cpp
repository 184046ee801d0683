#include "regraft/apps/driver/report/chart.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "regraft/core/format.h"
#include "regraft/io/pictures/legible.h"

namespace regraft::report {
namespace {

double drawn_length(const Bar& bar) { return std::isfinite(bar.length) ? std::max(bar.length, 0.0) : 0; }
double longest_bar(const ChartRow& row) { return drawn_length(std::ranges::max(row.bars, {}, drawn_length)); }

std::string chart_table(std::span<const ChartRow> rows, double longest) {
  // In percent. The rest is for the text.
  constexpr double kFullWidth = 60;
  constexpr size_t kLabelColumns = 120;
  std::string html = "<table class=\"chart\">\n";
  for (const ChartRow& row : rows) {
    html += str("<tr><th scope=\"row\">{}{}</th><td>", pictures::markup(pictures::clipped(row.label, kLabelColumns)),
                row.note.empty() ? "" : str("<small>{}</small>", pictures::markup(row.note)));
    for (const Bar& bar : row.bars) {
      const double length = drawn_length(bar);
      html += str(R"(<div class="bar {}"><svg aria-hidden="true" style="width:{:.2f}%">)"
                  R"(<rect width="100%" height="100%" rx="2"/></svg><span>{}</span></div>)",
                  &bar == &row.bars.back() ? "after" : "before",
                  length > 0 ? std::max(kFullWidth * length / longest, 0.3) : 0.0, pictures::markup(bar.text));
    }
    html += "</td></tr>\n";
  }
  return html + "</table>\n";
}

}  // namespace

std::string bar_chart(std::vector<ChartRow> rows) {
  constexpr size_t kOpenRows = 12;
  constexpr size_t kMaxRows = 500;
  if (rows.empty()) return "<p class=\"faint\">None.</p>\n";
  std::ranges::stable_sort(rows, std::greater(), longest_bar);
  const double longest = longest_bar(rows.front());
  // A fold takes the room of a row or two itself.
  const size_t open = rows.size() <= kOpenRows + 2 ? rows.size() : kOpenRows;
  std::string html = chart_table(std::span(rows).first(open), longest);
  if (open == rows.size()) return html;
  const size_t folded = std::min(rows.size(), kMaxRows) - open;
  return html + str("<details><summary>{} more{}</summary>\n{}</details>\n", folded,
                    rows.size() > kMaxRows ? str(", of {}", rows.size() - open) : "",
                    chart_table(std::span(rows).subspan(open, folded), longest));
}

}  // namespace regraft::report
