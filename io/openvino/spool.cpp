#include "regraft/io/openvino/spool.h"

#include <charconv>
#include <random>

#include "regraft/core/format.h"

namespace regraft::openvino {
namespace {

class StringWriter : public pugi::xml_writer {
 public:
  void write(const void* data, size_t size) override { text.append(static_cast<const char*>(data), size); }

  std::string text;
};

size_t leading_number(std::string_view text) {
  size_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

}  // namespace

Spool::Spool() {
  std::random_device random;
  mark_ = str("spool {} {} ", random(), random());
}

void Spool::take_children(pugi::xml_node parent) {
  if (!parent.first_child()) return;
  if (parent.first_child().type() != pugi::node_comment) {
    parent.prepend_child(pugi::node_comment).set_value(str("{}{}", mark_, texts_.size()));
    texts_.emplace_back();
  }
  const pugi::xml_node comment = parent.first_child();
  unsigned depth = 0;
  for (pugi::xml_node outer = parent; outer.parent(); outer = outer.parent()) ++depth;
  StringWriter printed;
  while (const pugi::xml_node child = comment.next_sibling()) {
    child.print(printed, "\t", pugi::format_default, pugi::encoding_utf8, depth);
    parent.remove_child(child);
  }
  append(texts_[leading_number(comment.value() + mark_.size())], printed.text);
}

Rope Spool::finish(const pugi::xml_document& document) {
  StringWriter printed;
  document.save(printed);
  Rope whole;
  append(whole, printed.text);
  return whole;
}

// Each comment has a line to itself, for which its text is put in.
void Spool::append(Rope& into, std::string_view text) {
  for (size_t at = 0; (at = text.find(mark_)) != std::string_view::npos;) {
    into.append(text.substr(0, text.rfind('\n', at) + 1));
    into.append(std::move(texts_[leading_number(text.substr(at + mark_.size()))]));
    text.remove_prefix(text.find('\n', at) + 1);
  }
  into.append(text);
}

}  // namespace regraft::openvino
