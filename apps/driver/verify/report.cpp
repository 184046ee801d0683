// A verification as text.
#include <algorithm>

#include <nlohmann/json.hpp>

#include "regraft/apps/driver/verify/verify.h"
#include "regraft/core/text/spell.h"

namespace regraft {
namespace {

std::string error_rows(const std::vector<OutputComparison>& outputs) {
  if (outputs.empty()) return {};
  size_t width = std::string_view("output").size();
  for (const OutputComparison& output : outputs) width = std::max(width, spell_name(output.name).size());
  const auto number = [](double value) { return value == 0 ? "0" : str("{:.1e}", value); };
  std::string rows = str("{:<{}} {:>12} {:>10} {:>10}\n", "output", width, "worst error", "relative", "allowed");
  for (const OutputComparison& output : outputs) {
    const std::string_view remark = !output.difference.empty() ? "  differs"
                                    : output.is_random         ? "  random: compared by shape and distribution"
                                                               : "";
    const auto shown = [&](double value) { return output.is_random ? "-" : number(value); };
    rows += str("{:<{}} {:>12} {:>10} {:>10}{}\n", spell_name(output.name), width, shown(output.absolute_error),
                shown(output.relative_error), shown(output.rtol), remark);
  }
  return rows;
}

std::string listed_under(std::string_view title, const Strings& lines) {
  constexpr size_t kMostLines = 12;
  std::string text = lines.empty() ? "" : str("{}:\n", title);
  for (size_t k = 0; k < std::min(lines.size(), kMostLines); ++k) text += str("  {}\n", lines[k]);
  return lines.size() > kMostLines ? text + str("  and {} more\n", lines.size() - kMostLines) : text;
}

std::string verdict_line(const Verification& verification) {
  const std::string probes = str("{} probe{}{}", verification.probes, verification.probes == 1 ? "" : "s",
                                 verification.runtime == "regraft" ? "" : " in " + verification.runtime);
  if (verification.passed()) return str("the models agree on {}\n", probes);
  if (verification.verdict == Verification::Verdict::Unchecked) return str("not verified: {}\n", verification.reason);
  if (verification.failed_probes == 0) return str("the models differ: {}\n", verification.reason);
  return str("the models differ on {} of {}: {}\n", verification.failed_probes, probes, verification.reason);
}

}  // namespace

std::string verification_table(const Verification& verification, bool with_verdict) {
  std::string table = error_rows(verification.outputs) + listed_under("never reached", verification.unreached) +
                      listed_under("never reached in the result", verification.unreached_in_result);
  for (const std::string& note : verification.notes) table += str("note: {}\n", note);
  if (!with_verdict) return table;
  return table + verdict_line(verification) + (verification.culprit ? verification.culprit->description + "\n" : "");
}

std::string verification_json(const Verification& verification) {
  using Json = nlohmann::ordered_json;
  constexpr std::string_view kVerdicts[] = {"agree", "differ", "unchecked"};
  const auto text_or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  Json outputs = Json::array();
  for (const OutputComparison& output : verification.outputs) {
    outputs.push_back({{"name", output.name},
                       {"absolute_error", output.absolute_error},
                       {"relative_error", output.relative_error},
                       {"rtol", output.rtol},
                       {"random", output.is_random},
                       {"difference", text_or_null(output.difference)}});
  }
  Json culprit;
  if (const auto& found = verification.culprit) {
    culprit = {{"patch", found->patch > 0 ? Json(found->patch) : Json()},
               {"rule", text_or_null(found->rule)},
               {"node", text_or_null(found->node)},
               {"description", found->description}};
  }
  const Json all{{"verdict", kVerdicts[static_cast<size_t>(verification.verdict)]},
                 {"reason", text_or_null(verification.reason)},
                 {"runtime", verification.runtime},
                 {"probes", verification.probes},
                 {"failed_probes", verification.failed_probes},
                 {"outputs", outputs},
                 {"unreached", verification.unreached},
                 {"unreached_in_result", verification.unreached_in_result},
                 {"notes", verification.notes},
                 {"culprit", culprit}};
  return all.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace regraft
