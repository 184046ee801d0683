#include "convert.h"

#include <algorithm>

#include "regraft/core/mapped_file.h"
#include "regraft/core/schema/schema.h"
#include "regraft/core/text/literals.h"
#include "regraft/core/text/spell.h"

namespace regraft::python {
namespace {

Lazy element_type_class{"regraft._elements", "ElementType"};
Lazy view_as_array{"regraft._arrays", "view"};
Lazy strings_as_array{"regraft._arrays", "of_strings"};
Lazy array_parts{"regraft._arrays", "parts"};

// What an array's memory belongs to.
struct Memory {
  Tensor tensor;
  // Unless the tensor is mapped.
  Bytes bytes;

  const void* data() const {
    const FileRange* range = tensor.file_range();
    if (range) return range->file->bytes().data() + range->offset;
    return bytes.data();
  }
};

int lend_memory(PyObject* owner, Py_buffer* view, int flags) {
  if (!nb::inst_ready(owner)) {
    PyErr_SetString(PyExc_BufferError, "this memory belongs to no tensor");
    return -1;
  }
  const Memory& memory = *nb::inst_ptr<Memory>(owner);
  return PyBuffer_FillInfo(view, owner, const_cast<void*>(memory.data()),
                           static_cast<Py_ssize_t>(memory.tensor.byte_size()), /*readonly=*/1, flags);
}

int64_t to_int(nb::handle number) {
  const int64_t value = PyLong_AsLongLong(number.ptr());
  if (value == -1 && PyErr_Occurred()) nb::raise_python_error();
  return value;
}

float to_float(nb::handle number) { return static_cast<float>(nb::cast<double>(nb::float_(number))); }

template <class T>
std::vector<T> vector_of(nb::handle items, T (*convert)(nb::handle)) {
  std::vector<T> converted;
  for (const nb::handle item : items) converted.push_back(convert(item));
  return converted;
}

int64_t to_fixed(nb::handle size) {
  const Dim dim = to_dim(size);
  require(dim.constant(), "{} is not known until the model runs", dim.to_string());
  return *dim.constant();
}

bool is_text(nb::handle object) { return nb::isinstance<nb::str>(object) || nb::isinstance<nb::bytes>(object); }
bool is_whole(nb::handle object) { return PyIndex_Check(object.ptr()) || nb::isinstance<Dim>(object); }

Attribute list_attribute(const nb::list& items) {
  if (std::all_of(items.begin(), items.end(), is_whole)) return vector_of(items, to_fixed);
  if (is_text(items[0])) return to_strings(items);
  return vector_of(items, to_float);
}

template <Dim (*Operation)(const Dim&, const Dim&)>
void bind_arithmetic(nb::class_<Dim>& dims, const char* name, const char* reflected) {
  dims.def(name, [](const Dim& a, nb::handle b) { return to_python(Operation(a, to_dim(b))); });
  dims.def(reflected, [](const Dim& a, nb::handle b) { return to_python(Operation(to_dim(b), a)); });
}

void bind_dim(nb::module_& module) {
  nb::class_<Dim> dims(module, "Dim");
  dims.def(
          "__eq__", [](const Dim& a, nb::handle b) { return is_whole(b) && a == to_dim(b); }, nb::arg().none())
      .def(
          "__ne__", [](const Dim& a, nb::handle b) { return !is_whole(b) || provably_different(a, to_dim(b)); },
          nb::arg().none())
      .def("__lt__", [](const Dim& a, nb::handle b) { return provably_less(a, to_dim(b)); })
      .def("__le__", [](const Dim& a, nb::handle b) { return provably_less_equal(a, to_dim(b)); })
      .def("__gt__", [](const Dim& a, nb::handle b) { return provably_less(to_dim(b), a); })
      .def("__ge__", [](const Dim& a, nb::handle b) { return provably_less_equal(to_dim(b), a); })
      .def("__neg__", [](const Dim& dim) { return to_python(-dim); })
      .def("__hash__", &Dim::hash)
      .def("__repr__", [](const Dim& dim) { return to_python(dim.to_string()); });
  bind_arithmetic<(operator+)>(dims, "__add__", "__radd__");
  bind_arithmetic<(operator-)>(dims, "__sub__", "__rsub__");
  bind_arithmetic<(operator*)>(dims, "__mul__", "__rmul__");
  bind_arithmetic<floor_div>(dims, "__floordiv__", "__rfloordiv__");
  bind_arithmetic<floor_mod>(dims, "__mod__", "__rmod__");
}

void bind_type(nb::module_& module) {
  nb::class_<Type>(module, "Type")
      .def("__init__", [](Type* self, nb::handle text) { std::construct_at(self, to_type(text)); })
      .def_static(
          "tensor",
          [](nb::handle dtype, nb::handle shape) {
            return Type::tensor(dtype.is_none() ? ElementType::Unknown : to_element_type(dtype),
                                shape.is_none() ? std::nullopt : std::optional(vector_of(shape, to_dim)));
          },
          nb::arg("dtype").none(), nb::arg("shape").none() = nb::none())
      .def_prop_ro("is_tensor", &Type::is_tensor)
      .def_prop_ro("dtype", [](const Type& type) { return to_python(type.element); })
      .def_prop_ro("shape", [](const Type& type) { return to_python(type.shape); })
      .def_prop_ro("item", [](const Type& type) { return type.item ? nb::cast(Type(*type.item)) : nb::none(); })
      .def(
          "__eq__", [](const Type& a, nb::handle b) { return nb::isinstance<Type>(b) && a.identical(to_type(b)); },
          nb::arg().none())
      .def("__hash__", [](const Type& type) { return std::hash<std::string>{}(spell(type)); })
      .def("__repr__", [](const Type& type) { return to_python(spell(type)); });
}

}  // namespace

nb::handle Lazy::operator*() {
  if (!found_) found_ = nb::object(nb::module_::import_(module_).attr(name_)).release().ptr();
  return found_;
}

void wrong_type(std::string_view wanted, nb::handle given) {
  throw nb::type_error(str("expected {}, not {}", wanted, nb::inst_name(given).c_str()).c_str());
}

nb::object to_python(std::string_view text) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape");
  if (!decoded) nb::raise_python_error();
  return nb::steal(decoded);
}

