#include "regraft/core/name.h"

#include <deque>
#include <mutex>

#include "regraft/core/tables.h"

namespace regraft {
namespace {

const std::string* intern(std::string_view text) {
  struct Table {
    std::mutex mutex;
    std::deque<std::string> texts;
    FlatMap<std::string_view, const std::string*> index;
  };
  static Table& table = *new Table;  // Never destroyed: static objects hold names.
  const std::scoped_lock lock(table.mutex);
  if (const auto found = table.index.find(text); found != table.index.end()) return found->second;
  const std::string& stored = table.texts.emplace_back(text);
  return table.index[stored] = &stored;
}

}  // namespace

Name::Name() {
  static const std::string* const empty_text = intern({});
  text_ = empty_text;
}

Name::Name(std::string_view text) : text_(intern(text)) {}

}  // namespace regraft
