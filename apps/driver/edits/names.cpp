#include "regraft/apps/driver/edits/names.h"

#include <algorithm>

#include "regraft/core/error.h"
#include "regraft/io/annotations.h"

namespace regraft::edits {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

// The longest name that starts the text and is followed by `next`, or by the end if `may_end`.
const std::string* leading_name(const Strings& names, std::string_view text, char next, bool may_end) {
  const std::string* longest = nullptr;
  for (const std::string& name : names) {
    if (!text.starts_with(name) || (text.size() == name.size() ? !may_end : text[name.size()] != next)) continue;
    if (!longest || name.size() > longest->size()) longest = &name;
  }
  return longest;
}

[[noreturn]] void reject(const Vocabulary& known, std::string_view flag, std::string_view name) {
  const std::string nearest = suggestion(name, known.names);
  if (!nearest.empty()) throw UsageError(str("{}: no {} is named '{}'{}", flag, known.noun, name, nearest));
  constexpr size_t kMostListed = 12;
  const std::string hint = known.names.empty()                ? str("no {} has a name", known.noun)
                           : known.names.size() > kMostListed ? "`regraft dump` shows the names"
                                                              : "the names are " + join(known.names);
  throw UsageError(str("{}: no {} is named '{}'; {}", flag, known.noun, name, hint));
}

// Where a wrong name in a list ends: at the first comma that no known name goes on through.
size_t end_of_wrong_name(const Strings& names, std::string_view text) {
  size_t comma = text.find(',');
  const auto goes_on = [&](const std::string& name) { return name.starts_with(text.substr(0, comma + 1)); };
  while (comma != kNowhere && std::ranges::any_of(names, goes_on)) comma = text.find(',', comma + 1);
  return comma;
}

// The comma after which another setting starts, with a name that is right or wrong.
size_t end_of_value(const Strings& names, std::string_view text, char separator) {
  for (size_t comma = text.find(','); comma != kNowhere; comma = text.find(',', comma + 1)) {
    if (leading_name(names, text.substr(comma + 1), separator, false)) return comma;
  }
  const size_t next = text.find(separator, text.find(','));
  return next == kNowhere ? kNowhere : text.rfind(',', next);
}

}  // namespace

Strings Vocabulary::split_lists(std::string_view flag, const Strings& lists) const {
  Strings found;
  for (std::string_view text : lists) {
    do {
      const std::string* name = leading_name(names, text, ',', true);
      if (!name) reject(*this, flag, text.substr(0, end_of_wrong_name(names, text)));
      if (!std::ranges::contains(found, *name)) found.push_back(*name);
      text.remove_prefix(std::min(text.size(), name->size() + 1));
    } while (!text.empty());
  }
  return found;
}

std::vector<Assignment> Vocabulary::split_settings(std::string_view flag, std::string_view form,
                                                   const Settings& settings) const {
  const char separator = form[form.find_first_of(":=")];
  std::vector<Assignment> found;
  const auto assign = [&](const std::string& name, std::string_view value) {
    std::erase_if(found, [&](const Assignment& earlier) { return earlier.first == name; });
    found.emplace_back(name, value);
  };
  for (const Setting& setting : settings) {
    if (setting.name) {
      if (!std::ranges::contains(names, *setting.name)) reject(*this, flag, *setting.name);
      assign(*setting.name, setting.text);
      continue;
    }
    std::string_view text = setting.text;
    do {
      if (!text.contains(separator)) throw UsageError(str("{}: cannot read '{}'; write {}", flag, text, form));
      const std::string* name = leading_name(names, text, separator, false);
      if (!name) {
        const std::string_view first = text.substr(0, text.find(',', text.find(separator)));
        reject(*this, flag, first.substr(0, first.rfind(separator)));
      }
      text.remove_prefix(name->size() + 1);
      const size_t end = end_of_value(names, text, separator);
      assign(*name, text.substr(0, end));
      text.remove_prefix(end == kNowhere ? text.size() : end + 1);
    } while (!text.empty());
  }
  return found;
}

ValueIndex ValueIndex::of(const Graph& graph) {
  ValueIndex index("value");
  for (const GraphInput& input : graph.inputs()) index.add(input.value->name, input.value);
  for (const GraphOutput& output : graph.outputs()) index.add(output.name, output.value());
  index.add_values(graph);
  for (const GraphOutput& output : graph.outputs()) {
    for (const std::string& name : other_names(output.metadata)) index.add(name, output.value());
  }
  for_each_node(graph, [&](const Node& node) {
    if (node.outputs().size() == 1) index.add(node.name, node.output());
  });
  return index;
}

void ValueIndex::add(const std::string& name, Value* value) {
  if (!name.empty() && values_.emplace(name, value).second) vocabulary_.names.push_back(name);
}

void ValueIndex::add(Value* value) {
  add(value->name, value);
  for (const std::string& name : other_names(value->metadata)) add(name, value);
}

void ValueIndex::add_values(const Graph& graph) {
  for (Value* parameter : graph.parameters()) add(parameter);
  for (const Node& node : graph.nodes()) {
    for (Value* output : node.outputs()) add(output);
  }
  for (const Node& node : graph.nodes()) {
    for (const auto& body : node.bodies()) add_values(*body);
  }
}

}  // namespace regraft::edits
