#pragma once

#include "handles.h"
#include "regraft/core/data.h"

// Values to and from Python's. All of it needs the GIL.
namespace regraft::python {

// Something that the package's Python source defines, which is looked up when it is first needed.
class Lazy {
 public:
  constexpr Lazy(const char* module, const char* name) noexcept : module_(module), name_(name) {}

  nb::handle operator*();

 private:
  const char* module_;
  const char* name_;
  PyObject* found_ = nullptr;
};

[[noreturn]] void wrong_type(std::string_view wanted, nb::handle given);

// Bytes that are not UTF-8 survive the round trip, as in file names.
nb::object to_python(std::string_view text);
std::string to_text(nb::handle text);
nb::list to_python(const Strings& texts);
Strings to_strings(nb::handle texts);

// None if it is unknown.
nb::object to_python(ElementType type);
ElementType to_element_type(nb::handle type);

// An int if it is a constant.
nb::object to_python(const Dim& dim);
// A tuple, or None if the rank is unknown.
nb::object to_python(const std::optional<Shape>& shape);
Dim to_dim(nb::handle size);
// From a Type, its text, or a value that has it.
Type to_type(nb::handle type);

// A read-only NumPy array, which shares a mapped or owned tensor's bytes.
nb::object to_python(const Tensor& tensor);
Tensor to_tensor(nb::handle array);
bool is_array(nb::handle object);

// An array, a list of them for a sequence, or None.
nb::object data_to_python(const Data& data);
// `element` is that of an empty list.
Data to_data(nb::handle object, ElementType element = ElementType::Unknown);

nb::object attribute_to_python(const Attribute& attribute);
nb::dict to_python(const Attributes& attributes);
// The op's schema settles what a list, an array or the name of an element type stands for.
Attribute to_attribute(Name op, Name name, nb::handle value);
// Those that are None are left out.
Attributes to_attributes(Name op, nb::handle attributes);

}  // namespace regraft::python
