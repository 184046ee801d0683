#include "regraft/apps/driver/line_diff.h"

#include <algorithm>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

namespace regraft {
namespace {

using Lines = std::span<const std::string_view>;

struct Line {
  char mark;
  std::string_view text;
};

std::vector<std::string_view> lines_of(std::string_view text) {
  if (text.ends_with('\n')) text.remove_suffix(1);
  std::vector<std::string_view> lines;
  for (const auto line : std::views::split(text, '\n')) lines.emplace_back(line);
  return lines;
}

// For each prefix of `b`, the length of its longest subsequence that is also one of `a`.
std::vector<size_t> common_lengths(const auto& a, const auto& b) {
  std::vector<size_t> row(b.size() + 1);
  for (const std::string_view line : a) {
    size_t diagonal = 0;
    for (size_t k = 0; k < b.size(); ++k) {
      diagonal = std::exchange(row[k + 1], line == b[k] ? diagonal + 1 : std::max(row[k], row[k + 1]));
    }
  }
  return row;
}

// Hirschberg's method, whose memory is linear.
void align(Lines a, Lines b, std::vector<Line>& aligned) {
  for (; !a.empty() && !b.empty() && a[0] == b[0]; a = a.subspan(1), b = b.subspan(1)) aligned.push_back({' ', a[0]});
  if (a.empty() || b.empty() || (a.size() == 1 && !std::ranges::contains(b, a[0]))) {
    for (const std::string_view line : a) aligned.push_back({'-', line});
    for (const std::string_view line : b) aligned.push_back({'+', line});
    return;
  }
  const size_t half = a.size() / 2;
  const auto front = common_lengths(a.first(half), b);
  const auto back = common_lengths(std::views::reverse(a.subspan(half)), std::views::reverse(b));
  const size_t cut = half == 0 ? std::ranges::find(b, a[0]) - b.begin()
                               : std::ranges::max(std::views::iota(size_t{0}, b.size() + 1), {},
                                                  [&](size_t k) { return front[k] + back[b.size() - k]; });
  align(a.first(half), b.first(cut), aligned);
  align(a.subspan(half), b.subspan(cut), aligned);
}

}  // namespace

std::string line_diff(std::string_view first, std::string_view second) {
  constexpr size_t kContext = 5;
  std::vector<Line> aligned;
  align(lines_of(first), lines_of(second), aligned);
  std::string text;
  bool was_shown = true;
  for (size_t k = 0; k < aligned.size(); ++k) {
    const auto near = aligned | std::views::take(k + kContext + 1) | std::views::drop(k - std::min(k, kContext));
    const bool is_shown = std::ranges::any_of(near, [](const Line& line) { return line.mark != ' '; });
    if (is_shown) text += std::string{aligned[k].mark, ' '}.append(aligned[k].text) + '\n';
    if (std::exchange(was_shown, is_shown) && !is_shown) text += "  ...\n";
  }
  return text;
}

}  // namespace regraft
