#pragma once

#include <deque>
#include <string>

#include <pugixml.hpp>

#include "regraft/io/rope.h"

namespace regraft::openvino {

// Turns the finished parts of an XML document into text while the rest is built, since the tree of a layer takes
// several times the room of its text. The result is the same as that of saving the whole tree.
class Spool {
 public:
  Spool();

  // Leaves a comment in their place. More children may follow, and be taken in their turn.
  void take_children(pugi::xml_node parent);
  Rope finish(const pugi::xml_document& document);

 private:
  void append(Rope& into, std::string_view text);

  // What such a comment starts with. No text that a model brings along holds it.
  std::string mark_;
  // By the number that follows the mark.
  std::deque<Rope> texts_;
};

}  // namespace regraft::openvino
