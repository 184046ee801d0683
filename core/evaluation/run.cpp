// One run of a plan: in turn, in stages, or lazily. A value is let go after its last read.
#include <algorithm>
#include <atomic>
#include <exception>
#include <system_error>
#include <thread>
#include <utility>

#include "regraft/core/conditional/choice.h"
#include "regraft/core/evaluation/plan.h"

namespace regraft::evaluation {
namespace {

using Entry = Plan::Entry;

void compute_deferred(std::vector<Data>& outputs) {
  for (Data& output : outputs) {
    if (auto* tensor = std::get_if<Tensor>(&output); tensor && tensor->is_deferred()) *tensor = tensor->materialized();
  }
}

// One node's work, for any thread.
struct Task {
  Entry* entry;
  std::vector<Data> inputs;
  Budget budget;
  std::vector<Data> outputs;
  std::exception_ptr failure;
};

void run_on_threads(std::span<Task> tasks, size_t threads) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t k = next++; k < tasks.size(); k = next++) {
      Task& task = tasks[k];
      try {
        task.outputs = task.entry->step.run(task.inputs, task.budget);
        compute_deferred(task.outputs);
      } catch (...) {
        task.failure = std::current_exception();
      }
    }
  };
  std::vector<std::jthread> others;
  others.reserve(threads);
  try {
    for (size_t k = 1; k < threads; ++k) others.emplace_back(work);
  } catch (const std::system_error&) {
    // The threads that did start take on the rest.
    return work();
  }
  work();
}

class Run {
 public:
  Run(Plan& plan, std::span<const Data> arguments, Budget& budget)
      : plan_(plan), budget_(budget), slots_(plan.read_counts.size()), reads_left_(plan.read_counts) {
    for (uint32_t k = 0; k < arguments.size(); ++k) store(Plan::kFirstParameter + k, arguments[k]);
  }

  void run_nodes() {
    if (!plan_.goals.empty()) {
      is_settled_.resize(plan_.entries.size());
      for (const uint32_t goal : plan_.goals) demand(goal);
    } else if (!plan_.stages.empty()) {
      for (const auto& stage : plan_.stages) run_stage(stage);
    } else {
      for (Entry& entry : plan_.entries) run_here(entry);
    }
  }

  std::vector<Data> take_all(std::span<const uint32_t> slots) {
    std::vector<Data> all;
    all.reserve(slots.size());
    for (const uint32_t slot : slots) all.push_back(take(slot));
    return all;
  }

 private:
  // A node that waits for its inputs from `next` to before `end`.
  struct Waiting {
    uint32_t position;
    size_t next;
    size_t end;
    // Of a choice, once its index is known.
    size_t taken = 0;
  };

  Data take(uint32_t slot) { return --reads_left_[slot] > 0 ? slots_[slot] : std::exchange(slots_[slot], {}); }

  void store(uint32_t slot, Data data) {
    if (reads_left_[slot] > 0) slots_[slot] = std::move(data);
  }

  void store_outputs(const Entry& entry, std::vector<Data> outputs) {
    for (uint32_t k = 0; k < outputs.size(); ++k) store(entry.first_output + k, std::move(outputs[k]));
  }

  void run_here(Entry& entry) {
    if (entry.step.is_constant()) {
      Data value = entry.step.constant(budget_);
      if (budget_.observer) budget_.observer->ran(entry.step.node(), {}, std::span(&value, 1));
      return store(entry.first_output, std::move(value));
    }
    for (const uint32_t slot : plan_.inputs_of(entry)) inputs_.push_back(take(slot));
    run_on_inputs(entry);
  }

  void run_on_inputs(Entry& entry) {
    std::vector<Data> outputs = entry.step.run(inputs_, budget_);
    if (entry.is_reread) compute_deferred(outputs);
    store_outputs(entry, std::move(outputs));
    inputs_.clear();
  }

  // Starting a thread takes about as long as a pass over this many elements.
  bool is_worth_a_thread(const Entry& entry) const {
    constexpr int64_t kBreakEven = 1 << 15;
    if (!entry.is_detachable) return false;
    int64_t elements = 0;
    for (const uint32_t slot : plan_.inputs_of(entry)) {
      if (const auto* tensor = std::get_if<Tensor>(&slots_[slot])) elements += tensor->count();
    }
    return elements >= kBreakEven || (!entry.step.node().bodies().empty() && !plan_.graph.owner());
  }

