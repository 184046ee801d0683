#pragma once

#include <deque>
#include <unordered_map>
#include <unordered_set>

#include "regraft/passes/layout/choices.h"
#include "regraft/passes/layout/member.h"
#include "regraft/passes/layout/view.h"

namespace regraft::passes {

// What must stay as it is.
struct Pins {
  std::unordered_set<const Node*> nodes;
  // Where recurrent ops can be batch-major, the writer takes in the views next to their sequences.
  bool sequence_views = false;
};

// All that could change its layout along with one value, and what each part of that would cost. Where a part that
// changes meets one that does not, a conversion is needed; at the edges, that merges with the views that are there.
class Region {
 public:
  // Views next to a value, and the route that would take their place.
  struct Edge {
    Chain chain;
    Route route;
    // The choice on which it does.
    Choices::Id choice = 0;
  };

  // A value that would change.
  struct Site {
    Value* value = nullptr;
    Layout layout;
    // The member that would give it in that layout, if any.
    std::optional<size_t> producer;
    Choices::Id has_new = 0;
    Choices::Id lacks_old = 0;
    // Where it comes from views that can give the new layout as well.
    std::optional<Edge> entry;
    std::vector<Edge> exits;
    std::optional<Route> to_new;
    std::optional<Route> to_old;
  };

  Region(Value& seed, const Layout& layout, const Pins& pins);

  // Member k is choice k.
  const std::vector<Member>& members() const { return members_; }
  const std::deque<Site>& sites() const { return sites_; }
  // Null if the slot keeps its value as it is, or holds a constant that it may have a copy of.
  const Site* site_of(const Member::Slot& slot) const;
  const Choices& choices() const { return choices_; }

 private:
  void grow(const Member::Slot& from);
  void add_site(Value& value, const Layout& layout);
  Chain unless_taken(Chain chain) const;
  void price_source(Site& site, int64_t traffic);
  void price_uses(Site& site, int64_t traffic);
  void price_fusion(size_t member);

  const Pins& pins_;
  std::vector<Member> members_;
  std::deque<Site> sites_;
  std::unordered_map<const Value*, Site*> site_by_value_;
  // The members' nodes, or their ports.
  std::unordered_set<const void*> taken_;
  // The uses that read a site in its new layout, each with its member.
  std::unordered_map<const Use*, size_t> readers_;
  Choices choices_;
};

}  // namespace regraft::passes