std::string to_text(nb::handle text) {
  if (!is_text(text)) wrong_type("a string", text);
  const auto bytes = nb::isinstance<nb::bytes>(text)
                         ? nb::borrow<nb::bytes>(text)
                         : nb::steal<nb::bytes>(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape"));
  if (!bytes.is_valid()) nb::raise_python_error();
  return {bytes.c_str(), bytes.size()};
}

nb::list to_python(const Strings& texts) {
  return list_of(texts, [](const std::string& text) { return to_python(text); });
}

Strings to_strings(nb::handle texts) { return vector_of(texts, to_text); }

nb::object to_python(ElementType type) {
  return type == ElementType::Unknown ? nb::none() : (*element_type_class)(static_cast<int>(type));
}

ElementType to_element_type(nb::handle type) { return static_cast<ElementType>(to_int((*element_type_class)(type))); }

nb::object to_python(const Dim& dim) { return dim.constant() ? nb::int_(*dim.constant()) : nb::cast(Dim(dim)); }

nb::object to_python(const std::optional<Shape>& shape) {
  if (!shape) return nb::none();
  return nb::tuple(list_of(*shape, [](const Dim& size) { return to_python(size); }));
}

Dim to_dim(nb::handle size) {
  if (size.is_none()) return Dim::unknown();
  return nb::isinstance<Dim>(size) ? nb::cast<const Dim&>(size) : Dim(to_int(size));
}

Type to_type(nb::handle type) {
  if (nb::isinstance<Type>(type)) return nb::cast<const Type&>(type);
  if (nb::isinstance<Handle<Value>>(type)) return nb::cast<const Handle<Value>&>(type)->type();
  if (!is_text(type)) wrong_type("a Type, its text or a Value", type);
  const std::string text = to_text(type);
  Lexer lexer(text, "type");
  Type parsed = parse_type(lexer);
  if (!lexer.at_end()) lexer.expected("the end of the type");
  return parsed;
}

nb::object to_python(const Tensor& tensor) {
  const nb::list shape = list_of(tensor.shape(), std::identity());
  if (tensor.type() == ElementType::String) {
    return (*strings_as_array)(to_python(tensor.strings()), shape);
  }
  Memory memory{tensor};
  if (tensor.is_deferred()) {
    const nb::gil_scoped_release unlocked;
    memory.bytes = tensor.bytes();
  } else if (!tensor.file_range()) {
    memory.bytes = tensor.bytes();
  }
  return (*view_as_array)(std::move(memory), to_python(tensor.type()), shape);
}

Tensor to_tensor(nb::handle array) {
  const nb::object parts = (*array_parts)(array);
  const auto type = static_cast<ElementType>(to_int(parts[0]));
  Ints shape = vector_of(parts[1], to_int);
  const nb::object data = parts[2];
  if (type == ElementType::String) return Tensor::from_strings(std::move(shape), to_strings(data));
  if (nb::isinstance<Memory>(data)) return nb::cast<const Memory&>(data).tensor.reshaped(std::move(shape));
  Py_buffer view;
  if (PyObject_GetBuffer(data.ptr(), &view, PyBUF_SIMPLE) != 0) nb::raise_python_error();
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> held(&view, PyBuffer_Release);
  return Tensor::from_bytes(type, std::move(shape), {static_cast<std::byte*>(view.buf), static_cast<size_t>(view.len)});
}

bool is_array(nb::handle object) { return nb::hasattr(object, "__array__"); }

nb::object data_to_python(const Data& data) {
  if (const auto* tensor = std::get_if<Tensor>(&data)) return to_python(*tensor);
  if (std::holds_alternative<Nothing>(data)) return nb::none();
  return list_of(std::get<Sequence>(data).items, [](const Tensor& item) { return to_python(item); });
}

Data to_data(nb::handle object, ElementType element) {
  if (object.is_none()) return {};
  if (!nb::isinstance<nb::list>(object)) return to_tensor(object);
  Sequence sequence{element};
  for (const nb::handle item : object) sequence.element = sequence.items.emplace_back(to_tensor(item)).type();
  return sequence;
}

nb::object attribute_to_python(const Attribute& attribute) {
  return std::visit(
      []<class T>(const T& held) -> nb::object {
        if constexpr (std::is_same_v<T, std::string> || std::is_same_v<T, Strings> || std::is_same_v<T, Tensor>) {
          return to_python(held);
        } else if constexpr (std::is_same_v<T, Ints> || std::is_same_v<T, Floats>) {
          return list_of(held, std::identity());
        } else {
          return nb::cast(T(held));
        }
      },
      attribute);
}

nb::dict to_python(const Attributes& attributes) {
  nb::dict converted;
  for (const auto& [name, value] : attributes) converted[to_python(name.text())] = attribute_to_python(value);
  return converted;
}

Attribute to_attribute(Name op, Name name, nb::handle value) {
  const Attribute* example = nullptr;
  if (const Schema* schema = find_schema(op)) {
    const auto found = std::ranges::find(schema->attributes, name, &Schema::AttributeSchema::name);
    if (found != schema->attributes.end()) example = &found->example;
  }
  if (example && std::holds_alternative<Tensor>(*example)) return to_tensor(value);
  if (is_array(value) && (example || !nb::hasattr(value, "__len__")) && !value.is_type()) {
    return to_attribute(op, name, value.attr("tolist")());
  }
  if (is_array(value) && !value.is_type()) return to_tensor(value);
  if (is_whole(value)) return to_fixed(value);
  if (nb::isinstance<nb::float_>(value)) return to_float(value);
  if (nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value)) return list_attribute(nb::list(value));
  if (nb::isinstance<Type>(value)) return to_type(value);
  if (nb::isinstance<Encoded>(value)) return nb::cast<const Encoded&>(value);
  if (example && std::holds_alternative<int64_t>(*example)) return static_cast<int64_t>(to_element_type(value));
  if (!is_text(value)) wrong_type(str("a number, a string, a list or an array for {}", name), value);
  return to_text(value);
}

