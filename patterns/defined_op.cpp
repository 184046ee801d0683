#include "regraft/patterns/defined_op.h"

#include <algorithm>

#include "regraft/core/evaluate.h"

namespace regraft {
namespace {

// A symbol with no name goes by its value's serial, and a scratch graph has serials of its own. So an outer symbol is
// marked on its way in, and one without the mark means nothing outside.
constexpr char kOuterMark = '#';

Dim marked(Symbol symbol) {
  symbol.name = kOuterMark + symbol.name.text();
  return Dim(symbol);
}

Dim unmarked(Symbol symbol) {
  if (!symbol.name.text().starts_with(kOuterMark)) return Dim::unknown();
  symbol.name = symbol.name.text().substr(1);
  return Dim(symbol);
}

using Renaming = Dim (*)(Symbol);

Type renamed(Type type, Renaming rename) {
  if (type.item) type.item = std::make_shared<Type>(renamed(*type.item, rename));
  if (type.shape) {
    for (Dim& size : *type.shape) size = size.substitute(rename);
  }
  return type;
}

Facts renamed(Facts facts, Renaming rename) {
  facts.type = renamed(facts.type, rename);
  if (facts.contents) {
    for (Dim& element : *facts.contents) element = element.substitute(rename);
  }
  return facts;
}

// What one node means, in a graph of its own, which has an input for each operand that is given.
class Expansion {
 public:
  // With `inputs`, the operands' values are known. Throws an Error if the ops that it means could not run.
  Expansion(const Rule& meaning, const Rewrite& rewrite, const Node& node, std::span<const Data> inputs = {})
      : under_way_(node.op()) {
    Values operands = node.operands();
    for (size_t k = 0; k < operands.size(); ++k) {
      if (!operands[k]) continue;
      const Tensor* tensor = inputs.empty() ? nullptr : std::get_if<Tensor>(&inputs[k]);
      Facts facts = tensor ? Facts::of(*tensor) : renamed(operands[k]->facts, marked);
      operands[k] = graph_.add_input(operands[k]->name, {});
      operands[k]->facts = std::move(facts);
    }
    Node& copy = graph_.add_node(node.op(), operands, node.attributes(), node.outputs().size());
    for (Value* output : copy.outputs()) graph_.add_output({}, output);

    const Target anything;
    Patch patch(copy, anything);
    // A copy, since it keeps state and other threads may be using it.
    const Outcome outcome = node.bodies().empty() ? auto(rewrite.apply)(copy, patch) : declined("it has bodies");
    if (!outcome.is_applied()) {
      const std::string why =
          outcome.reason().empty() ? report_matches(meaning, graph_).nearest_miss : std::string(outcome.reason());
      misfit_ = str("it does not fit its definition at {}: {}", meaning.place, why);
    } else if (const auto change = patch.commit(); !change) {
      fail("in its definition at {}, {}", meaning.place, change.error());
    }
  }

  // Whether the definition covers the node, as far as the facts show.
  bool fits() const { return misfit_.empty(); }
  // Throws Unsupported unless it fits.
  const Graph& graph() const { return fits() ? graph_ : throw Unsupported(misfit_); }

 private:
  // Stops a definition that leads back to itself.
  class UnderWay {
   public:
    explicit UnderWay(Name op) {
      require(!std::ranges::contains(ops(), op), "{} is defined by itself", op);
      ops().push_back(op);
    }
    UnderWay(const UnderWay&) = delete;
    UnderWay& operator=(const UnderWay&) = delete;
    ~UnderWay() { ops().pop_back(); }

   private:
    static std::vector<Name>& ops() {
      thread_local std::vector<Name> stack;
      return stack;
    }
  };

  UnderWay under_way_;
  Graph graph_;
  std::string misfit_;
};

}  // namespace

CustomOp op_defined_by(const Rule& meaning) {
  const Rewrite rewrite = to_rewrite(meaning);
  const auto infer = [=](const Node& node, std::span<Facts> outputs) {
    const Expansion expansion(meaning, rewrite, node);
    for (size_t k = 0; expansion.fits() && k < outputs.size(); ++k) {
      const Facts& facts = expansion.graph().outputs()[k].value()->facts;
      outputs[k] = renamed(Facts{facts.type, facts.contents}, unmarked);
    }
  };
  const auto kernel = [=](const Call& call) {
    const Expansion expansion(meaning, rewrite, call.node(), call.inputs());
    std::vector<Data> given;
    for (size_t k = 0; k < call.node().operand_count(); ++k) {
      if (call.node().operand(k)) given.push_back(call.inputs()[k]);
    }
    return evaluate(expansion.graph(), given, call.budget());
  };
  const auto cost = [=](const Node& node) {
    const Expansion expansion(meaning, rewrite, node);
    Dim total;
    for (const Node& part : expansion.graph().nodes()) {
      const OpDefinition* definition = find_op(part.op());
      if (definition && definition->cost) total = total + cost_of(part);
    }
    return total.substitute(unmarked);
  };
  return {meaning.name, infer, kernel, cost};
}

Rewrite lowering_of(const Rule& meaning) {
  Rewrite rewrite = to_rewrite(meaning);
  rewrite.name = "lower-" + meaning.name;
  rewrite.apply = [expand = std::move(rewrite.apply)](Node& node, Patch& patch) {
    return patch.target().objection(node) ? expand(node, patch) : declined();
  };
  return rewrite;
}

}  // namespace regraft
