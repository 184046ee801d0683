#pragma once

#include <map>
#include <string>
#include <vector>

#include "regraft/core/graph.h"

namespace regraft::edits {

// Changes the declared sizes of inputs, and remembers the changes, so that the rest of the model can follow.
class Resizing {
 public:
  // An axis that had a fixed size, and now takes any.
  struct OpenedAxis {
    std::string input;
    size_t axis = 0;
    int64_t old_size = 0;
  };

  // An unknown size opens a fixed axis, and leaves any other as it is. Where an axis had a name, its new size goes to
  // the axes of that name in the other `inputs` too.
  void set_shapes(const Values& inputs, const std::vector<std::pair<Value*, Shape>>& shapes);
  // Throws a UsageError if a shape has given the name another size.
  void set_dims(const Values& inputs, const std::map<Name, Dim>& sizes);

  // Whether the inputs may now have shapes that they could not have before.
  bool widens() const { return widens_; }
  const std::vector<OpenedAxis>& opened_axes() const { return opened_axes_; }
  // Set if an input was given another number of axes: a message that says so.
  const std::string& rank_change() const { return rank_change_; }

  // What an output is declared as, once `value` is computed from the new inputs.
  Type follow(Type declared, const Value& value) const;

 private:
  void set_shape(Value& input, Shape shape, std::map<Name, Dim>& implied);
  void record(const std::map<Name, Dim>& sizes);

  // What has become of each name. Unknown where inputs gave it different sizes.
  std::map<Name, Dim> sizes_;
  std::vector<OpenedAxis> opened_axes_;
  std::string rank_change_;
  bool widens_ = false;
};

// Whether the shape lets the input have sizes that it could not have before.
bool widens(const Value& input, const Shape& shape);

// The name of a size that is just one named symbol, or an empty one.
Name name_of_size(const Dim& size);

// An output's declaration, with the sizes that are known to be fixed filled in.
Type with_known_sizes(Type declared, const Value& value);

}  // namespace regraft::edits