Attributes to_attributes(Name op, nb::handle attributes) {
  Attributes converted;
  for (const nb::handle entry : attributes.attr("items")()) {
    const Name name = to_text(entry[0]);
    if (const nb::object value = entry[1]; !value.is_none()) converted.set(name, to_attribute(op, name, value));
  }
  return converted;
}

void bind_types(nb::module_& module) {
  static const PyType_Slot buffer_slots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(lend_memory)}, {}};
  nb::class_<Memory>(module, "Memory", nb::type_slots(buffer_slots)).def_prop_ro("dtype", [](const Memory& memory) {
    return to_python(memory.tensor.type());
  });
  nb::class_<Encoded>(module, "Encoded").def("__bytes__", [](const Encoded& encoded) {
    return nb::bytes(encoded.bytes.data(), encoded.bytes.size());
  });
  bind_dim(module);
  bind_type(module);

  module.def("element_types", [] {
    nb::list types;
    for (int number = 1; is_known(static_cast<ElementType>(number)); ++number) {
      const auto type = static_cast<ElementType>(number);
      types.append(nb::make_tuple(number, to_python(name_of(type)), bit_width(type), is_float(type), is_integer(type)));
    }
    return types;
  });
  module.def("spell_tensor", [](nb::handle array) { return to_python(spell(to_tensor(array))); });
  module.def("spell_attribute", [](nb::handle op, nb::handle name, nb::handle value) {
    return to_python(spell(to_attribute(to_text(op), to_text(name), value)));
  });
}

}  // namespace regraft::python
