#include "regraft/core/conditional/tags.h"

#include <algorithm>
#include <optional>

#include "regraft/core/conditional/choice.h"
#include "regraft/core/format.h"
#include "regraft/core/op.h"

namespace regraft {
namespace {

using Term = Tag::Term;
// Most nodes have the tag of their one reader, and share it.
using SharedTag = std::shared_ptr<const Tag>;

const SharedTag& always() {
  static const SharedTag tag = std::make_shared<Tag>(std::vector<Term>(1));
  return tag;
}

const Condition* condition_on(const Term& term, const Value* index) {
  const auto found = std::ranges::find(term, index, &Condition::index);
  return found == term.end() ? nullptr : &*found;
}

bool implies(const Term& narrow, const Term& wide) {
  return std::ranges::all_of(wide, [&](const Condition& wanted) {
    const Condition* given = condition_on(narrow, wanted.index);
    return given && wanted.first <= given->first && given->last <= wanted.last;
  });
}

// The narrowest term that both imply.
Term hull(const Term& a, const Term& b) {
  Term both;
  for (const Condition& own : a) {
    const Condition* other = condition_on(b, own.index);
    if (!other) continue;
    const Condition wide{own.index, std::min(own.first, other->first), std::max(own.last, other->last),
                         std::max(own.count, other->count)};
    if (wide.first > 0 || wide.last < wide.count - 1) both.push_back(wide);
  }
  return both;
}

// Whether their hull holds only where one of them does.
bool join_exactly(const Term& a, const Term& b) {
  if (implies(a, b) || implies(b, a)) return true;
  if (a.size() != b.size()) return false;
  int differences = 0;
  for (const Condition& own : a) {
    const Condition* other = condition_on(b, own.index);
    if (!other || own.first > other->last + 1 || other->first > own.last + 1) return false;
    differences += own.first != other->first || own.last != other->last;
  }
  return differences == 1;
}

void add_term(Tag& tag, Term term) {
  for (auto other = tag.terms.begin(); other != tag.terms.end();) {
    if (join_exactly(*other, term)) {
      term = hull(*other, term);
      tag.terms.erase(other);
      other = tag.terms.begin();
    } else {
      ++other;
    }
  }
  if (tag.terms.size() == Tag::kMaxTerms) term = std::ranges::fold_left(std::exchange(tag.terms, {}), term, hull);
  tag.terms.push_back(std::move(term));
}

SharedTag either(const SharedTag& a, const SharedTag& b) {
  if (!a || a == b || b->is_always()) return b;
  if (a->is_always()) return a;
  Tag joined = *a;
  for (const Term& term : b->terms) add_term(joined, term);
  return std::make_shared<Tag>(std::move(joined));
}

SharedTag narrowed(const SharedTag& tag, const Condition& condition) {
  if (condition.count == 1) return tag;
  Tag result;
  for (Term term : tag->terms) {
    const auto same = std::ranges::find(term, condition.index, &Condition::index);
    if (same == term.end()) {
      if (term.size() == Tag::kMaxConditions) term.erase(term.begin());
      term.push_back(condition);
    } else if (same->first <= condition.first && condition.last <= same->last) {
      *same = condition;
    } else {
      continue;
    }
    add_term(result, std::move(term));
  }
  return std::make_shared<Tag>(std::move(result));
}

std::string spell_condition(const Condition& condition, const std::string& name) {
  if (condition.first != condition.last) return str("{} in {}..{}", name, condition.first, condition.last);
  if (condition.index->element_type() != ElementType::Bool || condition.first > 1) {
    return str("{} == {}", name, condition.first);
  }
  return condition.first == 1 ? name : "not " + name;
}

}  // namespace

std::string spell(const Tag& tag, const std::function<std::string(const Value&)>& name_of) {
  if (tag.is_always()) return "always";
  if (tag.terms.empty()) return "never";
  const auto name = [&](const Value& value) {
    return name_of ? name_of(value) : value.name.empty() ? str("%{}", value.serial()) : value.name;
  };
  // They were found from the outputs backward.
  const std::vector<Term> terms(tag.terms.rbegin(), tag.terms.rend());
  return join(terms, " or ", [&](const Term& term) {
    return join(term, " and ", [&](const Condition& one) { return spell_condition(one, name(*one.index)); });
  });
}

bool runs_regardless(const Node& node) { return !node.is_used() || !is_pure(node); }

Tags::Tags(const Graph& graph) {
  tag_nodes(graph);
  for_each_node(graph, [&](const Node& node) {
    for (const auto& body : node.bodies()) tag_nodes(*body);
  });
}

const Tag& Tags::of(const Node& node) const {
  const auto found = conditional_.find(&node);
  return found == conditional_.end() ? *always() : *found->second;
}

void Tags::tag_nodes(const Graph& graph) {
  if (!has_choice(graph)) return;
  std::unordered_map<const Node*, SharedTag> wanted;
  const auto need = [&](const Value* value, const SharedTag& tag) {
    if (!value || !value->producer()) return;
    SharedTag& so_far = wanted[value->producer()];
    so_far = either(so_far, tag);
  };
  for (const Use* result : graph.results()) need(result->value(), always());
  for (const Node* node = graph.nodes().last(); node; node = node->previous()) {
    const auto entry = wanted.extract(node);
    const SharedTag tag = entry.empty() || runs_regardless(*node) ? always() : entry.mapped();
    if (!tag->is_always()) conditional_.emplace(node, tag);
    if (!is_choice(*node)) {
      for (const Use* use : node->inputs()) need(use->value(), tag);
      continue;
    }
    need(node->operand(0), tag);
    const int64_t count = alternative_count(*node);
    for (int64_t k = count - 1; k >= 0; --k) {
      need(node->operand(operand_at(*node, k)), narrowed(tag, {node->operand(0), k, k, count}));
    }
  }
}

}  // namespace regraft