  // The observer hears of each node on this thread, in the same order on every run.
  void run_stage(std::span<const uint32_t> stage) {
    std::vector<Task> tasks;
    for (const uint32_t position : stage) {
      Entry& entry = plan_.entries[position];
      if (is_worth_a_thread(entry)) {
        tasks.push_back({&entry});
      } else {
        run_here(entry);
      }
    }
    if (tasks.empty()) return;
    if (tasks.size() == 1) return run_here(*tasks[0].entry);
    const size_t threads = std::clamp<size_t>(budget_.threads, 1, tasks.size());
    for (Task& task : tasks) {
      task.inputs = take_all(plan_.inputs_of(*task.entry));
      task.budget = budget_;
      task.budget.threads = budget_.threads / threads;
      task.budget.observer = nullptr;
    }
    run_on_threads(tasks, threads);
    const int64_t allowed = budget_.work;
    for (Task& task : tasks) {
      if (task.failure) std::rethrow_exception(task.failure);
      budget_.spend(allowed - task.budget.work);
      if (budget_.observer) budget_.observer->ran(task.entry->step.node(), task.inputs, task.outputs);
      store_outputs(*task.entry, std::move(task.outputs));
    }
  }

  void demand(uint32_t goal) {
    wait_for(goal);
    while (!waiting_.empty()) {
      Waiting& top = waiting_.back();
      Entry& entry = plan_.entries[top.position];
      if (top.next < top.end) {
        wait_for(plan_.producers[plan_.inputs_of(entry)[top.next++]]);
      } else if (entry.is_lazy && top.taken == 0) {
        top.next = top.taken = decide(entry);
        top.end = top.taken + 1;
      } else {
        entry.is_lazy ? run_choice(entry, top.taken) : run_here(entry);
        waiting_.pop_back();
      }
    }
  }

  void wait_for(uint32_t position) {
    if (position == Plan::kNoStep || is_settled_[position]) return;
    is_settled_[position] = true;
    const Entry& entry = plan_.entries[position];
    waiting_.push_back({position, 0, entry.is_lazy ? 1 : plan_.inputs_of(entry).size()});
  }

  // Gives the operand that a choice takes, and gives up the others.
  size_t decide(const Entry& entry) {
    const std::span inputs = plan_.inputs_of(entry);
    size_t taken = 0;
    try {
      taken = taken_operand(entry.step.node(), slots_[inputs[0]]);
    } catch (const Error& error) {
      fail("{}: {}", describe(entry.step.node()), error.what());
    }
    for (size_t k = 1; k < inputs.size(); ++k) {
      if (k != taken) give_up(inputs[k]);
    }
    return taken;
  }

  // A node that loses its last reader will never run, and so gives up its own inputs.
  void give_up(uint32_t first) {
    for (std::vector<uint32_t> pending{first}; !pending.empty();) {
      const uint32_t slot = pending.back();
      pending.pop_back();
      if (--reads_left_[slot] > 0) continue;
      slots_[slot] = {};
      const uint32_t position = plan_.producers[slot];
      if (position == Plan::kNoStep || is_settled_[position] || std::ranges::binary_search(plan_.goals, position)) {
        continue;
      }
      const Entry& entry = plan_.entries[position];
      const auto reads = std::span(reads_left_).subspan(entry.first_output, entry.step.node().outputs().size());
      if (std::ranges::max(reads) > 0) continue;
      is_settled_[position] = true;
      pending.append_range(plan_.inputs_of(entry));
    }
  }

  // The alternative that is taken stands in for the others.
  void run_choice(Entry& entry, size_t taken) {
    const Node& node = entry.step.node();
    const std::span inputs = plan_.inputs_of(entry);
    inputs_.assign(inputs.size(), take(inputs[taken]));
    inputs_[0] = take(inputs[0]);
    if (node.is("Where") && !has_whole_alternatives(node)) {
      // The condition, spread over the result's shape, makes up for the shape of the alternative that is missing.
      TensorBuffer flags =
          Call(node, inputs_, budget_).allocate(ElementType::Bool, *node.output()->type().fixed_shape());
      std::ranges::fill(flags.as<uint8_t>(), taken == operand_at(node, 1));
      inputs_[0] = std::move(flags).finish();
    }
    run_on_inputs(entry);
  }

  Plan& plan_;
  Budget& budget_;
  std::vector<Data> slots_;
  std::vector<uint32_t> reads_left_;
  // Of the node that is running.
  std::vector<Data> inputs_;
  // For each entry: it has been asked for, or never will be.
  std::vector<bool> is_settled_;
  std::vector<Waiting> waiting_;
};

}  // namespace

std::vector<Data> run(Plan& plan, std::span<const Data> arguments, Budget& budget) {
  require(arguments.size() == plan.parameter_count, "{} inputs are given for {}", arguments.size(),
          plan.parameter_count);
  Run once(plan, arguments, budget);
  if (budget.observer) budget.observer->entered(plan.graph, arguments);
  once.run_nodes();
  if (budget.observer) budget.observer->left(plan.graph);
  return once.take_all(plan.results);
}

}  // namespace regraft::evaluation
