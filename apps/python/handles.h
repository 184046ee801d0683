#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <nanobind/nanobind.h>

#include "regraft/core/error.h"
#include "regraft/core/model.h"

// What Python holds of a graph. A handle is checked each time it is used, so none can reach freed memory.
namespace regraft::python {

namespace nb = nanobind;

class Stale : public Error {
 public:
  using Error::Error;
};

// How long handles last: as long as a model that Python owns, or for one callback on a graph that a job owns.
// It is read and changed only under the GIL.
struct Scope {
  std::optional<Model> model;
  // The file that the model was read from, if any.
  std::string source;
  bool is_open = true;
  bool has_open_patch = false;
  // Jobs that read the model without the GIL.
  int readers = 0;

  void require_no_readers() const;
  void require_no_patch() const;
};
using ScopePointer = std::shared_ptr<Scope>;

// The scope of one callback.
class Loan {
 public:
  Loan() = default;
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() { scope->is_open = false; }

  const ScopePointer scope = std::make_shared<Scope>();
};

bool is_live(const Graph& graph);
bool is_live(const Node& node);
bool is_live(const Port& port);
bool is_live(const Value& value);
// Throws an Error while a patch has left its bodies with a result that is not set, or a value that is gone.
void require_complete(const Node& node);

template <class T>
struct Handle {
  ScopePointer scope;
  T* item = nullptr;

  bool is_valid() const { return scope->is_open && is_live(*item); }
  T& operator*() const {
    if (!scope->is_open) throw Stale("this handle was lent to a callback that has returned");
    if (!is_live(*item)) throw Stale("this handle is to a part of the graph that was erased or rolled back");
    return *item;
  }
  T* operator->() const { return &**this; }
  T& within(const ScopePointer& wanted) const {
    T& checked = **this;
    if (scope != wanted) throw Stale("this handle belongs to another model");
    return checked;
  }
};

struct ModelHandle {
  ScopePointer scope;

  Model& model() const { return *scope->model; }
};
ModelHandle own(Model model, std::string source = {});

// None for null.
template <class T>
nb::object wrap(const ScopePointer& scope, T* item) {
  return item ? nb::cast(Handle<T>{scope, item}) : nb::none();
}

template <class Range, class Convert>
nb::list list_of(Range&& items, const Convert& convert) {
  nb::list list;
  for (auto&& item : items) list.append(convert(item));
  return list;
}

template <class Range>
nb::list wrap_all(const ScopePointer& scope, const Range& items) {
  return list_of(items, [&](auto* item) { return wrap(scope, item); });
}

void bind_types(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_patch(nb::module_& module);
void bind_plugins(nb::module_& module);
void bind_evaluating(nb::module_& module);

}  // namespace regraft::python
